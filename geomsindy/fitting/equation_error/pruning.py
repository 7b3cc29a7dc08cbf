"""Drop the terms of a derivative fit that only soak up an error which is not even noise in the derivatives."""

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.equation_error.residual import ResidualCheck
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.regression.selection import improve_support

# Once a residual is systematic, a term that explains less than this share of a rate may only be soaking it up.
NEGLIGIBLE = 0.01
# Terms that vanish on the true orbit can undo part of the effect of noise in the states, up to about this share.
_SOAKED_UP = 0.4
# Uneven noise does not make a useless term look worth more than this many times its price.
_WEAK = 100.0
_ROUNDS = 8


def prune(
    system: ReducedProblem, check: ResidualCheck, coefficients: Floats, noise: Floats, doubts: Doubts
) -> tuple[Floats, Floats]:
    """The coefficients that remain, and by what factor uneven noise raises the variance of each."""
    inexact, factors = noise > system.floor, np.ones(system.family.size)
    if not inexact.any():
        return coefficients, factors
    systematic, perturbed = check.systematic(coefficients, inexact), check.state_noise_effect(coefficients) * inexact
    # What a term must explain, as a standard deviation in each equation.
    required = np.maximum(noise * np.sqrt(systematic), NEGLIGIBLE * system.rate_scale) * (systematic > 0)
    required = np.maximum(required, _SOAKED_UP * np.minimum(perturbed, noise))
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
    check.report(residuals, systematic * (perturbed < _SOAKED_UP * residuals), perturbed, doubts)
    return coefficients, factors
