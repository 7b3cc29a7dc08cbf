"""A model's right-hand side as an expression graph, and the machine code made from it."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from sympy import Dummy, Expr, Symbol

from geomsindy.arrays import Floats
from geomsindy.jit import CompiledKernel, compile_evaluator, compile_function
from geomsindy.symbolic.deferred import Deferred, deferred_table
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.poisson import PoissonMatrix, hamilton_nodes
from geomsindy.threads import COMPILING

Built = TypeVar("Built")
Source: TypeAlias = tuple[Expr, ...] | Callable[[Graph], list[int]]
# As near to zero as a number can be if its cube is not to underflow.
_NEAR_ZERO = 1e-100


class Jacobian(NamedTuple):
    """The compiled nonzero entries of ∂f/∂x, and their (row, column) pairs."""

    function: CompiledKernel
    positions: Any


@dataclass(frozen=True)
class HamiltonField:
    """The source of ż = B ∇H. The graph differentiates H far faster than SymPy, and shares more of the work."""

    energy: Expr
    dimension: int
    poisson: PoissonMatrix | None

    def __call__(self, graph: Graph) -> list[int]:
        rates = hamilton_nodes(graph, graph.node(self.energy), self.dimension, self.poisson)
        return [rates.get(row, graph.zero) for row in range(self.dimension)]


class VectorField:
    """The right-hand side f in the arguments (states, inputs, time). Everything is compiled on first use.

    Attributes
    ----------
    source
        The right-hand sides, or a function that adds them to a graph.
    inputs
        The symbol of each input, or a delayed one. `input_names` lists the inputs that these read.
    constant_names, constant_values
        The named constants. Their values are given by `bound`, and are no part of the machine code.
    graph, nodes
        The node of each component of f.
    cost
        The number of operations in one evaluation.
    """

    def __init__(
        self, names: tuple[str, ...], inputs: tuple[Expr, ...], source: Source, constant_names: tuple[str, ...] = ()
    ) -> None:
        self.names, self.inputs, self.dimension = names, inputs, len(names)
        self.input_names = tuple(dict.fromkeys((u if u.is_Symbol else u.args[0]).name for u in inputs))
        self.source, self.constant_names, self.unbound = source, constant_names, self
        self.constant_values: tuple[float, ...] = ()
        self._deferred = np.empty(0)
        symbols = [*map(Symbol, names), *inputs]
        time = Dummy() if Symbol("t") in symbols else Symbol("t")
        self.graph = graph = Graph([*symbols, time], [Symbol(name) for name in constant_names])
        self.nodes = self.nodes_in(graph)
        self.cost = len(graph.program(self.nodes)[0].operations) + self.dimension
        self.uses_time = len(symbols) in graph.inputs_of(self.nodes)
        self._built: dict[Hashable, Any] = {}

    def nodes_in(self, graph: Graph) -> list[int]:
        """The components of f in a `graph` whose first inputs are the states, and whose last is the time."""
        return list(map(graph.node, self.source)) if isinstance(self.source, tuple) else self.source(graph)

    def bound(self, values: tuple[float, ...]) -> "VectorField":
        """This field at other `values` of its constants. The two share their graph and all that is built from it."""
        field = copy.copy(self)
        field.constant_values, field._deferred = values, np.empty(0)
        return field

    @property
    def deferred(self) -> Floats:
        """The table of numbers that the kernels read. Building one may lengthen it, so ask for it afterwards."""
        graph = self.graph.constants_graph
        if graph is not None and len(self._deferred) < len(graph.operations):
            with COMPILING:
                self._deferred = deferred_table(graph, self.constant_values)
        return self._deferred

    def number(self, expr: Expr) -> float:
        """The value of an expression in the constants."""
        with COMPILING:
            value = self.graph.unscaled(self.graph.node(expr))[0]
        return float(self.deferred[value.node]) if isinstance(value, Deferred) else value

    def built(self, build: Callable[..., Built], *settings: Hashable) -> Built:
        """``build(self, *settings)``, computed once and kept as long as this field."""
        if (build, settings) not in self._built:
            with COMPILING:
                if (build, settings) not in self._built:
                    self._built[build, settings] = build(self, *settings)
        return self._built[build, settings]

    def function(self, width: int) -> CompiledKernel:
        """f, from arguments of shape (states + inputs + 1, width) to values of shape (states, width)."""
        return self.built(_function, width)

    def magnitude(self, width: int, inexact: bool = False) -> CompiledKernel:
        """Like `function`, for the round-off of f over epsilon. `inexact` arguments are followed by their own."""
        return self.built(_magnitude, width, inexact)

    def slopes(self) -> dict[tuple[int, int], int]:
        """The node of each nonzero entry of ∂f/∂x, by row and column."""
        return {
            (row, column): slope
            for row, node in enumerate(self.nodes)
            for column, slope in self.graph.gradient(node).items()
            if column < self.dimension
        }

    def jacobian(self, width: int) -> Jacobian:
        """Like `function`, for an estimate of the nonzero entries of ∂f/∂x."""
        return self.built(_jacobian, width, True)

    def value_at(self, arguments: Floats) -> Floats:
        """f at one contiguous vector of arguments."""
        out = np.empty(self.dimension)
        self.function(1)(arguments, out, self.deferred)
        return out

    def jacobian_at(self, arguments: Floats) -> Floats:
        """The matrix ∂f/∂x at one contiguous vector of arguments, with 0 where it is not finite."""
        return self._matrix_at(self.jacobian(1), arguments)[0]

    def exact_jacobian_at(self, arguments: Floats) -> Floats:
        """Like `jacobian_at`, but infinite where ∂f/∂x is, and NaN where it or f is undefined."""
        exact = self.built(_jacobian, 1, False)
        matrix, values = self._matrix_at(exact, arguments)
        if not np.count_nonzero(np.isnan(values)):
            return matrix
        # The chain rule gives 0 × ∞ for u·sqrt(u² + v²) at rest. A limit that both sides agree on is the derivative.
        for column in np.flatnonzero(np.isnan(matrix).any(axis=0)):
            shift = np.eye(len(arguments))[column] * max(np.spacing(abs(arguments[column])), _NEAR_ZERO)
            left, right = (self._matrix_at(exact, arguments + side * shift)[0][:, column] for side in (-1, 1))
            agree = np.isclose(left, right, atol=_NEAR_ZERO**0.5)
            own = matrix[:, column]
            matrix[:, column] = np.where(np.isnan(own) & agree, right, own)
        matrix[np.isnan(values[-self.dimension :])] = np.nan
        return matrix

    def _matrix_at(self, jacobian: Jacobian, arguments: Floats) -> tuple[Floats, Floats]:
        """The matrix, and all that the function of `jacobian` gave."""
        count, size = len(jacobian.positions), self.dimension
        values, matrix = np.empty(count + size), np.zeros((size, size))
        jacobian.function(arguments, values, self.deferred)
        matrix[jacobian.positions[:, 0], jacobian.positions[:, 1]] = values[:count]
        return matrix, values

    def evaluate(self, states: Floats, extras: Sequence[Any], expressions: tuple[Expr, ...] | None = None) -> Floats:
        """f, or other `expressions`, for each column of `states`. `extras` holds the inputs and the time."""
        arguments = np.empty((len(self.graph.symbols), states.shape[1]))
        arguments[: self.dimension] = states
        for row, values in zip(arguments[self.dimension :], extras, strict=True):
            row[:] = values
        return self.built(_evaluator, expressions)(arguments, None, self.deferred)


def _function(field: VectorField, width: int) -> CompiledKernel:
    return compile_function(field.graph, field.nodes, width)


def _magnitude(field: VectorField, width: int, inexact: bool) -> CompiledKernel:
    return compile_function(field.graph, field.graph.magnitudes(field.nodes, inexact), width, estimate=True)


def _jacobian(field: VectorField, width: int, estimate: bool) -> Jacobian:
    """Unless it is an `estimate`, its function also gives f, which tells where the equations are undefined."""
    entries = field.slopes()
    positions = np.array(list(entries), dtype=np.int64).reshape(-1, 2)
    nodes = [*entries.values(), *([] if estimate else field.nodes)]
    return Jacobian(compile_function(field.graph, nodes, width, estimate), positions)


def _evaluator(field: VectorField, expressions: tuple[Expr, ...] | None) -> Callable[..., Floats]:
    nodes = field.nodes if expressions is None else [field.graph.node(expr) for expr in expressions]
    return compile_evaluator(field.graph, nodes)


cached_field = lru_cache(maxsize=64)(VectorField)
