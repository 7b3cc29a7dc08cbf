"""Drop the terms of a derivative fit that only soak up an error which is not even noise in the derivatives."""

from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.doubts import TOLERANCE, Doubts
from geomsindy.fitting.equation_error.layout import layout_of
from geomsindy.fitting.equation_error.residual import Findings, ResidualCheck
from geomsindy.regression.selection import improve_support

# Uneven noise does not make a useless term look worth more than this many times its price.
_WEAK = 100.0
_ROUNDS = 8


class Pruned(NamedTuple):
    """The `coefficients` that remain, by what `factors` uneven noise raises their variances, and the model's error."""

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
    layout, costs, prices = layout_of(system.family), system.prices, system.prices
    noisy = set(layout.group_of_equation[inexact].tolist())
    problems = {i: pair for i, pair in enumerate(system.regressions(levels)) if i in noisy and pair[1].size}
    extra = system.count * layout.largest(required / levels, layout.group_of_equation) ** 2
    support, errors = coefficients != 0, np.zeros(len(costs))
    for group, regression in problems.values():
        errors[group.members] = regression.standard_errors(support[group.members])
    weak = bool((np.abs(coefficients) < np.sqrt(_WEAK * costs) * errors).any())
    for _ in range(_ROUNDS):
        factors = check.variance_factors(coefficients, levels, thorough=weak)
        # A term that is left out would be as uncertain as the worst one that was ever in.
        outside = np.maximum(prices, costs * layout.largest(factors, layout.group_of_coefficient) + extra)
        prices = np.where(support, costs * factors + extra, outside)
        for number in problems.keys() & layout.group_of_coefficient[prices > costs].tolist():
            (_, members, _), regression = problems[number]
            coefficients[members] = regression.solve(improve_support(regression, prices[members], support[members]))
        before, support = support, coefficients != 0
        if (before == support).all():
            break
    for (_, members, _), regression in problems.values():
        doubts.check_margin(members, regression, prices[members], support[members])
    residuals = system.residuals(coefficients)
    smooth = check.smooth_shares(coefficients, residuals * (systematic == 0))
    # The prices were in units of the levels, while the standard errors are in those of the residual that is left.
    if ((left := np.maximum(residuals, system.floor)) != levels).any():
        factors = check.variance_factors(coefficients, left, thorough=weak)
    findings = Findings(systematic, smooth, state_noise, factors.max(initial=1.0))
    return Pruned(coefficients, factors, check.report(coefficients, residuals, findings, doubts))
