"""Multiple shooting: the misfit of segments that each have their own start, and its derivatives."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.fitting.implicit.scale import normalised, with_scale_held
from geomsindy.fitting.implicit.terms import Sampled
from geomsindy.fitting.objective import Objective, Point
from geomsindy.fitting.settings import Starts
from geomsindy.fitting.shooting.flow_map import FlowMap, Follow, Stepping, Tangents
from geomsindy.fitting.shooting.forcing import Forcing, likeliest_forcing
from geomsindy.fitting.shooting.links import Links
from geomsindy.fitting.shooting.record import Record, Segments
from geomsindy.fitting.shooting.switches import switch_nudges, switches_of, with_differences
from geomsindy.regression.factor import merge_factors, reduce_rows
from geomsindy.threads import map_threads, thread_count

# The tangents of one batch of segments hold about this many numbers.
_BATCH_SIZE = 1 << 21
_THREADED_SIZE = 1 << 17
# Keeps a start that the measurements do not determine within about a hundred times its variable's size.
_START_RIDGE = 1e-4
_ROWS_BEFORE_MERGING = 6
# With more rows than this for each component of a start, it hardly matters which variables the start draws on.
_SHORT_SEGMENT = 8


@dataclass(frozen=True, eq=False)
class Linearisation(Point):
    """A model's fit to the segments. The best change of the starts is already allowed for in its `factor`.

    Attributes
    ----------
    states
        (N, d) the model's states; those at the segments' first samples are the starts.
    start_changes
        (segments, d, 1 + constants + members) that change: column 0, less the others times the change of the unknowns.
    leverage
        The degrees of freedom that the starts take from each measured variable, each segment by itself.
    links, unlinked_factor
        The links between the segments, if there is a forcing, and the factor without their rows.
    """

    states: Floats
    start_changes: Floats
    leverage: Floats
    links: Links | None
    unlinked_factor: Floats

    @cached_property
    def forcing(self) -> Forcing | None:
        """The likeliest random forcing of the model, which need not be the one that was assumed. None with no links."""
        return likeliest_forcing(self.links, self.unlinked_factor) if self.links else None


class Probes(NamedTuple):
    """Derivatives by k more unknowns: (N, measured, k) of the `readings`, (segments, d, k) of the states at `ends`."""

    readings: Floats
    ends: Floats


class _Batch(NamedTuple):
    misfit: float
    factor: Floats
    leverage: Floats
    start_changes: Floats
    start_covariances: Floats
    ends: Floats


@dataclass(frozen=True)
class Shooting(Objective[Linearisation]):
    """The least-squares problem on `segments`, with (N, measured) `weights`.

    Attributes
    ----------
    starts
        What is known of the state at the first sample of each run.
    pinned
        No start is fitted.
    forcing
        (d,) the variance that a random forcing adds to each state in unit time, which is the price of the jumps between
        consecutive segments. It may be (N, d), to vary. Without one, segments are independent.
    """

    flow: FlowMap
    record: Record
    scale: Floats
    segments: Segments
    weights: Floats
    stepping: Stepping
    longest_substep: float
    substep_cap: float
    samples_per_time_scale: float
    constants: Constants
    starts: Starts
    pinned: bool = False
    forcing: Floats | None = None

    @cached_property
    def covered(self) -> Mask:
        """The samples that are compared with the model."""
        edges = np.zeros(len(self.record.times) + 1, dtype=np.intp)
        edges[self.segments.first + self.pinned] += 1
        edges[self.segments.first + self.segments.length] -= 1
        return np.cumsum(edges[:-1]) > 0

    @cached_property
    def rows(self) -> int:
        return int(np.count_nonzero(self.weights[self.covered])) or 1

    def readings(self, parameters: Parameters, states: Floats) -> Floats:
        """The (N, measured) readings that the model's `states` give."""
        return self.flow.outputs(self.record, states, self.constants.by_run(parameters.constants))

    def sampled(self, parameters: Parameters, states: Floats) -> Sampled:
        """The terms of a family that has a mass matrix, at some of the `states` that are compared."""
        arguments = self.flow.arguments(self.record, states, self.constants.by_run(parameters.constants))
        return Sampled.few(self.flow.family, arguments[:, self.covered])

    def with_readings(self, states: Floats, where: Mask) -> Floats:
        """A copy of `states` that has the readings `where` in place of its own values, if they measure plain states."""
        merged, outputs = states.copy(), self.flow.family.outputs
        for column in np.flatnonzero(outputs < self.record.dimension):
            np.copyto(merged[:, outputs[column]], self.record.values[:, column], where=where[:, column])
        return merged

    def trace(self, parameters: Parameters, states: Floats) -> Floats:
        """`states` with each segment replaced by the model's trajectory from its first sample.

        If there is a `forcing`, a component that is NaN there carries on from the end of the last segment.
        """
        traced = states.copy()
        self._follower(parameters, states)(self.segments, self._starts(states), self._linked, traced)
        return traced

    def linearise(
        self,
        parameters: Parameters,
        states: Floats,
        members: Indices | None = None,
        pooled: int | None = None,
        probes: Probes | None = None,
    ) -> Linearisation | None:
        """Follow the model from the starts in `states`, with its derivatives by `members`. None if it blows up.

        The members are the model's own terms by default. With `pooled`, so many samples share a row. That is cheaper,
        but only the `factor` is of use. The columns of `probes` follow the members', and need unpooled rows.
        """
        if (bounds := self.flow.family.bounds) and bounds.excess(parameters.coefficients).any():
            parameters = parameters._replace(support=bounds.completed(parameters.support))
        members = np.flatnonzero(parameters.support) if members is None else members
        parameters = normalised(self.flow.family, parameters) if self.flow.family.mass else parameters
        nfree, weights = 0 if self.pinned else self.record.dimension, self._pooled_weights(pooled or 1)
        tangents = Tangents(weights, nfree, self.constants.varying, members, pooled or 1)
        follow, starts, traced = self._follower(parameters, states, tangents), self._starts(states), states.copy()

        def reduce(part: slice) -> _Batch:
            with np.errstate(all="ignore"):
                followed = follow(self.segments.take(part), starts[part], self._linked[part], traced)
                rows, ends = (self._by_unknowns(array, part, nfree) for array in followed)
                if probes is not None:
                    rows = np.concatenate([rows, self._as_rows(probes.readings, part)], axis=2)
                    ends = np.concatenate([ends, probes.ends[part][: len(ends)]], axis=2)
                return self._reduce(rows, ends[self._linked[part][: len(ends)]], nfree, pooled is None)

        batches: list[_Batch] = []
        factors: list[Floats] = []
        try:
            for batch in map_threads(reduce, self._batches(tangents)):
                factors.append(batch.factor)
                if sum(map(len, factors)) > _ROWS_BEFORE_MERGING * batch.factor.shape[1]:
                    factors = [merge_factors(factors)]
                batches.append(batch._replace(factor=np.empty(0)))
            misfits, _, leverages, *arrays = zip(*batches, strict=True)
            misfit, factor, (changes, covariances, ends) = (
                sum(misfits),
                merge_factors(factors),
                map(np.concatenate, arrays),
            )
            if self.flow.family.mass:
                factor = with_scale_held(factor, self.sampled(parameters, traced), parameters, members)
            point = Linearisation(
                parameters,
                members,
                misfit,
                factor,
                traced,
                changes,
                np.sum(leverages, axis=0),
                None,
                factor,
                bounds=bounds,
            )
            return self._link(point, ends, covariances) if len(ends) else point
        except (FloatingPointError, np.linalg.LinAlgError):
            return None

    def moved(self, here: Linearisation, parameters: Parameters, change: Floats, share: float) -> Linearisation | None:
        states = here.states
        if not self.pinned:
            states = states.copy()
            states[self.segments.first] += share * self.scale * (here.start_changes @ np.append(1.0, -change))
        return self.linearise(parameters, states, here.members)

    def with_forcing(self, point: Linearisation, forcing: Floats) -> "tuple[Shooting, Linearisation]":
        """The problem with another `forcing`, and the linked `point` in it, which takes no new integration."""
        assert point.links is not None
        other, misfit = replace(self, forcing=forcing), point.misfit - point.links.misfit(self._forcing_at(point.links))
        return other, other._with_jumps(point, point.links, misfit)

    def reweighted(self, weights: Floats) -> "Shooting":
        """The same problem with other weights."""
        return replace(self, weights=weights)

    @cached_property
    def _linked(self) -> Mask:
        """Whether each segment is linked to the next."""
        first, length = self.segments
        if self.forcing is None:
            return np.zeros(len(first), dtype=bool)
        return np.append((first[:-1] + length[:-1] == first[1:]) & (self.record.steps[first[1:] - 1] > 0), False)

    @cached_property
    def _opening(self) -> tuple[Indices, Starts]:
        """The segments that begin a run, and what is known of their starts."""
        first, runs = self.segments.first, self.record.runs
        opening = np.flatnonzero((first == 0) | (runs[first] != runs[first - 1]))
        return opening, Starts(*(table[runs[first[opening]]] for table in self.starts))

    @cached_property
    def _known(self) -> Mask:
        """(segments, d) the components of the starts that are known."""
        known, (opening, given) = np.zeros((len(self.segments.first), len(self.scale)), dtype=bool), self._opening
        known[opening] = ~np.isnan(given.known)
        return known

    def _starts(self, states: Floats) -> Floats:
        starts, (opening, given) = states[self.segments.first], self._opening
        starts[opening] = np.where(self._known[opening], given.known, starts[opening].clip(given.low, given.high))
        return starts

    def _follower(self, parameters: Parameters, states: Floats, tangents: Tangents | None = None) -> Follow:
        family, record, table = self.flow.family, self.record, self.constants.by_run(parameters.constants)
        follower = partial(
            self.flow.follower, record, self.scale, self.stepping, self.longest_substep, parameters.coefficients
        )
        if not (tangents and self.constants.size and switches_of(family)):
            return follower(table, tangents)
        nudges = switch_nudges(family, record, self.flow.arguments(record, states, table), tangents.constants)
        return with_differences(follower, table, tangents, nudges)

    def _by_unknowns(self, derivatives: Floats, part: slice, nfree: int) -> Floats:
        """The kernel's columns for the segments `part`, less those of known starts, with a constant's for each run."""
        constants, count = self.constants, len(derivatives)
        segments, components = np.nonzero(self._known[part][:count, :nfree])
        derivatives[segments, :, 1 + components] = 0.0
        if constants.size == len(constants.varying):
            return derivatives
        head, shared, tail = np.split(derivatives, [1 + nfree, 1 + nfree + len(constants.varying)], axis=2)
        applies = constants.applies[self.record.runs[self.segments.first[part][:count]], None]
        return np.concatenate([head, shared[:, :, constants.varying.searchsorted(constants.owner)] * applies, tail], 2)

    def _as_rows(self, probes: Floats, part: slice) -> Floats:
        """(N, measured, k) `probes`, weighted and laid out as the kernel's rows for the segments `part`."""
        first, length = self.segments.take(part)
        places = np.arange(length.max())
        samples = first[:, None] + np.minimum(places, length[:, None] - 1)
        weights = self.weights[samples] * (places < length[:, None])[:, :, None]
        return (probes[samples] * weights[..., None]).reshape(len(first), -1, probes.shape[2])

    def _link(self, point: Linearisation, ends: Floats, covariances: Floats) -> Linearisation:
        before, first = np.flatnonzero(self._linked), self.segments.first
        with np.errstate(all="ignore"):
            ends[:, :, 0] = point.states[first[before + 1]] - ends[:, :, 0]
            duration = self.record.times[first[before + 1]] - self.record.times[first[before]]
            forced = ~self.flow.family.kinematic
            links = Links(before, duration, ends / self.scale[:, None], point.start_changes, covariances, forced)
        return self._with_jumps(point, links, point.misfit)

    def _with_jumps(self, point: Linearisation, links: Links, misfit: float) -> Linearisation:
        """`point` with the jumps at `links` in its factor and its changes of the starts, and added to `misfit`."""
        with np.errstate(all="ignore"):
            jumps = links.whiten(forcing := self._forcing_at(links))
            factor = merge_factors([point.unlinked_factor, np.roll(jumps.rows, -1, axis=1)])
            if not np.isfinite(misfit := misfit + links.misfit(forcing)) or not np.isfinite(factor).all():
                raise FloatingPointError
            return replace(point, misfit=misfit, factor=factor, start_changes=links.start_changes(jumps), links=links)

    def _forcing_at(self, links: Links) -> Floats:
        assert self.forcing is not None
        forcing = self.forcing / self.scale**2
        return forcing if forcing.ndim == 1 else forcing[self.segments.first[links.before]]

    def _pooled_weights(self, pooled: int) -> Floats:
        """The weights that give each sum of `pooled` residuals unit variance."""
        if pooled == 1:
            return self.weights
        samples = np.arange(len(self.weights))
        firsts = self.segments.first[np.maximum(np.searchsorted(self.segments.first, samples, side="right") - 1, 0)]
        begins = ((samples - firsts) % pooled == 0) | (samples == 0)
        counts = np.add.reduceat((self.weights > 0) & self.covered[:, None], begins.nonzero()[0], dtype=np.intp)
        return self.weights / np.sqrt(np.maximum(counts, 1))[np.cumsum(begins) - 1]

    def _batches(self, tangents: Tangents) -> list[slice]:
        count, columns = len(self.segments.first), 1 + tangents.nfree + self.constants.size + len(tangents.members)
        size = count * int(self.segments.length.max()) * self.record.measured * columns
        parts = min(
            max(-(-size // (_BATCH_SIZE * tangents.pooled)), thread_count() if size > _THREADED_SIZE else 1), count
        )
        return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]

    def _reduce(self, tangents: Floats, ends: Floats, nfree: int, steps: bool) -> _Batch:
        """Project each segment's start out of its rows, and reduce what is left."""
        misfit = float(np.einsum("sr,sr->", tangents[:, :, 0], tangents[:, :, 0]))
        if not np.isfinite(misfit):
            raise FloatingPointError
        measured, kept = self.record.measured, tangents[:, :, nfree:]
        inverse: Any = np.empty((len(tangents), 0, 0))
        changes = inverse
        leverage = np.full(measured, len(tangents) * nfree / measured)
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

        linked = self.forcing is not None
        factor = reduce_rows(read, *matrix.shape)
        if linked:  # A segment may then be too short to fix its start, and the ridge's own rows matter.
            ridge = np.sqrt(_START_RIDGE) * np.roll(changes.reshape(-1, matrix.shape[1]), -1, axis=1)
            factor = merge_factors([factor, ridge])
        return _Batch(
            misfit,
            factor,
            leverage,
            changes if steps or linked else changes[:0],
            inverse if linked else inverse[:0],
            ends,
        )
