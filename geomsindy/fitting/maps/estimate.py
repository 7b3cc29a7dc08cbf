"""One set of a map's terms, fitted together with the true states, the noise in their readings, and a random forcing.

Each sample is a segment of its own, linked to the next by one step of the map. With no forcing this is the exact
orbit that lies nearest to the readings. With much, it is the plain regression that suits a randomly driven map.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.equation_error.system import NOISE_FLOOR
from geomsindy.fitting.shooting.linearisation import Linearisation
from geomsindy.fitting.shooting.links import Whitened
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.regression.problem import Regression

# The forcing's variance as a multiple of the noise's. It moves along these by so many at a time, for a gain in the
# deviance of at least this much.
RATIOS, _STRIDE, _WORTHWHILE = 10 ** np.arange(-5, 3.1, 0.5), 2, 2.0
# The rung at which the two are even. Readings are taken to hold the noise unless a forcing is worth its price.
_EVEN, _PRICES = int(np.abs(RATIOS - 1).argmin()), 4.0 * (RATIOS > 0.2)
# A lagged state is a copy, and its forcing is this share of that of the original.
_COPY = 1e-4
_TOLERANCE, _ITERATIONS, _ROUNDS = 0.05, 12, 20
# A change of the noise under this share needs no new fit.
_SETTLED = 0.03


@dataclass(frozen=True)
class Estimate:
    """A `point` of `shooting`, whose weights follow from the `levels` of noise and forcing together, and their ratio.

    `rung` is the place of that ratio in `RATIOS`, and `sizes` is the size of each measured variable.
    """

    shooting: Shooting
    point: Linearisation
    levels: Floats
    rung: int
    sizes: Floats
    converged: bool = False

    @classmethod
    def of(
        cls, shooting: Shooting, parameters: Parameters, states: Floats, levels: Floats, rung: int, sizes: Floats
    ) -> "Estimate | None":
        """The best model near `parameters` under these weights. None if it blows up."""
        record, ratio, levels = shooting.record, RATIOS[rung], np.maximum(levels, NOISE_FLOOR * sizes)
        scale = np.resize(levels, record.dimension)
        weights = record.observed * np.sqrt(1 + ratio) / levels
        shooting = replace(shooting, scale=scale, weights=weights, forcing=scale**2 * _shares(shooting, ratio, ratio))
        point = shooting.linearise(parameters, states)
        return cls(shooting, point, levels, rung, sizes).minimised(point) if point else None

    @property
    def support(self) -> Mask:
        """The free candidates that are in the model."""
        return self.point.parameters.support

    @property
    def noise(self) -> Floats:
        """The standard deviation of each variable's readings."""
        return self.levels / np.sqrt(1 + RATIOS[self.rung])

    @property
    def steps(self) -> int:
        """The number of readings that the map has to predict."""
        record, segments = self.shooting.record, self.shooting.segments
        return max(self.shooting.rows - record.dimension * int((record.steps[segments.first] == 0).sum()), 1)

    @cached_property
    def residuals(self) -> Floats:
        """(N, measured) the readings less the fitted states; 0 where there are none."""
        record, used = self.shooting.record, (self.shooting.weights > 0) & self.shooting.covered[:, None]
        return np.where(used, record.values - self.point.states[:, : record.measured], 0.0)

    @cached_property
    def deviances(self) -> Floats:
        """−2 ln of the likelihood of each ratio, with the noise at its best for it, and up to a constant."""
        links, found = self.point.links, np.full(len(RATIOS), np.inf)
        assert links is not None
        least = self.steps * (NOISE_FLOOR * self.sizes / self.levels).min() ** 2
        for rung, ratio in enumerate(RATIOS):
            jumps = links.whiten(_shares(self.shooting, ratio, RATIOS[self.rung]))
            factor = jumps.merged(self.point.unlinked_factor)
            found[rung] = self.steps * np.log(max(factor[-1, -1] ** 2, least)) + jumps.log_determinant
        return found

    @cached_property
    def cost(self) -> float:
        """−2 ln of the likelihood under these weights. A term that only amplifies the jumps lowers just the misfit."""
        return self.point.misfit + self.jumps.log_determinant

    @cached_property
    def jumps(self) -> Whitened:
        """The links between the samples, in units of their noise."""
        assert self.point.links is not None and self.shooting.forcing is not None
        return self.point.links.whiten(self.shooting.forcing / self.shooting.scale**2)

    @property
    def deviance(self) -> float:
        """That of its own ratio."""
        return float(self.deviances[self.rung])

    @cached_property
    def linear_model(self) -> Regression | None:
        """The problem for the coefficients of all candidates, linearised about this model. None if that overflows."""
        point = self.shooting.linearise(self.point.parameters, self.point.states, np.arange(len(self.support)))
        return point.regression.shifted(point.coefficients) if point else None

    def minimised(self, point: Linearisation, tolerance: float = _TOLERANCE) -> "Estimate":
        """The minimum near `point`, with the same weights."""
        point, converged = self.shooting.minimise(point, tolerance, _ITERATIONS)
        return replace(self, point=point, converged=converged)

    def refit(self, coefficients: Floats, support: Mask) -> "Estimate | None":
        """Other terms, fitted from `coefficients` with the same weights. None if they blow up."""
        point = self.shooting.linearise(self.point.parameters.with_terms(coefficients, support), self.point.states)
        return self.minimised(point) if point else None

    def reweighted(self, levels: Floats, rung: int) -> "Estimate | None":
        """The same terms, fitted with other weights."""
        return self.of(self.shooting, self.point.parameters, self.point.states, levels, rung, self.sizes)

    def measured_levels(self) -> Floats:
        """The `levels` at which each variable's residuals would be as large as simulated ones."""
        links, record, first = self.point.links, self.shooting.record, self.shooting.segments.first
        assert links is not None
        jumps = self.jumps
        signs = np.random.default_rng(0).choice([-1.0, 1.0], jumps.rows.shape)
        simulated = links.pulled_starts(jumps, signs)
        expected = ((simulated[:, : record.measured] ** 2).mean(axis=2) * record.observed[first]).sum(axis=0)
        spare = max(1 - (self.point.factor.shape[1] - 1) / self.steps, 1 / self.steps)
        return np.maximum(np.sqrt((self.residuals**2).sum(axis=0) / expected / spare), NOISE_FLOOR * self.sizes)


def settle(estimate: Estimate, lowest: int = 0) -> Estimate:
    """Alternate between fitting and measuring the noise and the forcing, which stays at the rung `lowest` or above."""
    for _ in range(_ROUNDS):
        if np.abs(np.log((levels := estimate.measured_levels()) / estimate.levels)).max() > _SETTLED:
            estimate, measured = estimate.reweighted(levels, estimate.rung) or estimate, False
        else:
            measured = True
        deviances, here = estimate.deviances + _PRICES, estimate.rung
        # The links can be loosened at once, but tightened only as far as the states can follow.
        start = min(max(min(here - _STRIDE, _EVEN), lowest), here)
        rung = start + int(deviances[start:].argmin())
        if deviances[rung] < deviances[here] - _WORTHWHILE:
            moved = estimate.reweighted(estimate.levels, rung)
            # Where a chaotic map folds, tight links are too curved to follow. If it is forced, they mislead the fit.
            if moved and moved.converged and moved.deviance + _PRICES[rung] < estimate.deviance + _PRICES[here]:
                estimate = moved
            elif rung < here:
                lowest = (rung + here + 1) // 2
            elif measured:
                break
        elif measured:
            break
    return estimate


def _shares(shooting: Shooting, ratio: float, present: float) -> Floats:
    """The forcing that is `ratio` times the noise, in units of the levels, which hold the `present` ratio."""
    shares = np.full(shooting.record.dimension, _COPY * min(ratio, 1.0))
    shares[: shooting.record.measured] = ratio
    return shares / (1 + present)
