"""Closed copies of a method with an open basis, in which polynomials and the terms that were found take its place."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from geomsindy.bases import AbstractBasis, CompoundBasis, CustomBasis, PolynomialBasis, StateComponents
from geomsindy.bases.open import split_open
from geomsindy.checks import FrozenMap, set_field
from geomsindy.fitting.constants import Unknown
from geomsindy.fitting.forms.found import NOTHING_FOUND, Found
from geomsindy.fitting.forms.open_search import OpenSearch
from geomsindy.fitting.forms.sources import source_of
from geomsindy.methods.result import Result
from geomsindy.methods.sparse import SparseMethod
from geomsindy.methods.structured import Data, StructuredMethod
from geomsindy.structures import Line, Variables
from geomsindy.structures.hamiltonian import ENERGY

# The number of shapes grows with the square of the variables, and each equation tries them all.
MOST_VARIABLES = 8
# A closed fit may take any monomial up to degree 3, or 2 if there are more variables than this.
_MOST_FOR_CUBICS = 6


class ClosedFits:
    """The fits of a `method` to its `problem`. `bases` has the open bases of each line that has any."""

    def __init__(self, method: SparseMethod, problem: Data, solver: Any, verbose: bool | None) -> None:
        self._method, self._problem, self._options = method, problem, {"solver": solver, "verbose": verbose}
        self._variables = variables = replace(method.variables(problem), turns=tuple(problem.turns.items()))
        _require_searchable(variables)
        self._given: dict[Line, AbstractBasis]
        if method.hamiltonian:
            self._given = {ENERGY: method.basis}
        else:
            self._given = {Line("rate", name): own for name, own in variables.basis_of_each(method.basis).items()}
        self.bases = {line: own for line, basis in self._given.items() if (own := split_open(basis)[0])}
        self._unknowns = dict(method.unknowns)
        self._family = self._closed(NOTHING_FOUND).family(variables)
        self._excluded = [self._family.structure.candidate_named(key, "fixed") for key in method.fixed]

    def search(self) -> OpenSearch:
        """The search, not yet run. The user's own constants keep the values that it assumes, as their guesses."""
        source = source_of(self._family, self._problem, self._unknowns)
        values = source.arguments[len(source.arguments) - len(self._unknowns) :]
        for (name, own), value in zip(self._unknowns.items(), values, strict=True):
            self._unknowns[name] = Unknown(np.ravel(value)[0], low=own.low, high=own.high, per_run=own.per_run)
        return OpenSearch(self._family.structure, self.bases, source, self._excluded)

    def fit(self, found: Found, alone: bool = False) -> tuple[Result, Found]:
        """The fit that begins at a model, and may take further monomials unless it is to stand `alone`.

        It comes with the model, less any constants whose terms it dropped.
        """
        if not (found.added or alone):
            return self._plain_fit, NOTHING_FOUND
        result = self._fit_closed(found, alone)
        kept = {term for line in result.sums for term in line.terms}
        fewer = found.without_constants(found.unknowns.keys() - {s.name for term in kept for s in term.free_symbols})
        if not alone and kept.isdisjoint(term for term, _ in found.added):
            return self._plain_fit, NOTHING_FOUND
        return self.fit(fewer, alone) if fewer.unknowns != found.unknowns else (self._as_own(result), found)

    @cached_property
    def _plain_fit(self) -> Result:
        return self._as_own(self._fit_closed(NOTHING_FOUND))

    def _fit_closed(self, found: Found, alone: bool = False) -> Result:
        # A subclass's own doubts are about the user's basis, so they wait for the end of the search.
        return StructuredMethod.fit(self._closed(found, alone), self._problem, **self._options)

    def _as_own(self, result: Result) -> Result:
        return replace(
            result, method=self._method, lazy_alternatives=lambda: list(map(self._as_own, result.alternatives))
        )

    def _closed(self, found: Found, alone: bool = False) -> SparseMethod:
        variables, closed = self._variables, copy.copy(self._method)
        names = [*variables.names, *variables.inputs]
        degrees = range(int(closed.hamiltonian), 4 if len(names) <= _MOST_FOR_CUBICS or closed.hamiltonian else 3)
        polynomials = [PolynomialBasis(p, StateComponents(names if variables.inputs else None)) for p in degrees]
        bases = dict(self._given)
        for line in self.bases:
            terms = [term for term, own in found.added if own == line]
            added = [CustomBasis(terms)] if terms else []
            bases[line] = CompoundBasis(*polynomials, *split_open(bases[line])[1], *added)
            if alone and (terms := [term for term, own in (*found.coefficients, *self._excluded) if own == line]):
                bases[line] = CustomBasis(terms)
        by_name = FrozenMap((line.name, basis) for line, basis in bases.items())
        set_field(closed, "basis", bases[ENERGY] if closed.hamiltonian else by_name)
        set_field(closed, "unknowns", FrozenMap(self._unknowns | found.unknowns))
        set_field(closed, "_first_terms", found.coefficients)
        return closed


def _require_searchable(variables: Variables) -> None:
    if (count := len(variables.names) + len(variables.inputs)) > MOST_VARIABLES:
        raise ValueError(
            f"OpenBasis searches at most {MOST_VARIABLES} states and inputs, and this data has {count}. "
            "Give a basis, such as SINDy(CompoundBasis(polyorder=2)), or leave some variables out."
        )
    if variables.hidden:
        raise ValueError(
            f"OpenBasis needs every state to be measured, or to be a velocity, but {list(variables.hidden)} "
            "are hidden. Write the terms with their constants in a CustomBasis, and name those in unknowns=."
        )
