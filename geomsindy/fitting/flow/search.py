"""Choose the terms on ever longer segments."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from geomsindy.fitting.flow.estimate import Estimate, initial_noise, settle, start_estimate
from geomsindy.fitting.flow.shooting import Shooting
from geomsindy.fitting.flow.smoothing import Sketch
from geomsindy.fitting.flow.weak_form import weak_form_start
from geomsindy.regression.arrays import Floats, Mask
from geomsindy.regression.moves import Neighbourhood
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import improve_support, select_support
from geomsindy.regression.solvers import LeastSquares

# Segments last these multiples of the data's time scale. Short ones are easy to fit; long ones are precise.
SPANS = (1, 4, 16)
# One segment's tangents in all terms hold at most about this many numbers.
_SEGMENT_SIZE = 1 << 23
_ROUNDS = 10
# A residual this much above another is a different kind of fit, and not chance.
WORSE = 1.5
# With fewer samples than this to a time scale, one start is not to be trusted.
COARSE = 4.0
_SMALL_SHARE = 0.05


def search(shooting: Shooting, sketch: Sketch, spikes: Mask, level: int | None, advance: Callable[[int], object]) -> list[Estimate]:
    """The best estimate on each length of segment that was tried, shortest first. Empty if every start blew up."""
    track, columns = shooting.track, 1 + shooting.track.dimension + shooting.flow.library.size
    longest = _SEGMENT_SIZE // (columns * track.measured)
    first = _first_stage(replace(shooting, segments=track.cut(sketch.time_scale, longest)), sketch, spikes, level)
    stages = [first] if first else []
    advance(1)
    for span in SPANS[1:] if first else ():
        last, segments = stages[-1], track.cut(span * sketch.time_scale, longest)
        if len(segments.first) >= len(last.shooting.segments.first):
            break
        point = last.point
        longer = start_estimate(replace(last.shooting, segments=segments), last.noise, last.level, point.coefficients, last.support, point.states)
        if longer is None:
            break
        stages.append(reselect(longer))
        advance(1)
        if best_stage(stages) is not stages[-1]:
            break
    return stages


def best_stage(stages: list[Estimate]) -> Estimate:
    """The longest segments that still improved on the shorter ones."""
    best = stages[0]
    for stage in stages[1:]:
        if (stage.noise.level > WORSE * np.maximum(best.noise.level, best.noise.floor)).any():
            # An imperfect model drifts off over long segments, which may still pin its coefficients down better.
            common = best.support & stage.support
            ratios = stage.standard_errors[common] / best.standard_errors[common]
            if not (common.any() and stage.converged and stage.shares.max() < _SMALL_SHARE and np.log(ratios).mean() < 0):
                break
        best = stage
    return best


def reselect(estimate: Estimate, least_cost: Callable[[Estimate], float] = lambda estimate: 0.0) -> Estimate:
    """Change the terms for as long as the linearised problem proposes a set that is better when refitted."""
    tried = {estimate.support.tobytes()}
    for _ in range(_ROUNDS):
        regression, costs = estimate.linear_model, np.maximum(estimate.costs, least_cost(estimate))
        if regression is None:
            return replace(estimate, converged=False)
        for support in _proposals(regression, costs, estimate.support):
            if support.tobytes() in tried:
                continue
            tried.add(support.tobytes())
            rival = estimate.refit(regression.solve(support, LeastSquares()), support)
            if rival and rival.point.misfit + costs[support].sum() < estimate.point.misfit + costs[estimate.support].sum():
                estimate = settle(rival)
                break
        else:
            return estimate
    return replace(estimate, converged=False)


def _proposals(regression: Regression, costs: Floats, support: Mask) -> Iterator[Mask]:
    """The best support, and then nearer ones, for which the linearisation is safer."""
    best = select_support(regression, costs, support)
    if (best == support).all():
        return
    yield best
    yield improve_support(regression, costs, support)
    here = Neighbourhood(regression, support, costs)
    moves = sorted((here.add(), here.drop(), here.swap(), here.merge()), key=lambda move: move.change)
    yield from (move.support for move in moves if move.change < 0)


def _first_stage(shooting: Shooting, sketch: Sketch, spikes: Mask, level: int | None) -> Estimate | None:
    """The best of several starts; the first alone if it explains well-sampled data down to its noise."""
    track, library = shooting.track, shooting.flow.library
    samples = min(sketch.time_scale / track.typical_step, float(track.stretches.length.max()))
    widths = [max(round(share * samples), least) for share, least in ((1.0, 1), (0.0, 1), (3.0, 4), (6.0, 8))]
    best, seen = None, set()
    for width in dict.fromkeys(min(width, int(track.stretches.length.max()) - 1) for width in widths):
        coefficients = weak_form_start(library, track, sketch.states, sketch.scale, width)
        if (support := coefficients != 0).tobytes() in seen:
            continue
        seen.add(support.tobytes())
        begun = start_estimate(shooting, initial_noise(shooting, spikes), level, coefficients, support, sketch.states)
        if begun is None:
            continue
        estimate = reselect(begun)
        if best is None or _evidence(estimate, best) > 0:
            best = estimate
        seen.add(estimate.support.tobytes())
        exact = (best.noise.level <= best.noise.floor).all()
        if exact or (samples >= COARSE and best.converged and (best.noise.inflation < 2).all()):
            break
    return best


def _evidence(one: Estimate, other: Estimate) -> float:
    """By how much the criterion favours `one`, when each has its own noise."""
    rows = np.minimum(one.used.sum(axis=0), other.used.sum(axis=0)) / np.minimum(one.noise.inflation, other.noise.inflation)
    levels = [np.maximum(estimate.noise.level, estimate.noise.floor) for estimate in (one, other)]
    # Readings that a model has to leave out count against it, as if each had cost a term.
    prices = [e.costs[e.support].sum() - e.used.sum() * e.costs.min(initial=10.0) for e in (one, other)]
    return float(2 * rows @ np.log(levels[1] / levels[0]) + prices[1] - prices[0])
