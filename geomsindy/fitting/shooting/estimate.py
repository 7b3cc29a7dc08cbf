"""One set of terms fitted to the segments, together with the noise, the outliers and the integrator that it needs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.noise import difference_noise, systematic_share
from geomsindy.fitting.shooting.noise_model import Noise
from geomsindy.fitting.shooting.problem import Linearisation, Shooting
from geomsindy.fitting.shooting.resolution import LOST, resolve, within_reach
from geomsindy.fitting.shooting.weak_form import shortlist
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import column_costs

# Derivatives change little in a fifth of the time scale, so samples closer than that are pooled for the selection.
_ROWS_PER_TIME_SCALE = 5
# Correlated noise is rougher than this.
SMOOTH = 0.15
# The cost of linearising grows with the cube of the candidates, so of more than this many a shortlist is taken.
MOST_LINEARISED, _SHORTLIST = 800, 400
_EXAMINED = 2000
_NOISE_ROUNDS = 12
# A change of the noise under the first share needs no new fit, and under the second no new weights.
_NOISE_SETTLED, _SAME_WEIGHTS = 0.15, 0.04
_SEARCH_TOLERANCE, _SEARCH_ITERATIONS = 0.5, 12


@dataclass(frozen=True)
class Estimate:
    """A minimum of `shooting`, whose weights follow from `noise`. `level` numbers the integrator, unless given."""

    shooting: Shooting
    point: Linearisation
    noise: Noise
    level: int | None
    converged: bool = False

    @property
    def support(self) -> Mask:
        """The free candidates that are in the model."""
        return self.point.parameters.support

    @cached_property
    def used(self) -> Mask:
        """(N, measured) the readings that enter the misfit."""
        return (self.shooting.weights > 0) & self.shooting.covered[:, None]

    @cached_property
    def costs(self) -> Floats:
        """The price of each free candidate."""
        return column_costs(int(self.used.sum()), self.shooting.flow.family.operations)

    @cached_property
    def residuals(self) -> Floats:
        """(N, measured) data less model, NaN where they are not compared."""
        readings = self.shooting.readings(self.point.parameters, self.point.states)
        return np.where(self.shooting.covered[:, None], self.shooting.record.values - readings, np.nan)

    @property
    def shares(self) -> Floats:
        """Each measured variable's residual as a share of its spread."""
        return self.noise.level / self.shooting.record.spread

    @property
    def imperfect(self) -> Mask:
        """The measured variables whose residual is neither white noise nor negligible."""
        return (self.noise.correlation > 0) & (self.noise.level > self.noise.floor)

    @cached_property
    def standard_errors(self) -> Floats:
        """Of every free coefficient, with the noise no lower than its floor."""
        errors, members = np.zeros(len(self.support)), self.point.members
        errors[members] = self.point.regression.standard_errors(np.ones(len(members), dtype=bool))
        return errors

    @cached_property
    def linear_model(self) -> Regression | None:
        """The problem for the coefficients of all candidates, linearised about this model. None if that overflows."""
        shooting, point, family = self.shooting, self.point, self.shooting.flow.family
        samples, members = min(shooting.samples_per_time_scale, shooting.segments.length.mean()), np.arange(family.size)
        if family.size > MOST_LINEARISED + len(point.members) and not family.mass:
            # The readings carry what the model misses, and its own states stand in where there are none.
            states = shooting.with_readings(point.states, self.used)
            members = shortlist(shooting, states, round(samples) or 1, point.parameters, _SHORTLIST)
        full = shooting.linearise(point.parameters, point.states, members, max(int(samples / _ROWS_PER_TIME_SCALE), 1))
        if full is None:
            return None
        change = full.regression
        matrix = np.zeros((len(change.target), family.size))
        matrix[:, members] = change.matrix * change.scale
        return Regression.of(matrix, change.target).shifted(point.coefficients)

    @cached_property
    def roughness(self) -> Floats:
        """The white part of each variable's residual, as a share of it."""
        roughness, record = np.ones(len(self.noise.level)), self.shooting.record
        labels = np.searchsorted(self.shooting.segments.first, np.arange(len(record.times)), side="right")
        for column in np.flatnonzero(self.noise.correlation):
            residuals = np.where(self.used[:, column], self.residuals[:, column], np.nan)
            roughness[column] = difference_noise(residuals, record.times, labels, order=4) / self.noise.level[column]
        return np.fmin(roughness, 1.0)

    @cached_property
    def recurrence(self) -> Floats:
        """The share of each variable's residual that comes back when the trajectory returns to the same state."""
        if not self.imperfect.any():
            return np.zeros(len(self.noise.level))
        rows = np.flatnonzero(self.used.any(axis=1))
        rows = rows[:: (stride := 1 + len(rows) // _EXAMINED)]
        apart = min(2 * self.shooting.samples_per_time_scale / stride + 2, len(rows) // 4)
        return systematic_share(
            self.point.states[rows], np.where(self.used[rows], self.residuals[rows], 0.0), int(apart)
        )

    def refit(self, coefficients: Floats, support: Mask, iterations: int = _SEARCH_ITERATIONS) -> "Estimate | None":
        """Other terms, fitted from `coefficients` with the same weights. None if they blow up."""
        point = self.shooting.linearise(self.point.parameters.with_terms(coefficients, support), self.point.states)
        if point is None:
            return None
        point, converged = self.shooting.minimise(point, _SEARCH_TOLERANCE, iterations)
        return replace(self, point=point, converged=converged)

    def measure_noise(self) -> Noise:
        """The noise that the residuals imply."""
        lost = (
            self.point.leverage
            + (len(self.point.members) + self.shooting.constants.size) / self.shooting.record.measured
        )
        return self.noise.measured(self.shooting, self.residuals, lost)


def start_estimate(
    shooting: Shooting,
    noise: Noise,
    level: int | None,
    parameters: Parameters,
    states: Floats,
    reach: float = LOST,
) -> Estimate | None:
    """Fit one set of terms, from the given values, until the noise settles. None if they blow up.

    Segments that start more than `reach` spreads off are cut shorter, and at worst left out.
    """
    shooting, level = resolve(noise.weigh(shooting), level, parameters, states)
    if not shooting.pinned:
        shooting = within_reach(shooting, parameters, states, reach)
    point = shooting.linearise(parameters, states) if len(shooting.segments.first) else None
    return None if point is None else settle(Estimate(shooting, point, noise, level))


def settle(estimate: Estimate) -> Estimate:
    """Alternate between fitting and measuring the noise, refining the integrator as the noise falls."""
    for _ in range(_NOISE_ROUNDS):
        point, converged = estimate.shooting.minimise(estimate.point, _SEARCH_TOLERANCE, _SEARCH_ITERATIONS)
        estimate = replace(estimate, point=point, converged=converged)
        before, noise = estimate.noise, estimate.measure_noise()
        changes, moved = np.log(noise.effective / before.effective), (noise.outliers != before.outliers).sum()
        change = np.abs(changes).max() + np.abs(np.log(noise.profile / before.profile)).mean() / 2
        if change < _SAME_WEIGHTS and not moved:
            return replace(estimate, noise=noise)
        shooting, level = noise.weigh(estimate.shooting), estimate.level
        if changes.min() < -_NOISE_SETTLED:
            shooting, level = resolve(shooting, level, point.parameters, point.states)
        reweighted = shooting.linearise(point.parameters, point.states)
        if reweighted is None:
            break
        estimate = Estimate(shooting, reweighted, noise, level, converged)
        if change < _NOISE_SETTLED and moved <= 0.02 * noise.outliers.sum():
            break
    return estimate
