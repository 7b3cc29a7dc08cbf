"""What a term must explain to be kept, and which of two fits is better."""

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.shooting.estimate import Estimate

# A residual whose white part is above this share of it is noise, if correlated.
_ROUGH = 0.5
# Errors of sensors, rigs and solvers commonly move a few variables by this share of their spread.
_MINOR_EFFECT, _MOVED_VARIABLES = 0.0025, 3
# Random forcing leaves a smooth residual too, which is no reason to doubt a term with more than this effect.
_CLEAR_EFFECT = 0.01
_MINOR_SIGNIFICANCE, _MINOR_EXPLAINS = 6.0, 2.0


def significant_cost(estimate: Estimate) -> Floats:
    """The price of each term when the residual is taken for noise."""
    return estimate.costs


def parsimonious_cost(estimate: Estimate) -> Floats:
    """The price of each term when the data may have errors that are not noise, which further terms would soak up.

    A term must explain as much as the smooth part of the residual. One that hardly moves the trajectory must explain
    more than all of the correlated part, and be significant several times over.
    """
    noise, counts = estimate.noise, estimate.used.sum(axis=0)
    misfits = counts * (noise.level / noise.effective) ** 2
    # What a term gains that moves a few variables by their whole spread.
    precision = np.exp(np.log(estimate.shooting.record.spread / noise.effective).mean())
    whole = counts.mean() * precision**2 * min(len(counts), _MOVED_VARIABLES)
    smooth = misfits @ np.maximum(1 - estimate.roughness / _ROUGH, 0)
    if smooth > _CLEAR_EFFECT**2 * whole and not estimate.recurrence.any():
        smooth = _CLEAR_EFFECT**2 * whole
    suspicion = np.maximum(_MINOR_SIGNIFICANCE * estimate.costs, _MINOR_EXPLAINS * (misfits @ noise.correlation))
    extra = np.maximum(smooth, np.minimum(_MINOR_EFFECT**2 * whole, suspicion))
    return estimate.costs + np.maximum(extra - estimate.costs.min(initial=np.inf), 0)


def evidence(one: Estimate, other: Estimate) -> float:
    """By how much the criterion favours `one`, when each has its own noise."""
    readings = np.minimum(one.used.sum(axis=0), other.used.sum(axis=0))
    rows = readings / np.minimum(one.noise.inflation, other.noise.inflation)
    levels = [np.maximum(estimate.noise.level, estimate.noise.floor) for estimate in (one, other)]
    # Readings that a model has to leave out count against it, as if each had cost a term.
    prices = [e.costs[e.support].sum() - e.used.sum() * e.costs.min(initial=10.0) for e in (one, other)]
    return float(2 * rows @ np.log(levels[1] / levels[0]) + prices[1] - prices[0])
