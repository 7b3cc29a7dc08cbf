"""The dense linear algebra that small problems call too often to afford SciPy's checks."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from geomsindy.arrays import Floats, Mask

_QR_PANEL = 16
# QR of so few columns and entries is faster column by column than in panels.
_NARROW, _CACHED_ENTRIES = 64, 65_000
# Sums of squares in this range lost nothing to overflow or underflow.
_TINY_SQUARE, _HUGE_SQUARE = 1e-280, 1e280


@cache
def lapack() -> Any:
    """SciPy's LAPACK wrappers, loaded on first use."""
    from scipy.linalg import lapack

    return lapack


def column_lengths(matrix: Floats) -> Floats:
    """The length of each column, without overflow."""
    squares = np.einsum("ij,ij->j", matrix, matrix)
    lengths = np.sqrt(squares)
    if len(squares) and not (squares[squares.argmin()] > _TINY_SQUARE and squares[squares.argmax()] < _HUGE_SQUARE):
        unsafe = ~((squares > _TINY_SQUARE) & (squares < _HUGE_SQUARE))
        lengths[unsafe] = np.hypot.reduce(matrix[:, unsafe], initial=0.0)
    return lengths


def column_norms(matrix: Floats) -> Floats:
    """`column_lengths`, with 1 for a zero column, so that the result can divide."""
    lengths = column_lengths(matrix)
    if np.count_nonzero(lengths) < len(lengths):
        lengths[lengths == 0] = 1.0
    return lengths


def triangular_factor(matrix: Floats) -> Floats:
    """R of the QR factorisation, of shape (min(rows, columns), columns)."""
    size = min(matrix.shape)
    if not size:
        return matrix[:0]
    small = size <= _NARROW and matrix.size <= _CACHED_ENTRIES
    return _upper((lapack().dgeqrf(matrix) if small else lapack().dgeqrt(min(_QR_PANEL, size), matrix))[0][:size])


def orthonormal_factors(matrix: Floats) -> tuple[Floats, Floats]:
    """Q and R of a matrix that has no more columns than rows."""
    count = matrix.shape[1]
    if not count:
        return matrix, matrix[:0]
    packed, scales, _, _ = lapack().dgeqrf(matrix, 32 * count)
    return lapack().dorgqr(packed, scales, 32 * count)[0], _upper(packed[:count])


def triangular_inverse(triangle: Floats) -> Floats:
    """The inverse of a square upper triangle, which must have no zero on its diagonal."""
    return lapack().dtrtri(triangle)[0] if len(triangle) else triangle


def _upper(matrix: Floats) -> Floats:
    return np.where(_below_diagonal(*matrix.shape), 0.0, matrix)


@lru_cache(maxsize=128)
def _below_diagonal(rows: int, columns: int) -> Mask:
    return np.asfortranarray(np.tri(rows, columns, -1, dtype=bool))
