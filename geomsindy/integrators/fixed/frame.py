"""The loop that every fixed-step method shares: over blocks and steps, with checks and saving."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from geomsindy.integrators.features import denominators
from geomsindy.integrators.field import VectorField
from geomsindy.jit import FLOAT, FLOATS, INT, INTS, CompiledKernel, Kernel, Rows, Value, Variable, inline_program


class Stepper(NamedTuple):
    """A method compiled for one field.

    Attributes
    ----------
    kernel
        Takes the arguments that `StepLoop` lists.
    width
        The number of members in a block.
    rows
        Each block keeps an array of shape (rows, width) between steps. It begins with the state; the rest starts at 0.
    scratch
        The number of floats that a thread needs.
    cost
        The rough number of operations in a step.
    fallback
        Builds a sturdier stepper, with the same memory, that can take over a step at which this one failed.
    """

    kernel: CompiledKernel
    width: int
    rows: int
    scratch: int
    cost: int
    fallback: Callable[[], "Stepper"] | None = None


class StepLoop:
    """A stepper under construction. Step ``n`` starts at ``origin + n * step``.

    The kernel advances each of the blocks ``first`` to ``last`` from step ``reached[block]`` towards ``stop``, by at
    most ``budget`` steps. It sets ``failed[block]`` if one fails, and saves every ``every``-th state in ``out``, whose
    shape is (members, saved, dimension). Its last argument is the field's table of deferred numbers.

    ``near_poles[block]`` holds the first and the last step in which a denominator of the field changed by more than
    its own size, so that the step may have met a pole.
    """

    def __init__(self, field: VectorField, width: int, rows: int) -> None:
        self.kernel = Kernel(
            INT, INT, FLOATS, FLOATS, INTS, INTS, INTS, FLOATS, INT, INT, INT, INT, INT, FLOAT, FLOAT, FLOATS
        )
        self._first, self._last, self.scratch, self._memory, self._reached, self._failed, *rest = self.kernel.arguments
        self.kernel.deferred = rest.pop()
        self._near_poles = rest.pop(0)
        self._out, self._members, self._saved, self._every, self._stop, self._budget, self._origin, self.step = rest
        self._dimension, self._width, self._rows = field.dimension, width, rows
        self._denominators, self._constants = field.built(denominators)

    @contextmanager
    def blocks(self) -> Iterator[Rows]:
        """Loop over the blocks. Yields the memory of one."""
        kernel = self.kernel
        with kernel.loop(self._first, self._last) as self._block, kernel.when(self._failed[self._block].equals(0)):
            self._state = Rows(kernel, self._memory, self._width).at(self._block * self._rows)
            yield self._state

    @contextmanager
    def steps(self) -> Iterator[Value]:
        """Loop over the steps of a block. Yields the time; the body leaves the new state in the block's memory."""
        kernel, start = self.kernel, self._reached[self._block]
        count, row = kernel.variable(start), kernel.variable(start // self._every + 1)
        self._credit = kernel.variable(self._budget)
        self.resuming, self._failure = kernel.variable(True), kernel.variable(False)
        before = [kernel.variable(value) for value in self._denominators_at(start)]
        with kernel.repeat() as self._leave_if:
            self._leave_if((count.value >= self._stop) | (self._credit.value <= 0))
            yield self._origin + count.value * self.step
            # Zero times a number is NaN exactly when the number is not finite.
            probe = kernel.variable(0.0, self._width)
            for i in kernel.each(self._dimension):
                probe.value += 0.0 * self._state[i]
            self.fail_if(~probe.value.equals(0.0).all())
            if before:
                self._watch_poles(before, count.value)
            count.value += 1
            self.resuming.value = False
            self.spend(1)
            with kernel.when(count.value.equals(row.value * self._every)):
                self._save(row.value)
                row.value += 1
        self._reached[self._block] = count.value
        self._failed[self._block] = self._failure.value.select(1, 0)

    def fail_if(self, condition: Value) -> None:
        """Give up this step, and the block, if `condition` holds."""
        self._failure.value = condition
        self._leave_if(condition)

    def spend(self, steps: int) -> None:
        """Count work that takes as long as `steps` ordinary steps."""
        self._credit.value -= steps

    def finish(self, scratch: int, cost: int, fallback: Callable[[], Stepper] | None = None) -> Stepper:
        """Compile the stepper."""
        return Stepper(self.kernel.compile(), self._width, self._rows, scratch, cost, fallback)

    def _denominators_at(self, count: Value) -> list[Value]:
        def read(i: int) -> Value:
            return self._state[i] if i < self._dimension else self._origin + count * self.step

        return list(
            inline_program(self.kernel, self._denominators, read, self._constants.tolist().__getitem__, self._width)
        )

    def _watch_poles(self, before: list[Variable], count: Value) -> None:
        near = self.kernel.value(False)
        for old, new in zip(before, self._denominators_at(count + 1), strict=True):
            near |= (abs(new - old.value) > abs(new).minimum(abs(old.value))).any()
            old.value = new
        with self.kernel.when(near):
            steps = self._near_poles.at(2 * self._block)
            steps[0], steps[1] = steps[0].minimum(count), count

    def _save(self, row: Value) -> None:
        for lane in self.kernel.each(self._width, 1):
            member = (self._block * self._width + lane).minimum(self._members - 1)
            target = self._out.at((member * self._saved + row) * self._dimension)
            for i in self.kernel.each(self._dimension):
                target[i] = self._state.array[i * self._width + lane]
