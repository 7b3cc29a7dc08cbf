"""What `SINDy` and `HamiltonianSINDy` share: their options, and the path from data to a result."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from sympy import Expr

from geomsindy.arrays import Floats, Indices
from geomsindy.checks import FrozenMap, finite_number, set_field, whole_number
from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.fitting.family import Candidate, ModelFamily
from geomsindy.fitting.outcome import Fit
from geomsindy.fitting.settings import Settings
from geomsindy.methods.base import SparsificationMethod
from geomsindy.regression.solvers import LeastSquares, Solver
from geomsindy.threads import serial_blas

if TYPE_CHECKING:
    from geomsindy.methods.results import SparseResult


class Variables(NamedTuple):
    """The names that terms may use: the state's, and the inputs' and time's."""

    names: tuple[str, ...]
    extra_names: tuple[str, ...]
    second_order: bool


class Plan(NamedTuple):
    """A method's library on some variables. `slots` places each candidate among the `size` numbers of a result."""

    family: ModelFamily
    slots: Indices
    size: int
    terms: tuple[Expr, ...]
    force_terms: tuple[Expr, ...]

    @classmethod
    def of(
        cls,
        variables: Variables,
        candidates: list[Candidate | None],
        fixed: dict[int, float],
        terms: tuple[Expr, ...],
        force_terms: tuple[Expr, ...] = (),
    ) -> "Plan":
        """The plan with a candidate, or None, in each slot, and `fixed` coefficients by slot."""
        present = {slot: candidate for slot, candidate in enumerate(candidates) if candidate is not None}
        if not present:
            raise ValueError(
                "The basis has no term that could move this state. Add terms; in H a constant does nothing."
            )
        free = [slot for slot in present if slot not in fixed]
        known = {slot: value for slot, value in fixed.items() if value}
        family = ModelFamily(
            variables.names,
            variables.extra_names,
            [present[slot] for slot in free],
            {present[slot]: value for slot, value in known.items()},
        )
        return cls(family, np.array([*free, *known], dtype=np.intp), len(candidates), terms, force_terms)

    def spread_out(self, fit: Fit) -> tuple[Floats, Floats]:
        """The coefficients and standard errors by slot."""
        coefficients, errors = np.zeros((2, self.size))
        coefficients[self.slots] = self.family.with_fixed(fit.coefficients)
        errors[self.slots[: self.family.size]] = fit.standard_errors
        return coefficients, errors


class LibraryMethod(SparsificationMethod):
    """A method that selects terms from a library."""

    accepts = (TrainingData, TrajectoryData)
    hamiltonian: ClassVar[bool]
    threshold: float | None
    nloops: int
    fixed: Mapping[Any, float]

    def fit(self, problem: TrainingData | TrajectoryData, *, solver: Any, verbose: bool | None) -> "SparseResult":
        if not isinstance(solver, Solver | None):
            raise TypeError(f"solver is {solver!r:.80}. Pass LeastSquares() or OptimizerSolver(), or leave it out.")
        names, inputs = problem.state_names(self.hamiltonian), tuple(problem.inputs)
        settings = self._settings(solver or LeastSquares(), verbose)
        with serial_blas():
            if isinstance(problem, TrainingData):
                from geomsindy.fitting.equation_error.fit import fit_derivatives

                plan = self._cached_plan(Variables(names, inputs, False))
                fit = fit_derivatives(plan.family, problem, settings)
            else:
                from geomsindy.fitting.shooting.fit import fit_flow

                plan = self._cached_plan(Variables(names, inputs + ("t",) * ("t" not in names), problem.second_order))
                fit = fit_flow(plan.family, problem, settings)
        return self._result(plan, fit, tuple(name for name in inputs if name != "t"))

    @abstractmethod
    def plan(self, variables: Variables) -> Plan:
        """The library that this method searches."""

    @abstractmethod
    def _result(self, plan: Plan, fit: Fit, input_names: tuple[str, ...]) -> "SparseResult": ...

    def _alternatives(self, plan: Plan, fit: Fit, input_names: tuple[str, ...]) -> "list[SparseResult]":
        with serial_blas():
            return [self._result(plan, other, input_names) for other in fit.alternatives()]

    def _settings(self, solver: Solver, verbose: bool | None) -> Settings:
        return Settings(self.threshold, self.nloops, solver, verbose=verbose)

    def _cached_plan(self, variables: Variables) -> Plan:
        try:
            hash(self)
        except TypeError:  # a user's own basis class that is not frozen
            return self.plan(variables)
        return _plan(self, variables)

    def _set_options(self, threshold: Any, λ: Any, nloops: Any, fixed: Any) -> None:
        if threshold is not None and λ is not None:
            raise TypeError("threshold and λ are two spellings of one option. Give only one.")
        threshold = λ if threshold is None else threshold
        if threshold is not None and (threshold := finite_number(threshold, "threshold")) < 0:
            raise ValueError(f"threshold is {threshold}, but cannot be negative. Leave it out to choose automatically.")
        if not isinstance(fixed, Mapping | None):
            raise TypeError(f"fixed must be a dict from terms to their coefficients, not {fixed!r:.80}.")
        set_field(self, "threshold", threshold)
        set_field(self, "nloops", whole_number(nloops, "nloops"))
        values = {key: finite_number(value, f"fixed[{key!r}]") for key, value in (fixed or {}).items()}
        set_field(self, "fixed", FrozenMap(values))


@lru_cache(maxsize=32)
def _plan(method: LibraryMethod, variables: Variables) -> Plan:
    return method.plan(variables)


def equation_number(name: Hashable, variables: Variables, label: str) -> int:
    """The number of the equation that a user's key names, by its variable or its index."""
    names = variables.names
    spellings: dict[Hashable, int] = {**{i: i for i in range(len(names))}, **{own: i for i, own in enumerate(names)}}
    number = spellings.get(getattr(name, "name", name))
    if number is None:
        raise ValueError(f"{label} names the equation {name!r}, but the variables are {list(names)}. Use one of them.")
    if variables.second_order and number < len(names) // 2:
        raise ValueError(
            f"{label} names the equation {name!r}, which for second_order data only defines the velocity. "
            f"Name {names[number + len(names) // 2]!r}, whose equation gives the acceleration."
        )
    return number
