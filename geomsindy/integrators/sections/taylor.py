"""Sections by Taylor's method, for small analytic fields.

Near round-off its steps are several times longer than those of a Runge–Kutta method, and its polynomial comes free.
"""

from collections.abc import Callable

import numpy as np
from sympy import Expr

from geomsindy.arrays import Floats
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.sections.zeros import FOUND, is_searching, scan
from geomsindy.integrators.taylor.series import has_series
from geomsindy.integrators.taylor.step import LEAST_SHARE, MOST_OPERATIONS, TaylorStep, has_stalled, next_step
from geomsindy.jit import FLOAT, FLOATS, INT, CompiledKernel, Kernel, Value

_ORDER = 22
_STEPS_PER_CALL = 200_000
_ENDLESS = 1e300
_PAUSED, _ENDED, _FAILED = range(3)


def taylor_section(
    field: VectorField,
    surface: Expr,
    start: Floats,
    first_step: float,
    rtol: float,
    tally: Floats,
    out: Floats,
    report: Callable[[], None],
) -> float | None:
    """Fill the rows of `out` with a state and its time. Returns the time reached, or None if another method must."""
    kernel = None if field.inputs else field.built(_build, surface)
    if kernel is None:
        return None
    memory = np.append(start, [0.0, 0.0, first_step])
    while (status := kernel(_STEPS_PER_CALL, rtol, memory, tally, out, field.deferred)) == _PAUSED:
        report()
    return None if status == _FAILED else float(memory[-3])


def _build(field: VectorField, surface: Expr) -> CompiledKernel | None:
    """Its memory holds the state, the time, what the time's sums have lost, and the next step."""
    level = field.graph.node(surface)
    program, _ = field.graph.program([*field.nodes, level])
    if len(program.operations) + field.dimension > MOST_OPERATIONS or not has_series(program):
        return None
    kernel, dimension = Kernel(INT, FLOAT, FLOATS, FLOATS, FLOATS, FLOATS), field.dimension
    budget, rtol, memory, tally, out, kernel.deferred = kernel.arguments
    with kernel.loop(0, budget):
        *state, time, lost, step = (memory[i] for i in range(dimension + 3))
        with kernel.when(~is_searching(tally) | (time > _ENDLESS)):
            kernel.finish(_ENDED)
        with kernel.when(has_stalled(step, time)):
            kernel.finish(_FAILED)
        series = TaylorStep(kernel, field, _ORDER, state, time, step, rtol, lambda _: 0.0, [level])
        share, ends = series.take(lambda share: share)
        memory[dimension + 2] = next_step(step, share)
        with kernel.when(share >= LEAST_SHARE):

            def record(x: Value) -> None:
                row = out.at(tally[FOUND].truncated() * (dimension + 1))
                for i, value in enumerate(series.at(x * share)[0][:dimension]):
                    row[i] = value
                row[dimension] = time + (lost + x * share * step)

            for i in range(dimension):
                memory[i] = ends[i]
            duration = lost + share * step
            memory[dimension] = later = time + duration
            memory[dimension + 1] = (time - later) + duration
            powers = [kernel.value(1.0), share]
            for k in range(2, _ORDER + 1):
                powers.append(powers[k // 2] * powers[k - k // 2])
            scan(kernel, tally, list(map(Value.__mul__, series.coefficients(dimension), powers)), record)
    return kernel.compile(carefully=True)
