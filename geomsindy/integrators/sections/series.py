"""The Taylor series of a solution and of every operation along it, by the usual recurrences, written into a kernel."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias, cast

from geomsindy.jit import Kernel, Value
from geomsindy.jit.elementary import apply
from geomsindy.symbolic.program import Operation, Program

# None is a coefficient that is known to be 0, and costs nothing.
Coefficient: TypeAlias = Value | None

_LINEAR = {"input", "constant", "deferred", "add", "sub", "neg"}
# How many convolutions each operation takes.
_CONVOLUTIONS = {"mul": 1, "sqrt": 1, "reciprocal": 1, "exp": 1, "log": 1, "sin": 2, "cos": 2, "pow": 2}


def convolutions(program: Program) -> float:
    """A measure of the code for the series of `program`. It is infinite if some operation has no recurrence here."""
    count, waves = 0.0, set()
    for name, arguments in program.operations:
        if name in _LINEAR:
            continue
        fixed = [program.operations[operand][0] in ("constant", "deferred") for operand in arguments]
        if name not in _CONVOLUTIONS or (name == "pow" and not fixed[1]):
            return float("inf")
        if name in ("sin", "cos"):
            waves.add(arguments)
        elif not (name == "mul" and any(fixed)):
            count += _CONVOLUTIONS[name]
    return count + 2 * len(waves)


class Series:
    """Coefficients in the share of a `step` from `state` and `time`. The first outputs of `program` are the rates.

    Each is written when it is first asked for, so ask for the low orders first.
    """

    def __init__(
        self, kernel: Kernel, program: Program, numbers: list[float], state: Sequence[Value], time: Value, step: Value
    ) -> None:
        self._kernel, self._program, self._numbers, self._step = kernel, program, numbers, step
        self._state, self._time = state, time
        self._known: dict[tuple[str, tuple[int, ...], int], Coefficient] = {}

    def variable(self, index: int, k: int) -> Coefficient:
        """The coefficient of order `k` of a state."""
        return self._of("input", (index,), k)

    def at(self, position: int, k: int) -> Coefficient:
        """The coefficient of order `k` of an operation."""
        return self._of(*self._program.operations[position], k)

    def _of(self, name: str, arguments: tuple[int, ...], k: int) -> Coefficient:
        if (name, arguments, k) not in self._known:
            self._known[name, arguments, k] = self._next(name, arguments, k) if k else self._first(name, arguments)
        return self._known[name, arguments, k]

    def _first(self, name: str, arguments: tuple[int, ...]) -> Value:
        if name == "input":
            return self._state[arguments[0]] if arguments[0] < len(self._state) else self._time
        if name == "constant":
            return self._kernel.value(self._numbers[arguments[0]])
        if name == "deferred":
            return self._kernel.deferred[arguments[0]]
        return apply(self._kernel, name, *(self._value(*self._program.operations[operand]) for operand in arguments))

    def _next(self, name: str, arguments: tuple[int, ...], k: int) -> Coefficient:
        if name in ("constant", "deferred"):
            return None
        u = arguments[0]
        if name == "input":
            if u >= len(self._state):
                return self._step if k == 1 else None
            return _times(self._step * (1 / k), self.at(self._program.outputs[u], k - 1))
        if name in ("add", "sub"):
            other = self.at(arguments[1], k)
            return _sum([self.at(u, k), other if name == "add" or other is None else -other])
        if name in ("neg", "weighted"):
            return _times(self._kernel.value(-1.0 if name == "neg" else float(k)), self.at(u, k))
        own, operations = (name, arguments), self._program.operations
        operand, weighted = operations[u], ("weighted", (u,))  # The latter is the series of k uₖ.
        if name == "mul":
            return self._convolution(operand, operations[arguments[1]], k, 0, k)
        if name in ("exp", "sin", "cos"):
            slope = ({"exp": "exp", "sin": "cos", "cos": "sin"}[name], arguments)
            factor = self._kernel.value((-1 if name == "cos" else 1) / k)
            return _times(factor, self._convolution(weighted, slope, k, 1, k))
        if name == "sqrt":
            rest = _sum([_times(self._kernel.value(-1.0), self._convolution(own, own, k, 1, k - 1)), self.at(u, k)])
            return _times(0.5 * self._value("reciprocal", (operations.index(own),)), rest)
        inverse = self._value("reciprocal", (u,))
        if name == "reciprocal":
            return _times(-inverse, self._convolution(operand, own, k, 1, k))
        # From u v' = u' for a logarithm v, and from u v' = n u' v for a power.
        driving = self._of(*weighted, k)
        if name == "pow":
            driving = _times(self.at(arguments[1], 0), self._convolution(weighted, own, k, 1, k))
        earlier = self._convolution(operand, ("weighted", (operations.index(own),)), k, 1, k - 1)
        return _times(inverse * (1 / k), _sum([_times(self._kernel.value(-1.0), earlier), driving]))

    def _value(self, name: str, arguments: tuple[int, ...]) -> Value:
        return cast(Value, self._of(name, arguments, 0))

    def _convolution(self, a: Operation, b: Operation, k: int, first: int, last: int) -> Coefficient:
        """Σ aⱼ bₖ₋ⱼ from j = `first` to `last`. The highest orders come last, since they are ready last."""
        orders = sorted(range(first, last + 1), key=lambda j: abs(2 * j - k))
        if a != b or first + last != k:
            return _sum(_times(self._of(*a, j), self._of(*b, k - j)) for j in orders)
        half = _sum(_times(self._of(*a, j), self._of(*a, k - j)) for j in orders if 2 * j < k)
        middle = self._of(*a, k // 2) if k % 2 == 0 and orders else None
        return _sum([_times(middle, middle), _times(self._kernel.value(2.0), half)])


def _times(a: Coefficient, b: Coefficient) -> Coefficient:
    return None if a is None or b is None else a * b


def _sum(terms: Iterable[Coefficient]) -> Coefficient:
    total = None
    for term in terms:
        if term is not None:
            total = term if total is None else total + term
    return total
