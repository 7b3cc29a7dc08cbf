"""From the nodes of a graph back to SymPy."""

import operator
from collections.abc import Callable, Sequence

import sympy
from sympy import Expr

from geomsindy.symbolic.functions import real_abs
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.program import operands

_OPERATIONS: dict[str, Callable[..., Expr]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "pow")},
    "mul_or_zero": operator.mul,
    "reciprocal": lambda u: 1 / u,
    "above": lambda a, b: sympy.Heaviside(a - b),
    "abs": real_abs,
    "min": sympy.Min,
    "max": sympy.Max,
}


def written_size(graph: Graph, nodes: Sequence[int]) -> int:
    """The number of operations in `nodes` once every shared part is written out, as SymPy does."""
    program, _ = graph.program(nodes)
    sizes: list[int] = []
    for operation in program.operations:
        sizes.append(1 + sum(sizes[operand] for operand in operands(operation)))
    return sum(sizes[output] for output in program.outputs)


def expressions_of(graph: Graph, nodes: Sequence[int]) -> list[Expr]:
    """`nodes` in SymPy. The graph must have no named constants: make those inputs."""
    program, numbers = graph.program(nodes)
    values: list[Expr] = []
    for name, arguments in program.operations:
        if name == "input":
            values.append(graph.symbols[arguments[0]])
        elif name == "constant":
            number = float(numbers[arguments[0]])
            values.append(sympy.Rational(number) if (2 * number).is_integer() else sympy.Float(number))
        else:
            values.append((_OPERATIONS.get(name) or getattr(sympy, name))(*(values[u] for u in arguments)))
    return [values[output] for output in program.outputs]
