"""Multiple shooting: the misfit of segments that each have their own start, and Gauss–Newton on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.shooting.flow_map import FlowMap, Follow, Stepping, Tangents
from geomsindy.fitting.shooting.record import Record, Segments
from geomsindy.regression.factor import merge_factors, reduce_rows
from geomsindy.regression.problem import Regression
from geomsindy.regression.solvers import DIRECT, Solver
from geomsindy.threads import map_threads, thread_count

# The tangents of one batch of segments hold about this many numbers.
_BATCH_SIZE = 1 << 21
_THREADED_SIZE = 1 << 17
# Keeps a start that the measurements do not determine within about a hundred times its variable's size.
_START_RIDGE = 1e-4
# Steps ignore combinations of terms that are weaker than this, whose derivatives are mostly rounding.
_STEP_TOLERANCE = 1e-9
_HALVINGS = 8
_ROWS_BEFORE_MERGING = 6
# With more rows than this for each component of a start, it hardly matters which variables the start draws on.
_SHORT_SEGMENT = 8


class Linearisation(NamedTuple):
    """A model's fit to the segments, and the linear problem for a change of the coefficients `members`.

    Attributes
    ----------
    states
        (N, d) the model's states; those at the segments' first samples are the starts.
    regression
        Its target is the residual, and the best change of the starts is already allowed for.
    start_changes
        (segments, d, 1 + members) that change: column 0, less the others times the change of the coefficients.
    leverage
        The degrees of freedom that the starts take from each measured variable.
    """

    coefficients: Floats
    members: Indices
    states: Floats
    misfit: float
    regression: Regression
    start_changes: Floats
    leverage: Floats


class _Batch(NamedTuple):
    misfit: float
    factor: Floats
    start_changes: Floats
    leverage: Floats


@dataclass(frozen=True)
class Shooting:
    """The least-squares problem on `segments`, with (N, measured) `weights`. Starts are unknowns unless `pinned`."""

    flow: FlowMap
    record: Record
    scale: Floats
    segments: Segments
    weights: Floats
    stepping: Stepping
    longest_substep: float
    substep_cap: float
    samples_per_time_scale: float
    pinned: bool = False

    @cached_property
    def covered(self) -> Mask:
        """The samples that are compared with the model."""
        edges = np.zeros(len(self.record.times) + 1, dtype=np.intp)
        edges[self.segments.first + self.pinned] += 1
        edges[self.segments.first + self.segments.length] -= 1
        return np.cumsum(edges[:-1]) > 0

    def trace(self, coefficients: Floats, states: Floats) -> Floats:
        """`states` with each segment replaced by the model's trajectory from its first sample."""
        traced = states.copy()
        self._follower(coefficients)(self.segments, states[self.segments.first], traced)
        return traced

    def linearise(
        self, coefficients: Floats, states: Floats, members: Indices, pooled: int | None = None
    ) -> Linearisation | None:
        """Follow the model from the starts in `states`. None if it blows up.

        With `pooled`, so many samples share a row. That is cheaper, but only the `regression` is of use.
        """
        nfree, steps = 0 if self.pinned else self.record.dimension, pooled is None
        tangents = Tangents(self._pooled_weights(pooled or 1), nfree, members, pooled or 1)
        follow, traced = self._follower(coefficients, tangents), states.copy()

        def reduce(segments: Segments) -> _Batch | None:
            with np.errstate(all="ignore"):
                try:
                    return self._reduce(follow(segments, states[segments.first], traced), nfree, steps)
                except (FloatingPointError, np.linalg.LinAlgError):
                    return None

        misfit, factors, changes, leverage = 0.0, [], [], np.zeros(self.record.measured)
        for batch in map_threads(reduce, self._batches(tangents)):
            if batch is None:
                return None
            misfit, leverage = misfit + batch.misfit, leverage + batch.leverage
            factors.append(batch.factor)
            if sum(map(len, factors)) > _ROWS_BEFORE_MERGING * (len(members) + 1):
                factors = [merge_factors(factors)]
            changes.append(batch.start_changes)
        factor = merge_factors(factors)
        regression = Regression.of(factor[:, :-1], factor[:, -1])
        return Linearisation(coefficients, members, traced, misfit, regression, np.concatenate(changes), leverage)

    def minimise(
        self, here: Linearisation, tolerance: float, iterations: int, solver: Solver = DIRECT
    ) -> tuple[Linearisation, bool]:
        """Gauss–Newton with step halving, until a step would gain under `tolerance` times the variance of a residual.

        Returns the best point, and whether it converged.
        """
        rows, everything = (
            int(np.count_nonzero(self.weights[self.covered])) or 1,
            np.ones(len(here.members), dtype=bool),
        )
        for _ in range(iterations):
            change = here.regression.solve(everything, solver, _STEP_TOLERANCE)
            gain = here.misfit - here.regression.residual_length(change) ** 2
            variance = max(here.misfit / rows, 1.0)
            if gain < tolerance * variance:
                return here, True
            for halving in range(_HALVINGS):
                there = self._step(here, change, 0.5**halving)
                if there is not None and there.misfit < here.misfit:
                    break
            else:
                return here, gain < variance
            here, gained = there, here.misfit - there.misfit
            if gained < tolerance * variance:
                return here, gain < variance
        return here, False

    def reweighted(self, weights: Floats) -> "Shooting":
        """The same problem with other weights."""
        return replace(self, weights=weights)

    def _step(self, here: Linearisation, change: Floats, share: float) -> Linearisation | None:
        coefficients, states = here.coefficients.copy(), here.states
        coefficients[here.members] += share * change
        if not self.pinned:
            states = states.copy()
            states[self.segments.first] += share * self.scale * (here.start_changes @ np.append(1.0, -change))
        return self.linearise(coefficients, states, here.members)

    def _follower(self, coefficients: Floats, tangents: Tangents | None = None) -> Follow:
        return self.flow.follower(self.record, self.scale, self.stepping, self.longest_substep, coefficients, tangents)

    def _pooled_weights(self, pooled: int) -> Floats:
        """The weights that give each sum of `pooled` residuals unit variance."""
        if pooled == 1:
            return self.weights
        samples = np.arange(len(self.weights))
        firsts = self.segments.first[np.maximum(np.searchsorted(self.segments.first, samples, side="right") - 1, 0)]
        begins = ((samples - firsts) % pooled == 0) | (samples == 0)
        counts = np.add.reduceat((self.weights > 0) & self.covered[:, None], begins.nonzero()[0], dtype=np.intp)
        return self.weights / np.sqrt(np.maximum(counts, 1))[np.cumsum(begins) - 1]

    def _batches(self, tangents: Tangents) -> list[Segments]:
        count, columns = len(self.segments.first), 1 + tangents.nfree + len(tangents.members)
        size = count * int(self.segments.length.max()) * self.record.measured * columns
        parts = min(
            max(-(-size // (_BATCH_SIZE * tangents.pooled)), thread_count() if size > _THREADED_SIZE else 1), count
        )
        return [self.segments.take(slice(count * i // parts, count * (i + 1) // parts)) for i in range(parts)]

    def _reduce(self, tangents: Floats, nfree: int, steps: bool) -> _Batch:
        """Project each segment's start out of its rows, and reduce what is left."""
        misfit = float(np.einsum("sr,sr->", tangents[:, :, 0], tangents[:, :, 0]))
        if not np.isfinite(misfit):
            raise FloatingPointError
        measured, kept = self.record.measured, tangents[:, :, nfree:]
        changes, leverage = np.empty((len(tangents), 0, 0)), np.full(measured, len(tangents) * nfree / measured)
        if nfree:
            # The residual takes the place of the start's last column, next to the coefficients' columns.
            by_start = tangents[:, :, 1 : 1 + nfree].copy()
            kept[:, :, 0] = tangents[:, :, 0]
            gram, identity = by_start.transpose(0, 2, 1) @ by_start, np.eye(nfree)
            inverse = np.linalg.inv(gram * (1 + 1e-14 * identity) + _START_RIDGE * identity)
            changes = inverse @ (by_start.transpose(0, 2, 1) @ kept)
            kept -= by_start @ changes
            if steps and tangents.shape[1] < _SHORT_SEGMENT * nfree:
                by_variable = by_start.reshape(len(tangents), -1, measured, nfree)
                leverage = np.einsum("slmd,slmd->m", (by_start @ inverse).reshape(by_variable.shape), by_variable)
        matrix = tangents.reshape(-1, tangents.shape[2])[:, nfree:]

        def read(rows: slice, out: Floats) -> None:
            out[:-1], out[-1] = matrix[rows, 1:].T, matrix[rows, 0]

        return _Batch(misfit, reduce_rows(read, *matrix.shape), changes if steps else changes[:0], leverage)
