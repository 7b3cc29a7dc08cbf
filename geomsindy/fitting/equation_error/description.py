"""The standard errors and diagnostics of a derivative fit's model, and of the models next to it."""

import math

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.fitting.outcome import CovarianceBlock, Diagnostics, Fit
from geomsindy.fitting.settings import ALTERNATIVE_REACH
from geomsindy.regression.selection import neighbouring_supports


def describe(system: ReducedProblem, coefficients: Floats) -> Fit:
    """The fit that has these `coefficients`, with even noise and no doubts."""
    names, residuals = system.family.names, system.residuals(coefficients)
    errors, levels = np.zeros(len(coefficients)), np.maximum(residuals, system.floor)
    chosen, shares, blocks = coefficients != 0, (residuals / levels).tolist(), []
    for group, regression in system.regressions(levels):
        support, inexact = chosen[group.members], max(shares[i] for i in group.equations.tolist())
        members, inverse = group.members[support], regression.inverse_factor(support)
        sizes = inexact / regression.scale[support]
        blocks.append(CovarianceBlock(members, inverse * sizes[:, None]))
        errors[members] = np.sqrt(np.vecdot(inverse, inverse)) * sizes
    diagnostics = Diagnostics(
        converged=True,
        error=math.hypot(*(residuals / system.rate_scale).tolist()) / math.sqrt(len(names)),
        residuals=dict(zip(names, residuals.tolist(), strict=True)),
        noise=dict(zip(names, np.fmin(system.least_residuals, residuals).tolist(), strict=True)),
        samples_used=system.count,
    )
    return Fit(coefficients, errors, diagnostics, covariance=tuple(blocks))


def alternatives(system: ReducedProblem, coefficients: Floats) -> list[Fit]:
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
            found.append(describe(system, current))
    return found
