import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from geomsindy.regression.bounds import Bounds
from geomsindy.regression.elimination import sparse_directions
from geomsindy.regression.problem import Regression


def by_enumeration(matrix, target, weights, low, high):
    """The least misfit among the stationary points of every choice of binding rows that keep the others."""
    least = np.inf
    for ends in itertools.product(*[(np.nan, a, b) for a, b in zip(low, high, strict=True)]):
        rows = np.isfinite(ends)
        system = np.block([[matrix.T @ matrix, weights[rows].T], [weights[rows], np.zeros((rows.sum(),) * 2)]])
        x = np.linalg.lstsq(system, np.append(matrix.T @ target, np.array(ends)[rows]))[0][: matrix.shape[1]]
        if (weights @ x > low - 1e-9).all() and (weights @ x < high + 1e-9).all():
            least = min(least, np.linalg.norm(matrix @ x - target))
    return least


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0, 12]))
def test_the_bounded_minimum_and_whether_there_is_one_in_any_units(seed, decades):
    random = np.random.default_rng(seed)
    matrix, target = random.normal(size=(12, 4)), 3 * random.normal(size=12)
    weights, low = random.integers(-2, 3, (4, 4)) * (random.random((4, 4)) < 0.6), random.integers(-2, 2, 4) * 1.0
    high = low + random.choice([0, 1, np.inf], 4)
    units, sizes = 10 ** random.uniform(-decades, decades, (2, 4))
    bounds, everything = Bounds(weights * units * sizes[:, None], low * sizes, high * sizes), np.ones(4, dtype=bool)
    limits = np.append(np.minimum(high, 1e3), -low)
    possible = linprog(np.zeros(4), np.vstack([weights, -weights]), limits, bounds=(None, None)).success
    assert (bounds.smallest(everything) is not None) == possible
    if possible:
        x = Regression.of(matrix * units, target, bounds).solve(everything) * units
        assert (weights @ x > low - 1e-9).all() and (weights @ x < high + 1e-9).all()
        assert np.linalg.norm(matrix @ x - target) == pytest.approx(by_enumeration(matrix, target, weights, low, high))


def test_the_sparsest_directions_of_one_sum_are_its_pairs():
    weights = np.array([[1.0, 2, 3, 4, 0]])
    directions = sparse_directions(weights)
    assert {tuple(np.flatnonzero(each)) for each in directions.T} == {*itertools.combinations(range(4), 2), (4,)}
    np.testing.assert_allclose(weights @ directions, 0, atol=1e-14)
