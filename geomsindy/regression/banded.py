"""Lower block-bidiagonal matrices, with L blocks of size d on the diagonal, in LAPACK's (2d, Ld) banded form."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from geomsindy.arrays import Floats
from geomsindy.regression.dense import lapack

# LAPACK solves for one column at a time. From this many multiplications in a block on, whole blocks are faster.
_LARGE_BLOCK = 20_000


def block_columns(bands: Floats) -> Floats:
    """A (L, 2d, d) view of each diagonal block and the one below it. Above the diagonal it shows other entries."""
    size, item = len(bands) // 2, bands.itemsize
    shape = (bands.shape[1] // size, 2 * size, size)
    return as_strided(bands, shape, (2 * size * size * item, item, (2 * size - 1) * item))


def forward_solve(bands: Floats, right: Floats) -> Floats:
    """The (Ld, k) solution for the (L, d, k) `right` side."""
    _, size, width = right.shape
    if size * size * width < _LARGE_BLOCK:
        return lapack().dtbtrs(bands, right.reshape(-1, width), "L")[0]
    from scipy.linalg.blas import dtrsm

    solution, carried = np.empty(right.shape), np.zeros((size, width))
    for block, own, solved in zip(block_columns(bands), right, solution, strict=True):
        np.subtract(own, carried, out=solved)
        dtrsm(1.0, block[:size], solved.T, side=1, lower=1, trans_a=1, overwrite_b=1)
        np.matmul(block[size:], solved, out=carried)
    return solution.reshape(-1, width)
