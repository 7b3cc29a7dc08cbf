"""Parameters and the units of the data, read with Pint and reduced to SI."""

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from geomsindy.data.names import checked_name
from geomsindy.data.units import full_turn

Dimensions = tuple[tuple[str, Fraction], ...]
ACTION: Dimensions = (("length", Fraction(2)), ("mass", Fraction(1)), ("time", Fraction(-1)))
ENERGY: Dimensions = (("length", Fraction(2)), ("mass", Fraction(1)), ("time", Fraction(-2)))
LENGTH: Dimensions = (("length", Fraction(1)),)
MASS: Dimensions = (("mass", Fraction(1)),)
MOMENT_OF_INERTIA: Dimensions = (("length", Fraction(2)), ("mass", Fraction(1)))
TIME: Dimensions = (("time", Fraction(1)),)

_LONGEST_TEXT = 200
_NUMBER = re.compile(r"(?<![\w.])(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_UNDERSCORE = re.compile(r"(?<=[0-9])_(?=[0-9])")
# Pint drops a comma, and multiplies numbers that stand side by side, as in 1 600, 1'600 or 1.600.000.
_SPLIT_NUMBER = re.compile(r",|(?<![\w^*.])(?<![*^]-)[0-9.]*[0-9](?:[\s'’]+\.?|\.[0-9]+\.)[0-9]")


class Parameter(NamedTuple):
    """A physical constant of the system: its value in the SI `unit`, and the powers of the base dimensions."""

    name: str
    value: float
    unit: str
    dimensions: Dimensions


def read_parameters(given: Any) -> tuple[tuple[Parameter, ...], ...]:
    """For each name in a mapping, its one value or its value in each run. A value is a Pint quantity or text."""
    if not isinstance(given, Mapping):
        raise TypeError(f'parameters must map names to quantities, as in {{"m": "2.5 kg"}}, not be {given!r:.80}.')
    found = []
    for name, value in given.items():
        listed = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
        values = tuple(read_parameter(checked_name(name), each) for each in (value if listed else [value]))
        if len({each.dimensions for each in values}) != 1:
            raise ValueError(f"The parameter {name!r} must list a value for each run, and all in units of one kind.")
        found.append(values)
    if len(counts := {len(values) for values in found} - {1}) > 1:
        raise ValueError(f"The parameters list {sorted(counts)} values. Give each one value, or one for every run.")
    return tuple(found)


def read_dimensions(unit: Any, label: str) -> Dimensions:
    """The dimensions of a unit or a quantity, which is Pint's or text."""
    return _dimensions(_in_si(unit if isinstance(unit, str) else 1.0 * unit, label))


def position_dimensions(units: Mapping[str, str], names: Sequence[str], angles: Sequence[int]) -> list[Dimensions]:
    """Those of each position, from its unit or its momentum's. Without either it is an angle or else a length."""
    half, found = len(names) // 2, []
    for column, (q, p) in enumerate(zip(names[:half], names[half:], strict=True)):
        if column in angles or (q in units and full_turn(units[q])):
            found.append(read_dimensions("rad", q))
        elif q in units or p in units:
            found.append(read_dimensions(units[q] if q in units else f"J*s/({units[p]})", f"The unit of {q!r}"))
        else:
            found.append(LENGTH)
    return found


def require_extra(module: str, user: str) -> None:
    """Raise if `module`, which `user` needs, is not installed. Loading torch would take seconds."""
    if find_spec(module) is None:
        raise ImportError(f"{user} needs {module}. Install it with: pip install 'geomsindy[busynet]'")


def require_free_name(name: str) -> None:
    """Raise if `name` is taken by an action."""
    if re.fullmatch(r"I[0-9]*", name):
        raise ValueError(f"The names I, I0, I1, … stand for the actions. Give the parameter {name!r} another name.")


def si_factors(units: Mapping[str, str], names: Sequence[str]) -> tuple[np.ndarray, float]:
    """What turns each variable, and time, into SI units. A variable without a unit is in SI already."""
    spelt = {name: f"turn / {turn!r}" if (turn := full_turn(unit)) else unit for name, unit in units.items()}
    known = {name: _in_si(spelt[name], f"The unit of {name!r}") for name in (*names, "t") if name in units}
    if "t" in known and "t" not in names and _dimensions(known["t"]) != TIME:
        raise ValueError(f"The unit of t is {units['t']!r}, which is not a time.")
    half = len(names) // 2
    for q, p in zip(names[:half], names[half:], strict=True):
        if q in known and p in known and _dimensions(known[q] * known[p]) != ACTION:
            raise ValueError(
                f"{q} is in {units[q]!r} and {p} in {units[p]!r}, whose product is not an action (J s). The state must "
                "list the positions and then their canonical momenta. Multiply a velocity by its mass."
            )
    factors = {name: float(quantity.magnitude) for name, quantity in known.items()}
    return np.array([factors.get(name, 1.0) for name in names]), 1.0 if "t" in names else factors.get("t", 1.0)


def read_parameter(name: str, value: Any) -> Parameter:
    """One value of a parameter."""
    require_free_name(name)
    if not isinstance(value, str) and not hasattr(value, "to_root_units"):
        raise TypeError(
            f"The parameter {name!r} is {value!r:.80}, which has no unit. Give a Pint quantity or text such as "
            '"2.5 kg", or such as "0.3" if it is dimensionless.'
        )
    quantity = _in_si(value, f"The parameter {name!r}")
    magnitude = quantity.magnitude
    if np.ndim(magnitude) or np.iscomplexobj(magnitude) or not math.isfinite(magnitude) or magnitude == 0:
        raise ValueError(
            f"The parameter {name!r} is {quantity}, but must be one real, finite number other than zero. "
            "Leave out a parameter that is zero."
        )
    return Parameter(name, float(magnitude), format(quantity.units, "~C"), _dimensions(quantity))


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry(system="SI")


def _in_si(value: Any, label: str) -> Any:
    try:
        if not isinstance(value, str):
            # The user's registry may have units or a system of its own.
            root = value.to_root_units()
            return _registry().Quantity(root.magnitude, format(root.units, "D")).to_base_units()
        if not value.strip() or len(value) > _LONGEST_TEXT:
            raise ValueError(f"it needs 1 to {_LONGEST_TEXT} characters")
        text = _UNDERSCORE.sub("", value)
        if _SPLIT_NUMBER.search(text):
            raise ValueError("a number needs a point for its decimals, and no separator of digits other than _")
        # Pint would work out 9**9**9 in whole numbers, without end.
        text = _NUMBER.sub(lambda number: number[0] + ".0" * number[0].isdigit(), text)
        return (1.0 * _registry().Quantity(text)).to_base_units()
    except Exception as error:  # Pint's parser lets errors of many types through.
        raise ValueError(
            f'{label} is {value!r:.80}, which Pint cannot read ({error}). Write it like "40 N/m" or "cm".'
        ) from None


def _dimensions(quantity: Any) -> Dimensions:
    powers = {
        name.strip("[]"): Fraction(power).limit_denominator(1000) for name, power in quantity.dimensionality.items()
    }
    return tuple(sorted((name, power) for name, power in powers.items() if power))
