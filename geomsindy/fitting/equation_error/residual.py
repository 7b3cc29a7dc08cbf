"""Examine a sample of a derivative fit's residual for errors that are not noise in the derivatives."""

from functools import cached_property

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.doubts import Doubts, listed
from geomsindy.fitting.equation_error.layout import field_values, layout_of
from geomsindy.fitting.equation_error.reduction import Snapshots
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.fitting.equation_error.uneven import variance_factors
from geomsindy.fitting.noise import MEDIAN_TO_DEVIATION, root_mean_square, spread, systematic_share
from geomsindy.regression.dense import column_norms

# The residual is examined on this many samples, whatever the size of the data.
_EXAMINED = 1000
_THOROUGH_VALUES = 5_000_000
_FEWEST_IN_ORDER = 30
# Samples are in time order if their noise is under this share of their spread.
_ORDERED = 0.3
# White noise gives the same level from differences of any order, and a smooth signal does not.
_WHITE = 0.7
# Central differences of well-sampled data are off by less than the first share; noise can raise that to the second.
_DIFFERENCE_ERROR, _NOISY_DIFFERENCES = 0.02, 0.3
# State noise that moves a rate by this share of it biases the coefficients by a percent or more.
_NOISY_STATES = 0.04
_USE_SERIES = "use TrajectoryData.from_series(x, t), which needs no derivatives and allows for noise in x"


def examined(snapshots: Snapshots, most: int = _EXAMINED) -> Snapshots:
    """At `most` so many evenly spaced samples, in memory."""
    return snapshots.take(slice(None, None, -(-snapshots.size // most)))


class ResidualCheck:
    """Tests of the residual of `system`, which was reduced from `snapshots`."""

    def __init__(self, system: ReducedProblem, snapshots: Snapshots) -> None:
        self._system, self._snapshots = system, snapshots

    def systematic(self, coefficients: Floats, suspect: Mask) -> Floats:
        """The share of each suspect equation's residual variance that is a function of the state."""
        if not suspect.any():
            return np.zeros(len(suspect))
        arguments = self._sample.arguments(slice(None))
        residuals = self._sample.rates - field_values(self._system.family, coefficients, arguments)
        return systematic_share(arguments.T, residuals.T) * suspect

    def state_noise_effect(self, coefficients: Floats) -> Floats:
        """How far noise in the states moves each rate. It is zero unless the samples are in time order."""
        x, family = self._head.x, self._system.family
        if x.shape[1] < _FEWEST_IN_ORDER:
            return np.zeros(len(x))
        fourth = np.diff(x, 4) / np.sqrt(70)
        sixth = np.diff(fourth, 2) * np.sqrt(70 / 924)
        rough, noise = (MEDIAN_TO_DEVIATION * np.sort(np.abs(part))[:, part.shape[1] // 2] for part in (fourth, sixth))
        noisy = (noise > _WHITE * rough) & (noise < _ORDERED * spread(self._sample.x.T))
        if not noisy.any():
            return np.zeros(len(x))
        arguments = self._sample.arguments(slice(None))
        perturbed = arguments.copy()
        perturbed[: len(x)] += (noise * noisy)[:, None] * np.random.default_rng(0).choice(
            [-1.0, 1.0], self._sample.x.shape
        )
        moves = field_values(family, coefficients, perturbed) - field_values(family, coefficients, arguments)
        return root_mean_square(np.nan_to_num(moves.T, posinf=0.0, neginf=0.0))

    def variance_factors(self, coefficients: Floats, noise: Floats, thorough: bool) -> Floats:
        """See `variance_factors`. A weak term may rest on a few extreme samples, so it needs a `thorough` look."""
        most = max(_THOROUGH_VALUES // sum(block.width for block in layout_of(self._system.family).blocks), _EXAMINED)
        sample = examined(self._snapshots, most) if thorough else self._sample
        return variance_factors(self._system, sample, coefficients, noise)

    def report(self, residuals: Floats, systematic: Floats, state_noise: Floats | float, doubts: Doubts) -> None:
        """Add the doubts that a fit's `residuals` give, with the findings of the two tests above."""
        family, relative = self._system.family, residuals / self._system.rate_scale
        unexplained, noisy = systematic > 0, relative > _NOISY_DIFFERENCES
        if unexplained.any() or noisy.any():
            unexplained &= ~self._differenced | (relative > _DIFFERENCE_ERROR)
            noisy &= self._differenced
        noisy |= state_noise > _NOISY_STATES * self._system.rate_scale
        if noisy.any():
            doubts.add(
                f"Noise in x spoils the rate of {listed([family.names[row] for row in np.flatnonzero(noisy)])}, "
                f"which can hide terms and bias the rest. If x is a time series, {_USE_SERIES}."
            )
        elif unexplained.any():
            also = f"remove any outliers. If x is noisy or xdot was estimated from it, {_USE_SERIES}"
            doubts.add_unexplained(unexplained, relative, "is a function of the state, and not noise", also)

    @cached_property
    def _sample(self) -> Snapshots:
        return examined(self._snapshots)

    @cached_property
    def _head(self) -> Snapshots:
        return self._snapshots.take(slice(_EXAMINED // 4))

    @cached_property
    def _differenced(self) -> Mask:
        """Which rates are the central differences of the states, as from ``numpy.gradient``."""
        differences, rates = (self._head.x[:, 2:] - self._head.x[:, :-2]).T, self._head.rates[:, 1:-1].T
        cosines = (differences / column_norms(differences) * rates / column_norms(rates)).sum(axis=0)
        return cosines > 1 - 1e-12
