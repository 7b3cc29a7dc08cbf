"""The path from data to a result, for every method that fits a structure."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.bases.base import keeps_its_terms
from geomsindy.checks import set_field
from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.fitting.constants import Constants, Parameters, Unknown
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.identifiability import idle_constants
from geomsindy.fitting.outcome import Fit
from geomsindy.fitting.regularity import require_regular
from geomsindy.fitting.settings import Prior, Settings
from geomsindy.fitting.within_bounds import within_bounds
from geomsindy.methods.base import SparsificationMethod
from geomsindy.methods.prior import read_outputs, read_starts, read_unknowns, starts_by_run
from geomsindy.methods.result import Result
from geomsindy.regression.solvers import LeastSquares, Solver
from geomsindy.structures import Structure, Variables
from geomsindy.threads import serial_blas

Data = TrainingData | TrajectoryData


class StructuredMethod(SparsificationMethod):
    """A method that is a `Structure` and some settings."""

    accepts = (TrainingData, TrajectoryData)
    result: ClassVar[type[Result]]
    unknowns: Mapping[str, Unknown]
    outputs: Mapping[str, Any]
    starts: Mapping[str, Any]

    def fit(self, problem: Data, *, solver: Any, verbose: bool | None) -> Result:
        if not isinstance(solver, Solver | None):
            raise TypeError(f"solver is {solver!r:.80}. Pass LeastSquares() or OptimizerSolver(), or leave it out.")
        variables = self.variables(problem)
        if problem.turns:
            variables = replace(variables, turns=tuple(problem.turns.items()))
        family, settings = self._constrained(self.family(variables)), self._settings(solver or LeastSquares(), verbose)
        runs = len(problem.run_starts) - 1 if isinstance(problem, TrajectoryData) else 1
        prior = Prior(self._constants(family, runs), starts_by_run(self.starts, variables.names, runs))
        require_regular(family, prior.constants, _measured(problem, variables))
        prior = prior._replace(model=self._first_model(family, prior.constants))
        with serial_blas():
            if isinstance(problem, TrainingData):
                fit = self._fit_snapshots(family, problem, settings, prior)
            else:
                fit = self._fit_series(family, problem, settings, prior)
        units = {name: problem.units[name] for name in problem.turns if name in variables.all_names}
        fit = _completed(within_bounds(family, fit), family, prior.constants, units)
        return self._result(family, fit, prior.constants)

    @abstractmethod
    def variables(self, problem: Data) -> Variables:
        """The states, drives, constants and outputs of this method's models for `problem`."""

    @abstractmethod
    def family(self, variables: Variables) -> ModelFamily:
        """The models that this method searches."""

    def _fit_snapshots(self, family: ModelFamily, data: TrainingData, settings: Settings, prior: Prior) -> Fit:
        if family.structure.variables.outputs or self.starts:
            raise ValueError(
                f"TrainingData must hold each of the states {list(family.names)} itself, and has no starts. "
                "For hidden states, outputs or starts, use TrajectoryData.from_series(x, t)."
            )
        if family.delayed:
            raise ValueError("TrainingData has no times, so it cannot delay an input. Use TrajectoryData.")
        if family.mass:
            from geomsindy.fitting.implicit.fit import fit_accelerations

            return fit_accelerations(family, data, settings, prior)
        from geomsindy.fitting.equation_error.fit import fit_derivatives

        return fit_derivatives(family, data, settings, prior)

    def _fit_series(self, family: ModelFamily, data: TrajectoryData, settings: Settings, prior: Prior) -> Fit:
        from geomsindy.fitting.shooting.fit import fit_flow

        return fit_flow(family, data, settings, prior)

    def _result(self, family: ModelFamily, fit: Fit, constants: Constants) -> Result:
        return self.result.of(self, family.structure, fit, constants)

    def _constrained(self, family: ModelFamily) -> ModelFamily:
        return family

    def _settings(self, solver: Solver, verbose: bool | None) -> Settings:
        return Settings(solver=solver, verbose=verbose)

    def _constants(self, family: ModelFamily, runs: int) -> Constants:
        return Constants(family.constant_names, self.unknowns, {}, runs)

    def _first_model(self, family: ModelFamily, constants: Constants) -> Parameters | None:
        return None

    def _set_prior(self, unknowns: Any, outputs: Any, starts: Any) -> None:
        set_field(self, "unknowns", read_unknowns(unknowns))
        set_field(self, "outputs", read_outputs(outputs))
        set_field(self, "starts", read_starts(starts))


def _measured(problem: Data, variables: Variables) -> dict[str, Floats]:
    """The readings of the plain states and the drives. Those of `TrainingData` may not be in memory."""
    if isinstance(problem, TrainingData):
        return {}
    columns = zip(variables.measured.values(), problem.states.T, strict=False)
    return {"t": problem.times, **problem.inputs, **{str(output): column for output, column in columns}}


def _completed(fit: Fit, family: ModelFamily, constants: Constants, units: dict[str, str]) -> Fit:
    """`fit` and its alternatives, with the `units` of their angles, and no error for a constant that they lack."""
    if not (units or constants.size):
        return fit
    return replace(
        fit,
        diagnostics=replace(fit.diagnostics, angle_units=units),
        constant_errors=np.where(idle_constants(family, constants, fit.coefficients), 0.0, fit.constant_errors),
        alternatives=lambda: [_completed(other, family, constants, units) for other in fit.alternatives()],
    )


def drive_names(problem: Data, states: tuple[str, ...]) -> tuple[str, ...]:
    """The inputs of `problem`, and the time of a trajectory."""
    return tuple(problem.inputs) + ("t",) * (isinstance(problem, TrajectoryData) and "t" not in states)


def family_of(structure: Callable[..., Structure], *arguments: Any) -> ModelFamily:
    """The family of ``structure(*arguments)``. It is kept with its machine code, unless a basis could change."""
    build = _kept_family if all(map(keeps_its_terms, arguments)) else _kept_family.__wrapped__
    return build(structure, *arguments)


@lru_cache(maxsize=32)
def _kept_family(structure: Callable[..., Structure], *arguments: Any) -> ModelFamily:
    return ModelFamily(structure(*arguments))
