"""Fit from guesses, where no linear fit gives a start: known equations, or states that were not measured.

Short segments that may jump make the misfit nearly quadratic, so that poor guesses reach its minimum. The jumps are
then made dearer, and at last the segments are joined into whole runs, as far as the model follows them.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np

from geomsindy.fitting.shooting.beginnings import Beginning, beginnings, require_regular, state_scale
from geomsindy.fitting.shooting.estimate import Estimate, start_estimate
from geomsindy.fitting.shooting.noise_model import Noise
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.record import Record, Segments
from geomsindy.fitting.shooting.resolution import follows, resolve
from geomsindy.fitting.shooting.smoothing import FirstGuess

# The jumps that are allowed between short segments, as shares of each state's scale.
_JUMPS = (0.1, 0.02)
_LOOSE_TOLERANCE, _LOOSE_ITERATIONS = 2.0, 20
_ATTEMPTS = 8
# Segments grow by this factor, for as long as the model stays within so many spreads of the data on all of them.
_GROWTH, _NEAR = 4, 0.3
# Two attempts whose criteria are this close found the same minimum.
_SAME = 2.0

Review = Callable[[Estimate], Estimate]


def fit_from_guesses(shooting: Shooting, guess: FirstGuess, review: Review) -> list[Estimate]:
    """The estimates of the best attempt on each length of segment, shortest first. Empty if every attempt blew up.

    `review` may change the terms of each estimate.
    """
    record = _joined(shooting, shooting.samples_per_time_scale * shooting.record.typical_step)
    noise, segments = Noise.initial(record, record.spikes), _cut(record, shooting.samples_per_time_scale + 1)
    scale = np.where(np.isnan(guess.scale), record.spread.min(), guess.scale)
    shooting = noise.weigh(replace(shooting, record=record, segments=segments, scale=scale))
    require_regular(shooting, guess)
    best: list[Estimate] = []
    for attempt, beginning in enumerate(islice(beginnings(shooting, guess), _ATTEMPTS)):
        stages = _attempt(shooting, guess, noise, beginning, review, keep_signs=attempt % 4 < 2)
        if not stages:
            continue
        gain = _criterion(best[-1]) - _criterion(stages[-1]) if best else np.inf
        best = stages if gain > 0 else best
        if abs(gain) < _SAME or _leaves_noise(best[-1]):
            break
    return best


def _attempt(
    shooting: Shooting, guess: FirstGuess, noise: Noise, beginning: Beginning, review: Review, keep_signs: bool
) -> list[Estimate]:
    """A guess is more often off in size than in sign, so the first steps may be made to `keep_signs`."""
    (parameters, states), record = beginning, shooting.record
    level: int | None = 0
    bounds = shooting.constants.of_signs(parameters.constants) if keep_signs else shooting.constants
    steps = np.maximum(record.steps, np.roll(record.steps, 1))[:, None] * shooting.segments.length.mean()
    for jump in _JUMPS:
        scale = state_scale(shooting, parameters, states, guess.scale)
        loose = replace(
            shooting, scale=scale, constants=bounds, forcing=(jump * scale) ** 2 / np.where(steps, steps, 1)
        )
        loose, level = resolve(loose, level, parameters, states)
        if (point := loose.linearise(parameters, states)) is None:
            return []
        point, _ = loose.minimise(point, _LOOSE_TOLERANCE, _LOOSE_ITERATIONS)
        parameters, states, bounds = point.parameters, point.states, shooting.constants
    samples = _GROWTH * shooting.samples_per_time_scale
    shooting = replace(loose, constants=bounds, forcing=None, segments=record.cut(samples))
    hidden = np.isnan(guess.scale) & ~shooting.flow.family.velocities
    estimate, stages = start_estimate(shooting, noise, level, parameters, states), []
    while estimate is not None:
        stages.append(review(estimate))
        samples *= _GROWTH
        # Linking finishes a fit whose only hidden states are velocities.
        estimate = _lengthened(stages[-1], samples) if hidden.any() else None
    return stages


def _lengthened(estimate: Estimate, samples: float) -> Estimate | None:
    """The fit to whole runs, or else to segments of so many `samples`. None if it follows neither, or has them."""
    shooting, point = estimate.shooting, estimate.point
    whole = _joined(shooting, np.inf)
    for record, segments in ((whole, whole.stretches), (shooting.record, shooting.record.cut(samples))):
        longer = replace(shooting, record=record, segments=segments)
        if segments.length.mean() <= shooting.segments.length.mean():
            return None
        if follows(longer, point.parameters, point.states, _NEAR + estimate.shares.max()):
            fitted = start_estimate(longer, estimate.noise, estimate.integrator, point.parameters, point.states)
            if fitted and (_leaves_noise(fitted) or not _leaves_noise(estimate)):
                return fitted
    return None


def _joined(shooting: Shooting, longest: float) -> Record:
    """The record with its gaps bridged up to the `longest` time, and from a known start to the first readings.

    A measured input is not known across a gap, so then none is bridged.
    """
    record, family = shooting.record, shooting.flow.family
    opens = np.diff(record.runs, prepend=-1) > 0
    if opens.sum() > record.labels[-1] or set(family.drive_names) - {"t"}:
        return record
    breaks = np.flatnonzero(np.diff(record.labels, prepend=0) > 0)
    seen = np.flatnonzero(record.observed.any(axis=1) | opens)
    after = seen[seen.searchsorted(breaks).clip(max=len(seen) - 1)]
    before = seen[seen.searchsorted(breaks) - 1]
    from_known = opens[before] & ~np.isnan(shooting.starts.known[record.runs[before]]).all(axis=1)
    opens[breaks[(record.times[after] - record.times[before] > longest) & ~from_known]] = True
    return replace(record, labels=np.cumsum(opens) - 1)


def _cut(record: Record, samples: float) -> Segments:
    """Segments for linking, which need not fix their own starts."""
    return record.stretches.divide(np.maximum(np.round(record.stretches.length / samples), 1).astype(np.intp))


def _criterion(estimate: Estimate) -> float:
    """Schwarz's criterion, in which each start and each reading that is left out is an unknown."""
    counts, noise = estimate.shooting.record.observed.sum(axis=0), estimate.noise
    unknowns = estimate.point.leverage.sum() + estimate.support.sum() + counts.sum() - estimate.used.sum()
    return float(2 * counts @ np.log(np.maximum(noise.level, noise.floor)) + unknowns * np.log(counts.sum()))


def _leaves_noise(estimate: Estimate) -> bool:
    """Whether the residual is white, and about as small as differences of the readings suggest."""
    noise, expected = estimate.noise, estimate.shooting.record.white_noise
    return estimate.converged and not (estimate.imperfect | (noise.level > np.maximum(2 * expected, noise.floor))).any()
