"""An atlas as plain data for JSON, and back with every part checked."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet import coverage, profiles
from geomsindy.busynet.atlas import Atlas
from geomsindy.busynet.birkhoff import highest_order
from geomsindy.busynet.coordinates import Coordinates
from geomsindy.busynet.coverage import Coverage
from geomsindy.busynet.encoder import KINDS, ROTOR, Encoder, LinearMap, symplectic_form
from geomsindy.busynet.formula import Formula
from geomsindy.busynet.groups import most_group_monomials
from geomsindy.busynet.network import Network
from geomsindy.busynet.oscillators import Oscillators
from geomsindy.busynet.profiles import Profile
from geomsindy.busynet.reduction import PlaneRotation, Reduction, SpaceRotation, SphereRotation, Translation
from geomsindy.busynet.wells import Basin, Wells
from geomsindy.entries import Entry

_NETWORK_KEYS = "kinds", "centre", "scales", "mixing", "turns", "weights", "scatter"
ATLAS_KEYS = *_NETWORK_KEYS, "wells", "oscillators", "reductions", "coverages"
# Far beyond any fit, and small enough that a model is quick to build.
_MOST_ITEMS, _MOST_TERMS, _MOST_DEGREES, _HIGHEST_POWER = 128, 1024, 8, 16


def require(entry: Entry, condition: Any, fault: str) -> None:
    """Raise that `entry` has a `fault`, unless the `condition` holds."""
    if not condition:
        raise entry.fault(f"has {fault}")


def write_atlas(atlas: Atlas) -> dict[str, Any]:
    """The entries of the record, as `plain` takes them."""
    reductions = [{"kind": reduction.name, **vars(reduction)} for reduction in atlas.reductions]
    shared = {"reductions": reductions, "coverages": atlas.coverages}
    if not isinstance(core := atlas.core, Network):
        return shared | {"wells" if isinstance(core, Wells) else "oscillators": core}
    frame, layers = core.encoder.frame, (core.encoder.turns, core.encoder.weights)
    values = frame.kinds, frame.centre, frame.scales, frame.mixing, *layers, atlas.coverages[0].scatter
    return shared | dict(zip(_NETWORK_KEYS, values, strict=True))


def read_atlas(
    record: Entry, parts: Mapping[str, Entry], angles: tuple[int, ...], actions: Floats, formula: Formula
) -> Atlas:
    """The atlas in the `parts` of a `record`. A network needs the `formula` at the reference constants."""
    degrees, reductions = actions.shape[1], []
    for entry in parts["reductions"].each(2) if "reductions" in parts else ():
        reductions.append(reduction := _reduction(entry, degrees))
        require(entry, not reduction.free or len(reductions) == 1, "a translation that is not the first step")
        degrees, angles = (degrees - reduction.free, ()) if reduction.free else (2, (1,))
    core: Coordinates
    require(
        record,
        sum(key in parts for key in ("wells", "oscillators")) + any(key in parts for key in _NETWORK_KEYS) == 1,
        "no map, or several",
    )
    if "wells" in parts:
        core = _wells(parts["wells"], degrees)
    elif "oscillators" in parts:
        core = _oscillators(parts["oscillators"], degrees)
    else:
        parts = record.fields(*_NETWORK_KEYS, optional=parts)
        core = Network(_encoder(record, parts, degrees), formula, angles)
        if "coverages" not in parts and not reductions:
            region = coverage.NEAR if len(core.encoder.weights) else coverage.BOX
            covered = Coverage.of_network(actions, core.encoder.frame, region)
            return Atlas((), core, (replace(covered, scatter=parts["scatter"].array(degrees)),))
    listed = record.fields("coverages", optional=parts)["coverages"].each(_MOST_ITEMS)
    require(record, len(listed) == (len(core.basins) if isinstance(core, Wells) else 1), "charts that do not match")
    return Atlas(tuple(reductions), core, tuple(_coverage(entry, degrees) for entry in listed))


def _reduction(entry: Entry, degrees: int) -> Reduction:
    kind = entry.fields("kind", optional=entry.members())["kind"]
    if kind.value == Translation.name:
        _, matrix, masses, resting = entry.fields("kind", "matrix", "masses", "resting").values()
        totals, mixing = masses.array(-1), matrix.array(degrees, degrees)
        require(entry, 0 < len(totals) < degrees and totals.min() > 0, "masses that do not fit")
        require(matrix, np.linalg.cond(mixing) < 1e12, "no inverse")
        return Translation(mixing, totals, None if resting.value is None else resting.array(2 * len(totals), 2))
    require(entry, degrees == (2 if kind.value == PlaneRotation.name else 3), "a rotation that does not fit the state")
    if kind.value == SphereRotation.name:
        _, columns, latitude, retrograde = entry.fields("kind", "columns", "latitude", "retrograde").values()
        require(columns, sorted(order := columns.typed(tuple[int, ...])) == [0, 1, 2], "other numbers than 0, 1 and 2")
        return SphereRotation(order, latitude.flag(), retrograde.flag())
    if entry.fields("kind")["kind"].value not in (PlaneRotation.name, SpaceRotation.name):
        raise kind.wrong("a kind of reduction")
    return PlaneRotation() if degrees == 2 else SpaceRotation()


def _coverage(entry: Entry, degrees: int) -> Coverage:
    actions, scatter, librating, units, region = entry.fields(
        "actions", "scatter", "librating", "units", "region"
    ).values()
    flags = np.array(librating.typed(tuple[bool, ...]), bool)
    found = Coverage(actions.array(-1, degrees), scatter.array(degrees), flags, units.array(degrees), region.text())
    require(entry, len(found.actions) and len(flags) == degrees and found.units.min() > 0, "no orbits, or wrong units")
    require(entry, found.region in coverage.REGIONS, "an unknown region")
    return found


def _encoder(record: Entry, parts: Mapping[str, Entry], degrees: int) -> Encoder:
    kinds, size, form = parts["kinds"].texts(_MOST_ITEMS), 2 * degrees, symplectic_form(degrees)
    require(record, len(kinds) == degrees and set(kinds) <= set(KINDS), "names and kinds that do not match")
    frame = LinearMap(
        kinds, parts["centre"].array(size), parts["scales"].array(size), parts["mixing"].array(size, size)
    )
    _require_canonical(record, frame.scales)
    require(record, np.allclose(frame.mixing.T @ form @ frame.mixing, form, atol=1e-6), "a map that is not symplectic")
    turns = parts["turns"].array(-1, degrees)
    return Encoder(frame, turns, parts["weights"].array(len(turns), -1, degrees + kinds.count(ROTOR) + 2))


def _wells(entry: Entry, degrees: int) -> Wells:
    parts = entry.fields("pair", "angle", "profiles", "extent", "scalable", "basins", "offset", "groups")
    groups, (low, high) = tuple(parts["groups"].array(-1).tolist()), parts["extent"].array(2).tolist()
    functions = tuple(_profile(each, groups) for each in parts["profiles"].each(3))
    require(entry, parts["pair"].natural() < degrees == len(functions) - 1, "profiles that do not fit the state")
    require(entry, low < high and (low > 0 or not any(each.singular for each in functions)), "a wrong extent")
    basins = [Basin(position, int(barriers)) for position, barriers in parts["basins"].array(-1, 2).tolist()]
    pair, angle, scalable = parts["pair"].natural(), parts["angle"].flag(), parts["scalable"].flag()
    return Wells(pair, angle, functions, (low, high), scalable, tuple(basins), parts["offset"].number(), groups)


def _profile(entry: Entry, groups: tuple[float, ...]) -> Profile:
    kind, origin, length, power, coefficients = entry.fields(
        "kind", "origin", "length", "power", "coefficients"
    ).values()
    require(entry, kind.text() in profiles.KINDS and length.number() > 0, "an unknown kind, or no length")
    return Profile(
        kind.text(), origin.number(), length.number(), power.number(), _coefficients(coefficients, -1, groups)
    )


def _oscillators(entry: Entry, degrees: int) -> Oscillators:
    parts = entry.fields("centre", "scales", "powers", "coefficients", "order", "uniform", "groups")
    groups, powers = tuple(parts["groups"].array(-1).tolist()), parts["powers"].array(-1, 2 * degrees)
    coefficients, scales = _coefficients(parts["coefficients"], len(powers), groups), parts["scales"].array(2 * degrees)
    require(parts["powers"], np.isin(powers, range(_HIGHEST_POWER)).all(), "one that is not a small whole number")
    order = parts["order"].natural()
    require(entry, degrees <= _MOST_DEGREES and 2 <= order <= highest_order(degrees), "an order that is out of range")
    _require_canonical(entry, scales)
    centre, uniform = parts["centre"].array(2 * degrees), parts["uniform"].flag()
    return Oscillators(centre, scales, powers.astype(np.intp), coefficients, order, uniform, groups)


def _coefficients(entry: Entry, rows: int, groups: tuple[float, ...]) -> Floats:
    found = entry.array(rows, -1)
    fits = 0 < len(found) <= _MOST_TERMS and 0 < found.shape[1] <= most_group_monomials(len(groups))
    require(entry, fits, "too few or too many")
    return found


def _require_canonical(entry: Entry, scales: Floats) -> None:
    require(entry, scales.min() > 0, "a scale that is not positive")
    products = np.multiply(*np.split(scales, 2))
    require(entry, np.allclose(products / products[0], 1), "scales that are not symplectic")
