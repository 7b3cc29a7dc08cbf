"""Drop the terms of a derivative fit that only soak up an error which is not even noise in the derivatives."""

from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.doubts import TOLERANCE, Doubts
from geomsindy.fitting.equation_error.residual import Findings, ResidualCheck
from geomsindy.regression.selection import improve_support

# Uneven noise does not make a useless term look worth more than this many times its price.
_WEAK = 100.0
_ROUNDS = 8


class Pruned(NamedTuple):
    """The `coefficients` that remain, by what `factors` uneven noise raises their variances, and the `model_error`."""

    coefficients: Floats
    factors: Floats
    model_error: float


def prune(check: ResidualCheck, coefficients: Floats, noise: Floats, doubts: Doubts) -> Pruned:
    """Select again from `coefficients`, at prices that allow for what the residual holds beside even `noise`."""
    system = check.system
    inexact, factors = noise > system.floor, np.ones(system.family.size)
    if not inexact.any():
        return Pruned(coefficients, factors, check.report(coefficients, noise, Findings(0 * noise), doubts))
    systematic = check.systematic(coefficients, inexact)
    state_noise = check.state_noise(coefficients, noise, systematic)
    # What a term must explain, as a standard deviation in each equation.
    # Once a residual is systematic, a term that explains less than the tolerance may only be soaking it up.
    required = np.maximum(noise * np.sqrt(systematic), TOLERANCE * system.rate_scale) * (systematic > 0)
    required = np.maximum(required, state_noise.bias * noise / np.maximum(state_noise.systematic, noise))
    levels = np.maximum(noise, required)
    problems = [pair for pair in system.regressions(levels) if inexact[pair[0].equations].any() and pair[1].size]
    plain = [system.costs(group) for group, _ in problems]
    weak = any(
        (
            np.abs(coefficients[group.members])
            < np.sqrt(_WEAK * costs) * regression.standard_errors(coefficients[group.members] != 0)
        ).any()
        for (group, regression), costs in zip(problems, plain, strict=True)
    )
    prices = [costs.copy() for costs in plain]
    for _ in range(_ROUNDS):
        before, factors = coefficients != 0, check.variance_factors(coefficients, noise, thorough=weak)
        for (group, regression), costs, price in zip(problems, plain, prices, strict=True):
            support, own = before[group.members], factors[group.members]
            extra = system.count * (required / levels)[group.equations].max() ** 2
            # A term that is left out would be as uncertain as the worst one that was ever in.
            price[:] = np.where(support, costs * own + extra, np.maximum(price, costs * own.max() + extra))
            if (price > costs).any():
                coefficients[group.members] = regression.solve(improve_support(regression, price, support))
        if (before == (coefficients != 0)).all():
            break
    for (group, regression), price in zip(problems, prices, strict=True):
        doubts.check_margin(group.members, regression, price, coefficients[group.members] != 0)
    residuals = system.residuals(coefficients)
    smooth = check.smooth_shares(coefficients, residuals * (systematic == 0))
    findings = Findings(systematic, smooth, state_noise, factors.max(initial=1.0))
    return Pruned(coefficients, factors, check.report(coefficients, residuals, findings, doubts))
