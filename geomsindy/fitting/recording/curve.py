"""A fitted model's readings between the samples."""

from functools import cached_property

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.shooting.estimate import Estimate

_NODES = 7
_NUDGE = 0.01


class ModelCurve:
    """Around each sample, the polynomial through the readings that `estimate` gives in that sample's segment."""

    def __init__(self, estimate: Estimate) -> None:
        shooting, point = estimate.shooting, estimate.point
        (first, length), record = shooting.segments, shooting.record
        samples = np.arange(len(record.times))
        owner = (first.searchsorted(samples, "right") - 1).clip(0)
        count = np.where(shooting.covered, np.minimum(length[owner], _NODES), 1)
        start = np.clip(samples - _NODES // 2, first[owner], (first + length)[owner] - count)
        places = np.arange(_NODES)[:, None]
        rows = np.where(shooting.covered, start + np.minimum(places, count - 1), samples)
        # Newton's divided differences, in units of a step. Those beyond a short segment's length are zero.
        self._step = record.typical_step
        self._nodes = np.where(places < count, (record.times[rows] - record.times) / self._step, _NODES * (1 + places))
        self._table = shooting.readings(point.parameters, point.states)[rows]
        for order in range(1, _NODES):
            widths = self._nodes[order:] - self._nodes[:-order]
            self._table[order:] = np.diff(self._table[order - 1 :], axis=0) / np.where(widths, widths, 1.0)[..., None]
        self._table[places >= count] = 0.0

    def change(self, shifts: Floats | float, rows: Indices | slice = slice(None)) -> Floats:
        """How the readings at `rows` change in the times `shifts`, which are at most about a step."""
        return self._at(shifts / self._step, rows) - self._at(0.0, rows)

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats]:
        """The first and second, each (N, measured)."""
        early, now, late = (self._at(position, slice(None)) for position in (-_NUDGE, 0.0, _NUDGE))
        nudge = _NUDGE * self._step
        return (late - early) / (2 * nudge), (late - 2 * now + early) / nudge / nudge

    def _at(self, positions: Floats | float, rows: Indices | slice) -> Floats:
        table, distances = self._table[:, rows], (positions - self._nodes[:, rows])[..., None]
        values = table[-1]
        for order in reversed(range(_NODES - 1)):
            values = table[order] + distances[order] * values
        return values
