"""One set of terms fitted to the segments, together with the noise, the forcing and the integrator that it needs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.equation_error.system import NOISE_FLOOR
from geomsindy.fitting.noise import difference_noise
from geomsindy.fitting.shooting.candidates import Candidates
from geomsindy.fitting.shooting.forcing import LEAST, Forcing
from geomsindy.fitting.shooting.linearisation import Linearisation
from geomsindy.fitting.shooting.noise_model import Noise
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.record import Segments
from geomsindy.fitting.shooting.resolution import LOST, resolve
from geomsindy.fitting.shooting.workload import is_large
from geomsindy.regression.selection import column_costs
from geomsindy.regression.solvers import DIRECT, Solver

# A model with more terms than this for each state is not sparse.
_DENSE = 5
# A change of the misfit is negligible if it is under this share of what the model's error adds to it.
_NEGLIGIBLE = 0.03
# A change of the noise under this share needs no new fit, and no finer integrator.
NOISE_SETTLED = 0.15
# A step that moves the readings by less than this share of their spread gains only rounding.
_ROUNDING = 5e-14
_SEARCH_TOLERANCE, _SEARCH_ITERATIONS = 0.5, 12


@dataclass(frozen=True)
class Estimate:
    """A minimum of `shooting`, whose weights follow from `noise`. `integrator` numbers one that was not given."""

    shooting: Shooting
    point: Linearisation
    noise: Noise
    integrator: int | None
    converged: bool = False
    # The degrees of freedom that the model's error took, when its forcing was last measured.
    forced_freedom: float = 0.0

    @property
    def support(self) -> Mask:
        """The free candidates that are in the model."""
        return self.point.parameters.support

    @property
    def forcing(self) -> Forcing | None:
        """The likeliest random forcing of this model. None if no segments are linked."""
        return self.point.forcing

    @property
    def deviance(self) -> float:
        """−2 ln of the marginal likelihood, up to a constant, with the likeliest forcing priced as one unknown."""
        if self.forcing is None:
            return self.point.misfit
        unconverged = self.point.misfit - self.point.step(self.shooting.constants).misfit
        return unconverged + self.forcing.deviance + min(self.forcing.evidence, np.log(self.shooting.rows))

    @cached_property
    def used(self) -> Mask:
        """(N, measured) the readings that enter the misfit."""
        return (self.shooting.weights > 0) & self.shooting.covered[:, None]

    @cached_property
    def costs(self) -> Floats:
        """The price of each free candidate."""
        return column_costs(int(self.used.sum()), self.shooting.flow.family.operations)

    @cached_property
    def readings(self) -> Floats:
        """(N, measured) the readings that the model's states give."""
        return self.shooting.readings(self.point.parameters, self.point.states)

    @cached_property
    def residuals(self) -> Floats:
        """(N, measured) data less model, NaN where they are not compared."""
        return np.where(self.shooting.covered[:, None], self.shooting.record.values - self.readings, np.nan)

    @property
    def shares(self) -> Floats:
        """Each measured variable's residual as a share of its spread."""
        return self.noise.level / self.shooting.record.spread

    @property
    def imperfect(self) -> Mask:
        """The measured variables whose residual is neither white noise nor negligible."""
        return (self.noise.correlation > 0) & (self.noise.level > self.noise.floor)

    @property
    def negligible(self) -> float:
        """A change of the misfit that is small beside what the model's error adds to it; 0 if it leaves white noise."""
        return _NEGLIGIBLE * self.noise.correlated_misfit(self.used.sum(axis=0)).sum()

    @property
    def is_dense(self) -> bool:
        """Whether the model has many terms for each state."""
        return bool(self.support.sum() > _DENSE * self.shooting.record.dimension)

    @property
    def is_hopeless(self) -> bool:
        """Whether the model is dense and still misses the data, which no search will help."""
        return bool(self.negligible and self.is_dense)

    @property
    def is_exact(self) -> bool:
        """Whether no residual is above the floor of the noise."""
        return bool((self.noise.level <= self.noise.floor).all())

    @property
    def is_large_and_exact(self) -> bool:
        """Whether links would cost much, and have no error of note to account for."""
        return is_large(self.shooting.flow.family, self.shooting.record) and bool(self.shares.max() <= NOISE_FLOOR)

    @cached_property
    def segment_numbers(self) -> Indices:
        """(N,) a label that the samples of one segment share."""
        return np.searchsorted(self.shooting.segments.first, np.arange(len(self.used)), side="right")

    @cached_property
    def roughness(self) -> Floats:
        """The white part of each variable's residual, as a share of it."""
        roughness, columns = np.ones(len(self.noise.level)), np.flatnonzero(self.noise.correlation)
        residuals = np.where(self.used[:, columns], self.residuals[:, columns], np.nan)
        white = difference_noise(residuals, self.shooting.record.times, self.segment_numbers, 4)
        roughness[columns] = white / self.noise.level[columns]
        return np.fmin(roughness, 1.0)

    @cached_property
    def candidates(self) -> Candidates | None:
        """The linear problem for other terms. None if it overflows."""
        return Candidates.about(self.shooting, self.point, self.used)

    def refit(
        self, coefficients: Floats, support: Mask, iterations: int = _SEARCH_ITERATIONS, most_misfit: float = np.inf
    ) -> "Estimate | None":
        """Other terms, fitted with the same weights. None if they blow up, or begin above `most_misfit`."""
        parameters = self.point.parameters.with_terms(coefficients, support)
        point = self.shooting.linearise(parameters, self.point.states, most_misfit=most_misfit)
        if point is None:
            return None
        return replace(self, point=point).minimised(iterations=iterations)

    def minimised(
        self,
        tolerance: float = _SEARCH_TOLERANCE,
        iterations: int = _SEARCH_ITERATIONS,
        solver: Solver = DIRECT,
    ) -> "Estimate":
        """The minimum with these weights, to within `tolerance`, or a negligible share of the model's error."""
        slack = self.negligible + _NEGLIGIBLE * self.forced_freedom
        rounding = self.shooting.rows * np.mean((_ROUNDING * self.shooting.record.spread / self.noise.effective) ** 2)
        point, converged = self.shooting.minimise(self.point, tolerance * (1 + slack) + rounding, iterations, solver)
        if not converged and slack:
            # Where a term switches, a few starts may never settle. It is enough that the model has.
            converged = bool(
                point.factor[:, -1] @ point.factor[:, -1] - point.step(self.shooting.constants).misfit < slack
            )
        return replace(self, point=point, converged=converged)

    def run_residuals(self, segments: Segments) -> Floats:
        """(N, measured) data less the model's own runs over `segments`, from the fitted states. NaN off them."""
        runs, parameters = replace(self.shooting, segments=segments, forcing=None), self.point.parameters
        with np.errstate(all="ignore"):
            misses = runs.record.values - runs.readings(parameters, runs.trace(parameters, self.point.states))
        most = LOST * runs.record.spread
        return np.where(runs.covered[:, None] & runs.record.observed, np.fmax(np.fmin(misses, most), -most), np.nan)

    def measure_noise(self) -> Noise:
        """The noise that the residuals imply."""
        shooting, by_starts = self.shooting, self.point.leverage
        if self.forcing is not None:
            tied = self.forcing.pulls.size - self.forcing.freedom.sum()
            by_starts = by_starts * (1 - tied / (len(shooting.segments.first) * shooting.record.dimension))
        by_unknowns = (len(self.point.members) + shooting.constants.size) / shooting.record.measured
        return self.noise.measured(shooting, self.residuals, by_starts + by_unknowns)

    def reweighted(self, noise: Noise) -> "Estimate | None":
        """The same model under `noise` and its likeliest forcing. None if it blows up with the integrator for them."""
        point, shooting, integrator = self.point, noise.weigh(self.shooting), self.integrator
        if self.forcing is not None:
            shooting = replace(shooting, forcing=self.forcing.variance * shooting.scale**2)
        if np.log(noise.effective / self.noise.effective).min() < -NOISE_SETTLED:
            shooting, integrator = with_integrator(shooting, noise, integrator, point.parameters, point.states)
        reweighted = shooting.linearise(point.parameters, point.states)
        error = self.forcing.error if self.forcing else 0.0
        return Estimate(shooting, reweighted, noise, integrator, self.converged, error) if reweighted else None

    def with_likeliest_forcing(self) -> "Estimate":
        """The same model under that forcing, which takes no new integration."""
        assert self.forcing is not None
        shooting, point = self.shooting.with_forcing(self.point, self.forcing.variance * self.shooting.scale**2)
        return replace(self, shooting=shooting, point=point, forced_freedom=self.forcing.error)


def with_integrator(
    shooting: Shooting, noise: Noise, integrator: int | None, parameters: Parameters, states: Floats
) -> tuple[Shooting, int | None]:
    """`shooting` with an integrator whose error does not show beside the noise, or beside the model's own error."""
    strictness = 1.0
    if correlated := noise.correlated_misfit(shooting.record.observed.sum(axis=0)).sum():
        strictness = (1 + _NEGLIGIBLE * correlated) ** -0.5
    elif shooting.forcing is not None:
        # Its error adds up along the linked segments.
        strictness = np.clip(len(shooting.segments.first) / len(shooting.record.stretches.first), 2, LEAST**-0.5) / 2
    stricter, integrator = resolve(shooting.reweighted(shooting.weights * strictness), integrator, parameters, states)
    return stricter.reweighted(shooting.weights), integrator
