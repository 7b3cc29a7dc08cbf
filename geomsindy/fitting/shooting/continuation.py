"""Fit from guesses, where no linear fit gives a start: known equations, or states that were not measured.

Short segments that may jump make the misfit nearly quadratic, so that poor guesses reach its minimum. The jumps are
then made dearer, and at last the segments are joined into whole runs, as far as the model follows them.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np

from geomsindy.fitting.shooting.beginnings import Beginning, beginnings, state_scale
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.noise_model import Noise
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.record import Record, Segments
from geomsindy.fitting.shooting.resolution import follows, resolve
from geomsindy.fitting.shooting.settling import start_estimate
from geomsindy.fitting.shooting.smoothing import FirstGuess

# The jumps that are allowed between short segments, as shares of each state's scale. Only states that were
# not measured need the second.
_JUMPS = (0.1, 0.02)
_LOOSE_TOLERANCE, _LOOSE_ITERATIONS = 2.0, 20
_ATTEMPTS = 8
# Segments grow by this factor, for as long as the model stays within so many spreads of the data on all of them.
_GROWTH, _NEAR = 4, 0.3
# Two attempts whose criteria are this close for each reading, as at residuals within 1%, found the same minimum.
_SAME = 0.02
# A residual of this share of the spread calls for every attempt.
_POOR = 0.1

Review = Callable[[Estimate], Estimate]


def fit_from_guesses(shooting: Shooting, guess: FirstGuess, review: Review) -> Estimate | None:
    """The best of several attempts, on the longest segments that it follows. None if every attempt blew up.

    `review` may change the terms of each estimate.
    """
    record = _joined(shooting, shooting.samples_per_time_scale * shooting.record.typical_step)
    noise, segments = Noise.initial(record, record.spikes), _cut(record, shooting.samples_per_time_scale + 1)
    scale = np.where(np.isnan(guess.scale), record.spread.min(), guess.scale)
    shooting = noise.weigh(replace(shooting, record=record, segments=segments, scale=scale))
    best = None
    for attempt, beginning in enumerate(islice(beginnings(shooting, guess), _ATTEMPTS)):
        loose = _loosely_fitted(shooting, guess, noise, beginning, keep_signs=attempt % 4 < 2)
        if (found := loose and _joined_up(loose, _has_hidden(shooting, guess), review)) is None:
            continue
        gain = _criterion(best) - _criterion(found) if best else np.inf
        best = found if best is None or gain > 0 else best
        # With a hidden state, the first two attempts share their constants. Poor ones often end alike.
        same = abs(gain) < _SAME * record.observed.sum() and attempt > np.isnan(guess.scale).any()
        if (same and best.converged and best.shares.max() < _POOR) or _leaves_noise(best):
            break
    return best


def is_finished(estimate: Estimate, guess: FirstGuess) -> bool:
    """Whether an estimate from `fit_from_guesses` is better left as it is than linked by a forcing.

    Whole runs that leave only noise need none. A hidden state would go wherever a forcing and the readings want it.
    """
    shooting = estimate.shooting
    whole = len(shooting.segments.first) <= len(shooting.record.stretches.first)
    return _has_hidden(shooting, guess) or (whole and _leaves_noise(estimate))


def _has_hidden(shooting: Shooting, guess: FirstGuess) -> bool:
    return bool((np.isnan(guess.scale) & ~shooting.flow.family.velocities).any())


def _loosely_fitted(
    shooting: Shooting, guess: FirstGuess, noise: Noise, beginning: Beginning, keep_signs: bool
) -> Estimate | None:
    """A guess is more often off in size than in sign, so the first steps may be made to `keep_signs`."""
    (parameters, states), record = beginning, shooting.record
    integrator: int | None = 0
    bounds = shooting.constants.of_signs(parameters.constants) if keep_signs else shooting.constants
    steps = np.maximum(record.steps, np.roll(record.steps, 1))[:, None] * shooting.segments.length.mean()
    for jump in _JUMPS[: 1 + np.isnan(guess.scale).any()]:
        scale = state_scale(shooting, parameters, states, guess.scale)
        forcing = (jump * scale) ** 2 / np.where(steps, steps, 1)
        loose = replace(shooting, scale=scale, constants=bounds, forcing=forcing)
        loose, integrator = resolve(loose, integrator, parameters, states)
        if (begun := loose.linearise(parameters, states)) is None:
            return None
        point, _ = loose.minimise(begun, _LOOSE_TOLERANCE, _LOOSE_ITERATIONS)
        parameters, states, bounds = point.parameters, point.states, shooting.constants
    return Estimate(replace(loose, constants=bounds, forcing=None), point, noise, integrator)


def _joined_up(loose: Estimate, hidden: bool, review: Review) -> Estimate | None:
    """The fit to independent segments, which grow for as long as the model follows them.

    If no state is `hidden`, they stop growing once the residual is more than noise, which a forcing then takes up.
    """
    shooting, samples = loose.shooting, _GROWTH * loose.shooting.samples_per_time_scale
    whole = _joined(shooting, np.inf)
    if (estimate := _fitted_if_near(loose, whole, whole.stretches)) and _leaves_noise(estimate):
        return review(estimate)
    shorter, point = replace(shooting, segments=shooting.record.cut(samples)), loose.point
    longer, estimate = start_estimate(shorter, loose.noise, loose.integrator, point.parameters, point.states), None
    while longer is not None:
        estimate, longer, samples = review(longer), None, _GROWTH * samples
        for record, segments in ((whole, whole.stretches), (shooting.record, shooting.record.cut(samples))):
            grows = segments.length.mean() > estimate.shooting.segments.length.mean()
            if longer is None and grows and (hidden or _leaves_noise(estimate)):
                longer = _fitted_if_near(estimate, record, segments)
                longer = longer if longer and (_leaves_noise(longer) or not _leaves_noise(estimate)) else None
    return estimate


def _fitted_if_near(estimate: Estimate, record: Record, segments: Segments) -> Estimate | None:
    """The fit to `segments`, if the model already stays near the data on all of them."""
    shooting, point = replace(estimate.shooting, record=record, segments=segments), estimate.point
    if not follows(shooting, point.parameters, point.states, _NEAR + estimate.shares.max()):
        return None
    return start_estimate(shooting, estimate.noise, estimate.integrator, point.parameters, point.states)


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
