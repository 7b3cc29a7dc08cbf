import numpy as np
import pytest

from geomsindy.regression.banded import block_columns, forward_solve


@pytest.mark.parametrize(("size", "width"), [(1, 1), (3, 5), (30, 40)])
def test_the_solution_is_that_of_the_dense_matrix(size, width):
    rng, count = np.random.default_rng(0), 4
    rows, columns = np.indices((count * size, count * size))
    dense = rng.standard_normal(rows.shape) * (rows >= columns) * (rows // size <= columns // size + 1)
    dense += 10 * np.eye(len(dense))
    bands = np.asfortranarray([np.pad(dense.diagonal(-below), (0, below)) for below in range(2 * size)])
    right = rng.standard_normal((count, size, width))
    np.testing.assert_allclose(dense @ forward_solve(bands, right), right.reshape(-1, width), atol=1e-12)
    np.testing.assert_array_equal(block_columns(bands)[1, size:], dense[2 * size : 3 * size, size : 2 * size])
