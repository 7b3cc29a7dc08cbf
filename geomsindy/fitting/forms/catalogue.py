"""The terms that an open search tries in one sum of a model, with their prices."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sympy import Add, Dummy, Expr, Mul, S, Symbol, pi, sqrt

from geomsindy.arrays import Floats
from geomsindy.bases.open import OpenBasis
from geomsindy.bases.shapes import Argument, Shape
from geomsindy.bases.state import State
from geomsindy.fitting.forms.terms import Field, TermGroup
from geomsindy.structures import Candidate, Line, Structure
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.interpreter import Interpreter

# The highest degree of a monomial, by the number of variables. A Hamiltonian's is one higher.
_DEGREES = (5, 5, 5, 4, 4, 3, 3, 2, 2)
# With more variables than this, the monomials beside a shape lose a degree.
_FEW_VARIABLES = 4
# With one or two variables, the grids of the constants are so much denser.
_FINENESS = {1: 3.0, 2: 1.5}
# In units of χ²: what a shape costs beside a plain term, since there are many more shapes that may fit by chance.
_SHAPE_PRICE = 7.0
# A degree above the third costs this much, and not 1.
_HIGH_DEGREE_PRICE = 2.5
# A constant may leave its grid by these factors.
_BELOW_GRID, _ABOVE_GRID = 30.0, 5.0
_MANY_TERMS = 6
_PRODUCT = Dummy()


class Term(NamedTuple):
    """A monomial times a shape. SymPy is slow, so their product is only formed for the terms that are chosen."""

    monomial: Expr
    shape: Expr

    @property
    def expr(self) -> Expr:
        """The product."""
        return self.monomial * self.shape


def shapes_of(
    basis: OpenBasis, structure: Structure, line: Line, values: Mapping[Symbol, Floats], windows: int
) -> list[Shape]:
    """The shapes of `basis` in `line`, for data with these `values` of the states and the drives."""
    variables, time = structure.variables, Symbol("t")
    turns, known = dict(variables.turns), list(values)
    given = basis.args.of(State(variables.names, variables.drives)) if basis.args else known
    expressions = [u * 2 * pi / round(turns[u.name]) if u.is_Symbol and u.name in turns else u for u in given]
    groups = [expressions]
    if line.kind == "energy":
        # Momenta that were not measured are velocities, whose part of the energy is known.
        velocities = [Symbol(velocity) for _, velocity in variables.velocities]
        groups = [[u for u in expressions if not u.has(*velocities)]]
        if not basis.args:
            positions = expressions[: len(variables.positions)]
            lengths = [sqrt(Add(*(q**2 for q in positions)))] if 1 < len(positions) < _FEW_VARIABLES else []
            others = [*groups[0][len(positions) :], *lengths]
            # More differences than these would crowd the search. The families of pairs still reach them.
            others += [b - a for a, b in itertools.combinations(positions, 2) if lengths]
            groups = [positions, *([u] for u in others)]
    graph, shapes = Graph(known), []
    fineness = _FINENESS.get(len(variables.names) + len(variables.inputs), 1.0)
    for group in groups:
        samples = Interpreter(graph, list(map(graph.node, group)))(list(values.values()))
        arguments = [
            Argument(u, own, windows, fineness) for u, own in zip(group, samples, strict=True) if np.ptp(own) > 0
        ]
        times = [u for u in arguments if u.expr == time and "t" not in variables.names]
        arguments = [u for u in arguments if u not in times]
        for family in basis.searched:
            shapes += [shape for u in arguments + times * bool(basis.args) for shape in family.of_one(u)]
            shapes += [shape for pair in itertools.combinations(arguments, 2) for shape in family.of_two(*pair)]
            shapes += family.of_all(arguments) if len(arguments) > 1 else ()
            shapes += [shape for t in times for shape in family.of_time(t)]
    return shapes


class Catalogue:
    """The `shapes` times monomials in `line`, as fields on `graph` in the given `equations`, for so many `readings`.

    Attributes
    ----------
    monomials, fixed_shapes
        The terms with no constant, with their fields and prices.
    groups
        For each shape with constants, its group, and the terms that are its members.
    shared
        The groups of many terms, in which one constant may serve a whole lattice.
    """

    def __init__(
        self,
        structure: Structure,
        line: Line,
        equations: Sequence[int],
        graph: Graph,
        shapes: list[Shape],
        readings: int,
    ) -> None:
        self._structure, self._line, self.graph = structure, line, graph
        self._equations = equations
        variables, energy = structure.variables, line.kind == "energy"
        tied = [velocity for _, velocity in variables.velocities] if energy else []
        self._symbols = [Symbol(name) for name in (*variables.names, *variables.inputs) if name not in tied]
        count = len(self._symbols)
        self.constant_price = math.log(readings)
        self.term_price = self.constant_price + 2 * math.log(math.comb(count + 3, 3))
        highest = _DEGREES[min(count, len(_DEGREES) - 1)] + energy
        self._by_degree = [
            [Mul(*factors) for factors in itertools.combinations_with_replacement(self._symbols, degree)]
            for degree in range(highest + 1)
        ]
        self._by_degree += [[symbol**degree for symbol in self._symbols] for degree in range(highest + 1, 6 + energy)]
        seen: set[frozenset[tuple[int, int]]] = set()
        self.monomials = list(self._distinct(self._monomials(energy), seen))
        fixed = (
            entry
            for shape in shapes
            if not shape.constants
            for entry in self._products(shape, shape.rarity + _SHAPE_PRICE)
        )
        self.fixed_shapes = list(self._distinct(fixed, seen))
        self.groups: dict[TermGroup, list[Term]] = {}
        self.shared: list[TermGroup] = []
        for shape in shapes:
            if shape.constants and (members := list(self._distinct(self._products(shape, 0.0), set()))):
                terms, fields, prices = zip(*members, strict=True)
                self.groups[group := self._group(shape, fields, np.array(prices))] = list(terms)
                self.shared += [group] * (len(shape.terms) >= _MANY_TERMS)

    def field(self, candidate: Candidate, equations: Sequence[int]) -> Field:
        """The field of a candidate in some `equations`."""
        components = self._structure.field(self.graph, candidate)
        return {equations.index(row): node for row, node in components if row in equations}

    def _monomials(self, energy: bool) -> Iterator[tuple[Term, float]]:
        for degree, monomials in enumerate(self._by_degree):
            own = max(degree - energy, 0)
            price = self.term_price + min(own, 3) + _HIGH_DEGREE_PRICE * max(own - 3, 0)
            yield from ((Term(monomial, S.One), price) for monomial in monomials)

    def _products(self, shape: Shape, extra: float) -> Iterator[tuple[Term, float]]:
        most = max(shape.degree - (len(self._symbols) > _FEW_VARIABLES), 0)
        for degree, monomials in enumerate(self._by_degree[: most + 1]):
            for place, term in enumerate(shape.terms):
                # A monomial would only change such a power. Of two ways to write one function, the first is preferred.
                absorbs = term.is_Pow and term.base.is_Symbol and not (term.exp.is_Rational and term.exp > 0)
                price = self.term_price + extra + 2 * degree + 2 * math.log(len(monomials)) + 0.01 * place
                yield from ((Term(own, term), price) for own in monomials if not (absorbs and own.has(term.base)))

    def _distinct(
        self, priced: Iterator[tuple[Term, float]], seen: set[frozenset[tuple[int, int]]]
    ) -> Iterator[tuple[Term, Field, float]]:
        graph = self.graph
        for term, price in priced:
            product = graph.define(_PRODUCT, graph.multiply(graph.node(term.monomial), graph.node(term.shape)))
            field = self.field(Candidate(product, self._line), self._equations)
            if field and (key := frozenset(field.items())) not in seen:
                seen.add(key)
                yield term, field, price

    def _group(self, shape: Shape, fields: Sequence[Field], prices: Floats) -> TermGroup:
        least, most = shape.grid.min(axis=0), shape.grid.max(axis=0)
        reach = _ABOVE_GRID * np.maximum(-least, most)
        low = np.where(least > 0, least / _BELOW_GRID, -reach)
        high = np.where(most < 0, most / _BELOW_GRID, reach)
        # The more starts there are, the likelier one of them is to fit by chance.
        price = _SHAPE_PRICE + shape.rarity + len(shape.constants) * self.constant_price + math.log(len(shape.grid)) / 2
        inputs = [self.graph.symbols.index(symbol) for symbol in shape.constants]
        return TermGroup(self.graph, fields, prices, inputs, shape.grid, low, high, price, repeats=True)
