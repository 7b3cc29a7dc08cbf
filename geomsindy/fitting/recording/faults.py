"""Faults that have one size each: how each changes the readings, how it is undone, and what to say of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.recording.averaging import window_width
from geomsindy.fitting.recording.curve import ModelCurve
from geomsindy.fitting.shooting.delays import delayed_drive
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.record import Record

# The effect of an input's lag is a difference over this share of a step.
_NUDGE = 1e-3
# A second difference over this share of a moving average's width matches it to fourth order.
_SPAN = 0.39
# In time scales of the motion: about a period.
_LONGEST_LAG = 6
# A lag is at most this share of a stretch, or else so many samples.
_MOST_LOST, _SHORTEST_LIMIT = 0.05, 1.2


class Effect(NamedTuple):
    """The derivative of the (N, measured) `readings`, and of the state at the sample after each segment."""

    readings: Floats
    ends: Floats | float = 0.0


@dataclass(frozen=True)
class Fault(ABC):
    """A fault of the column or the drive numbered `index` and called `name`.

    Its size lies from `low` to `high`, and its effect is far from linear beyond a change of `reach`.
    """

    index: int
    name: str
    low: float
    high: float
    reach: float = np.inf

    @property
    def certain(self) -> bool:
        """Whether its size is known without a model."""
        return self.low == self.high

    def fits_noise(self, estimate: Estimate) -> bool:
        """Whether the noise that `estimate` leaves is as this fault would make it."""
        return True

    @abstractmethod
    def effect(self, estimate: Estimate, curve: ModelCurve) -> Effect:
        """The derivatives by the size."""

    @abstractmethod
    def undone(self, record: Record, size: float, curve: ModelCurve) -> Record:
        """`record` without this fault."""

    @abstractmethod
    def message(self, size: float, record: Record) -> str:
        """The warning for the user."""


class LateColumn(Fault):
    """Each reading is of the state some time earlier."""

    def effect(self, estimate: Estimate, curve: ModelCurve) -> Effect:
        return Effect(-curve.rates * (np.arange(estimate.shooting.record.measured) == self.index))

    def undone(self, record: Record, size: float, curve: ModelCurve) -> Record:
        # Each reading moves to the nearest sample, and the model carries it the rest of the way. Its noise stays white.
        values, moments = record.values.copy(), record.times - size
        values[:, self.index] = np.nan
        for first, length in zip(*record.stretches, strict=True):
            rows, times = first + np.arange(length), record.times[first : first + length]
            nearest = first + ((times[1:] + times[:-1]) / 2).searchsorted(moments[rows])
            shifts = moments[rows] - record.times[nearest]
            kept = record.observed[rows, self.index] & (np.abs(shifts) <= np.gradient(times)[nearest - first] / 2)
            rows, nearest = rows[kept], nearest[kept]
            carried = curve.change(shifts[kept], nearest)[:, self.index]
            values[nearest, self.index] = record.values[rows, self.index] - carried
        return replace(record, values=values)

    def message(self, size: float, record: Record) -> str:
        return (
            f"{self.name} was logged {'late' if size > 0 else 'early'}, by {_duration(size, record)} against the other "
            "columns. The equations are those of the data with it moved back in step. Check its clock, and any filter."
        )


class InputLag(Fault):
    """An input acts some time after it was logged."""

    def effect(self, estimate: Estimate, curve: ModelCurve) -> Effect:
        shooting, point = estimate.shooting, estimate.point
        nudge = _NUDGE * shooting.record.typical_step
        drives = shooting.record.drives.copy()
        drives[:, self.index] += nudge * delayed_drive(shooting.record, self.index, _by_run(shooting.record, 0.0))[:, 1]
        moved = replace(shooting, record=replace(shooting.record, drives=drives))
        traced, (first, length) = moved.trace(point.parameters, point.states), shooting.segments
        changes, last, steps = traced - point.states, first + length - 1, shooting.record.steps
        before = np.maximum(last - 1, first)
        onward = steps[last] / np.where(steps[before], steps[before], 1.0)
        ends = changes[last] + onward[:, None] * (changes[last] - changes[before])
        return Effect((moved.readings(point.parameters, traced) - estimate.readings) / nudge, ends / nudge)

    def undone(self, record: Record, size: float, curve: ModelCurve) -> Record:
        drives, values = record.drives.copy(), record.values.copy()
        offset, slope = delayed_drive(record, self.index, _by_run(record, size)).swapaxes(0, 1)
        drives[:, self.index] = offset + size * slope
        for start, stop in pairwise(record.runs.searchsorted(np.arange(record.runs[-1] + 2))):
            # The input that acted on these readings was not logged.
            moments = record.times[start:stop] - size
            slack = _NUDGE * record.typical_step
            values[start:stop][(moments < record.times[start] - slack) | (moments > record.times[stop - 1] + slack)] = (
                np.nan
            )
        return replace(record, drives=drives, values=values)

    def message(self, size: float, record: Record) -> str:
        real = f", or if the delay is real, offer the term {self.name}(t - {size:.3g})" if size > 0 else ""
        return (
            f"The input {self.name} acts {_duration(size, record)} {'later' if size > 0 else 'earlier'} than it was "
            "logged, as if on another clock. The equations are those of the data with it moved by that much. "
            f"Check its clock{real}."
        )


class Offset(Fault):
    """A sensor's zero is off."""

    def effect(self, estimate: Estimate, curve: ModelCurve) -> Effect:
        values = estimate.shooting.record.values
        return Effect(np.broadcast_to(np.eye(values.shape[1])[self.index], values.shape))

    def undone(self, record: Record, size: float, curve: ModelCurve) -> Record:
        return replace(record, values=record.values - size * (np.arange(record.measured) == self.index))

    def message(self, size: float, record: Record) -> str:
        return (
            f"{self.name} seems to have a sensor's offset of {size:.3g}. The equations are those of the data with that "
            f"subtracted, so subtract it from {self.name} before you compare the two. Check the sensor's zero."
        )


@dataclass(frozen=True)
class Smoothing(Fault):
    """A column was averaged over time, or with the index −1 all were. The size is half of the window's variance.

    The average is the motion plus the size times its second difference over the time `span`.
    """

    span: float = 0.0

    def effect(self, estimate: Estimate, curve: ModelCurve) -> Effect:
        return Effect(self._bending(curve))

    def undone(self, record: Record, size: float, curve: ModelCurve) -> Record:
        return replace(record, values=record.values - size * self._bending(curve))

    def fits_noise(self, estimate: Estimate) -> bool:
        # No filter leaves white noise.
        return bool((estimate.imperfect | (estimate.noise.level <= estimate.noise.floor)).all())

    def message(self, size: float, record: Record) -> str:
        width = _duration(self._width(size, record), record)
        return (
            f"{self.name} seems to have been smoothed, as by a moving average over {width}. Most of that filter was "
            "undone, but some bias may remain. Pass the readings as they were measured."
        )

    def _bending(self, curve: ModelCurve) -> Floats:
        second = curve.bending(self.span)
        return second if self.index < 0 else second * (np.arange(second.shape[1]) == self.index)

    @staticmethod
    def _width(size: float, record: Record) -> float:
        return float(np.sqrt(24 * size + record.typical_step**2))


def certain_faults(record: Record, names: tuple[str, ...]) -> dict[Fault, float]:
    """The faults that the readings of the columns `names` show by themselves, with their sizes."""
    widths = [window_width(record, column) for column in range(record.measured)]
    # A short record may hide the filter in some of its columns, and the same one is then likely in all.
    shared = len(set(widths) - {1}) == 1 and 2 * widths.count(1) < len(widths)
    found: dict[Fault, float] = {}
    for index, width in [(-1, max(widths))] if shared else enumerate(widths):
        if size := (width**2 - 1) * record.typical_step**2 / 24:
            name = "The data" if shared else names[index]
            found[Smoothing(index, name, size, size, span=_SPAN * width * record.typical_step)] = size
    return found


def possible_faults(estimate: Estimate, inputs: list[int]) -> list[Fault]:
    """The faults that the record of `estimate` could have. `inputs` numbers the drives that were measured."""
    shooting, family = estimate.shooting, estimate.shooting.flow.family
    columns, reach = (
        list(enumerate(family.output_names)),
        shooting.samples_per_time_scale * shooting.record.typical_step,
    )
    # A lag moves readings off the end of each stretch, which must not pay as a way to be rid of them.
    spare = max(_MOST_LOST * shooting.record.stretches.length.mean(), _SHORTEST_LIMIT) * shooting.record.typical_step
    longest = min(_LONGEST_LAG * reach, spare)
    faults: list[Fault] = [InputLag(i, family.drive_names[i], -longest, longest, reach) for i in inputs]
    if shooting.record.seldom.any():  # Any fault could bend a model through so few readings.
        return faults
    if len(columns) + len(family.drive_names) > 1:
        # Of two columns with no other clock, one is late if the other is early.
        earliest = 0.0 if len(columns) == 2 and not family.drive_names else -longest
        faults += [
            LateColumn(i, name, earliest, longest, reach) for i, name in columns if len(columns) > 1 or not inputs
        ]
    # An origin further away than the motion is large was chosen, and is no sensor's error.
    faults += [
        Offset(i, name, -size, size, size) for (i, name), size in zip(columns, shooting.record.spread, strict=True)
    ]
    if estimate.is_exact:  # Smoothing leaves a linear system's equations as they are, and no other's exact.
        return faults
    return [*faults, Smoothing(-1, "The data", 0.0, reach**2 / 4, reach**2 / 4, _SPAN * reach / 2)]


def _by_run(record: Record, value: float) -> Floats:
    return np.full(record.runs[-1] + 1, value)


def _duration(time: float, record: Record) -> str:
    return f"{abs(time):.3g} ({abs(time) / record.typical_step:.1f} samples)"
