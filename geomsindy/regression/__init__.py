"""From arrays to sparse coefficients. Nothing here knows of symbols or dynamics."""
