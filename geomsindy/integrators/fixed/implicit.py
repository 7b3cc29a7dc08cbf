"""Implicit Runge–Kutta methods, with the stages side by side in vector lanes.

The stage equations are solved by fixed-point sweeps until the stages stop changing. Where the sweeps fail, a second
kernel takes over, which knows the round-off of the field and has Newton's method.
"""

from functools import partial

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.integrators.blocks import EPSILON, TINY
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.fixed.collocation import Collocation
from geomsindy.integrators.fixed.frame import StepLoop, Stepper
from geomsindy.integrators.fixed.newton import Newton
from geomsindy.integrators.methods import IntegrationMethod
from geomsindy.integrators.tableaus import Tableau
from geomsindy.jit import Rows, Value

# Sweeps that gain less than a bit each are slower than Newton's method.
_MOST_SWEEPS = 60
# Changes pass between positions and momenta, so only every other sweep need improve on the best.
_PATIENCE = 3
_TYPICAL_SWEEPS = 10


def implicit_stepper(field: VectorField, method: IntegrationMethod, with_newton: bool = False) -> Stepper:
    """Compile an implicit `method`, for one member at a time, with or without Newton's method."""
    tableau, dimension = method.tableau, field.dimension
    lanes = Collocation.lanes_for(tableau)
    frame = StepLoop(field, 1, (2 + lanes) * dimension)
    kernel = frame.kernel
    stages = Collocation(kernel, field, tableau, frame.scratch)
    cost = _TYPICAL_SWEEPS * (field.cost + 4 * len(tableau.b) * dimension + 30) * -(-lanes // 4)
    newton = Newton(stages, frame, cost) if with_newton else None
    with frame.blocks() as state, frame.steps() as time:
        sweeps = _Sweeps(stages, state, frame.step)
        stages.points[dimension] = time + stages.vector(tableau.c) * frame.step
        solved = sweeps.solve(with_newton)
        if newton is None:
            frame.fail_if(~solved)
        with kernel.when(solved):
            sweeps.advance()
        if newton is not None:
            with kernel.when(~solved):
                frame.fail_if(~newton.solve(state))
                newton.advance(state, method.isstifflyaccurate)
                sweeps.forget()
    if newton is None:
        return frame.finish(stages.size, cost, partial(field.built, implicit_stepper, method, True))
    return frame.finish(stages.size + newton.size, cost)


def _coupling(tableau: Tableau) -> Floats:
    """a[i, j]/b[j]. For Gauss these and their transposes sum to exactly 1, so rounding does not spoil symplecticity."""
    ratios = tableau.a / tableau.b
    return np.tril(ratios) + np.triu(1 - ratios.T, 1)


def _extrapolation(tableau: Tableau) -> Floats:
    """From the last step's increments to the next step's stages, along the collocation polynomial."""
    a, b, c = tableau.a, tableau.b, tableau.c
    onward = np.ones_like(a)
    for j, k in zip(*np.nonzero(1 - np.eye(len(c))), strict=True):
        onward[:, j] *= (1 + c - c[k]) / (c[j] - c[k])
    return a @ onward / b


class _Sweeps:
    """Fixed-point iteration. After the state, a member keeps what its sums lost, and its last increments h·b·f."""

    def __init__(self, stages: Collocation, state: Rows, step: Value) -> None:
        self._stages, self._state, self._step = stages, state, step
        self._lost = state.at(stages.dimension)
        self._increments = Rows(stages.kernel, state.at(2 * stages.dimension).array, stages.lanes)

    def solve(self, with_roundoff: bool) -> Value:
        """Whether the stages converged to round-off."""
        stages, state, kernel = self._stages, self._state, self._stages.kernel
        if with_roundoff:
            for i in stages.components():
                stages.points[i] = state[i]
            stages.evaluate_sizes()
        for i in stages.components():
            stages.points[i] = state[i] + stages.mix(_extrapolation(stages.tableau), self._increments, i)
        weights = stages.vector(stages.tableau.b) * self._step
        tolerance = 2 * EPSILON * stages.dimension * stages.lanes
        best, misses, sweep = kernel.variable(np.inf), kernel.variable(0), kernel.variable(0)
        with kernel.repeat() as leave_if:
            stages.evaluate_slopes()
            changes = kernel.variable(0.0, stages.lanes)
            for i in stages.components():
                self._increments[i] = weights * stages.slopes[i]
                point = state[i] + (stages.mix(_coupling(stages.tableau), self._increments, i) + self._lost[i])
                scale = abs(state[i]) + TINY + abs(point)
                if with_roundoff:
                    scale += abs(self._step) * stages.sizes[i]
                changes.value += abs(point - stages.points[i]) / scale
                stages.points[i] = point
            change = changes.value.sum()
            improved, solved = change < best.value, change <= tolerance
            best.value = best.value.minimum(change)
            misses.value = improved.select(0, misses.value + 1)
            sweep.value += 1
            # Stopping at a tolerance would leave an error of one sign in every step, and the energy would drift.
            settled = change.equals(0.0) | (solved & ~improved)
            leave_if(settled | (misses.value >= _PATIENCE) | (sweep.value >= _MOST_SWEEPS))
        return solved

    def advance(self) -> None:
        """Add the increments to the state, by compensated summation."""
        for i in self._stages.components():
            start, increment = self._state[i], self._stages.total(self._increments[i]) + self._lost[i]
            self._state[i] = end = start + increment
            self._lost[i] = (start - end) + increment

    def forget(self) -> None:
        """Drop what failed sweeps left behind."""
        for i in self._stages.components():
            self._lost[i] = self._increments[i] = 0.0
