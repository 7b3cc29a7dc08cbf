"""Fit a library to states and their derivatives."""

import math
from functools import partial

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.data import TrainingData
from geomsindy.fitting.doubts import TOLERANCE, Doubts
from geomsindy.fitting.equation_error.choice import choose, reduce_and_choose
from geomsindy.fitting.equation_error.outliers import without_outliers
from geomsindy.fitting.equation_error.pruning import prune
from geomsindy.fitting.equation_error.reduction import Snapshots
from geomsindy.fitting.equation_error.residual import Findings, ResidualCheck
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.outcome import CovarianceBlock, Diagnostics, Fit
from geomsindy.fitting.settings import ALTERNATIVE_REACH, Prior, Settings
from geomsindy.fitting.within_bounds import check_bounds
from geomsindy.regression.selection import neighbouring_supports, noise_gain
from geomsindy.regression.solvers import DIRECT


def fit_derivatives(family: ModelFamily, data: TrainingData, settings: Settings, prior: Prior) -> Fit:
    """The sparse coefficients and the constants that best give `data.xdot` from `data.x`."""
    snapshots = Snapshots(data.x, data.xdot, [data.inputs[name] for name in family.drive_names])
    if not family.constant_names:
        return _fit_terms(family, settings, snapshots)[0]
    from geomsindy.fitting.equation_error.constants import fit_constants

    return fit_constants(family, snapshots, prior, partial(_fit_terms, family, settings))


def _fit_terms(family: ModelFamily, settings: Settings, snapshots: Snapshots) -> tuple[Fit, ResidualCheck]:
    """The fit with any constants held at the values that follow the drives, and the check of its residual."""
    system, (coefficients, residuals, converged, _) = reduce_and_choose(family, snapshots, settings)
    check, doubts, outliers = ResidualCheck(system, snapshots), Doubts(family), 0
    if cleaned := without_outliers(check, snapshots, coefficients, residuals):
        system, outliers = cleaned.system, int(cleaned.counts.sum())
        check = ResidualCheck(system, snapshots, cleaned.rule.replace)
        coefficients, residuals, converged, _ = choose(system, settings)
        doubts.add(cleaned.message())
    factors = np.ones(family.size)
    if settings.threshold is None:
        coefficients, factors, model_error = prune(check, coefficients, residuals, doubts)
        if settings.solver != DIRECT:
            for group, regression in system.regressions(np.maximum(system.residuals(coefficients), system.floor)):
                coefficients[group.members] = regression.solve(coefficients[group.members] != 0, settings.solver)
        residuals = system.residuals(coefficients)
    else:
        if not converged:
            doubts.add_unsettled(settings.nloops)
        model_error = _review_threshold(check, coefficients, residuals, doubts)
    fit = _describe(system, coefficients, residuals, doubts, converged, outliers, model_error)
    errors, alternatives = fit.standard_errors * np.sqrt(factors), partial(_alternatives, system, coefficients)
    return Fit(coefficients, errors, fit.diagnostics, alternatives, fit.covariance), check


def _review_threshold(check: ResidualCheck, coefficients: Floats, residuals: Floats, doubts: Doubts) -> float:
    """Look for significant terms that the threshold removed, and for a residual that no term explains.

    Returns the model's error.
    """
    system = check.system
    # Terms that the data calls for would take at least their price off the misfit.
    gains = system.count * ((residuals / np.fmax(system.least_residuals, system.floor)) ** 2 - 1)
    lost, factors = 0.0, np.ones(0)
    if gains.max() > noise_gain(max(len(group.members) for group in system.groups)) + np.log(system.count):
        automatic, factors, _ = prune(check, *system.select(start=coefficients != 0), Doubts(system.family))
        removed = (automatic != 0) & (coefficients == 0)
        doubts.add_removed(np.flatnonzero(removed), automatic[removed])
        if removed.any():
            lost = float((np.sqrt(system.improvable_shares(residuals)) * residuals / system.rate_scale).max())
            coefficients, residuals = automatic, system.residuals(automatic)
    systematic = check.systematic(coefficients, residuals > TOLERANCE * system.rate_scale)
    findings = Findings(systematic, unevenness=factors.max(initial=1.0))
    return max(lost, check.report(coefficients, residuals, findings, doubts))


def _describe(
    system: ReducedProblem,
    coefficients: Floats,
    residuals: Floats,
    doubts: Doubts | None = None,
    converged: bool = True,
    outliers: int = 0,
    model_error: float = 0.0,
) -> Fit:
    family = system.family
    errors, levels = np.zeros(family.size), np.maximum(residuals, system.floor)
    chosen, shares = coefficients != 0, (residuals / levels).tolist()
    blocks = []
    for group, regression in system.regressions(levels):
        support, inexact = chosen[group.members], max(shares[i] for i in group.equations.tolist())
        members, inverse, scale = group.members[support], regression.inverse_factor(support), regression.scale[support]
        amplification = np.sqrt(np.vecdot(inverse, inverse))
        blocks.append(CovarianceBlock(members, inverse * (inexact / scale)[:, None]))
        errors[members] = amplification * inexact / scale
        if doubts is not None and regression.bounds:
            check_bounds(family, group.members, regression, system.costs(group), coefficients[group.members], doubts)
        if doubts is not None and inexact == 1:
            doubts.check_cancellation(members, amplification)
        if doubts is not None and not system.is_well_conditioned(group):
            doubts.check_dependence(group.members, regression, system.costs(group), coefficients[group.members])
    if doubts is not None and np.isnan(system.least_residuals[residuals > system.floor]).any():
        doubts.add_too_few(system.count)
    diagnostics = Diagnostics(
        converged=converged,
        error=math.hypot(*(residuals / system.rate_scale).tolist()) / math.sqrt(len(residuals)),
        residuals=dict(zip(family.names, residuals.tolist(), strict=True)),
        noise=dict(zip(family.names, np.fmin(system.least_residuals, residuals).tolist(), strict=True)),
        samples_used=system.count,
        outliers=outliers,
        model_error=model_error,
        unidentifiable=doubts.unidentifiable if doubts else (),
        warnings=doubts.warnings if doubts else (),
    )
    return Fit(coefficients, errors, diagnostics, covariance=tuple(blocks))


def _alternatives(system: ReducedProblem, coefficients: Floats) -> list[Fit]:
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
            found.append(_describe(system, current, system.residuals(current)))
    return found
