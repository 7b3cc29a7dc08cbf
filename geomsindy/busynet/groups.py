"""Coefficients as polynomials in the dimensionless groups that differ between the runs."""

from collections.abc import Sequence
from math import comb

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet.polynomials import Monomials

_HIGHEST_GROUP_DEGREE, _MOST_GROUP_MONOMIALS = 5, 10


def distinct_groups(groups: Floats) -> int:
    """How many different rows the (runs, g) `groups` have."""
    return len(np.unique(groups.round(4) + 0.0, axis=0)) if groups.size else 1


def group_counts(groups: Floats) -> list[int]:
    """The numbers of monomials, one for each degree, that the (runs, g) `groups` can determine."""
    counts = {comb(groups.shape[1] + degree, degree) for degree in range(_HIGHEST_GROUP_DEGREE + 1)}
    return sorted(count for count in counts if count <= min(distinct_groups(groups), _MOST_GROUP_MONOMIALS))


def most_group_monomials(groups: int) -> int:
    """The most that a model has for so many groups."""
    return min(comb(groups + _HIGHEST_GROUP_DEGREE, groups), _MOST_GROUP_MONOMIALS)


def group_monomials(groups: Floats, count: int) -> Floats:
    """The first `count` monomials of each row of `groups`."""
    if count == 1:
        return np.ones((len(groups), 1))
    order = next(k for k in range(1, count) if comb(groups.shape[1] + k, k) >= count)
    return Monomials(groups.shape[1], order).values(groups.T)[:count].T


def at_groups(coefficients: Floats, groups: Sequence[float]) -> Floats:
    """The value at `groups` of each row of `coefficients`, which has a column for each monomial."""
    return coefficients @ group_monomials(np.array([groups]), coefficients.shape[1])[0]
