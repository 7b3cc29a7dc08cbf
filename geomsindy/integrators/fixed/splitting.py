"""Splitting methods. The field is written into the loop, and the state stays in registers."""

from collections.abc import Iterator, Sequence

from geomsindy.integrators.field import VectorField
from geomsindy.integrators.fixed.frame import StepLoop, Stepper
from geomsindy.integrators.fixed.separable import (
    force_gradients,
    gradients_are_cheap,
    has_plain_masses,
    has_quadratic_kinetic_energy,
    require_separable,
)
from geomsindy.integrators.methods import SplittingMethod
from geomsindy.jit import Kernel, Rows, Value, filled, inline, inline_packed, simd_width
from geomsindy.symbolic.graph import Graph


class _Rates:
    """A rate for each variable of one half, `lanes` to a register.

    Each is one of `nodes` times a number. That goes into the duration, for which no step has to wait.
    """

    def __init__(self, kernel: Kernel, graph: Graph, rates: list[int], lanes: int) -> None:
        factors, self.nodes = zip(*map(graph.unscaled, filled(rates, lanes)), strict=True)
        self.factors = list(inline_packed(kernel, graph, list(map(graph.constant, factors)), [], lanes))


class _Half:
    """The positions or the momenta, in registers. A register holds one variable of all members, or `lanes` of one."""

    def __init__(self, kernel: Kernel, memory: Rows, count: int, lanes: int) -> None:
        self._memory, self._count, self._lanes = memory, count, lanes
        rows = [memory[i] for i in filled(range(count), lanes)]
        self.registers = [kernel.variable(kernel.vector(rows[i : i + lanes])) for i in range(0, count, lanes)]

    def values(self) -> list[Value]:
        """One value for each variable."""
        registers = [register.value for register in self.registers]
        if self._lanes == 1:
            return registers
        return [registers[i // self._lanes].lane(i % self._lanes) for i in range(self._count)]

    def store(self) -> None:
        for row, value in enumerate(self.values()):
            self._memory[row] = value


class _Flows:
    """The drifts and kicks of one block. Time passes during drifts.

    A kick takes a duration for each of its pushes: the forces, and with `gradients` those as well.
    """

    def __init__(self, kernel: Kernel, field: VectorField, state: Rows, gradients: bool) -> None:
        half = field.dimension // 2
        self._kernel, self._graph, self._width = kernel, field.graph, state.width
        self._lanes = lanes = simd_width() if state.width == 1 and half >= simd_width() else 1
        self._q, self._p = _Half(kernel, state, half, lanes), _Half(kernel, state.at(half), half, lanes)
        parts = [field.nodes[:half], field.nodes[half:], *([force_gradients(field)] if gradients else [])]
        self._velocities, *self._pushes = (_Rates(kernel, field.graph, nodes, lanes) for nodes in parts)
        self._last_forces = [kernel.variable(0.0, lanes * state.width) for _ in self._p.registers]
        self.clock = kernel.variable(0.0)

    def drift(self, duration: Value) -> None:
        self._move(self._q, [duration], [self._velocities])
        self.clock.value += duration

    def kick(self, durations: Sequence[Value]) -> None:
        self._move(self._p, durations, self._pushes)

    def kick_again(self, duration: Value, moved: Value) -> None:
        """Unless the positions have `moved`, the forces of the last such kick are used again."""
        with self._kernel.when(moved):
            for last, (force,) in zip(self._last_forces, self._evaluate(self._pushes), strict=True):
                last.value = force
        for register, factor, last in zip(self._p.registers, self._pushes[0].factors, self._last_forces, strict=True):
            register.value += (duration * factor) * last.value

    def kick_and_drift(self, kicks: Sequence[Value], drift: Value) -> None:
        """Both at once, for plain masses. The positions then wait for the forces only, and not for the new momenta."""
        pushes = list(self._evaluate(self._pushes))
        self.drift(drift)
        for i, values in enumerate(pushes):
            for kick, push, value in zip(kicks, self._pushes, values, strict=True):
                self._q.registers[i].value += (kick * drift * self._velocities.factors[i] * push.factors[i]) * value
                self._p.registers[i].value += (kick * push.factors[i]) * value

    def store(self) -> None:
        self._q.store()
        self._p.store()

    def _move(self, half: _Half, durations: Sequence[Value], parts: Sequence[_Rates]) -> None:
        for i, values in enumerate(self._evaluate(parts)):
            for duration, part, value in zip(durations, parts, values, strict=True):
                half.registers[i].value += (duration * part.factors[i]) * value

    def _evaluate(self, parts: Sequence[_Rates]) -> Iterator[tuple[Value, ...]]:
        """For each register, the value of each of `parts`, which share their work."""
        inputs, columns = [*self._q.values(), *self._p.values(), self.clock.value], [part.nodes for part in parts]
        if self._width == 1:
            # The forces come first, so that they are in vectors by the time that their gradients need them.
            values = inline_packed(self._kernel, self._graph, sum(columns, ()), inputs, self._lanes)
            return zip(*([next(values) for _ in part.factors] for part in parts), strict=True)
        # Variable by variable, so that few values wait in registers.
        values = inline(self._kernel, self._graph, sum(zip(*columns, strict=True), ()), inputs)
        return zip(*[values] * len(parts), strict=True)


def splitting_stepper(field: VectorField, method: SplittingMethod, width: int) -> Stepper:
    """Compile a splitting `method` for `width` members at a time."""
    require_separable(field, method.name)
    scheme = method.scheme(has_quadratic_kinetic_energy(field), gradients_are_cheap(field))
    fractions = [*scheme.fractions, *[0.0] * (1 - len(scheme.fractions) % 2)]
    frame = StepLoop(field, width, field.dimension)
    kernel, last, step = frame.kernel, len(fractions) - 1, frame.step
    durations, cubes = kernel.scratch(len(fractions)), kernel.scratch(len(fractions))
    for index, fraction in enumerate(fractions):
        durations[index] = fraction * step
    for kick, weight in enumerate(scheme.gradients):
        cubes[2 * kick + 1] = weight * (step * step * step)
    with frame.blocks() as state:
        flows = _Flows(kernel, field, state, bool(scheme.gradients))
        with frame.steps() as flows.clock.value:
            if scheme.kick_first:
                with kernel.loop(0, last + 1, 2) as stage:
                    flows.kick_again(durations[stage], moved=(stage > 0) | frame.resuming.value)
                    with kernel.when(stage < last):
                        flows.drift(durations[stage + 1])
            else:
                flows.drift(durations[0])
                with kernel.loop(1, last, 2) as stage:
                    kicks = [durations[stage], cubes[stage]] if scheme.gradients else [durations[stage]]
                    if width == 1 and has_plain_masses(field):
                        flows.kick_and_drift(kicks, durations[stage + 1])
                    else:
                        flows.kick(kicks)
                        flows.drift(durations[stage + 1])
            flows.store()
    return frame.finish(0, (last // 2) * (field.cost + 30))
