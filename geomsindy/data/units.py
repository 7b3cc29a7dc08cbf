"""The units of the variables, the inputs and time. They are recorded, and no state is converted."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from geomsindy.data.names import column_of
from geomsindy.data.tables import Table

_SPELLINGS_BY_TURN = {
    2 * math.pi: ("rad", "radian", "dimensionless", "1", ""),
    2e3 * math.pi: ("mrad", "milliradian"),
    2e6 * math.pi: ("urad", "μrad", "microradian"),
    360.0: ("deg", "degree", "arcdeg", "arcdegree", "°", "º"),
    360.0 * 60: ("arcmin", "arcminute"),
    360.0 * 3600: ("arcsec", "arcsecond"),
    360.0 * 3600e3: ("mas", "milliarcsecond"),
    400.0: ("gon", "grad", "grade", "gradian"),
    1.0: ("turn", "rev", "revolution", "rotation", "cycle"),
}
_TURNS = {spelling: turn for turn, spellings in _SPELLINGS_BY_TURN.items() for spelling in spellings}
_SECONDS = ("s", "sec", "secs", "second", "seconds")


def collect_units(
    variables: Sequence[Any], others: Mapping[str, Any], given: Any, spellings: Sequence[Sequence[str]]
) -> dict[str, str]:
    """The units that the `variables` and the `others`, inputs and time, carry, and those `given`, by name.

    `spellings` holds each way of naming the variables. The unit of an unnamed one is listed under each.
    """
    if not isinstance(given, Mapping | None):
        raise TypeError(f'units must map names to units, as in {{"q": "cm", "t": "ms"}}, not be {given!r}.')
    # Variables are keyed by their column, and inputs and time by their name.
    units: dict[int | str, Any] = dict([*others.items(), *enumerate(variables)])
    for name, unit in (given or {}).items():
        key = name if name in units and name not in spellings[0] else column_of(name, spellings, "units")
        text = _unit_text(unit, name)
        if units.get(key) is None:
            units[key] = text
        elif not _is_spelling(text, units[key]):
            own = _unit_text(units[key], name)
            raise ValueError(f"units gives {text!r} for {name!r}, which is already in {own!r}. Leave it out.")
    return {
        name: _unit_text(unit, name)
        for key, unit in units.items()
        for name in ([key] if isinstance(key, str) else [names[key] for names in spellings])
        if unit is not None
    }


def full_turn(unit: str) -> float | None:
    """One turn in `unit`, or None if that is no unit of angle."""
    spelling = unit.strip().casefold()
    return _TURNS.get(spelling, _TURNS.get(spelling[:-1]) if len(spelling) > 3 and spelling.endswith("s") else None)


def angle_period(unit: str | None, name: str) -> float:
    """One turn of the angle `name`, which is in radians if it has no `unit`."""
    if (turn := full_turn(unit or "rad")) is None:
        known = ", ".join(spellings[0] for spellings in _SPELLINGS_BY_TURN.values())
        raise ValueError(f"The angle {name!r} has the unit {unit!r}, which is none of {known}. Convert it to one.")
    return turn


def matching_rates(states: Table, rates: Table, names: Sequence[str]) -> Any:
    """The values of `rates` in the units of `states` over one unit of time, which is the first that `rates` names."""
    pairs = {row: pair for row, pair in enumerate(zip(states.units, rates.units, strict=False)) if _both(pair)}
    if not pairs:
        return rates.values
    quantity = type(1 * next(iter(pairs.values()))[0])
    divisors = (name for _, rate in pairs.values() for name, power in (1 * rate).unit_items() if power < 0)
    time = quantity(1.0, next((name for name in divisors if quantity(1, name).check("[time]")), "second"))
    factors = np.ones((len(rates.values), 1))
    for row, (state, rate) in pairs.items():
        wanted = (quantity(1.0, state) - quantity(0.0, state)) / time  # The difference drops the offset of °C.
        if wanted.dimensionality != rate.dimensionality:
            raise ValueError(
                f"{names[row]!r} is in {state}, but its derivative is in {rate}, which is not that over a time. "
                "Check the order and the units of xdot."
            )
        factors[row] = quantity(1.0, rate).m_as(wanted.units)
    return rates.values if (factors == 1).all() else rates.values * factors


def _both(pair: tuple[Any, Any]) -> bool:
    return pair[0] is not None and pair[1] is not None


def _is_spelling(text: str, unit: Any) -> bool:
    """Whether `text` means `unit`, which is Pint's, or is text as the seconds of datetimes are."""
    if full_turn(text) is not None and full_turn(text) == full_turn(_unit_text(unit, "")):
        return True
    if isinstance(unit, str):
        return text == unit or (text in _SECONDS and unit in _SECONDS)
    try:
        return math.isclose((1 * unit).m_as(text), 1.0)
    except Exception:  # Pint's parser lets errors of many types through.
        return False


def _unit_text(unit: Any, name: Any) -> str:
    if isinstance(unit, str):
        return unit
    if hasattr(unit, "dimensionality") and not hasattr(unit, "magnitude"):
        return format(unit, "D")
    raise TypeError(f'The unit of {name!r} must be text such as "cm", or a Pint unit, not {unit!r}.')
