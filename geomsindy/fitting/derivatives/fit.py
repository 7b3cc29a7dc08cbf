"""Fit a library to states and their derivatives."""

from dataclasses import replace
from functools import partial

import numpy as np

from geomsindy.data import TrainingData
from geomsindy.fitting.derivatives.reduction import Snapshots, reduce_snapshots
from geomsindy.fitting.derivatives.residual import ResidualCheck, examined
from geomsindy.fitting.derivatives.system import LinearSystem
from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.library import Library
from geomsindy.fitting.noise import spread
from geomsindy.fitting.outcome import Diagnostics, Fit
from geomsindy.fitting.settings import ALTERNATIVE_REACH, Settings
from geomsindy.regression.arrays import Floats
from geomsindy.regression.dependence import unrepeated
from geomsindy.regression.selection import improve_support, neighbouring_supports, noise_gain
from geomsindy.regression.solvers import DIRECT, Solver
from geomsindy.regression.thresholding import sequential_threshold

# Once a residual is systematic, a term that explains less than this share of a rate may only be soaking it up.
_NEGLIGIBLE = 0.01
# Terms that vanish on the true orbit can undo part of the effect of noise in the states, up to about this share.
_SOAKED_UP = 0.4


def fit_derivatives(library: Library, data: TrainingData, settings: Settings) -> Fit:
    """The sparse coefficients that best give `data.xdot` from `data.x`."""
    snapshots = Snapshots(data.x, data.xdot, [data.inputs[name] for name in library.drive_names])
    factors = reduce_snapshots(library, snapshots)
    system = LinearSystem(library, factors, snapshots.size, lambda: spread(examined(snapshots).x.T))
    check, doubts, converged = ResidualCheck(system, snapshots), Doubts(library), True
    if settings.threshold is None:
        coefficients, noise = system.select()
        coefficients = _reselect(system, check, coefficients, noise, settings.solver, doubts)
    else:
        coefficients, converged = _threshold(system, settings)
        if not converged:
            doubts.add_unsettled(settings.nloops)
        _review_threshold(system, check, coefficients, doubts)
    fit = _describe(system, coefficients, converged, doubts)
    return replace(fit, alternatives=partial(_alternatives, system, coefficients))


def _threshold(system: LinearSystem, settings: Settings) -> tuple[Floats, bool]:
    """Sequentially thresholded least squares on every group, and whether each settled."""
    assert settings.threshold is not None
    coefficients, converged = np.zeros(system.library.size), True
    for group, regression in system.regressions():
        independent = system.is_well_conditioned(group)
        refit = partial(regression.solve_shortest, solver=settings.solver, independent=independent)
        candidates = np.ones(regression.size, dtype=bool)
        if not independent:
            # A coefficient that was shared among repeats of one column could fall below the threshold in each.
            candidates = unrepeated(regression, system.costs(group))
        coefficients[group.members], settled = sequential_threshold(
            refit, candidates, settings.threshold, settings.nloops
        )
        converged &= settled
    return coefficients, converged


def _reselect(
    system: LinearSystem, check: ResidualCheck, coefficients: Floats, noise: Floats, solver: Solver, doubts: Doubts
) -> Floats:
    """The automatic choice, less the terms that only soak up an error that is not noise in the derivatives."""
    inexact = noise > system.floor
    if not inexact.any() and solver == DIRECT:
        return coefficients
    systematic, shaken = check.systematic(coefficients, inexact), check.state_noise_effect(coefficients) * inexact
    # What a term must explain, as a standard deviation in each equation.
    required = np.maximum(noise * np.sqrt(systematic), _NEGLIGIBLE * system.rate_scale) * (systematic > 0)
    required = np.maximum(required, _SOAKED_UP * np.minimum(shaken, noise))
    levels = np.maximum(noise, required)
    for group, regression in system.regressions(levels):
        support, own = coefficients[group.members] != 0, group.equations
        costs = system.costs(group) + system.count * (required / levels)[own].max() ** 2
        if required[own].any():
            support = improve_support(regression, costs, support)
        if inexact[own].any():
            doubts.check_margin(group.members, regression, costs, support)
        if required[own].any() or solver != DIRECT:
            coefficients[group.members] = regression.solve(support, solver)
    residuals = system.residuals(coefficients)
    check.report(residuals, systematic * (shaken < _SOAKED_UP * residuals), shaken, doubts)
    return coefficients


def _review_threshold(system: LinearSystem, check: ResidualCheck, coefficients: Floats, doubts: Doubts) -> None:
    """Look for significant terms that the threshold removed, and for a residual that no term explains."""
    residuals = system.residuals(coefficients)
    if (residuals <= system.floor).all():
        return
    suspect = residuals > _NEGLIGIBLE * system.rate_scale
    # Terms that the data calls for would take at least their price off the misfit.
    gains = system.count * ((residuals / np.fmax(system.least_residuals, system.floor)) ** 2 - 1)
    if gains.max() > noise_gain(max(len(group.members) for group in system.groups)) + np.log(system.count):
        automatic, noise = system.select(start=coefficients != 0)
        automatic = _reselect(system, check, automatic, noise, DIRECT, Doubts(system.library))
        removed = (automatic != 0) & (coefficients == 0)
        doubts.add_removed(np.flatnonzero(removed), automatic[removed])
        if removed.any():
            coefficients, residuals = automatic, system.residuals(automatic)
            suspect = residuals > _NEGLIGIBLE * system.rate_scale
    check.report(residuals, check.systematic(coefficients, suspect), 0.0, doubts)


def _describe(system: LinearSystem, coefficients: Floats, converged: bool = True, doubts: Doubts | None = None) -> Fit:
    library, residuals = system.library, system.residuals(coefficients)
    errors, levels = np.zeros(library.size), np.maximum(residuals, system.floor)
    chosen, shares = coefficients != 0, (residuals / levels).tolist()
    for group, regression in system.regressions(levels):
        unit_errors, inexact = (
            regression.standard_errors(chosen[group.members]),
            max(shares[i] for i in group.equations),
        )
        errors[group.members] = unit_errors * inexact
        if doubts is not None and inexact == 1:
            doubts.check_cancellation(group.members, unit_errors * regression.scale)
        if doubts is not None and not system.is_well_conditioned(group):
            doubts.check_dependence(group.members, regression, system.costs(group), coefficients[group.members])
    if doubts is not None and np.isnan(system.least_residuals[residuals > system.floor]).any():
        doubts.add_too_few(system.count)
    diagnostics = Diagnostics(
        converged=converged,
        error=float(np.sqrt(np.mean((residuals / system.rate_scale) ** 2))),
        residuals=dict(zip(library.names, residuals.tolist(), strict=True)),
        noise=dict(zip(library.names, np.fmin(system.least_residuals, residuals).tolist(), strict=True)),
        samples_used=system.count,
        unidentifiable=doubts.unidentifiable if doubts else (),
        warnings=doubts.warnings if doubts else (),
    )
    return Fit(coefficients, errors, diagnostics)


def _alternatives(system: LinearSystem, coefficients: Floats) -> list[Fit]:
    """The best models with a few terms fewer and more, each differing from the last in one group."""
    residuals = np.maximum(system.residuals(coefficients), system.floor)
    ladders: list[dict[int, tuple[float, Floats]]] = []
    for group, regression in system.regressions(residuals):
        own = coefficients[group.members]
        ladder = {}
        for support in (own != 0, *neighbouring_supports(regression, system.costs(group), own != 0, ALTERNATIVE_REACH)):
            trial = coefficients.copy()
            levels = system.refit(group, regression, support, trial)
            loss = float(((levels / system.rate_scale[group.equations]) ** 2).sum())
            ladder[int(support.sum() - np.count_nonzero(own))] = (loss, trial[group.members])
        ladders.append(ladder)
    found = []
    for direction in (-1, 1):
        current, rungs = coefficients, [0] * len(ladders)
        for _ in range(ALTERNATIVE_REACH):
            steps = enumerate(zip(ladders, rungs, strict=True))
            changes = {i: up[at + direction][0] - up[at][0] for i, (up, at) in steps if at + direction in up}
            if not changes:
                break
            best = min(changes, key=changes.__getitem__)
            rungs[best] += direction
            current = current.copy()
            current[system.groups[best].members] = ladders[best][rungs[best]][1]
            found.append(_describe(system, current))
    return found
