"""Reasons to doubt a fit to trajectories."""

from dataclasses import replace

import numpy as np

from geomsindy.fitting.derivatives.reduction import Snapshots, reduce_snapshots
from geomsindy.fitting.derivatives.system import LinearSystem
from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.flow.estimate import Estimate, stepping_of
from geomsindy.fitting.flow.smoothing import Sketch
from geomsindy.fitting.flow.search import parsimonious_cost

# A residual whose white part is under this share of it is model or solver error, and not noise.
_SMOOTH = 0.25
_ORBIT_SAMPLES = 2000


def review(estimate: Estimate, stages: list[Estimate], sketch: Sketch, by_threshold: bool) -> Doubts:
    """Every doubt about the automatic choice of terms."""
    doubts = Doubts(estimate.shooting.flow.library)
    _check_orbit(estimate, doubts)
    if not by_threshold and estimate.linear_model is not None:
        doubts.check_margin(np.arange(len(estimate.support)), estimate.linear_model, parsimonious_cost(estimate), estimate.support)
    return doubts


def _check_orbit(estimate: Estimate, doubts: Doubts) -> None:
    """Look for terms that are dependent along the model's own orbits, since noise hides that in the data."""
    shooting, track, library = estimate.shooting, estimate.shooting.track, estimate.shooting.flow.library
    first, length = track.stretches.take(slice(None, None, 1 + len(track.stretches.first) // _ORBIT_SAMPLES))
    length = np.minimum(length, max(_ORBIT_SAMPLES, 4 * library.size) // len(first) + 2)
    orbits = replace(shooting, segments=type(shooting.segments)(first, length), pinned=False)
    if not shooting.pinned:
        orbits = replace(orbits, stepping=stepping_of(True))
    states = orbits.trace(estimate.point.coefficients, estimate.point.states)[orbits.covered]
    snapshots = Snapshots(states.T, np.zeros_like(states.T), list(track.drives[orbits.covered, :, 0].T))
    try:
        factors = reduce_snapshots(library, snapshots)
    except ValueError:
        return
    system = LinearSystem(library, factors, len(states), lambda: shooting.scale)
    for group, regression in system.regressions(shooting.scale):
        if not system.is_well_conditioned(group):
            doubts.check_dependence(group.members, regression, system.costs(group), estimate.point.coefficients[group.members])
