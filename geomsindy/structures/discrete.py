"""Maps, as the fields whose one Euler step of unit length takes each sample to the next."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sympy import Integer, Symbol

from geomsindy.arrays import Floats
from geomsindy.bases import AbstractBasis
from geomsindy.structures.base import Candidate, Line
from geomsindy.structures.general import GeneralStructure
from geomsindy.structures.variables import Variables
from geomsindy.symbolic.graph import Graph

# Takes each state off its own next value, and hands it on to the state that lags it.
_SHIFT = Candidate(Integer(1), Line("shift", ""))


def lagged_names(names: Sequence[str], lags: int) -> tuple[str, ...]:
    """`names`, then those of their values one sample before, as in ``x_1``, and so on."""
    return tuple(f"{name}_{lag}" if lag else name for lag in range(lags) for name in names)


class MapStructure(GeneralStructure):
    """A sum for the next value of each measured variable. The states are those variables, and then their lags."""

    kind = "next"

    def __init__(
        self, variables: Variables, basis: AbstractBasis | Mapping[Any, AbstractBasis], fixed: Mapping[Any, float]
    ) -> None:
        super().__init__(variables, basis, fixed, Variables(tuple(variables.measured)))
        self.fixed[_SHIFT] = 1.0

    def field(self, graph: Graph, candidate: Candidate) -> Iterable[tuple[int, int]]:
        if candidate != _SHIFT:
            return super().field(graph, candidate)
        states, count = list(map(Symbol, self.variables.names)), len(self._equations.names)
        return [(row, graph.node((states[row - count] if row >= count else 0) - x)) for row, x in enumerate(states)]

    def arrays(self, values: Floats) -> list[Floats]:
        return super().arrays(values[: len(self._cells)])
