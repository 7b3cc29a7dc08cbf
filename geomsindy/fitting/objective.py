"""A least-squares problem in coefficients and constants, and the damped Gauss–Newton method that minimises it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.regression.bounds import Bounds
from geomsindy.regression.dense import column_norms, triangular_factor, triangular_inverse
from geomsindy.regression.problem import Regression
from geomsindy.regression.solvers import DIRECT, Solver

# Steps ignore combinations of unknowns that are weaker than this, whose derivatives are mostly rounding.
STEP_TOLERANCE = 1e-9
_HALVINGS = 8
# A step goes at most this share of the way to a bound, where a term may vanish and take other gradients with it.
_TO_BOUND = 0.9
_DAMPING_FACTOR = 3.0


class Step(NamedTuple):
    """A change of the constants and of the members' coefficients, and the misfit that it is predicted to leave."""

    constants: Floats
    coefficients: Floats
    misfit: float


@dataclass(frozen=True, eq=False)
class Point:
    """The `misfit` of `parameters`, and the linear problem for a change of the constants and the `members`.

    `factor` is the triangular factor of [derivatives by the constants | by the members' coefficients | residual].
    """

    parameters: Parameters
    members: Indices
    misfit: float
    factor: Floats
    bounds: Bounds | None = field(default=None, kw_only=True)  # On the coefficients of all free candidates.

    @property
    def coefficients(self) -> Floats:
        """Of all free candidates."""
        return self.parameters.coefficients

    @cached_property
    def regression(self) -> Regression:
        """The problem for a change of the members' coefficients, with the best change of the constants allowed for."""
        count = len(self.parameters.constants)
        rest = _with_ridge(self.factor, np.zeros(count))[count:, count:]
        return Regression.of(rest[:, :-1], rest[:, -1], self._own_bounds(0))

    @cached_property
    def joint(self) -> Regression:
        """The problem for a change of the constants and the members' coefficients together, in that order."""
        return Regression.of(self.factor[:, :-1], self.factor[:, -1], self._own_bounds(len(self.parameters.constants)))

    def _own_bounds(self, constants: int) -> Bounds | None:
        """The bounds on a change of so many constants, which they leave free, and of the members."""
        if self.bounds is None:
            return None
        ends = (constants, self.factor.shape[1] - 1 - len(self.parameters.constants) - len(self.members))
        weights = np.pad(self.bounds.matrix[:, self.members], [(0, 0), ends])
        return replace(self.bounds, matrix=weights, origin=np.pad(self.coefficients[self.members], ends))

    def step(self, bounds: Constants, damping: float = 0.0, solver: Solver = DIRECT) -> Step:
        """The Gauss–Newton step. `damping` is the root of what it costs to change a constant by its own size."""
        values, everything = self.parameters.constants, np.ones(len(self.members), dtype=bool)
        if not len(values):
            change = self.regression.solve(everything, solver, STEP_TOLERANCE)
            return Step(values, change, self.regression.residual_length(change) ** 2)
        moves, free = np.zeros(len(values)), np.arange(len(values))
        least, most = _TO_BOUND * (bounds.low - values), _TO_BOUND * (bounds.high - values)
        while True:
            count, factor = len(free), self.factor
            if count < len(values):
                moves[free] = 0.0
                target = factor[:, -1] - factor[:, : len(values)] @ moves
                factor = np.column_stack([factor[:, free], factor[:, len(values) : -1], target])
            factor = _with_ridge(factor, damping / self.sizes[free])
            change = np.zeros(0)
            if len(self.members):
                rest = Regression.of(factor[count:, count:-1], factor[count:, -1], self._own_bounds(0))
                change = rest.solve(everything, solver, STEP_TOLERANCE)
            target = factor[:count, -1] - factor[:count, count:-1] @ change
            moves[free] = wanted = triangular_inverse(factor[:count, :count]) @ target
            moves = moves.clip(least, most)
            if (inside := moves[free] == wanted).all():
                left = self.factor @ np.concatenate([moves, change, [-1.0]])
                return Step(moves, change, float(left @ left))
            free = free[inside]

    @cached_property
    def sizes(self) -> Floats:
        """The size of each constant, or for a zero one, the change of it alone that would explain the misfit."""
        values = self.parameters.constants
        reach = np.sqrt(self.misfit) / column_norms(self.factor[:, : len(values)])
        return np.where(values != 0, np.abs(values), reach + np.finfo(float).tiny)


def _with_ridge(factor: Floats, ridge: Floats) -> Floats:
    """The factor with a `ridge` on its first columns, and enough of one to keep those independent."""
    if not len(ridge):
        return factor
    rows = np.eye(len(ridge), factor.shape[1])
    rows *= np.maximum(ridge, STEP_TOLERANCE * column_norms(factor[:, : len(ridge)]))[:, None]
    return triangular_factor(np.vstack([factor, rows]))


Reached = TypeVar("Reached", bound=Point)


class Objective(ABC, Generic[Reached]):
    """A misfit, in units of the noise, that can be linearised."""

    constants: Constants

    @property
    @abstractmethod
    def rows(self) -> int:
        """The number of residuals."""

    @abstractmethod
    def moved(self, here: Reached, parameters: Parameters, change: Floats, share: float) -> Reached | None:
        """The point at `parameters`, which lie a `share` of the `change` away from `here`. None if it blows up."""

    def minimise(
        self, here: Reached, tolerance: float, iterations: int, solver: Solver = DIRECT
    ) -> tuple[Reached, bool]:
        """Step until that would gain under `tolerance` times the variance of a residual.

        A step that fails is halved, and the constants are damped. Returns the best point, and whether it converged.
        """
        damping, first = 0.0, 0
        if here.bounds and here.bounds.excess(here.coefficients).any():
            # The way into the bounds may well be uphill.
            if (inside := self._try(here, here.step(self.constants, 0.0, solver), 1.0)) is None:
                return replace(here, misfit=np.inf), False
            here = inside
        for _ in range(iterations):
            step = here.step(self.constants, 0.0, solver)
            gain, variance = here.misfit - step.misfit, max(here.misfit / self.rows, 1.0)
            if gain < tolerance * variance:
                return here, True
            if damping:
                step = here.step(self.constants, damping, solver)
            excess = np.inf
            for halving in range(first, _HALVINGS):
                there = self._try(here, step, 0.5**halving)
                if there is not None and there.misfit < here.misfit:
                    break
                # A smooth misfit falls with the step. One that is rough, as at a jump in the field, has no way down.
                before, excess = excess, there.misfit - here.misfit if there else np.inf
                if halving > first + 1 and before / 2 < excess < here.misfit:
                    return here, gain < variance
                if length := np.linalg.norm(step.constants / here.sizes) if len(step.constants) else 0.0:
                    damping = max(_DAMPING_FACTOR * damping, np.sqrt(gain) / length / _DAMPING_FACTOR)
                    step = here.step(self.constants, damping, solver)
            else:
                return here, gain < variance
            damping /= 1.0 if halving else _DAMPING_FACTOR**2
            # Without constants to damp, the next step is likely to need about as many halvings.
            first = 0 if len(step.constants) else max(halving - 1, 0)
            here, gained = there, here.misfit - there.misfit
            if gained < tolerance * variance and (gain < variance or not damping):
                return here, gain < variance
        return here, False

    def _try(self, here: Reached, step: Step, share: float) -> Reached | None:
        coefficients, support, constants = here.parameters
        coefficients = coefficients.copy()
        coefficients[here.members] += share * step.coefficients
        parameters = Parameters(coefficients, support, constants + share * step.constants)
        return self.moved(here, parameters, np.concatenate([step.constants, step.coefficients]), share)
