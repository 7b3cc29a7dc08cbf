"""Fit maps, from one sample to the next, to noisy series."""
