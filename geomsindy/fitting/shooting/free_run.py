"""Run a model over whole stretches with no restart, and replace one that leaves a motion which another follows.

A forcing can hold a model on a motion that repels its neighbours. On data that hugs a slow manifold, the best fit may
well be such a model.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.linking import on_independent_segments
from geomsindy.fitting.shooting.pricing import parsimonious_cost
from geomsindy.fitting.shooting.record import Segments
from geomsindy.fitting.shooting.settling import settle
from geomsindy.fitting.shooting.stepping import stepping_of
from geomsindy.regression.selection import improve_support

_MOST_SAMPLES = 20_000
# A run follows the data while it is within this many spreads, and escapes if it leaves the data's range by so many.
FOLLOWS, _ESCAPES = 0.1, 1.0
# The system's sensitivity is that to a start which is off by this many spreads, or by the noise.
_NUDGE, _NUDGES = 0.005, 3
# A rival is judged by so many forecasts, which must be within so many spreads. Unrelated motions differ by √2.
_FORECASTS, _ALIKE = 4, 0.5
# The earth mover's distance, in spreads, beyond which two motions are spread differently.
_UNLIKE = 0.25
# Rivals are fitted to independent segments of so many time scales.
_SPANS = (4, 1)
_MOST_TERMS = 40
_BANNED = 1e30


class FreeRun:
    """A model's own orbits, from the fitted start of each stretch, or of each of its `pieces`.

    The model is that of `estimate`, unless `parameters` are given.

    Attributes
    ----------
    rows
        The samples that the orbits cover.
    states
        (N, d) the orbits, at those samples.
    """

    def __init__(self, estimate: Estimate, parameters: Parameters | None = None, pieces: int = 1) -> None:
        shooting, stretches = estimate.shooting, estimate.shooting.record.stretches
        first, length = stretches.take(slice(None, None, 1 + 2 * len(stretches.first) // _MOST_SAMPLES))
        length = np.minimum(length, _MOST_SAMPLES // len(first))
        self._segments = Segments(first, length).divide(np.clip(length // 2, 1, pieces))
        self._orbits = replace(shooting, segments=self._segments, pinned=False, forcing=None)
        if estimate.integrator is not None and not shooting.stepping.tolerance:
            self._orbits = replace(self._orbits, stepping=stepping_of(True))
        self._estimate, self._parameters = estimate, parameters or estimate.point.parameters
        self.rows: Mask = self._orbits.covered
        self.states = self._orbits.trace(self._parameters, estimate.point.states)

    @cached_property
    def errors(self) -> Floats:
        """(n, measured) how far the orbits are from the fitted motion, which is the data less its noise, in spreads."""
        return np.nan_to_num(np.abs(self._readings - self._in_spreads(self._estimate.readings)), nan=np.inf)

    @property
    def escapes(self) -> bool:
        """Whether an orbit leaves the range of the data."""
        fitted, run = self._in_spreads(self._estimate.readings), self._readings
        return not ((run >= fitted.min(axis=0) - _ESCAPES) & (run <= fitted.max(axis=0) + _ESCAPES)).all()

    @property
    def strays(self) -> bool:
        """Whether the orbits escape, or end up spread quite unlike the data, as when they come to rest beside it."""
        late = self._places >= np.repeat(self._segments.length // 2, self._segments.length)
        fitted, run = (
            np.sort(each[late], axis=0) for each in (self._in_spreads(self._estimate.readings), self._readings)
        )
        return self.escapes or bool(np.abs(run - fitted).mean(axis=0).max() > _UNLIKE)

    @property
    def horizon(self) -> float:
        """How long the orbits follow the data: until half of them have left it, or else for the longest."""
        counts, (first, length) = self._counts_within(self.errors), self._segments
        times = self._orbits.record.times
        durations = times[first + np.minimum(counts, length - 1)] - times[first]
        left = np.sort(durations[counts < length])
        return float(left[(len(first) - 1) // 2] if 2 * len(left) >= len(first) else durations.max())

    @cached_property
    def predictable_error(self) -> float:
        """The root-mean-square error in spreads, for as long as the model's own sensitivity lets it follow at all."""
        estimate, (first, length), counts = self._estimate, self._segments, []
        size = max(_NUDGE, float(np.median(estimate.shares)) / 2) * estimate.shooting.scale
        for direction in np.random.default_rng(0).standard_normal((_NUDGES, len(size))):
            starts = estimate.point.states.copy()
            starts[first] += direction / np.linalg.norm(direction) * np.minimum(size, self._largest_nudge)
            nudged = self._readings_of(self._orbits.trace(self._parameters, starts))
            with np.errstate(all="ignore"):
                counts.append(self._counts_within(np.abs(nudged - self._readings)))
        predictable = self._places < np.repeat(np.maximum(np.median(counts, axis=0), 1), length)
        return float(np.sqrt(np.mean(np.minimum(self.errors[predictable], 1e3) ** 2, axis=0)).max())

    @property
    def whole_error(self) -> float:
        """The root-mean-square error in spreads."""
        return float(np.sqrt(np.mean(np.minimum(self.errors, 1e3) ** 2, axis=0)).max())

    @property
    def _largest_nudge(self) -> Floats:
        """The scale of a rotating angle grows with the record, but its spread does not."""
        shooting, largest = self._estimate.shooting, np.full(self.states.shape[1], np.inf)
        plain = shooting.flow.family.outputs < len(largest)
        largest[shooting.flow.family.outputs[plain]] = FOLLOWS / 4 * shooting.record.spread[plain]
        return largest

    @cached_property
    def _readings(self) -> Floats:
        return self._readings_of(self.states)

    def _readings_of(self, states: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self._in_spreads(self._orbits.readings(self._parameters, states))

    def _in_spreads(self, readings: Floats) -> Floats:
        return readings[self.rows] / self._orbits.record.spread

    @cached_property
    def _places(self) -> Floats:
        length = self._segments.length
        return np.arange(length.sum()) - np.repeat(np.cumsum(length) - length, length)

    def _counts_within(self, errors: Floats) -> Floats:
        """For how many samples each orbit's (n, measured) `errors` stay small."""
        length = self._segments.length
        places = np.where((errors < FOLLOWS).all(axis=1), np.repeat(length, length), self._places)
        return np.minimum.reduceat(places, np.cumsum(length) - length)


def follower_without_a_term(estimate: Estimate) -> Estimate | None:
    """Of the best models that lack one of the terms, the best that follows the whole data, if any does.

    None does on a chaotic record, so no term is lost because such a run leaves the data.
    """
    if estimate.support.sum() > _MOST_TERMS:
        return None
    # Long independent segments favour the models that forecast well, and short ones those that are nearly right.
    return next(filter(None, (_follower(estimate, on_independent_segments(estimate, span)) for span in _SPANS)), None)


def _follower(estimate: Estimate, unforced: Estimate | None) -> Estimate | None:
    if unforced is None or (candidates := unforced.candidates) is None:
        return None
    columns, rivals = candidates.columns, {}
    costs, own = parsimonious_cost(unforced)[columns], estimate.support[columns]
    for member in np.flatnonzero(estimate.support):
        banned = columns == member
        support = candidates.spread(
            improve_support(candidates.regression, np.where(banned, _BANNED, costs), own & ~banned)
        )
        coefficients = candidates.solve(support)
        misfit = candidates.regression.residual_length(coefficients[columns]) ** 2
        rivals[support.tobytes()] = (misfit + costs[support[columns]].sum(), coefficients, support)
    own_error = FreeRun(estimate, pieces=_FORECASTS).whole_error
    for _, coefficients, support in sorted(rivals.values(), key=lambda rival: rival[0]):
        proposed = estimate.point.parameters.with_terms(coefficients, support)
        if FreeRun(estimate, proposed, _FORECASTS).whole_error > 2 * _ALIKE or FreeRun(estimate, proposed).escapes:
            continue
        rival = unforced.refit(coefficients, support)
        if rival is None or FreeRun(rival := settle(rival)).escapes or FreeRun(estimate, rival.point.parameters).strays:
            continue
        if FreeRun(estimate, rival.point.parameters, _FORECASTS).whole_error < min(_ALIKE, own_error):
            return rival
    return None
