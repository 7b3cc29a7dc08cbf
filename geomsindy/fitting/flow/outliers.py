"""Find single readings that are far off."""

import numpy as np

from geomsindy.fitting.flow.track import Track, running_median
from geomsindy.fitting.noise import MEDIAN_TO_DEVIATION
from geomsindy.regression.arrays import Floats, Mask

# Normal noise goes this far once in two million readings.
_DEVIATIONS = 5.0
_BURST = 4
_LOCAL_REACH = 15
_SHORTEST_STRETCH = 5


def spikes(track: Track) -> Mask:
    """The readings that jump far beyond both the noise and the motion around them. This needs no model."""
    found = np.zeros_like(track.observed)
    long_enough = np.bincount(track.labels)[track.labels] >= _SHORTEST_STRETCH
    for column, noise in enumerate(track.white_noise):
        rows = np.flatnonzero(track.observed[:, column] & long_enough)
        if len(rows) > _SHORTEST_STRETCH and not np.isnan(noise):
            values = track.values[rows, column]
            jumps = np.abs(values - running_median(values, 2))
            motion = running_median(np.abs(np.diff(values, append=values[-2])), _BURST)
            found[rows, column] = jumps > _DEVIATIONS * np.maximum(motion, noise)
    return found


def stray_residuals(residuals: Floats, floor: Floats) -> Mask:
    """The (N, measured) residuals that are large and unlike their neighbours, as a model's own error never is."""
    found = np.zeros(residuals.shape, dtype=bool)
    for column, least in enumerate(floor):
        rows = np.flatnonzero(~np.isnan(residuals[:, column]))
        values = residuals[rows, column]
        if len(rows) <= _LOCAL_REACH:
            continue
        sizes = np.abs(values)
        limit = _DEVIATIONS * max(MEDIAN_TO_DEVIATION * np.partition(sizes, len(rows) // 2)[len(rows) // 2], least)
        large = np.flatnonzero(sizes > limit)
        # The noise may be stronger in some runs or at some amplitudes, so each is judged among its neighbours too.
        around = values[np.abs(len(rows) - 1 - np.abs(len(rows) - 1 - large[:, None] - np.arange(-_LOCAL_REACH, _LOCAL_REACH + 1)))]
        local = _DEVIATIONS * MEDIAN_TO_DEVIATION * np.median(np.abs(around), axis=1)
        centre = np.median(around[:, _LOCAL_REACH - _BURST : _LOCAL_REACH + _BURST + 1], axis=1)
        found[rows[large], column] = np.abs(values[large] - centre) > np.maximum(limit, local)
    return found
