"""Reasons to doubt a fit to trajectories."""

import numpy as np

from geomsindy.fitting.doubts import TOLERANCE, Doubts, listed, percent
from geomsindy.fitting.equation_error.layout import layout_of
from geomsindy.fitting.equation_error.reduction import Snapshots, reduce_snapshots
from geomsindy.fitting.equation_error.system import NOISE_FLOOR, ReducedProblem
from geomsindy.fitting.implicit.review import check_equivalents
from geomsindy.fitting.shooting.account import Account
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.free_run import FOLLOWS, FreeRun
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.smoothing import FirstGuess

_ORBIT_SAMPLES = 500
_NEARLY_DEPENDENT = 3e-3
_FEW_SPARE_READINGS = 12
# With fewer spare readings than this, a 95% interval covers under 89%.
_FEW_FOR_NOISE = 4.5
# A reading this many deviations from a given start contradicts it.
_CONTRADICTED = 5.0
# The error is known only roughly, so it draws a warning from this share of what is promised.
_MARGIN = 0.85
# Only a missing term recurs this faithfully whenever the state does. However small, it may be large on other orbits.
_PURELY_STATE = 0.9
# Changes between samples, in spreads: about nine samples to a period, and near the Nyquist limit.
_COARSE_CHANGE, _ALIASED_CHANGE = 0.7, 1.8
# On coarse samples a wrong model's residual looks like noise, so one this large is not to be trusted.
_POOR = 0.12


def check_promise(account: Account, run: FreeRun, doubts: Doubts) -> None:
    """Look for an error that puts the rates off by the tolerance, or that takes the free run away from the data."""
    if account.shares.max() <= NOISE_FLOOR:
        return
    family = account.estimate.shooting.flow.family
    # A rig's inputs are never logged to the tolerance, so its known equations are held to that of a forecast.
    rig = not family.size and set(family.drive_names) - {"t"}
    wrong = account.bounds > _MARGIN * (FOLLOWS if rig else TOLERANCE)
    strays = run.predictable_error > _MARGIN * FOLLOWS or run.escapes
    if not (wrong.any() or strays or (family.size and account.recurrence > _PURELY_STATE)):
        return
    rows = np.flatnonzero(wrong) if wrong.any() else [account.shares.argmax()]
    missed = listed([f"{percent(account.sizes[row])} of the rate of {account.names[row]}" for row in rows])
    subject = "library" if family.size else "model"
    effect = f", and leaves the data after a time of {run.horizon:.3g} when it runs freely" * strays
    doubts.add(
        f"The {subject} cannot explain the data: beyond the noise, the fit misses {missed}{effect}. "
        + account.likeliest_cause
    )


def check_sampling(estimate: Estimate, doubts: Doubts) -> None:
    """Look for too few samples, and for variables that change too much between samples to be followed."""
    record = estimate.shooting.record
    spare = estimate.used.sum() - estimate.point.leverage.sum() - estimate.support.sum()
    spare, noisy = spare - estimate.shooting.constants.size, (estimate.noise.level > estimate.noise.floor).any()
    if len(estimate.support) and spare < _FEW_SPARE_READINGS and noisy:
        doubts.add_too_few(len(record.times))
        return
    if not len(estimate.support) and spare < _FEW_FOR_NOISE and (noisy or spare < 1):
        doubts.add(
            f"There are too few samples ({len(record.times)}) to measure the noise beside the constants and the "
            "starts, so the standard errors may be several times too small. Add samples, or fit fewer constants."
        )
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


def report_replacement(best: Estimate, follower: Estimate, doubts: Doubts) -> None:
    """Note that `follower` is given, since the free run of `best` leaves the data."""
    dropped = map(best.shooting.flow.family.label, np.flatnonzero(best.support & ~follower.support).tolist())
    doubts.add(
        "The model that fits short pieces of the data best leaves it when it runs freely, so the best one without "
        f"{listed(list(dropped))} is given instead, which follows it to the end. "
        "Add runs that start away from this motion, which show whether it attracts them."
    )


def check_orbit(estimate: Estimate, run: FreeRun, doubts: Doubts) -> None:
    """Look for terms that are dependent along the model's own orbits, since noise hides that in the data."""
    shooting, family = estimate.shooting, estimate.shooting.flow.family
    rows = np.flatnonzero(run.rows)
    widest = family.size if family.mass else max(len(group.members) for group in layout_of(family).groups)
    rows = rows[:: 1 + len(rows) // max(_ORBIT_SAMPLES, 4 * widest)]
    # A steady response is a function of its drive, but the fitted orbit keeps in step only to within the noise.
    resolution = min(10 * estimate.shares.max() / np.sqrt(estimate.used.any(axis=1).sum()), _NEARLY_DEPENDENT)
    if family.mass:
        parameters = estimate.point.parameters
        constants = shooting.constants.by_run(parameters.constants)
        arguments = shooting.flow.arguments(shooting.record, estimate.point.states, constants)[:, rows]
        if np.isfinite(run.states[rows]).all():
            arguments[: family.dimension] = run.states[rows].T
        effects = check_equivalents(family, parameters, arguments, doubts)
        if effects and not estimate.is_exact:
            everything = np.arange(family.size)
            doubts.check_rivals(everything, effects, estimate.costs, parameters.coefficients, resolution)
    if family.mass or family.constant_names or family.delayed:
        return
    states, drives = run.states[rows].T, shooting.record.drives[rows, :, 0].T
    try:
        factors = reduce_snapshots(family, Snapshots(states, np.zeros_like(states), list(drives)))
    except ValueError:  # The orbit blew up or met a singularity, so it says nothing about the data's.
        return
    system = ReducedProblem(family, factors, states.shape[1], lambda: shooting.scale)
    for group, regression in system.regressions(shooting.scale):
        coefficients = estimate.point.coefficients[group.members]
        costs, dependent = system.costs(group), not system.is_well_conditioned(group)
        if dependent:
            doubts.check_dependence(group.members, regression, costs, coefficients)
        if (estimate.noise.level > estimate.noise.floor).any():
            if dependent or family.drive_names:
                doubts.check_rivals(group.members, regression, costs, coefficients, resolution)
            doubts.check_cancellation(group.members, regression.standard_errors(coefficients != 0) * regression.scale)


def check_starts(shooting: Shooting, guess: FirstGuess, doubts: Doubts) -> None:
    """Name a given start that its own first reading, and those after it, contradict."""
    record, family, known = shooting.record, shooting.flow.family, shooting.starts.known
    if np.isnan(known).all():
        return
    first = record.runs.searchsorted(np.arange(len(known))).clip(max=len(record.runs) - 1)
    for column in np.flatnonzero(family.outputs < record.dimension):
        state, read = family.outputs[column], record.values[first, column]
        misses = np.minimum(np.abs(read - known[:, state]), np.abs(guess.readings[first, column] - known[:, state]))
        far = misses > np.maximum(_CONTRADICTED * record.white_noise[column], TOLERANCE * record.spread[column])
        for run in np.flatnonzero(far):
            # The noise may be much larger there than elsewhere, as relative noise is at the top of a decay.
            near = record.values[record.runs == run, column][:_FEW_SPARE_READINGS]
            scatter = np.diff(near[~np.isnan(near)], 3)
            if not len(scatter) or misses[run] < _CONTRADICTED * np.abs(scatter).max() / np.sqrt(20):
                continue
            doubts.add(
                f"starts gives {family.names[state]} = {known[run, state]:g}, but the first reading of run {run} is "
                f"{read[run]:.4g}. Check the start and its unit, or make it a guess with Unknown."
            )
            break


def check_start_bounds(estimate: Estimate, doubts: Doubts) -> None:
    """Name the starts that end on a bound of their `Unknown`."""
    given, record = estimate.shooting.starts, estimate.shooting.record
    if np.isinf(given.low).all() and np.isinf(given.high).all():
        return
    starts = estimate.point.states[record.runs.searchsorted(np.arange(len(given.low)))]
    names = estimate.shooting.flow.family.names
    if len(stopped := np.argwhere((starts <= given.low) | (starts >= given.high))):
        places = [f"{names[state]} = {starts[run, state]:g} at the start of run {run}" for run, state in stopped]
        doubts.add(f"The fit ends on a bound: {listed(places)}. Check the bound, and the model.")
