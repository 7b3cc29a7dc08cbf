"""A sparse method whose basis is open: search for the forms, and then fit them as an ordinary basis."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geomsindy.bases import AbstractBasis, CompoundBasis, CustomBasis, PolynomialBasis, StateComponents
from geomsindy.bases.open import OpenBasis, split_open
from geomsindy.checks import FrozenMap, set_field
from geomsindy.fitting.constants import Unknown
from geomsindy.fitting.forms.open_search import OpenSearch
from geomsindy.fitting.forms.outcome import Found, Rival, describe, found_model, rivals, with_rival
from geomsindy.fitting.forms.sources import source_of
from geomsindy.methods.result import Result
from geomsindy.methods.sparse import SparseMethod
from geomsindy.methods.structured import Data
from geomsindy.progress import progress
from geomsindy.structures import Line, Variables
from geomsindy.structures.hamiltonian import ENERGY
from geomsindy.threads import serial_blas

# The number of shapes grows with the square of the variables, and each equation tries them all.
MOST_VARIABLES = 8
# The last fit may take any monomial up to degree 3, or 2 if there are more variables than this.
_MOST_FOR_CUBICS = 6
# A plain model is fitted as well if its criterion in the search is within this of the best.
_PLAIN_REACH = 20.0
# A model whose error is this factor above another's is the worse one, whatever its price.
_WORSE = 2.0
_EXACT = 1e-6


def fit_open(method: SparseMethod, problem: Data, solver: Any, verbose: bool | None) -> Result:
    """The result of `method`, which has an `OpenBasis`."""
    opening = _Opening(method, problem, solver, verbose)
    with progress("Searching for forms", len(opening.bases), verbose) as advance, serial_blas():
        search = opening.search()
        with np.errstate(all="ignore"):
            search.run(advance)
            found, others = found_model(search, [own.forms[0] for own in search.sums]), rivals(search)
    result = opening.best_fit(search, found)
    others = [rival for rival in others if result is not opening.plain_result or not opening.adds_to(found)]
    if not others:
        return result
    diagnostics = replace(result.diagnostics, warnings=(_doubt(search, others), *result.diagnostics.warnings))

    def alternatives() -> list[Result]:
        return [*filter(None, (opening.fit(with_rival(search, rival)) for rival in others)), *result.alternatives]

    return replace(result, diagnostics=diagnostics, lazy_alternatives=alternatives)


class _Opening:
    """A method on its `problem`, and its closed copies, in which polynomials and found terms replace the open bases."""

    def __init__(self, method: SparseMethod, problem: Data, solver: Any, verbose: bool | None) -> None:
        self._method, self._problem, self._options = method, problem, {"solver": solver, "verbose": verbose}
        self._variables = variables = replace(method.variables(problem), turns=tuple(problem.turns.items()))
        _require_searchable(variables)
        self._given: dict[Line, AbstractBasis]
        if method.hamiltonian:
            self._given = {ENERGY: method.basis}
        elif isinstance(method.basis, Mapping):
            names = {key: variables.equation_named(key, "The dict of bases") for key in method.basis}
            self._given = {Line("rate", name): method.basis[key] for key, name in names.items()}
        else:
            names = {name: name for name in variables.names if name not in dict(variables.velocities)}
            self._given = {Line("rate", name): method.basis for name in names}
        self.bases = {line: own for line, basis in self._given.items() if (own := split_open(basis)[0])}
        self._guessed: dict[str, Unknown] = {}
        self._plain = self._closed(Found({}, {}, 0.0))
        self._family = self._plain.family(variables)
        self.plain_result: Result | None = None

    def search(self) -> OpenSearch:
        """The search, not yet run."""
        structure = self._family.structure
        excluded = [structure.candidate_named(key, "fixed") for key in self._method.fixed]
        source, unknowns = source_of(self._family, self._problem, self._method.unknowns), self._method.unknowns
        values = source.arguments[len(source.arguments) - len(unknowns) :]
        for (name, own), value in zip(unknowns.items(), values, strict=True):
            self._guessed[name] = Unknown(np.ravel(value)[0], low=own.low, high=own.high, per_run=own.per_run)
        return OpenSearch(structure, self.bases, source, excluded)

    def adds_to(self, found: Found) -> bool:
        """Whether a model has terms that the plain basis lacks."""
        return not found.coefficients.keys() <= set(self._family.structure.free)

    def best_fit(self, search: OpenSearch, found: Found) -> Result:
        """The fit of the forms that were `found`, unless the plain basis does as well."""
        shaped = self.fit(found) if self.adds_to(found) else None
        if shaped is not None and self._holds_found_terms(shaped):
            doubted = (
                shaped.diagnostics.model_error
                or not shaped.diagnostics.converged
                or not search.is_decisive(_PLAIN_REACH)
            )
            if not doubted:
                return shaped
        try:
            plain = self._as_own(self._plain.fit(self._problem, **self._options))
        except ValueError:
            if shaped is None:
                raise
            return shaped
        if shaped is not None and self._holds_found_terms(shaped) and _is_better(shaped, plain, search, found):
            return shaped
        self.plain_result = plain
        return plain

    def fit(self, found: Found) -> Result | None:
        """The fit that begins at a model. None if that blows up, or is singular between the samples."""
        try:
            result = self._closed(found).fit(self._problem, **self._options)
        except ValueError:
            return None
        used = set().union(*(term.free_symbols for line in result.sums for term in line.terms))
        if idle := found.unknowns.keys() - set(map(str, used)):
            kept = {c: v for c, v in found.coefficients.items() if not idle & set(map(str, c.term.free_symbols))}
            unknowns = {name: unknown for name, unknown in found.unknowns.items() if name not in idle}
            return self.fit(found._replace(coefficients=kept, unknowns=unknowns))
        return self._as_own(result)

    def _holds_found_terms(self, result: Result) -> bool:
        plain = {term for table in self._family.structure.tables for term in table.terms}
        return any(term not in plain for line in result.sums for term in line.terms)

    def _as_own(self, result: Result) -> Result:
        return replace(
            result, method=self._method, lazy_alternatives=lambda: list(map(self._as_own, result.alternatives))
        )

    def _closed(self, found: Found) -> SparseMethod:
        variables, closed = self._variables, copy.copy(self._method)
        names = [*variables.names, *variables.inputs]
        degrees = range(int(closed.hamiltonian), 4 if len(names) <= _MOST_FOR_CUBICS or closed.hamiltonian else 3)
        polynomials = [PolynomialBasis(p, StateComponents(names if variables.inputs else None)) for p in degrees]
        bases = dict(self._given)
        for line in self.bases:
            terms = [term for term, own in found.coefficients if own == line]
            bases[line] = CompoundBasis(
                *polynomials, *split_open(bases[line])[1], *([CustomBasis(terms)] if terms else [])
            )
        by_name = FrozenMap((line.name, basis) for line, basis in bases.items())
        set_field(closed, "basis", bases[ENERGY] if closed.hamiltonian else by_name)
        set_field(closed, "unknowns", FrozenMap({**closed.unknowns, **self._guessed, **found.unknowns}))
        set_field(closed, "_first_terms", found.coefficients)
        return closed


def _require_searchable(variables: Variables) -> None:
    if (count := len(variables.names) + len(variables.inputs)) > MOST_VARIABLES:
        raise ValueError(
            f"{OpenBasis()!r} searches at most {MOST_VARIABLES} states and inputs, and this data has {count}. "
            "Give a basis, such as SINDy(CompoundBasis(polyorder=2)), or leave some variables out."
        )
    if variables.hidden:
        raise ValueError(
            f"{OpenBasis()!r} needs every state to be measured, or to be a velocity, but {list(variables.hidden)} "
            "are hidden. Write the terms with their constants in a CustomBasis, and name those in unknowns=."
        )


def _is_better(shaped: Result, plain: Result, search: OpenSearch, found: Found) -> bool:
    """Whether the fit with the found forms is worth its price."""
    one, other = shaped.diagnostics, plain.diagnostics
    if max(one.error, other.error) < _EXACT:
        return shaped.nterms + len(found.unknowns) < plain.nterms
    if max(one.model_error, other.model_error) > _WORSE * min(one.model_error, other.model_error):
        return one.model_error < other.model_error
    ratios = [(other.residuals[name] + 1e-300) / (level + 1e-300) for name, level in one.residuals.items()]
    # A fit gains nothing by leaving out the samples that it cannot follow.
    evidence = 2 * min(one.samples_used, other.samples_used) * np.log(ratios).sum()
    price = search.sums[0].catalogue.term_price
    extra = found.price + price * (shaped.nterms - len(found.coefficients)) - (price + 1) * plain.nterms
    return bool(evidence + price * (one.samples_used - other.samples_used) > extra)


def _doubt(search: OpenSearch, others: list[Rival]) -> str:
    names = search.structure.variables.names
    start = ", ".join(f"{name} = {value:.3g}" for name, value in zip(names, others[0].state, strict=True))
    forms = "; or ".join(describe(search, rival) for rival in others)
    return (
        f"The form is uncertain: the data is fitted about as well by {forms}. "
        f"These are in result.alternatives. A run that starts at {start}, where they differ most, would decide."
    )
