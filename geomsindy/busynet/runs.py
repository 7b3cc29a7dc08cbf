"""The runs as samples: their outliers, and smooth curves through them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geomsindy.arrays import Floats, Mask, running_median
from geomsindy.fitting.noise import MEDIAN_TO_DEVIATION, difference_noise, difference_stencils
from geomsindy.fitting.shooting.outliers import spikes, without_transients

_ORDER, _LOCAL_REACH, _NEAR_STEP = 6, 15, 8
# An outlier alone explains this share of the differences around it, and stands this far above the others nearby.
_EXPLAINED, _DEVIATIONS = 0.9, 12.0
# A reading that is off by less than this share of the motion does no harm.
_HARMLESS = 1e-5
# Uneven steps excuse differences up to this share of the motion. Noise would make them excuse any.
_LEAKED = 0.01
# A step of this many usual ones is a gap.
_LONG_STEP = 3.0
_SPLINE_DEGREE = 7
# Interpolation, with twice the knots of the finest smoothing, is about this much more accurate.
_INTERPOLATION_GAIN = 30.0


class Run(NamedTuple):
    """The (N,) `times` and (N, 2n) `states` of one run. NaN marks a missing value."""

    times: Floats
    states: Floats

    def complete(self) -> "Run":
        """Without the samples that lack a value."""
        kept = ~np.isnan(self.states).any(axis=1)
        return Run(self.times[kept], self.states[kept])


class Curve(NamedTuple):
    """A `spline` through the samples at `times`, with the `error` of each of its variables."""

    spline: Any
    times: Floats
    error: Floats

    def covers(self, times: Floats, reach: float) -> Mask:
        """Which of `times` lie between samples that are at most `reach` apart, or not much further than is usual."""
        steps = np.diff(self.times)
        return np.pad(steps <= max(reach, _LONG_STEP * np.median(steps)), 1)[np.searchsorted(self.times, times)]

    def windows(self, width: float, most: int) -> Floats:
        """The starts of at most so many windows, away from the ends and from gaps, where a spline is poor."""
        times, steps = self.times, np.diff(self.times)
        first = np.arange(times[3], times[-4] - width, width)
        gaps = np.append(0, np.cumsum(steps > max(width / 2, _LONG_STEP * np.median(steps))))
        first = first[gaps[np.searchsorted(times, first) - 1] == gaps[np.searchsorted(times, first + width)]]
        return first[:: 1 + len(first) // max(most, 1)]


def smooth(run: Run) -> Curve:
    """The spline whose knots are spaced best by generalised cross-validation."""
    from scipy.interpolate import make_interp_spline, make_lsq_spline

    times, states = run.complete()
    sizes, best = np.ptp(states, axis=0) + np.finfo(float).tiny, None
    for stride in np.unique(np.geomspace(2, max(len(times) / 8, 2), 20).astype(int)):
        inner = times[_SPLINE_DEGREE // 2 + stride : -_SPLINE_DEGREE // 2 - stride + 1 : stride]
        knots = np.concatenate([[times[0]] * (_SPLINE_DEGREE + 1), inner, [times[-1]] * (_SPLINE_DEGREE + 1)])
        spline = make_lsq_spline(times, states, knots, _SPLINE_DEGREE)
        free = 1 - len(spline.c) / len(times)
        deviations = np.sqrt(np.mean((spline(times) - states) ** 2, axis=0) / free)
        score = np.sum((deviations / sizes) ** 2) / free
        if best is None or score < best[0]:
            best = score, stride, Curve(spline, times, deviations / np.sqrt(stride))
        elif score > 2 * best[0]:
            break
    assert best is not None
    if best[1] > 2:
        return best[2]
    return Curve(make_interp_spline(times, states, _SPLINE_DEGREE), times, best[2].error / _INTERPOLATION_GAIN)


def without_outliers(run: Run) -> Run:
    """`run` with NaN for each reading that is far off the curve through its neighbours."""
    states = run.states.copy()
    for values in states.T:
        rows = np.flatnonzero(~np.isnan(values))
        times, one_run = run.times[rows], np.zeros(len(rows), np.intp)
        jumps = spikes(values[rows], one_run, difference_noise(values[rows], times, one_run))
        # Next to a long step, the motion itself seems to jump.
        steps = np.diff(times)
        jumps &= (
            np.convolve(steps > _LONG_STEP * np.median(steps), np.ones(_NEAR_STEP))[_NEAR_STEP // 2 - 1 :][: len(rows)]
            == 0
        )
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
