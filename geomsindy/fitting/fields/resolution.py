"""Tell a field from its noise: the noise's level, and how many smooth functions each axis needs for the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geomsindy.arrays import Floats
from geomsindy.fitting.fields.axes import Axis, along_axes, projection
from geomsindy.fitting.noise import difference_stencils

# An axis is judged by about this many values, on no fewer lines than that.
_EXAMINED, _FEWEST_LINES = 20_000, 64
_DIFFERENCE_ORDER = 8
_SMALLEST_SIZE, _GROWTH = 13, 1.35
# Beside the fewest functions that seem to hold a field, it gets this many, for detail that is brief or local. The test
# functions are fewer, since the finest would see mostly noise, but they leave no more than this share of its variance.
_SMOOTH_SHARE, _TEST_SHARE, _BEYOND_BULK = 1.7, 0.63, 0.05
# Detail below this share of a field's spread is left to that margin.
_FINEST_DETAIL = 1e-4
# The estimate of the noise's variance may be low by this factor, and by this much more for each value filled in.
_NOISE_SLACK, _SLACK_BY_FILLING = 1.25, 4.0
# Splines through nearly all of some uneven samples swing wildly between them.
_UNEVEN_SHARE = 0.8
# A spectrum is flat where it keeps this share from one size to the next, if under this share of the variance is left.
_FLAT, _MOST_NOISE = 0.45, 0.1
# Differences of twice the order find as much white noise, but under this share of a field's own detail.
_WHITE = 0.85
# Aliased fields look like noise, and more than this share of the variance is not taken to be that.
_MOSTLY_NOISE = 0.45
# A sum of squares that differs from another by this many standard deviations does not do so by chance.
_CHANCE = 4.0


class Resolution(NamedTuple):
    """How a box of fields is smoothed.

    Attributes
    ----------
    axes, sizes, tests
        Each axis, and its numbers of smooth functions and of test functions.
    noise, spread
        For each field, the standard deviation of its noise and of itself.
    roughness
        For each axis, the share of a field's spread, beyond its noise, that changes from one sample to the next.
    seams
        For each axis that was declared periodic, the share of the spread that waves miss and a spline does not.
    """

    axes: tuple[Axis, ...]
    sizes: tuple[int, ...]
    tests: tuple[int, ...]
    noise: Floats
    spread: Floats
    roughness: Floats
    seams: Floats


def resolve(
    values: Floats, axes: Sequence[Axis], periodic: Sequence[bool], white: bool = True, filled: float = 0.0
) -> Resolution:
    """The resolution of (fields, *axes) `values`. An axis keeps its period only if the values bear it out.

    Noise that is not `white` is taken at the level that it has among the smooth functions. A share of the values
    that was `filled` in by interpolation colours the noise a little.
    """
    lines = [_lines(values, place) for place in range(1, values.ndim)]
    spread = np.max([own.std(axis=(1, 2)) for own in lines], axis=0)
    spread = np.where(spread > 0, spread, np.abs(values.reshape(len(values), -1)[:, 0]))
    spread[spread == 0] = 1.0
    lines = [(own - own.mean(axis=2, keepdims=True)) / spread[:, None, None] for own in lines]
    variances = np.array([_difference_variance(own, axis) for own, axis in zip(lines, axes, strict=True)])
    # A field leaks into the differences along every axis on which it is coarsely sampled.
    noise = variances.min(axis=0)
    levels = [noise if white else np.maximum(noise, _plateau(*each)) for each in zip(lines, axes, strict=True)]
    tolerated = (_NOISE_SLACK + _SLACK_BY_FILLING * filled) * np.maximum(levels, _FINEST_DETAIL**2)
    chosen = (_smooth_functions(*each) for each in zip(lines, axes, periodic, tolerated, strict=True))
    kept, sizes, tests, seams = zip(*chosen, strict=True)
    # If every axis is coarse, what passes for noise is the fields' own detail, or even all of them.
    finest = int(variances.max(axis=1).argmin())
    higher = _difference_variance(lines[finest], axes[finest], 2 * _DIFFERENCE_ORDER)
    real = (noise < _MOSTLY_NOISE) & (higher > _WHITE * variances[finest]) | (not white or filled > 0)
    roughness = np.sqrt(np.maximum(variances - 2 * real * np.array(levels), 0)).max(axis=1)
    if not white:
        noise = np.maximum(noise, _slow_noise(values, kept, sizes, tests) / spread**2)
    return Resolution(kept, sizes, tests, np.sqrt(noise) * spread, spread, roughness, np.array(seams))


def _lines(values: Floats, place: int) -> Floats:
    """(fields, lines, samples) some of the lines along one axis, scattered over the others."""
    moved = np.moveaxis(values, place, -1)
    total, wanted = moved[0, ..., 0].size, max(_EXAMINED // moved.shape[-1], _FEWEST_LINES)
    picks = np.arange(total) if total <= wanted else (np.arange(wanted) * (5**0.5 - 1) / 2 % 1 * total).astype(np.intp)
    return moved[(slice(None),) + np.unravel_index(picks, moved.shape[1:-1])]  # noqa: RUF005


def _difference_variance(lines: Floats, axis: Axis, order: int = _DIFFERENCE_ORDER) -> Floats:
    """The variance of white noise that would give each field's divided differences."""
    order = min(order, len(axis) - 1)
    stencils = difference_stencils(sliding_window_view(axis.positions, order + 1).T).T.copy()
    stencils /= np.linalg.norm(stencils, axis=1, keepdims=True)
    differences = np.einsum("flsk,sk->fls", sliding_window_view(lines, order + 1, axis=2), stencils)
    return np.einsum("fls,fls->f", differences, differences) / differences[0].size


def _plateau(lines: Floats, axis: Axis) -> Floats:
    """For each field, the variance for each function where the spectrum first flattens; 0 if it never does."""
    sizes = np.exp(np.arange(np.log(_SMALLEST_SIZE), np.log(_UNEVEN_SHARE * len(axis)), np.log(_GROWTH))).astype(int)
    if len(sizes) < 4:
        return np.zeros(len(lines))
    left = np.array([_left(lines, axis, size) for size in sizes]) / lines.shape[1]
    densities = np.maximum(-np.diff(left, axis=0) / np.diff(sizes)[:, None], np.finfo(float).tiny)
    flat = (densities[1:] > _FLAT * densities[:-1]) & (left[:-2] < _MOST_NOISE * len(axis))
    return np.where(flat.any(axis=0), densities[flat.argmax(axis=0), np.arange(len(lines))], 0.0)


def _slow_noise(values: Floats, axes: Sequence[Axis], sizes: Sequence[int], tests: Sequence[int]) -> Floats:
    """The variance of white noise that is as strong as the fields' own, just beyond them along one axis."""
    found = [np.zeros(len(values))]
    for place, (axis, size) in enumerate(zip(axes, sizes, strict=True)):
        others = [
            None if i == place else projection(axes[i], min(count | 1, sizes[i]))[0].T for i, count in enumerate(tests)
        ]
        lines, needed = _lines(along_axes(values, others), place + 1), round(size / _SMOOTH_SHARE) | 1
        if size < _UNEVEN_SHARE * len(axis):
            found.append((_left(lines, axis, needed) - _left(lines, axis, size)) / lines.shape[1] / (size - needed))
    return np.max(found, axis=0)


def _smooth_functions(lines: Floats, axis: Axis, periodic: bool, noise: Floats) -> tuple[Axis, int, int, float]:
    """The axis with any period, its numbers of smooth and of test functions, and its seam."""
    size, tests = _sizes(lines, axis, noise)
    if not periodic:
        return axis, size, tests, 0.0
    steps, trial = np.diff(axis.positions), min(size, int(_UNEVEN_SHARE * len(axis)) - 1 | 1)
    chance = _CHANCE * noise * np.sqrt(2 * lines.shape[1] * trial)
    # The last sample is usually one step short of the period, but it may be the first one again.
    usual, closed = (replace(axis, period=1 + gap) for gap in (float(steps[0] + steps[-1]) / 2, 0.0))
    left, left_closed, left_spline = (_left(lines, each, trial) for each in (usual, closed, axis))
    waves, left = (closed, left_closed) if (left_closed < left - chance).any() else (usual, left)
    detail = np.maximum(left_spline - noise * lines.shape[1] * (len(axis) - trial), 0)
    seam = float(np.sqrt(max((left - left_spline - detail - chance).max(), 0) / lines[0].size))
    return (axis, size, tests, seam) if seam else (waves, *_sizes(lines, waves, noise), 0.0)


def _sizes(lines: Floats, axis: Axis, noise: Floats) -> tuple[int, int]:
    """The numbers of smooth and of test functions, from the fewest that leave only the variance `noise` in `lines`."""
    most = len(axis) - (axis.period == 1) if axis.even else int(_UNEVEN_SHARE * len(axis))
    most -= bool(axis.period) and not most % 2
    size, count, bulk = min(_SMALLEST_SIZE, most), lines.shape[1], 0
    left = _left(lines, axis, size)
    while size < most:
        larger = min(round(_GROWTH * size) | 1, most)
        if (left > count * (noise * (len(axis) - size) + _BEYOND_BULK * len(axis))).any():
            bulk = larger
        if _SMOOTH_SHARE * size >= most:
            size = larger
            break
        still = _left(lines, axis, larger)
        # Both the next band and all that lies beyond must be no more than noise.
        freedom = count * np.array([[larger - size], [len(axis) - size]])
        if (np.array([left - still, left]) < noise * (freedom + _CHANCE * np.sqrt(2 * freedom))).all():
            break
        size, left = larger, still
    return min(round(_SMOOTH_SHARE * size) | 1, most), max(round(_TEST_SHARE * size), bulk)


def _left(lines: Floats, axis: Axis, size: int) -> Floats:
    """The sum of squares that `size` functions leave of each field."""
    basis, flat = projection(axis, size)[0], lines.reshape(-1, len(axis))
    rest = (flat - (flat @ basis) @ basis.T).reshape(len(lines), -1)
    return np.einsum("fn,fn->f", rest, rest)
