"""The regression alone, for a library that is already evaluated or compiled."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sympy import Symbol

from geomsindy.arrays import Floats, lists_states, plain_array
from geomsindy.bases import CustomBasis, basis_functions, find_term
from geomsindy.checks import either_spelling
from geomsindy.data import TrainingData
from geomsindy.julia.fields import HamiltonianFunctions
from geomsindy.methods import HamiltonianSINDy, SINDy, identify


def sparsify(
    method: SINDy | HamiltonianSINDy,
    library: Any,
    data: Any = None,
    solver: Any = None,
    *,
    verbose: bool | None = False,
    xdot: Any = None,
    ẋ: Any = None,
) -> Floats:
    """The sparse coefficients, without a result around them.

    - ``sparsify(sindy, Θ, xdot)`` takes Θ of shape (n, terms) and `xdot` of shape (d, n), and gives (terms, d).
      To place ``fixed`` coefficients, the columns of Θ are taken for the terms of the method's basis in ``x0, x1, …``.
    - ``sparsify(hamiltonian_sindy, hfuns, problem)`` takes `HamiltonianFunctions` and data, and gives a vector.
    """
    data = either_spelling(data=data, xdot=xdot, ẋ=ẋ)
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
    columns, rates = plain_array(matrix, "Θ").T, plain_array(xdot, "xdot")
    rates = np.atleast_2d(rates.T if lists_states(xdot) else rates)
    if columns.ndim != 2 or columns.shape[1:] != rates.shape[1:]:
        raise ValueError(
            f"Θ has shape {columns.T.shape} and xdot {rates.shape}, but they must be (n, terms) and (d, n)."
        )
    # Each column is a measured input of a system whose state plays no part.
    inputs = {f"column{k}": column for k, column in enumerate(columns)}
    problem = TrainingData(np.broadcast_to(0.0, rates.shape), rates, axis=1, inputs=inputs)
    fixed = _fixed_by_column(method, problem.state_names(), list(inputs))
    by_column = replace(method, basis=CustomBasis([Symbol(name) for name in inputs]), fixed=fixed)
    return identify(problem, by_column, solver=solver).coefficients.copy()


def _fixed_by_column(method: SINDy, names: tuple[str, ...], columns: list[str]) -> dict[tuple[Any, str], float]:
    """The known coefficients by equation and column of Θ, with zeros for the terms that an equation's basis lacks."""
    bases = method.basis if isinstance(method.basis, Mapping) else {None: method.basis}
    if not method.fixed and None in bases:
        return {}
    by_equation = {equation: basis_functions(basis, names) for equation, basis in bases.items()}
    terms = tuple(dict.fromkeys(term for own in by_equation.values() for term in own))
    if len(terms) != len(columns):
        raise ValueError(
            f"Θ has {len(columns)} columns, but the method's basis has {len(terms)} terms in {list(names)}, so its "
            "known coefficients cannot be placed. Pass Θ = evaluate(x, basis)."
        )
    absent = {
        (equation, column): 0.0
        for equation, own in by_equation.items()
        for term, column in zip(terms, columns, strict=True)
        if term not in own
    }
    return absent | {(key[0], columns[find_term(terms, key[1], names)]): value for key, value in method.fixed.items()}
