"""Sequentially thresholded least squares."""

from collections.abc import Callable

import numpy as np

from geomsindy.regression.arrays import Floats, Mask


def sequential_threshold(
    refit: Callable[[Mask], Floats], size: int, threshold: float, nloops: int
) -> tuple[Floats, bool]:
    """Fit all `size` coefficients, then drop those below `threshold` and refit, at most `nloops` times.

    Returns the coefficients, and whether none is left below the threshold.
    """
    coefficients = refit(np.ones(size, dtype=bool))
    for loop in range(nloops + 1):
        small = np.abs(coefficients) < threshold
        settled = not coefficients[small].any()
        if settled or loop == nloops:
            break
        coefficients = refit(~small)
    return coefficients, settled
