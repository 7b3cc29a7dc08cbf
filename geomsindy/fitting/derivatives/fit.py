"""Fit a library to states and their derivatives."""

from dataclasses import replace
from functools import partial

import numpy as np

from geomsindy.data import TrainingData
from geomsindy.fitting.derivatives.layout import field_values
from geomsindy.fitting.derivatives.reduction import Snapshots, reduce_snapshots
from geomsindy.fitting.derivatives.system import LinearSystem
from geomsindy.fitting.doubts import Doubts, listed
from geomsindy.fitting.library import Library
from geomsindy.fitting.noise import spread, systematic_share
from geomsindy.fitting.outcome import Diagnostics, Fit
from geomsindy.fitting.settings import ALTERNATIVE_REACH, Settings
from geomsindy.regression.arrays import Floats, column_norms
from geomsindy.regression.selection import improve_support, neighbouring_supports
from geomsindy.regression.solvers import LeastSquares
from geomsindy.regression.thresholding import sequential_threshold

# The residual is examined on this many samples, whatever the size of the data.
_EXAMINED = 1000
# Once a residual is systematic, a term that explains less than this share of a rate may only be soaking it up.
_NEGLIGIBLE = 0.01
# Finite differences that leave more than this share of a rate unexplained are mostly amplified noise.
_NOISY_DIFFERENCES = 0.05
_SAME_DIRECTION = 0.999


def fit_derivatives(library: Library, data: TrainingData, settings: Settings) -> Fit:
    """The sparse coefficients that best give `data.xdot` from `data.x`."""
    snapshots = Snapshots(data.x, data.xdot, [data.inputs[name] for name in library.drive_names])
    factors = reduce_snapshots(library, snapshots)
    system = LinearSystem(library, factors, snapshots.count, lambda: spread(_examined(snapshots).x.T))
    doubts, converged = Doubts(library), True
    if settings.threshold is None:
        coefficients, noise = system.select()
        coefficients = _reselect(system, snapshots, coefficients, noise, settings, doubts)
    else:
        coefficients, converged = _threshold(system, settings)
        if not converged:
            doubts.add_unsettled(settings.nloops)
        _review_threshold(system, snapshots, coefficients, settings.threshold, doubts)
    fit = _describe(system, coefficients, converged, doubts)
    return replace(fit, alternatives=partial(_alternatives, system, coefficients))


def _threshold(system: LinearSystem, settings: Settings) -> tuple[Floats, bool]:
    """Sequentially thresholded least squares on every group, and whether each settled."""
    assert settings.threshold is not None
    coefficients, converged = np.zeros(system.library.size), True
    for group, regression in system.regressions(np.ones(system.library.dimension)):
        refit = partial(regression.solve_shortest, solver=settings.solver)
        coefficients[group.members], settled = sequential_threshold(
            refit, regression.size, settings.threshold, settings.nloops
        )
        converged &= settled
    return coefficients, converged


def _examined(snapshots: Snapshots) -> Snapshots:
    return snapshots.take(slice(None, None, -(-snapshots.count // _EXAMINED)))


def _systematic(system: LinearSystem, snapshots: Snapshots, coefficients: Floats, suspect: np.ndarray) -> Floats:
    """The share of each suspect equation's residual that is a function of the state."""
    if not suspect.any():
        return np.zeros(len(suspect))
    sample = _examined(snapshots)
    arguments = sample.arguments(slice(None))
    residuals = sample.rates - field_values(system.library, coefficients, arguments)
    return systematic_share(arguments.T, residuals.T) * suspect


def _reselect(
    system: LinearSystem, snapshots: Snapshots, coefficients: Floats, noise: Floats, settings: Settings, doubts: Doubts
) -> Floats:
    """The automatic choice, less the terms that only soak up an error that is not noise."""
    shares = _systematic(system, snapshots, coefficients, noise > system.floor)
    tolerated = np.maximum(noise * np.sqrt(shares), _NEGLIGIBLE * system.rate_scale) * (shares > 0)
    for group, regression in system.regressions(np.maximum(noise, tolerated)):
        support, costs = coefficients[group.members] != 0, system.costs(group)
        if shares[group.equations].any():
            least_cost = system.count * (tolerated / np.maximum(noise, tolerated))[group.equations].max() ** 2
            support = improve_support(regression, costs + least_cost, support)
        elif (noise > system.floor)[group.equations].any():
            doubts.check_margin(group.members, regression, costs, support)
        if shares[group.equations].any() or settings.solver != LeastSquares():
            coefficients[group.members] = regression.solve(support, settings.solver)
    _report_residual(system, snapshots, system.residuals(coefficients), shares, doubts)
    return coefficients


def _review_threshold(
    system: LinearSystem, snapshots: Snapshots, coefficients: Floats, threshold: float, doubts: Doubts
) -> None:
    """Look for significant terms that the threshold removed, and for a residual that no term explains."""
    residuals = system.residuals(coefficients)
    if (residuals <= system.floor).all():
        return
    least = np.fmax(system.least_residuals, system.floor)
    explained = np.zeros(len(residuals), dtype=bool)
    # Terms that the data calls for would have taken at least their price off the misfit.
    gains = system.count * ((residuals / least) ** 2 - 1)
    if (gains > np.log(system.count)).any():
        automatic, noise = system.select(start=coefficients != 0)
        noise_only = _systematic(system, snapshots, automatic, noise > system.floor) == 0
        small = (automatic != 0) & (coefficients == 0) & (np.abs(automatic) < threshold)
        for group in system.groups:
            own = group.equations
            large_gain = (residuals**2 - noise**2)[own] > (_NEGLIGIBLE * system.rate_scale[own]) ** 2
            removed = group.members[small[group.members]]
            if len(removed) and (noise_only[own].all() or large_gain.any()):
                doubts.add_removed(removed, automatic[removed])
                explained[own] = noise_only[own]
    suspect = ~explained & (residuals > _NEGLIGIBLE * system.rate_scale)
    _report_residual(system, snapshots, residuals, _systematic(system, snapshots, coefficients, suspect), doubts)


def _report_residual(
    system: LinearSystem, snapshots: Snapshots, residuals: Floats, shares: Floats, doubts: Doubts
) -> None:
    relative = residuals / system.rate_scale
    if shares.any():
        also = "if x is noisy or xdot was estimated from it, use TrajectoryData.from_series, which needs no derivatives"
        doubts.add_unexplained(shares > 0, relative, "is a function of the state, and not noise", also)
    elif (noisy := relative > _NOISY_DIFFERENCES).any() and snapshots.count > _EXAMINED // 20:
        head = snapshots.take(slice(_EXAMINED // 4))
        differences, rates = (head.x[:, 2:] - head.x[:, :-2]).T, head.rates[:, 1:-1].T
        noisy &= (differences / column_norms(differences) * rates / column_norms(rates)).sum(axis=0) > _SAME_DIRECTION
        if noisy.any():
            doubts.add(
                f"The derivatives of {listed([system.library.names[row] for row in np.flatnonzero(noisy)])} are finite "
                "differences of noisy states, which can hide terms and bias the rest. "
                "Use TrajectoryData.from_series(x, t), which needs no derivatives."
            )


def _describe(system: LinearSystem, coefficients: Floats, converged: bool = True, doubts: Doubts | None = None) -> Fit:
    library, residuals = system.library, system.residuals(coefficients)
    errors, levels = np.zeros(library.size), np.maximum(residuals, system.floor)
    for group, regression in system.regressions(levels):
        support = coefficients[group.members] != 0
        unit_errors, inexact = regression.standard_errors(support), (residuals / levels)[group.equations].max()
        errors[group.members] = unit_errors * inexact
        if doubts is not None and inexact == 1:
            doubts.check_cancellation(group.members, unit_errors * regression.scale)
        if doubts is not None and not system.is_well_conditioned(group):
            doubts.check_dependence(group.members, regression, system.costs(group), coefficients[group.members])
    if doubts is not None and np.isnan(system.least_residuals[residuals > system.floor]).any():
        doubts.add(
            f"There are too few samples ({system.count}) to tell so many candidate terms from noise. "
            "Add samples, or use a smaller basis."
        )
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
