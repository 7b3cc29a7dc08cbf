"""The columns of a weak form, as functions of the fields' derivatives at a point."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement, islice
from typing import Any

import numpy as np
from sympy import Expr, Integer, Mul

from geomsindy.arrays import Floats
from geomsindy.fitting.family import ModelFamily
from geomsindy.jit import compile_evaluator
from geomsindy.structures.base import require_solvable
from geomsindy.structures.field import Derivative, FieldVariables
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.interpreter import Interpreter
from geomsindy.symbolic.printing import format_term

# So many of the simplest terms that a library lacks, up to this degree, are tried in order to name a missing one.
_MOST_PROBES, _PROBE_DEGREE = 16, 3


class Columns:
    """The `terms` of `family` and some common ones that it lacks, and then the rates of the sought `equations`.

    Attributes
    ----------
    arguments
        What the terms are functions of, and then the rates: a derivative of a field, or the number of a coordinate.
    measured
        The field that each equation is about.
    fields, orders
        The fields that those need, and the highest order along each of the `axes`.
    """

    def __init__(self, family: ModelFamily) -> None:
        variables = family.structure.variables
        assert isinstance(variables, FieldVariables)
        self.family, self.axes = family, ("t", *variables.axes)
        own = dict.fromkeys(candidate.term for candidate in family.candidates)
        require_solvable(len(own))
        self.terms = (*own, *_probes(variables, family.graph.symbols, own))
        known = dict(zip((free.term for free in family.structure.free), family.operations, strict=True))
        degrees = [sum(map(float, term.as_powers_dict().values())) for term in self.terms[len(own) :]]
        self.operations = np.array([*(known.get(term, 0.0) for term in own), *degrees])
        self.equations = [row for row, name in enumerate(family.names) if name not in dict(variables.velocities)]
        self.arguments: list[Derivative | int] = [
            variables.derivatives.get(symbol.name) or self.axes.index(symbol.name) for symbol in family.graph.symbols
        ]
        rates = [variables.derivatives[family.names[row]].rate() for row in self.equations]
        self.arguments += rates
        self.measured = [rate.field for rate in rates]
        derivatives = [each for each in self.arguments if isinstance(each, Derivative)]
        self.fields = tuple(dict.fromkeys(each.field for each in derivatives))
        self.orders: list[int] = np.max([each.orders for each in derivatives], axis=0).tolist()
        self.width = len(self.terms) + len(self.equations)
        graph = Graph(family.graph.symbols)
        self._evaluate = compile_evaluator(graph, list(map(graph.node, self.terms)))

    def evaluate(self, arguments: Floats, out: Floats) -> None:
        """Fill `out` with the (width, n) columns at (arguments, n) values."""
        count = len(self.equations)
        self._evaluate(arguments[:-count], out[:-count])
        out[-count:] = arguments[-count:]

    def require_finite(self, rows: Floats) -> None:
        """Raise an error that names the term, unless the (width, n) `rows` are finite."""
        if not (finite := np.isfinite(rows[: len(self.terms)]).all(axis=1)).all():
            term = format_term(self.terms[finite.argmin()], self.family.names)
            raise ValueError(
                f"The term {term} is singular or overflows on the fields, or within their noise "
                "of them. Remove it, guard it as in sqrt(max(u, 0)), or mask the region where it fails with NaN."
            )

    def slopes(self, weights: Floats, argument: Callable[[int], Floats]) -> Iterator[tuple[Derivative, Any]]:
        """The derivative of ``weights @ columns`` by each of the fields' derivatives that it holds.

        It is a number for a linear term. `argument` gives the values of one of the `arguments`, by its number.
        """
        graph, count = Graph(self.family.graph.symbols), len(self.terms)
        parts = (graph.scale(weights[i], graph.node(self.terms[i])) for i in np.flatnonzero(weights[:count]))
        gradient = graph.gradient(graph.sum(list(parts)))
        needed = graph.inputs_of(gradient.values())
        values = [argument(row) if row in needed else 0.0 for row in range(len(graph.symbols))]
        slopes = dict(zip(gradient, Interpreter(graph, list(gradient.values()))(values), strict=True))
        slopes |= {len(graph.symbols) + i: weights[count + i] for i in np.flatnonzero(weights[count:]).tolist()}
        return ((each, slope) for row, slope in slopes.items() if isinstance(each := self.arguments[row], Derivative))


def _probes(variables: FieldVariables, symbols: Sequence[Expr], own: Collection[Expr]) -> list[Expr]:
    """Products of `symbols` that are not among the `own` terms, with one derivative or two first ones."""
    orders = {s: sum(variables.in_space(s.name)[1]) for s in symbols if s.name in variables.derivatives}
    fields, slopes = ([symbol for symbol, order in orders.items() if order == wanted] for wanted in (0, 1))
    factors = [Integer(1), *(symbol for symbol, order in orders.items() if order)]
    pairs = [a * b for a, b in combinations_with_replacement(slopes, 2)]
    terms = (
        term
        for degree in range(_PROBE_DEGREE + 1)
        for monomial in combinations_with_replacement(fields, degree)
        for factor in factors + pairs * (degree < 2)
        if (term := Mul(*monomial, factor)) not in own
    )
    return list(islice(terms, _MOST_PROBES))


@lru_cache(maxsize=32)
def columns_of(family: ModelFamily) -> Columns:
    """The columns of a family, compiled on first use."""
    return Columns(family)
