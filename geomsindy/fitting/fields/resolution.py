"""Tell a field from its noise: the noise's level, and how many smooth functions each axis needs for the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geomsindy.arrays import Floats
from geomsindy.fitting.fields.axes import Axis, projection

# An axis is judged by about this many values, on no fewer lines than that.
_EXAMINED, _FEWEST_LINES = 20_000, 64
_DIFFERENCE_ORDER = 8
_SMALLEST_SIZE, _GROWTH = 13, 1.35
# Beside the fewest functions that seem to hold a field, it gets this many, for detail that is brief or local. The test
# functions are fewer, since the finest would see mostly noise, but they leave no more than this share of its variance.
_SMOOTH_SHARE, _TEST_SHARE, _BEYOND_BULK = 1.7, 0.63, 0.05
# Detail below this share of a field's spread is left to that margin.
_FINEST_DETAIL = 1e-4
# The estimate of the noise's variance may be low by this factor.
_NOISE_SLACK = 1.1
# Splines through nearly all of some uneven samples swing wildly between them.
_UNEVEN_SHARE = 0.8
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


def resolve(values: Floats, axes: Sequence[Axis], periodic: Sequence[bool]) -> Resolution:
    """The resolution of (fields, *axes) `values`. An axis keeps its period only if the values bear it out."""
    lines = [_lines(values, place) for place in range(1, values.ndim)]
    spread = np.max([own.std(axis=(1, 2)) for own in lines], axis=0)
    spread = np.where(spread > 0, spread, np.abs(values.reshape(len(values), -1)[:, 0]))
    spread[spread == 0] = 1.0
    lines = [(own - own.mean(axis=2, keepdims=True)) / spread[:, None, None] for own in lines]
    variances = np.array([_difference_variance(own, axis) for own, axis in zip(lines, axes, strict=True)])
    # A field leaks into the differences along every axis on which it is coarsely sampled.
    noise = variances.min(axis=0)
    tolerated = _NOISE_SLACK * np.maximum(noise, _FINEST_DETAIL**2)
    chosen = (_smooth_functions(*each, tolerated) for each in zip(lines, axes, periodic, strict=True))
    kept, sizes, tests, seams = zip(*chosen, strict=True)
    roughness = np.sqrt(np.maximum(variances - 2 * noise, 0)).max(axis=1)
    return Resolution(kept, sizes, tests, np.sqrt(noise) * spread, spread, roughness, np.array(seams))


def _lines(values: Floats, place: int) -> Floats:
    """(fields, lines, samples) some of the lines along one axis, scattered over the others."""
    moved = np.moveaxis(values, place, -1)
    total, wanted = moved[0, ..., 0].size, max(_EXAMINED // moved.shape[-1], _FEWEST_LINES)
    picks = np.arange(total) if total <= wanted else (np.arange(wanted) * (5**0.5 - 1) / 2 % 1 * total).astype(np.intp)
    return moved[(slice(None),) + np.unravel_index(picks, moved.shape[1:-1])]  # noqa: RUF005


def _difference_variance(lines: Floats, axis: Axis) -> Floats:
    """The variance of white noise that would give each field's divided differences."""
    order = min(_DIFFERENCE_ORDER, len(axis) - 1)
    nodes = sliding_window_view(axis.positions * len(axis), order + 1)
    stencils = 1 / (nodes[:, :, None] - nodes[:, None] + np.eye(order + 1)).prod(axis=2)
    stencils /= np.linalg.norm(stencils, axis=1, keepdims=True)
    differences = np.einsum("flsk,sk->fls", sliding_window_view(lines, order + 1, axis=2), stencils)
    return np.einsum("fls,fls->f", differences, differences) / differences[0].size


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
