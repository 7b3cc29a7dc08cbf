"""One step of Taylor's method: the series at its start, and how far they hold."""

from collections.abc import Callable, Sequence

from geomsindy.integrators.blocks import EPSILON, TINY
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.taylor.series import Series
from geomsindy.jit import Kernel, Rows, Value, inline
from geomsindy.jit.elementary import inverse_root
from geomsindy.jit.values import Operand

# Beyond this a step takes too long to compile, and too much of the stack.
MOST_OPERATIONS = 300
# A step that is this much shorter than its series was made for has its error judged against too large a size.
LEAST_SHARE, _MOST_SHARE = 0.25, 4.0
# The root that gives the step may be 6% too large, which would make the error several times what is allowed.
_SAFETY = 0.94
# The series' miss of the equations, times the step, is about its order times its error. The rest is for round-off.
_DEFECT, _ROUNDOFF = 30.0, 256 * EPSILON
# A step this small a share of the time so far means a singularity.
_STALLED = 1e-13


def has_stalled(step: Value, elapsed: Value) -> Value:
    """Whether `step` has shrunk to nothing."""
    return ~(step > _STALLED * elapsed + TINY)


def next_step(step: Value, share: Value) -> Value:
    """The step to try after `share` of this one has been found to hold."""
    return step * share.maximum(LEAST_SHARE**4)


class TaylorStep:
    """The series, in the share of a `step` from `state` and `time`, of the states and then of the `watched` nodes."""

    def __init__(
        self,
        kernel: Kernel,
        field: VectorField,
        order: int,
        state: Sequence[Value],
        time: Value,
        step: Value,
        rtol: Value,
        atol: Callable[[int], Operand],
        watched: Sequence[int] = (),
    ) -> None:
        self._kernel, self._field, self._order, self._time, self._step = kernel, field, order, time, step
        program, numbers = field.graph.program([*field.nodes, *watched])
        series = Series(kernel, program, numbers.tolist(), state, time, step)
        kept, self._count = program.outputs[field.dimension :], len(program.outputs)
        self._table = Rows(kernel, kernel.scratch((order + 1) * self._count * step.width), step.width)
        for i, value in enumerate([*state, *(series.starts[position] for position in kept)]):
            self._table[i] = value
        for k, states, operations in series.orders(order):
            row = self._table.at(k * self._count)
            for i, value in enumerate([*states, *(operations[position] for position in kept)]):
                row[i] = value
        sizes = [sum(self._size(i, k) for k in range(4)) for i in range(self._count)]
        self._tolerances = [rtol * size + (atol(i) + TINY) for i, size in enumerate(sizes)]

    def coefficients(self, i: Value | int) -> list[Value]:
        """Series number `i`, lowest power first."""
        column = self._table.at(i)
        return [column[k * self._count] for k in range(self._order + 1)]

    def at(self, share: Value) -> tuple[list[Value], list[Value]]:
        """The value of each series at `share`, and its slope there."""
        kernel, top = self._kernel, self._table.at(self._order * self._count)
        values = [kernel.variable(top[i]) for i in range(self._count)]
        slopes = [kernel.variable(0.0, share.width) for _ in values]
        with kernel.loop(1, self._order + 1) as done:
            row = self._table.at((self._order - done) * self._count)
            for i, (value, slope) in enumerate(zip(values, slopes, strict=True)):
                slope.value = slope.value * share + value.value
                value.value = value.value * share + row[i]
        return [value.value for value in values], [slope.value for slope in slopes]

    def take(self, fitted: Callable[[Value], Value]) -> tuple[Value, list[Value]]:
        """The share over which the series hold, or 0 after a NaN; and their values at that share once it is `fitted`.

        The last terms give the share. They can vanish by chance, as those of x'' = −x⁷ do near 0, so the share is then
        halved until the series meet the equations at its end. That also finds where sqrt(x**2) turns.
        """
        kernel, error = self._kernel, self._kernel.value(0.0)
        for i, tolerance in enumerate(self._tolerances):
            error += (self._size(i, self._order - 1) + self._size(i, self._order)) / tolerance
        longest = (_SAFETY * inverse_root(error, self._order)).minimum(_MOST_SHARE)
        share = kernel.variable(error.isfinite().select(longest, 0.0))
        with kernel.repeat() as leave_if:
            values, missed = self.checked_at(fitted(share.value))
            missed &= share.value >= LEAST_SHARE
            leave_if(~missed.any())
            share.value *= missed.select(0.5, 1.0)
        return share.value, values

    def checked_at(self, share: Value) -> tuple[list[Value], Value]:
        """The value of each series at `share`, and whether they miss the equations there."""
        kernel, field, step = self._kernel, self._field, self._step
        values, slopes = self.at(share)
        nodes, time = [*field.nodes, *field.graph.magnitudes(field.nodes)], self._time + share * step
        rates = list(inline(kernel, field.graph, nodes, [*values[: field.dimension], time]))
        missed = kernel.value(False, width=share.width)
        for i, (rate, size) in enumerate(zip(rates, rates[field.dimension :], strict=False)):
            defect = abs(step * rate - slopes[i]) - _ROUNDOFF * abs(step) * size
            missed |= (share * defect > _DEFECT * self._tolerances[i]) | ~rate.isfinite()
        return values, missed

    def _size(self, i: int, k: int) -> Value:
        return abs(self._table[k * self._count + i])
