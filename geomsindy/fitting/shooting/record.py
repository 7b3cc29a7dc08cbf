"""Trajectory data as the fit reads it: uninterrupted stretches of samples, and segments cut from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.data import TrajectoryData
from geomsindy.data.gaps import long_steps
from geomsindy.fitting.noise import difference_noise, rounding_noise, spread
from geomsindy.fitting.shooting.outliers import spikes, without_transients
from geomsindy.integrators.drives import Hold, drive_pieces, hold_of

# Fewer readings than this show neither the size of a variable nor how fast it moves.
_FEW_READINGS = 8


class Segments(NamedTuple):
    """Disjoint ranges of samples, in order."""

    first: Indices
    length: Indices

    def take(self, which: Mask | Indices | slice) -> "Segments":
        """Some of the segments."""
        return Segments(self.first[which], self.length[which])

    def totals(self, values: Floats | Mask) -> Floats:
        """The sum of the (N,) `values` over each segment."""
        bounds = np.column_stack([self.first, self.first + self.length]).ravel()
        return np.add.reduceat(np.append(values, 0.0), bounds)[::2]

    def divide(self, pieces: Indices) -> "Segments":
        """Each segment cut evenly into its number of `pieces`."""
        owner = np.repeat(np.arange(len(pieces)), pieces)
        position = np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]
        start, stop = ((position + end) * self.length[owner] // pieces[owner] for end in (0, 1))
        return Segments(self.first[owner] + start, stop - start)


@dataclass(frozen=True)
class Record:
    """N samples of a state of dimension d.

    Attributes
    ----------
    values
        (N, measured) the readings; NaN is missing.
    times
        (N,) times, which increase within a stretch.
    labels, runs
        (N,) the number of each sample's stretch, and of its run.
    drives
        (N, drives, 4) the cubic that each drive follows from a sample to the next.
    holds
        What each drive did between its samples.
    known
        How many components of each run's start are known.
    turns
        One turn of each measured variable, which is infinite unless it is an angle.
    """

    values: Floats
    times: Floats
    labels: Indices
    runs: Indices
    drives: Floats
    dimension: int
    holds: tuple[Hold, ...] = ()
    known: int = 0
    turns: Floats | float = np.inf

    @classmethod
    def of(cls, data: TrajectoryData, drive_names: tuple[str, ...], dimension: int) -> "Record":
        """The runs of `data`, broken at long gaps."""
        drives = np.zeros((len(data.states), len(drive_names), 4))
        for column, name in enumerate(drive_names):
            if name not in data.inputs:
                drives[:, column, 0], drives[:, column, 1] = data.times, 1.0
                continue
            for start, stop in pairwise(data.run_starts):
                drives[start : stop - 1, column] = drive_pieces(data.elapsed[start:stop], data.inputs[name][start:stop])
            drives[:, column, 0] = data.inputs[name]
        begins = np.zeros(len(data.states), dtype=bool)
        begins[data.run_starts[:-1]] = True
        runs = np.cumsum(begins) - 1
        seen = np.flatnonzero(~np.isnan(data.states).all(axis=1))
        within = np.flatnonzero(np.diff(runs[seen]) == 0)
        gaps = within[long_steps(np.diff(data.elapsed[seen])[within])]
        begins[seen[gaps] + 1] = begins[seen[gaps + 1]] = True
        holds = tuple(hold_of(pieces) for pieces in drives.swapaxes(0, 1))
        turns = np.full(data.states.shape[1], np.inf)
        turns[list(data.angles)] = data.periods
        return cls(data.states, data.elapsed, np.cumsum(begins) - 1, runs, drives, dimension, holds, turns=turns)

    def pairs(self) -> "Record":
        """Each two consecutive complete samples as a stretch of their own."""
        complete = self.observed.sum(axis=1) == self.measured
        first = np.flatnonzero((self.steps[:-1] > 0) & complete[:-1] & complete[1:])
        rows = np.column_stack([first, first + 1]).ravel()
        return replace(self.take(rows), labels=np.arange(len(rows)) // 2, known=0, turns=np.inf)

    def take(self, rows: Indices | Mask | slice) -> "Record":
        """Some of the samples."""
        return replace(
            self, **{name: getattr(self, name)[rows] for name in ("values", "times", "labels", "runs", "drives")}
        )

    @property
    def measured(self) -> int:
        """The number of components that were measured."""
        return self.values.shape[1]

    @cached_property
    def observed(self) -> Mask:
        """Where `values` is not missing."""
        return ~np.isnan(self.values)

    @cached_property
    def steps(self) -> Floats:
        """(N,) the time to the next sample, or 0 at the end of a stretch."""
        return np.append(np.where(np.diff(self.labels) == 0, np.diff(self.times), 0.0), 0.0)

    @cached_property
    def typical_step(self) -> float:
        """The mean step."""
        return float(self.steps[self.steps > 0].mean())

    @cached_property
    def spread(self) -> Floats:
        """The size of each measured variable. That of an angle is at most its spread over one turn."""
        values = np.where(self.spikes, np.nan, self.values)
        # A few readings may all lie close together, wherever the variable goes between them.
        least = np.abs(np.nan_to_num(values)).max(axis=0) * self.seldom if self.seldom.any() else 0.0
        return np.minimum(np.maximum(spread(values), least), self.turns / np.sqrt(12))

    @cached_property
    def seldom(self) -> Mask:
        """The variables that were read only a few times, and much less often than another."""
        counts = self.observed.sum(axis=0)
        return counts < min(_FEW_READINGS, counts.max() / _FEW_READINGS)

    @cached_property
    def spikes(self) -> Mask:
        """The readings that are plainly outliers, whatever the model."""
        columns = zip(self.values.T, self.white_noise, strict=True)
        return self.plausible(np.column_stack([spikes(column, self.labels, noise) for column, noise in columns]))

    def plausible(self, outliers: Mask) -> Mask:
        """Those of the `outliers` that cannot be a fast motion at the end of a stretch."""
        return np.column_stack(
            [without_transients(*pair, self.labels) for pair in zip(outliers.T, self.values.T, strict=True)]
        )

    @cached_property
    def white_noise(self) -> Floats:
        """An upper estimate of each measured variable's uncorrelated noise; NaN if the stretches are too short."""
        return np.maximum(difference_noise(self.values, self.times, self.labels), self.rounding)

    @cached_property
    def rounding(self) -> Floats:
        """The noise that each measured variable has from its resolution alone."""
        return np.array([rounding_noise(column) for column in self.values.T])

    @cached_property
    def stretches(self) -> Segments:
        """The stretches that say something about the motion."""
        length = np.bincount(self.labels)
        return self.informative(Segments(np.cumsum(length) - length, length))

    @cached_property
    def shortest(self) -> int:
        """The fewest samples that hold more measurements than a start has components."""
        return int(self.dimension / self.observed.sum(axis=1)[self.observed.any(axis=1)].mean() + 0.5) + 1

    def informative(self, segments: Segments) -> Segments:
        """Those of `segments` that hold more measurements than their start has unknown components."""
        counts = self.observed.sum(axis=1) + self.known * (np.diff(self.runs, prepend=-1) > 0)
        return segments.take(segments.totals(counts) > self.dimension)

    def cut(self, samples: float) -> Segments:
        """Segments of about so many `samples`."""
        shortest = np.ceil(self.shortest / self.observed.any(axis=1).mean())
        length = max(samples, shortest)
        lengths = self.stretches.length
        pieces = np.clip(np.round(lengths / length), 1, np.maximum(lengths // shortest, 1)).astype(np.intp)
        return self.informative(self.stretches.divide(pieces))
