"""Explicit Runge–Kutta methods."""

from collections.abc import Sequence

from geomsindy.integrators.field import VectorField
from geomsindy.integrators.fixed.frame import StepLoop, Stepper
from geomsindy.integrators.methods import IntegrationMethod
from geomsindy.jit import Rows, Value


class Stages:
    """The argument of the field at a stage, and its values at `count` stages, laid out in `memory`."""

    def __init__(self, memory: Rows, dimension: int, arguments: int, count: int) -> None:
        self.argument = memory
        self.slopes = [memory.at(arguments + stage * dimension) for stage in range(count)]
        self.rows = arguments + count * dimension

    def weighted(self, weights: Sequence[float], i: Value | int) -> Value:
        """Component `i` of the sum of the slopes with `weights`. The newest comes last, since it is ready last."""
        terms = [weight * slope[i] for weight, slope in zip(weights, self.slopes, strict=False) if weight]
        return sum(terms[1:], terms[0])

    def moved(self, start: Rows, step: Value, weights: Sequence[float], i: Value | int) -> Value:
        """Component `i` of `start` plus `step` times the weighted slopes."""
        return start[i] + step * self.weighted(weights, i) if any(weights) else start[i]


def explicit_stepper(field: VectorField, method: IntegrationMethod, width: int) -> Stepper:
    """Compile an explicit Runge–Kutta `method` for `width` members at a time."""
    tableau, dimension = method.tableau, field.dimension
    frame = StepLoop(field, width, dimension)
    kernel, count = frame.kernel, len(tableau.b)
    function = kernel.value(field.function(width).address)
    stages = Stages(Rows(kernel, frame.scratch, width), dimension, dimension + 1, count)
    with frame.blocks() as state, frame.steps() as time:
        for weights, node, slope in zip(tableau.a.tolist(), tableau.c.tolist(), stages.slopes, strict=True):
            for i in kernel.each(dimension, 1):
                stages.argument[i] = stages.moved(state, frame.step, weights, i)
            stages.argument[dimension] = time + node * frame.step
            kernel.call_kernel(function, stages.argument.array, slope.array, kernel.deferred)
        for i in kernel.each(dimension, 1):
            state[i] = stages.moved(state, frame.step, tableau.b.tolist(), i)
    return frame.finish(stages.rows * width, count * (field.cost + 4 * dimension + 20))
