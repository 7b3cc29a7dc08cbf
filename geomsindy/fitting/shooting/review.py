"""Reasons to doubt a fit to trajectories."""

import numpy as np

from geomsindy.fitting.doubts import Doubts, listed
from geomsindy.fitting.equation_error.reduction import Snapshots, reduce_snapshots
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.fitting.implicit.review import check_equivalents
from geomsindy.fitting.shooting.estimate import SMOOTH, Estimate
from geomsindy.fitting.shooting.free_run import FreeRun
from geomsindy.fitting.shooting.search import WORSE

_ORBIT_SAMPLES = 500
_NEARLY_DEPENDENT = 3e-3
_FEW_SPARE_READINGS = 12
# A solver's error at default tolerances, and a good rig's, stay under the first share of the spread.
_NOTABLE, _LARGE = 0.01, 0.03
# Only a missing term recurs this faithfully whenever the state does.
_PURELY_STATE = 0.97
# Correlated noise is about as correlated in every variable.
_UNEVEN_CORRELATION = 0.3
# Changes between samples, in spreads: about nine samples to a period, and near the Nyquist limit.
_COARSE_CHANGE, _ALIASED_CHANGE = 0.7, 1.8
# On coarse samples a wrong model's residual looks like noise, so one this large is not to be trusted.
_POOR = 0.12


def check_residual(estimate: Estimate, stages: list[Estimate], doubts: Doubts) -> None:
    """Look for a residual that is the model's error, and not noise."""
    noise = estimate.noise
    if not estimate.imperfect.any():
        return
    systematic, recurs = estimate.shares * np.sqrt(noise.correlation), estimate.recurrence
    grows = (stages[-1].noise.level > WORSE * np.maximum(stages[0].noise.level, noise.floor)).any()
    unlike_noise = grows | (estimate.roughness < SMOOTH) | (np.ptp(noise.correlation) > _UNEVEN_CORRELATION)
    rows = (recurs > _PURELY_STATE) | (systematic > _NOTABLE) & (recurs > 0) | (systematic > _LARGE) & unlike_noise
    # The error of rounding to a resolution is a function of the state too.
    rows &= estimate.imperfect & (noise.level > WORSE * estimate.shooting.record.rounding)
    if rows.any():
        also = "check the times, and any filter that the data went through"
        doubts.add_unexplained(rows, estimate.shares, "is systematic, and not noise", also)


def check_sampling(estimate: Estimate, doubts: Doubts) -> None:
    """Look for too few samples, and for variables that change too much between samples to be followed."""
    record = estimate.shooting.record
    spare = estimate.used.sum() - estimate.point.leverage.sum() - estimate.support.sum()
    if spare < _FEW_SPARE_READINGS and (estimate.noise.level > estimate.noise.floor).any():
        doubts.add_too_few(len(record.times))
        return
    usable = estimate.shooting.weights > 0
    pairs = usable[1:] & usable[:-1] & (record.steps[:-1, None] > 0)
    changes = np.where(pairs, np.diff(record.values, axis=0), 0.0) / record.spread
    changes = np.sqrt((changes**2).sum(axis=0) / np.maximum(pairs.sum(axis=0), 1))
    poor = estimate.shares.max() > _POOR or not estimate.converged
    coarse = changes > (_COARSE_CHANGE if poor else _ALIASED_CHANGE)
    if coarse.any():
        names = estimate.shooting.flow.family.output_names
        doubts.add(
            f"The sampling is too coarse: {listed([names[column] for column in np.flatnonzero(coarse)])} changes by up "
            f"to {changes.max():.2g} standard deviations from one sample to the next, so other motions fit as well. "
            "Sample at least ten times a period, and leave out any variable that is only noise."
        )


def report_straying(estimate: Estimate, mended: Estimate | None, doubts: Doubts) -> None:
    """Note that the free run of `estimate` leaves the data, and what was done about it."""
    action = ""
    if mended is not None:
        dropped = map(estimate.shooting.flow.family.label, np.flatnonzero(estimate.support & ~mended.support).tolist())
        action = f", so the best one without {listed(list(dropped))} is given instead"
    doubts.add(
        f"The model that fits short pieces of the data best leaves it when it runs freely{action}. "
        "Add runs that start away from this motion, which show whether it attracts them."
    )


def check_orbit(estimate: Estimate, run: FreeRun, doubts: Doubts) -> None:
    """Look for terms that are dependent along the model's own orbits, since noise hides that in the data."""
    shooting, family = estimate.shooting, estimate.shooting.flow.family
    some = slice(None, None, 1 + len(run.states) // max(_ORBIT_SAMPLES, 4 * family.size))
    if family.mass:
        parameters = estimate.point.parameters
        constants = shooting.constants.by_run(parameters.constants)
        arguments = shooting.flow.arguments(shooting.record, estimate.point.states, constants)[:, run.rows][:, some]
        if np.isfinite(run.states).all():
            arguments[: family.dimension] = run.states[some].T
        check_equivalents(family, parameters, arguments, doubts)
    if family.mass or family.constant_names or family.delayed:
        return
    states, drives = run.states[some].T, shooting.record.drives[run.rows][some, :, 0].T
    try:
        factors = reduce_snapshots(family, Snapshots(states, np.zeros_like(states), list(drives)))
    except ValueError:  # The orbit blew up or met a singularity, so it says nothing about the data's.
        return
    system = ReducedProblem(family, factors, states.shape[1], lambda: shooting.scale)
    # A steady response is a function of its drive, but the fitted orbit keeps in step only to within the noise.
    resolution = min(10 * estimate.shares.max() / np.sqrt(estimate.used.any(axis=1).sum()), _NEARLY_DEPENDENT)
    for group, regression in system.regressions(shooting.scale):
        coefficients = estimate.point.coefficients[group.members]
        if not system.is_well_conditioned(group):
            doubts.check_dependence(group.members, regression, system.costs(group), coefficients)
        if (estimate.noise.level > estimate.noise.floor).any():
            if family.drive_names:
                doubts.check_rivals(group.members, regression, system.costs(group), coefficients, resolution)
            doubts.check_cancellation(group.members, regression.standard_errors(coefficients != 0) * regression.scale)
