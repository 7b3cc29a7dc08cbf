"""Smooth windows on a record, over which the noise in its rates averages out."""

from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.shooting.record import Record

# Windows overlap by half, so they carry less evidence than their number.
OVERLAP_INFLATION = 1.5
# The quadrature is no better than this, so smaller terms are left for the shooting to find.
QUADRATURE_ERROR = 0.003
_WINDOWS_PER_UNKNOWN = 4
_NARROWEST = 4


class HannWindows(NamedTuple):
    """The (W, L) `rows` of each window's samples and their `shares` in its mean, and the `heights` between them."""

    rows: Indices
    shares: Floats
    heights: Floats


def hann_windows(record: Record, width: int, unknowns: int, most_samples: int) -> HannWindows:
    """Windows of `width` steps with the trapezoidal rule, narrowed to leave twice as many as `unknowns`.

    They hold about `most_samples` at most, or else a few windows for each unknown.
    """
    first, length = record.stretches
    width = max(min(width, int(length.sum()) // unknowns), min(width, _NARROWEST))
    counts = np.maximum((length - 1 - width) // max(width // 2, 1), 0) + 1
    owner = np.repeat(np.arange(len(counts)), counts)
    starts = first[owner] + (np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]) * max(width // 2, 1)
    most = max(most_samples // (width + 1), _WINDOWS_PER_UNKNOWN * unknowns)
    kept = slice(None, None, -(-len(starts) // most))
    rows = np.minimum(starts[kept, None] + np.arange(width + 1), (first + length - 1)[owner[kept], None])

    times = record.times[rows] - record.times[rows[:, :1]]
    steps = np.diff(times)
    heights = np.sin(np.pi * (times[:, :-1] + steps / 2) / times[:, -1:]) ** 2
    heights /= (heights * steps).sum(axis=1, keepdims=True)
    halves = np.pad(heights * steps / 2, ((0, 0), (1, 1)))
    return HannWindows(rows, halves[:, 1:] + halves[:, :-1], heights)
