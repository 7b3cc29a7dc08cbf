"""Evaluate graph nodes with NumPy. It costs no compile, which suits expressions that are tried a few times only."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from geomsindy.symbolic.graph import Graph

_SPELLINGS: dict[str, Callable[..., Any]] = {
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "above": lambda a, b: 1.0 * (a > b),
    "mul_or_zero": lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b),
}


class Interpreter:
    """A function from a value for each of a graph's symbols to the value of each of `nodes`. Arrays broadcast."""

    def __init__(self, graph: "Graph", nodes: Sequence[int]) -> None:
        program, table = graph.program(nodes)
        self._outputs = program.outputs
        self._blank: list[Any] = [table[at[0]] if name == "constant" else None for name, at in program.operations]
        self._reads = [(place, at[0]) for place, (name, at) in enumerate(program.operations) if name == "input"]
        self._steps = [
            (place, _SPELLINGS.get(name) or getattr(np, name), at[0], at[1] if len(at) > 1 else None)
            for place, (name, at) in enumerate(program.operations)
            if name not in ("input", "constant")
        ]

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        values = self._blank.copy()
        for place, index in self._reads:
            values[place] = inputs[index]
        for place, function, first, second in self._steps:
            values[place] = function(values[first]) if second is None else function(values[first], values[second])
        return [values[place] for place in self._outputs]
