"""A first estimate of the states, from local polynomials."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.noise import alike_columns, root_mean_square, spread
from geomsindy.fitting.shooting.record import Record
from geomsindy.structures import Variables

_COEFFICIENTS = 6
_WIDTHS = (7, 10, 15, 22, 33, 50, 75, 110, 170, 250, 400, 600)
# The width is chosen on about this many readings.
_TRIAL_READINGS = 3000
_RIDGE = 1e-12


class FirstGuess(NamedTuple):
    """(N, d) smoothed `states`, and the size `scale` of each component. Both are NaN for a hidden one.

    `samples_per_time_scale` is the number of steps in which the fastest component changes by its own size.
    If there is a first `model`, it gives the constants, and the terms of some or all equations.
    `readings` are the smoothed columns of the data.
    """

    states: Floats
    scale: Floats
    samples_per_time_scale: float
    readings: Floats
    model: Parameters | None = None


class _Readings(NamedTuple):
    """The (n, k) readings of variables that were read together, and for each the range of readings in its stretch."""

    times: Floats
    values: Floats
    start: Indices
    stop: Indices


class _Windows(NamedTuple):
    """Polynomials in ``(t − centre) / radius``, with the squared residuals and coefficients per reading."""

    coefficients: Floats
    centre: Floats
    radius: Floats
    misfit: Floats
    freedom: float


def smooth(record: Record, variables: Variables) -> FirstGuess:
    """Smooth each column as much as its noise calls for. A velocity is the slope of its position."""
    velocities, usable = dict(variables.velocities), record.observed & ~record.spikes
    states, moving, fastest = np.full((len(usable), record.dimension), np.nan), record.steps > 0, 1 / len(usable)
    shown = [
        [name for name in (str(output), velocities.get(str(output))) if output.is_Symbol and name in variables.names]
        for output in variables.measured.values()
    ]
    readings, orders = np.empty(usable.shape), np.array([max(len(names), 1) for names in shown])
    for columns in alike_columns(np.vstack([usable, orders > 1])):
        for column, curves in _smoothed(record, columns, usable[:, columns[0]], int(orders[columns[0]])):
            states[:, [variables.names.index(name) for name in shown[column]]] = curves[:, : len(shown[column])]
            readings[:, column] = curves[:, 0]
            changes = root_mean_square((curves[:, 1:] * record.steps[:, None])[moving]) / spread(curves[:, :-1])
            fastest = fastest if record.seldom[column] else max(fastest, changes.max())
    return FirstGuess(states, np.where(np.isnan(states[0]), np.nan, spread(states)), 1 / fastest, readings)


def _smoothed(record: Record, columns: Indices, usable: Mask, order: int) -> Iterator[tuple[int, Floats]]:
    """Each of the `columns`, which have readings where `usable`, with its (N, order + 1) values and derivatives."""
    rows = np.flatnonzero(usable)
    bounds = np.searchsorted(record.labels[rows], np.arange(record.labels[-1] + 2))
    offsets, sizes = record.values[rows[0], columns], record.spread[columns]
    values = (record.values.take(rows, axis=0)[:, columns] - offsets) / sizes
    readings = _Readings(record.times[rows], values, bounds[record.labels[rows]], bounds[record.labels[rows] + 1])
    widths = _best_widths(readings, record.white_noise[columns] / sizes, order)

    # A stretch with no reading of these variables borrows its neighbour's.
    start, stop = bounds[record.labels], bounds[record.labels + 1]
    nearest = np.clip(np.cumsum(usable) - 1, start, np.maximum(stop - 1, start)).clip(max=len(rows) - 1)
    for width in sorted(set(widths.tolist())):
        own, first = np.flatnonzero(widths == width), _window_starts(readings, np.arange(len(rows)), width)
        is_new = np.diff(first, prepend=-1) != 0
        windows = _fit_windows(readings._replace(values=values[:, own]), first[is_new], width, order)
        window = (np.cumsum(is_new) - 1)[nearest]
        radius = windows.radius[window]
        position = np.clip((record.times - windows.centre[window]) / radius, -1.0, 1.0)
        for place, coefficients in zip(own.tolist(), windows.coefficients.T, strict=True):
            curves = np.empty((order + 1, len(position)))
            for derivative in range(order + 1):
                curves[derivative] = _polynomial(coefficients, window, position) * sizes[place] / radius**derivative
                coefficients = coefficients[1:] * np.arange(1, len(coefficients))[:, None]
            curves[0] += offsets[place]
            yield int(columns[place]), curves.T


def _polynomial(coefficients: Floats, window: Indices, position: Floats) -> Floats:
    values = coefficients[-1][window]
    for row in coefficients[-2::-1]:
        values = values * position + row[window]
    return values


def _best_widths(readings: _Readings, noise: Floats, order: int) -> Indices:
    """For each variable, the width with the least Mallows' Cp."""
    best, least, falling = np.full(len(noise), _WIDTHS[0]), np.full(len(noise), np.inf), np.ones(len(noise), dtype=bool)
    for width in _WIDTHS:
        centres = np.arange(0, len(readings.times), max(width, len(readings.times) * width // _TRIAL_READINGS))
        windows = _fit_windows(readings, _window_starts(readings, centres, width), width, order)
        risk = windows.misfit + 2 * noise**2 * windows.freedom
        falling &= risk < 1.1 * least
        if not falling.any():
            break
        best, least = np.where(falling & (risk < least), width, best), np.fmin(risk, least)
    return best


def _window_starts(readings: _Readings, centres: Indices, width: int) -> Indices:
    """The first reading of the window for each of `centres`. Windows overlap by two thirds."""
    start, stop, stride = readings.start[centres], readings.stop[centres], width // 3
    nearest = (centres - start - (width - stride) // 2) // stride * stride
    return start + np.clip(nearest, 0, np.maximum(stop - start - width, 0))


def _fit_windows(readings: _Readings, first: Indices, width: int, order: int) -> _Windows:
    length = np.minimum(readings.stop[first] - first, width)
    places = np.arange(length.max())
    rows, inside = first[:, None] + np.minimum(places, length[:, None] - 1), places < length[:, None]
    times, values = readings.times[rows], readings.values.take(rows, axis=0) * inside[:, :, None]
    centre, radius = (times[:, -1] + times[:, 0]) / 2, (times[:, -1] - times[:, 0]) / 2
    radius[radius == 0] = 1.0
    # A stretch shorter than the window gets a lower degree, and so the same smoothing.
    count = np.minimum(np.maximum(-(-_COEFFICIENTS * length // width), order + 2), length)
    position = (times - centre[:, None]) / radius[:, None]
    powers = np.empty((_COEFFICIENTS, *rows.shape))
    powers[0] = inside
    for degree in range(1, _COEFFICIENTS):
        powers[degree] = powers[degree - 1] * position * (degree < count)[:, None]
    design = powers.transpose(1, 0, 2)
    gram = design @ design.transpose(0, 2, 1) + _RIDGE * np.eye(_COEFFICIENTS)
    coefficients = np.linalg.solve(gram, design @ values)
    residuals = values - design.transpose(0, 2, 1) @ coefficients
    misfit = np.einsum("wsk,wsk->k", residuals, residuals) / length.sum()
    return _Windows(coefficients, centre, radius, misfit, count.sum() / length.sum())
