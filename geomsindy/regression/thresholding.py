"""Sequentially thresholded least squares."""

from collections.abc import Callable

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.regression.bounds import Bounds


def sequential_threshold(
    refit: Callable[[Mask], Floats],
    candidates: Mask,
    threshold: float | Floats,
    nloops: int,
    bounds: Bounds | None = None,
) -> tuple[Floats, bool]:
    """Fit all `candidates`, then drop those below `threshold` and refit, at most `nloops` times.

    Returns the coefficients, and whether none is left below the threshold.
    A small one stays if the `bounds` need it, or tie a large one to it.
    """
    coefficients = refit(candidates)
    for loop in range(nloops + 1):
        small = np.abs(coefficients) < threshold
        if bounds:
            spare = np.flatnonzero(small)[np.argsort(np.abs(coefficients[small]))]
            small = ~bounds.fewest(np.ones_like(small), spare, ~small)
        settled = not np.count_nonzero(coefficients[small])
        if settled or loop == nloops:
            break
        coefficients = refit(candidates & ~small)
    return coefficients, settled
