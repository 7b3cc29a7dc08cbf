"""A least-squares problem, small enough to solve on any subset of its columns."""

from dataclasses import dataclass, replace

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.regression.bounds import Bounded, Bounds
from geomsindy.regression.dense import column_lengths, column_norms, lapack
from geomsindy.regression.design import Design
from geomsindy.regression.solvers import DIRECT, RANK_TOLERANCE, LeastSquares, Solver

# From this many columns on, Cholesky's method with refinement is faster than pivoted QR.
_MANY_COLUMNS = 12
_REFINEMENTS = 4
# Each refinement gains as many digits as the first solve had, so a correction this small leaves twice as many.
_REFINED = 1e-6


@dataclass(frozen=True)
class Regression:
    """The misfit ``‖(matrix * scale) @ coefficients − target‖²``, where `matrix` is that of `design`.

    A support is a mask of the columns that may have a nonzero coefficient. Every solution keeps any `bounds`.
    """

    design: Design
    scale: Floats
    target: Floats
    bounds: Bounds | None = None

    @classmethod
    def of(cls, matrix: Floats, target: Floats, bounds: Bounds | None = None) -> "Regression":
        """The problem for columns of any length."""
        scale = column_norms(matrix)
        return cls(Design(np.divide(matrix, scale, order="F")), scale, target, bounds)

    @property
    def matrix(self) -> Floats:
        """The unit or zero columns."""
        return self.design.matrix

    @property
    def size(self) -> int:
        """The number of columns."""
        return len(self.scale)

    def in_units_of(self, noise: float) -> "Regression":
        """The same problem, with its misfit divided by the square of `noise`."""
        return Regression(self.design, self.scale / noise, self.target / noise, self.bounds)

    def shifted(self, coefficients: Floats) -> "Regression":
        """The problem for the coefficients themselves, if this one is for a change from `coefficients`."""
        bounds = self.bounds and replace(self.bounds, origin=None)
        return Regression(self.design, self.scale, self.target + self.matrix @ (self.scale * coefficients), bounds)

    def solve(self, support: Mask, solver: Solver = DIRECT, tolerance: float = RANK_TOLERANCE) -> Floats:
        """The best coefficients on `support`; of several, the shortest in unit columns."""
        if self.bounds:
            found = self.solve_within_bounds(support, solver, tolerance).coefficients
            return found if self.bounds.origin is None else found - self.bounds.origin
        coefficients = np.zeros(self.size)
        if support.any():
            coefficients[support] = solver.solve(self.matrix[:, support], self.target, tolerance)[0]
        return coefficients / self.scale

    def solve_within_bounds(self, support: Mask, solver: Solver = DIRECT, tolerance: float = RANK_TOLERANCE) -> Bounded:
        """The best coefficients on `support`, and on any further columns that the bounds cannot do without."""
        assert self.bounds is not None
        support = self.bounds.completed(support)
        found = self.bounds.minimise(self.matrix, self.scale, self.target, support, solver, tolerance)
        # Columns that are dependent to rounding can hide which inequalities bind.
        found = found or self.bounds.smallest(support)
        assert found is not None
        return found

    def solve_shortest(self, support: Mask, solver: Solver, independent: bool = False) -> Floats:
        """The best coefficients on `support`; of several, the shortest as they stand, like Julia's backslash.

        It is faster if the columns are known to be `independent`.
        """
        if self.bounds:
            return self.solve(support, solver)
        coefficients, members = np.zeros(self.size), support.nonzero()[0]
        if not len(members):
            return coefficients
        matrix, scale = self.matrix[:, members], self.scale[members]
        quick = independent and len(members) >= _MANY_COLUMNS and isinstance(solver, LeastSquares)
        solution = self._solve_quickly(members, matrix) if quick else None
        if solution is None:
            solution, rank = solver.solve(matrix, self.target)
            if rank < len(solution):
                null = np.linalg.svd(matrix)[2][rank:].T
                # Rounding in the entry of a short column would otherwise outweigh the real dependence.
                null[np.abs(null) < np.sqrt(RANK_TOLERANCE) / 100] = 0.0
                solution -= null @ np.linalg.lstsq(null / scale[:, None], solution / scale)[0]
        coefficients[members] = solution / scale
        return coefficients

    def residual_length(self, coefficients: Floats) -> float:
        """The root of the misfit, without overflow."""
        return float(column_lengths((self.matrix @ (coefficients * self.scale) - self.target)[:, None])[0])

    def inverse_factor(self, support: Mask) -> Floats:
        """X with X Xᵀ the covariance of the unit columns' coefficients on `support`, for unit noise.

        An inequality that binds counts as an equation.
        """
        if self.bounds:
            directions = self.solve_within_bounds(support).directions * self.scale[:, None]
            free = Regression.of(self.matrix @ directions, self.target)
            return directions[support] @ free.covariance_root(np.ones(free.size, dtype=bool))
        return self.design.inverse_factor(support)

    def covariance_root(self, support: Mask) -> Floats:
        """X with X Xᵀ the covariance of the coefficients on `support`, for unit noise."""
        return self.inverse_factor(support) / self.scale[support, None]

    def standard_errors(self, support: Mask) -> Floats:
        """The standard error of each coefficient for unit noise; zero off `support`."""
        errors, inverse = np.zeros(self.size), self.inverse_factor(support)
        errors[support] = np.sqrt(np.vecdot(inverse, inverse))
        return errors / self.scale

    def _solve_quickly(self, members: Indices, matrix: Floats) -> Floats | None:
        """Substitution, or else the normal equations refined to the accuracy of QR. None if they do not get there."""
        if len(members) == self.size and self.design.is_triangular:
            return lapack().dtrtrs(matrix[: self.size], self.target[: self.size])[0]
        root, failed = lapack().dpotrf(
            self.design.gram.take(members, 0).take(members, 1).T, overwrite_a=True, clean=False
        )
        solution = np.zeros(len(members))
        for _ in range(0 if failed else _REFINEMENTS):
            change = lapack().dpotrs(root, (self.target - matrix @ solution) @ matrix)[0]
            solution += change
            if np.abs(change).max() <= _REFINED * np.abs(solution).max():
                return solution
        return None
