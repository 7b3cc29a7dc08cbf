"""A result as plain data for JSON, and back with every part checked."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from geomsindy.busynet.atlas_record import ATLAS_KEYS, read_atlas, require, write_atlas
from geomsindy.busynet.diagnostics import BuSyNetDiagnostics
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.formula import Formula, action_symbols
from geomsindy.busynet.quantities import LENGTH, Parameter, require_free_name
from geomsindy.busynet.scaled import ScaledModel
from geomsindy.busynet.similarity import Similarity
from geomsindy.data.names import checked_name, checked_names, require_distinct
from geomsindy.entries import Entry, plain
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import expression_text

_VERSION = 1
_FORMULA_KEYS = "terms", "scale", "outer", "coefficients", "standard_errors"
_KEYS = "version", "names", "angles", "second", "parameters", "factors", "actions", "diagnostics", *_FORMULA_KEYS
# The records of version 0.1.0 lack these.
_LATER_KEYS = "similarity", "other_formulas"
# Far beyond any fit, and small enough that exact arithmetic on a record stays quick.
_LARGEST_WHOLE, _MOST_ITEMS = 1000, 128


def write(
    names: tuple[str, ...],
    angles: tuple[int, ...],
    factors: np.ndarray,
    second: float,
    model: ScaledModel,
    actions: np.ndarray,
    diagnostics: BuSyNetDiagnostics,
) -> dict[str, Any]:
    """The record of a result's parts."""
    parameters = [
        {**p._asdict(), "dimensions": {name: list(power.as_integer_ratio()) for name, power in p.dimensions}}
        for p in model.parameters
    ]
    first, *others = map(_formula_record, model.formulas)
    similarity = {
        "runs": model.similarity.runs,
        "powers": model.similarity.powers,
        "blur": model.rate_error,
        "chosen": model.chosen,
    }
    return plain(
        {"version": _VERSION, "names": names, "angles": angles, "factors": factors, "second": second}
        | {"parameters": parameters, **first, "other_formulas": others, "similarity": similarity}
        | {"actions": actions, **write_atlas(model.atlas), "diagnostics": diagnostics}
    )


def read(record: Entry) -> tuple[Any, ...]:
    """The arguments of `write`, in order."""
    version = record.fields("version", optional=record.members())["version"]
    if version.natural() != _VERSION:
        raise version.wrong(str(_VERSION))
    parts = record.fields(*_KEYS, optional=(*_LATER_KEYS, *ATLAS_KEYS))
    names = parts["names"].texts(_MOST_ITEMS)
    degrees, size = len(names) // 2, len(names)
    parts["names"].build(checked_names, names, size)
    require(record, size == 2 * degrees > 0, "positions and momenta that do not match")
    angles = parts["angles"].typed(tuple[int, ...])
    require(record, all(angle < degrees for angle in angles), "an angle that is not one of the positions")
    factors, second = parts["factors"].array(size), parts["second"].number()
    actions = parts["actions"].array(-1, degrees)
    require(record, min(*factors, second) > 0, "a scale that is not positive")
    require(record, len(actions) > 0, "no orbits")

    parameters = tuple(map(_parameter, parts["parameters"].each(_MOST_ITEMS)))
    parts["parameters"].build(require_distinct, [parameter.name for parameter in parameters])
    parts["parameters"].build(UnitConstraint, parameters)
    listed = parts["other_formulas"].each(_MOST_ITEMS) if "other_formulas" in parts else []
    others = [each.fields(*_FORMULA_KEYS) for each in listed]
    formulas = tuple(_formula(each, parameters, degrees) for each in (parts, *others))
    values = np.array([parameter.value for parameter in parameters])
    if "similarity" in parts:
        similarity, rate_error, chosen = _similarity(parts["similarity"], parameters, degrees)
    else:
        positions = [() if column in angles else LENGTH for column in range(degrees)]
        similarity, rate_error, chosen = Similarity.of(parameters, values[None], positions), 0.0, False
    _, action, time = record.build(similarity.scales, values, degrees)
    reference = record.build(formulas[0].at, similarity.reference, 1 / action, time / action)
    atlas = read_atlas(record, parts, angles, actions, reference)
    require(record, len(atlas.coverages) == len(formulas), "charts and formulas that do not match")
    require(record, len(atlas.core.groups) in (0, len(similarity.groups(values))), "groups that do not match")
    model = ScaledModel(atlas, similarity, formulas, rate_error, chosen)
    return names, angles, factors, second, model, actions, parts["diagnostics"].typed(BuSyNetDiagnostics)


def _formula_record(formula: Formula) -> dict[str, Any]:
    texts = [expression_text(term) for term in formula.terms], expression_text(formula.scale)
    values = *texts, formula.outer.as_integer_ratio(), formula.coefficients, formula.standard_errors
    return dict(zip(_FORMULA_KEYS, values, strict=True))


def _similarity(entry: Entry, parameters: tuple[Parameter, ...], degrees: int) -> tuple[Similarity, float, bool]:
    runs, powers, rate_error, chosen = entry.fields("runs", "powers", "blur", "chosen").values()
    values = runs.array(-1, len(parameters))
    require(
        runs,
        len(values) and (np.sign(values) == np.sign([p.value for p in parameters])).all(),
        "no run, or a wrong sign",
    )
    reference = tuple(p._replace(value=value) for p, value in zip(parameters, values[0].tolist(), strict=True))
    exponents = None if powers.value is None else powers.array(degrees + 2, len(parameters))
    require(powers, exponents is None or np.abs(exponents).max() <= _LARGEST_WHOLE, "an exponent that is too large")
    return Similarity(reference, values, exponents), rate_error.size(), chosen.flag()


def _formula(parts: Mapping[str, Entry], parameters: tuple[Parameter, ...], degrees: int) -> Formula:
    constants = [parameter.name for parameter in parameters]
    known = [*constants, *(symbol.name for symbol in action_symbols(degrees))]
    terms = tuple(term.build(parse_expression, term.text(), known) for term in parts["terms"].each(_MOST_ITEMS))
    require(parts["terms"], len(terms) > 0, "no terms")
    coefficients, errors = (parts[key].array(len(terms)) for key in ("coefficients", "standard_errors"))
    require(parts["standard_errors"], errors.min() >= 0, "a negative one")
    scale = parts["scale"].build(parse_expression, parts["scale"].text(), constants)
    return Formula(parameters, terms, coefficients, errors, scale, _fraction(parts["outer"]))


def _parameter(entry: Entry) -> Parameter:
    name, value, unit, powers = entry.fields("name", "value", "unit", "dimensions").values()
    name.build(require_free_name, name.build(checked_name, name.text()))
    require(entry, value.number() != 0 and len(powers.members()) <= 12, "the value 0, or too many dimensions")
    dimensions = tuple((base, _fraction(power)) for base, power in powers.members().items())
    return Parameter(name.value, value.number(), unit.text(), dimensions)


def _fraction(entry: Entry) -> Fraction:
    numerator, denominator = entry.array(2)
    require(entry, 0 < abs(numerator) <= _LARGEST_WHOLE >= denominator > 0, "an exponent that is zero or too large")
    return entry.build(Fraction, *entry.value)
