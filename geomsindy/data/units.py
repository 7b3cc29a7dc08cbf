"""The units of the variables, the inputs and time. They are recorded, and no number is converted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from geomsindy.data.names import column_of
from geomsindy.data.recording import Recording

_PERIODS = {**dict.fromkeys(["deg", "degree", "degrees", "°"], 360.0), **dict.fromkeys(["turn", "revolution"], 1.0)}


def collect_units(recording: Recording, given: Any, spellings: Sequence[Sequence[str]]) -> dict[str, str]:
    """The units that the data carries and those `given`, by name.

    `spellings` holds each way of naming the variables. The unit of an unnamed one is listed under each.
    """
    if not isinstance(given, Mapping | None):
        raise TypeError(f'units must map names to units, as in {{"q": "cm", "t": "ms"}}, not be {given!r}.')
    # Variables are keyed by their column, and inputs and time by their name.
    units: dict[int | str, str | None] = {"t": recording.stamps.unit}
    units.update((name, unit) for name, (_, unit) in recording.inputs.items())
    units.update(enumerate(recording.table.units))
    for name, unit in (given or {}).items():
        key = name if name in units and name not in spellings[0] else column_of(name, spellings, "units")
        text = _unit_text(unit, name)
        if units.get(key) not in (None, text):
            raise ValueError(f"units gives {text!r} for {name!r}, which is already in {units[key]!r}. Leave it out.")
        units[key] = text
    return {
        name: unit
        for key, unit in units.items()
        for name in ([key] if isinstance(key, str) else [names[key] for names in spellings])
        if unit is not None
    }


def angle_period(unit: str | None) -> float:
    """One full turn in `unit`, which is taken to be radians unless it is degrees or turns."""
    return _PERIODS.get(unit or "", 2 * np.pi)


def _unit_text(unit: Any, name: Any) -> str:
    if isinstance(unit, str):
        return unit
    if hasattr(unit, "dimensionality") and not hasattr(unit, "magnitude"):
        return format(unit, "D")
    raise TypeError(f'The unit of {name!r} must be text such as "cm", or a Pint unit, not {unit!r}.')
