"""The tangent loop for stiff equations: an L-stable method with error control, and Newton's method for each stage."""

from functools import cache

from geomsindy.fitting.shooting.cells import Cells
from geomsindy.fitting.shooting.tangent import TangentLoop, Variant
from geomsindy.integrators.fixed.elimination import Elimination
from geomsindy.jit import CompiledKernel, Value

# Hairer and Wanner's singly diagonally implicit method of order 4. Its weights are its last row.
SDIRK = (
    (1 / 4, 0, 0, 0, 0),
    (1 / 2, 1 / 4, 0, 0, 0),
    (17 / 50, -1 / 25, 1 / 4, 0, 0),
    (371 / 1360, -137 / 2720, 15 / 544, 1 / 4, 0),
    (25 / 24, -49 / 48, 125 / 16, -85 / 12, 1 / 4),
)
_EMBEDDED = (59 / 48, -17 / 96, 225 / 32, -85 / 12, 0)
# Errors are relative to each state, down to this share of its scale.
_SMALL = 1e-3
_NEWTON_ITERATIONS, _NEWTON_SHARE = 8, 0.01
# More steps than this between two samples, or one under this share of their distance, mean a blow-up.
_MOST_STEPS, _SHORTEST = 2000, 1e-14
_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.8, 0.1, 5.0


@cache
def stiff_kernel(variant: Variant) -> CompiledKernel:
    """The loop for the tableau `SDIRK` and a `tolerance`. Segments differ in their steps, so it has one lane."""
    return _StiffLoop(variant).write().compile()


class _StiffLoop(TangentLoop):
    def __init__(self, variant: Variant) -> None:
        super().__init__(variant, True)
        self.system = Elimination(self.kernel, self.given.system, self.given.dimension, self.given.padded)
        self.proposed = self.kernel.variable(float("inf"))

    def advance(self, samples: Value, span: Value) -> None:
        kernel, given = self.kernel, self.given
        left, count = kernel.variable(span), kernel.variable(0)
        with kernel.repeat() as leave_if:
            step, error = self.proposed.value.minimum(left.value), kernel.variable(0.0)
            with kernel.loop(0, given.nstages) as stage:
                self.drive(samples, span - left.value + given.nodes[stage] * step)
                error.value += self._solve_stage(stage, step)
            error.value = (error.value + self._error(step)).sqrt()
            accepted = error.value <= 1.0
            with kernel.when(accepted):
                self.combine(given.nstages, step, self.current)
                left.value -= step
            factor = _SAFETY / error.value.sqrt().sqrt()
            factor = (factor > _LEAST_FACTOR).select(factor.minimum(_MOST_FACTOR), _LEAST_FACTOR)
            # A step that was cut short says nothing against the longer one.
            self.proposed.value = (accepted & (step < self.proposed.value)).select(self.proposed.value, step * factor)
            count.value += 1
            leave_if((left.value <= 0.0) | (count.value >= _MOST_STEPS) | (self.proposed.value < _SHORTEST * span))
        with kernel.when(left.value > 0.0):
            self.current[0], self.proposed.value = float("nan"), float("inf")

    def _solve_stage(self, stage: Value, step: Value) -> Value:
        """Find the stage's slope. The derivatives are linear, so they are exact once the state has converged.

        Returns the square of the last correction, in tolerances.
        """
        kernel, given = self.kernel, self.given
        slope, correction = self.slopes.at(stage * self.size), self.spare
        with kernel.loop(0, self.size) as i:
            slope[i] = (stage > 0).select(slope[i - self.size], 0.0)
        count, change = kernel.variable(0), kernel.variable(0.0)
        with kernel.repeat() as leave_if:
            self.combine(stage, step, self.stage)
            self.slope(correction)
            with kernel.loop(0, self.size) as i:
                correction[i] = correction[i] - slope[i]
            self._newton_matrix(SDIRK[0][0] * step)
            self._solve(correction)
            with kernel.loop(0, self.size) as i:
                slope[i] = slope[i] + correction[i]
            change.value = 0.0
            with kernel.loop(0, given.dimension) as row:
                moved = step * correction[row * given.padded] / self._tolerance(row)
                change.value += moved * moved
            count.value += 1
            leave_if(~(change.value > _NEWTON_SHARE**2) | (count.value >= _NEWTON_ITERATIONS))
        return change.value

    def _solve(self, matrix: Cells) -> None:
        """Apply the inverse of the coefficients in `system` to `matrix`."""
        kernel, given = self.kernel, self.given
        with kernel.loop(0, given.dimension) as row:
            self.system.set_right_side(row, matrix[row * given.padded], given.scale[row])
            with kernel.loop(1, given.padded) as column:
                self.system.row(row)[given.dimension + column] = matrix[row * given.padded + column]
        self.system.solve()
        with kernel.loop(0, given.dimension) as row, kernel.loop(0, given.padded) as column:
            matrix[row * given.padded + column] = self.system.row(row)[given.dimension + column]

    def _newton_matrix(self, step: Value) -> None:
        """system = I − step × M⁻¹ × Jacobian."""
        kernel, given, system = self.kernel, self.given, self.system
        system.reset_to_identity()
        with kernel.loop(0, given.dimension) as row:
            system.row(row)[row] = 0.0
            with kernel.loop(given.row_bounds[row], given.row_bounds[row + 1]) as slot:
                system.row(row)[given.slot_offsets[slot] // given.padded] = -step * given.jacobian[slot]
        if self.mass:
            self.mass.divide(Cells(kernel, system.row(given.split), 1), system.stride, given.dimension, 1)
        with kernel.loop(0, given.dimension) as row:
            system.row(row)[row] = system.row(row)[row] + 1.0

    def _error(self, step: Value) -> Value:
        """The square of the step's error, in tolerances."""
        total = self.kernel.variable(0.0)
        with self.kernel.loop(0, self.given.dimension) as row:
            slopes = self.slopes.at(row * self.given.padded)
            parts = ((b - c) * slopes[i * self.size] for i, (b, c) in enumerate(zip(SDIRK[-1], _EMBEDDED, strict=True)))
            error = step * sum(parts) / self._tolerance(row)
            total.value += error * error
        return total.value

    def _tolerance(self, row: Value) -> Value:
        place = row * self.given.padded
        size = abs(self.current[place]).maximum(abs(self.stage[place]))
        return self.given.tolerance * (size + _SMALL * self.given.scale[row])
