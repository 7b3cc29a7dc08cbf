"""The Taylor series of a solution and of the operations along it, by the usual recurrences, written into a kernel.

Each recurrence holds sums Σ aⱼ bₖ₋ⱼ over 0 < j < k, which need only lower orders. So all these sums are found at once,
in one loop, and only a few operations of each order have to wait for each other.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from geomsindy.jit import Kernel, Rows, Value, inline_program, simd_width
from geomsindy.jit.values import Operand
from geomsindy.symbolic.program import Program

_NUMBERS = ("constant", "deferred")
_SIGNS = {"add": (1.0, 1.0), "sub": (1.0, -1.0), "neg": (-1.0,)}
# The operation that is the derivative of each, and its sign.
_DERIVATIVES = {"exp": ("exp", 1.0), "sin": ("cos", 1.0), "cos": ("sin", -1.0)}
_SUMS = {"mul": 1, "reciprocal": 1, "exp": 1, "log": 1, "sqrt": 2, "pow": 2}
_KNOWN = {"input", *_SUMS, *_NUMBERS, *_SIGNS, *_DERIVATIVES}


class _Factor(NamedTuple):
    """The series uⱼ of the operation at `position`, or if `weighted`, j uⱼ. Its sums are then divided by k."""

    position: int
    weighted: bool = False


class _Rule(NamedTuple):
    """A coefficient is those of some operations times their `slopes`, plus some `sums` times their factors."""

    slopes: Sequence[tuple[int, Operand]] = ()
    sums: Sequence[tuple[tuple[_Factor, _Factor], Operand]] = ()


def has_series(program: Program) -> bool:
    """Whether each operation of `program` has a recurrence here."""
    return all(
        name in _KNOWN and (name != "pow" or program.operations[arguments[1]][0] in _NUMBERS)
        for name, arguments in program.operations
    )


def sum_count(program: Program) -> int:
    """About how many sums the series of `program` take. A sine and a cosine of one angle share two."""
    operations = program.operations
    varying = [(name, u) for name, u in operations if name != "mul" or operations[u[0]][0] not in _NUMBERS]
    waves = {u for name, u in varying if name in ("sin", "cos")}
    return 2 * len(waves) + sum(_SUMS.get(name, 0) for name, _ in varying)


class Series:
    """Coefficients in the share of a `step` from `state` and `time`. The first outputs of `program` are the rates.

    All have a lane for each member.

    Attributes
    ----------
    starts
        The value of each operation at the start.
    """

    def __init__(
        self, kernel: Kernel, program: Program, numbers: list[float], state: Sequence[Value], time: Value, step: Value
    ) -> None:
        self._kernel, self._step, self._rates = kernel, step, program.outputs[: len(state)]
        derivatives = [(_DERIVATIVES[name][0], u) for name, u in program.operations if name in _DERIVATIVES]
        self._operations = (*program.operations, *(new for new in derivatives if new not in program.operations))
        everything = Program(self._operations, tuple(range(len(self._operations))))
        self.starts = list(
            inline_program(kernel, everything, [*state, time].__getitem__, numbers.__getitem__, step.width)
        )
        self._powers = _powers(everything)
        self._rules: dict[int, _Rule] = {}
        needed = list(program.outputs)
        while needed:
            if (position := needed.pop()) not in self._rules:
                slopes, sums = self._rules[position] = self._rule(position)
                needed += [*(u for u, _ in slopes), *(factor.position for pair, _ in sums for factor in pair)]

    def orders(self, order: int) -> Iterator[tuple[Value, list[Value], dict[int, Value]]]:
        """For a ``for`` statement over k from 1 to `order`: k, and the coefficients of the states and operations."""
        kernel = self._kernel
        pairs = sorted({pair for rule in self._rules.values() for pair, _ in rule.sums})
        products = _Products(kernel, pairs, order, self._step.width)
        rates = [kernel.variable(self.starts[position]) for position in self._rates]
        with kernel.loop(1, order + 1) as k:
            inverse = kernel.table(1 / np.arange(1.0, order + 1))[k - 1]
            sums = dict(zip(pairs, products.sums(k), strict=True))
            states = [(self._step * inverse) * rate.value for rate in rates]
            inputs, terms = [*states, k.equals(1).select(self._step, 0.0)], dict[int, Value]()
            for position, rule in sorted(self._rules.items()):
                name, arguments = self._operations[position]
                parts = [(c * inverse if a.weighted or b.weighted else c) * sums[a, b] for (a, b), c in rule.sums]
                parts += [slope * terms[u] for u, slope in rule.slopes]
                if name == "input":
                    parts = [inputs[arguments[0]]]
                terms[position] = sum(parts[1:], parts[0]) if parts else kernel.value(0.0, width=self._step.width)
            for rate, position in zip(rates, self._rates, strict=True):
                rate.value = terms[position]
            products.extend(k, terms)
            yield k, states, terms

    def _rule(self, position: int) -> _Rule:
        (name, arguments), starts = self._operations[position], self.starts
        if name in ("input", *_NUMBERS):
            return _Rule()
        if name in _SIGNS:
            return _Rule(list(zip(arguments, _SIGNS[name], strict=True)))
        u, v = arguments[0], arguments[-1]
        if name in _DERIVATIVES:
            derivative, sign = _DERIVATIVES[name]
            slope = self._operations.index((derivative, arguments))
            return _Rule([(u, sign * starts[slope])], [((_Factor(u, True), _Factor(slope)), sign)])
        if name == "log":  # From u w' = u'.
            inverse = 1.0 / starts[u]
            return _Rule([(u, inverse)], [((_Factor(u), _Factor(position, True)), -inverse)])
        if name == "pow":
            return self._power_rule(position, u, starts[v])
        if position in self._powers:
            return self._power_rule(position, *self._powers[position])
        if self._operations[u][0] in _NUMBERS:
            return _Rule([(v, starts[u])])
        slopes = [(u, 2.0 * starts[u])] if u == v else [(u, starts[v]), (v, starts[u])]
        return _Rule(slopes, [((_Factor(u), _Factor(v)), 1.0)])

    def _power_rule(self, position: int, u: int, exponent: Operand) -> _Rule:
        """From u w' = n u' w."""
        inverse, own = 1.0 / self.starts[u], _Factor(position)
        sums = [((_Factor(u), own), -inverse)]
        if exponent != -1.0:
            sums.append(((_Factor(u, True), own), (exponent + 1.0) * inverse))
        return _Rule([(u, exponent * inverse * self.starts[position])], sums)


def _powers(program: Program) -> dict[int, tuple[int, float]]:
    """The base and exponent of the operations made from one root or reciprocal. 1/√u³ then takes one recurrence."""
    powers: dict[int, tuple[int, float]] = {}
    for position, (name, arguments) in enumerate(program.operations):
        if name == "sqrt":
            powers[position] = arguments[0], 0.5
        elif name == "reciprocal":
            base, exponent = powers.get(arguments[0], (arguments[0], 1.0))
            powers[position] = base, -exponent
        elif name == "mul" and set(arguments) <= powers.keys():
            (base, first), (other, second) = map(powers.__getitem__, arguments)
            if base == other:
                powers[position] = base, first + second
    return powers


class _Products:
    """The coefficients so far of `pairs` of factors. In each order, vectors of left and right factors alternate."""

    def __init__(self, kernel: Kernel, pairs: Sequence[tuple[_Factor, _Factor]], order: int, members: int) -> None:
        # The lanes of a vector are the members, or if there is only one, several pairs.
        width, lanes = (simd_width(), simd_width()) if members == 1 else (members, 1)
        self._kernel, self._count, self._lanes = kernel, len(pairs), lanes
        self._vectors = [side for i in range(0, len(pairs), lanes) for side in zip(*pairs[i : i + lanes], strict=True)]
        self._table = Rows(kernel, kernel.scratch((order + 1) * len(self._vectors) * width), width)
        self._newest = [kernel.variable(0.0, width) for _ in self._vectors]
        for row in range(2 * len(self._vectors)):
            self._table[row] = 0.0

    def sums(self, k: Value) -> list[Value]:
        """Each pair's sum of order `k`, from the middle outwards, since the highest orders are ready last."""
        kernel = self._kernel
        # Where a term is missing, order 0 gives zeros.
        middle = self._order(((k & 1).equals(0) & (k > 2)).select(k >> 1, 0))
        totals = list(map(kernel.variable, _crossed(middle, middle)))
        with kernel.loop((k >> 1) + 1, k - 1) as j:
            high, low = self._order(j), self._order(k - j)
            for total, a, b in zip(totals, _crossed(high, low), _crossed(low, high), strict=True):
                total.value += a + b
        newest, second = [vector.value for vector in self._newest], self._order((k > 2).select(1, 0))
        for total, a, b in zip(totals, _crossed(second, newest), _crossed(newest, self._order(1)), strict=True):
            total.value = total.value + a + b
        if self._lanes == 1:
            return [total.value for total in totals]
        return [total.value.lane(lane) for total in totals for lane in range(self._lanes)][: self._count]

    def extend(self, k: Value, terms: dict[int, Value]) -> None:
        """Keep the coefficients of order `k`."""
        rows = self._table.at(k * len(self._vectors))
        for row, (factors, newest) in enumerate(zip(self._vectors, self._newest, strict=True)):
            lanes = [terms[position] * k if weighted else terms[position] for position, weighted in factors]
            rows[row] = newest.value = self._kernel.vector([*lanes, *[0.0] * (self._lanes - len(lanes))])

    def _order(self, k: Value | int) -> list[Value]:
        rows = self._table.at(k * len(self._vectors))
        return [rows[row] for row in range(len(self._vectors))]


def _crossed(first: Sequence[Value], second: Sequence[Value]) -> Iterator[Value]:
    """The left factors of the `first` order times the right factors of the `second`."""
    return map(Value.__mul__, first[::2], second[1::2])
