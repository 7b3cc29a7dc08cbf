"""Choose the terms on ever longer segments."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.implicit.proposals import definite_proposals
from geomsindy.fitting.shooting.continuation import fit_from_guesses
from geomsindy.fitting.shooting.estimate import MOST_LINEARISED, Estimate, settle, start_estimate
from geomsindy.fitting.shooting.noise_model import Noise
from geomsindy.fitting.shooting.pricing import evidence, significant_cost
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.record import Segments
from geomsindy.fitting.shooting.smoothing import FirstGuess
from geomsindy.fitting.shooting.weak_form import first_models
from geomsindy.regression.moves import Neighbourhood
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import improve_support, select_support

# Segments last these multiples of the data's time scale. Short ones are easy to fit; long ones are precise.
SPANS = (1, 4, 16)
# One segment's tangents in all terms hold at most about this many numbers.
_SEGMENT_SIZE = 1 << 23
_ROUNDS = 10
# A lengthened segment that passes a saddle can end far off, and would then hold back the steps of all the others.
_NEAR, _NOISE_REACH = 0.1, 2.0
# A move that is predicted to lose less than this may gain when it is refitted.
_LINEARISATION_ERROR = 3.0
# A residual this much above another is a different kind of fit, and not chance.
WORSE = 1.5
# With fewer samples than this to a time scale, one start is not to be trusted.
_COARSE = 4.0
_SMALL_SHARE = 0.05
# Long segments are the better judge of terms, and are worth standard errors up to this much larger.
_LESS_PRECISE = 3.0


def search(shooting: Shooting, guess: FirstGuess, advance: Callable[[int], object]) -> list[Estimate]:
    """The best estimate on each length of segment that was tried, shortest first. Empty if every start blew up."""
    family = shooting.flow.family
    if np.isnan(guess.scale).any() or (family.constant_names and not family.size):
        return fit_from_guesses(shooting, guess, _review_terms if family.size else lambda estimate: estimate)
    first = _first_stage(replace(shooting, segments=_cut(shooting, 1)), guess)
    advance(1)
    stages = [first] if first else []
    for span in SPANS[1:] if first else ():
        last, segments = stages[-1], _cut(shooting, span)
        if len(segments.first) >= len(last.shooting.segments.first):
            continue
        if (longer := _lengthen(last, segments)) is None:
            break
        if len(longer.shooting.segments.first) > len(segments.first):
            # Segments had to be cut short. If that was the fault of the terms, better ones may follow them whole.
            better = reselect(longer)
            longer = (_lengthen(better, segments) if (better.support != longer.support).any() else None) or better
        stages.append(longer)
        advance(1)
        if not _follows(stages[-1], last):
            break
    return stages


def _lengthen(estimate: Estimate, segments: Segments) -> Estimate | None:
    point, shooting = estimate.point, replace(estimate.shooting, segments=segments)
    reach = _NEAR + _NOISE_REACH * estimate.shares.max()
    begun = start_estimate(shooting, estimate.noise, estimate.level, point.parameters, point.states, reach)
    return begun and _review_terms(begun)


def best_stage(stages: list[Estimate]) -> Estimate:
    """The longest segments that the model follows, unless shorter ones fix its coefficients far better."""
    best = stages[0]
    for before, stage in pairwise(stages):
        if not _follows(stage, before):
            break
        common = best.support & stage.support
        loss = np.log(stage.standard_errors[common] / best.standard_errors[common]).sum()
        # A white residual leaves no doubt that the longer segments hold more information.
        if not stage.imperfect.any() or loss <= common.sum() * np.log(_LESS_PRECISE):
            best = stage
    return best


def _follows(stage: Estimate, before: Estimate) -> bool:
    """Whether the residual on the longer segments is either no larger than on the shorter ones, or still small."""
    steady = stage.noise.level <= WORSE * np.maximum(before.noise.level, before.noise.floor)
    return bool((steady | (stage.shares < _SMALL_SHARE) & stage.converged).all())


def _review_terms(estimate: Estimate) -> Estimate:
    """The longest segments judge the terms, so a model that leaves only noise just loses its useless ones."""
    if not (estimate.converged and estimate.shooting.samples_per_time_scale > _COARSE) or estimate.imperfect.any():
        return reselect(estimate)
    point, coefficients = estimate.point, np.zeros(len(estimate.support))
    own = point.regression.shifted(point.coefficients[point.members])
    kept = improve_support(own, estimate.costs[point.members], np.ones(own.size, dtype=bool))
    if kept.all():
        return estimate
    coefficients[point.members] = own.solve(kept)
    pruned = estimate.refit(coefficients, coefficients != 0)
    pruned = pruned and settle(pruned)
    return pruned if pruned and pruned.converged and not pruned.imperfect.any() else reselect(estimate)


def _cut(shooting: Shooting, span: int) -> Segments:
    record = shooting.record
    columns = 1 + record.dimension + min(shooting.flow.family.size, MOST_LINEARISED)
    return record.cut(min(span * shooting.samples_per_time_scale + 1, _SEGMENT_SIZE // (columns * record.measured)))


def reselect(estimate: Estimate, cost: Callable[[Estimate], Floats] = significant_cost) -> Estimate:
    """Change the terms for as long as the linearised problem proposes a set that is better when refitted."""
    tried = {estimate.support.tobytes()}
    for _ in range(_ROUNDS):
        regression, costs = estimate.linear_model, cost(estimate)
        if regression is None:
            return replace(estimate, converged=False)
        for support in _proposals(regression, costs, estimate):
            if support.tobytes() in tried:
                continue
            tried.add(support.tobytes())
            rival = estimate.refit(regression.solve(support), support)
            if (
                rival
                and rival.point.misfit + costs[support].sum() < estimate.point.misfit + costs[estimate.support].sum()
            ):
                estimate = settle(rival)
                break
        else:
            return estimate
    return replace(estimate, converged=False)


def _proposals(regression: Regression, costs: Floats, estimate: Estimate) -> Iterator[Mask]:
    """The best support, and then nearer ones, for which the linearisation is safer."""
    point, support = estimate.point, estimate.support
    if estimate.shooting.flow.family.mass:
        sampled = estimate.shooting.sampled(point.parameters, point.states)
        yield from (values != 0 for values in definite_proposals(regression, costs, point.coefficients, sampled))
        return
    best = select_support(regression, costs, support)
    if (best != support).any():
        yield best
        yield improve_support(regression, costs, support)
    if not regression.size:
        return
    here = Neighbourhood(regression, support, costs)
    moves = sorted((here.add(), here.drop(), here.swap(), here.merge()), key=lambda move: move.change)
    yield from (move.support for move in moves if move.change < _LINEARISATION_ERROR)


def _first_stage(shooting: Shooting, guess: FirstGuess) -> Estimate | None:
    """The best of several starts; the first alone if it explains well-sampled data down to its noise."""
    record = shooting.record
    samples = min(shooting.samples_per_time_scale, float(record.stretches.length.max()))
    widths = [max(round(share * samples), least) for share, least in ((1.0, 1), (0.0, 1), (3.0, 4), (6.0, 8))]
    best, seen, level = None, set(), None if shooting.pinned else 0
    longest = int(record.stretches.length.max()) - 1
    for model in first_models(shooting, guess, dict.fromkeys(min(width, longest) for width in widths)):
        if model.support.tobytes() in seen:
            continue
        seen.add(model.support.tobytes())
        begun = start_estimate(shooting, Noise.initial(record, record.spikes), level, model, guess.states)
        if begun is None:
            continue
        estimate = _review_terms(begun)
        if best is None or evidence(estimate, best) > 0:
            best = estimate
        seen.add(estimate.support.tobytes())
        exact = (best.noise.level <= best.noise.floor).all()
        if exact or (samples >= _COARSE and best.converged and (best.noise.inflation < 2).all()):
            break
    return best
