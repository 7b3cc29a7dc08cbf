"""Least squares for the start of a path through each of many short windows of data, all at once."""

from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.integrators.adaptive.windows import RTOL
from geomsindy.models.forecasting.comparison import Comparison

# For normal noise: the median size in deviations, and the same for its third differences.
_MEDIAN_SIZE, _MEDIAN_DIFFERENCE = 0.6745, 0.6745 * 20**0.5
# Residuals beyond this many deviations count by their size, and not by its square.
_OUTLYING = 2.5
# A fill value counts as so many deviations at most, or it would leave the misfit no digits for the other readings.
_FARTHEST = 1e8
# A start that the readings hardly determine moves by at most some three times its own size in a step.
_LEAST_DAMPING = 0.1
_MOST_ITERATIONS = 25


def quantile(values: Floats, share: float) -> Floats:
    """Along axis 1, and 0 where all are NaN. `np.nanquantile` loops in Python."""
    rank = np.rint(share * np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True) - 1, 0)).astype(np.intp)
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=1), rank, axis=1)[:, 0], posinf=np.inf)


class Leads:
    """W windows of up to L samples. Nothing here looks at a reading outside a window's own.

    Attributes
    ----------
    values
        (W, L, columns) the readings, with NaN beyond each window's `length`.
    centre, spread, white
        (W, columns) their median, their size about it, and an upper estimate of their noise.
    """

    def __init__(self, comparison: Comparison, first: Indices, length: Indices) -> None:
        self.comparison, self.first, self.length = comparison, first, length
        places = np.arange(max(length.max(), 4))
        rows = first[:, None] + np.minimum(places, length[:, None] - 1)
        self.values = np.where((places < length[:, None])[..., None], comparison.data.states[rows], np.nan)
        self.centre = quantile(self.values, 0.5)
        spread = quantile(abs(self.values - self.centre[:, None]), 0.75)
        self.spread = np.where(spread > RTOL * abs(self.centre), spread, np.where(self.centre, abs(self.centre), 1.0))
        self.white = quantile(abs(np.diff(self.values, 3, axis=1)), 0.5) / _MEDIAN_DIFFERENCE

    def readings(self, windows: Indices, length: Indices, starts: Floats) -> Floats:
        """The model's (windows, paths, L, columns) readings from (windows, paths, d) `starts`; 0 beyond `length`."""
        count, paths, dimension = starts.shape
        lengths = np.repeat(length, paths)
        padded = np.zeros((count * paths, length.max(), self.values.shape[2]))
        padded[np.arange(length.max()) < lengths[:, None]] = self.comparison.readings(
            np.repeat(self.first[windows], paths), lengths, starts.reshape(-1, dimension)
        )
        return padded.reshape(count, paths, *padded.shape[1:])

    def residuals(self, starts: Floats) -> Floats:
        """(W, L, columns) the readings less the model's, which are infinite after a blow-up."""
        paths = self.readings(np.arange(len(starts)), self.length, starts[:, None])[:, 0]
        return self.values[:, : paths.shape[1]] - np.nan_to_num(paths, nan=np.inf, posinf=np.inf, neginf=np.inf)


def deviation(residuals: Floats) -> Floats:
    """(W, columns) the standard deviation of normal residuals, undisturbed by outliers."""
    return quantile(abs(residuals), 0.5) / _MEDIAN_SIZE


class _Quadratic(NamedTuple):
    """The misfit of each window, and its model ``misfit − 2 slope·step + step·curvature·step``.

    `scatter` is the misfit without what outliers add to it.
    """

    misfit: Floats
    scatter: Floats
    slope: Floats
    curvature: Floats


def minimise(
    leads: Leads, length: Indices, starts: Floats, sizes: Floats, noise: Floats, tolerance: float, active: Mask
) -> Floats:
    """Levenberg–Marquardt on the first `length` samples of the `active` windows, each with its own damping.

    `sizes` is the size of each component of a start. A window is done when a step would gain less than `tolerance`
    times the variance of a residual.
    """
    starts, (count, dimension) = starts.copy(), starts.shape
    here = _Quadratic(
        np.full(count, np.inf), np.zeros(count), np.zeros_like(starts), np.zeros((count, dimension, dimension))
    )
    windows, steps, damping = np.flatnonzero(active), np.zeros_like(starts), np.zeros(count)
    resolution = ((10 * RTOL * (abs(leads.centre) + leads.spread) / noise) ** 2).max(axis=1)
    for _ in range(_MOST_ITERATIONS):
        if not len(windows):
            break
        trial = starts[windows] + steps[windows] * sizes[windows]
        there = _linearise(leads, windows, length[windows], trial, sizes[windows], noise[windows])
        better = there.misfit < here.misfit[windows]
        for kept, new in zip((starts, *here), (trial, *there), strict=True):
            kept[windows[better]] = new[better]
        slope, curvature, step = here.slope[windows], here.curvature[windows], steps[windows]
        # After a failure, the damping is what would have shortened that step to about a third.
        stiffness = (step * slope).sum(axis=1) / np.maximum((step**2).sum(axis=1), np.finfo(float).tiny)
        damping[windows] = np.where(better, damping[windows] / 10, damping[windows] + 2 * stiffness)
        ridge = _LEAST_DAMPING + damping[windows] + RTOL * np.trace(curvature, axis1=1, axis2=2)
        step = np.linalg.solve(curvature + ridge[:, None, None] * np.eye(dimension), slope[..., None])[..., 0]
        steps[windows], variance = step, here.scatter[windows] / (length[windows] * leads.values.shape[2])
        windows = windows[(step * slope).sum(axis=1) > tolerance * variance + resolution[windows] * length[windows]]
    return starts


def _linearise(
    leads: Leads, windows: Indices, length: Indices, starts: Floats, sizes: Floats, noise: Floats
) -> _Quadratic:
    """Derivatives are differences between neighbouring paths, which share the processor's vector lanes."""
    count, dimension = starts.shape
    nudges = RTOL**0.5 * np.sqrt(sizes) * np.sqrt(sizes + abs(starts))
    paths = leads.readings(windows, length, starts[:, None] + np.eye(dimension + 1, dimension, -1) * nudges[:, None])
    values = leads.values[windows, : paths.shape[2]]
    used = ~np.isnan(values) & (np.arange(paths.shape[2]) < length[:, None])[..., None]
    residuals = np.where(used, (values - paths[:, 0]) / noise[:, None], 0.0).clip(-_FARTHEST, _FARTHEST)
    softening = np.hypot(1.0, residuals / _OUTLYING)
    weights = used / np.sqrt(softening)
    jacobian = ((paths[:, 1:] - paths[:, :1]) * (weights / noise[:, None])[:, None]).reshape(count, dimension, -1)
    jacobian *= (sizes / nudges)[..., None]
    curvature = jacobian @ jacobian.transpose(0, 2, 1)
    losses = 2 * residuals**2 / (1 + softening)
    # A path that blows up has no finite curvature, and so no misfit.
    misfit = losses.sum(axis=(1, 2)) + 0 * curvature.sum(axis=(1, 2))
    usual = np.maximum(quantile(np.where(used, losses, np.nan).reshape(count, -1), 0.75), 1.0)
    scatter = np.minimum(losses, (2 * _OUTLYING) ** 2 * usual[:, None, None]).sum(axis=(1, 2))
    return _Quadratic(misfit, scatter, (jacobian @ (residuals * weights).reshape(count, -1, 1))[..., 0], curvature)
