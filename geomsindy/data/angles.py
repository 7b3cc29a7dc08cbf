"""Unwrapping angles across missing values, dropped frames and outliers. Angles here are in turns."""

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask, running_median

# An outlier can only shift later samples if it makes a step of more than a quarter turn.
_DOUBTFUL_STEP = 0.25
# A step this small is taken at face value even across dropped frames.
_SURE_STEP = 0.125
# A stretch of up to this many samples between doubtful steps is taken for outliers.
_OUTLIER_BURST = 2
# The local rate is a median over this many steps on each side, which outvotes the steps into and out of two outliers.
_RATE_REACH = 4
# A gap this many times another has a frame missing. The shortest gaps are those like the lowest share of them.
_UNEVEN, _SHORTEST_SHARE = 1.5, 0.25
# The local rate is trusted across up to this many typical steps.
_SHORT_GAP = 8
# Wrapped readings span one turn and their noise. A wider bulk, between these quantiles, was never wrapped.
_WRAPPED_SPAN, _BULK = 1.25, (0.05, 0.95)
# A swing leaves an arc of the circle that holds at most this share of strays.
_STRAY_SHARE = 0.02


def unwrap(angle: Floats, elapsed: Floats, run_starts: Indices, period: float) -> Floats:
    """Add whole periods to the (N,) `angle` so that it is continuous within each run. NaN stays NaN."""
    measured = np.flatnonzero(~np.isnan(angle))
    phase, times = angle[measured] / period, elapsed[measured]
    bounds = np.unique(np.searchsorted(measured, run_starts))
    starts, lengths = bounds[:-1], np.diff(bounds)
    steps = np.diff(phase, prepend=phase[0])
    steps[starts] = 0
    jumps = np.rint(steps)
    turns = -np.cumsum(jumps)
    turns -= np.repeat(turns[starts], lengths)

    # Taking the nearest branch at each step is right unless a step is large or follows a gap.
    gaps = np.diff(times, prepend=times[0])
    gaps[starts] = np.inf
    uneven = gaps > _UNEVEN * np.repeat(np.minimum.reduceat(gaps, starts), lengths)
    uneven[starts] = False
    doubtful = uneven | (np.abs(steps - jumps) > _DOUBTFUL_STEP) | (np.abs(steps) > _WRAPPED_SPAN)
    for run in np.flatnonzero(np.logical_or.reduceat(doubtful, starts) & (lengths > 2 * _OUTLIER_BURST)):
        span = slice(bounds[run], bounds[run + 1])
        turns[span] = _run_turns(phase[span], times[span])
    unwrapped = angle.copy()
    unwrapped[measured] += period * turns
    return unwrapped


def require_not_degrees(angle: Floats, run_starts: Indices, name: str) -> None:
    """Raise if `angle`, which has no unit, wraps like degrees: it spans at most 360, and jumps by most of that."""
    measured = np.flatnonzero(~np.isnan(angle))
    within_run = np.diff(np.searchsorted(run_starts, measured, side="right")) == 0
    steps = np.abs(np.diff(angle[measured]))[within_run]
    if np.ptp(angle[measured]) <= 360 and (steps > 360 * (1 - _SURE_STEP)).any():
        raise ValueError(
            f"The angle {name!r} jumps by about 360, so it seems to be in degrees. "
            f"Convert it with numpy.radians, or state its unit, as in units={{{name!r}: 'deg'}}."
        )


def _wrapped(steps: Floats) -> Floats:
    return steps - np.rint(steps)


def _run_turns(phase: Floats, times: Floats) -> Floats:
    """The whole turns to add to each sample of one run."""
    if np.ptp(phase) < 0.5 or np.ptp(np.quantile(phase, _BULK)) > _WRAPPED_SPAN:
        return np.zeros_like(phase)
    trusted = _inliers(phase, times)
    turns = _track(phase[trusted], times[trusted])
    if not turns.any() and np.ptp(phase[trusted]) < 1 - _SURE_STEP:  # no sample was near enough to a cut to cross it
        return np.zeros_like(phase)
    return np.rint(np.interp(times, times[trusted], phase[trusted] + turns) - phase)


def _local_advance(steps: Floats, gaps: Floats) -> Floats:
    """How far the angle would move in each gap at the rate of its neighbours."""
    # Dropped frames can hide whole turns, so the shortest gaps give a first rate, which counts them.
    shortest = np.flatnonzero(gaps < _UNEVEN * np.quantile(gaps, _SHORTEST_SHARE))
    rate = running_median(steps[shortest] / gaps[shortest], _RATE_REACH)
    rough = gaps * np.interp(np.arange(len(gaps)), shortest, rate)
    return gaps * running_median((rough + _wrapped(steps - rough)) / gaps, _RATE_REACH)


def _inliers(phase: Floats, times: Floats) -> Mask:
    steps = _wrapped(np.diff(phase))
    breaks = np.abs(_wrapped(steps - _local_advance(steps, np.diff(times)))) > _DOUBTFUL_STEP
    stretch = np.concatenate([[0], np.cumsum(breaks)])
    trusted = np.bincount(stretch)[stretch] > _OUTLIER_BURST
    return trusted if trusted.mean() > 0.5 else np.ones_like(trusted)


def _track(phase: Floats, times: Floats) -> Floats:
    """The turns to add to samples without outliers: at each step, those that best continue the motion."""
    raw_steps, gaps = np.diff(phase), np.diff(times)
    steps, typical = _wrapped(raw_steps), np.median(gaps)
    short = gaps <= _SHORT_GAP * typical
    expected = _local_advance(steps, gaps)
    if not short.all():
        # Noise swamps a local rate across a long gap, so use the advance over an equally long time on either side.
        clock = np.concatenate([[0], np.cumsum(gaps * short)])
        advance = np.concatenate([[0], np.cumsum((expected + _wrapped(steps - expected)) * short)])
        here, length = clock[:-1][~short], gaps[~short]
        before, after = np.maximum(here - length, 0), np.minimum(here + length, clock[-1])
        rate = (np.interp(after, clock, advance) - np.interp(before, clock, advance)) / (after - before)
        expected[~short] = rate * length
    jumps = np.rint(expected - raw_steps)

    # A swing reverses within a gap, which no rate foretells, but it never crosses the arc that it leaves empty.
    close = gaps <= typical
    if abs(steps[close].sum()) < 0.5 * np.abs(steps[close]).sum():
        swing_jumps = -np.diff(np.floor(phase - _emptiest_phase(phase)))
        sure = (close & (np.abs(steps) < _DOUBTFUL_STEP)) | (short & (np.abs(steps) < _SURE_STEP))
        if np.array_equal(swing_jumps[sure], -np.rint(raw_steps[sure])):
            jumps = swing_jumps
    return np.concatenate([[0], np.cumsum(jumps)])


def _emptiest_phase(phase: Floats) -> float:
    """The middle of the widest empty arc, within the longest arc that holds only strays."""
    strays = int(_STRAY_SHARE * len(phase)) + 1
    circle = np.sort(phase % 1)
    circle = np.concatenate([circle, circle[:strays] + 1])
    start = np.argmax(circle[strays:] - circle[:-strays])
    start += np.argmax(np.diff(circle[start : start + strays + 1]))
    return float(circle[start] + circle[start + 1]) / 2
