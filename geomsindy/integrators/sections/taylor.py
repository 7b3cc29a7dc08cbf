"""Sections by Taylor's method, for small analytic fields.

Near round-off its steps are several times longer than those of a Runge–Kutta method, and its polynomial comes free.
"""

from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np
from sympy import Expr

from geomsindy.arrays import Floats
from geomsindy.integrators.adaptive.kernel import inverse_16th_root
from geomsindy.integrators.blocks import TINY
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.sections.series import Series, convolutions
from geomsindy.integrators.sections.zeros import FOUND, horner, is_searching, scan
from geomsindy.jit import FLOAT, FLOATS, INT, CompiledKernel, Kernel, Value

_ORDER = 16
# Beyond this the code takes over a second to compile, which a section seldom wins back.
_MOST_CONVOLUTIONS = 40
# A step that is this much shorter than its series was made for has its error judged against too large a size.
_LEAST_SHARE, _MOST_SHARE = 0.25, 2.0
# A step this small a share of the time so far means a singularity.
_STALLED = 1e-13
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
    program, numbers = field.graph.program([*field.nodes, field.graph.node(surface)])
    if convolutions(program) + len(program.operations) / _ORDER > _MOST_CONVOLUTIONS:
        return None
    kernel, dimension = Kernel(INT, FLOAT, FLOATS, FLOATS, FLOATS, FLOATS), field.dimension
    budget, rtol, memory, tally, out, kernel.deferred = kernel.arguments
    roots = [position for position, (name, _) in enumerate(program.operations) if name in ("sqrt", "pow")]

    def filled(row: Iterable[Value | None]) -> list[Value]:
        return [kernel.value(0.0) if coefficient is None else coefficient for coefficient in row]

    with kernel.loop(0, budget):
        *state, time, lost, step = (memory[i] for i in range(dimension + 3))
        with kernel.when(~is_searching(tally) | (time > _ENDLESS)):
            kernel.finish(_ENDED)
        with kernel.when(~(step > _STALLED * time + TINY)):
            kernel.finish(_FAILED)
        series = Series(kernel, program, numbers.tolist(), state, time, step)
        orders = [
            [*(series.variable(i, k) for i in range(dimension)), series.at(program.outputs[-1], k)]
            for k in range(_ORDER + 1)
        ]
        rows = list(map(filled, zip(*orders, strict=True)))
        share = _share(rows, rtol)
        memory[dimension + 2] = step * share.maximum(_LEAST_SHARE**4)
        with kernel.when(share >= _LEAST_SHARE):

            def record(x: Value) -> None:
                row = out.at(tally[FOUND].truncated() * (dimension + 1))
                for i in range(dimension):
                    row[i] = horner(rows[i], x * share)
                row[dimension] = time + (lost + x * share * step)

            powers = [share]
            for k in range(2, _ORDER + 1):
                powers.append(powers[k // 2 - 1] * powers[k - k // 2 - 1])
            for position in roots:
                # The series of sqrt(x**2) goes on as x through 0, where the function turns.
                root = filled([series.at(position, k) for k in range(_ORDER)])
                with kernel.when(root[0] * _value(root, powers[:-1]) < 0.0):
                    kernel.finish(_FAILED)
            for i in range(dimension):
                memory[i] = _value(rows[i], powers)
            duration = lost + share * step
            memory[dimension] = later = time + duration
            memory[dimension + 1] = (time - later) + duration
            scan(kernel, tally, [rows[-1][0], *map(Value.__mul__, rows[-1][1:], powers)], record)
    return kernel.compile(carefully=True)


def _share(rows: list[list[Value]], rtol: Value) -> Value:
    """The share of the step over which the last terms of each series stay below `rtol` of its size. 0 after a NaN."""
    errors = []
    for row in rows:
        size = reduce(Value.__add__, map(abs, row[: _ORDER // 4]))
        errors.append((abs(row[-1]) + abs(row[-2])) / (rtol * size + TINY))
    error = reduce(Value.__add__, errors)
    return error.isfinite().select(inverse_16th_root(error).minimum(_MOST_SHARE), 0.0)


def _value(row: list[Value], powers: list[Value]) -> Value:
    """The series, summed from its small end in four chains that run side by side."""
    terms = [coefficient * power for coefficient, power in zip(row[1:], powers, strict=True)][::-1]
    return reduce(Value.__add__, (reduce(Value.__add__, terms[i::4]) for i in range(4))) + row[0]
