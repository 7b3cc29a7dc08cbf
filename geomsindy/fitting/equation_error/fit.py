"""Fit a library to states and their derivatives."""

from dataclasses import replace
from functools import partial

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.data import TrainingData
from geomsindy.fitting.doubts import TOLERANCE, Doubts
from geomsindy.fitting.equation_error.choice import choose, reduce_and_choose
from geomsindy.fitting.equation_error.description import alternatives, describe
from geomsindy.fitting.equation_error.outliers import without_outliers
from geomsindy.fitting.equation_error.pruning import prune
from geomsindy.fitting.equation_error.reduction import Snapshots
from geomsindy.fitting.equation_error.residual import Findings, ResidualCheck
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.outcome import Fit
from geomsindy.fitting.settings import Prior, Settings
from geomsindy.fitting.within_bounds import check_bounds
from geomsindy.regression.selection import noise_gain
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
    else:
        if not converged:
            doubts.add_unsettled(settings.nloops)
        model_error = _review_threshold(check, coefficients, residuals, doubts)
    fit = describe(system, coefficients)
    _review_terms(system, fit, doubts)
    diagnostics = replace(
        fit.diagnostics,
        converged=converged,
        outliers=outliers,
        model_error=model_error,
        unidentifiable=doubts.unidentifiable,
        warnings=doubts.warnings,
    )
    errors, others = fit.standard_errors * np.sqrt(factors), partial(alternatives, system, coefficients)
    return Fit(coefficients, errors, diagnostics, others, fit.covariance), check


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


def _review_terms(system: ReducedProblem, fit: Fit, doubts: Doubts) -> None:
    """Look for terms that end on a bound, that cancel or that depend on each other, and for too few samples."""
    residuals = system.residuals(fit.coefficients)
    inexact = residuals > system.floor
    noisy = inexact.tolist()
    for group, regression in system.regressions(np.maximum(residuals, system.floor)):
        members, own = group.members, fit.coefficients[group.members]
        if regression.bounds:
            check_bounds(system.family, members, regression, system.costs(group), own, doubts)
        if any(noisy[row] for row in group.equations.tolist()):
            doubts.check_cancellation(members, fit.standard_errors[members] * regression.scale)
        if not system.is_well_conditioned(group):
            doubts.check_dependence(members, regression, system.costs(group), own)
    if np.isnan(system.least_residuals[inexact]).any():
        doubts.add_too_few(system.count)
