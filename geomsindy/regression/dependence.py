"""Find the columns that the data cannot tell apart."""

from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.regression.design import INDEPENDENT
from geomsindy.regression.elimination import solutions
from geomsindy.regression.problem import Regression

# A column takes part in a relation among unit columns if its share is above this.
_PART = 1e-3
_MOST_RELATIONS = 20
_ROUNDING = 1e-14


class Relation(NamedTuple):
    """Linearly dependent columns. They give the same fit with `growth` more columns; inf if they replace no member."""

    columns: Indices
    growth: float


def relations(
    regression: Regression, costs: Floats, coefficients: Floats, tolerance: float = INDEPENDENT
) -> list[Relation]:
    """Some linear relations among the columns, first those that offer the smallest rival to `coefficients`."""
    if regression.bounds:
        return _tied_relations(regression, costs, coefficients, tolerance)
    support, fitted = coefficients != 0, coefficients * regression.scale
    order = np.lexsort((costs, ~support))
    order = order[regression.design.nonzero[order]]
    independent = regression.design.independent(order, tolerance)
    if len(independent) == len(order):
        return []
    dependent = order[~np.isin(order, independent)]
    weights = np.linalg.lstsq(regression.matrix[:, independent], regression.matrix[:, dependent])[0]
    found = []
    for column, shares in zip(dependent, weights.T, strict=True):
        parts = np.abs(shares) > max(_PART, 10 * tolerance)
        columns = np.append(independent[parts], column)
        # Moving along the relation, the members with equal ratios reach zero together.
        ratios = (fitted[independent] / np.where(parts, shares, 1.0))[parts & support[independent]]
        leaving = np.isclose(ratios[:, None], ratios, rtol=_PART, atol=0).sum(axis=0).max(initial=0)
        found.append(Relation(np.sort(columns), float((~support[columns]).sum() - leaving) if leaving else np.inf))
    return sorted(found, key=lambda relation: (relation.growth, len(relation.columns)))[:_MOST_RELATIONS]


def _tied_relations(regression: Regression, costs: Floats, coefficients: Floats, tolerance: float) -> list[Relation]:
    """Only a relation that keeps the equalities leaves the coefficients open."""
    assert regression.bounds is not None
    weights = regression.bounds.matrix[regression.bounds.low == regression.bounds.high]
    # Columns outside the model are the free ones, as far as they can be.
    found = solutions(weights, np.zeros(len(weights)), np.where(coefficients != 0, 1e-100, 1.0) * regression.scale)
    assert found is not None
    plain = Regression.of(regression.matrix @ (found.directions * regression.scale[:, None]), regression.target)
    return [
        Relation(np.flatnonzero(found.directions[:, columns].any(axis=1)), growth)
        for columns, growth in relations(plain, costs[found.free], coefficients[found.free], tolerance)
    ]


def unrepeated(regression: Regression, costs: Floats) -> Mask:
    """The columns that are not a multiple of a cheaper or earlier one, as x·c is of x when c is constant."""
    if regression.bounds:
        return np.ones(regression.size, dtype=bool)
    order = np.argsort(costs, kind="stable")
    kept = np.empty(regression.size, dtype=bool)
    kept[order] = ~np.triu(np.abs(regression.design.gram[order][:, order]) > 1 - _ROUNDING, 1).any(axis=0)
    return kept
