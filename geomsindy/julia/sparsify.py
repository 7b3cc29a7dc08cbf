"""The regression alone, for a library that is already evaluated or compiled."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sympy import Symbol

from geomsindy.arrays import Floats
from geomsindy.bases import CustomBasis
from geomsindy.data import TrainingData
from geomsindy.julia.fields import HamiltonianFunctions
from geomsindy.methods import HamiltonianSINDy, SINDy, identify


def sparsify(
    method: SINDy | HamiltonianSINDy, library: Any, data: Any, solver: Any = None, *, verbose: bool | None = False
) -> Floats:
    """The sparse coefficients, without a result around them.

    - ``sparsify(sindy, Θ, xdot)`` takes Θ of shape (n, terms) and `xdot` of shape (d, n), and gives (terms, d).
    - ``sparsify(hamiltonian_sindy, hfuns, problem)`` takes `HamiltonianFunctions` and data, and gives a vector.
    """
    if isinstance(method, SINDy):
        return _sparsify_matrix(method, library, data, solver)
    if not (isinstance(method, HamiltonianSINDy) and isinstance(library, HamiltonianFunctions)):
        raise TypeError(
            "Call sparsify(SINDy(…), Θ, xdot) or sparsify(HamiltonianSINDy(…), hamiltonian_functions(…), data)."
        )
    if getattr(data, "dimension", 2 * library.d) != 2 * library.d:
        raise ValueError(
            f"The functions have {library.d} degrees of freedom, but the data has dimension {data.dimension}."
        )
    return identify(data, replace(method, basis=library.basis), solver=solver, verbose=verbose).coefficients.copy()


def _sparsify_matrix(method: SINDy, matrix: ArrayLike, xdot: ArrayLike, solver: Any) -> Floats:
    columns, rates = np.asarray(matrix).T, np.atleast_2d(np.asarray(xdot).T if isinstance(xdot, list) else xdot)
    if columns.ndim != 2 or columns.shape[1:] != rates.shape[1:]:
        raise ValueError(
            f"Θ has shape {columns.T.shape} and xdot {rates.shape}, but they must be (n, terms) and (d, n)."
        )
    # Each column is a measured input of a system whose state plays no part.
    inputs = {f"column{k}": column for k, column in enumerate(columns)}
    problem = TrainingData(np.broadcast_to(0.0, rates.shape), rates, axis=1, inputs=inputs)
    by_column = SINDy(CustomBasis([Symbol(name) for name in inputs]), threshold=method.threshold, nloops=method.nloops)
    return identify(problem, by_column, solver=solver).coefficients.copy()
