"""Drive the compiled loop of `simulate`, and step in where a member is stiff, stalls or blows up."""

from collections.abc import Callable

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.integrators.adaptive import kernel as adaptive
from geomsindy.integrators.adaptive.kernel import (
    ELAPSED,
    END,
    MOST_STALLED,
    PIECE,
    REFRESH,
    SAVED,
    STALLED,
    STEP,
    STIFFNESS,
)
from geomsindy.integrators.adaptive.schedule import Schedule
from geomsindy.integrators.adaptive.stiff import LEAST_GAIN, StiffStretch
from geomsindy.integrators.blocks import aligned, block_width, interleaved, share_blocks, steps_per_call
from geomsindy.integrators.features import can_jump, is_tame
from geomsindy.integrators.field import VectorField
from geomsindy.jit import CompiledKernel

# As a share of the span. A wrong guess costs a few steps, and one taken from the state would depend on its offset.
FIRST_STEP = 1e-6
# The stiff solver is tried after this many steps at the limit of stability, if more than about a second's work is left.
_STIFF_STEPS = 1000.0
STIFF_OPERATIONS = 1e9
# A variable that stalls the run after growing by this factor has blown up.
_BLOWN_UP = 1e6
# With a jump in the equations, so many steps that cover under this share of the span are chatter, not motion.
_CRAWL_STEPS, _CRAWL_SHARE = 1_000_000, 1e-3
BAR_LENGTH = 1000


def step_cost(field: VectorField) -> int:
    """The rough number of operations in a step."""
    return 12 * (field.cost + 12 * field.dimension + 30)


class Ensemble:
    """Members on their way. Each goes through `length` of the elapsed `times`, from the one numbered `first`.

    `states` has a row for each such time, member after member, and already holds the starts. A failure lowers
    `horizon`, beyond which no member goes.
    """

    stiff_operations = STIFF_OPERATIONS
    more_tables: tuple[Floats, ...] = ()  # For a subclass whose loop takes them.

    def __init__(
        self,
        field: VectorField,
        schedule: Schedule,
        times: Floats,
        first: Indices,
        length: Indices,
        states: Floats,
        rtol: float,
        atol: Floats,
    ) -> None:
        self.field, self.schedule, self.times, self.states = field, schedule, times, states
        self.rtol, self.atol, self.horizon = rtol, atol, float(times[-1])
        self.width, rows = block_width(len(first), field.cost), np.cumsum(length) - length
        self.starts = starts = states[rows]
        self.cost = step_cost(field)
        self.memory = interleaved(np.hstack((starts, abs(starts), np.zeros_like(starts))), self.width)
        begin, end, zero = times[first], times[first + length - 1], np.zeros_like(first)
        self.controls = interleaved(np.array([begin, FIRST_STEP * (end - begin), zero, end]).T, self.width)
        piece = schedule.breaks.searchsorted(begin, "right") - 1
        counters = np.array([first + 1, piece, zero, first + length, rows - first], dtype=np.int64)
        self.counters = interleaved(counters.T, self.width)
        self.controls[-1, ELAPSED, (len(first) - 1) % self.width + 1 :] = np.inf  # Spare lanes have nothing to do.
        self.patience = np.full_like(self.controls[:, STEP], _STIFF_STEPS)
        self.shown = 0

    def compiled(self) -> CompiledKernel:
        """The loop that advances the members."""
        field = self.field
        return adaptive.adaptive_kernel(field.dimension, len(field.inputs), field.uses_time, is_tame(field), self.width)

    def finish(self, report: Callable[[int], object]) -> int | None:
        """Run to the end. Returns the member that failed first, if any did."""
        field, schedule, blocks, inputs = self.field, self.schedule, len(self.memory), len(self.field.inputs)
        kernel = self.compiled()
        budget = REFRESH * steps_per_call(REFRESH * self.cost, blocks)
        functions = (field.function(self.width).address, field.magnitude(self.width, inexact=True).address)
        sizes = (len(self.times), len(schedule.breaks) - 1)
        tables = (self.atol, self.times, schedule.breaks, schedule.coefficients, self.states, field.deferred)

        def advance(first: int, last: int) -> None:
            scratch = aligned(adaptive.scratch_rows(field.dimension, inputs), self.width)
            numbers = (schedule.origin, schedule.direction, self.rtol)
            memory = (self.counters, self.controls, self.memory, scratch)
            kernel(first, last, budget, *functions, *sizes, *numbers, *memory, *tables, *self.more_tables)

        elapsed, end, failed = self.controls[:, ELAPSED], self.controls[:, END], None
        span = np.maximum(end - elapsed, 0.0)
        checkpoint, steps = elapsed.copy(), 0
        while True:
            share_blocks(advance, blocks)
            if (elapsed >= end).all():
                return failed
            work_left = (end - elapsed) * self.cost / self.stiff_operations > self.controls[:, STEP]
            for block, lane in np.argwhere(work_left & (self.controls[:, STIFFNESS] > self.patience)):
                self._cross_stiff_stretch(block, lane, report)
            steps += budget
            if steps >= _CRAWL_STEPS and (most := self.most_steps()) < np.inf:
                crawling = elapsed < checkpoint + steps / most * span
                self.counters[:, STALLED][crawling] = MOST_STALLED
                checkpoint, steps = elapsed.copy(), 0
            if (stalled := (self.counters[:, STALLED] >= MOST_STALLED) & (elapsed < end)).any():
                failed = int(np.where(stalled, elapsed, np.inf).argmin())
                self.stop_at(stalled)
            self._show(report)

    def most_steps(self) -> float:
        """A member that would take more steps than this is stopped."""
        return _CRAWL_STEPS / _CRAWL_SHARE if can_jump(self.field) else np.inf

    def stop_at(self, stalled: Mask) -> None:
        """End the run of every member where the first of the `stalled` lanes is."""
        self.controls[:, END] = self.horizon = float(self.controls[:, ELAPSED][stalled].min())

    def cause(self, member: int) -> str:
        """Why `member` could not go on."""
        block, lane = divmod(member, self.width)
        state, peaks, _ = np.split(self.memory[block, :, lane], 3)
        start = abs(self.starts[member])
        with np.errstate(all="ignore"):
            growth = np.where(abs(state) >= peaks, abs(state) / np.where(start > 0, start, start.max() or 1.0), 0.0)
        if growth.max() > _BLOWN_UP:
            name, value = self.field.names[growth.argmax()], state[growth.argmax()]
            return f"the solution blows up: {name} has reached {value:.3g}. Stop earlier, or check the equations."
        return (
            "the step shrank to nothing at a singularity, where the equations are infinite, undefined or switch back "
            "and forth. Stop earlier, or smooth the equations there."
        )

    def _cross_stiff_stretch(self, block: int, lane: int, report: Callable[[int], object]) -> None:
        controls, counters = self.controls[block, :, lane], self.counters[block, :, lane]
        state, peaks, _ = np.split(self.memory[block, :, lane], 3)
        start, step, offset = controls[ELAPSED], controls[STEP], counters[adaptive.OFFSET]
        count = 0
        stretch = StiffStretch(self.field, self.schedule, self.times, peaks, step, self.rtol, self.atol)
        for solver in stretch.steps(start, state.copy()):
            count += 1
            controls[ELAPSED], state[:] = solver.t, solver.y
            if solver.t >= self.times[counters[SAVED]]:
                due = np.arange(
                    counters[SAVED], min(self.times.searchsorted(solver.t, "right"), counters[adaptive.STOP])
                )
                self.states[due + offset], counters[SAVED] = solver.dense_output()(self.times[due]).T, due[-1] + 1
                self._show(report)
            if solver.t >= controls[END]:
                break
        np.maximum(peaks, abs(state), out=peaks)
        counters[PIECE], counters[STALLED], controls[STIFFNESS] = self.schedule.piece_at(controls[ELAPSED]), 0, 0.0
        if controls[ELAPSED] - start <= LEAST_GAIN * count * step:
            self.patience[block, lane] *= 4

    def _show(self, report: Callable[[int], object]) -> None:
        elapsed = self.controls[:, ELAPSED].ravel()[: len(self.starts)]
        length = int(BAR_LENGTH * elapsed.mean() / self.times[-1])
        report(length - self.shown)
        self.shown = length
