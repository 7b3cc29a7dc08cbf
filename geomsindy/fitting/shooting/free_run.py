"""Run a model over whole stretches with no restart, and mend one that does not stay with the data.

Short segments cannot see whether the motion attracts its neighbours. On data that hugs a slow manifold, the best fit
may even have the manifold repel them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.shooting.estimate import SMOOTH, Estimate, start_estimate
from geomsindy.fitting.shooting.noise_model import Noise
from geomsindy.fitting.shooting.pricing import parsimonious_cost
from geomsindy.fitting.shooting.record import Segments
from geomsindy.fitting.shooting.resolution import stepping_of
from geomsindy.fitting.shooting.search import WORSE, reselect
from geomsindy.regression.selection import improve_support

_MOST_SAMPLES = 20_000
# A run has strayed if it leaves the data's range by this many spreads, or shrinks to this share of its spread.
_ESCAPE, _COLLAPSE = 1.0, 0.25
# Distributions within the first distance are alike. Data whose last two quarters are within the second has settled.
_ALIKE, _SETTLED = 0.25, 0.1
_MOST_TERMS = 40
_BANNED = 1e30
# A mended model may miss by this share of the spread, if the best one was imperfect too.
_TOLERATED_SHARE = 0.05


class FreeRun(NamedTuple):
    """The (n, d) states of a model's own orbits at the samples `rows`, and whether they left the data.

    `distance` is the earth mover's distance between their second half and the data's, in spreads.
    """

    states: Floats
    rows: Mask
    strays: bool
    distance: float


def free_run(estimate: Estimate) -> FreeRun:
    """Follow the model from the start of each stretch."""
    shooting, record = estimate.shooting, estimate.shooting.record
    first, length = record.stretches.take(slice(None, None, 1 + 2 * len(record.stretches.first) // _MOST_SAMPLES))
    orbits = replace(shooting, segments=Segments(first, np.minimum(length, _MOST_SAMPLES // len(first))), pinned=False)
    if estimate.level is not None and not shooting.stepping.tolerance:
        orbits = replace(orbits, stepping=stepping_of(True))
    rows = orbits.covered
    # A fitted start can make up for a model's faults, so readings that are cleaner than the residual replace it.
    clean = estimate.imperfect & (estimate.roughness < SMOOTH)
    starts = shooting.with_readings(estimate.point.states, estimate.used & clean)
    states = orbits.trace(parameters := estimate.point.parameters, starts)
    with np.errstate(all="ignore"):
        run, fitted = (
            shooting.readings(parameters, own)[rows] / record.spread for own in (states, estimate.point.states)
        )
    states = states[rows]
    inside = (run >= fitted.min(axis=0) - _ESCAPE) & (run <= fitted.max(axis=0) + _ESCAPE)
    if not inside.all() or (run.std(axis=0) < _COLLAPSE * fitted.std(axis=0) - 1e-6).any():
        return FreeRun(states, rows, True, np.inf)
    lengths = orbits.segments.length
    progress = (np.arange(len(run)) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1) / np.repeat(
        lengths, lengths
    )
    late = progress > 0.5
    distance = _distance(run[late], fitted[late])
    last = np.flatnonzero(progress > 0.75)
    drift = _distance(fitted[last], fitted[last - len(last) // len(lengths)])
    return FreeRun(states, rows, drift < _SETTLED and distance > _SETTLED + 2 * drift, distance)


def _distance(one: Floats, other: Floats) -> float:
    return float(np.abs(np.sort(one, axis=0) - np.sort(other, axis=0)).mean(axis=0).max())


def mend(estimate: Estimate, fuller: Estimate, short: Estimate) -> Estimate | None:
    """Of the best models that lack one of the terms, the one whose free run is most like the data.

    They are fitted on the segments of `short`. If none will do, the terms that `fuller` has besides are let back in.
    """
    members = np.flatnonzero(estimate.support).tolist()
    if len(members) > _MOST_TERMS:
        return None
    tolerated = np.maximum(WORSE * estimate.shares, _TOLERATED_SHARE * estimate.imperfect)
    supports = [estimate.support, estimate.support | fuller.support]
    for support in supports[: 1 + (supports[1] != supports[0]).any()]:
        rivals = filter(None, (_best_without(member, support, short, tolerated) for member in members))
        distances = [(free_run(rival).distance, rival) for rival in rivals]
        distance, best = min(distances, key=lambda pair: pair[0], default=(np.inf, None))
        if distance < _ALIKE:
            return best
    return None


def _best_without(member: int, support: Mask, short: Estimate, tolerated: Floats) -> Estimate | None:
    """None if its residual would be above the `tolerated` shares."""
    regression, banned = short.linear_model, np.arange(len(support)) == member
    if regression is None:
        return None
    kept = support & ~banned
    allowed = short.used.sum(axis=0) @ (tolerated * short.shooting.record.spread / short.noise.effective) ** 2
    begun = improve_support(regression, np.where(banned, _BANNED, short.costs), kept)
    coefficients = regression.solve(begun)
    if regression.residual_length(coefficients) ** 2 > allowed:
        return None

    def cost(estimate: Estimate) -> Floats:
        return np.where(banned, _BANNED, np.where(kept, estimate.costs, parsimonious_cost(estimate)))

    noise = Noise.initial(short.shooting.record, short.noise.outliers)
    rival = start_estimate(
        short.shooting, noise, short.level, short.point.parameters.with_terms(coefficients, begun), short.point.states
    )
    rival = rival and reselect(rival, cost)
    return rival if rival and (rival.shares <= tolerated).all() else None
