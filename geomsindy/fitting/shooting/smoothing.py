"""A first estimate of the states, from local polynomials."""

from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.noise import root_mean_square, spread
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
    """One variable's readings, and for each the range of readings in its stretch."""

    times: Floats
    values: Floats
    start: Indices
    stop: Indices


class _Windows(NamedTuple):
    """Polynomials in ``(t − centre) / radius``, with their squared residual and coefficients per reading."""

    coefficients: Floats
    centre: Floats
    radius: Floats
    misfit: float
    freedom: float


def smooth(record: Record, variables: Variables) -> FirstGuess:
    """Smooth each column as much as its noise calls for. A velocity is the slope of its position."""
    velocities, usable = dict(variables.velocities), record.observed & ~record.spikes
    states, moving, fastest = np.full((len(usable), record.dimension), np.nan), record.steps > 0, 1 / len(usable)
    readings = np.empty(usable.shape)
    for column, output in enumerate(variables.measured.values()):
        names = [
            name for name in (str(output), velocities.get(str(output))) if output.is_Symbol and name in variables.names
        ]
        curves = _smooth_variable(record, column, usable[:, column], max(len(names), 1)).T
        states[:, [variables.names.index(name) for name in names]] = curves[:, : len(names)]
        readings[:, column] = curves[:, 0]
        changes = root_mean_square(curves[moving, 1:] * record.steps[moving, None]) / spread(curves[:, :-1])
        fastest = fastest if record.seldom[column] else max(fastest, changes.max())
    return FirstGuess(states, np.where(np.isnan(states[0]), np.nan, spread(states)), 1 / fastest, readings)


def _smooth_variable(record: Record, column: int, usable: Mask, order: int) -> Floats:
    """The (order + 1, N) values and derivatives of one variable."""
    rows = np.flatnonzero(usable)
    bounds = np.searchsorted(record.labels[rows], np.arange(record.labels[-1] + 2))
    offset, size = record.values[rows[0], column], record.spread[column]
    values = (record.values[rows, column] - offset) / size
    readings = _Readings(record.times[rows], values, bounds[record.labels[rows]], bounds[record.labels[rows] + 1])
    width = _best_width(readings, record.white_noise[column] / size, order)

    # A stretch with no reading of this variable borrows its neighbour's.
    start, stop = bounds[record.labels], bounds[record.labels + 1]
    nearest = np.clip(np.cumsum(usable) - 1, start, np.maximum(stop - 1, start)).clip(max=len(rows) - 1)
    first, window = np.unique(_window_starts(readings, np.arange(len(rows)), width), return_inverse=True)
    windows, window = _fit_windows(readings, first, width, order), window[nearest]
    radius, coefficients = windows.radius[window], windows.coefficients.T
    position = np.clip((record.times - windows.centre[window]) / radius, -1.0, 1.0)
    curves = []
    for derivative in range(order + 1):
        curves.append(
            np.polynomial.polynomial.polyval(position, coefficients[:, window], tensor=False)
            * size
            / radius**derivative
        )
        coefficients = coefficients[1:] * np.arange(1, len(coefficients))[:, None]
    curves[0] += offset
    return np.array(curves)


def _best_width(readings: _Readings, noise: float, order: int) -> int:
    """The width with the least Mallows' Cp."""
    best, least = _WIDTHS[0], np.inf
    for width in _WIDTHS:
        centres = np.arange(0, len(readings.times), max(width, len(readings.times) * width // _TRIAL_READINGS))
        windows = _fit_windows(readings, _window_starts(readings, centres, width), width, order)
        risk = windows.misfit + 2 * noise**2 * windows.freedom
        if risk < least:
            best, least = width, risk
        elif not risk < 1.1 * least:
            break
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
    times, values = readings.times[rows], readings.values[rows] * inside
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
    coefficients = np.linalg.solve(gram, design @ values[:, :, None])[:, :, 0]
    residuals = values - (coefficients[:, None] @ design)[:, 0]
    return _Windows(coefficients, centre, radius, (residuals**2).sum() / length.sum(), count.sum() / length.sum())
