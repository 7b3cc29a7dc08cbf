"""What a term must explain to be kept, and which of two fits is better."""

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.doubts import TOLERANCE
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.shooting.account import state_rates
from geomsindy.fitting.shooting.estimate import Estimate

# Flaws of sensors, rigs and solvers commonly change a rate by this share, and look like small terms.
_MINOR_EFFECT = TOLERANCE / 4
# Such a term must be worth so many times its usual price, and so many times all the error that is left.
_MINOR_SIGNIFICANCE, _MINOR_EXPLAINS = 6.0, 2.0


def significant_cost(estimate: Estimate) -> Floats:
    """The price of each term when the residual is taken for noise."""
    return estimate.costs


def parsimonious_cost(estimate: Estimate) -> Floats:
    """The price of each term when the model may have an error, which further terms would soak up.

    A term that changes a rate by the tolerance need only be significant. A smaller one must explain as much as the
    error that is left.
    """
    noise, counts, forcing = estimate.noise, estimate.used.sum(axis=0), estimate.forcing
    by_column = noise.correlated_misfit(counts)
    # `whole` is what a term would gain that changed the rates by their whole size.
    if forcing is None:
        whole = counts.mean() * np.exp(2 * np.log(estimate.shooting.record.spread / noise.effective).mean())
        error, correlated = np.zeros(1), by_column.sum()
    else:
        family = estimate.shooting.flow.family
        entries = family.entries.take(family.entries.coefficient < family.size)
        moved = np.zeros((family.size, family.dimension), dtype=bool)
        moved[entries.coefficient, entries.row] = True
        if family.mass:
            half = family.dimension // 2
            moved[family.mass.coefficient, half + family.mass.row // half] = True
        whole = moved @ (state_rates(estimate) ** 2 * forcing.expected * forcing.links.duration.mean())
        error = moved @ (forcing.freedom * forcing.excess)
        correlated = moved @ _by_state(family, by_column, by_column.sum() / max(forcing.links.forced.sum(), 1))
    suspicion = np.maximum(_MINOR_SIGNIFICANCE * estimate.costs, _MINOR_EXPLAINS * (error + correlated))
    error = error + correlated * (1 - estimate.roughness.mean())
    least = np.maximum(np.minimum(error, TOLERANCE**2 * whole), np.minimum(suspicion, _MINOR_EFFECT**2 * whole))
    return estimate.costs + np.maximum(least - estimate.costs.min(initial=np.inf), 0)


def _by_state(family: ModelFamily, by_column: Floats, otherwise: float) -> Floats:
    """For each state, the value of the column that measures it or its position."""
    variables = family.structure.variables
    values = dict(zip(map(str, variables.measured.values()), by_column.tolist(), strict=True))
    values |= {velocity: values[position] for position, velocity in variables.velocities if position in values}
    return np.array([values.get(name, otherwise) for name in family.names])


def evidence(one: Estimate, other: Estimate) -> float:
    """By how much the criterion favours `one`, when each has its own noise and forcing."""
    readings = np.minimum(one.used.sum(axis=0), other.used.sum(axis=0))
    rows = readings / np.minimum(one.noise.inflation, other.noise.inflation)
    levels = [np.maximum(estimate.noise.level, estimate.noise.floor) for estimate in (one, other)]
    return float(2 * rows @ np.log(levels[1] / levels[0]) + _price(other) - _price(one))


def _price(estimate: Estimate) -> float:
    """Readings that a model has to leave out count against it, as if each had cost a term."""
    terms = estimate.costs[estimate.support].sum() - estimate.used.sum() * estimate.costs.min(initial=10.0)
    return float(terms) + (estimate.forcing.flexibility if estimate.forcing else 0.0)
