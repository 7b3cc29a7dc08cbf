import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geomsindy.regression.factor import merge_factors, reduce_blocks, reduce_rows


def factor_of(matrix):
    return reduce_rows(lambda rows, out: np.copyto(out, matrix[rows].T), *matrix.shape)


def solution(matrix):
    scale = np.linalg.norm(matrix[:, :-1], axis=0)
    return np.linalg.lstsq(matrix[:, :-1] / scale, matrix[:, -1], rcond=1e-15)[0]


@pytest.mark.parametrize("rows", [5, 300, 2500, 70_000])
@pytest.mark.parametrize("degree", [2, 6, 11])
def test_the_factor_solves_like_the_whole_matrix(rows, degree):
    rng = np.random.default_rng(degree)
    x = rng.uniform(0, 3, rows + degree)
    matrix = np.column_stack([np.vander(x, degree + 1), np.sin(3 * x) + 1e-3 * rng.standard_normal(len(x))])
    expected = solution(matrix)
    condition = np.linalg.cond(matrix[:, :-1] / np.linalg.norm(matrix[:, :-1], axis=0))
    assert np.abs(solution(factor_of(matrix)) - expected).max() < max(1e-9, 1e-14 * condition) * np.abs(expected).max()


def test_rows_that_the_pilot_misses_are_not_lost():
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((20_000, 4))
    matrix[:, 1] = 0.0
    matrix[7, 1] = 1e6
    matrix[:, 2] = matrix[:, 0] + 1e-6 * matrix[:, 2]
    np.testing.assert_allclose(solution(factor_of(matrix)), solution(matrix), rtol=1e-6)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.integers(1, 3000), min_size=1, max_size=4), st.integers(-120, 120))
def test_merged_factors_have_the_gram_matrix_of_all_rows(lengths, exponent):
    blocks = [np.random.default_rng(length).standard_normal((length, 5)) for length in lengths]
    merged = merge_factors(factor_of(block * 10.0**exponent) for block in blocks) / 10.0**exponent
    whole = np.vstack(blocks)
    np.testing.assert_allclose(merged.T @ merged, whole.T @ whole, atol=1e-11 * len(whole))


@pytest.mark.parametrize("row", [0, 4321])
def test_a_value_that_is_not_finite_is_reported(row):
    matrix = np.random.default_rng(0).standard_normal((9000, 3))
    matrix[row, 1] = np.inf
    with pytest.raises(FloatingPointError):
        factor_of(matrix)


@pytest.mark.parametrize("condition", [1.0, 1e7])
@pytest.mark.parametrize("surprise", [1.0, 1e9])
def test_blocks_give_the_singular_values_of_their_matrix(condition, surprise):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.standard_normal((6, 6)))[0]
    blocks = rng.standard_normal((12, 1600, 6)) * np.geomspace(1, 1 / condition, 6)
    blocks[-1, :, -1] *= min(surprise, condition)
    blocks = blocks @ turn
    found = reduce_blocks(blocks.__getitem__, len(blocks))
    np.testing.assert_allclose(
        *(np.linalg.svd(each, compute_uv=False) for each in (found, np.vstack(blocks))), rtol=1e-7
    )


def test_a_row_that_the_pilot_misses_may_spoil_the_condition():
    matrix = np.random.default_rng(0).standard_normal((20_000, 4))
    matrix[7, :3] = 1e9
    np.testing.assert_allclose(solution(factor_of(matrix)), solution(matrix), rtol=1e-6)
