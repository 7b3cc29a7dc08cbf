"""A sparse method whose basis is open: search for forms, fit the best few in full, and say if several fit alike."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sympy import Float, Symbol

from geomsindy.arrays import Floats
from geomsindy.fitting.forms.found import NOTHING_FOUND, Found, found_model
from geomsindy.fitting.forms.open_search import OpenSearch
from geomsindy.fitting.forms.rivals import Probe, polynomial_rival, rivals
from geomsindy.fitting.forms.rows import deviance
from geomsindy.fitting.forms.search import RIVAL_MARGIN
from geomsindy.fitting.forms.weak_rows import INDEPENDENT_ERRORS, LEAST_NOISE
from geomsindy.methods.closed_fits import ClosedFits
from geomsindy.methods.result import Result
from geomsindy.methods.sparse import SparseMethod
from geomsindy.methods.structured import Data
from geomsindy.progress import progress
from geomsindy.structures import Candidate, Line
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.interpreter import Interpreter
from geomsindy.symbolic.printing import format_sum
from geomsindy.threads import serial_blas

# A residual under this share of the data is rounding, and a smaller one is no better.
_EXACT = 1e-9
# A sample that a fit leaves out costs as much as a term, or all of them together as much as so many terms.
_MOST_LEFT_OUT = 150


class _Entry(NamedTuple):
    """A finished fit, and the price of its terms and constants."""

    result: Any
    price: float


def fit_open(method: SparseMethod, problem: Data, solver: Any, verbose: bool | None) -> Result:
    """The result of `method`, which has an `OpenBasis`."""
    closed = ClosedFits(method, problem, solver, False)
    bar = progress("Searching for the form", len(closed.bases) + 1, verbose)
    # Most forms that are tried are wrong, and many overflow.
    with bar as advance, serial_blas(), np.errstate(all="ignore"):
        search = closed.search()
        search.run(advance)
        entries = _finalists(closed, search)
        criteria = _criteria(entries)
        (least, best), *others = sorted(zip(criteria, entries, strict=True), key=lambda pair: pair[0])
        near = [(e.result, own - least, e.price > best.price) for own, e in others if own - least < RIVAL_MARGIN]
        return _with_rivals(best.result, near, search) if near else best.result


def _finalists(closed: ClosedFits, search: OpenSearch) -> list[_Entry]:
    """The full fits of the best forms, of polynomials unless they have no chance, and of the best forms' rivals."""
    entries: list[_Entry] = []

    def enter(found: Found, alone: bool = False) -> None:
        # Forms that blow up, or are singular between the samples, are out.
        with suppress(ValueError):
            entry = _priced(*closed.fit(found, alone), search)
            if all(_terms(entry.result) != _terms(other.result) for other in entries):
                entries.append(entry)

    best = found_model(search, search.best)
    if best.added:
        enter(best)
    doubted = not entries or entries[0].result.diagnostics.model_error or not entries[0].result.diagnostics.converged
    if entries and doubted and entries[0].result.nterms > len(best.coefficients) + len(search.structure.fixed):
        # Every real rig has a small error that further monomials soak up, at less than their price here.
        enter(best, alone=True)
    plain = NOTHING_FOUND if doubted or not search.is_explained else polynomial_rival(search)
    if plain is not None and plain.added != best.added:
        enter(plain)
    if not entries:
        entries.append(_priced(*closed.fit(NOTHING_FOUND), search))
    # If the search was misled, so that polynomials win by far, its rivals are no better.
    if (criteria := _criteria(entries))[0] < min(criteria) + RIVAL_MARGIN:
        for rival in rivals(search):
            if all(set(rival.coefficients) != _terms(entry.result) - set(search.structure.fixed) for entry in entries):
                enter(rival, alone=True)
    return entries


def _terms(result: Result) -> set[Candidate]:
    return {Candidate(term, Line(line.kind, line.name)) for line in result.sums for term in line.terms}


def _priced(result: Result, found: Found, search: OpenSearch) -> _Entry:
    prices, usual = search.prices | found.added, max(search.prices.values(), default=0.0)
    price = math.fsum(prices.get(term, usual) for term in _terms(result))
    return _Entry(result, price + sum(found.constant_prices.get(name, 0.0) for name in result.constants))


def _criteria(entries: list[_Entry]) -> list[float]:
    """The deviance plus the price of each fit, with the least noise that any of them found."""
    reports = [entry.result.diagnostics for entry in entries]
    count, price = max(own.samples_used for own in reports), min(e.price / max(e.result.nterms, 1) for e in entries)
    levels = np.array([list(own.residuals.values()) for own in reports]) + 1e-150
    levels *= np.array([[max(_EXACT / (own.error + 1e-150), 1.0)] for own in reports])
    noise = np.fmax(np.fmin.reduce([list(own.noise.values()) for own in reports]), 1e-6 * levels.min(axis=0))
    misfits = count * (levels / noise) ** 2
    exact = [own.error < _EXACT for own in reports]
    deviances = [sum(deviance(own, count, INDEPENDENT_ERRORS, LEAST_NOISE) for own in row) for row in misfits.tolist()]
    # A fit gains nothing by leaving out the samples that it cannot follow.
    left_out = [price * min(_MOST_LEFT_OUT / count, 1.0) * (count - own.samples_used + own.outliers) for own in reports]
    return [
        (min(deviances) if is_exact else own + lost) + entry.price
        for own, lost, is_exact, entry in zip(deviances, left_out, exact, entries, strict=True)
    ]


def _with_rivals(best: Any, near: list[tuple[Any, float, bool]], search: OpenSearch) -> Result:
    """`best` with a warning, if any of the fits that come `near` it is another law."""
    graph = Graph(list(map(Symbol, search.structure.variables.all_names)))

    def field(result: Any, arguments: list[Any]) -> Floats:
        sides = Interpreter(graph, [graph.node(side) for side in result.equations.values()])(arguments)
        return np.array([side + np.zeros(len(arguments[0])) for side in sides])

    probe = Probe(search.source.arguments, lambda arguments: field(best, arguments))
    others = [other for other, behind, dearer in near if probe.is_rival(field(other, probe.points), behind, dearer)]
    if not others:
        return best
    start = ", ".join(f"{name} = {value:.3g}" for name, value in zip(best.names, probe.telling(), strict=False))
    doubt = (
        f"The form is uncertain: the data is fitted about as well by {'; or '.join(_text(o, best) for o in others)}. "
        f"These are in result.alternatives. A run that starts at {start}, where they differ most, would decide."
    )
    diagnostics = replace(best.diagnostics, warnings=(doubt, *best.diagnostics.warnings))
    return replace(best, diagnostics=diagnostics, lazy_alternatives=lambda: [*others, *best.alternatives])


def _text(rival: Result, best: Result) -> str:
    """The lines of `rival` whose terms are not those of `best`, with numbers for the constants."""
    values = {Symbol(name): Float(f"{np.mean(value):.3g}") for name, value in rival.constants.items()}
    same = {(line.kind, line.name): set(line.terms) for line in best.sums}
    lines = [line for line in rival.sums if set(line.terms) != same.get((line.kind, line.name))] or rival.sums
    return " and ".join(
        f"{line.label} = {format_sum(line.coefficients, [term.xreplace(values) for term in line.terms], line.names)}"
        for line in lines
    )
