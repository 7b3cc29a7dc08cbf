"""Allow for noise whose size varies with the state, as relative noise and rounding of the states do."""

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.equation_error.layout import layout_of
from geomsindy.fitting.equation_error.sample import Sample
from geomsindy.fitting.equation_error.system import ReducedProblem

# Even noise gives factors within this ratio of 1 by chance.
_CHANCE = 1.5
_MOST_LEVERAGE = 0.99


def variance_factors(system: ReducedProblem, sample: Sample, coefficients: Floats, noise: Floats) -> Floats:
    """For each nonzero coefficient, its sandwich (HC3) variance as a multiple of the one for even `noise`; else 1."""
    family, layout = system.family, layout_of(system.family)
    features, factors = sample.features, np.ones(family.size)
    residuals = sample.residuals(coefficients) / noise[:, None]
    for group, regression in system.regressions(noise):
        support = coefficients[group.members] != 0
        members, inverse = group.members[support], regression.inverse_factor(support)
        covariance, even, robust = inverse @ inverse.T, *np.zeros((2, len(members)))
        for row in group.equations:
            block, _, free, _, _ = layout.equations[row]
            own = free.take(coefficients[free.coefficient] != 0)
            places = np.searchsorted(members, own.coefficient)
            columns = features[block][own.node] * (own.scale / regression.scale[support][places] / noise[row])[:, None]
            influence = covariance[:, places] @ columns
            leverage = np.minimum(np.einsum("kn,kn->n", influence[places], columns), _MOST_LEVERAGE)
            influence *= influence
            even, robust = even + influence.sum(axis=1), robust + influence @ (residuals[row] / (1 - leverage)) ** 2
        ratios = robust / np.maximum(even, np.finfo(float).tiny)
        if (noise > system.floor)[group.equations].any() and ratios.max(initial=1.0) > _CHANCE:
            factors[members] = np.maximum(ratios, 1.0)
    return factors
