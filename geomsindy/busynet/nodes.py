"""Nodes of an expression graph that NumPy code can compute with, so that one definition is evaluated and compiled.

As SymPy trees, a network's layers or a recurrence would grow exponentially.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Dummy, Expr

from geomsindy.symbolic.graph import Graph


@dataclass(frozen=True)
class Node:
    """A node with arithmetic, and with the methods that NumPy's functions call on objects."""

    graph: Graph
    index: int

    def symbol(self) -> Expr:
        return self.graph.define(Dummy(), self.index)

    def _call(self, function: Any, *others: Any) -> "Node":
        return Node(self.graph, self.graph.node(function(self.symbol(), *others, evaluate=False)))

    def _index_of(self, other: Any) -> int:
        return other.index if isinstance(other, Node) else self.graph.constant(float(other))

    def __add__(self, other: Any) -> "Node":
        return Node(self.graph, self.graph.sum([self.index, self._index_of(other)]))

    def __mul__(self, other: Any) -> "Node":
        return Node(self.graph, self.graph.multiply(self.index, self._index_of(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> "Node":
        return self + other * -1.0

    def __truediv__(self, other: Any) -> "Node":
        return self * other**-1.0

    def __pow__(self, power: float) -> "Node":
        return self._call(sympy.Pow, sympy.Float(power))

    def tanh(self) -> "Node":
        return self._call(sympy.tanh)

    def sin(self) -> "Node":
        return self._call(sympy.sin)

    def cos(self) -> "Node":
        return self._call(sympy.cos)

    def log(self) -> "Node":
        return self._call(sympy.log)

    def arctan2(self, other: "Node") -> "Node":
        return self._call(sympy.atan2, other.symbol())


def input_nodes(graph: Graph, count: int) -> Any:
    """The first `count` inputs of `graph`, as one column of states."""
    return np.array([[Node(graph, index)] for index in range(count)])


def field_nodes(graph: Graph, energy: Node, rates: np.ndarray) -> list[int]:
    """The nodes of J∇`energy`, with the equations of each pair (q, p) multiplied by its one of `rates`."""
    slopes, degrees = graph.gradient(energy.index), len(rates)
    return [
        graph.scale(sign * rates[pair], slopes.get(partner + pair, graph.zero))
        for sign, partner in ((1, degrees), (-1, 0))
        for pair in range(degrees)
    ]


def wrapped(angle: Any, centre: Any) -> Any:
    """`angle`, of numbers or nodes, within half a turn of `centre`."""
    if angle.dtype == object:
        return np.arctan2(np.sin(angle - centre), np.cos(angle - centre)) + centre
    return angle - 2 * np.pi * np.rint((angle - centre) / (2 * np.pi))
