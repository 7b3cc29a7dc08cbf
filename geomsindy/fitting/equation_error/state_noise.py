"""Find errors of a derivative fit that come from its states: noise in them, and differences taken of them."""

from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.equation_error.layout import field_values
from geomsindy.fitting.equation_error.reduction import Snapshots
from geomsindy.fitting.equation_error.sample import EXAMINED, Sample
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.noise import even_difference_noise, root_mean_square
from geomsindy.regression.dense import column_norms

_FEWEST = 30
# Samples are in time order if their noise is under this share of their spread.
_ORDERED = 0.3
# White noise gives the same level from differences of any order, and a smooth signal does not.
_WHITE = 0.7
# Terms that vanish on the true orbit can undo part of the effect of noise in the states, up to about this share.
_SOAKED_UP = 0.4
# Scattered states are biased only where their density changes, by about this many times their relative noise.
_SCATTERED_BIAS = 2.0
# Twice the gain in log-likelihood that shows a residual's size to follow the model's slopes.
_EVIDENCE = 16.0
_REWEIGHINGS = 4
_SLOPE_STEP = 1e-4


class StateNoise(NamedTuple):
    """What noise in the states adds to each residual as a function of the state, and the part that terms soak up."""

    systematic: Floats
    bias: Floats


def noise_in_order(sample: Sample, head: Snapshots, coefficients: Floats) -> StateNoise | None:
    """The noise in states that are in time order, from the differences of the first ones. None if they are not."""
    if head.size < _FEWEST:
        return None
    noise = even_difference_noise(head.x.T)
    ordered = noise < _ORDERED * sample.scale[: len(noise)]
    if not ordered.any():
        return None
    noise *= ordered & (noise > _WHITE * even_difference_noise(head.x.T, 4))
    moves = np.zeros(len(noise))
    if noise.any():
        signs = np.random.default_rng(0).choice([-1.0, 1.0], sample.rates.shape)
        moves = root_mean_square(sample.response(coefficients, noise[:, None] * signs).T)
    return StateNoise(moves, _SOAKED_UP * moves)


def noise_in_scatter(sample: Sample, coefficients: Floats, suspect: Mask) -> StateNoise:
    """The noise in scattered states, which makes the residual of a `suspect` equation large where the model is steep.

    It competes with even noise and relative noise in the rates. In a linear equation it cannot be told from the first.
    """
    dimension, count = sample.rates.shape
    bias = np.zeros(dimension)
    if count < _FEWEST or not suspect.any():
        return StateNoise(bias, bias)
    steps = np.diag(_SLOPE_STEP * sample.scale[:dimension])
    slopes = np.array([sample.response(coefficients, step[:, None]) for step in steps]) / _SLOPE_STEP
    residuals, field = sample.residuals(coefficients), sample.field(coefficients)
    for row in np.flatnonzero(suspect):
        size = float(root_mean_square(residuals[row, :, None])[0]) or 1.0
        squares, steepness = (residuals[row] / size) ** 2, (slopes[:, row].T / size) ** 2
        steepness = steepness[:, steepness.std(axis=0) > np.sqrt(_SLOPE_STEP) * steepness.mean(axis=0)]
        if not steepness.size:
            continue
        in_rates = np.column_stack([np.ones(count), (field[row] / size) ** 2])
        weights, variances = _fit_variance(np.hstack([in_rates, steepness]), squares)
        rival = _fit_variance(in_rates, squares)[1]
        gain = (np.log(rival / variances) + squares / rival - squares / variances).sum()
        # Heavy tails raise the gain of chance, by as much as they raise the scatter of the squares.
        if gain > _EVIDENCE * max(np.var(squares / variances) / 2, 1.0):
            parts = weights[2:] * steepness.mean(axis=0)
            bias[row] = size * np.sqrt(parts @ np.minimum(_SCATTERED_BIAS**2 * weights[2:], _SOAKED_UP**2))
    return StateNoise(bias, bias)


def difference_error(family: ModelFamily, snapshots: Snapshots, head: Snapshots, coefficients: Floats) -> Floats:
    """The relative error of each rate that is a central difference of its state, as from ``numpy.gradient``.

    It is NaN for the other rates.
    """
    differences, rates = (head.x[:, 2:] - head.x[:, :-2]).T, head.rates[:, 1:-1].T
    differenced = (differences / column_norms(differences) * rates / column_norms(rates)).sum(axis=0) > 1 - 1e-12
    if not differenced.any() or head.size < _FEWEST:
        return np.full(len(differenced), np.nan)
    parts = (snapshots.take(slice(k, snapshots.size - 3 + k, -(-snapshots.size // EXAMINED))) for k in range(4))
    field = np.array([field_values(family, coefficients, part.arguments(slice(None))).T for part in parts])
    # The error is h² x‴ / 6. Second differences of noise have the correlation −2/3, which cancels it from this sum.
    first, second = np.diff(field / column_norms(field[0]), 2, axis=0) / 6
    squares = (0.4 * first**2 + 0.6 * first * second).sum(axis=0)
    return np.where(differenced, np.sqrt(np.maximum(squares, 0.0)), np.nan)


def _fit_variance(columns: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """The non-negative weights of `columns` that are likeliest to give the variances behind `squares`, and those."""
    from scipy.optimize import nnls

    scale, variances = column_norms(columns), np.ones(len(squares))
    for _ in range(_REWEIGHINGS):
        weights = nnls(columns / scale / variances[:, None], squares / variances)[0] / scale
        variances = np.maximum(columns @ weights, 1e-3)
    return weights, variances
