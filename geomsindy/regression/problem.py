"""A least-squares problem, small enough to solve on any subset of its columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geomsindy.regression.arrays import Floats, Indices, Mask, column_norms, triangular_factor, triangular_inverse
from geomsindy.regression.solvers import RANK_TOLERANCE, Solver


@dataclass(frozen=True)
class Regression:
    """The misfit ``‖(matrix * scale) @ coefficients − target‖²``, where `matrix` has unit or zero columns.

    A support is a mask of the columns that may have a nonzero coefficient.
    """

    matrix: Floats
    scale: Floats
    target: Floats

    @classmethod
    def of(cls, matrix: Floats, target: Floats) -> "Regression":
        """The problem for columns of any length."""
        scale = column_norms(matrix)
        return cls(matrix / scale, scale, target)

    @cached_property
    def size(self) -> int:
        """The number of columns."""
        return self.matrix.shape[1]

    def solve(self, support: Mask, solver: Solver, tolerance: float = RANK_TOLERANCE) -> Floats:
        """The best coefficients on `support`; of several, the shortest in unit columns."""
        coefficients = np.zeros(self.size)
        if support.any():
            coefficients[support] = solver.solve(self.matrix[:, support], self.target, tolerance)[0]
        return coefficients / self.scale

    def solve_shortest(self, support: Mask, solver: Solver) -> Floats:
        """The best coefficients on `support`; of several, the shortest as they stand, like Julia's backslash."""
        coefficients = np.zeros(self.size)
        if support.any():
            matrix, scale = self.matrix[:, support], self.scale[support]
            solution, rank = solver.solve(matrix, self.target)
            if rank < len(solution):
                null = np.linalg.svd(matrix)[2][rank:].T
                # Rounding in the entry of a short column would otherwise outweigh the real dependence.
                null[np.abs(null) < np.sqrt(RANK_TOLERANCE) / 100] = 0.0
                solution -= null @ np.linalg.lstsq(null / scale[:, None], solution / scale)[0]
            coefficients[support] = solution / scale
        return coefficients

    def residual_length(self, coefficients: Floats) -> float:
        """The root of the misfit, without overflow."""
        return float(np.hypot.reduce(self.matrix @ (coefficients * self.scale) - self.target, initial=0.0))

    def inverse_factor(self, support: Mask | Indices) -> Floats:
        """X with X Xᵀ the covariance of the unit-column coefficients on `support`, for unit noise."""
        columns = self.matrix[:, support]
        return triangular_inverse(triangular_factor(np.vstack([columns, RANK_TOLERANCE * np.eye(columns.shape[1])])))

    def standard_errors(self, support: Mask) -> Floats:
        """The standard error of each coefficient for unit noise; zero off `support`."""
        errors = np.zeros(self.size)
        inverse = self.inverse_factor(support)
        errors[support] = np.sqrt(np.einsum("ij,ij->i", inverse, inverse))
        return errors / self.scale
