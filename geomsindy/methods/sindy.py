"""Sparse identification of a general vector field."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sympy import Expr, Symbol

from geomsindy.bases import AbstractBasis, basis_terms, find_term
from geomsindy.bases.base import require_basis
from geomsindy.checks import FrozenMap, set_field
from geomsindy.fitting.family import Candidate
from geomsindy.fitting.outcome import Fit
from geomsindy.methods.library_method import LibraryMethod, Plan, Variables, equation_number
from geomsindy.methods.results import SINDyResult


@dataclass(frozen=True, init=False)
class SINDy(LibraryMethod):
    """Find ẋ = Θ(x) Ξ with a sparse Ξ. Choose it unless the system is known to be Hamiltonian.

    Parameters
    ----------
    basis
        The candidate terms, or a dict with a basis for each variable's equation.
    threshold
        Left out, terms are chosen by their significance, which does not depend on the units. A number gives
        sequentially thresholded least squares: coefficients below it are set to zero. Also spelled ``λ``.
    nloops
        The most passes of thresholding.
    fixed
        Known coefficients by (equation, term), such as ``{("y", "sin(x)"): -9.81}``. A zero removes the term.
    """

    basis: AbstractBasis | Mapping[Any, AbstractBasis]
    threshold: float | None
    nloops: int
    fixed: Mapping[Any, float]

    name = "SINDy"
    description = "Sparse identification of nonlinear dynamics"
    reference = "Brunton, Proctor and Kutz, PNAS 113 (2016) 3932"
    hamiltonian = issymplectic = isenergypreserving = isimplicit = False
    isexplicit = True

    def __init__(
        self,
        basis: AbstractBasis | Mapping[Any, AbstractBasis],
        *,
        threshold: float | None = None,
        nloops: int = 10,
        fixed: Mapping[Any, float] | None = None,
        λ: float | None = None,
    ) -> None:
        for each in basis.values() if isinstance(basis, Mapping) else [basis]:
            require_basis(each)
        set_field(self, "basis", FrozenMap(basis) if isinstance(basis, Mapping) else basis)
        self._set_options(threshold, λ, nloops, fixed)
        for key in self.fixed:
            if not (isinstance(key, tuple) and len(key) == 2):
                raise ValueError(f'fixed has the key {key!r}, but SINDy needs (equation, term), as in ("y", "sin(x)").')

    def plan(self, variables: Variables) -> Plan:
        names, extra_names, second_order = variables
        dimension = len(names)
        by_equation = {row: basis_terms(basis, names, extra_names) for row, basis in self._bases(variables).items()}
        velocities = {row: Symbol(name) for row, name in enumerate(names[dimension // 2 :] if second_order else ())}
        by_equation |= {row: (velocity,) for row, velocity in velocities.items()}
        terms = tuple(dict.fromkeys(term for own in by_equation.values() for term in own))
        positions = {term: position for position, term in enumerate(terms)}

        def slot(row: int, term: Expr) -> int:
            return positions[term] * dimension + row

        candidates: list[Candidate | None] = [None] * (len(terms) * dimension)
        for row, own in by_equation.items():
            for term in own:
                candidates[slot(row, term)] = Candidate(term, row)
        fixed = {slot(row, velocity): 1.0 for row, velocity in velocities.items()}
        for (equation, term), value in self.fixed.items():
            row = equation_number(equation, variables, "fixed")
            fixed[slot(row, by_equation[row][find_term(by_equation[row], term, names + extra_names)])] = value
        return Plan.of(variables, candidates, fixed, terms)

    def _bases(self, variables: Variables) -> dict[int, AbstractBasis]:
        """The basis of each equation that is sought."""
        rows = range(len(variables.names) // 2 if variables.second_order else 0, len(variables.names))
        if not isinstance(self.basis, Mapping):
            return dict.fromkeys(rows, self.basis)
        given = {equation_number(name, variables, "The dict of bases"): basis for name, basis in self.basis.items()}
        if missing := [variables.names[row] for row in rows if row not in given]:
            raise ValueError(f"The dict of bases has none for {missing}. Give a basis for every variable's equation.")
        return {row: given[row] for row in rows}

    def _result(self, plan: Plan, fit: Fit, input_names: tuple[str, ...]) -> SINDyResult:
        names = plan.family.names
        coefficients, errors = (array.reshape(-1, len(names)) for array in plan.spread_out(fit))
        alternatives = partial(self._alternatives, plan, fit, input_names)
        return SINDyResult(self, names, input_names, plan.terms, coefficients, errors, fit.diagnostics, alternatives)
