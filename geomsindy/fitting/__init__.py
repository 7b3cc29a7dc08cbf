"""From data and a library of terms to sparse coefficients, their errors and any doubts."""
