from itertools import combinations, product

import numpy as np
import pytest

from geomsindy.regression.dependence import relations
from geomsindy.regression.moves import Neighbourhood
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import improve_support, select_support


def problem(seed, size=9, strength=1.0):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((40, size)) + 1.5 * rng.standard_normal((40, 1))
    truth = rng.standard_normal(size) * strength ** (np.arange(size) % 2) * (rng.random(size) < 0.4)
    return matrix, matrix @ truth + rng.standard_normal(40), rng.uniform(4, 8, size)


def criterion(matrix, target, costs, support):
    residual = target - matrix[:, support] @ np.linalg.lstsq(matrix[:, support], target)[0]
    return residual @ residual + costs[support].sum()


@pytest.mark.parametrize("strength", [1.0, 30.0])
@pytest.mark.parametrize("seed", range(12))
def test_selection_finds_the_best_of_all_subsets(seed, strength):
    matrix, target, costs = problem(seed, strength=strength)
    best = min(criterion(matrix, target, costs, np.array(mask)) for mask in product([False, True], repeat=9))
    found = select_support(Regression.of(matrix, target), costs)
    assert criterion(matrix, target, costs, found) == pytest.approx(best)


@pytest.mark.parametrize(("kind", "added", "dropped"), [("add", 1, 0), ("drop", 0, 1), ("swap", 1, 1), ("merge", 1, 2)])
def test_each_move_is_the_best_of_its_kind(kind, added, dropped):
    matrix, target, costs = problem(3)
    support = np.arange(9) < 4
    changes = []
    for leaving, entering in product(combinations(range(4), dropped), combinations(range(4, 9), added)):
        other = support ^ np.isin(np.arange(9), leaving + entering)
        changes.append(criterion(matrix, target, costs, other) - criterion(matrix, target, costs, support))
    move = getattr(Neighbourhood(Regression.of(matrix, target), support, costs), kind)()
    assert move.change == pytest.approx(min(changes))


def test_a_relation_is_a_rival_only_if_it_replaces_chosen_columns():
    a, b, c, d, e = np.random.default_rng(0).standard_normal((5, 30))
    regression = Regression.of(np.column_stack([a, b, a + b, c, d, c - d, e]), a)
    found = relations(regression, np.ones(7), np.array([1.0, 0, 0, 0, 0, 0, 0]))
    assert [(columns.tolist(), growth) for columns, growth in found] == [([0, 1, 2], 1), ([3, 4, 5], np.inf)]


def test_a_long_search_of_large_supports_finds_the_columns_and_no_repeats():
    rng = np.random.default_rng(0)
    matrix, truth = rng.standard_normal((300, 160)), rng.choice([0.0, 1.0, -2.0, 3.0], 160)
    matrix[:, 150:], truth[150:] = matrix[:, :10], 0.0
    regression, costs = Regression.of(matrix, matrix @ truth + rng.standard_normal(300)), 20 + np.arange(160) / 100
    for start in (np.arange(160) < 70, np.ones(160, dtype=bool)):
        np.testing.assert_array_equal(improve_support(regression, costs, start), truth != 0)
