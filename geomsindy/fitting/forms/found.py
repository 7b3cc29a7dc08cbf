"""The forms that an open search chose, as terms with named constants."""

import itertools
from collections.abc import Collection, Sequence
from string import digits
from typing import Any, NamedTuple

import numpy as np
from sympy import Symbol

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Unknown
from geomsindy.fitting.forms.open_search import OpenSearch
from geomsindy.fitting.forms.projection import Form, Part
from geomsindy.regression.problem import Regression
from geomsindy.structures import Candidate

# Two values of a constant within this many standard errors, or this share, are one.
_SAME_ERRORS, _SAME_SHARE = 3.0, 1e-4


class Found(NamedTuple):
    """A model's `coefficients`, and the price of each of its terms that the search `added` to the given ones.

    Its constants are `unknowns` with their values as guesses, and cost `constant_prices`.
    """

    coefficients: dict[Candidate, float]
    added: dict[Candidate, float]
    unknowns: dict[str, Unknown]
    constant_prices: dict[str, float]

    def without_constants(self, names: Collection[str]) -> "Found":
        """The model less some constants and the terms that hold them. The others move up: K2 may become K1."""
        new, free = {}, list(self.unknowns)
        for name in (name for name in self.unknowns if name not in names):
            new[name] = next(other for other in free if other.rstrip(digits) == name.rstrip(digits))
            free.remove(new[name])
        symbols, gone = {Symbol(old): Symbol(name) for old, name in new.items()}, set(map(Symbol, names))

        def terms(values: dict[Candidate, float]) -> dict[Candidate, float]:
            kept = (own for own in values if gone.isdisjoint(own.term.free_symbols))
            return {Candidate(own.term.xreplace(symbols), own.line): values[own] for own in kept}

        unknowns = {name: self.unknowns[old] for old, name in new.items()}
        prices = {name: self.constant_prices[old] for old, name in new.items()}
        return Found(terms(self.coefficients), terms(self.added), unknowns, prices)


NOTHING_FOUND = Found({}, {}, {}, {})


def found_model(search: OpenSearch, forms: Sequence[Form]) -> Found:
    """One model from a form for each sum. A shape whose constants agree in several places has them once."""
    found = Found({}, {}, {}, {})
    named: list[tuple[Part, Floats, dict[Symbol, Symbol]]] = []
    for own, form in zip(search.sums, forms, strict=True):
        terms: list[tuple[Any, float, Any]] = [(own.plain[term], form.problem.prices[term], {}) for term in form.plain]
        for part, errors in zip(form.parts, _errors(form), strict=True):
            if not part.sought:
                continue
            part = part._replace(group=search.lent.get(part.group, part).group)
            symbols = next((names for other, spread, names in named if _agree(part, other, errors, spread)), None)
            if symbols is None:
                named.append((part, errors, symbols := _name_constants(search, part, found)))
            terms += [(own.catalogue.groups[part.group][m], part.group.prices[m], symbols) for m in part.sought]
        for (term, price, symbols), value in zip(terms, form.coefficients.tolist(), strict=True):
            if not isinstance(term, Candidate):
                factor, bare = term.expr.xreplace(symbols).as_coeff_Mul()
                term, value = Candidate(bare, own.line), value * float(factor)
                found.added[term] = float(price)
            found.coefficients[term] = found.coefficients.get(term, 0.0) + value
    return found


def _name_constants(search: OpenSearch, part: Part, found: Found) -> dict[Symbol, Symbol]:
    """Give the constants of `part` names of their own in `found`, such as K1."""
    symbols, (group, _, values) = {}, part
    for place, value, low in zip(group.inputs, values, group.low, strict=True):
        dummy, taken = search.graph.symbols[place], {*search.structure.variables.all_names, *found.unknowns}
        name = next(name for i in itertools.count(1) if (name := f"{dummy.name}{i}") not in taken)
        symbols[dummy], found.constant_prices[name] = Symbol(name), group.price / len(values)
        found.unknowns[name] = Unknown(value, low=0.0 if low > 0 else None)
    return symbols


def _errors(form: Form) -> list[Floats]:
    """The standard errors of each part's constants."""
    if not form.constants.size:
        return [part.constants for part in form.parts]
    noise = np.sqrt(max(form.misfit / len(form.target), form.problem.rows.floor))
    errors = noise * Regression.of(form.jacobian, form.target).standard_errors(np.ones(form.size, dtype=bool))
    return [part.constants for part in form.parts_at(errors[form.count :])]


def _agree(one: Part, other: Part, errors: Floats, others: Floats) -> bool:
    if one.group is not other.group:
        return False
    gaps = np.abs(one.constants - other.constants)
    return bool(
        (gaps <= np.maximum(_SAME_ERRORS * np.hypot(errors, others), _SAME_SHARE * np.abs(one.constants))).all()
    )
