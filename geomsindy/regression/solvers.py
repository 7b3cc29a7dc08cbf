"""Solvers for the least-squares problem of one set of terms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from geomsindy.arrays import Floats
from geomsindy.regression.dense import lapack

# Unit columns that are independent by less than this differ only by rounding.
RANK_TOLERANCE = 1e-13


@dataclass(frozen=True)
class LeastSquares:
    """Solve each regression directly, by pivoted QR. This is the default, and the right choice for every method."""

    def solve(self, matrix: Floats, target: Floats, tolerance: float = RANK_TOLERANCE) -> tuple[Floats, int]:
        """The shortest minimiser of ``‖matrix @ x − target‖``, and the rank of `matrix` to `tolerance`."""
        rows, columns = matrix.shape
        padded = np.zeros((max(rows, columns), 1))
        padded[:rows, 0] = target
        _, solution, _, rank, _ = lapack().dgelsy(
            matrix, padded, np.zeros(columns, np.int32), tolerance, 64 * (columns + 1)
        )
        return solution[:columns, 0], rank


@dataclass(frozen=True)
class OptimizerSolver:
    """Minimise each loss with a general optimiser. Slower and less accurate than `LeastSquares`.

    Parameters
    ----------
    algorithm
        A method of `scipy.optimize.minimize`, which brings its own line search.
    """

    algorithm: str = "BFGS"

    def solve(self, matrix: Floats, target: Floats, tolerance: float = RANK_TOLERANCE) -> tuple[Floats, int]:
        """As `LeastSquares.solve`."""
        # In orthonormal coordinates the optimiser's tolerance does not depend on the units or the conditioning.
        left, singular, right = np.linalg.svd(matrix, full_matrices=False)
        kept = singular > tolerance * singular[0]
        goal = left[:, kept].T @ target
        size = np.linalg.norm(goal)
        if size:
            goal = size * minimize(lambda x: float(np.sum((x - goal / size) ** 2)), np.zeros_like(goal), self)
        return right[kept].T @ (goal / singular[kept]), int(kept.sum())


Solver = LeastSquares | OptimizerSolver
DIRECT = LeastSquares()


def minimize(loss: Callable[[Floats], float], x0: ArrayLike, solver: OptimizerSolver | None = None) -> Floats:
    """The minimiser of `loss`, searched from `x0`, which is not modified."""
    from scipy import optimize

    if not isinstance(solver, OptimizerSolver | None):
        raise TypeError(f"minimize takes an OptimizerSolver, not {solver!r}. Pass OptimizerSolver().")
    start = np.array(x0, dtype=np.float64)
    found = optimize.minimize(
        lambda x: loss(x.reshape(start.shape)),
        start.ravel(),
        method=(solver or OptimizerSolver()).algorithm,
        jac="3-point",
        tol=1e-12,
    )
    return found.x.reshape(start.shape)
