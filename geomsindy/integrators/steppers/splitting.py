"""Splitting methods. The field is written into the loop, and the state stays in registers."""

from geomsindy.integrators.methods import SplittingMethod
from geomsindy.integrators.steppers.frame import Frame, Stepper
from geomsindy.models import VectorField
from geomsindy.symbolic.jit import Kernel, Rows, Value, inline, inline_packed, simd_width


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


class _Half:
    """The positions or the momenta, in registers. A register holds one variable of all members, or `lanes` of one."""

    def __init__(self, kernel: Kernel, memory: Rows, nodes: list[int], lanes: int) -> None:
        self.nodes, self.lanes, self._memory = nodes, lanes, memory
        last = len(nodes) - 1
        self._registers = [
            kernel.variable(kernel.vector([memory[min(start + lane, last)] for lane in range(lanes)]))
            if lanes > 1
            else kernel.variable(memory[start])
            for start in range(0, len(nodes), lanes)
        ]
        self.rates = [kernel.variable(0.0, lanes * memory.width) for _ in self._registers]

    def values(self) -> list[Value]:
        values = [register.value for register in self._registers]
        if self.lanes == 1:
            return values
        return [values[i // self.lanes].lane(i % self.lanes) for i in range(len(self.nodes))]

    def move(self, duration: Value) -> None:
        for register, rate in zip(self._registers, self.rates, strict=True):
            register.value += duration * rate.value

    def store(self) -> None:
        for row, value in enumerate(self.values()):
            self._memory[row] = value


def splitting_stepper(field: VectorField, method: SplittingMethod, width: int) -> Stepper:
    """Compile a splitting `method` for `width` members at a time."""
    _require_separable(field, method)
    scheme = method.scheme(_has_quadratic_kinetic_energy(field))
    fractions = [*scheme.fractions, *[0.0] * (1 - len(scheme.fractions) % 2)]
    half, last = field.dimension // 2, len(fractions) - 1
    lanes = simd_width() if width == 1 and half >= simd_width() else 1
    frame = Frame(field.dimension, width, field.dimension)
    kernel = frame.kernel
    durations = kernel.scratch(len(fractions))
    for index, fraction in enumerate(fractions):
        durations[index] = fraction * frame.step

    def update_rates(part: _Half) -> None:
        inputs = [*q.values(), *p.values(), clock.value]
        if width == 1:
            rates = inline_packed(kernel, field.graph, part.nodes, inputs, lanes)
        else:
            rates = inline(kernel, field.graph, part.nodes, inputs)
        for variable, rate in zip(part.rates, rates, strict=True):
            variable.value = rate

    def move(part: _Half, duration: Value) -> None:
        part.move(duration)
        if part is q:
            clock.value += duration

    with frame.blocks() as state:
        q = _Half(kernel, state, field.nodes[:half], lanes)
        p = _Half(kernel, state.at(half), field.nodes[half:], lanes)
        outer, inner = (p, q) if scheme.kick_first else (q, p)
        with frame.steps() as time:
            clock, stage = kernel.variable(time), kernel.variable(0)
            with kernel.repeat() as leave_if:
                if scheme.kick_first:
                    # The force that ended one step begins the next.
                    with kernel.when((stage.value > 0) | frame.resuming.value):
                        update_rates(outer)
                else:
                    update_rates(outer)
                move(outer, durations[stage.value])
                leave_if(stage.value.equals(last))
                update_rates(inner)
                move(inner, durations[stage.value + 1])
                stage.value += 2
            q.store()
            p.store()
    return frame.finish(0, (last // 2) * (field.cost + 30))
