"""Allow for noise whose size varies with the state, as relative noise and rounding of the states do."""

import numpy as np

from geomsindy.arrays import Floats, Indices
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
        covariance, variances = inverse @ inverse.T, np.zeros((2, len(members)))
        for row in group.equations:
            block, _, free, _, _ = layout.equations[row]
            own = free.take(coefficients[free.coefficient] != 0)
            places = np.searchsorted(members, own.coefficient)
            columns = features[block][own.node] * (own.scale / regression.scale[support][places] / noise[row])[:, None]
            variances += _variances(covariance[:, places] @ columns, places, columns, residuals[row])
        if (noise > system.floor)[group.equations].any():
            factors[members] = _factors(*variances)
    return factors


def sandwich_factors(columns: Floats, covariance: Floats, residuals: Floats) -> Floats:
    """The same for a problem with (k, n) `columns`, whose `covariance` and `residuals` are for unit noise."""
    return _factors(*_variances(covariance @ columns, np.arange(len(columns)), columns, residuals))


def _variances(influence: Floats, places: Indices, columns: Floats, residuals: Floats) -> Floats:
    leverage = np.minimum(np.einsum("kn,kn->n", influence[places], columns), _MOST_LEVERAGE)
    influence *= influence
    return np.array([influence.sum(axis=1), influence @ (residuals / (1 - leverage)) ** 2])


def _factors(even: Floats, robust: Floats) -> Floats:
    ratios = robust / np.maximum(even, np.finfo(float).tiny)
    return np.maximum(ratios, 1.0) if ratios.max(initial=1.0) > _CHANCE else np.ones(len(ratios))
