"""The learnt vector field as an expression graph, which the integrators compile.

As SymPy trees the encoder's layers would grow exponentially. Instead the encoder's own code runs on arrays of nodes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Dummy, Expr

from geomsindy.busynet.encoder import Encoder
from geomsindy.busynet.formula import Formula
from geomsindy.symbolic.graph import Graph


@dataclass(frozen=True)
class _Node:
    """A node that NumPy can compute with, in arrays of objects."""

    graph: Graph
    index: int

    def symbol(self) -> Expr:
        return self.graph.define(Dummy(), self.index)

    def _call(self, function: Any) -> "_Node":
        return _Node(self.graph, self.graph.node(function(self.symbol(), evaluate=False)))

    def _index_of(self, other: Any) -> int:
        return other.index if isinstance(other, _Node) else self.graph.constant(float(other))

    def __add__(self, other: Any) -> "_Node":
        return _Node(self.graph, self.graph.sum([self.index, self._index_of(other)]))

    def __mul__(self, other: Any) -> "_Node":
        return _Node(self.graph, self.graph.multiply(self.index, self._index_of(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> "_Node":
        return self + other * -1.0

    def __truediv__(self, other: float) -> "_Node":
        return self * (1 / other)

    def tanh(self) -> "_Node":
        return self._call(sympy.tanh)

    def sin(self) -> "_Node":
        return self._call(sympy.sin)

    def cos(self) -> "_Node":
        return self._call(sympy.cos)

    def arctan2(self, other: "_Node") -> "_Node":
        return _Node(self.graph, self.graph.node(sympy.atan2(self.symbol(), other.symbol(), evaluate=False)))


def action_nodes(graph: Graph, encoder: Encoder, swinging: list[int], factors: np.ndarray) -> list[Expr]:
    """Symbols that `graph` knows as the scaled actions of its states. See `field_nodes`."""
    states = np.array([[_Node(graph, i) * factor] for i, factor in enumerate(factors)])
    for column in swinging:
        offset = states[column] - encoder.frame.centre[column]
        states[column] = np.arctan2(np.sin(offset), np.cos(offset)) + encoder.frame.centre[column]
    return [row[0].symbol() for row in encoder.scaled_actions(states)]


def field_nodes(
    graph: Graph, encoder: Encoder, formula: Formula, swinging: list[int], factors: np.ndarray, second: float
) -> list[int]:
    """The nodes of J∇H(I(z)) for states and times in the data's units. `graph` also learns the Hamiltonian.

    `swinging` lists the angles that librate. `factors` and `second` turn the states and the time into SI units.
    """
    actions = action_nodes(graph, encoder, swinging, factors)
    parts = {part: graph.node(numeric) for part, numeric in formula.numeric(actions, encoder.frame.action).items()}
    energy = graph.sum(parts.values())
    for expr, node in (parts | {formula.expression: energy}).items():
        graph.define(expr, node)
    slopes, degrees = graph.gradient(energy), len(actions)
    rates = second / (factors[:degrees] * factors[degrees:])
    return [
        graph.scale(sign * rates[pair], slopes.get(partner + pair, graph.zero))
        for sign, partner in ((1, degrees), (-1, 0))
        for pair in range(degrees)
    ]
