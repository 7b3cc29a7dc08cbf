"""Expression graphs: SymPy expressions with shared parts stored once, and their derivatives."""

import copy
import heapq
import math
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from sympy import Add, Expr, Heaviside, Symbol

from geomsindy.arrays import Floats
from geomsindy.symbolic.deferred import Deferred, Number, number_at
from geomsindy.symbolic.program import Operation, Program, operands
from geomsindy.symbolic.sums import Summed

_FUNCTIONS = {"sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "exp", "log", "abs", "sign"}
_SWITCHES = ("min", "max", "mul_or_zero")
# Up to this degree a power is a run of products, so that monomials share their prefixes; above it, squaring is shorter.
_FLAT_DEGREE = 8
# Beyond this exponent repeated squaring loses more digits than pow does.
_SQUARING_LIMIT = 64
# A running sum of this many terms fuses with their products; longer ones are split to shorten the dependency chain.
_RUNNING_SUM = 4
# A denominator that loses more digits than this is at a pole, whose round-off must not excuse a step across it.
_MOST_CANCELLATION = 1e8


class Graph:
    """Real-valued expressions in `symbols`. A node is an integer, and equal expressions are the same node.

    Node ``i`` is the input ``symbols[i]``. A graph only grows, and is not to be extended from two threads at once.
    Whatever depends only on the named `constants` is one deferred number, a node of `constants_graph`.
    """

    def __init__(self, symbols: Sequence[Expr], constants: Sequence[Symbol] = ()) -> None:
        self.constants_graph = Graph(constants) if constants else None
        self._named = frozenset(constants)
        self.symbols = tuple(symbols)
        self.operations: list[Operation] = [("input", (i,)) for i in range(len(self.symbols))]
        self._nodes: dict[Operation, int] = {}
        self._converted: dict[Expr, int] = {symbol: i for i, symbol in enumerate(self.symbols)}
        self._values: dict[int, Number] = {}
        self._constants: dict[Number, int] = {}
        # Products and powers are differentiated whole, which finds the lower-degree nodes that exist already.
        self._factors: dict[int, tuple[int, ...]] = {}
        self._powers: dict[int, tuple[int, float]] = {}
        # Nodes that hold a min, a max, a free exponent, or a division by what may overflow, as a sigmoid does.
        # Their chain rule can meet 0 × ∞, where the limit is 0.
        self._guarded: set[int] = set()
        self._overflowing: set[int] = set()
        self.zero = self.constant(0.0)
        self.one = self.constant(1.0)

    def copy(self) -> "Graph":
        """A graph with the same nodes, which grows on its own."""
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(part) for name, part in vars(self).items()})
        return twin

    def node(self, expr: Expr) -> int:
        """The node of a SymPy expression."""
        if expr not in self._converted:
            self._converted[expr] = self._convert(expr)
        return self._converted[expr]

    def define(self, expr: Expr, node: int) -> Expr:
        """Let `expr`, which is returned, stand for `node` from now on."""
        self._converted[expr] = node
        return expr

    def gradient(self, node: int) -> dict[int, int]:
        """The nonzero partial derivatives of `node`, as nodes, by input index."""
        adjoints, multiply = {node: [self.one]}, self._multiply_or_zero if node in self._guarded else self.multiply
        gradient = {}
        pending = [-node]  # Latest first, so that every use of a node comes before the node.
        while pending:
            current = -heapq.heappop(pending)
            # Each product that is added to a sum already begun takes one fused instruction.
            adjoint = self.sum(sorted(adjoints.pop(current), key=lambda term: self.operations[term][0] == "mul"))
            if adjoint == self.zero:
                continue
            if current < len(self.symbols):
                gradient[current] = adjoint
                continue
            for operand, slope in self._partials(current):
                if operand in self._values:
                    continue
                if operand not in adjoints:
                    heapq.heappush(pending, -operand)
                adjoints.setdefault(operand, []).append(multiply(adjoint, slope))
        return dict(sorted(gradient.items()))

    def magnitudes(self, nodes: Sequence[int], inexact: bool = False) -> list[int]:
        """For each of `nodes`, its size before any cancellation: its rounding error in units of the machine epsilon.

        If the symbols are `inexact`, their own errors are read from as many further inputs, in the same units.
        """
        sizes: dict[int, int] = {}
        for node in self._reach(nodes):
            name, arguments = self.operations[node]
            if name in ("add", "sub", "neg"):
                parts = [sizes[operand] for operand in arguments]
            elif name == "mul":
                pairs = [arguments] if arguments[0] in self._values else [arguments, arguments[::-1]]
                parts = [self.multiply(self.absolute(a), sizes[b]) for a, b in pairs]
            elif name == "input":
                parts = [self.absolute(node), self._intern(name, len(self.symbols) + node) if inexact else self.zero]
            else:
                partials = [(u, slope) for u, slope in self._partials(node) if u not in self._values]
                multiply = self._multiply_or_zero if node in self._guarded else self.multiply
                parts = [self.absolute(node), *(multiply(self.absolute(s), sizes[u]) for u, s in partials)]
            sizes[node] = self.sum(parts)
            if name == "reciprocal":
                sizes[node] = self._intern("min", sizes[node], self.scale(_MOST_CANCELLATION, self.absolute(node)))
        return [sizes[node] for node in nodes]

    def inputs_of(self, nodes: Iterable[int]) -> set[int]:
        """The indices of the inputs that `nodes` depend on."""
        return {node for node in self._reach(nodes) if node < len(self.symbols)}

    def program(self, nodes: Sequence[int]) -> tuple[Program, Floats]:
        """The operations that compute `nodes`, and the table of constants that they read."""
        position = self._reach(nodes)
        operations: list[Operation] = []
        constants: list[float] = []
        for node in position:
            name, arguments = self.operations[node]
            if name == "constant":
                value = self._values[node]
                if isinstance(value, Deferred):
                    name, arguments = "deferred", (value.node,)
                else:
                    arguments = (len(constants),)
                    constants.append(value)
            elif name != "input":
                arguments = tuple(position[argument] for argument in arguments)
            operations.append((name, arguments))
        return Program(tuple(operations), tuple(position[node] for node in nodes)), np.array(constants)

    def constant(self, value: Number) -> int:
        """The node of a number."""
        if value not in self._constants:
            self._constants[value] = len(self.operations)
            self._values[len(self.operations)] = value
            self.operations.append(("constant", ()))
        return self._constants[value]

    def sum(self, terms: Iterable[int]) -> int:
        """The node of the sum of `terms`."""
        terms = [term for term in terms if term != self.zero]
        if len(terms) > _RUNNING_SUM:
            return self.sum(self.sum(terms[i : i + _RUNNING_SUM]) for i in range(0, len(terms), _RUNNING_SUM))
        total = terms[0] if terms else self.zero
        for term in terms[1:]:
            total = self._add(total, term)
        return total

    def multiply(self, a: int, b: int) -> int:
        """The node of ``a * b``. Constant factors move to the outside, where they merge."""
        (scale_a, a), (scale_b, b) = self.unscaled(a), self.unscaled(b)
        if self.one in (a, b):
            return self.scale(scale_a * scale_b, b if a == self.one else a)
        return self.scale(scale_a * scale_b, self._intern("mul", *sorted((a, b))))

    def scale(self, factor: Number, node: int) -> int:
        """The node of ``factor * node``, for a number `factor`."""
        inner, node = self.unscaled(node)
        factor *= inner
        if factor == 0 or node == self.one:
            return self.constant(factor)
        if factor in (1, -1):
            return node if factor == 1 else self._intern("neg", node)
        return self._intern("mul", self.constant(factor), node)

    def reciprocal(self, node: int) -> int:
        """The node of ``1 / node``."""
        factor, node = self.unscaled(node)
        return self.scale(1 / factor, node if node == self.one else self._power(node, -1))

    def _multiply_or_zero(self, a: int, b: int) -> int:
        """Like `multiply`, but 0 where either factor is, even if the other is not finite."""
        (scale_a, a), (scale_b, b) = self.unscaled(a), self.unscaled(b)
        product = self.multiply(a, b) if self.one in (a, b) else self._intern("mul_or_zero", *sorted((a, b)))
        return self.scale(scale_a * scale_b, product)

    def _intern(self, name: str, *arguments: int) -> int:
        operation = (name, arguments)
        if operation not in self._nodes:
            self._nodes[operation] = len(self.operations)
            self.operations.append(operation)
            free_exponent = name == "pow" and not isinstance(self._values.get(arguments[1]), float)
            if name in ("exp", "cosh", "sinh") or not self._overflowing.isdisjoint(arguments):
                self._overflowing.add(self._nodes[operation])
            vanishing = name == "reciprocal" and arguments[0] in self._overflowing
            if free_exponent or vanishing or name in _SWITCHES or not self._guarded.isdisjoint(arguments):
                self._guarded.add(self._nodes[operation])
        return self._nodes[operation]

    def _reach(self, nodes: Iterable[int]) -> dict[int, int]:
        """Number the nodes that `nodes` need, depth first, which keeps few values alive at a time."""
        position: dict[int, int] = {}
        stack = list(nodes)[::-1]
        while stack:
            missing = [operand for operand in operands(self.operations[stack[-1]]) if operand not in position]
            if missing:
                stack.extend(reversed(missing))
            else:
                position.setdefault(stack.pop(), len(position))
        return position

    def unscaled(self, node: int) -> tuple[Any, int]:
        """`node` as a number times a node. The number is a float unless the graph has named constants."""
        name, arguments = self.operations[node]
        if name == "constant":
            return self._values[node], self.one
        if name == "neg":
            return -1.0, arguments[0]
        if name == "mul" and arguments[0] in self._values:
            return self._values[arguments[0]], arguments[1]
        return 1.0, node

    def absolute(self, node: int) -> int:
        """The node of ``|node|``."""
        factor, node = self.unscaled(node)
        return self.scale(abs(factor), node if node == self.one else self._intern("abs", node))

    def _add(self, a: int, b: int) -> int:
        if a in self._values and b in self._values:
            return self.constant(self._values[a] + self._values[b])
        for kept, other in ((a, b), (b, a)):
            if self.operations[other][0] == "neg":
                return self._intern("sub", kept, self.operations[other][1][0])
        return self._intern("add", *sorted((a, b)))

    def _product(self, factors: Sequence[int]) -> int:
        ordered = tuple(sorted(factors))
        product = self.one
        for count, factor in enumerate(ordered, 1):
            product = self.multiply(product, factor)
            if count > 1 and product > factor:
                self._factors.setdefault(product, ordered[:count])
        return product

    def _power(self, base: int, exponent: float) -> int:
        if exponent in (0, 1):
            return base if exponent else self.one
        if not (2.0 * exponent).is_integer() or abs(exponent) > _SQUARING_LIMIT:
            node = self._intern("pow", base, self.constant(exponent))
        elif exponent % 1 and exponent > 0:
            node = self.multiply(self._power(base, exponent - 0.5), self._intern("sqrt", base))
        elif exponent % 1:
            node = self._power(self._intern("reciprocal", self._intern("sqrt", base)), -2 * exponent)
        elif exponent < 0:
            node = self._power(self._intern("reciprocal", base), -exponent)
        elif exponent <= _FLAT_DEGREE:
            return self._product([base] * int(exponent))
        else:
            half = self._power(base, exponent // 2)
            node = self._product([half, half, self._power(base, exponent % 2)])
        if node > base:
            self._powers[node] = (base, exponent)
        return node

    def _convert(self, expr: Expr) -> int:
        if self.constants_graph and self._is_fixed(expr):
            return self.constant(number_at(self.constants_graph, self.constants_graph.node(expr)))
        if expr.is_Symbol:
            raise ValueError(f"The expression uses {expr}, which is not one of {[str(s) for s in self.symbols]}.")
        if expr.is_number:
            if not (expr.is_extended_real and math.isfinite(expr)):
                raise ValueError(f"The expression contains {expr}; only finite real numbers can be computed with.")
            return self.constant(float(expr))
        if expr.is_Add and self._named and len(fixed := [term for term in expr.args if self._is_fixed(term)]) > 1:
            return self.sum([self.node(term) for term in (Add(*fixed), *expr.args) if term not in fixed])
        if expr.is_Add or isinstance(expr, Summed):
            return self.sum([self.node(term) for term in expr.args])
        if expr.is_Mul:
            return self._convert_product(expr)
        if expr.is_Pow and expr.exp.is_number:
            return self._power(self.node(expr.base), float(expr.exp))
        name = type(expr).__name__.lower()
        if name in _FUNCTIONS or expr.is_Pow:
            return self._intern(name, *map(self.node, expr.args))
        if name in ("min", "max"):
            # A tie takes the slope of the last, so numbers go there: sqrt(max(x, 0)) is then flat at 0 too.
            return reduce(partial(self._intern, name), sorted(map(self.node, expr.args), key=self._values.__contains__))
        if name == "heaviside":
            return self.scale(0.5, self._add(self.one, self._intern("sign", self.node(expr.args[0]))))
        # SymPy introduces the rest on its own, since it does not know that the symbols are real.
        if name in ("re", "conjugate"):
            return self.node(expr.args[0])
        if name in ("im", "diracdelta"):
            return self.zero
        if name == "cot":
            return self._power(self._intern("tan", self.node(expr.args[0])), -1)
        raise ValueError(
            f"{expr} cannot be compiled. Use arithmetic, sqrt, min, max, Heaviside and {', '.join(sorted(_FUNCTIONS))}."
        )

    def _is_fixed(self, expr: Expr) -> bool:
        return bool(expr.free_symbols <= self._named if self._named else expr.is_number)

    def _convert_product(self, expr: Expr) -> int:
        scale: Number = 1.0
        factors, switches = [], []
        for factor in expr.args:
            if self._is_fixed(factor):
                scale *= self._values[self.node(factor)]
            elif isinstance(factor, Heaviside):
                switches.append(self.node(factor))
            elif factor.is_Pow and factor.exp.is_Integer and 0 < factor.exp.p <= _FLAT_DEGREE:
                factors += [self.node(factor.base)] * factor.exp.p
            else:
                factors.append(self.node(factor))
        return self.scale(scale, reduce(self._multiply_or_zero, switches, self._product(factors)))

    def _partials(self, node: int) -> list[tuple[int, int]]:
        """Pairs of an earlier node and the derivative of `node` with respect to it."""
        name, arguments = self.operations[node]
        if node in self._powers:
            base, exponent = self._powers[node]
            return [(base, self.scale(exponent, self._power(base, exponent - 1)))]
        if name == "mul":
            factors = self._factors.get(node, arguments)
            others = {factor: factors[:i] + factors[i + 1 :] for i, factor in enumerate(factors)}
            return [(f, self.scale(factors.count(f), self._product(rest))) for f, rest in others.items()]
        if name in ("constant", "sign", "above"):
            return []
        if len(arguments) == 1:
            return [(arguments[0], self._derivative(name, arguments[0], node))]
        a, b = arguments
        if name == "pow":
            lowered = self._intern("pow", a, self._add(b, self.constant(-1.0)))
            return [(a, self._multiply_or_zero(b, lowered)), (b, self._multiply_or_zero(node, self._intern("log", a)))]
        if name == "mul_or_zero":
            return [(a, b), (b, a)]
        if name in ("min", "max"):
            first = self._intern("above", *((a, b) if name == "max" else (b, a)))
            return [(a, first), (b, self._add(self.one, self.scale(-1, first)))]
        if name == "atan2":
            inverse = self._power(self._add(self._power(a, 2), self._power(b, 2)), -1)
            return [(a, self.multiply(b, inverse)), (b, self.scale(-1, self.multiply(a, inverse)))]
        return [(a, self.one), (b, self.one if name == "add" else self.constant(-1.0))]

    def _derivative(self, name: str, u: int, value: int) -> int:
        """The derivative of the function `name` at `u`, where it has `value`."""
        match name:
            case "neg":
                return self.constant(-1.0)
            case "exp":
                return value
            case "sqrt":
                return self.scale(0.5, self._power(u, -0.5))
            case "reciprocal":
                return self.scale(-1, self._power(u, -2))
            case "log":
                return self._power(u, -1)
            case "cos":
                return self.scale(-1, self._intern("sin", u))
            case "tan":
                return self._add(self.one, self._power(value, 2))
            case "tanh":
                return self._add(self.one, self.scale(-1, self._power(value, 2)))
            case "atan":
                return self._power(self._add(self.one, self._power(u, 2)), -1)
            case "asin" | "acos":
                slope = self._power(self._add(self.one, self.scale(-1, self._power(u, 2))), -0.5)
                return self.scale(1 if name == "asin" else -1, slope)
        return self._intern({"sin": "cos", "sinh": "cosh", "cosh": "sinh", "abs": "sign"}[name], u)
