"""Recovering a regular time grid from stamps that were rounded, such as float64 seconds near 1.7e9."""

import numpy as np

from geomsindy.arrays import Floats, Indices

# Storing a stamp errs by half a unit of rounding, and computing it as start + k * step by up to one more.
_TOLERANCE = 1.5
# A step known from gaps of up to n steps counts the steps in gaps this many times longer.
_REACH = 4
# A round step is preferred to the fitted one when so few digits would fit by chance this seldom.
_COINCIDENCE = 0.01
# Rounding below this share of a step cannot affect a fit. It also covers times summed step by step.
_NEGLIGIBLE = 1e-9
# Runs that share no grid are tried one at a time, up to a number that takes a fraction of a second.
_MAX_SEPARATE_RUNS = 1000


def regular_elapsed(elapsed: Floats, run_starts: Indices, rounding: float) -> Floats:
    """Whole multiples of one step if `elapsed` equals them to within `rounding`; otherwise `elapsed` itself.

    Frames may be missing from the grid, and each run may have its own.
    """
    gaps = _gaps(elapsed, run_starts)
    if not gaps.size or not _NEGLIGIBLE * gaps.min() < rounding < gaps.min() / 2:
        return elapsed
    grid = _common_grid(elapsed, run_starts, gaps, rounding)
    if grid is not None:
        return grid
    if not 1 < len(run_starts) - 1 <= _MAX_SEPARATE_RUNS:
        return elapsed
    runs = np.split(elapsed, run_starts[1:-1])
    return np.concatenate([regular_elapsed(run, np.array([0, len(run)]), rounding) for run in runs])


def even_step(elapsed: Floats, run_starts: Indices) -> float | None:
    """The step between all consecutive samples, or None if it varies."""
    gaps = _gaps(elapsed, run_starts)
    if np.ptp(gaps) > 2 * _TOLERANCE * (_NEGLIGIBLE * gaps[0] + np.spacing(elapsed.max())):
        return None
    return _round_step(float(gaps.mean()), 4 * np.finfo(float).eps)


def _gaps(elapsed: Floats, run_starts: Indices) -> Floats:
    return np.delete(np.diff(elapsed), run_starts[1:-1] - 1)


def _common_grid(elapsed: Floats, run_starts: Indices, gaps: Floats, rounding: float) -> Floats | None:
    step = gaps[gaps <= gaps.min() + _TOLERANCE * rounding].mean()
    reach = 1
    while reach * step < gaps.max():
        reach *= _REACH
        counted = gaps[gaps < (reach + 0.5) * step]
        step = counted.sum() / np.rint(counted / step).sum()
    lengths, starts = np.diff(run_starts), run_starts[:-1]
    ticks = np.cumsum(np.rint(np.diff(elapsed, prepend=0.0) / step))
    ticks -= np.repeat(ticks[starts], lengths)

    def centred(values: Floats) -> Floats:
        return values - np.repeat(np.add.reduceat(values, starts) / lengths, lengths)

    # Least squares with an offset for each run, since its first stamp is rounded like the others.
    lever, residual = centred(ticks), centred(elapsed - step * ticks)
    correction = (lever @ residual) / (lever @ lever)
    if np.abs(residual - correction * lever).max() > _TOLERANCE * rounding:
        return None
    return _round_step(float(step + correction), 2 * rounding / elapsed.max()) * ticks


def _round_step(step: float, uncertainty: float) -> float:
    """A round step or rate, such as 0.01 or 1/30, within the relative `uncertainty` of `step`; otherwise `step`."""
    for digits in range(1, int(np.log10(_COINCIDENCE / uncertainty)) + 1):
        for candidate in (float(f"{step:.{digits}g}"), 1 / float(f"{1 / step:.{digits}g}")):
            if abs(candidate - step) <= uncertainty * step:
                return candidate
    return step
