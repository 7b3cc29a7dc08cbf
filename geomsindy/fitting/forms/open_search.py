"""Search for the form of each sum of a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from sympy import Symbol

from geomsindy.bases.open import OpenBasis
from geomsindy.fitting.family import term_complexity
from geomsindy.fitting.forms.catalogue import Catalogue, Term, shapes_of
from geomsindy.fitting.forms.dictionary import Dictionary
from geomsindy.fitting.forms.projection import Form, Part, Problem
from geomsindy.fitting.forms.rows import Rows
from geomsindy.fitting.forms.search import Effort, Search
from geomsindy.fitting.forms.terms import KNOWN, TermGroup
from geomsindy.structures import Candidate, Line, Structure
from geomsindy.symbolic.graph import Graph

_FIRST, _SECOND = Effort(beam=3, width=4, wide=50, evaluations=8000), Effort(beam=4, width=4, wide=16, evaluations=1500)
# The second search begins from so many of the first one's models.
_CARRIED = 12
# All monomials up to a degree are tried together if there are at most this many, and this share of the rows.
_MOST_FULL, _FULL_SHARE = 36, 0.4
# What it costs to use a shape that another equation holds, with its constants.
_BORROWED_PRICE = 1.0


class Source(Protocol):
    """Data as rows."""

    arguments: list[Any]
    windows: int
    readings: int

    def rows(self, equations: Sequence[int]) -> Rows:
        """The rows of some equations, before anything is known of the model."""

    def better_rows(self, equations: Sequence[int], form: Form) -> Rows | None:
        """The rows weighed by what a first model says about the noise. None if that would change nothing."""


class OpenSum:
    """The search in one `line`, among its own candidates and those of a `catalogue`.

    Attributes
    ----------
    plain
        For each plain term, the candidate or the catalogue's term.
    forms
        The best models that were found, best first.
    """

    def __init__(
        self,
        structure: Structure,
        line: Line,
        equations: list[int],
        catalogue: Catalogue,
        excluded: Sequence[Candidate],
    ):
        self.line, self.equations, self.catalogue = line, equations, catalogue
        self.forms: list[Form] = []
        graph = catalogue.graph

        def belongs(candidate: Candidate) -> bool:
            return line.kind != "rate" or candidate.line == line

        known = {own: value for own, value in structure.fixed.items() if belongs(own)}
        free = [own for own in structure.free if belongs(own)]
        fields = [catalogue.field(own) for own in free]
        prices = {term.monomial: price for term, _, price in catalogue.monomials}
        # What the user fixed, or fixed at zero, is not sought again.
        taken = [*fields, *map(catalogue.field, filter(belongs, excluded))]
        keys = {frozenset(field.items()) for field in taken}
        more = [
            [entry for entry in entries if frozenset(entry[1].items()) not in keys]
            for entries in (catalogue.monomials, catalogue.fixed_shapes)
        ]
        self.plain: list[Candidate | Term] = [*free, *(term for entries in more for term, _, _ in entries)]
        own_prices = [
            prices.get(own.term, catalogue.term_price + min(term_complexity(own.term), 3))
            + structure.extra_operations(own)
            for own in free
        ]
        self._simple, self._given = len(free) + len(more[0]), len(free)
        self._degrees = [
            term_complexity(own.term if isinstance(own, Candidate) else own.monomial)
            for own in self.plain[: self._simple]
        ]
        self._group = TermGroup(
            graph,
            fields + [field for entries in more for _, field, _ in entries],
            np.array(own_prices + [price for entries in more for _, _, price in entries]),
        )
        self._simple_group = TermGroup(graph, self._group.fields[: self._simple], self._group.prices[: self._simple])
        self.prices = dict(zip(free, own_prices, strict=True))
        summands: dict[int, list[int]] = {}
        for candidate, value in known.items():
            for place, node in catalogue.field(candidate).items():
                summands.setdefault(place, []).append(graph.scale(value, node))
        group = TermGroup(graph, (), np.zeros(0), known={place: graph.sum(own) for place, own in summands.items()})
        self._known = [Part(group, (KNOWN,), np.zeros(0))] if summands else []

    def search(self, source: Source) -> None:
        """Search widely, and then again near the best models if they tell more about the noise."""
        groups, rows = list(self.catalogue.groups), source.rows(self.equations)
        if not (first := self._begin(rows, None, _FIRST)).forms:
            return
        # If simple terms leave only noise, they tell all about it that is needed, and one search is enough.
        better = source.better_rows(self.equations, first.best)
        if better is not None and (form := self._begin(better, None, _FIRST, first.forms)).is_explained(form.best):
            self.forms = self._search_widely(self._begin(better, groups, _FIRST, form.forms)).forms
            return
        search = self._search_widely(self._begin(rows, groups, _FIRST, first.forms))
        if (better := source.better_rows(self.equations, search.best)) is not None:
            search = self._begin(better, groups, _SECOND, search.forms[:_CARRIED] + first.forms[:1])
            search.explore(nearby=True)
        self.forms = search.forms

    def _begin(self, rows: Rows, groups: list[TermGroup] | None, effort: Effort, forms: Sequence[Form] = ()) -> Search:
        """A search that has tried earlier `forms`. With `groups` None, it is sparse regression on the simple terms."""
        problem = Problem(rows, self._simple_group if groups is None else self._group)
        problem.simple = self._simple
        search = Search(Dictionary(problem, groups or []), effort)
        base = search.start((), self._known)
        for form in forms:
            search.start(form.plain, form.parts)
        for stop in (self._given, self._simple) if base and groups is None else ():
            search.start_sparse(range(stop), base)  # type: ignore[arg-type]
        return search

    def _search_widely(self, search: Search) -> Search:
        base, lowest = search.start((), self._known), 2 if self.line.kind == "energy" else 1
        assert base is not None
        levels = [[i for i, own in enumerate(self._degrees) if own <= degree] for degree in range(lowest, lowest + 3)]
        for group in () if search.is_settled else self.catalogue.shared:
            for start in group.starts:
                search.start_sparse(levels[0], base, Part(group, tuple(range(len(group.fields))), start))
        for terms in levels:
            if len(terms) <= min(_MOST_FULL, _FULL_SHARE * len(base.target)) and not search.is_settled:
                search.start_full(terms, base)
        search.explore()
        return search

    def borrow(self, parts: Sequence[Part]) -> dict[TermGroup, Part]:
        """Try the `parts` of other sums here, with their constants. Returns the part that each new group stands for."""
        held = {"price": _BORROWED_PRICE, "repeats": False}
        lent = {replace(p.group, starts=p.constants[None], low=p.constants, high=p.constants, **held): p for p in parts}  # type: ignore[arg-type]
        search = self._begin(self.forms[0].problem.rows, list(lent), _SECOND._replace(beam=2), self.forms[:3])
        search.explore(nearby=True)
        if any(part.group in lent for part in search.best.parts) and search.best.criterion < self.forms[0].criterion:
            self.forms = sorted([search.best, *self.forms], key=lambda form: form.criterion)
        return lent


class OpenSearch:
    """The search in each line of `structure` that has `bases`, on `source`.

    The source's arguments are the states, all the drives, and the values of the structure's own constants.
    The coefficients of the `excluded` candidates are known.
    """

    def __init__(
        self,
        structure: Structure,
        bases: Mapping[Line, Sequence[OpenBasis]],
        source: Source,
        excluded: Sequence[Candidate],
    ) -> None:
        self.structure, self.source, variables = structure, source, structure.variables
        symbols = list(map(Symbol, variables.all_names))
        values = dict(zip(symbols[: len(symbols) - len(variables.constants)], source.arguments, strict=False))
        kinds = {line: (line.kind, tuple(map(id, own))) for line, own in bases.items()}
        shapes = {
            kind: [
                shape for basis in bases[line] for shape in shapes_of(basis, structure, line, values, source.windows)
            ]
            for kind, line in {kind: line for line, kind in kinds.items()}.items()
        }
        constants = dict.fromkeys(symbol for own in shapes.values() for shape in own for symbol in shape.constants)
        self.graph, catalogues, self.sums = Graph([*symbols, *constants]), {}, []
        moved = [row for row, name in enumerate(variables.names) if name not in dict(variables.velocities)]
        for line, kind in kinds.items():
            equations = [variables.names.index(line.name)] if line.kind == "rate" else moved
            # Rates differ only in their equation, and so share their catalogue and its sums over the data.
            if kind not in catalogues:
                catalogues[kind] = Catalogue(structure, line, equations, self.graph, shapes[kind], source.readings)
            self.sums.append(OpenSum(structure, line, equations, catalogues[kind], excluded))
        self.lent: dict[TermGroup, Part] = {}

    def run(self, advance: Callable[[int], object]) -> None:
        """Fill in the forms of each sum."""
        for own in self.sums:
            own.search(self.source)
            advance(1)
        self.sums = [own for own in self.sums if own.forms]
        for own in self.sums:
            best = own.forms[0].parts
            if any(part.constants is lent.constants for part in best for lent in self.lent.values()):
                continue
            others = [other for other in self.sums if other is not own and other.catalogue is own.catalogue]
            parts = [part for other in others for part in other.forms[0].parts if part.group in own.catalogue.groups]
            if parts:
                lent = own.borrow(parts)
                self.lent |= {part.group: lent[part.group] for part in own.forms[0].parts if part.group in lent}

    @property
    def best(self) -> list[Form]:
        """The best form of each sum."""
        return [own.forms[0] for own in self.sums]

    @property
    def is_explained(self) -> bool:
        """Whether the best forms leave only noise."""
        return all(form.problem.rows.is_noise(form.misfit) for form in self.best)

    @property
    def prices(self) -> dict[Candidate, float]:
        """The price of each of the structure's own candidates in the sums."""
        return {term: price for own in self.sums for term, price in own.prices.items()}
