"""The constants that a user named, and the terms that go with them, by equation error."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.forms.dictionary import Dictionary
from geomsindy.fitting.forms.projection import Form, Part, Problem
from geomsindy.fitting.forms.ranges import Scan, constant_scans
from geomsindy.fitting.forms.rows import Rows
from geomsindy.fitting.forms.scanning import rescan
from geomsindy.fitting.forms.search import Effort, Search
from geomsindy.fitting.forms.terms import KNOWN, TermGroup, weighted_sum
from geomsindy.regression.selection import column_costs

_EFFORT = Effort(beam=2, width=6, wide=12, evaluations=1500)
# The grid of a group's constants, times its terms, has at most this many points.
_MOST_STARTS = 4000
_FINAL_TOLERANCE = 1e-6

RowsOf = Callable[[Sequence[int]], Rows]


class Block(NamedTuple):
    """Some `equations` that hold constants, their terms, and the free candidates that are each group's `members`."""

    equations: list[int]
    plain: TermGroup
    groups: list[TermGroup]
    members: dict[TermGroup, list[int]]


class NamedSearch:
    """The search in `family` for the `constants`, of which all runs share one value here.

    `arguments` has a value for each symbol of the family's graph, and `rate_scale` the size of each rate.
    There are so many `windows` on the data, whose runs last about a `duration`.
    """

    def __init__(
        self,
        family: ModelFamily,
        constants: Constants,
        arguments: list[Any],
        rate_scale: Floats,
        windows: int,
        duration: float,
    ) -> None:
        readings = len(arguments[0]) * family.dimension
        # The search adds nodes, and other fits share the family's graph.
        self.family, self.constants, self._graph = family, constants, (graph := family.graph.copy())
        # The place among the graph's symbols of each constant that is sought, and its first number in `constants`.
        places = len(graph.symbols) - len(constants.names) + constants.varying
        self._numbers = dict(
            zip(places.tolist(), constants.owner.searchsorted(constants.varying).tolist(), strict=True)
        )
        self._fields: list[dict[int, int]] = [{} for _ in family.candidates]
        for row, candidate, node, scale in zip(*(array.tolist() for array in family.entries), strict=True):
            self._fields[candidate][row] = graph.scale(scale, node)
        self._held = [sorted(graph.inputs_of(own.values()) & self._numbers.keys()) for own in self._fields]
        sizes = np.append(np.full(family.size, np.nan), 1 / np.abs(family.fixed_values))
        terms = [
            (candidate.term, size * rate_scale[min(own, default=0)] if candidate.line.kind != "energy" else np.nan)
            for candidate, size, own, held in zip(family.candidates, sizes, self._fields, self._held, strict=True)
            if held
        ]
        scans = constant_scans(graph.symbols, arguments, constants, terms, windows, duration)
        self.scans = dict(zip(self._numbers, scans, strict=True))
        self.blocks = [self._block(*each, readings) for each in self._tied_candidates()]

    def search(self, rows_of: RowsOf) -> list[Form | None]:
        """The best model of each block, on the rows that `rows_of` gives for some equations."""
        return [self._search(Problem(rows_of(block.equations), block.plain), block.groups) for block in self.blocks]

    def refine(self, parameters: Parameters, rows_of: RowsOf) -> list[Form | None]:
        """The terms of `parameters` in each block, with their constants at the nearest minimum."""
        forms = []
        for equations, plain, groups, members in self.blocks:
            chosen = {group: np.flatnonzero(parameters.support[own]).tolist() for group, own in members.items()}
            parts = [
                Part(group, own, parameters.constants[[self._numbers[place] for place in group.inputs]])
                for group in groups
                if (own := (KNOWN,) * (group.known is not None) + tuple(chosen[group]))
            ]
            problem = Problem(rows_of(equations), plain, chosen[plain])
            form = problem.form(chosen[plain], parts)
            forms.append(form and problem.refine(form, tolerance=_FINAL_TOLERANCE))
        return forms

    def numbers(self, block: Block, form: Form) -> list[int]:
        """For each column of the Jacobian of `form`, its place among the free candidates and then the constants."""
        terms = [block.members[block.plain][term] for term in form.plain]
        terms += [block.members[part.group][member] for part in form.parts for member in part.sought]
        return terms + [self.family.size + self._numbers[place] for part in form.parts for place in part.group.inputs]

    def parameters(self, forms: list[Form | None], others: Parameters | None = None) -> Parameters:
        """The `forms` of the blocks as one model. What they leave open is as in `others`, or has no terms."""
        size, owner = self.family.size, self.constants.owner
        values = np.zeros(size + len(owner)) if others is None else np.append(others.coefficients, others.constants)
        if others is None:
            values[[size + number for number in self._numbers.values()]] = [s.typical for s in self.scans.values()]
        for block, form in zip(self.blocks, forms, strict=True):
            if form is not None:
                values[self.numbers(block, form)] = np.append(form.coefficients, form.constants)
        return Parameters(values[:size], values[:size] != 0, values[size + owner.searchsorted(owner)])

    def _search(self, problem: Problem, groups: list[TermGroup]) -> Form | None:
        search, plain = Search(Dictionary(problem, groups), _EFFORT), range(len(problem.prices))
        whole = [Part(g, (KNOWN,) * (g.known is not None) + tuple(range(len(g.fields))), g.starts[0]) for g in groups]
        known = [part._replace(members=(KNOWN,)) for part in whole if part.group.known is not None]
        starts = (search.start((), known) for known in [known, *_other_starts(known)])
        if (base := next(filter(None, starts), None)) is None:
            return None
        for terms, parts in (((), known), (plain, whole)) if self.family.size else [((), known)]:
            if full := problem.form(terms, parts):
                full = search.keep(rescan(full, self.scans))
                base = min(base, full, key=lambda form: form.criterion) if parts is known else base
                search.prune(full)
        if not self.family.size:
            return search.best
        search.start_sparse(plain, base)
        search.start_full(plain, base)
        for _ in range(2):
            search.explore()
            before = search.best
            if search.keep(rescan(before, self.scans)).criterion > before.criterion - 1:
                break
        return search.best

    def _tied_candidates(self) -> list[tuple[list[int], list[int]]]:
        """The equations and candidates of each part of the problem that holds constants and is tied to no other."""
        if not any(self._held):
            return []
        labels = _components([[*own, *held] for own, held in zip(self._fields, self._held, strict=True)])
        blocks = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels[list(map(bool, self._held))])]
        return [(sorted({e for c in own for e in self._fields[c]}), own) for own in blocks]

    def _block(self, equations: list[int], candidates: list[int], readings: int) -> Block:
        family, graph, places = self.family, self._graph, {row: i for i, row in enumerate(equations)}
        costs, members = column_costs(readings, family.operations), {}

        def group_of(own: list[int]) -> TermGroup:
            free, inputs = [c for c in own if c < family.size], sorted({i for c in own for i in self._held[c]})
            fields = [{places[row]: node for row, node in self._fields[c].items()} for c in own]
            values = family.fixed_values[[c - family.size for c in own[len(free) :]]].tolist()
            numbers = [self._numbers[place] for place in inputs]
            scans = [self.scans[place] for place in inputs]
            group = TermGroup(
                graph,
                fields[: len(free)],
                costs[free],
                inputs,
                _starts(scans, _MOST_STARTS // max(len(free), 1)),
                self.constants.low[numbers],
                self.constants.high[numbers],
                # A user who names a constant expects its term, which is therefore no dearer than a plain one.
                sum(2 * math.log(len(scan.values)) for scan in scans if scan.dense),
                weighted_sum(graph, zip(values, fields[len(free) :], strict=True)) or None,
            )
            members[group] = free
            return group

        plain = [c for c in candidates if c < family.size and not self._held[c]]
        others = [c for c in candidates if c >= family.size or self._held[c]]
        labels = _components([self._held[c] or [0] for c in others])
        groups = [group_of([c for c, own in zip(others, labels, strict=True) if own == i]) for i in np.unique(labels)]
        return Block(equations, group_of(plain), groups, members)


def _components(links: list[list[int]]) -> Indices:
    """A label for each list, which is the same for lists that share a number, directly or through others."""
    owners, shared = np.array([(i, len(links) + n) for i, own in enumerate(links) for n in own]).T
    graph = coo_array((np.ones(len(owners)), (owners, shared)), (shared.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][: len(links)]


def _starts(scans: list[Scan], most: int) -> Floats:
    """The typical values, and then all combinations of the `scans`, or `most` of them at random."""
    if math.prod(len(scan.values) for scan in scans) <= most:
        return np.array(list(itertools.product(*(scan.values for scan in scans))), dtype=float)
    random = np.random.default_rng(0)
    draws = np.column_stack([random.permutation(np.resize(scan.values, most)) for scan in scans])
    return np.vstack([[scan.typical for scan in scans], draws])


def _other_starts(parts: list[Part], count: int = 30) -> list[list[Part]]:
    """Values to fall back on, if the terms are not finite at the first."""
    random = np.random.default_rng(0)
    return [[part._replace(constants=random.choice(part.group.starts)) for part in parts] for _ in range(count)]
