"""The columns of a least-squares problem, and the factors of their subsets, which no target changes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.regression.dense import (
    lapack,
    orthonormal_factors,
    triangular_factor,
    triangular_inverse,
)
from geomsindy.regression.solvers import RANK_TOLERANCE

# A unit column nearer than this to the span of simpler ones adds nothing to them.
INDEPENDENT = 1e-6
# Cholesky's method keeps about eight digits while its pivots stay above this.
_ACCURATE_PIVOT = 1e-3
# The checks of a model come back to the span that its search ended on. This bounds the memory of those that are kept.
_KEPT_ENTRIES = 2_000_000


class Span(NamedTuple):
    """Independent columns, the `members`, with an orthonormal `basis` of their span.

    Attributes
    ----------
    directions
        A row for each member: the unit vector, in that basis, that it alone adds to the span.
    along
        (members, columns) the part of every column in each of those directions.
    remainder
        The squared distance of every column from the span.
    """

    members: Indices
    basis: Floats
    directions: Floats
    along: Floats
    remainder: Floats


class Design:
    """A `matrix` of unit or zero columns, and what can be worked out once for all the targets that share it."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix
        self._bases: dict[bytes, tuple[Indices, Floats, Floats, Floats]] = {}
        self._spans: dict[bytes, Span] = {}
        self._inverses: dict[bytes, Floats] = {}

    @cached_property
    def gram(self) -> Floats:
        """The inner products of the columns."""
        return self.matrix.T @ self.matrix

    @cached_property
    def nonzero(self) -> Mask:
        """The columns that are not zero."""
        return np.asarray(self.matrix.any(axis=0))

    @cached_property
    def is_triangular(self) -> bool:
        """Whether the matrix is zero below its diagonal."""
        return not np.tril(self.matrix, -1).any()

    def independent(self, order: Indices, tolerance: float = INDEPENDENT) -> Indices:
        """Those of the columns `order` that do not depend on the ones before them."""
        order = order[self.nonzero[order]]
        if len(order) < 2:
            return order
        columns = self.matrix[:, order]
        if len(order) <= len(columns) and (np.abs(triangular_factor(columns).diagonal()) > tolerance).all():
            return order
        # The ridge keeps a dependent column's rounding from passing for a direction that later columns lie in.
        distances = np.abs(triangular_factor(np.vstack([columns, INDEPENDENT**2 * np.eye(len(order))])).diagonal())
        return order[distances > tolerance][: len(columns)]

    def basis(self, order: Indices) -> tuple[Indices, Floats, Floats, Floats]:
        """The independent columns of `order`, their factors Q and R, and the inverse of R."""
        if (key := order.tobytes()) not in self._bases:
            members = order[self.nonzero[order]]
            factors = orthonormal_factors(self.matrix[:, members]) if len(members) <= len(self.matrix) else None
            if factors is None or not (np.abs(factors[1].diagonal()) > INDEPENDENT).all():
                members = self.independent(order)
                factors = orthonormal_factors(self.matrix[:, members])
            self._bases[key] = (members, *factors, triangular_inverse(factors[1]))
        return self._bases[key]

    def span(self, support: Mask) -> Span:
        """The span of the columns on `support`, which must be independent."""
        if (span := self._spans.get(key := support.tobytes())) is None:
            if len(self._spans) * self.matrix.size > _KEPT_ENTRIES:
                self._spans.clear()
            members = support.nonzero()[0]
            basis, triangle = orthonormal_factors(self.matrix[:, members])
            inside, inverse = self.matrix.T.dot(basis), triangular_inverse(triangle)
            directions = inverse / np.sqrt(np.vecdot(inverse, inverse))[:, None]
            span = Span(members, basis, directions, directions.dot(inside.T), 1 - np.vecdot(inside, inside))
            self._spans[key] = span
        return span

    def inverse_factor(self, support: Mask) -> Floats:
        """X with X Xᵀ the inverse of the Gram matrix of the columns on `support`. It is shared, and read-only."""
        if (key := support.tobytes()) not in self._inverses:
            columns = self.matrix[:, support]
            root, failed = lapack().dpotrf(columns.T @ columns)
            if failed or root.diagonal().min(initial=1.0) < _ACCURATE_PIVOT:
                root = triangular_factor(np.vstack([columns, RANK_TOLERANCE * np.eye(columns.shape[1])]))
            self._inverses[key] = triangular_inverse(root)
            self._inverses[key].flags.writeable = False
        return self._inverses[key]
