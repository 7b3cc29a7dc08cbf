"""Methods, bases and integrators as JSON: each is its class's name and its constructor's arguments."""

import dataclasses
import numbers
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from sympy import Expr

from geomsindy import bases, integrators
from geomsindy.bases import AbstractBasis, CompoundBasis, CustomBasis, basis_terms
from geomsindy.checks import NOTHING, FrozenMap
from geomsindy.methods.hamiltonian import HamiltonianSINDy
from geomsindy.methods.sindy import SINDy
from geomsindy.storage.entries import Entry
from geomsindy.structures import Variables
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import expression_text

# The only classes that a file can ask for. Their names and fields are part of the format.
CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        SINDy,
        HamiltonianSINDy,
        bases.CompoundBasis,
        bases.CustomBasis,
        bases.ExponentialBasis,
        bases.LogarithmicBasis,
        bases.PolynomialBasis,
        bases.PowerBasis,
        bases.ProductBasis,
        bases.RationalBasis,
        bases.ReducedBasis,
        bases.TrigonometricBasis,
        bases.Differences,
        bases.Distances,
        bases.Norms,
        bases.StateComponents,
        bases.Sum,
        integrators.ExplicitEuler,
        integrators.ExplicitMidpoint,
        integrators.Gauss,
        integrators.ImplicitEuler,
        integrators.ImplicitMidpoint,
        integrators.RK4,
        integrators.Splitting,
        integrators.StormerVerlet,
        integrators.SymplecticEulerA,
        integrators.SymplecticEulerB,
    )
}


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
    if isinstance(value, tuple):
        return [recipe_record(item, variables) for item in value]
    if isinstance(value, Mapping):
        return {"type": "dict", "items": recipe_record(tuple(value.items()), variables)}
    if isinstance(value, AbstractBasis) and not (_is_known(value) and _is_known(getattr(value, "args", value))):
        terms = basis_terms(value, variables.names, variables.extra_names)
        value = CustomBasis(terms) if terms else CustomBasis(["1"]).without("1")
    kind = next((kind for kind in (SINDy, HamiltonianSINDy) if isinstance(value, kind)), type(value))
    if kind not in CLASSES.values():
        raise ValueError(f"its method holds a {kind.__name__}, a class of your own that no file can hold. Use pickle")
    return {"type": kind.__name__} | {name: recipe_record(getattr(value, name), variables) for name in _fields(kind)}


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
    if name == "dict":
        return entry.build(FrozenMap, read_recipe(entry.fields("type", "items")["items"]))
    if not isinstance(name, str) or name not in CLASSES:
        raise Entry(name, f"{entry.place}.type").wrong("one of geomsindy's methods, bases, arguments or integrators")
    kind = CLASSES[name]
    optional = {field.name for field in dataclasses.fields(kind) if field.default is NOTHING} - entry.value.keys()
    keys = [name for name in _fields(kind) if name not in optional]
    arguments = {key: read_recipe(field) for key, field in entry.fields("type", *keys).items()}
    del arguments["type"]
    return entry.build(_compound if kind is CompoundBasis else kind, **arguments)


def _compound(bases: Any) -> CompoundBasis:
    if not bases:
        raise ValueError("it has no bases")
    return CompoundBasis(*bases)


def _is_known(value: Any) -> bool:
    return type(value) in CLASSES.values()


def _fields(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]
