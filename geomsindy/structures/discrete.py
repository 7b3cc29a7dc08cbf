"""Maps, as the fields whose one Euler step of unit length takes each sample to the next."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sympy import Integer, Symbol

from geomsindy.arrays import Floats
from geomsindy.bases import AbstractBasis
from geomsindy.structures.base import Candidate, Line, Structure, Table, require_solvable
from geomsindy.structures.variables import Variables
from geomsindy.symbolic.graph import Graph

# Takes each state off its own next value, and hands it on to the state that lags it.
_SHIFT = Candidate(Integer(1), Line("shift", ""))


def lagged_names(names: Sequence[str], lags: int) -> tuple[str, ...]:
    """`names`, then those of their values one sample before, as in ``x_1``, and so on."""
    return tuple(f"{name}_{lag}" if lag else name for lag in range(lags) for name in names)


class MapStructure(Structure):
    """A sum for the next value of each measured variable. The states are those variables, and then their lags."""

    def __init__(
        self, variables: Variables, basis: AbstractBasis | Mapping[Any, AbstractBasis], fixed: Mapping[Any, float]
    ) -> None:
        self._measured = Variables(tuple(variables.measured))
        names = self._measured.names
        if isinstance(basis, Mapping):
            bases = {self._measured.equation_named(key, "The dict of bases"): own for key, own in basis.items()}
        else:
            bases = dict.fromkeys(names, basis)
        if missing := [name for name in names if name not in bases]:
            raise ValueError(f"The dict of bases has none for {missing}. Give a basis for every variable's equation.")
        self._terms = {name: variables.terms_of(bases[name]) for name in names}
        require_solvable(max(map(len, self._terms.values())) - len(fixed))
        rows = tuple(dict.fromkeys(term for own in self._terms.values() for term in own))
        super().__init__(variables, [Table(rows, tuple(Line("next", name) for name in names))])
        offered = {name: set(own) for name, own in self._terms.items()}
        known = {self.candidate_named(key, "fixed"): value for key, value in fixed.items()}
        self.offer([cell for cell in self.tables[0].cells() if cell.term in offered[cell.line.name]], known)
        self.fixed[_SHIFT] = 1.0

    def candidate_named(self, key: Any, label: str) -> Candidate:
        name = self._measured.equation_named(key[0], label)
        return Candidate(self.variables.term_named(self._terms[name], key[1]), Line("next", name))

    def field(self, graph: Graph, candidate: Candidate) -> Iterable[tuple[int, int]]:
        if candidate != _SHIFT:
            return super().field(graph, candidate)
        states, count = list(map(Symbol, self.variables.names)), len(self._measured.names)
        return [(row, graph.node((states[row - count] if row >= count else 0) - x)) for row, x in enumerate(states)]

    def arrays(self, values: Floats) -> list[Floats]:
        return super().arrays(values[: len(self._cells)])
