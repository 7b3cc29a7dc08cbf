"""A result as plain data for JSON, and back with every part checked."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from geomsindy.busynet.coverage import Coverage
from geomsindy.busynet.diagnostics import BuSyNetDiagnostics
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.encoder import KINDS, ROTOR, Encoder, Frame, symplectic_form
from geomsindy.busynet.formula import Formula, action_symbols
from geomsindy.busynet.quantities import Parameter, require_free_name
from geomsindy.data.names import checked_name, checked_names, require_distinct
from geomsindy.entries import Entry, plain
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import expression_text

_VERSION = 1
_KEYS = """version names angles kinds second parameters terms scale outer factors coefficients standard_errors
centre scales mixing turns weights actions scatter diagnostics"""
# Far beyond any fit, and small enough that exact arithmetic on a record stays quick.
_LARGEST_WHOLE, _MOST_ITEMS = 1000, 128


def write(
    names: tuple[str, ...],
    angles: tuple[int, ...],
    factors: np.ndarray,
    second: float,
    formula: Formula,
    encoder: Encoder,
    coverage: Coverage,
    diagnostics: BuSyNetDiagnostics,
) -> dict[str, Any]:
    """The record of a result's parts."""
    frame = encoder.frame
    parameters = [
        {**p._asdict(), "dimensions": {name: list(power.as_integer_ratio()) for name, power in p.dimensions}}
        for p in formula.parameters
    ]
    arrays = {"factors": factors, "coefficients": formula.coefficients, "standard_errors": formula.standard_errors}
    arrays |= {"centre": frame.centre, "scales": frame.scales, "mixing": frame.mixing}
    arrays |= {"turns": encoder.turns, "weights": encoder.weights, **vars(coverage)}
    return {
        "version": _VERSION,
        "names": list(names),
        "angles": list(angles),
        "kinds": list(frame.kinds),
        "second": second,
        "parameters": parameters,
        "terms": [expression_text(term) for term in formula.terms],
        "scale": expression_text(formula.scale),
        "outer": list(formula.outer.as_integer_ratio()),
        **{key: array.tolist() for key, array in arrays.items()},
        "diagnostics": plain(diagnostics),
    }


def read(record: Entry) -> tuple[Any, ...]:
    """The arguments of `write`, in order."""
    version = record.fields("version", optional=record.members())["version"]
    if version.natural() != _VERSION:
        raise version.wrong(str(_VERSION))
    parts = record.fields(*_KEYS.split())
    names, kinds = parts["names"].texts(_MOST_ITEMS), parts["kinds"].texts(_MOST_ITEMS)
    degrees, size = len(kinds), len(names)
    parts["names"].build(checked_names, names, size)
    _require(record, size == 2 * degrees > 0 and set(kinds) <= set(KINDS), "names and kinds that do not match")
    angles = parts["angles"].typed(tuple[int, ...])
    _require(record, all(angle < degrees for angle in angles), "an angle that is not one of the positions")

    frame = Frame(kinds, parts["centre"].array(size), parts["scales"].array(size), parts["mixing"].array(size, size))
    factors, second, form = parts["factors"].array(size), parts["second"].number(), symplectic_form(degrees)
    _require(record, min(*frame.scales, *factors, second) > 0, "a scale that is not positive")
    products = frame.scales[:degrees] * frame.scales[degrees:] / frame.action
    symplectic = np.allclose(frame.mixing.T @ form @ frame.mixing, form, atol=1e-6) and np.allclose(products, 1)
    _require(record, symplectic, "a frame that is not symplectic")
    turns = parts["turns"].array(-1, degrees)
    encoder = Encoder(frame, turns, parts["weights"].array(len(turns), -1, degrees + kinds.count(ROTOR) + 2))
    coverage = Coverage(parts["actions"].array(-1, degrees), parts["scatter"].array(degrees))
    _require(record, len(coverage.actions) > 0, "no orbits")
    diagnostics = parts["diagnostics"].typed(BuSyNetDiagnostics)
    return names, angles, factors, second, _formula(parts, degrees), encoder, coverage, diagnostics


def _formula(parts: Mapping[str, Entry], degrees: int) -> Formula:
    parameters = tuple(map(_parameter, parts["parameters"].each(_MOST_ITEMS)))
    constants = [parameter.name for parameter in parameters]
    parts["parameters"].build(require_distinct, constants)
    parts["parameters"].build(UnitConstraint, parameters)
    known = [*constants, *(symbol.name for symbol in action_symbols(degrees))]
    terms = tuple(term.build(parse_expression, term.text(), known) for term in parts["terms"].each(_MOST_ITEMS))
    _require(parts["terms"], len(terms) > 0, "no terms")
    coefficients, errors = (parts[key].array(len(terms)) for key in ("coefficients", "standard_errors"))
    _require(parts["standard_errors"], errors.min() >= 0, "a negative one")
    scale = parts["scale"].build(parse_expression, parts["scale"].text(), constants)
    return Formula(parameters, terms, coefficients, errors, scale, _fraction(parts["outer"]))


def _parameter(entry: Entry) -> Parameter:
    name, value, unit, powers = entry.fields("name", "value", "unit", "dimensions").values()
    name.build(require_free_name, name.build(checked_name, name.text()))
    _require(entry, value.number() != 0 and len(powers.members()) <= 12, "the value 0, or too many dimensions")
    dimensions = tuple((base, _fraction(power)) for base, power in powers.members().items())
    return Parameter(name.value, value.number(), unit.text(), dimensions)


def _fraction(entry: Entry) -> Fraction:
    numerator, denominator = entry.array(2)
    _require(entry, 0 < abs(numerator) <= _LARGEST_WHOLE >= denominator > 0, "an exponent that is zero or too large")
    return entry.build(Fraction, *entry.value)


def _require(entry: Entry, condition: Any, fault: str) -> None:
    if not condition:
        raise entry.fault(f"has {fault}")
