"""Action-angle coordinates from the trained encoder, with the frequencies of the formula."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sympy import Dummy

from geomsindy.arrays import Floats, Indices
from geomsindy.busynet.coordinates import Coordinates, Encoded
from geomsindy.busynet.encoder import Encoder
from geomsindy.busynet.formula import Formula
from geomsindy.busynet.nodes import Node, input_nodes, wrapped
from geomsindy.jit import compile_evaluator
from geomsindy.symbolic.graph import Graph


@dataclass(frozen=True, eq=False)
class Network(Coordinates):
    """An `encoder`, the `formula` for H, and the positions that are `angles`."""

    encoder: Encoder
    formula: Formula
    angles: tuple[int, ...]

    name: ClassVar[str] = "network"
    compiles: ClassVar[bool] = True

    def encode(self, states: Floats) -> Encoded:
        return Encoded(*self.encoder.encode(self._centred(states)), np.zeros(states.shape[1], np.intp))

    def decode(self, actions: Floats, angles: Floats, chart: int) -> Floats:
        return self.encoder.decode(actions, angles)

    def frequencies(self, actions: Floats, chart: int) -> Floats:
        return self._head(actions / self.encoder.frame.action)[1:]

    def energy(self, states: Any) -> Any:
        actions = self.encoder.scaled_actions(self._centred(states))
        if states.dtype == object:
            return np.array([self._energy_node([row[0] for row in actions])])
        return self._head(np.array(actions))[0]

    def advance(self, states: Floats, times: Floats) -> Floats:
        whole_turns = states - self._centred(states)
        return super().advance(states, times) + whole_turns[:, :, None]

    def locate(self, states: Floats) -> tuple[Floats, Indices]:
        return self._compiled_actions(states) * self.encoder.frame.action, np.zeros(states.shape[1], np.intp)

    def _centred(self, states: Any) -> Any:
        """`states` with each librating angle within half a turn of its centre."""
        frame, states = self.encoder.frame, states.copy()
        for angle in self.angles:
            if frame.librating[angle]:
                states[angle] = wrapped(states[angle], frame.centre[angle])
        return states

    def _energy_node(self, scaled_actions: list[Node]) -> Node:
        graph, symbols = scaled_actions[0].graph, [action.symbol() for action in scaled_actions]
        return Node(graph, graph.sum(map(graph.node, self.formula.numeric(symbols, self.encoder.frame.action))))

    @cached_property
    def _head(self) -> Callable[[Floats], Floats]:
        """From (n, N) scaled actions to H and the n rows of ∂H/∂I."""
        degrees, unit = len(self.encoder.frame.kinds), self.encoder.frame.action
        graph = Graph([Dummy() for _ in range(degrees)])
        energy = self._energy_node(list(input_nodes(graph, degrees)[:, 0])).index
        slopes = graph.gradient(energy)
        rates = [graph.scale(1 / unit, slopes.get(pair, graph.zero)) for pair in range(degrees)]
        return compile_evaluator(graph, [energy, *rates])

    @cached_property
    def _compiled_actions(self) -> Callable[[Floats], Floats]:
        graph = Graph([Dummy() for _ in self.encoder.frame.scales])
        actions = self.encoder.scaled_actions(self._centred(input_nodes(graph, len(graph.symbols))))
        return compile_evaluator(graph, [row[0].index for row in actions])
