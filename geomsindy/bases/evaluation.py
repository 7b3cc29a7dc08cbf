"""The values of a basis on data."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from sympy import Expr, Symbol

from geomsindy.arrays import Floats, lists_states, plain_array, require_axis, snapshot_axis
from geomsindy.bases.base import AbstractBasis, basis_terms
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.printing import format_term

if TYPE_CHECKING:
    from geomsindy.jit.evaluator import Evaluator


def evaluate(data: Any, basis: AbstractBasis, *, axis: int | None = None, names: Sequence[str] | None = None) -> Floats:
    """The matrix Θ of every term of `basis` on every snapshot.

    Parameters
    ----------
    data
        A (d, n) array whose columns are snapshots, a list of n states, a frame, or one state.
    axis
        0 if the rows of an array are snapshots.
    names
        The names of the d variables, for a basis that uses names. By default a frame's columns, or ``x0, x1, …``.

    Returns
    -------
    (n, terms) array

    Raises
    ------
    ValueError
        If a term is singular or overflows on the data. The message names the term and the sample.
    """
    x = _snapshots(data, axis)
    if names is None and hasattr(data, "columns") and all(isinstance(label, str) for label in data.columns):
        names = list(data.columns)
    state = tuple(f"x{j}" for j in range(len(x))) if names is None else tuple(map(str, names))
    if len(state) != len(x):
        raise ValueError(f"names has {len(state)} entries, but a state has {len(x)} components. Check axis.")
    if len(set(state)) < len(state):
        raise ValueError(f"names has a name twice: {list(state)}. Give each component its own.")
    terms = basis_terms(basis, state)
    if not terms:
        return np.empty((x.shape[1], 0))
    values = _evaluator(terms, state)(x)
    require_finite(values, terms)
    return values.T


def require_finite(values: Floats, terms: Sequence[Expr], first_sample: int = 0) -> None:
    """Raise a ValueError that names the term and the sample of the first NaN or inf.

    Parameters
    ----------
    values
        (len(terms), n) values of the terms, or of their derivatives.
    first_sample
        The number of the sample in column 0.
    """
    finite = np.isfinite(values)
    if finite.all():
        return
    sample = int(finite.all(axis=0).argmin())
    term = int(finite[:, sample].argmin())
    raise ValueError(
        f"The term {format_term(terms[term])} is singular or overflows at sample {first_sample + sample}, where it "
        f"gives {values[term, sample]}. Remove it with basis.without(…), drop that sample, or rescale the data."
    )


@lru_cache(maxsize=32)
def _evaluator(terms: tuple[Expr, ...], names: tuple[str, ...]) -> "Evaluator":
    from geomsindy.jit.evaluator import compile_evaluator

    graph = Graph([Symbol(name) for name in names])
    return compile_evaluator(graph, [graph.node(term) for term in terms])


def _snapshots(data: Any, axis: int | None) -> Floats:
    """`data` as a (d, n) float64 array."""
    require_axis(axis)
    array = plain_array(data, "data")
    if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(
            f"data has shape {array.shape} and dtype {array.dtype}, but must be real and not empty: "
            "a 2-D array of snapshots, a list of states, or one state."
        )
    by_rows = array.ndim == 1 or snapshot_axis(array.shape, "data", axis, usual=0 if lists_states(data) else 1) == 0
    x = np.atleast_2d(array).T if by_rows else array
    usable = np.isfinite(x).all(axis=0)
    if not usable.all():
        raise ValueError(
            f"data is masked or is not finite at sample {usable.argmin()}. Remove samples without a value."
        )
    return x.astype(np.float64, copy=False)
