"""The sparsest conserved combinations, of which none is a function of the others."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.invariants.variation import Variation
from geomsindy.regression.dense import column_lengths
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import column_costs, select_support

# Noise that differs along a path, and the curvature of the terms, make chance gains larger than in a plain regression.
# So a term costs more than there, and must also explain this share of the variance.
_PRICE_FACTOR, _LEAST_SHARE = 2.0, 0.002
# Only so many terms, those most involved in what is conserved, are each tried as a member.
_MOST_TRIED = 100
# A gradient is new if it leaves the span of the others by this many times the noise, as shares.
_NEW_DIRECTION = 3.0
# The noise of a combination is first taken as this many times the least possible, and then settles to within a factor.
_FIRST_NOISE, _SETTLED, _ROUNDS = 30.0, 1.2, 4


class Invariant(NamedTuple):
    """Its `coefficients`, the first of which is 1, and a `root` of the covariance of the other nonzero ones."""

    coefficients: Floats
    root: Floats


def independent_invariants(variation: Variation, operations: Floats) -> list[Invariant]:
    """Simplest first, given each term's count of `operations`."""
    if not variation.steady.any():
        return []
    costs = _PRICE_FACTOR * column_costs(variation.count, operations) + _LEAST_SHARE * variation.count
    excess, gradients = variation.excess(), variation.samples.gradients
    least = _NEW_DIRECTION * max(variation.noise.max(), variation.tolerance)
    found: list[Invariant] = []
    spanned: list[Floats] = []
    for combination in sorted(_sparse_combinations(variation, excess, costs), key=lambda c: operations @ (c != 0)):
        gradient = new = gradients @ combination
        for direction in spanned:
            new = new - direction * np.einsum("ij,ij->i", direction, new)[:, None]
        lengths = np.maximum(column_lengths(new.T), np.finfo(float).tiny)
        # A state that moves has one direction in which nothing is conserved.
        if np.mean(lengths > least * column_lengths(gradient.T)) > 0.5 and len(found) < gradients.shape[1] - 1:
            spanned.append(new / lengths[:, None])
            found.append(_normalised(variation, combination))
    return found


def _sparse_combinations(variation: Variation, excess: Floats, costs: Floats) -> Iterator[Floats]:
    """For each term, the sparsest conserved combination that holds it."""
    loadings, seen = column_lengths(variation.directions[:, variation.steady].T), set()
    involved = loadings * column_lengths(variation.expected)
    for term in np.argsort(-involved)[: min(_MOST_TRIED, np.count_nonzero(involved))]:
        others = np.arange(len(costs)) != term
        regression = Regression.of(excess[:, others], -excess[:, term])
        # The misfit is judged against the noise of the combination, which is not known until that is found. It is at
        # least 1 / loading. A sparse one has more, since further terms can cancel noise, so the search starts high.
        deviation, support = _FIRST_NOISE / loadings[term], ~others
        for _ in range(_ROUNDS):
            support[others] = select_support(regression.in_units_of(deviation), costs[others])
            combination = np.insert(regression.solve(support[others]), term, 1.0)
            assumed, deviation = deviation, float(np.linalg.norm(variation.expected @ combination))
            if _SETTLED * deviation >= assumed >= deviation / _SETTLED:
                break
        if support.tobytes() not in seen:
            seen.add(support.tobytes())
            steadiest = variation.stationary(support)[1][:, :1]
            if variation.is_conserved(steadiest)[0]:
                yield steadiest[:, 0]


def _normalised(variation: Variation, combination: Floats) -> Invariant:
    first, others = np.flatnonzero(combination)[0], combination != 0
    coefficients, others[first] = combination / combination[first], False
    if not others.any():
        return Invariant(coefficients, np.zeros((0, 0)))
    deviation = np.linalg.norm(variation.own @ coefficients) / np.sqrt(variation.count)
    regression = Regression.of(variation.own, np.zeros(len(variation.own)))
    return Invariant(coefficients, deviation * regression.covariance_root(others))
