"""Allow for noise whose size varies with the state, as relative noise and rounding of the states do."""

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.equation_error.layout import layout_of
from geomsindy.fitting.equation_error.sample import Sample
from geomsindy.fitting.equation_error.system import ReducedProblem

# Even noise gives factors within this ratio of 1 by chance.
_CHANCE = 1.5
_MOST_LEVERAGE = 0.99
_TINY = np.finfo(float).tiny


def variance_factors(system: ReducedProblem, sample: Sample, coefficients: Floats, noise: Floats) -> Floats:
    """For each nonzero coefficient, its sandwich (HC3) variance as a multiple of the one for even `noise`; else 1."""
    layout, chosen, inexact = layout_of(system.family), coefficients != 0, (noise > system.floor).tolist()
    residuals, variances = sample.residuals(coefficients) / noise[:, None], np.zeros((len(chosen), 2))
    for group, regression in system.regressions(noise):
        if not any(inexact[row] for row in group.equations.tolist()):
            continue
        support = chosen[group.members]
        members, inverse, scale = group.members[support], regression.inverse_factor(support), regression.scale[support]
        for row in group.equations.tolist():
            block, _, free, _, _ = layout.equations[row]
            own = chosen[free.coefficient]
            places, columns = members.searchsorted(free.coefficient[own]), sample.features[block][free.node[own]]
            columns *= (free.scale[own] / scale[places] / noise[row])[:, None]
            variances[members] += _variances(
                inverse.dot(inverse[places].T).dot(columns), places, columns, residuals[row]
            )
    ratios = _ratios(variances)
    return np.where(layout.largest(ratios, layout.group_of_coefficient) > _CHANCE, ratios, 1.0)


def sandwich_factors(columns: Floats, covariance: Floats, residuals: Floats) -> Floats:
    """The same for a problem with (k, n) `columns`, whose `covariance` and `residuals` are for unit noise."""
    ratios = _ratios(_variances(covariance @ columns, np.arange(len(columns)), columns, residuals))
    return ratios if ratios.max(initial=1.0) > _CHANCE else np.ones(len(ratios))


def _variances(influence: Floats, places: Indices, columns: Floats, residuals: Floats) -> Floats:
    """The (k, 2) variances for even noise and for the noise that each residual shows."""
    leverage = np.minimum(np.einsum("kn,kn->n", influence[places], columns), _MOST_LEVERAGE)
    weights = np.ones((2, len(residuals)))
    np.square(residuals / (1 - leverage), out=weights[1])
    return np.square(influence, out=influence).dot(weights.T)


def _ratios(variances: Floats) -> Floats:
    return np.maximum(variances[:, 1] / np.maximum(variances[:, 0], _TINY), 1.0)
