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
    """The last coefficients of `threshold_steps`, and whether they settled. The last `refit` has just their terms."""
    offered = candidates

    def noted(support: Mask) -> Floats:
        nonlocal offered
        return refit(offered := support)

    fits, settled = threshold_steps(noted, candidates, threshold, nloops, bounds)
    # A dependent term gets the coefficient 0, but would make the covariance of the last fit singular.
    kept = fits[-1] != 0
    return fits[-1] if (kept == offered).all() else refit(kept), settled


def threshold_steps(
    refit: Callable[[Mask], Floats], candidates: Mask, threshold: float | Floats, nloops: int, bounds: Bounds | None
) -> tuple[list[Floats], bool]:
    """Fit all `candidates`, then drop those below `threshold` and refit, at most `nloops` times.

    Returns the coefficients of each fit, and whether the last has none below the threshold.
    A small one stays if the `bounds` need it, or tie a large one to it.
    """
    fits = [refit(candidates)]
    while True:
        small = np.abs(fits[-1]) < threshold
        if bounds:
            spare = np.flatnonzero(small)[np.argsort(np.abs(fits[-1][small]))]
            small = ~bounds.fewest(np.ones_like(small), spare, ~small)
        settled = not np.count_nonzero(fits[-1][small])
        if settled or len(fits) > nloops:
            return fits, settled
        fits.append(refit(candidates & ~small))
