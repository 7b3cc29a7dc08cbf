"""Large ensembles of small analytic fields by Taylor's method, whose steps are longer than those of the general loop.

It only takes the runs that go well. One that stalls, blows up, meets a barrier or may be stiff is left to that loop.
"""

from collections.abc import Callable

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.integrators.adaptive.ensemble import BAR_LENGTH, FIRST_STEP, STIFF_OPERATIONS, step_cost
from geomsindy.integrators.adaptive.kernel import scatter
from geomsindy.integrators.blocks import interleaved, share_blocks, steps_per_call
from geomsindy.integrators.features import is_tame
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.taylor.series import has_series, sum_count
from geomsindy.integrators.taylor.step import LEAST_SHARE, MOST_OPERATIONS, TaylorStep, has_stalled, next_step
from geomsindy.jit import FLOAT, FLOATS, INT, INTS, CompiledKernel, Kernel, Rows, Value, simd_width

_ORDER = 16
# Fewer members seldom win back a compile for each model.
_LEAST_MEMBERS = 256
# With a looser tolerance, the steps are so long that the terms of a series cancel.
_LOOSEST_RTOL = 1e-7
# A step is about this many times longer than one of Dormand and Prince's method.
_STEP_GAIN = 3
# The rows of a block's memory, and of its counters.
_ELAPSED, _STEP, _STATE = range(3)
_SAVED, _FIRST_ROW = range(2)


def suits_taylor(field: VectorField, members: int, rtol: float) -> bool:
    """Whether Taylor's method can take this run, and is the faster one."""
    if members < _LEAST_MEMBERS or rtol > _LOOSEST_RTOL or field.inputs or field.cost > MOST_OPERATIONS:
        return False
    return has_series(field.graph.program(field.nodes)[0]) and _cost(field) < _STEP_GAIN * step_cost(field)


def taylor_ensemble(
    field: VectorField, times: Floats, states: Floats, rtol: float, atol: Floats, report: Callable[[int], object]
) -> bool:
    """Fill the (members, times, dimension) `states` from their first rows. Returns whether that went well."""
    members, width, cost = len(states), simd_width(), _cost(field)
    kernel, offsets, direction = field.built(_build, width), abs(times - times[0]), np.sign(times[-1] - times[0])
    span, shown, gave_up = offsets[-1], 0, list[int]()
    memory = interleaved(np.hstack((np.tile([0.0, FIRST_STEP * span], (members, 1)), states[:, 0])), width)
    # The number of each member's next time, and of its first row. A spare lane repeats the last member.
    counters = interleaved(np.stack((np.ones(members, np.int64), len(times) * np.arange(members)), axis=1), width)
    elapsed, step, budget = memory[:, _ELAPSED], memory[:, _STEP], steps_per_call(cost, len(memory))

    def advance(first: int, last: int) -> None:
        tables = (counters, memory, offsets, atol, states, field.deferred)
        gave_up.append(kernel(first, last, budget, len(times), times[0], direction, rtol, *tables))

    while (going := elapsed < span).any():
        share_blocks(advance, len(memory))
        # Only the general loop can change to the stiff solver, which it tries when this much work is left.
        if any(gave_up) or not ((span - elapsed) * cost <= STIFF_OPERATIONS * step)[going].all():
            return False
        length = int(BAR_LENGTH * elapsed.mean() / span)
        report(length - shown)
        shown = length
    return bool(np.isfinite(states[:, -1]).all())


def _cost(field: VectorField) -> int:
    """The rough number of operations in a step."""
    return _ORDER * (field.cost + _ORDER * sum_count(field.graph.program(field.nodes)[0]))


def _build(field: VectorField, width: int) -> CompiledKernel:
    kernel, dimension = Kernel(*[INT] * 4, *[FLOAT] * 3, INTS, *[FLOATS] * 5), field.dimension
    first, last, budget, count, origin, direction, rtol, *arrays, offsets, atol, out, kernel.deferred = kernel.arguments
    all_counters, all_memory = (Rows(kernel, array, width) for array in arrays)
    saved_states, span = Rows(kernel, kernel.scratch(dimension * width), width), offsets[count - 1]

    def give_up_if(condition: Value) -> None:
        with kernel.when(condition.any()):
            kernel.finish(1)

    with kernel.loop(first, last) as block:
        counters, memory = all_counters.at(2 * block), all_memory.at((_STATE + dimension) * block)
        attempts, next_time = kernel.variable(0), kernel.variable(offsets.gather(counters[_SAVED].minimum(count - 1)))
        with kernel.repeat() as leave_if:
            elapsed, step, *state = (memory[row] for row in range(_STATE + dimension))
            leave_if(~(elapsed < span).any() | (attempts.value >= budget))
            attempts.value += 1

            def time_at(share: Value) -> Value:
                return (elapsed + share * step).minimum(span)

            time = origin + direction * elapsed
            series = TaylorStep(kernel, field, _ORDER, state, time, direction * step, rtol, atol.__getitem__)
            # The step is what the clock can show, so that rounding does not add up.
            share, ends = series.take(lambda share: (time_at(share) - elapsed) / step)
            accepted = (share >= LEAST_SHARE) & (elapsed < span)
            for i, value in enumerate(ends):
                memory.update(_STATE + i, accepted, value)
            memory[_ELAPSED] = arrival = accepted.select(time_at(share), elapsed)
            memory.update(_STEP, elapsed < span, next_step(step, share))
            with kernel.repeat() as leave_saving_if:
                due = (next_time.value <= arrival) & (counters[_SAVED] < count)
                leave_saving_if(~due.any())
                values, missed = series.checked_at((next_time.value - elapsed) / step)
                # A step may have passed over a barrier, unless the field is tame.
                if not is_tame(field):
                    give_up_if(missed & due)
                for i, value in enumerate(values):
                    saved_states[i] = value
                scatter(kernel, saved_states, due.select(counters[_FIRST_ROW] + counters[_SAVED], 0), out, dimension)
                counters.update(_SAVED, due, counters[_SAVED] + 1)
                next_time.value = offsets.gather(counters[_SAVED].minimum(count - 1))
            give_up_if(has_stalled(memory[_STEP], arrival) & (arrival < span))
    return kernel.compile(carefully=True)
