"""One set of terms fitted to the segments, together with the noise, the outliers and the integrator that it needs."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from geomsindy.fitting.derivatives.system import NOISE_FLOOR
from geomsindy.fitting.flow.flow_map import Stepping
from geomsindy.fitting.flow.outliers import stray_residuals
from geomsindy.fitting.flow.shooting import Linearisation, Shooting
from geomsindy.fitting.noise import difference_noise, root_mean_square, serial_correlation, systematic_share
from geomsindy.integrators import RK4
from geomsindy.integrators.tableaus import dormand_prince_8
from geomsindy.regression.arrays import Floats, Mask
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import column_costs

# Each level of integrator costs about twice the last: (high order?, substeps to a typical step).
_LEVELS = ((False, 1), (False, 2), (True, 1), (True, 2), (True, 4), (True, 8), (True, 16), (True, 32))
# Two integrators that differ by this share of the spread differ by their rounding.
_ROUNDING = 1e-12
# A segment that ends this many spreads from the data is outside the reach of Gauss–Newton.
_LOST = 3.0
# Derivatives change little in a fifth of the time scale, so samples closer than that are pooled for the selection.
_ROWS_PER_TIME_SCALE = 5
_EXAMINED = 2000
_NOISE_ROUNDS = 12
# A change of the noise under the first share needs no new fit, and under the second no new weights.
_NOISE_SETTLED, _SAME_WEIGHTS = 0.15, 0.04
SEARCH_TOLERANCE, SEARCH_ITERATIONS = 0.5, 12


@dataclass(frozen=True)
class Noise:
    """Each measured variable's residual `level`, its lag-1 `correlation`, and the `inflation` of variances by that."""

    level: Floats
    correlation: Floats
    inflation: Floats
    outliers: Mask
    floor: Floats

    @property
    def effective(self) -> Floats:
        """The white noise that would leave the coefficients as uncertain."""
        return np.maximum(self.level * np.sqrt(self.inflation), self.floor)


@dataclass(frozen=True)
class Estimate:
    """A minimum of `shooting`, whose weights follow from `noise`. `level` numbers the integrator, unless given."""

    shooting: Shooting
    point: Linearisation
    noise: Noise
    level: int | None
    converged: bool = False

    @cached_property
    def support(self) -> Mask:
        """The free candidates that are in the model."""
        support = np.zeros(len(self.point.coefficients), dtype=bool)
        support[self.point.members] = True
        return support

    @cached_property
    def used(self) -> Mask:
        """(N, measured) the readings that enter the misfit."""
        return (self.shooting.weights > 0) & self.shooting.covered[:, None]

    @cached_property
    def costs(self) -> Floats:
        """The price of each free candidate."""
        return column_costs(int(self.used.sum()), self.shooting.flow.library.operations)

    @cached_property
    def residuals(self) -> Floats:
        """(N, measured) data less model, NaN where they are not compared."""
        track = self.shooting.track
        return np.where(self.shooting.covered[:, None], track.values - self.point.states[:, : track.measured], np.nan)

    @property
    def shares(self) -> Floats:
        """Each measured variable's residual as a share of its spread."""
        return self.noise.level / self.shooting.track.spread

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
        coefficients = self.point.coefficients
        shooting, everything = self.shooting, np.arange(len(coefficients))
        samples = min(shooting.pace, shooting.segments.length.mean())
        full = shooting.linearise(
            coefficients, self.point.states, everything, max(int(samples / _ROWS_PER_TIME_SCALE), 1)
        )
        if full is None:
            return None
        change = full.regression
        return replace(change, target=change.target + change.matrix @ (change.scale * coefficients))

    @cached_property
    def roughness(self) -> Floats:
        """The white part of each variable's residual, as a share of it."""
        roughness, track = np.ones(len(self.noise.level)), self.shooting.track
        labels = np.searchsorted(self.shooting.segments.first, np.arange(len(track.times)), side="right")
        for column in np.flatnonzero(self.noise.correlation):
            residuals = np.where(self.used[:, column], self.residuals[:, column], np.nan)
            roughness[column] = difference_noise(residuals, track.times, labels, order=4) / self.noise.level[column]
        return np.fmin(roughness, 1.0)

    @cached_property
    def recurrence(self) -> Floats:
        """The share of each variable's residual that comes back when the trajectory returns to the same state."""
        if not self.imperfect.any():
            return np.zeros(len(self.noise.level))
        rows = np.flatnonzero(self.used.any(axis=1))
        rows = rows[:: (stride := 1 + len(rows) // _EXAMINED)]
        apart = min(2 * self.shooting.pace / stride + 2, len(rows) // 4)
        return systematic_share(
            self.point.states[rows], np.where(self.used[rows], self.residuals[rows], 0.0), int(apart)
        )

    def refit(self, coefficients: Floats, support: Mask, iterations: int = SEARCH_ITERATIONS) -> "Estimate | None":
        """Other terms, fitted from `coefficients` with the same weights. None if they blow up."""
        point = self.shooting.linearise(coefficients * support, self.point.states, np.flatnonzero(support))
        if point is None:
            return None
        point, converged = self.shooting.minimise(point, SEARCH_TOLERANCE, iterations)
        return replace(self, point=point, converged=converged)

    def measure_noise(self) -> Noise:
        """The noise that the residuals imply."""
        shooting, track = self.shooting, self.shooting.track
        outliers = (
            self.noise.outliers
            if shooting.pinned
            else stray_residuals(self.residuals, np.maximum(NOISE_FLOOR * track.spread, track.rounding))
        )
        kept = track.observed & ~outliers & shooting.covered[:, None]
        residuals, counts = np.where(kept, self.residuals, 0.0), kept.sum(axis=0)
        spare = np.maximum(counts - self.point.leverage - len(self.point.members) / track.measured, 1.0)
        level = root_mean_square(residuals) * np.sqrt(len(residuals) / spare)
        correlation, inflation = serial_correlation(residuals, max(int(shooting.segments.length.max()), 2))
        return Noise(level, correlation, inflation, outliers, self.noise.floor)


def start_estimate(
    shooting: Shooting,
    noise: Noise,
    level: int | None,
    coefficients: Floats,
    support: Mask,
    states: Floats,
    reach: float = _LOST,
) -> Estimate | None:
    """Fit one set of terms, from the given values, until the noise settles. None if they blow up.

    Segments that start more than `reach` spreads off are cut shorter, and at worst left out.
    """
    shooting, level = _resolve(_weigh(shooting, noise), level, coefficients, states)
    if not shooting.pinned:
        shooting = _within_reach(shooting, coefficients, states, reach)
    point = shooting.linearise(coefficients, states, np.flatnonzero(support)) if len(shooting.segments.first) else None
    return None if point is None else settle(Estimate(shooting, point, noise, level))


def settle(estimate: Estimate, tolerance: float = SEARCH_TOLERANCE) -> Estimate:
    """Alternate between fitting and measuring the noise, refining the integrator as the noise falls."""
    for _ in range(_NOISE_ROUNDS):
        point, converged = estimate.shooting.minimise(estimate.point, tolerance, SEARCH_ITERATIONS)
        estimate = replace(estimate, point=point, converged=converged)
        before, noise = estimate.noise, estimate.measure_noise()
        changes, moved = np.log(noise.effective / before.effective), (noise.outliers != before.outliers).sum()
        if np.abs(changes).max() < _SAME_WEIGHTS and not moved:
            return replace(estimate, noise=noise)
        shooting, level = _weigh(estimate.shooting, noise), estimate.level
        if changes.min() < -_NOISE_SETTLED:
            shooting, level = _resolve(shooting, level, point.coefficients, point.states)
        reweighted = shooting.linearise(point.coefficients, point.states, point.members)
        if reweighted is None:
            break
        estimate = Estimate(shooting, reweighted, noise, level, converged)
        if np.abs(changes).max() < _NOISE_SETTLED and moved <= 0.02 * noise.outliers.sum():
            break
    return estimate


def initial_noise(shooting: Shooting, outliers: Mask) -> Noise:
    """Weights for a first fit, whose residuals are mostly the start's own error."""
    spread = shooting.track.spread
    return Noise(
        np.fmax(shooting.track.white_noise, 0.01 * spread),
        np.zeros(len(spread)),
        np.ones(len(spread)),
        outliers,
        NOISE_FLOOR * spread,
    )


@cache
def stepping_of(high_order: bool) -> Stepping:
    """The integrator for fits that were given none."""
    return Stepping(dormand_prince_8() if high_order else RK4().tableau)


def _weigh(shooting: Shooting, noise: Noise) -> Shooting:
    return shooting.reweighted((shooting.track.observed & ~noise.outliers) / noise.effective)


def _at_level(shooting: Shooting, level: int) -> Shooting:
    high_order, substeps = _LEVELS[level]
    longest = min(shooting.track.typical_step / substeps, shooting.substep_cap)
    return replace(shooting, stepping=stepping_of(high_order), longest_substep=longest)


def _resolve(
    shooting: Shooting, level: int | None, coefficients: Floats, states: Floats
) -> tuple[Shooting, int | None]:
    """The first integrator from `level` up whose error changes the misfit by less than 1."""
    if level is None:
        return shooting, None
    count = len(shooting.segments.first)
    sample = replace(shooting, segments=shooting.segments.take(slice(None, None, 1 + len(states) // 5000)))
    measured, lowest = shooting.track.measured, level
    harmless = 1 + float(((_ROUNDING * shooting.track.spread * shooting.weights) ** 2).sum())
    coarse = _at_level(sample, level).trace(coefficients, states)
    while level + 1 < len(_LEVELS):
        fine = _at_level(sample, level + 1).trace(coefficients, states)
        with np.errstate(all="ignore"):
            changes = sample.segments.totals((((fine - coarse)[:, :measured] * shooting.weights) ** 2).sum(axis=1))
        followed = _distances(sample, fine) < _LOST
        if followed.mean() > 0.5 and changes[followed].mean() * count < harmless:
            break
        coarse, level = fine, level + 1
    else:
        # If no integrator follows the data, the model is at fault and not its stiffness.
        level = level if (_distances(sample, coarse) < _LOST).mean() > 0.5 else lowest
    return _at_level(shooting, level), level


def _distances(shooting: Shooting, traced: Floats) -> Floats:
    """How far each segment is from the data, in spreads."""
    track = shooting.track
    with np.errstate(all="ignore"):
        misses = np.where(shooting.weights > 0, (track.values - traced[:, : track.measured]) / track.spread, 0.0)
        squares = (misses**2).max(axis=1) + 0 * traced.sum(axis=1)
        return np.sqrt(shooting.segments.totals(squares) / shooting.segments.length)


def _within_reach(shooting: Shooting, coefficients: Floats, states: Floats, reach: float) -> Shooting:
    while len(shooting.segments.first):
        segments = shooting.segments
        distances = _distances(shooting, shooting.trace(coefficients, states))
        halved = ~(distances < reach) & (segments.length >= 2 * shooting.track.shortest)
        kept = halved | (distances < _LOST)
        if kept.all() and not halved.any():
            break
        shooting = replace(shooting, segments=shooting.track.informative(segments.take(kept).divide(1 + halved[kept])))
    return shooting
