"""Sequentially thresholded least squares."""

from collections.abc import Callable

import numpy as np

from geomsindy.arrays import Floats, Mask


def sequential_threshold(
    refit: Callable[[Mask], Floats], candidates: Mask, threshold: float | Floats, nloops: int
) -> tuple[Floats, bool]:
    """Fit all `candidates`, then drop those below `threshold` and refit, at most `nloops` times.

    Returns the coefficients, and whether none is left below the threshold.
    """
    coefficients = refit(candidates)
    for loop in range(nloops + 1):
        small = np.abs(coefficients) < threshold
        settled = not np.count_nonzero(coefficients[small])
        if settled or loop == nloops:
            break
        coefficients = refit(candidates & ~small)
    return coefficients, settled
