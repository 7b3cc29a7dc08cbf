"""Array types, and the dense linear algebra that small problems call too often to afford SciPy's checks."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_QR_PANEL = 16


def column_norms(matrix: Floats) -> Floats:
    """The length of each column, without overflow. A zero column counts as 1, so that the result can divide."""
    peak = np.abs(matrix).max(axis=0, initial=0.0)
    peak[peak == 0] = 1.0
    scaled = matrix / peak
    return peak * np.maximum(np.sqrt(np.einsum("ij,ij->j", scaled, scaled)), 1.0)


def triangular_factor(matrix: Floats) -> Floats:
    """R of the QR factorisation, of shape (min(rows, columns), columns)."""
    from scipy.linalg.lapack import dgeqrt

    size = min(matrix.shape)
    return np.triu(dgeqrt(min(_QR_PANEL, size), matrix)[0][:size]) if size else matrix[:0]


def triangular_inverse(triangle: Floats) -> Floats:
    """The inverse of a square upper triangle, which must have no zero on its diagonal."""
    from scipy.linalg.lapack import dtrtri

    return dtrtri(triangle)[0] if len(triangle) else triangle
