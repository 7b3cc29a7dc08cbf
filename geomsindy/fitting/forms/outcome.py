"""The forms that an open search chose, as a structure with named constants, and the forms that rival them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sympy import Float, Symbol

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Unknown
from geomsindy.fitting.forms.open_search import OpenSearch, OpenSum
from geomsindy.fitting.forms.projection import Form, Part
from geomsindy.fitting.forms.search import RIVAL_MARGIN
from geomsindy.regression.problem import Regression
from geomsindy.structures import Candidate
from geomsindy.symbolic.printing import format_sum

# Two values of a constant within this many standard errors, or this share, are one.
_SAME_ERRORS, _SAME_SHARE = 3.0, 1e-4
# Forms are compared in the data's box, widened on each side by this share, at so many points.
_WIDENED, _POINTS = 0.25, 400
# Forms that differ there by less than this share of the rate are one law, written in two ways.
_SAME_LAW = 0.01
# A form that is dearer than the best and fits no better is no cause for doubt, unless it comes this near.
_DEARER_MARGIN = 3.0
_MOST_RIVALS = 3


class Found(NamedTuple):
    """The `coefficients` of a model's terms, and its constants, each with its value as the guess."""

    coefficients: dict[Candidate, float]
    unknowns: dict[str, Unknown]
    price: float


class Rival(NamedTuple):
    """Another `form` for one sum, and the `state` at which it differs most from the best."""

    sum: OpenSum
    form: Form
    state: Floats


def found_model(search: OpenSearch, forms: Sequence[Form]) -> Found:
    """One model from a form for each sum. A shape whose constants agree in several places has them once."""
    taken, numbers = set(search.structure.variables.all_names), Counter[str]()
    named: list[tuple[Part, Floats, dict[Symbol, Symbol]]] = []
    coefficients: dict[Candidate, float] = {}
    unknowns, given = {}, set(search.structure.free)
    for own, form in zip(search.sums, forms, strict=True):
        plain = (own.plain[term] for term in form.plain)
        candidates = [term if isinstance(term, Candidate) else Candidate(term.expr, own.line) for term in plain]
        for part, errors in zip(form.parts, _errors(form), strict=True):
            if not part.sought:
                continue
            origin = search.lent.get(part.group, part)._replace(constants=part.constants)
            symbols = next((names for other, spread, names in named if _agree(origin, other, errors, spread)), None)
            if symbols is None:
                symbols = {}
                for place, value, low in zip(origin.group.inputs, part.constants, origin.group.low, strict=True):
                    dummy = search.graph.symbols[place]
                    while (name := f"{dummy.name}{numbers[dummy.name] + 1}") in taken:
                        numbers[dummy.name] += 1
                    taken.add(name)
                    symbols[dummy], unknowns[name] = Symbol(name), Unknown(value, low=0.0 if low > 0 else None)
                named.append((origin, errors, symbols))
            candidates += [Candidate(search.term(own, part, m).expr.xreplace(symbols), own.line) for m in part.sought]
        for candidate, value in zip(candidates, form.coefficients.tolist(), strict=True):
            factor, term = candidate.term.as_coeff_Mul() if candidate not in given else (1, candidate.term)
            bare = Candidate(term, candidate.line)
            coefficients[bare] = coefficients.get(bare, 0.0) + float(factor) * value
    return Found(coefficients, unknowns, sum(form.price for form in forms))


def rivals(search: OpenSearch) -> list[Rival]:
    """The forms that fit about as well as the best ones but are other laws, nearest first."""
    points, found = _points(search.source.arguments), []
    for own in search.sums:
        best, *others = own.forms
        fields, size = [best.field(points)], np.sqrt(np.mean(best.field(search.source.arguments) ** 2, axis=1))
        for form in others:
            if form.criterion - best.criterion > (RIVAL_MARGIN if form.price <= best.price else _DEARER_MARGIN):
                continue
            field = form.field(points)
            scale = np.maximum(size[:, None], np.abs(fields[0]))
            gaps = [np.nan_to_num(np.abs(field - other) / scale, posinf=0.0).max(axis=0) for other in fields]
            if min(np.quantile(gap, 0.9) for gap in gaps) > _SAME_LAW:
                fields.append(field)
                # The largest difference of all may be at a pole, where no experiment can start.
                place = np.argsort(gaps[0])[-len(gaps[0]) // 50]
                state = np.array([points[i][place] for i in range(len(search.structure.variables.names))])
                found.append((form.criterion - best.criterion, Rival(own, form, state)))
    return [rival for _, rival in sorted(found, key=lambda pair: pair[0])[:_MOST_RIVALS]]


def with_rival(search: OpenSearch, rival: Rival) -> Found:
    """The best model, but for one sum."""
    return found_model(search, [rival.form if own is rival.sum else own.forms[0] for own in search.sums])


def describe(search: OpenSearch, rival: Rival) -> str:
    """The rival's sum as text, with numbers for its constants."""
    model, line = with_rival(search, rival), rival.sum.line
    values = {Symbol(name): Float(f"{unknown.guess:.3g}") for name, unknown in model.unknowns.items()}
    sums = {**search.structure.fixed, **model.coefficients}
    own = {term.xreplace(values): value for (term, where), value in sums.items() if where == line}
    text = format_sum(list(own.values()), list(own), search.structure.variables.names)
    return line.name + "'" * (line.kind == "rate") + f" = {text}"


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


def _points(arguments: list[Floats]) -> list[Floats]:
    """Points in and around the data's box. What is always positive stays so."""
    random, points = np.random.default_rng(0), []
    for values in arguments:
        low, high = np.min(values), np.max(values)
        margin = _WIDENED * (high - low)
        points.append(random.uniform(max(low - margin, low / 2) if low >= 0 else low - margin, high + margin, _POINTS))
    return points
