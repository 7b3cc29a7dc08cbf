"""How well a solution keeps a conserved quantity."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sympy import Expr

from geomsindy.arrays import Floats, float_array
from geomsindy.models.solution import Solution
from geomsindy.symbolic.parsing import parse_expression


def compute_invariant_error(
    solution: Solution, invariant: str | Expr | Callable[..., float] | None = None, *, relative: bool = True
) -> tuple[Floats, Floats]:
    """The values of an invariant along a solution, and their signed change since the start.

    Parameters
    ----------
    solution
        What `integrate` returned.
    invariant
        Text or a SymPy expression in the model's names, its constants and ``t``; by default its energy.
        A function is called for each state, as ``f(x)``, ``f(q, p)`` or ``f(t, q, p)``, or for an `ODEProblem` as
        ``f(x)`` or ``f(t, x)``.
    relative
        Whether to divide the change by the starting value.

    Returns
    -------
    values, errors
        Each of shape (n,), or (m, n) for an ensemble.
    """
    if not isinstance(solution, Solution):
        raise TypeError(f"solution must be what integrate returns, not a {type(solution).__name__}.")
    model = solution.problem.model
    if invariant is None and model._energy is None:
        raise ValueError("The model has no Hamiltonian. Pass the invariant, as text, in SymPy or as a function.")
    if invariant is None:
        values = values_along(solution, (model._energy,))[0]
    elif callable(invariant) and not isinstance(invariant, Expr):
        values = _call_along(solution, invariant)
    else:
        names = [*model.names, *model._field.constant_names, "t"]
        values = values_along(solution, (parse_expression(invariant, names),))[0]
    start = values[..., :1]
    if relative and not start.all():
        raise ValueError("The invariant is 0 at the start, so it has no relative error. Pass relative=False.")
    return values, (values - start) / start if relative else values - start


def values_along(solution: Solution, expressions: tuple[Expr, ...]) -> Floats:
    """Each of `expressions` at each saved state, of shape (expressions, n) or (expressions, m, n)."""
    *shape, dimension = solution.states.shape
    states, times = solution.states.reshape(-1, dimension).T, np.broadcast_to(solution.t, shape).ravel()
    return solution.problem.model._field.evaluate(states, [times], expressions).reshape(-1, *shape)


def _call_along(solution: Solution, invariant: Callable[..., float]) -> Floats:
    shape = solution.states.shape[:-1]
    arrays: dict[str, Any] = {"t": np.broadcast_to(solution.t, shape), "x": solution.states}
    arrays |= {"q": solution.q, "p": solution.p}
    forms = ["x", "tx"] if solution.p is None else ["x", "qp", "tqp"]
    parameters = inspect.signature(invariant).parameters.values()
    count = sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
    if not 1 <= count <= len(forms):
        calls = " or ".join(f"({', '.join(form)})" for form in forms)
        raise TypeError(f"The invariant takes {count} arguments, but must take {calls}.")
    arguments = [arrays[letter] for letter in forms[count - 1]]
    values = float_array([invariant(*(a[index] for a in arguments)) for index in np.ndindex(shape)], "The invariant")
    if values.size != np.prod(shape):
        raise ValueError(f"The invariant returns shape {values.shape[1:]}, but must return one number for a state.")
    return values.reshape(shape)
