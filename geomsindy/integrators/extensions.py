"""Fields with further states that are carried along a model's own."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from sympy import Expr

from geomsindy.integrators.field import VectorField
from geomsindy.symbolic.graph import Graph


def with_tangent(field: VectorField) -> VectorField:
    """The field of the state, and then of a small displacement from it."""
    return _with_tangent(field.unbound).bound(field.constant_values)


def with_quantity(field: VectorField, quantity: Expr) -> VectorField:
    """The field of the state, and then of a `quantity` that depends on the state and the time."""
    return _with_quantity(field.unbound, quantity).bound(field.constant_values)


@lru_cache(maxsize=16)
def _with_tangent(field: VectorField) -> VectorField:
    def rates(graph: Graph, own: list[int]) -> list[int]:
        return [_along(graph, rate, {j: len(own) + j for j in range(len(own))}) for rate in own]

    return _extended(field, [f"a displacement of {name}" for name in field.names], rates)


@lru_cache(maxsize=16)
def _with_quantity(field: VectorField, quantity: Expr) -> VectorField:
    def rates(graph: Graph, own: list[int]) -> list[int]:
        return [_along(graph, graph.node(quantity), dict(enumerate(own)) | {len(graph.symbols) - 1: graph.one})]

    return _extended(field, [f"the value of {quantity}"], rates)


def _along(graph: Graph, node: int, direction: dict[int, int]) -> int:
    """The derivative of `node` along a `direction`, which has a node for some of the inputs."""
    return graph.sum(graph.multiply(slope, direction[j]) for j, slope in graph.gradient(node).items() if j in direction)


def _extended(field: VectorField, names: Sequence[str], rates: Callable[[Graph, list[int]], list[int]]) -> VectorField:
    def source(graph: Graph) -> list[int]:
        own = field.nodes_in(graph)
        return own + rates(graph, own)

    return VectorField((*field.names, *names), field.inputs, source, field.constant_names)
