"""Search for the form of one sum of a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.family import term_complexity
from geomsindy.fitting.forms.catalogue import Catalogue, Term
from geomsindy.fitting.forms.dictionary import Dictionary
from geomsindy.fitting.forms.projection import Form, Part, Problem
from geomsindy.fitting.forms.rows import Rows
from geomsindy.fitting.forms.search import Effort, Search
from geomsindy.fitting.forms.terms import KNOWN, TermGroup, weighted_sum
from geomsindy.structures import Candidate, Line, Structure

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
        fields = [catalogue.field(own, equations) for own in free]
        prices = {term.monomial: price for term, _, price in catalogue.monomials}
        # What the user fixed, or fixed at zero, is not sought again.
        taken = [*fields, *(catalogue.field(own, equations) for own in excluded if belongs(own))]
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
        whole = weighted_sum(graph, [(value, catalogue.field(own, equations)) for own, value in known.items()])
        self._known = [Part(TermGroup(graph, (), np.zeros(0), known=whole), (KNOWN,), np.zeros(0))] if whole else []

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
        if base and groups is None:
            for stop in (self._given, self._simple):
                search.start_sparse(range(stop), base)
        return search

    def _search_widely(self, search: Search) -> Search:
        base, lowest = search.start((), self._known), 2 if self.line.kind == "energy" else 1
        assert base is not None
        levels = [[i for i, own in enumerate(self._degrees) if own <= degree] for degree in range(lowest, lowest + 3)]
        # A lattice would otherwise be found one term at a time, which takes several times as long.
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
        lent = {_held_at(part.group, part.constants): part for part in parts}
        search = self._begin(self.forms[0].problem.rows, list(lent), _SECOND._replace(beam=2), self.forms[:3])
        search.explore(nearby=True)
        if any(part.group in lent for part in search.best.parts) and search.best.criterion < self.forms[0].criterion:
            self.forms = sorted([search.best, *self.forms], key=lambda form: form.criterion)
        return lent


def _held_at(group: TermGroup, constants: Floats) -> TermGroup:
    return replace(group, starts=constants[None], low=constants, high=constants, price=_BORROWED_PRICE, repeats=False)
