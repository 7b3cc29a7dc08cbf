"""A result as plain data for JSON, and back with every part checked."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from fractions import Fraction
from typing import Any, get_args, get_origin

import numpy as np

from geomsindy.busynet.coverage import Coverage
from geomsindy.busynet.diagnostics import BuSyNetDiagnostics
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.encoder import KINDS, ROTOR, Encoder, Frame, symplectic_form
from geomsindy.busynet.formula import Formula, action_symbols
from geomsindy.busynet.quantities import Parameter, require_free_name
from geomsindy.data.names import checked_name, require_distinct
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import expression_text

_VERSION = 1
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
        "diagnostics": {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(diagnostics).items()},
    }


def read(record: Any) -> tuple[Any, ...]:
    """The arguments of `write`, in order."""
    try:
        return _read(_typed(record, Mapping))
    except KeyError as error:
        raise ValueError(f"This is not a BuSyNet record: it lacks {error}") from None
    except (TypeError, ValueError, ZeroDivisionError, OverflowError) as error:
        raise ValueError(f"This is not a valid BuSyNet record: {error}") from None


def _read(record: Mapping[str, Any]) -> tuple[Any, ...]:
    _require(record["version"] == _VERSION, f"its version is {record['version']!r:.20}, and {_VERSION} is known")
    names, kinds = _typed(record["names"], tuple[str, ...]), _typed(record["kinds"], tuple[str, ...])
    require_distinct([checked_name(name) for name in names])
    degrees, size = len(kinds), len(names)
    _require(size == 2 * degrees > 0 and set(kinds) <= set(KINDS), "its names and kinds of motion do not match")
    angles = _typed(record["angles"], tuple[int, ...])
    _require(all(0 <= angle < degrees for angle in angles), "an angle is not one of the positions")

    frame = Frame(
        kinds, _array(record, "centre", size), _array(record, "scales", size), _array(record, "mixing", size, size)
    )
    factors, second, form = _array(record, "factors", size), float(_array(record, "second")), symplectic_form(degrees)
    _require(min(*frame.scales, *factors, second) > 0, "a scale is not positive")
    products = frame.scales[:degrees] * frame.scales[degrees:] / frame.action
    symplectic = np.allclose(frame.mixing.T @ form @ frame.mixing, form, atol=1e-6) and np.allclose(products, 1)
    _require(symplectic, "its frame is not symplectic")
    turns = _array(record, "turns", -1, degrees)
    weights = _array(record, "weights", len(turns), -1, degrees + kinds.count(ROTOR) + 2)
    coverage = Coverage(_array(record, "actions", -1, degrees), _array(record, "scatter", degrees))
    _require(len(coverage.actions) > 0, "it has no orbits")

    report = _typed(record["diagnostics"], Mapping)
    diagnostics = BuSyNetDiagnostics(*(_typed(report[part.name], part.type) for part in fields(BuSyNetDiagnostics)))
    return (
        names,
        angles,
        factors,
        second,
        _formula(record, degrees),
        Encoder(frame, turns, weights),
        coverage,
        diagnostics,
    )


def _formula(record: Mapping[str, Any], degrees: int) -> Formula:
    parameters = tuple(map(_parameter, _typed(record["parameters"], tuple[Mapping, ...])))
    constants = [parameter.name for parameter in parameters]
    require_distinct(constants)
    UnitConstraint(parameters)
    known = [*constants, *(symbol.name for symbol in action_symbols(degrees))]
    terms = tuple(parse_expression(text, known) for text in _typed(record["terms"], tuple[str, ...]))
    _require(len(terms) > 0, "its Hamiltonian has no terms")
    coefficients, errors = (_array(record, key, len(terms)) for key in ("coefficients", "standard_errors"))
    scale = parse_expression(_typed(record["scale"], str), constants)
    return Formula(parameters, terms, coefficients, errors, scale, _fraction(record["outer"]))


def _parameter(entry: Mapping[str, Any]) -> Parameter:
    name, value = checked_name(entry["name"]), float(_array(entry, "value"))
    require_free_name(name)
    powers = _typed(entry["dimensions"], Mapping)
    _require(value != 0 and len(powers) <= 12, f"the parameter {name!r} is zero or has too many dimensions")
    dimensions = tuple((_typed(base, str), _fraction(power)) for base, power in powers.items())
    return Parameter(name, value, _typed(entry["unit"], str), dimensions)


def _fraction(value: Any) -> Fraction:
    numerator, denominator = _typed(value, tuple[int, ...])
    _require(0 < abs(numerator) <= _LARGEST_WHOLE >= denominator > 0, "an exponent is zero or too large")
    return Fraction(numerator, denominator)


def _array(record: Mapping[str, Any], key: str, *shape: int) -> np.ndarray:
    """``record[key]`` as finite numbers of the given shape, in which -1 is any length."""
    array = np.array(record[key])
    if not array.size and shape and shape[0] <= 0:
        return np.zeros([max(length, 0) for length in shape])
    fits = array.ndim == len(shape) and all(want in (-1, got) for want, got in zip(shape, array.shape, strict=True))
    _require(fits and array.dtype.kind in "fi" and np.isfinite(array).all(), f"{key} must be finite, of shape {shape}")
    return array.astype(float)


def _typed(value: Any, kind: Any) -> Any:
    """`value`, which must be of the type `kind`. A list becomes a tuple."""
    if get_origin(kind) is tuple:
        _require(len(_typed(value, list)) <= _MOST_ITEMS, f"a list has more than {_MOST_ITEMS} entries")
        return tuple(_typed(item, get_args(kind)[0]) for item in value)
    _require(isinstance(value, int | float if kind is float else kind), f"{value!r:.40} is not a {kind.__name__}")
    return value


def _require(condition: Any, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)
