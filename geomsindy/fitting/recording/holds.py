"""What a measured input may have done between its samples, which the samples alone do not say."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geomsindy.fitting.recording.repeats import stale_readings
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.record import Record
from geomsindy.integrators.drives import drive_pieces, hold_of, values_between

# A gain in χ² of three standard errors.
_CLEARLY_BETTER = 9.0
# A level must last this many samples to show its effect without the moments of switching.
_SHORTEST_LEVEL = 8


class Reading(NamedTuple):
    """Another `record` for the same data, which must gain `price`. `message` is the warning if it does."""

    record: Record
    price: float = 0.0
    message: str | None = None


def other_readings(estimate: Estimate, inputs: list[int]) -> Iterator[Reading]:
    """The ways to read the drives numbered `inputs` that could fit better than that of `estimate`."""
    record, names = estimate.shooting.record, estimate.shooting.flow.family.drive_names
    held = [column for column in inputs if record.holds[column] in ("constant", "steps")]
    readings = [_other_hold(record, inputs), *(_unfilled(record, column, names[column]) for column in inputs)]
    for reading in filter(None, readings):
        rival = replace(estimate, shooting=replace(estimate.shooting, record=reading.record))
        refitted = rival.refit(estimate.point.coefficients, estimate.support)
        if refitted and refitted.point.misfit < estimate.point.misfit - _CLEARLY_BETTER:
            yield reading
    if broken := _broken_at_switches(record, held):
        yield broken


def _other_hold(record: Record, inputs: list[int]) -> Reading:
    """Drives that were held move linearly, and the others are held."""
    drives, moving = record.drives.copy(), np.flatnonzero(record.steps)
    for column in inputs:
        drives[:, column, 1:] = 0.0
        if record.holds[column] in ("constant", "steps"):
            drives[moving, column, 1] = np.diff(drives[:, column, 0])[moving] / record.steps[moving]
    return Reading(replace(record, drives=drives, holds=tuple(map(hold_of, drives.swapaxes(0, 1)))))


def _unfilled(record: Record, column: int, name: str) -> Reading | None:
    """A drive that looks like steps is smooth, and was logged less often and filled forward."""
    drives, fresh = record.drives.copy(), np.ones(len(record.times), dtype=bool)
    fresh[stale_readings(drives[:, column, 0], record.runs)] = False
    if fresh.all():
        return None
    for start, stop in pairwise(record.runs.searchsorted(np.arange(record.runs[-1] + 2))):
        times, samples, known = record.times[start:stop], drives[start:stop, column, 0], fresh[start:stop]
        if known.sum() > 1:
            samples[:] = values_between(times[known], samples[known], times)
            drives[start : stop - 1, column] = drive_pieces(times, samples)
    message = (
        f"The input {name} repeats its last value in {np.count_nonzero(~fresh):,} samples, but acts as if it moved "
        "smoothly, so it was taken to be filled forward and was interpolated. Mark the repeats NaN."
    )
    return Reading(
        replace(record, drives=drives, holds=tuple(map(hold_of, drives.swapaxes(0, 1)))), _CLEARLY_BETTER, message
    )


def _broken_at_switches(record: Record, held: list[int]) -> Reading | None:
    """Held drives switch at unknown moments, so those steps are not followed. None if too much would be lost."""
    switches = np.append(False, np.diff(record.drives[:, held, 0], axis=0).any(axis=1) & (record.steps[:-1] > 0))
    if not switches.any() or switches.sum() * _SHORTEST_LEVEL > len(switches):
        return None
    broken = replace(record, labels=record.labels + np.cumsum(switches))
    return Reading(broken, _CLEARLY_BETTER) if len(broken.stretches.first) else None
