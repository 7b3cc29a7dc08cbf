"""What the methods that select terms share: their options, and the states that the data and the options imply."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sympy import Expr

from geomsindy.bases.base import require_basis
from geomsindy.bases.open import is_open
from geomsindy.checks import NOTHING, FrozenMap, either_spelling, finite_number, is_list, set_field, whole_number
from geomsindy.data import TrajectoryData
from geomsindy.data.names import require_distinct
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.fitting.constraints import constrained
from geomsindy.fitting.doubts import listed
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.settings import Settings
from geomsindy.methods.prior import parse_outputs
from geomsindy.methods.report import label_of
from geomsindy.methods.result import Result
from geomsindy.methods.structured import Data, StructuredMethod, drive_names
from geomsindy.regression.solvers import Solver
from geomsindy.structures import Candidate, Variables
from geomsindy.structures.constraints import Constraint
from geomsindy.structures.general import require_equation_and_term
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import format_term

# The automatic choice would keep no term that is within this many standard errors of zero.
_SIGNIFICANT = 3.0


class SparseMethod(StructuredMethod):
    """A method that selects terms from a basis."""

    hamiltonian: ClassVar[bool]
    basis: Any
    threshold: float | None
    nloops: int
    fixed: Mapping[Any, float]
    constraints: tuple[Constraint, ...] = ()
    conserved: tuple[str | Expr, ...] = ()

    # Whether an `OpenBasis` may be among the bases.
    _searches_forms: ClassVar[bool] = False
    # The coefficients that a search over forms found, from which the fit begins.
    _first_terms: Mapping[Candidate, float] = NOTHING

    def fit(self, problem: Data, *, solver: Any, verbose: bool | None) -> Result:
        if not (self._searches_forms and is_open(self.basis)):
            return self._with_threshold_checked(super().fit(problem, solver=solver, verbose=verbose))
        from geomsindy.methods.open_fit import fit_open

        return self._with_threshold_checked(fit_open(self, problem, solver, verbose))

    def variables(self, problem: Data) -> Variables:
        second_order = isinstance(problem, TrajectoryData) and problem.second_order
        names, constants = problem.state_names(self.hamiltonian), tuple(self.unknowns)
        columns = names[: len(names) // 2] if second_order else names
        drives, states = drive_names(problem, names), self._measured_states(columns, (*problem.inputs, *constants, "t"))
        velocities = tuple((name, f"{name}_dot") for name in states if second_order)
        names = (*states, *(velocity for _, velocity in velocities))
        if isinstance(self.basis, Mapping) and isinstance(problem, TrajectoryData):
            keys = [str(key) for key in self.basis if isinstance(getattr(key, "name", key), str)]
            hidden = [key for key in keys if key not in names]
            names = tuple(keys) if hidden and set(names) <= set(keys) else (*names, *hidden)
        require_distinct((*names, *drives, *constants))
        plain = names == columns and not self.outputs
        outputs = () if plain else parse_outputs(columns, self.outputs, names, drives + constants)
        return Variables(names, drives, constants, velocities, outputs)

    def _with_threshold_checked(self, result: Result) -> Result:
        """`result`, with a doubt if it has no other and noise alone may have carried terms over the threshold."""
        if not self.threshold or result.diagnostics.warnings:
            return result
        weak = [
            f"{format_term(table.terms[row], result.names)} in {label_of(table.lines[column])}"
            for table, sizes, errors in zip(result.tables, map(np.abs, result.arrays), result.errors, strict=True)
            for row, column in zip(
                *((sizes >= self.threshold) & (sizes < _SIGNIFICANT * errors)).nonzero(), strict=True
            )
        ]
        if weak:
            doubt = (
                f"The threshold kept terms that the data cannot tell from zero: {listed(weak)}. "
                "Raise the threshold, or leave it out so that terms are chosen by their significance."
            )
            result.diagnostics = replace(result.diagnostics, warnings=(doubt,))
        return result

    def _measured_states(self, columns: tuple[str, ...], others: tuple[str, ...]) -> tuple[str, ...]:
        """Each column, or if it has an output, the names in that which are none of the `others`."""
        if not self.outputs:
            return columns
        names = [
            sorted(map(str, parse_expression(self.outputs[name]).free_symbols)) if name in self.outputs else [name]
            for name in columns
        ]
        velocities = {f"{name}_dot" for own in names for name in own} - set(columns)
        states = tuple(dict.fromkeys(name for own in names for name in own if name not in {*others, *velocities}))
        keys = set(map(str, self.basis)) if isinstance(self.basis, Mapping) else set()
        if not keys and len(states) > len(columns):
            raise ValueError(
                f"The {len(columns)} columns of the data would measure the states {list(states)}. List any of those "
                "that is a constant in unknowns=, or give a dict with a basis for each state's equation."
            )
        return states

    def _constants(self, family: ModelFamily, runs: int) -> Constants:
        if unused := family.unused_constants:
            raise ValueError(f"unknowns names {unused[0]!r}, which no term or output holds. Use it, or leave it out.")
        return super()._constants(family, runs)

    def _first_model(self, family: ModelFamily, constants: Constants) -> Parameters | None:
        if not self._first_terms:
            return None
        coefficients = np.array([self._first_terms.get(own, 0.0) for own in family.candidates[: family.size]])
        return Parameters(coefficients, coefficients != 0, constants.guess)

    def _constrained(self, family: ModelFamily) -> ModelFamily:
        return constrained(family, self.constraints, self.conserved) if self.constraints or self.conserved else family

    def _set_bases(self, basis: Any) -> None:
        """Take a basis for all equations or one for each, by which `fixed` must then be keyed."""
        for each in basis.values() if isinstance(basis, Mapping) else [basis]:
            require_basis(each)
        set_field(self, "basis", FrozenMap(basis) if isinstance(basis, Mapping) else basis)
        for key in self.fixed:
            require_equation_and_term(key, "fixed")

    def _set_constraints(self, constraints: Any, conserved: Any) -> None:
        options = (
            ("constraints", constraints, Constraint, "Constraint({...}, low=0)"),
            ("conserved", conserved, str | Expr, '"x + y"'),
        )
        for name, given, kind, example in options:
            items = () if given is None else tuple(given) if is_list(given) else (given,)
            if not all(isinstance(item, kind) for item in items):
                raise TypeError(f"{name} must be a list such as [{example}], not {given!r:.80}.")
            set_field(self, name, items)

    def _settings(self, solver: Solver, verbose: bool | None) -> Settings:
        return Settings(self.threshold, self.nloops, solver, verbose=verbose)

    def _set_options(self, threshold: Any, λ: Any, nloops: Any, fixed: Any) -> None:
        threshold = either_spelling(threshold=threshold, λ=λ)
        if threshold is not None and (threshold := finite_number(threshold, "threshold")) < 0:
            raise ValueError(f"threshold is {threshold}, but cannot be negative. Leave it out to choose automatically.")
        if not isinstance(fixed, Mapping | None):
            raise TypeError(f"fixed must be a dict from terms to their coefficients, not {fixed!r:.80}.")
        set_field(self, "threshold", threshold)
        set_field(self, "nloops", whole_number(nloops, "nloops"))
        values = {key: finite_number(value, f"fixed[{key!r}]") for key, value in (fixed or {}).items()}
        set_field(self, "fixed", FrozenMap(values))
