"""Terms that share constants, and their columns in a problem's rows."""

from collections.abc import Mapping, Sequence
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
_BATCH_VALUES = 1 << 16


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
        self._programs: dict[tuple[tuple[int, ...], bool], list[tuple[int, list[int], Interpreter]]] = {}
        self._grid_sums: tuple[Any, list[tuple[int, list[int], Floats]]] | None = None

    @cached_property
    def widths(self) -> Floats:
        """For each constant, a change that is never too far to try."""
        return np.median(np.abs(self.starts), axis=0) / 2 + np.ptp(self.starts, axis=0) / 100

    def columns(self, rows: Rows, members: tuple[int, ...], constants: Floats, slopes: bool = True) -> Floats:
        """The column of each of `members`, then with `slopes` each one's derivative by each constant, as rows."""
        count = len(members) * (1 + slopes * len(constants))
        columns, inputs = np.zeros((count, len(rows.target))), self._inputs(rows.arguments, constants)
        for equation, places, interpreter in self._program(members, slopes):
            values = np.empty((rows.samples, len(places)))
            for place, value in enumerate(interpreter(inputs)):
                values[:, place] = value
            sums = rows.summed(values)
            if not np.isfinite(sums.sum()):
                # A slope such as xⁿ ln x is undefined where its limit is zero.
                sums = rows.summed(np.where(np.isnan(values) & (np.array(places) >= len(members)), 0.0, values))
            columns[places, rows.span(equation)] = rows.whitened(equation, sums)
        return columns

    def grid_columns(self, rows: Rows) -> Floats:
        """The (members, grid, rows) columns at each of `starts`."""
        if self._grid_sums is None or self._grid_sums[0] is not rows.arguments:
            self._grid_sums = (rows.arguments, self._sum_grid(rows))
        columns = np.zeros((len(self.fields), len(self.starts), len(rows.target)))
        for equation, places, sums in self._grid_sums[1]:
            whitened = rows.whitened(equation, sums.reshape(len(sums), -1))
            columns[places, :, rows.span(equation)] = whitened.reshape(len(places), len(self.starts), -1)
        return columns

    def _sum_grid(self, rows: Rows) -> list[tuple[int, list[int], Floats]]:
        """The (m, members, grid) sums in each equation. Problems that differ only in their whiteners share them."""
        arguments, found = [np.reshape(argument, (-1, 1)) for argument in rows.arguments], []
        batch = max(_BATCH_VALUES // rows.samples, 1)
        for equation, places, interpreter in self._program(tuple(range(len(self.fields))), False):
            sums = np.empty((len(rows.whiteners[0]), len(places), len(self.starts)))
            for first in range(0, len(self.starts), batch):
                starts = self.starts[first : first + batch]
                for place, value in enumerate(interpreter(self._inputs(arguments, starts.T))):
                    full = np.broadcast_to(value, (rows.samples, len(starts)))
                    sums[:, place, first : first + batch] = rows.summed(np.ascontiguousarray(full))
            found.append((equation, places, sums))
        return found

    def _inputs(self, arguments: list[Any], constants: Floats) -> list[Any]:
        inputs = arguments + [None] * (len(self.graph.symbols) - len(arguments))
        for place, value in zip(self.inputs, constants, strict=True):
            inputs[place] = value
        return inputs

    def _program(self, members: tuple[int, ...], slopes: bool) -> list[tuple[int, list[int], Interpreter]]:
        """For each equation, the columns that are not zero in it, and a function for their values."""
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
