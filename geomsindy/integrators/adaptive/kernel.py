"""The compiled loop of `simulate`: Dormand and Prince's method of order 8, with its own step in each lane.

Each variable's error is held relative to its own size, so units do not matter. Two things relax that: no error is
asked to be below the round-off of the field, and a step that has become tiny, at a jump in the field, measures
errors against the largest value so far. Both are frozen while the step is tiny. At a singularity they grow without
bound, and would let the step leap across it.

Where the field is quiet, steps grow until all their stages can miss a narrow barrier. So unless the field is `tame`,
the interpolant must also satisfy the equations at each time that is saved.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

from geomsindy.integrators import dormand_prince
from geomsindy.integrators.adaptive.schedule import DEGREE
from geomsindy.integrators.blocks import EPSILON, TINY
from geomsindy.integrators.fixed.explicit import Stages
from geomsindy.jit import FLOAT, FLOATS, INT, INTS, Array, CompiledKernel, Kernel, Rows, Value
from geomsindy.jit.elementary import inverse_root

# The rows of a block's controls and counters. Its memory holds the state, its peaks and the size of its round-off.
# A lane runs until END. It saves the times numbered from SAVED up to STOP, in the rows OFFSET further on.
ELAPSED, STEP, STIFFNESS, END = CONTROLS = range(4)
SAVED, PIECE, STALLED, STOP, OFFSET = COUNTERS = range(5)
# A jump in the field is passed in some hundreds of tiny steps. This many mean a singularity, unless the step
# recovers by the given factor in between.
MOST_STALLED, _RECOVERY = 20_000, 1e3
# The field's round-off changes slowly, so it is measured only every so many steps, and after a bad miss.
REFRESH = 8
_BAD_MISS = 1e6
# Each integration smooths round-off, and after this many it hardly shortens the step.
_ROUNDOFF_PASSES = 3
# The most by which the error estimate magnifies round-off, whether directly or through another variable.
_ROUNDOFF = 16 * EPSILON

_STAGES, _FINAL = len(dormand_prince.STAGES), 12
_TINY_STEP, _TINY_START = 1e-12, 1e-30  # Relative to the elapsed time, and to the whole span.
# Limits on the change of the step. At equal accuracy, the usual safety factor of 0.9 loses 15% to rejected steps.
_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.7, 0.2, 6.0
# Accuracy alone keeps the step times the field's fastest rate well below this.
_STIFF_STEP = 1.5
# On smooth fields, the interpolant's miss of the equations, times the step, stays below this many tolerances.
DEFECT = 1000.0


def scratch_rows(dimension: int, inputs: int) -> int:
    """The rows of scratch memory that a thread needs."""
    return 4 * (dimension + inputs + 1) + (_STAGES + 8) * dimension + inputs * (DEGREE + 1)


@lru_cache(maxsize=32)
def adaptive_kernel(dimension: int, inputs: int, uses_time: bool, tame: bool, width: int) -> CompiledKernel:
    """The loop for any field of this kind. Its arguments are listed in `Builder.__init__`."""
    return Builder(dimension, inputs, uses_time, tame, width).build()


def scatter(kernel: Kernel, values: Rows, rows: Value, out: Array, dimension: int) -> None:
    """Write each lane's state in `values` to its row of `out`, unless that is 0."""
    lanes = kernel.scratch(values.width, INT)
    lanes[0] = rows
    for lane in kernel.each(values.width, 1):
        with kernel.when(lanes[lane] > 0):
            target = out.at(lanes[lane] * dimension)
            for i in kernel.each(dimension):
                target[i] = values.array[i * values.width + lane]


class Builder:
    """Writes the loop. A subclass that needs further arguments lists their kinds, and finds them in `more`."""

    more_kinds: tuple[str, ...] = ()

    def __init__(self, dimension: int, inputs: int, uses_time: bool, tame: bool, width: int) -> None:
        self.tame = tame
        self.dimension, self.inputs, self.uses_time, self.width = dimension, inputs, uses_time, width
        self.kernel = kernel = Kernel(*[INT] * 7, *[FLOAT] * 3, INTS, *[FLOATS] * 9, *self.more_kinds)
        self.first, self.last, self.budget, self.function, self.magnitude, *rest = kernel.arguments
        self.count, self.pieces, self.origin, self.direction, self.rtol, *rest = rest
        self.all_counters, self.all_controls, self.memory, scratch, self.atol, *rest = rest
        self.times, self.breaks, self.coefficients, self.out, kernel.deferred, *self.more = rest

        self.arguments = arguments = dimension + inputs + 1
        self.stages = Stages(Rows(kernel, scratch, width), dimension, arguments, _STAGES)
        self.new = self.stages.argument.at(self.stages.rows)
        self.probe = self.new.at(arguments)
        self.measured = self.probe.at(2 * arguments)
        self.dense = self.measured.at(dimension)
        self.polynomials = self.dense.at(7 * dimension)
        # These stages have no weight in the step, its errors or its interpolant, so their memory is free by then.
        self.weights, self.interpolated_rates, self.true_rates = self.stages.slopes[1:4]

    def build(self) -> CompiledKernel:
        kernel, dimension = self.kernel, self.dimension
        with kernel.loop(self.first, self.last) as self.block:
            self.counters = Rows(kernel, self.all_counters, self.width).at(len(COUNTERS) * self.block)
            self.controls = Rows(kernel, self.all_controls, self.width).at(len(CONTROLS) * self.block)
            self.state = Rows(kernel, self.memory, self.width).at(3 * dimension * self.block)
            self.peaks, self.sizes = self.state.at(dimension), self.state.at(2 * dimension)
            attempt, self.error = kernel.variable(0), kernel.variable(0.0, self.width)
            self.next_time = kernel.variable(self.time_to_save())
            with kernel.repeat() as leave_if:
                self.elapsed = self.controls[ELAPSED]
                self.active = (self.elapsed < self.controls[END]) & (self.counters[STALLED] < MOST_STALLED)
                leave_if(~self.active.any() | (attempt.value >= self.budget))
                self.attempt_step(attempt.value)
                attempt.value += 1
        return kernel.compile()

    def attempt_step(self, attempt: Value) -> None:
        kernel = self.kernel
        self.plan_step()
        refresh = (attempt % REFRESH).equals(0) | (self.active & ~(self.error.value < _BAD_MISS)).any()
        # Unless a drive may have jumped, the slope that ended the last step begins this one.
        with kernel.when(refresh | bool(self.inputs)):
            self.evaluate_stage(0)
        with kernel.when(refresh):
            self.measure_roundoff()
        for stage in range(1, _FINAL + 1):
            self.evaluate_stage(stage)
        self.error.value, stiff = self.estimate()
        with kernel.when(self.due().any()):
            self.prepare_dense_output()
            self.save_due_states()
        self.conclude(stiff)

    def plan_step(self) -> None:
        """Fit the proposed step into the current piece of the schedule."""
        elapsed, proposed = self.elapsed, self.controls[STEP]
        driven = self.inputs or self.uses_time  # Otherwise there is only one piece.
        piece = self.counters[PIECE].minimum(self.pieces - 1) if driven else self.kernel.value(0)
        start, end = self.breaks.gather(piece), self.breaks.gather(piece + 1)
        tiny_step = _TINY_STEP * elapsed + _TINY_START * self.breaks[self.pieces]
        self.tiny, self.recovered = proposed < tiny_step, proposed > _RECOVERY * tiny_step
        self.ends_piece = elapsed + 1.01 * proposed >= end
        self.arrival = self.ends_piece.select(end, elapsed + proposed)
        # The step is what the clock can show, so that rounding does not add up.
        step = (self.tiny & ~self.ends_piece).select(proposed, self.arrival - elapsed)
        self.step = self.active.select(step, 0.0)
        self.signed_step = self.direction * self.step
        if self.inputs:
            scale, terms = 2.0 / (end - start), self.inputs * (DEGREE + 1)
            self.position, self.stride = (elapsed - start) * scale - 1.0, self.step * scale
            with self.kernel.loop(0, terms) as term:
                self.polynomials[term] = self.coefficients.gather(piece * terms + term)

    def evaluate_stage(self, stage: int) -> None:
        argument, node = self.new if stage == _FINAL else self.stages.argument, dormand_prince.NODES[stage]
        weights, step = dormand_prince.STAGES[stage], self.signed_step
        for i in self.components():
            if stage in (0, _FINAL):
                argument[i] = self.stages.moved(self.state, step, weights, i)
            else:  # The newest slope is added apart, so that only one operation waits for it.
                newest = (step * weights[-1]) * self.stages.slopes[stage - 1][i]
                argument[i] = self.stages.moved(self.state, step, weights[:-1], i) + newest
        self.evaluate(argument, node, self.stages.slopes[stage])

    def evaluate(self, argument: Rows, node: Value | float, rates: Rows) -> None:
        """Fill `rates` with the field at the state in `argument`, at the share `node` of the step."""
        for index in self.kernel.each(self.inputs, 1):
            terms, position = self.polynomials.at(index * (DEGREE + 1)), self.position + node * self.stride
            value = terms[DEGREE]
            for power in reversed(range(DEGREE)):
                value = value * position + terms[power]
            argument[self.dimension + index] = value
        if self.uses_time:
            argument[self.dimension + self.inputs] = self.origin + self.direction * (self.elapsed + node * self.step)
        self.kernel.call_kernel(self.function, argument.array, rates.array, self.kernel.deferred)

    def components(self) -> Iterator[Value | int]:
        """For a ``for`` statement over the states."""
        return self.kernel.each(self.dimension, 1)

    def measure_roundoff(self) -> None:
        """Find the round-off of the field. A variable that is itself mostly round-off passes it on to others."""
        kernel, errors = self.kernel, self.probe.at(self.arguments)
        for i in kernel.each(self.arguments, 1):
            self.probe[i], errors[i] = self.stages.argument[i], 0.0
        for index in kernel.each(self.inputs, 1):
            terms = self.polynomials.at(index * (DEGREE + 1))
            errors[self.dimension + index] = sum(abs(terms[power]) for power in range(DEGREE + 1))
        passes = kernel.variable(0)
        with kernel.repeat() as leave_if:
            kernel.call_kernel(self.magnitude, self.probe.array, self.measured.array, kernel.deferred)
            any_noisy = kernel.variable(False)
            for i in self.components():
                self.sizes.update(i, ~self.tiny, self.measured[i])
                error = self.step * self.measured[i]
                noisy = EPSILON * error > self.rtol * abs(self.state[i])
                errors[i] = noisy.select(error, 0.0)
                any_noisy.value |= noisy.any()
            passes.value += 1
            leave_if(~any_noisy.value | (passes.value >= _ROUNDOFF_PASSES))

    def estimate(self) -> tuple[Value, Value]:
        """The square of error over tolerance (NaN if anything is not finite), and whether the step is stiff."""
        kernel, stages = self.kernel, self.stages
        *sums, probe = (kernel.variable(0.0, self.width) for _ in range(5))
        for i in self.components():
            old, new, peak, slope = self.state[i], self.new[i], self.peaks[i], stages.slopes[_FINAL][i]
            size = self.tiny.select(peak, 0.0).maximum(abs(old)).maximum(abs(new))
            roundoff = _ROUNDOFF * self.sizes[i]
            weight = 1.0 / (self.rtol * size + self.step * roundoff + (self.atol[i] + TINY))
            weight = (self.tiny & peak.equals(0.0)).select(0.0, weight)
            probe.value = probe.value + 0.0 * new + 0.0 * slope
            if not self.tame:
                self.weights[i] = weight
            fifth, third = (stages.weighted(row, i) for row in dormand_prince.ERRORS)
            # Round-off does not shrink with the step, so any that stayed in the estimate would shorten it for ever.
            fifth = (abs(fifth) - roundoff).maximum(0.0)
            # The last two stages are at the same time, so their difference shows the field's fastest rate.
            parts = [self.step * rate for rate in (fifth, third, slope - stages.slopes[_FINAL - 1][i])]
            for total, part in zip(sums, [*parts, new - stages.argument[i]], strict=True):
                scaled = weight * part
                total.value += scaled * scaled
        fifth, third, change, distance = (total.value for total in sums)
        error = fifth * (fifth / (fifth + (0.01 * third + TINY))) + (0.0 * third + probe.value)
        return error, change > _STIFF_STEP**2 * distance

    def accepted(self) -> Value:
        return self.active & (self.error.value <= 1.0)

    def time_to_save(self) -> Value:
        """The next time to save, or infinity after the last."""
        saved = self.counters[SAVED]
        return (saved < self.counters[STOP]).select(self.times.gather(saved.minimum(self.count - 1)), math.inf)

    def due(self) -> Value:
        """Whether this step covers the next time to save."""
        return self.accepted() & (self.next_time.value <= self.arrival)

    def prepare_dense_output(self) -> None:
        stages, step = self.stages, self.signed_step
        for stage in range(_FINAL + 1, _STAGES):
            self.evaluate_stage(stage)
        for i in self.components():
            change, first, last = self.new[i] - self.state[i], stages.slopes[0][i], stages.slopes[_FINAL][i]
            terms = [change, step * first - change, 2.0 * change - step * (first + last)]
            terms += [step * stages.weighted(row, i) for row in dormand_prince.DENSE]
            for k, term in enumerate(terms):
                self.dense[7 * i + k] = term
            self.error.value += 0.0 * terms[-1]

    def save_due_states(self) -> None:
        kernel, values = self.kernel, self.stages.argument
        saved, next_time = self.counters[SAVED], self.next_time.value
        with kernel.repeat() as leave_if:
            due = self.due()
            leave_if(~due.any())
            x = (self.next_time.value - self.elapsed) / self.step
            for i in self.components():
                value, rate = x * self.dense[7 * i + 6], self.dense[7 * i + 6]
                for k in reversed(range(6)):
                    inner = value + self.dense[7 * i + k]
                    value, rate = (
                        ((1.0 - x) * inner, (1.0 - x) * rate - inner) if k % 2 else (x * inner, x * rate + inner)
                    )
                values[i] = self.state[i] + value
                if not self.tame:
                    self.interpolated_rates[i] = rate
            if not self.tame:
                self.check_defect(due, x)
            rows = due.select(self.counters[SAVED] + self.counters[OFFSET], 0)
            scatter(kernel, values, rows, self.out, self.dimension)
            self.counters.update(SAVED, due, self.counters[SAVED] + 1)
            self.next_time.value = self.time_to_save()
        self.counters.update(SAVED, ~self.accepted(), saved)
        self.next_time.value = self.accepted().select(self.next_time.value, next_time)

    def check_defect(self, due: Value, x: Value) -> None:
        """Reject the step where the interpolant misses the equations at the share `x` of it."""
        self.evaluate(self.stages.argument, x, self.true_rates)
        total = self.kernel.variable(0.0, self.width)
        for i in self.components():
            miss = (self.signed_step * self.true_rates[i] - self.interpolated_rates[i]) * self.weights[i]
            total.value += miss * miss
        defect = total.value * DEFECT**-2
        self.error.value = (due & ~self.tiny & (defect > 1.0)).select(defect, self.error.value)

    def conclude(self, stiff: Value) -> None:
        """Take the step where it was accepted, and propose the next."""
        accepted, controls, counters, slopes = self.accepted(), self.controls, self.counters, self.stages.slopes
        for i in self.components():
            self.state.update(i, accepted, self.new[i])
            self.peaks[i] = self.peaks[i].maximum((accepted & ~self.tiny).select(abs(self.new[i]), 0.0))
            slopes[0].update(i, accepted, slopes[_FINAL][i])
        factor = _SAFETY * inverse_root(self.error.value, 16)
        proposed = self.step * factor.maximum(_LEAST_FACTOR).minimum(_MOST_FACTOR)
        # A step that was cut short says nothing against the longer one.
        proposed = (accepted & self.ends_piece).select(proposed.maximum(controls[STEP]), proposed)
        controls.update(STEP, self.active, proposed.maximum(TINY))
        controls.update(ELAPSED, accepted, self.arrival)
        controls[STIFFNESS] = (controls[STIFFNESS] + accepted.select(stiff.select(1.0, -0.25), 0.0)).maximum(0.0)
        counters.update(PIECE, accepted & self.ends_piece, counters[PIECE] + 1)
        stalled = self.recovered.select(0, counters[STALLED] + self.tiny.select(1, 0))
        counters.update(STALLED, self.active, stalled)
