"""The runs as samples, and smooth curves through them."""

from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Mask

# A step of this many usual ones is a gap.
LONG_STEP = 3.0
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
        return np.pad(steps <= max(reach, LONG_STEP * np.median(steps)), 1)[np.searchsorted(self.times, times)]

    def windows(self, width: float, most: int) -> Floats:
        """The starts of at most so many windows, away from the ends and from gaps, where a spline is poor."""
        times, steps = self.times, np.diff(self.times)
        first = np.arange(times[3], times[-4] - width, width)
        gaps = np.append(0, np.cumsum(steps > max(width / 2, LONG_STEP * np.median(steps))))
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
