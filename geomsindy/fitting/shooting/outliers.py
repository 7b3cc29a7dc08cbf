"""Find single readings that are far off."""

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.noise import MEDIAN_TO_DEVIATION

# Normal noise goes this far once in two million readings.
_DEVIATIONS = 5.0
_BURST = 4
_LOCAL_REACH = 15


def running_median(values: Floats, reach: int) -> Floats:
    """The median of each of `values` and its `reach` neighbours on either side, mirrored at the ends."""
    from scipy.ndimage import median_filter

    return median_filter(values, 2 * reach + 1, mode="mirror")


def spikes(values: Floats, runs: Indices, noise: float) -> Mask:
    """The readings of one variable that jump far beyond both its noise and the motion around them."""
    found = np.zeros(len(values), dtype=bool)
    rows = np.flatnonzero(~np.isnan(values) & (np.bincount(runs)[runs] > _BURST))
    if len(rows) > 2 * _BURST and not np.isnan(noise):
        values = values[rows]
        jumps = np.abs(values - running_median(values, _BURST))
        motion = running_median(np.abs(np.diff(values, append=values[-2])), 2 * _BURST)
        found[rows] = jumps > _DEVIATIONS * np.maximum(motion, noise)
    return found


def stray_residuals(residuals: Floats, floor: Floats) -> Mask:
    """The (N, measured) residuals that are large and unlike their neighbours, as a model's own error never is."""
    found = np.zeros(residuals.shape, dtype=bool)
    for column, least in enumerate(floor):
        rows = np.flatnonzero(~np.isnan(residuals[:, column]))
        if len(rows) <= _LOCAL_REACH:
            continue
        sizes = np.abs(values := residuals[rows, column])
        noise = max(MEDIAN_TO_DEVIATION * np.partition(sizes, len(rows) // 2)[len(rows) // 2], least)
        if sizes.max() > _DEVIATIONS * noise:
            # The residual may be larger in some runs or at some amplitudes, so each is judged among its neighbours.
            local = np.maximum(MEDIAN_TO_DEVIATION * running_median(sizes, _LOCAL_REACH), noise)
            found[rows, column] = (sizes > _DEVIATIONS * local) & spikes(values, np.zeros_like(rows), noise)
    return found
