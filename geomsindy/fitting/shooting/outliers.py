"""Find single readings that are far off."""

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask, running_median
from geomsindy.fitting.noise import MEDIAN_TO_DEVIATION

# Normal noise goes this far once in two million readings.
_DEVIATIONS = 5.0
_BURST = 4
_LOCAL_REACH = 15
# A residual with this share of itself beside it is part of a smooth error.
_FADING = 0.3


def spikes(values: Floats, runs: Indices, noise: float) -> Mask:
    """The readings of one variable that jump far beyond both its noise and the motion around them."""
    found = np.zeros(len(values), dtype=bool)
    rows = np.flatnonzero(~np.isnan(values) & (np.bincount(runs)[runs] > _BURST))
    if len(rows) > 2 * _BURST and not np.isnan(noise):
        found[rows[_jumping(values[rows], noise)]] = True
    return found


def _jumping(values: Floats, noise: float, suspects: Indices | None = None) -> Indices:
    """The places of the spikes in `values`, which have no gaps. Only the `suspects` may be any, if they are given."""
    places = np.arange(len(values)) if suspects is None else suspects
    jumps = np.abs(values[places] - running_median(values, _BURST, suspects))
    if not (large := jumps > _DEVIATIONS * noise).any():
        return places[large]
    motion = running_median(np.abs(np.diff(values, append=values[-2])), 2 * _BURST, places[large])
    return places[large][jumps[large] > _DEVIATIONS * motion]


def stray_residuals(residuals: Floats, floor: Floats) -> Mask:
    """The (N, measured) residuals that are large and unlike their neighbours, as a model's own error never is."""
    found = np.zeros(residuals.shape, dtype=bool)
    for column, least in enumerate(floor):
        rows = np.flatnonzero(~np.isnan(residuals[:, column]))
        if len(rows) <= _LOCAL_REACH:
            continue
        sizes = np.abs(values := residuals[rows, column])
        noise = max(MEDIAN_TO_DEVIATION * np.partition(sizes, len(rows) // 2)[len(rows) // 2], least)
        if len(suspects := np.flatnonzero(sizes > _DEVIATIONS * noise)):
            # The residual may be larger in some runs or at some amplitudes, so each is judged among its neighbours.
            local = MEDIAN_TO_DEVIATION * running_median(sizes, _LOCAL_REACH, suspects)
            large = np.zeros(len(rows), dtype=bool)
            large[_jumping(values, noise, suspects[sizes[suspects] > _DEVIATIONS * local])] = True
            found[rows, column] = _abrupt(values, large) if large.any() else False
    return found


def without_transients(found: Mask, values: Floats, runs: Indices) -> Mask:
    """The outliers `found` in one variable, less those at the end of a run that may be a fast start or a blow-up.

    Such readings have no sound neighbour on one side, so only a jump far beyond the motion shows them to be wrong.
    """
    found, present = found.copy(), np.flatnonzero(~np.isnan(values))
    if not found.any() or found[present].all():
        return found
    span = np.ptp(values[present][~found[present]])
    for rows in (present, present[::-1]):
        for first in np.flatnonzero(found[rows] & (np.diff(runs[rows], prepend=-1) != 0)):
            head = rows[first : first + 2 * _BURST]
            head = head[runs[head] == runs[head[0]]]
            count, steps = int(found[head].argmin()), np.abs(np.diff(values[head]))
            alone = count == 1 and steps[0] > _DEVIATIONS * steps[1:].max(initial=0.0)
            if count and not alone and steps[count - 1] < span:
                found[head[:count]] = False
    return found


def _abrupt(residuals: Floats, large: Mask) -> Mask:
    """Those of the `large` residuals that do not fade into the ones beside them, as a missed transient or peak does."""
    padded = np.pad(residuals, 1)
    fades = [beside * np.sign(residuals) > _FADING * np.abs(residuals) for beside in (padded[:-2], padded[2:])]
    for _ in range(_BURST):
        sound = np.pad(~large, 1)
        large = large & ~(fades[0] & sound[:-2] | fades[1] & sound[2:])
    return large
