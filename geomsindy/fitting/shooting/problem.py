"""Multiple shooting: the misfit of segments that each have their own start, and its derivatives."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.fitting.implicit.scale import normalised, with_scale_held
from geomsindy.fitting.implicit.terms import Sampled
from geomsindy.fitting.objective import Objective
from geomsindy.fitting.settings import Starts
from geomsindy.fitting.shooting.flow_map import FlowMap, Follow, Tangents
from geomsindy.fitting.shooting.forcing import likeliest_forcing
from geomsindy.fitting.shooting.linearisation import Linearisation, Projection
from geomsindy.fitting.shooting.links import Links
from geomsindy.fitting.shooting.record import Record, Segments
from geomsindy.fitting.shooting.stepping import Stepping
from geomsindy.fitting.shooting.switches import switch_nudges, switches_of, with_differences
from geomsindy.regression.factor import reduce_blocks
from geomsindy.threads import map_threads, thread_count

# The tangents of one batch of segments hold about this many numbers, or else so many rows for each column.
_BATCH_SIZE, _ROWS_PER_COLUMN = 1 << 19, 4
_THREADED_SIZE = 1 << 17


class Probes(NamedTuple):
    """Derivatives by k more unknowns: (N, measured, k) of the `readings`, (segments, d, k) of the states at `ends`."""

    readings: Floats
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

    def misfit_at(self, spreads: float) -> float:
        """The misfit if every reading were off by so many `spreads`."""
        return float(((spreads * self.record.spread * self.weights) ** 2).sum())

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
        traced, starts, linked = states.copy(), self._starts(states), self._linked
        stages = len(self.stepping.tableau.b) * max(self.record.typical_step / self.longest_substep, 1)
        worthwhile = states.size * stages > 2 * _THREADED_SIZE and not np.isnan(starts).any()
        batches = min(thread_count(), len(starts)) if worthwhile else 1
        follow = self._follower(parameters, states, None, batches)
        parts = [slice(len(starts) * i // batches, len(starts) * (i + 1) // batches) for i in range(batches)]
        list(map_threads(lambda part: follow(self.segments.take(part), starts[part], linked[part], traced), parts))
        return traced

    def linearise(
        self,
        parameters: Parameters,
        states: Floats,
        members: Indices | None = None,
        pooled: int | None = None,
        probes: Probes | None = None,
        most_misfit: float = np.inf,
    ) -> Linearisation | None:
        """Follow the model from the starts in `states`, with its derivatives by `members`. None if it blows up.

        The members are the model's own terms by default. With `pooled`, so many samples share a row. That is cheaper,
        but only the `factor` is of use. The columns of `probes` follow the members', and need unpooled rows.
        A misfit above `most_misfit` may count as a blow-up.
        """
        if (bounds := self.flow.family.bounds) and bounds.excess(parameters.coefficients).any():
            parameters = parameters._replace(support=bounds.completed(parameters.support))
        members = np.flatnonzero(parameters.support) if members is None else members
        parameters = normalised(self.flow.family, parameters) if self.flow.family.mass else parameters
        nfree, weights = 0 if self.pinned else self.record.dimension, self._pooled_weights(pooled or 1)
        tangents = Tangents(weights, nfree, self.constants.varying, members, pooled or 1, most_misfit)
        batches, linked, starts, traced = self._batches(tangents), self._linked, self._starts(states), states.copy()
        follow = self._follower(parameters, states, tangents, batches)
        width = self.constants.size + len(members) + (probes.ends.shape[2] if probes else 0) + 1
        projection = Projection(len(linked), nfree, width, self.record.measured)
        ends = np.empty((len(linked) * bool(linked.any()), len(self.scale), nfree + width))

        def block(number: int) -> Floats:
            part = slice(number, None, batches)
            with np.errstate(all="ignore"):
                followed = follow(self.segments.take(part), starts[part], linked[part], traced)
                rows, last = (self._by_unknowns(array, part, nfree) for array in followed)
                if probes is not None:
                    rows = np.concatenate([rows, self._as_rows(probes.readings, part)], axis=2)
                    last = np.concatenate([last, probes.ends[part][: len(last)]], axis=2)
                ends[part][: len(last)] = last
                return projection.rows(part, rows, pooled is None, self.forcing is not None)

        try:
            factor = reduce_blocks(block, batches)
            if self.flow.family.mass:
                factor = with_scale_held(factor, self.sampled(parameters, traced), parameters, members)
            misfit, leverage = float(projection.misfits.sum()), projection.leverages.sum(axis=0)
            point = Linearisation(
                parameters, members, misfit, factor, traced, projection.changes, leverage, factor, bounds=bounds
            )
            return self._link(point, ends, projection.covariances) if len(ends) else point
        except (FloatingPointError, np.linalg.LinAlgError):
            return None

    def moved(self, here: Linearisation, parameters: Parameters, change: Floats, share: float) -> Linearisation | None:
        # A trial that doubles the misfit says nothing more if it is finished, unless it is the way into the bounds.
        states, most_misfit = here.states, np.inf if here.bounds else 2 * here.misfit
        if not self.pinned:
            states = states.copy()
            states[self.segments.first] += share * self.scale * here.start_change(change)
        return self.linearise(parameters, states, here.members, most_misfit=most_misfit)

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

    def _follower(
        self, parameters: Parameters, states: Floats, tangents: Tangents | None = None, batches: int = 1
    ) -> Follow:
        family, record, table = self.flow.family, self.record, self.constants.by_run(parameters.constants)
        first = self.segments.first
        follower = partial(
            self.flow.follower,
            record,
            self.scale,
            self.stepping,
            self.longest_substep,
            parameters.coefficients,
            independent=0 if np.isnan(states[first]).any() else len(first) // batches,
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
            ends = ends[before]
            ends[:, :, 0] = point.states[first[before + 1]] - ends[:, :, 0]
            duration = self.record.times[first[before + 1]] - self.record.times[first[before]]
            forced = ~self.flow.family.kinematic
            ends /= self.scale[:, None]
            links = Links(before, duration, ends, point.own_changes, covariances, forced)
        expected = assumed if (assumed := self._forcing_at(links)).ndim == 1 else None
        point = replace(point, find_forcing=cache(partial(likeliest_forcing, links, point.factor, expected)))
        return self._with_jumps(point, links, point.misfit)

    def _with_jumps(self, point: Linearisation, links: Links, misfit: float) -> Linearisation:
        """`point` with the jumps at `links` in its factor, and added to `misfit`."""
        with np.errstate(all="ignore"):
            jumps = links.whiten(forcing := self._forcing_at(links))
            factor = jumps.merged(point.unlinked_factor)
            if not np.isfinite(misfit := misfit + links.misfit(forcing)) or not np.isfinite(factor).all():
                raise FloatingPointError
            return replace(point, misfit=misfit, factor=factor, links=links, jumps=jumps)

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

    def _batches(self, tangents: Tangents) -> int:
        """Into how many the segments are dealt."""
        count, columns = len(self.segments.first), 1 + tangents.nfree + self.constants.size + len(tangents.members)
        size = count * int(self.segments.length.max()) * self.record.measured * columns
        most = max(_BATCH_SIZE, _ROWS_PER_COLUMN * columns**2) * tangents.pooled
        return min(max(-(-size // most), thread_count() if size > _THREADED_SIZE else 1), count)
