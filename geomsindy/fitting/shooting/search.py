"""Choose the terms: first on short segments that are each fitted alone, and then on linked ones."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.doubts import TOLERANCE
from geomsindy.fitting.implicit.proposals import definite_proposals
from geomsindy.fitting.shooting.candidates import MOST_LINEARISED, Candidates
from geomsindy.fitting.shooting.continuation import fit_from_guesses, is_finished
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.linking import link
from geomsindy.fitting.shooting.noise_model import Noise
from geomsindy.fitting.shooting.pricing import evidence, parsimonious_cost, significant_cost
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.record import Segments
from geomsindy.fitting.shooting.resolution import LOST
from geomsindy.fitting.shooting.settling import settle, start_estimate
from geomsindy.fitting.shooting.smoothing import FirstGuess
from geomsindy.fitting.shooting.weak_form import first_models
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import improve_support, neighbourhood, proposals

# One segment's tangents in all terms hold at most about this many numbers.
_SEGMENT_SIZE = 1 << 23
_ROUNDS = 10
_TRIALS, _TRIAL_STEPS = 5, 2
# With fewer samples than this to a time scale, one start is not to be trusted.
_COARSE = 4.0
# Terms that would make a forcing needless are sought at a price at which so many of them could share its evidence.
_SHARERS = 10
# On segments cut for the fastest state, the residual of the slowest may be this share of the noise floor.
_SLOW_STATES = 1e-7


def search(shooting: Shooting, guess: FirstGuess, advance: Callable[[int], object]) -> Estimate | None:
    """The best terms, fitted to the linked segments. None if every start blew up."""
    family, record = shooting.flow.family, shooting.record
    if guessed := np.isnan(guess.scale).any() or bool(family.constant_names and not family.size):
        first = fit_from_guesses(shooting, guess, _review_terms if family.size else lambda estimate: estimate)
    else:
        columns = 1 + record.dimension + min(family.size, MOST_LINEARISED)
        segments = record.cut(min(shooting.samples_per_time_scale + 1, _SEGMENT_SIZE // (columns * record.measured)))
        first = _first_stage(replace(shooting, segments=segments), guess)
    advance(1)
    if first is None:
        return None
    if first.is_large_and_exact:
        return first
    chosen = reselect(first if guessed and is_finished(first, guess) else link(first), parsimonious_cost)
    advance(1)
    return chosen


def _review_terms(estimate: Estimate) -> Estimate:
    """The terms that the short segments choose."""
    if estimate.is_large_and_exact:
        # It will not be linked, and its weak terms show only below the floor, where steps soon meet rounding.
        closer = (estimate.reweighted(estimate.noise.below_the_floor(_SLOW_STATES)) or estimate).minimised(iterations=1)
        return replace(_pruned(closer, 1) or closer, converged=estimate.converged)
    for latest in _improvements(estimate, significant_cost):
        # The linked segments judge the terms, so a model that leaves only noise just loses its useless ones.
        if _leaves_only_noise(latest) and not latest.is_large_and_exact:
            pruned = _pruned(latest)
            pruned = settle(pruned) if pruned and pruned is not latest else pruned
            if pruned and _leaves_only_noise(pruned):
                return pruned
    return latest


def _leaves_only_noise(estimate: Estimate) -> bool:
    """On coarse samples, the residual of a wrong model looks like noise too."""
    trusted = estimate.is_exact or estimate.shooting.samples_per_time_scale > _COARSE
    return trusted and estimate.converged and not estimate.imperfect.any()


def _pruned(estimate: Estimate, *iterations: int) -> Estimate | None:
    """`estimate` without its useless terms. None if it then blows up."""
    point, coefficients = estimate.point, np.zeros(len(estimate.support))
    own = point.regression.shifted(point.coefficients[point.members])
    kept = improve_support(own, estimate.costs[point.members], np.ones(own.size, dtype=bool))
    if kept.all():
        return estimate
    coefficients[point.members] = own.solve(kept)
    return estimate.refit(coefficients, coefficients != 0, *iterations)


def reselect(estimate: Estimate, cost: Callable[[Estimate], Floats] = significant_cost) -> Estimate:
    """Change the terms for as long as the linearised problem proposes a set that is better when refitted."""
    return deque(_improvements(estimate, cost), maxlen=1)[0]


def _improvements(estimate: Estimate, cost: Callable[[Estimate], Floats]) -> Iterator[Estimate]:
    """`estimate`, then ever better models. If the search is cut short, the last comes again as not converged."""
    yield estimate
    tried = {estimate.support.tobytes()}
    if not len(estimate.support):
        return
    for _ in range(_ROUNDS):
        candidates, costs = estimate.candidates, cost(estimate)
        if candidates is None:
            break
        for support in map(candidates.spread, _proposals(estimate, candidates, costs[candidates.columns])):
            if support.tobytes() in tried:
                continue
            tried.add(support.tobytes())
            allowed = estimate.deviance + costs[estimate.support].sum() - costs[support].sum()
            # A larger model must gain more than the weights are in doubt by, or the search would wander.
            allowed -= estimate.negligible * (support.sum() >= estimate.support.sum())
            if rival := _rival_within(estimate, candidates.solve(support), support, allowed):
                break
        else:
            return
        estimate, before = settle(rival), estimate
        yield estimate
        if before.is_hopeless and estimate.is_hopeless and evidence(estimate, before) < before.costs.sum():
            return
    yield replace(estimate, converged=False)


def _rival_within(estimate: Estimate, coefficients: Floats, support: Mask, allowed: float) -> Estimate | None:
    """Other terms, refitted, if their deviance gets under `allowed`. They are given up once it falls too slowly."""
    rival = estimate.refit(coefficients, support, _TRIAL_STEPS, estimate.shooting.misfit_at(LOST))
    for _ in range(_TRIALS):
        if rival is None or rival.converged or rival.deviance < allowed:
            break
        before, rival = rival.deviance, rival.minimised(iterations=_TRIAL_STEPS)
        if before - rival.deviance < (rival.deviance - allowed) / _TRIALS:
            break
    return rival if rival and rival.deviance < allowed else None


def _proposals(estimate: Estimate, candidates: Candidates, costs: Floats) -> Iterator[Mask]:
    """The best support, and then nearer ones, for which the linearisation is safer."""
    regression, point, support = candidates.regression, estimate.point, estimate.support[candidates.columns]
    sampled = estimate.shooting.sampled(point.parameters, point.states) if estimate.shooting.flow.family.mass else None

    def propose(problem: Regression, prices: Floats) -> Iterator[Mask]:
        if sampled is None:
            return proposals(problem, prices, support)
        return (values != 0 for values in definite_proposals(problem, prices, point.coefficients, sampled))

    yield from propose(regression, costs)
    if regression.size and (forcing := estimate.forcing) and forcing.evidence:
        # The forcing stands in for a missing term, and so hides what that would gain.
        unforced = candidates.with_forcing(forcing.least.variance).regression
        for best in islice(propose(unforced, costs * max(forcing.evidence / costs.mean() / _SHARERS, 1)), 1):
            yield from (best, best | support)
        yield neighbourhood(unforced, support, costs).add().support


def _first_stage(shooting: Shooting, guess: FirstGuess) -> Estimate | None:
    """The best of several starts; on well-sampled data, only until one leaves noise or is no better than the last."""
    record = shooting.record
    samples = min(shooting.samples_per_time_scale, float(record.stretches.length.max()))
    widths = [max(round(share * samples), least) for share, least in ((1.0, 1), (0.0, 1), (3.0, 4), (6.0, 8))]
    best, seen, integrator = None, set(), None if shooting.pinned else 0
    longest = int(record.stretches.length.max()) - 1
    for model in first_models(shooting, guess, dict.fromkeys(min(width, longest) for width in widths)):
        if model.support.tobytes() in seen:
            continue
        seen.add(model.support.tobytes())
        begun = start_estimate(shooting, Noise.initial(record, record.spikes), integrator, model, guess.states)
        if begun is None:
            continue
        estimate = _review_terms(begun)
        gain = evidence(estimate, best) if best else np.inf
        best = best if best and gain <= 0 else estimate
        seen.add(estimate.support.tobytes())
        settled = best.converged and (gain <= 0 or (best.noise.inflation < 2).all())
        # Many terms that follow the data closely have found its motion, and another start would find the same.
        imitates = best.is_dense and best.shares.max() < TOLERANCE
        if (
            best.is_exact
            or best.is_large_and_exact
            or imitates
            or (samples >= _COARSE and (settled or best.is_hopeless))
        ):
            break
    return best and _with_lost_segments(best, shooting.segments)


def _with_lost_segments(estimate: Estimate, segments: Segments) -> Estimate:
    """Try again those of `segments` that an earlier model lost, or took for outliers, from where the last one ends."""
    shooting, record, point = estimate.shooting, estimate.shooting.record, estimate.point
    used, seen = (segments.totals(readings.sum(axis=1)) for readings in (estimate.used, record.observed))
    lost = (segments.totals(~shooting.covered) > 0) | (used <= record.dimension) & (used < seen)
    if shooting.pinned or not lost.any():
        return estimate
    whole, states = replace(shooting, segments=segments), point.states.copy()
    states[segments.first[lost]] = np.nan
    carried = replace(whole, forcing=np.zeros(record.dimension)).trace(point.parameters, states)
    states = np.where(np.isfinite(carried), carried, point.states)
    noise = replace(estimate.noise, outliers=estimate.noise.outliers & shooting.covered[:, None])
    again = start_estimate(whole, noise, estimate.integrator, point.parameters, states)
    return again if again and evidence(again, estimate) > 0 else estimate
