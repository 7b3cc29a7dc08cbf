"""Newton's method for the stage equations, with the exact Jacobian at each stage."""

import numpy as np

from geomsindy.integrators.blocks import EPSILON, TINY
from geomsindy.integrators.fixed.collocation import Collocation
from geomsindy.integrators.fixed.elimination import Elimination
from geomsindy.integrators.fixed.frame import StepLoop
from geomsindy.jit import Rows, Value

_MOST_ITERATIONS = 20
# Residuals that shrink more slowly may be on their way to a spurious root, such as one beyond a pole.
_CONTRACTION = 0.3
# Below this relative size a residual leads to no other root, and may be round-off.
_NEGLIGIBLE = 1e-6
# A residual this small, relative to the terms that formed it, is round-off. One more correction follows.
_TOLERANCE = 32 * EPSILON
# Enough to shorten the step by thirty orders of magnitude and come back.
_MOST_ATTEMPTS = 200
# If the step cannot grow by this fraction, the solution ends there.
_LEAST_GROWTH = 1e-6


class Newton:
    """Solves X = x + h·A·f(X) for the stages X. `step_cost` is the cost of a step that needs no Newton iteration."""

    def __init__(self, stages: Collocation, frame: StepLoop, step_cost: int) -> None:
        self._stages, self._frame, self._kernel = stages, frame, frame.kernel
        self._jacobian = stages.field.jacobian(stages.lanes)
        entries, unknowns = len(self._jacobian.positions), stages.dimension * stages.count
        self._entries = Rows(self._kernel, frame.scratch.at(stages.size), stages.lanes)
        self._known = self._entries.at(entries)
        self._system = Elimination(self._kernel, self._known.at(stages.dimension).array, unknowns)
        self.size = (entries + stages.dimension) * stages.lanes + self._system.size
        self._iteration_cost = 1 + (unknowns**3 // 3 + 20 * unknowns**2) // step_cost

    def solve(self, state: Rows) -> Value:
        """Whether the stages were found. If the full step defeats the iteration, it is approached from shorter ones."""
        stages, kernel = self._stages, self._kernel
        for i in stages.components():
            self._known[i] = state[i]
        done, growth = kernel.variable(0.0), kernel.variable(1.0)
        attempts = kernel.variable(0)
        with kernel.repeat() as leave_if:
            for i in stages.components():
                stages.points[i] = self._known[i]
            fraction = (done.value + growth.value).minimum(1.0)
            converged = self._iterate(state, fraction * self._frame.step)
            growth.value = (fraction - done.value) * converged.select(2.0, 0.25)
            with kernel.when(converged):
                done.value = fraction
                for i in stages.components():
                    self._known[i] = stages.points[i]
            attempts.value += 1
            stuck = (growth.value < _LEAST_GROWTH * done.value) | (attempts.value >= _MOST_ATTEMPTS)
            leave_if(done.value.equals(1.0) | stuck)
        return done.value.equals(1.0)

    def advance(self, state: Rows, stiffly_accurate: bool) -> None:
        """Form the new state from the stages themselves. Their slopes would magnify round-off by the stiffness."""
        stages = self._stages
        weights = stages.vector(np.linalg.solve(stages.tableau.a.T, stages.tableau.b))
        for i in stages.components():
            if stiffly_accurate:
                state[i] = stages.points[i].lane(stages.count - 1)
            else:
                state[i] += stages.total(weights * (stages.points[i] - state[i]))

    def _iterate(self, state: Rows, step: Value) -> Value:
        kernel = self._kernel
        iteration, previous = kernel.variable(0), kernel.variable(np.inf)
        with kernel.repeat() as leave_if:
            self._frame.spend(self._iteration_cost)
            small, residual = self._linearise(state, step)
            self._system.solve()
            finite = self._correct()
            converged = small & finite
            sound = finite & (residual <= (_CONTRACTION * previous.value).maximum(_NEGLIGIBLE))
            previous.value = residual
            iteration.value += 1
            leave_if(small | ~sound | (iteration.value >= _MOST_ITERATIONS))
        return converged

    def _correct(self) -> Value:
        """Apply the correction. Returns whether the stages are still finite."""
        stages, kernel = self._stages, self._kernel
        finite = kernel.variable(True)
        for i in stages.components():
            unknowns = [i * stages.count + min(lane, stages.count - 1) for lane in range(stages.lanes)]
            stages.points[i] += kernel.vector([self._system.solution(unknown) for unknown in unknowns])
            finite.value &= stages.points[i].isfinite().all()
        return finite.value

    def _linearise(self, state: Rows, step: Value) -> tuple[Value, Value]:
        """Set up the equations for the correction. Returns whether the residual is round-off, and its relative size."""
        stages, kernel, system, a = self._stages, self._kernel, self._system, self._stages.tableau.a
        stages.evaluate_slopes()
        stages.evaluate_sizes()
        jacobian = kernel.value(self._jacobian.function.address)
        kernel.call_kernel(jacobian, stages.points.array, self._entries.array, kernel.deferred)
        system.reset_to_identity()
        small, size = kernel.variable(True), kernel.variable(0.0, stages.lanes)
        for i in stages.components():
            residual = state[i] - stages.points[i] + step * stages.mix(a, stages.slopes, i)
            scale = abs(state[i]) + abs(stages.points[i]) + abs(step) * stages.mix(abs(a), stages.sizes, i) + TINY
            small.value &= (abs(residual) <= _TOLERANCE * scale).all()
            # A variable that starts from zero is all residual until the others reach it, however short the step.
            size.value += self._known[i].equals(0.0).select(0.0, abs(residual) / scale)
            for stage in range(stages.count):
                system.set_right_side(i * stages.count + stage, residual.lane(stage), scale.lane(stage))
        positions, coefficients = kernel.table(self._jacobian.positions), kernel.table(a)
        with kernel.loop(0, len(self._jacobian.positions)) as entry:
            row, column = positions[2 * entry] * stages.count, positions[2 * entry + 1] * stages.count
            for i in kernel.each(stages.count, 1):
                for j in kernel.each(stages.count, 1):
                    slope = self._entries.array[entry * stages.lanes + j]
                    system.row(row + i)[column + j] -= step * coefficients[i * stages.count + j] * slope
        return small.value, size.value.sum()
