"""The readings of a run that lie far off the curve through their neighbours."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geomsindy.arrays import Floats, Mask, running_median
from geomsindy.busynet.runs import LONG_STEP, Run
from geomsindy.fitting.noise import MEDIAN_TO_DEVIATION, difference_noise, difference_stencils
from geomsindy.fitting.shooting.outliers import spikes, without_transients

_ORDER, _LOCAL_REACH, _NEAR_STEP = 6, 15, 8
# An outlier alone explains this share of the differences around it, and stands this far above the others nearby.
_EXPLAINED, _DEVIATIONS = 0.9, 12.0
# A reading that is off by less than this share of the motion does no harm.
_HARMLESS = 1e-5
# Uneven steps excuse differences up to this share of the motion. Noise would make them excuse any.
_LEAKED = 0.01


def without_outliers(run: Run) -> Run:
    """`run` with NaN for each reading that is far off the curve through its neighbours."""
    states = run.states.copy()
    for values in states.T:
        rows = np.flatnonzero(~np.isnan(values))
        times, one_run = run.times[rows], np.zeros(len(rows), np.intp)
        jumps = spikes(values[rows], one_run, difference_noise(values[rows, None], times, one_run)[0])
        # Next to a long step, the motion itself seems to jump.
        steps = np.diff(times)
        long_steps = np.convolve(steps > LONG_STEP * np.median(steps), np.ones(_NEAR_STEP))
        jumps &= long_steps[_NEAR_STEP // 2 - 1 :][: len(rows)] == 0
        values[rows[without_transients(jumps, values[rows], one_run)]] = np.nan
        rows = np.flatnonzero(~np.isnan(values))
        if len(rows) > _LOCAL_REACH + _ORDER:
            values[rows[_isolated(run.times[rows], values[rows])]] = np.nan
    return Run(run.times, states)


def _isolated(times: Floats, values: Floats) -> Mask:
    """The readings that alone account for large high differences around them, as no smooth peak does."""
    nodes = sliding_window_view(times, _ORDER + 1).T
    stencils = difference_stencils(nodes)
    norms = np.linalg.norm(stencils, axis=0)
    # A smooth curve gives differences in proportion to this, which is large where the samples lie far apart.
    leaks, stencils = (np.ptp(nodes, axis=0) / np.ptp(times)) ** _ORDER / norms, stencils / norms
    differences = np.sum(stencils * sliding_window_view(values - values.mean(), _ORDER + 1).T, axis=0)
    overlap, weight, total = np.zeros((3, len(values)))
    for place, stencil in enumerate(stencils):
        rows = slice(place, place + len(differences))
        overlap[rows] += stencil * differences
        weight[rows] += stencil**2
        total[rows] += differences**2
    explained = overlap**2 / weight
    rough, bent = (
        np.pad(running_median(np.abs(d), _LOCAL_REACH), _ORDER // 2, "edge") for d in (differences, differences / leaks)
    )
    widest = sliding_window_view(np.pad(leaks, _ORDER), _ORDER + 1).max(axis=1)
    usual = MEDIAN_TO_DEVIATION * np.maximum(rough, np.minimum(bent * widest, _LEAKED * values.std()))
    found = (explained > _EXPLAINED * total) & (explained > (_DEVIATIONS * usual + _HARMLESS * values.std()) ** 2)
    # The last few readings are in too few differences to tell.
    found[:2] = found[-2:] = False
    return found
