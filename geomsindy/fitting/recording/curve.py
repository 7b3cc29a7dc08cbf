"""A fitted model's readings between the samples."""

from functools import cached_property

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.shooting.estimate import Estimate

_NODES = 7
_NUDGE = 0.01


class ModelCurve:
    """Around each sample, the polynomial through the readings of `estimate`, with the jumps at its links closed."""

    def __init__(self, estimate: Estimate) -> None:
        shooting, point, (first, length) = estimate.shooting, estimate.point, estimate.shooting.segments
        record, last, readings = (
            shooting.record,
            first + length - 1,
            np.where(shooting.covered[:, None], estimate.readings, 0.0),
        )
        if point.links is not None:
            after, arrivals = point.links.before + 1, point.states.copy()
            arrivals[first[after]] -= point.links.gaps * shooting.scale
            jumps = np.nan_to_num(estimate.readings - shooting.readings(point.parameters, arrivals))
            readings = readings - np.cumsum(jumps, axis=0)
            first, last = np.delete(first, after), np.delete(last, after - 1)
        samples = np.arange(len(record.times))
        owner = (first.searchsorted(samples, "right") - 1).clip(0)
        count = np.where(shooting.covered, np.minimum((last + 1 - first)[owner], _NODES), 1)
        start = np.clip(samples - _NODES // 2, first[owner], last[owner] + 1 - count)
        places = np.arange(_NODES)[:, None]
        rows = np.where(shooting.covered, start + np.minimum(places, count - 1), samples)
        # Newton's divided differences, in units of a step. Those beyond a short segment's length are zero.
        self._step = record.typical_step
        self._nodes = np.where(places < count, (record.times[rows] - record.times) / self._step, _NODES * (1 + places))
        self._table, self._readings, self._times = readings[rows], readings, record.times
        self._ends = np.where(shooting.covered, [first[owner], last[owner]], samples)
        for order in range(1, _NODES):
            widths = self._nodes[order:] - self._nodes[:-order]
            self._table[order:] = np.diff(self._table[order - 1 :], axis=0) / np.where(widths, widths, 1.0)[..., None]
        self._table[places >= count] = 0.0

    def change(self, shifts: Floats | float, rows: Indices | slice = slice(None)) -> Floats:
        """How the readings at `rows` change in the times `shifts`, which are at most about a step."""
        return self._at(shifts / self._step, rows) - self._at(0.0, rows)

    @cached_property
    def rates(self) -> Floats:
        """(N, measured) the first derivative."""
        return (self._at(_NUDGE, slice(None)) - self._at(-_NUDGE, slice(None))) / (2 * _NUDGE * self._step)

    def bending(self, reach: float) -> Floats:
        """(N, measured) the second divided difference over about the time `reach` on either side."""
        first, last = self._ends
        stride = np.minimum(max(round(reach / self._step), 1), (last - first) // 2)
        middle = np.clip(np.arange(len(first)), first + stride, last - stride)
        rows = middle + stride * np.arange(-1, 2)[:, None]
        widths = np.where(stride > 0, np.diff(self._times[rows], axis=0), 1.0)[..., None]
        early, late = np.diff(self._readings[rows], axis=0) / widths
        return 2 * (late - early) / widths.sum(axis=0)

    def _at(self, positions: Floats | float, rows: Indices | slice) -> Floats:
        table, distances = self._table[:, rows], (positions - self._nodes[:, rows])[..., None]
        values = table[-1]
        for order in reversed(range(_NODES - 1)):
            values = table[order] + distances[order] * values
        return values
