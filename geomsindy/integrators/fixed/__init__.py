"""The compiled loops that advance blocks of ensemble members."""
