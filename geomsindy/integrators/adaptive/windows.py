"""Many short simulations at once, each over its own window of one record."""

import numpy as np
from numpy.polynomial import Polynomial

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.integrators.adaptive.ensemble import Ensemble
from geomsindy.integrators.adaptive.kernel import ELAPSED, END, SAVED, STOP
from geomsindy.integrators.adaptive.schedule import DEGREE, Schedule
from geomsindy.integrators.adaptive.sliding import sliding_field
from geomsindy.integrators.field import VectorField

# Accurate enough to take derivatives by differences.
RTOL = 1e-10
_STEPS_PER_SAMPLE = 3000
# Row k is ((x + 1) / 2)ᵏ in powers of x.
_TO_CENTRED = np.array([np.pad((Polynomial([0.5, 0.5]) ** k).coef, (0, DEGREE - k)) for k in range(4)])


def record_schedule(clock: Floats, drives: Floats) -> Schedule:
    """The schedule of the (N − 1, inputs, 4) cubics of `drive_pieces`, on a `clock` that increases from 0."""
    if not drives.size:
        return Schedule(0.0, 1.0, clock[[0, -1]], np.empty((1, 0, DEGREE + 1)))
    return Schedule(0.0, 1.0, clock, (drives * np.diff(clock)[:, None, None] ** np.arange(4)) @ _TO_CENTRED)


def follow_windows(
    field: VectorField, schedule: Schedule, times: Floats, first: Indices, length: Indices, starts: Floats
) -> Floats:
    """The states at `length` of the `times` from `first` on, window after window. They are NaN after a blow-up."""
    states, atol = np.full((length.sum(), field.dimension), np.nan), np.zeros(field.dimension)
    states[np.cumsum(length) - length] = starts
    field = sliding_field(field, (times[first + length - 1] - times[first]).max() or times[-1], RTOL, atol)
    windows = _Windows(field, schedule, times, first, length, states, RTOL, atol)
    windows.stop_at(~np.isfinite(windows.memory.sum(axis=1)))
    windows.finish(lambda amount: None)
    return states


class _Windows(Ensemble):
    # A window is followed many times over, so the stiff solver pays sooner.
    stiff_operations = Ensemble.stiff_operations / 50

    def most_steps(self) -> float:
        """A wild trial start can set off a motion far faster than any that the samples could show."""
        return _STEPS_PER_SAMPLE * max(int((self.counters[:, STOP] - self.counters[:, SAVED]).max()), _STEPS_PER_SAMPLE)

    def stop_at(self, stalled: Mask) -> None:
        """A failure ends only its own window."""
        self.controls[:, END][stalled] = self.controls[:, ELAPSED][stalled]
