"""Splitting methods. The field is written into the loop, and the state stays in registers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext

from geomsindy.integrators.field import VectorField
from geomsindy.integrators.fixed.frame import StepLoop, Stepper
from geomsindy.integrators.methods import SplittingMethod
from geomsindy.jit import Kernel, Rows, Value, inline, inline_packed, simd_width
from geomsindy.symbolic.graph import Graph


def _require_separable(field: VectorField, method: SplittingMethod) -> None:
    half = field.dimension // 2
    for momentum, velocity in zip(field.names[half:], field.nodes, strict=False):
        coupled = field.graph.inputs_of([velocity]) - set(range(half, field.dimension))
        if coupled:
            raise ValueError(
                f"{method.name} needs a separable Hamiltonian, H = T(p) + V(q, t), but ∂H/∂{momentum} depends on "
                f"{field.graph.symbols[min(coupled)]}. Use Gauss(s), which is symplectic for any Hamiltonian."
            )


def _has_quadratic_kinetic_energy(field: VectorField) -> bool:
    graph, velocities = field.graph, field.nodes[: field.dimension // 2]
    return not graph.inputs_of([slope for velocity in velocities for slope in graph.gradient(velocity).values()])


def _has_plain_masses(field: VectorField) -> bool:
    """Whether each velocity is its own momentum times a number."""
    half = field.dimension // 2
    return all(field.graph.unscaled(field.nodes[i])[1] == half + i for i in range(half))


class _Half:
    """The positions or the momenta, in registers. A register holds one variable of all members, or `lanes` of one.

    Each rate is one of `nodes` times a number. That goes into the duration, for which no step has to wait.
    """

    def __init__(self, kernel: Kernel, graph: Graph, memory: Rows, rates: list[int], lanes: int) -> None:
        factors, nodes = zip(*map(graph.unscaled, rates), strict=True)
        self.nodes, self._lanes, self._memory = nodes, lanes, memory
        self.factors = list(inline_packed(kernel, graph, list(map(graph.constant, factors)), [], lanes))
        groups = [[memory[min(i + k, len(nodes) - 1)] for k in range(lanes)] for i in range(0, len(nodes), lanes)]
        self._registers = [kernel.variable(kernel.vector(group)) for group in groups]

    def unpacked(self, registers: Sequence[Value]) -> list[Value]:
        """One value for each variable."""
        if self._lanes == 1:
            return list(registers)
        return [registers[i // self._lanes].lane(i % self._lanes) for i in range(len(self.nodes))]

    def values(self) -> list[Value]:
        return self.unpacked([register.value for register in self._registers])

    def move(self, duration: Value, rates: Iterable[Value]) -> None:
        for register, factor, rate in zip(self._registers, self.factors, rates, strict=True):
            register.value += (duration * factor) * rate

    def move_by(self, other: "_Half", duration: Value, rates: Sequence[Value]) -> None:
        """`move`, where the nodes are the `other` half's variables, by what its `rates` add to them."""
        for register, own, factor, rate in zip(self._registers, self.factors, other.factors, rates, strict=True):
            register.value += (duration * own * factor) * rate

    def store(self) -> None:
        for row, value in enumerate(self.values()):
            self._memory[row] = value


class _Flows:
    """The drifts and kicks of one block. Time passes during drifts."""

    def __init__(self, kernel: Kernel, field: VectorField, state: Rows) -> None:
        half = field.dimension // 2
        self._kernel, self._graph, self._width = kernel, field.graph, state.width
        self._lanes = simd_width() if state.width == 1 and half >= simd_width() else 1
        self._q = _Half(kernel, field.graph, state, field.nodes[:half], self._lanes)
        self._p = _Half(kernel, field.graph, state.at(half), field.nodes[half:], self._lanes)
        self._last_forces = [kernel.variable(0.0, self._lanes * state.width) for _ in range(0, half, self._lanes)]
        self.clock = kernel.variable(0.0)

    def drift(self, duration: Value) -> None:
        self._q.move(duration, self._rates(self._q, self._p.values()))
        self.clock.value += duration

    def kick(self, duration: Value, moved: Value | None = None) -> None:
        """Unless the positions have `moved`, the forces of the last kick are used again."""
        with nullcontext() if moved is None else self._kernel.when(moved):
            for variable, force in zip(self._last_forces, self._rates(self._p, self._p.values()), strict=True):
                variable.value = force
        self._p.move(duration, (variable.value for variable in self._last_forces))

    def kick_and_drift(self, kick: Value, drift: Value) -> None:
        """Both at once, for plain masses. The positions then wait for the forces only, and not for the new momenta."""
        forces = list(self._rates(self._p, self._p.values()))
        self.drift(drift)
        self._q.move_by(self._p, kick * drift, forces)
        self._p.move(kick, forces)

    def store(self) -> None:
        self._q.store()
        self._p.store()

    def _rates(self, part: _Half, momenta: list[Value]) -> Iterator[Value]:
        inputs = [*self._q.values(), *momenta, self.clock.value]
        if self._width == 1:
            return inline_packed(self._kernel, self._graph, part.nodes, inputs, self._lanes)
        return inline(self._kernel, self._graph, part.nodes, inputs)


def splitting_stepper(field: VectorField, method: SplittingMethod, width: int) -> Stepper:
    """Compile a splitting `method` for `width` members at a time."""
    _require_separable(field, method)
    scheme = method.scheme(_has_quadratic_kinetic_energy(field))
    fractions = [*scheme.fractions, *[0.0] * (1 - len(scheme.fractions) % 2)]
    frame = StepLoop(field, width, field.dimension)
    kernel, last = frame.kernel, len(fractions) - 1
    durations = kernel.scratch(len(fractions))
    for index, fraction in enumerate(fractions):
        durations[index] = fraction * frame.step
    with frame.blocks() as state:
        flows = _Flows(kernel, field, state)
        with frame.steps() as flows.clock.value:
            if scheme.kick_first:
                with kernel.loop(0, last + 1, 2) as stage:
                    flows.kick(durations[stage], moved=(stage > 0) | frame.resuming.value)
                    with kernel.when(stage < last):
                        flows.drift(durations[stage + 1])
            else:
                flows.drift(durations[0])
                with kernel.loop(1, last, 2) as stage:
                    if width == 1 and _has_plain_masses(field):
                        flows.kick_and_drift(durations[stage], durations[stage + 1])
                    else:
                        flows.kick(durations[stage])
                        flows.drift(durations[stage + 1])
            flows.store()
    return frame.finish(0, (last // 2) * (field.cost + 30))
