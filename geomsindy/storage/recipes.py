"""Methods and their parts as JSON: each is its class's name and its constructor's arguments."""

import dataclasses
import inspect
import numbers
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from sympy import Expr

from geomsindy.bases import AbstractBasis, BasisArguments, CompoundBasis, CustomBasis, OpenBasis, basis_terms
from geomsindy.checks import FrozenMap
from geomsindy.entries import Entry, has_default
from geomsindy.storage.classes import CLASSES, METHODS, SYSTEMS
from geomsindy.structures import Variables
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import expression_text


def recipe_record(value: Any, variables: Variables) -> Any:
    """`value` as JSON. A basis that needs a user's own class becomes its terms in `variables`."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Expr):
        return {"type": "expression", "text": expression_text(value)}
    if isinstance(value, Fraction):
        return {"type": "fraction", "numerator": value.numerator, "denominator": value.denominator}
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, tuple | list):
        return [recipe_record(item, variables) for item in value]
    if isinstance(value, np.ndarray):
        return {"type": "array", "shape": value.shape, "values": value.astype(float).ravel().tolist()}
    if isinstance(value, Mapping):
        return {"type": "dict", "items": recipe_record(tuple(value.items()), variables)}
    if isinstance(value, OpenBasis):
        # The terms that were found are in the file in any case.
        names = value.families and [name for name in value.families if isinstance(name, str)]
        value = OpenBasis(value.args if _is_built_in(value) else None, families=names)
    if isinstance(value, AbstractBasis) and not _is_built_in(value):
        terms = basis_terms(value, variables.names, variables.extra_names)
        value = CustomBasis(terms) if terms else CustomBasis(["1"]).without("1")
    kind = next((kind for kind in (*METHODS, *SYSTEMS) if isinstance(value, kind)), type(value))
    if kind not in CLASSES.values():
        raise ValueError(f"its method holds a {kind.__name__}, a class of your own that no file can hold. Use pickle")
    if kind in SYSTEMS:
        arguments = SYSTEMS[kind](value) | {"inputs": value.input_names, "constants": value._constants}
    else:
        arguments = {name: getattr(value, name) for name in _arguments(kind)}
    return {"type": kind.__name__} | {name: recipe_record(each, variables) for name, each in arguments.items()}


def read_recipe(entry: Entry) -> Any:
    """The inverse of `recipe_record`. The constructors check their arguments, and no basis is expanded."""
    if isinstance(entry.value, list):
        return tuple(map(read_recipe, entry.each()))
    if not isinstance(entry.value, dict):
        return entry.value
    name = entry.value.get("type")
    if name == "expression":
        return entry.build(parse_expression, entry.fields("type", "text")["text"].text())
    if name == "fraction":
        _, numerator, denominator = entry.fields("type", "numerator", "denominator").values()
        return entry.build(Fraction, numerator.value, denominator.natural())
    if name == "array":
        _, shape, values = entry.fields("type", "shape", "values").values()
        return entry.build(values.array(-1).reshape, shape.typed(tuple[int, ...]))
    if name == "dict":
        items = entry.fields("type", "items")["items"]
        return entry.build(FrozenMap, read_recipe(items) if items.each() else ())
    if not isinstance(name, str) or name not in CLASSES:
        raise Entry(name, f"{entry.place}.type").wrong("one of geomsindy's methods, bases, arguments or integrators")
    kind = CLASSES[name]
    required = [key for key, needed in _arguments(kind).items() if needed]
    fields = entry.fields("type", *required, optional=_arguments(kind))
    for key, field in fields.items():
        # A constructor would take anything for true.
        if isinstance(getattr(kind, key, None), bool):
            field.flag()
    arguments = {key: read_recipe(field) for key, field in fields.items() if key != "type"}
    return entry.build(_compound if kind is CompoundBasis else kind, **arguments)


def _compound(bases: Any) -> CompoundBasis:
    if not bases:
        raise ValueError("it has no bases")
    return CompoundBasis(*bases)


def _is_built_in(value: Any) -> bool:
    """Whether a basis or a selection of arguments is of a known class, and so is the selection that it holds."""
    args = getattr(value, "args", None)
    return type(value) in CLASSES.values() and (not isinstance(args, BasisArguments) or _is_built_in(args))


def _arguments(kind: Any) -> dict[str, bool]:
    """The names of the arguments of a class, and whether a file must give each."""
    if kind in SYSTEMS:
        return {name: each.default is each.empty for name, each in inspect.signature(kind).parameters.items()}
    return {field.name: not has_default(field) for field in dataclasses.fields(kind) if field.init}
