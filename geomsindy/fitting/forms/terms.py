"""Terms that share constants, and their columns in a problem's rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.forms.rows import Rows
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.interpreter import Interpreter

# A term's field: the node of each nonzero component, by the number of its equation among the rows.
Field = Mapping[int, int]
# The member of a group that stands for all its terms whose coefficients are known.
KNOWN = -1
# The values of a grid are worked out this many at a time, which fit in a processor's cache.
_BATCH_VALUES = 1 << 15
_SCAN_VALUES = 1 << 21

# For each equation, the columns that are not zero in it, and a function for their values or their (m, k, grid) sums.
_Program = list[tuple[int, list[int], Interpreter]]
_Sums = list[tuple[int, list[int], Floats]]


@dataclass(eq=False)
class TermGroup:
    """Terms of `graph` that share constants, or plain terms if there are none.

    Attributes
    ----------
    fields, prices
        Of each member whose coefficient is sought.
    inputs
        Which of the graph's symbols the p constants are. The rows' arguments are the first symbols.
    starts
        (grid, p) values from which a search for the constants may begin.
    low, high
        (p,) bounds.
    price
        What the constants and the kind of term add to the price of a model, once for all members.
    known
        The sum of the terms with known coefficients. A group that has one is in every model.
    repeats
        Whether a model may hold the group more than once, with other constants.
    """

    graph: Graph
    fields: Sequence[Field]
    prices: Floats
    inputs: Sequence[int] = ()
    starts: Floats = field(default_factory=lambda: np.zeros((1, 0)))
    low: Floats = field(default_factory=lambda: np.zeros(0))
    high: Floats = field(default_factory=lambda: np.zeros(0))
    price: float = 0.0
    known: Field | None = None
    repeats: bool = False

    def __post_init__(self) -> None:
        self._programs: dict[tuple[tuple[int, ...], bool], _Program] = {}
        self._grid_sums: tuple[Any, _Sums] | None = None

    @cached_property
    def widths(self) -> Floats:
        """For each constant, a change that is never too far to try."""
        return np.median(np.abs(self.starts), axis=0) / 2 + np.ptp(self.starts, axis=0) / 100

    def columns(self, rows: Rows, members: tuple[int, ...], constants: Floats, slopes: bool = True) -> Floats:
        """The column of each of `members`, then with `slopes` each one's derivative by each constant, as rows."""
        count = len(members) * (1 + slopes * len(constants))
        columns, inputs = np.zeros((count, len(rows.target))), self._inputs(rows, rows.arguments, constants)
        for equation, places, interpreter in self._program(members, slopes):
            values = np.empty((rows.samples, len(places)))
            for place, value in enumerate(interpreter(inputs)):
                values[:, place] = value
            columns[places, rows.span(equation)] = rows.whitened(equation, rows.summed(values))
        return columns

    def grid_columns(self, rows: Rows) -> Floats:
        """The (members, grid, rows) columns at each of `starts`. Rows that differ only in their noise share sums."""
        if self._grid_sums is None or self._grid_sums[0] is not rows.arguments:
            program = self._program(tuple(range(len(self.fields))), False)
            self._grid_sums = (rows.arguments, self._sums(rows, program, self.starts))
        return _whitened(rows, self._grid_sums[1], len(self.fields), len(self.starts))

    def scan(self, rows: Rows, members: tuple[int, ...], grid: Floats, held: int) -> Iterator[Floats]:
        """In batches, the (grid, columns, rows) `columns` at each row of `grid`, less the slopes by constant `held`."""
        size = grid.shape[1]
        kept = [*range(len(members)), *(len(members) + i for i in range(len(members) * size) if i % size != held)]
        batch = max(_SCAN_VALUES // (len(rows.target) * len(kept)), 1)
        for first in range(0, len(grid), batch):
            sums = self._sums(rows, self._program(members, True), own := grid[first : first + batch])
            yield _whitened(rows, sums, len(members) * (1 + size), len(own))[kept].transpose(1, 0, 2)

    def is_linear_in(self, place: int) -> bool:
        """Whether the graph's symbol at `place` is only a factor of known terms, and so has one best value."""
        if any(place in self.graph.inputs_of(own.values()) for own in self.fields):
            return False
        nodes = [node for node in (self.known or {}).values() if place in self.graph.inputs_of([node])]
        slopes = [self.graph.gradient(node).get(place) for node in nodes]
        used = self.graph.inputs_of(slope for slope in slopes if slope is not None)
        return None not in slopes and place not in used and not any(self.graph.symbols[i].is_Dummy for i in used)

    def _sums(self, rows: Rows, program: _Program, grid: Floats) -> _Sums:
        arguments, found = [np.reshape(argument, (-1, 1)) for argument in rows.arguments], []
        batch = max(_BATCH_VALUES // rows.samples, 1)
        for equation, places, interpreter in program:
            sums = np.empty((len(rows.whiteners[0]), len(places), len(grid)))
            for first in range(0, len(grid), batch):
                own = grid[first : first + batch]
                for place, value in enumerate(interpreter(self._inputs(rows, arguments, own.T))):
                    sums[:, place, first : first + batch] = rows.summed(value + np.zeros((rows.samples, 1)))
            found.append((equation, places, sums))
        return found

    def _inputs(self, rows: Rows, arguments: list[Any], constants: Floats) -> list[Any]:
        inputs = arguments + [None] * (len(self.graph.symbols) - len(arguments))
        for place, value in zip(self.inputs, constants, strict=True):
            inputs[place] = value
        return rows.delay(inputs) if rows.delay else inputs

    def _program(self, members: tuple[int, ...], slopes: bool) -> _Program:
        if (members, slopes) not in self._programs:
            fields = [self.fields[member] if member != KNOWN else self.known or {} for member in members]
            for own in fields.copy() if slopes and self.inputs else ():
                gradients = {equation: self.graph.gradient(node) for equation, node in own.items()}
                fields += [{e: slope[i] for e, slope in gradients.items() if i in slope} for i in self.inputs]
            program = []
            for equation in sorted({equation for own in fields for equation in own}):
                places = [place for place, own in enumerate(fields) if equation in own]
                program.append((equation, places, Interpreter(self.graph, [fields[p][equation] for p in places])))
            self._programs[members, slopes] = program
        return self._programs[members, slopes]


def weighted_sum(graph: Graph, fields: Iterable[tuple[float, Field]]) -> Field:
    """The sum of some `fields`, each times its number."""
    summands: dict[int, list[int]] = {}
    for weight, own in fields:
        for equation, node in own.items():
            summands.setdefault(equation, []).append(graph.scale(weight, node))
    return {equation: graph.sum(nodes) for equation, nodes in summands.items()}


def _whitened(rows: Rows, sums: _Sums, count: int, points: int) -> Floats:
    columns = np.zeros((count, points, len(rows.target)))
    for equation, places, own in sums:
        whitened = rows.whitened(equation, own.reshape(len(own), -1))
        columns[places, :, rows.span(equation)] = whitened.reshape(len(places), points, len(own))
    return columns
