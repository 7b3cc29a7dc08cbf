"""Run a model over whole stretches with no restart, and mend one that does not stay with the data.

Short segments cannot see whether the motion attracts its neighbours. On data that hugs a slow manifold, the best fit
may even have the manifold repel them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from geomsindy.fitting.flow.estimate import Estimate, initial_noise, start_estimate, stepping_of
from geomsindy.fitting.flow.search import WORSE, evidence
from geomsindy.fitting.flow.track import Segments
from geomsindy.regression.arrays import Floats, Mask
from geomsindy.regression.solvers import LeastSquares

_MOST_SAMPLES = 20_000
# A run has strayed if it leaves the data's range by this many spreads, or shrinks to this share of its spread.
_ESCAPE, _COLLAPSE = 1.0, 0.25
_MOST_TERMS = 40
# A mended model may miss by this share of the spread, if the best one was imperfect too.
_TOLERATED_SHARE = 0.05


class FreeRun(NamedTuple):
    """The (n, d) states of a model's own orbits at the samples `rows`, and whether they left the data."""

    states: Floats
    rows: Mask
    strays: bool


def free_run(estimate: Estimate) -> FreeRun:
    """Follow the model from the fitted start of each stretch."""
    shooting, track = estimate.shooting, estimate.shooting.track
    first, length = track.stretches.take(slice(None, None, 1 + 2 * len(track.stretches.first) // _MOST_SAMPLES))
    orbits = replace(shooting, segments=Segments(first, np.minimum(length, _MOST_SAMPLES // len(first))), pinned=False)
    if estimate.level is not None:
        orbits = replace(orbits, stepping=stepping_of(True))
    rows = orbits.covered
    states = orbits.trace(estimate.point.coefficients, estimate.point.states)[rows]
    run, fitted = states[:, : track.measured] / track.spread, estimate.point.states[rows, : track.measured] / track.spread
    inside = (run >= fitted.min(axis=0) - _ESCAPE) & (run <= fitted.max(axis=0) + _ESCAPE)
    strays = not inside.all() or (run.std(axis=0) < _COLLAPSE * fitted.std(axis=0) - 1e-6).any()
    return FreeRun(states, rows, bool(strays))


def mend(estimate: Estimate, short: Estimate) -> Estimate | None:
    """The best model with one term fewer whose free run stays with the data, fitted on the segments of `short`."""
    regression, members = short.linear_model, np.flatnonzero(estimate.support)
    if regression is None or len(members) > _MOST_TERMS:
        return None
    tolerated = WORSE * estimate.shares
    if estimate.noise.correlation.any():
        tolerated = np.maximum(tolerated, _TOLERATED_SHARE)
    best, noise = None, initial_noise(short.shooting, short.noise.outliers)
    for member in members:
        support = estimate.support & (np.arange(regression.size) != member)
        coefficients = regression.solve(support, LeastSquares())
        rival = start_estimate(short.shooting, noise, short.level, coefficients, support, short.point.states)
        if rival is None or (rival.shares > tolerated).any() or (best and evidence(rival, best) <= 0):
            continue
        if not free_run(rival).strays:
            best = rival
    return best
