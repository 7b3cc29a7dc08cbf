"""Numbers that depend on a model's named constants, and so are known only when its code runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from geomsindy.arrays import Floats

if TYPE_CHECKING:
    from geomsindy.symbolic.graph import Graph

_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log", "sqrt")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "reciprocal": np.reciprocal,
    "abs": np.abs,
    "sign": np.sign,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "mul_or_zero": lambda a, b: a * b if a and b else 0.0,
}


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
    values: list[Any] = []
    with np.errstate(all="ignore"):
        for node, (name, arguments) in enumerate(graph.operations):
            if name in _OPERATIONS:
                values.append(_OPERATIONS[name](*(values[argument] for argument in arguments)))
            else:
                values.append(float(constants[node]) if name == "input" else graph.unscaled(node)[0])
    return np.array(values)
