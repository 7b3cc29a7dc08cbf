"""The equations of fields as a ``PDE`` of py-pde."""

import builtins
import keyword
import re
from collections.abc import Mapping
from typing import Any

import sympy
from sympy import Expr, Function, Symbol

from geomsindy.structures.field import FieldVariables

_AXES = "xyz"


def as_pde(variables: FieldVariables, equations: Mapping[str, Expr], bc: Any, inputs: Mapping[str, Any]) -> Any:
    """See `FieldResult.to_pde`."""
    try:
        import pde
    except ImportError:
        raise ImportError('to_pde needs py-pde. Install it with pip install "geomsindy[pde]".') from None
    labels = {name: _label(name, number) for number, name in enumerate((*variables.names, *variables.inputs))}
    replacements: dict[Symbol, Expr] = {Symbol(a): Symbol(b) for a, b in zip(variables.axes, _AXES, strict=False)}
    for symbol in set().union(*(side.free_symbols for side in equations.values())):
        if symbol.name in variables.derivatives:
            field, orders = variables.in_space(symbol.name)
            if field in variables.inputs and field not in inputs:
                raise ValueError(f"The equations use the input {field!r}. Give it in inputs=.")
            replacements[symbol] = _derivative(Symbol(labels[field]), orders)
    sides = {labels[name]: sympy.sstr(side.xreplace(replacements), full_prec=True) for name, side in equations.items()}
    return pde.PDE(sides, bc=bc, consts={labels[name]: inputs[name] for name in variables.inputs if name in inputs})


def _label(name: str, number: int) -> str:
    """py-pde runs its equations as code, so any name that is not a plain, unused word is replaced."""
    taken = (
        name in (*_AXES, "t", "laplace") or keyword.iskeyword(name) or hasattr(builtins, name) or hasattr(sympy, name)
    )
    return name if re.fullmatch("[A-Za-z][A-Za-z0-9]*(_dot)?", name) and not taken else f"field_{number}"


def _derivative(field: Expr, orders: tuple[int, ...]) -> Expr:
    for axis, order in zip(_AXES, orders, strict=False):
        for operator in [f"d2_d{axis}2"] * (order // 2) + [f"d_d{axis}"] * (order % 2):
            field = Function(operator)(field)
    return field
