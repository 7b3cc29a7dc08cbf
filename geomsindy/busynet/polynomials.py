"""Polynomials in several variables up to a total degree, as vectors of coefficients."""

from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from geomsindy.arrays import Indices, ranges


class Monomials:
    """All monomials in `size` variables up to the degree `order`, by rising degree. Products drop what lies beyond."""

    def __init__(self, size: int, order: int) -> None:
        self.size, self.order = size, order
        factors = [c for degree in range(order + 1) for c in combinations_with_replacement(range(size), degree)]
        self.powers = np.array([[choice.count(i) for i in range(size)] for choice in factors])
        self.degrees = self.powers.sum(axis=1)
        self._units = (order + 1) ** np.arange(size)
        self._codes = self.powers @ self._units
        self._sorted = np.argsort(self._codes)
        # Each monomial is an earlier one times one variable.
        self._last = np.array([choice[-1] if choice else 0 for choice in factors])
        self._parents = self._find(np.maximum(self._codes - self._units[self._last], 0))

    def __len__(self) -> int:
        return len(self.powers)

    def index(self, powers: Indices) -> Indices:
        """The place of each row of `powers`."""
        return self._find(powers @ self._units)

    def values(self, points: np.ndarray) -> np.ndarray:
        """The (monomials, N) values at (size, N) `points`."""
        values = np.ones((len(self), points.shape[1]), points.dtype)
        for degree in range(1, self.order + 1):
            rows = slice(*np.searchsorted(self.degrees, [degree, degree + 1]))
            values[rows] = values[self._parents[rows]] * points[self._last[rows]]
        return values

    def times(self, factor: np.ndarray) -> Any:
        """The sparse matrix that multiplies by the polynomial `factor`."""
        from scipy.sparse import csr_array

        used = np.flatnonzero(factor)
        counts = self.degrees.searchsorted(self.order - self.degrees[used], "right")
        terms, columns = np.repeat(used, counts), ranges(np.zeros_like(counts), counts)
        rows = self._find(self._codes[terms] + self._codes[columns])
        return csr_array((factor[terms], (rows, columns)), shape=(len(self), len(self)))

    @cached_property
    def slopes(self) -> list[Any]:
        """The sparse matrix that differentiates by each variable."""
        from scipy.sparse import csr_array

        matrices = []
        for unit, powers in zip(self._units, self.powers.T, strict=True):
            columns = np.flatnonzero(powers)
            places = self._find(self._codes[columns] - unit), columns
            matrices.append(csr_array((powers[columns].astype(float), places), shape=(len(self), len(self))))
        return matrices

    def _find(self, codes: Indices) -> Indices:
        return self._sorted[self._codes.searchsorted(codes, sorter=self._sorted)]


def polynomial_value(powers: Indices, coefficients: np.ndarray, points: Any) -> Any:
    """Σ coefficient × Π point^power, at rows of numbers or of nodes."""
    ladders = [[1.0, row] for row in points]
    for ladder, highest in zip(ladders, powers.max(axis=0), strict=True):
        ladder.extend(ladder[1] ** power for power in range(2, highest + 1))
    total = points[0] * 0.0
    for row, term in zip(powers.tolist(), coefficients.tolist(), strict=True):
        for ladder, power in zip(ladders, row, strict=True):
            term = ladder[power] * term
        total = total + term
    return total


def polynomial_slopes(powers: Indices, points: np.ndarray, variable: int) -> np.ndarray:
    """The (terms, …) derivatives of the monomials with these `powers` by one `variable`, at (size, …) `points`."""
    lowered = np.maximum(powers - np.eye(powers.shape[1], dtype=int)[variable], 0)
    values = powers[:, variable].reshape(-1, *[1] * (points.ndim - 1)).astype(float)
    for row, column in zip(points, lowered.T, strict=True):
        if column.any():
            values = values * np.cumprod([np.ones_like(row), *[row] * column.max()], axis=0)[column]
    return np.broadcast_to(values, (len(powers), *points.shape[1:]))


def degree_ends(powers: Indices) -> Indices:
    """How many of the rows of `powers`, which rise in degree, go up to each degree but the lowest."""
    return np.flatnonzero(np.diff(powers.sum(axis=1), append=np.inf))[1:] + 1
