"""Numbers that depend on a model's named constants, and so are known only when its code runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.symbolic.interpreter import Interpreter

if TYPE_CHECKING:
    from geomsindy.symbolic.graph import Graph


@dataclass(frozen=True)
class Deferred:
    """A `node` of the `graph` over the constants. It combines like a float, so such factors merge as numbers do."""

    graph: "Graph"
    node: int

    def __mul__(self, other: "Number") -> "Number":
        return number_at(self.graph, self.graph.multiply(self.node, self._node_of(other)))

    def __add__(self, other: "Number") -> "Number":
        return number_at(self.graph, self.graph.sum([self.node, self._node_of(other)]))

    def __rtruediv__(self, other: float) -> "Number":
        return number_at(self.graph, self.graph.scale(other, self.graph.reciprocal(self.node)))

    def __abs__(self) -> "Number":
        return number_at(self.graph, self.graph.absolute(self.node))

    __rmul__, __radd__ = __mul__, __add__

    def _node_of(self, other: "Number") -> int:
        return other.node if isinstance(other, Deferred) else self.graph.constant(other)


Number: TypeAlias = float | Deferred


def number_at(graph: "Graph", node: int) -> Number:
    """A node of the graph over the constants, as a float if it depends on none."""
    factor, rest = graph.unscaled(node)
    return factor if rest == graph.one else Deferred(graph, node)


def deferred_table(graph: "Graph", constants: Sequence[float]) -> Floats:
    """The value of every node of the graph over the constants. Compiled code reads it by ``Deferred.node``."""
    with np.errstate(all="ignore"):
        return np.array(Interpreter(graph, range(len(graph.operations)))(list(np.array(constants))), dtype=np.float64)
