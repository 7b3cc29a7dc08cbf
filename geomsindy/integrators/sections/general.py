"""Sections of any field, by the loop of `simulate`. The surface is carried as a last state, under error control."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import Polynomial
from sympy import Expr

from geomsindy.arrays import Floats
from geomsindy.errors import IntegrationError
from geomsindy.integrators.adaptive.ensemble import Ensemble
from geomsindy.integrators.adaptive.kernel import ELAPSED, END, Builder
from geomsindy.integrators.adaptive.schedule import make_schedule
from geomsindy.integrators.adaptive.sliding import sliding_field
from geomsindy.integrators.drives import Drive
from geomsindy.integrators.extensions import with_quantity
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.sections.zeros import FOUND, IDLE, MOST_IDLE, WANTED, horner, is_searching, scan
from geomsindy.jit import FLOATS, CompiledKernel, Value, inline

# The end of the search is not known, so it goes in spans that grow by this factor.
_GROWTH = 8.0
# It gives up after so many spans without a crossing, and sooner where each has to tabulate a Python function.
_IDLE_SPANS, _IDLE_TABULATED_SPANS = 14, 6
# Such a table holds a function to this share of its size at best.
_TABLE_TOLERANCE = 1e-13
# Row k holds the powers of x in the factor of the interpolant's k-th term: x, x(1 − x), x²(1 − x), …
_TO_POWERS = [(Polynomial([0, 1]) ** (k // 2 + 1) * Polynomial([1, -1]) ** ((k + 1) // 2)).coef for k in range(7)]


def general_section(
    field: VectorField,
    surface: Expr,
    start: Floats,
    span: float,
    drives: Sequence[Drive],
    rtol: float,
    tally: Floats,
    out: Floats,
    report: Callable[[], None],
) -> float:
    """Fill the rows of `out` with a state and its time, first searching over `span`. Returns the time reached."""
    tabulated = any(callable(drive.signal) for drive in drives)
    time, state, idle, span = 0.0, np.append(start, 0.0), 0, min(span, 1.0) if tabulated else span
    while tally[FOUND] < tally[WANTED] and tally[IDLE] < MOST_IDLE:
        if idle == (_IDLE_TABULATED_SPANS if tabulated else _IDLE_SPANS):
            break
        times, atol, before = np.array([time, time + span]), np.zeros(len(state)), tally[FOUND]
        carried = with_quantity(sliding_field(field, span, rtol, atol[1:]), surface)
        schedule = make_schedule(times, drives, carried.uses_time, max(100 * rtol, _TABLE_TOLERANCE))
        run = _Search(carried, schedule, times - time, np.array([0]), np.array([2]), np.tile(state, (2, 1)), rtol, atol)
        run.surface, run.more_tables = surface, (tally, out)
        failed = run.finish(lambda _: report()) is not None
        time, state = time + float(run.controls[0, ELAPSED, 0]), run.memory[0, : len(state), 0]
        if failed:
            raise IntegrationError(time, run.cause(0))
        idle = idle + 1 if tally[FOUND] == before else 0
        needed = time * (tally[WANTED] + 1 - tally[FOUND]) / tally[FOUND] if tally[FOUND] and not idle else math.inf
        span = min(_GROWTH * span, needed)
    return time


class _Search(Ensemble):
    stiff_operations = math.inf  # The stiff solver runs outside the loop that finds the crossings.
    surface: Expr

    def compiled(self) -> CompiledKernel:
        return self.field.built(_build, self.surface)


def _build(field: VectorField, surface: Expr) -> CompiledKernel:
    return _SectionBuilder(field, surface).build()


class _SectionBuilder(Builder):
    more_kinds = (FLOATS, FLOATS)

    def __init__(self, field: VectorField, surface: Expr) -> None:
        super().__init__(field.dimension, len(field.inputs), field.uses_time, True, 1)
        self._graph, self._surface = field.graph, field.graph.node(surface)

    def plan_step(self) -> None:
        super().plan_step()
        # The surface starts each step from its true value, so that its errors do not add up.
        time = self.origin + self.elapsed
        arguments = [*(self.state[i] for i in range(self.dimension)), *[time] * (self.inputs + 1)]
        self.state[self.dimension - 1] = next(inline(self.kernel, self._graph, [self._surface], arguments))

    def due(self) -> Value:
        return self.accepted()

    def save_due_states(self) -> None:
        kernel, (tally, out), last = self.kernel, self.more, self.dimension - 1

        def record(x: Value) -> None:
            row = out.at(tally[FOUND].truncated() * self.dimension)
            for i in kernel.each(last, 1):
                row[i] = horner(self._polynomial(i), x)
            row[last] = self.origin + (self.elapsed + x * self.step)

        with kernel.when(self.accepted()):
            scan(kernel, tally, self._polynomial(last), record)
        self.controls[END] = is_searching(tally).select(self.controls[END], 0.0)

    def _polynomial(self, i: Value | int) -> list[Value]:
        """The interpolant of state `i`, in powers of the share of the step."""
        coefficients = [self.state[i], *[self.kernel.value(0.0)] * 7]
        for k, weights in enumerate(_TO_POWERS):
            for power in np.flatnonzero(weights):
                coefficients[power] += weights[power] * self.dense[7 * i + k]
        return coefficients
