"""Sections by Taylor's method, for small analytic fields.

Near round-off its steps are several times longer than those of a Runge–Kutta method, and its polynomial comes free.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from sympy import Expr

from geomsindy.arrays import Floats
from geomsindy.integrators.adaptive.kernel import inverse_root
from geomsindy.integrators.blocks import TINY
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.sections.series import Series, has_series
from geomsindy.integrators.sections.zeros import FOUND, horner, is_searching, scan
from geomsindy.jit import FLOAT, FLOATS, INT, CompiledKernel, Kernel, Value

_ORDER = 22
# Beyond this the code takes over a second to compile, which a section seldom wins back.
_MOST_OPERATIONS = 300
# A step that is this much shorter than its series was made for has its error judged against too large a size.
_LEAST_SHARE, _MOST_SHARE = 0.25, 2.0
# The root that gives the step may be 6% too large, which would make the error four times what is allowed.
_SAFETY = 0.94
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
    if len(program.operations) + field.dimension > _MOST_OPERATIONS or not has_series(program):
        return None
    kernel, dimension = Kernel(INT, FLOAT, FLOATS, FLOATS, FLOATS, FLOATS), field.dimension
    budget, rtol, memory, tally, out, kernel.deferred = kernel.arguments

    def row(i: Value | int) -> list[Value]:
        start = table.at(i * (_ORDER + 1))
        return [start[k] for k in range(_ORDER + 1)]

    def keep(k: Value | int, states: list[Value], operations: list[Value] | dict[int, Value]) -> None:
        for i, coefficient in enumerate([*states, *(operations[position] for position in watched)]):
            table[k + i * (_ORDER + 1)] = coefficient

    with kernel.loop(0, budget):
        *state, time, lost, step = (memory[i] for i in range(dimension + 3))
        with kernel.when(~is_searching(tally) | (time > _ENDLESS)):
            kernel.finish(_ENDED)
        with kernel.when(~(step > _STALLED * time + TINY)):
            kernel.finish(_FAILED)
        series = Series(kernel, program, numbers.tolist(), state, time, step)
        # The series of the states, then that of the surface, then those of the roots.
        watched = [program.outputs[-1], *series.roots]
        table = kernel.scratch((dimension + len(watched)) * (_ORDER + 1))
        keep(0, state, series.starts)
        for coefficients in series.orders(_ORDER):
            keep(*coefficients)
        error = kernel.variable(0.0)
        for i in kernel.each(dimension + 1, 1):
            error.value += _error(row(i), rtol)
        share = error.value.isfinite().select((_SAFETY * inverse_root(error.value, _ORDER)).minimum(_MOST_SHARE), 0.0)
        memory[dimension + 2] = step * share.maximum(_LEAST_SHARE**4)
        with kernel.when(share >= _LEAST_SHARE):

            def record(x: Value) -> None:
                found = out.at(tally[FOUND].truncated() * (dimension + 1))
                for i in kernel.each(dimension, 1):
                    found[i] = horner(row(i), x * share)
                found[dimension] = time + (lost + x * share * step)

            powers = [share]
            for k in range(2, _ORDER + 1):
                powers.append(powers[k // 2 - 1] * powers[k - k // 2 - 1])
            for i in kernel.each(len(series.roots), 1):
                # The series of sqrt(x**2) goes on as x through 0, where the function turns.
                root = row(i + dimension + 1)
                with kernel.when(root[0] * _value(root, powers) < 0.0):
                    kernel.finish(_FAILED)
            for i in kernel.each(dimension, 1):
                memory[i] = _value(row(i), powers)
            duration = lost + share * step
            memory[dimension] = later = time + duration
            memory[dimension + 1] = (time - later) + duration
            level, *rest = row(dimension)
            scan(kernel, tally, [level, *map(Value.__mul__, rest, powers)], record)
    return kernel.compile(carefully=True)


def _error(row: list[Value], rtol: Value) -> Value:
    """The last terms of a series, over `rtol` of its size."""
    size = reduce(Value.__add__, map(abs, row[:4]))
    return (abs(row[-1]) + abs(row[-2])) / (rtol * size + TINY)


def _value(row: list[Value], powers: list[Value]) -> Value:
    """The series, summed from its small end in four chains that run side by side."""
    terms = [coefficient * power for coefficient, power in zip(row[1:], powers, strict=True)][::-1]
    return reduce(Value.__add__, (reduce(Value.__add__, terms[i::4]) for i in range(4))) + row[0]
