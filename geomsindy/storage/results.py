"""Any `Result` as JSON."""

from typing import Any

import numpy as np
from sympy import Expr

from geomsindy.checks import MAX_TERMS
from geomsindy.data.names import checked_names
from geomsindy.entries import Entry, plain
from geomsindy.fitting.outcome import Diagnostics
from geomsindy.integrators.drives import Hold
from geomsindy.methods.fields import FieldResult
from geomsindy.methods.report import SIDES
from geomsindy.methods.result import Result
from geomsindy.storage.coefficients import (
    Labels,
    constants_record,
    correlations_record,
    read_constants,
    read_correlations,
)
from geomsindy.storage.recipes import read_recipe, recipe_record
from geomsindy.structures import Line, Table, Variables
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import expression_text

# A file lists only nonzero coefficients, so a small one could otherwise ask for arrays of any size.
MAX_COEFFICIENTS = 10**8
# The keys of each table's terms, and of its coefficients within a fit.
TABLE_KEYS = (("terms", "coefficients"), ("force_terms", "forces"))
_KEYS = ("names", "input_names", "constant_names", "other_names", "lines", "outputs", "holds", "extras", "method")
_FIT_KEYS = ("constants", "starts", "correlations", "diagnostics")
# Without one of these a doubt would be lost, so no default stands in for it.
_DOUBTS = ("outliers", "unidentifiable", "warnings", "model_error", "horizon")


def result_record(result: Result, correlated: int) -> dict[str, Any]:
    """Everything in `result`, but the correlations of only so many fits: its own, then its alternatives'."""
    texts = [list(map(expression_text, table.terms)) for table in result.tables]
    labels = [
        Labels.of(own, [line.name for line in table.lines]) for own, table in zip(texts, result.tables, strict=True)
    ]

    def fit(number: int, model: Result) -> dict[str, Any]:
        blocks, tables = model.correlations if number < correlated else None, zip(TABLE_KEYS, labels, strict=False)
        return {key: own.record(model.arrays[i], model.errors[i]) for i, ((_, key), own) in enumerate(tables)} | {
            "constants": constants_record(model.constants, model.constant_errors),
            "starts": plain(model.starts),
            "correlations": None if blocks is None else correlations_record(blocks),
            "diagnostics": plain(model.diagnostics),
        }

    variables = _variables(result.names, result.input_names, tuple(result.constants))
    used = set().union(*(term.free_symbols for table in result.tables for term in table.terms))
    chosen, *others = (fit(*each) for each in enumerate([result, *result.alternatives]))
    return {
        "names": result.names,
        "input_names": result.input_names,
        "constant_names": list(result.constants),
        "other_names": sorted({symbol.name for symbol in used} - set(variables.all_names)),
        "lines": [table.lines for table in result.tables],
        "outputs": {name: expression_text(output) for name, output in result.symbolic_outputs.items()},
        "holds": dict(result.holds),
        "extras": {name: recipe_record(value, variables) for name, value in result.extras.items()},
        "fit": chosen,
        **{key: own for (key, _), own in zip(TABLE_KEYS[: len(texts)], texts, strict=True)},
        "method": recipe_record(result.method, getattr(result, "variables", variables)),
        "alternatives": others,
    }


def read_result(entry: Entry, method_class: Any) -> Result:
    """The inverse of `result_record`. Terms are slow to parse, so they come after every other check."""
    keys = TABLE_KEYS[: len(entry.fields("lines", optional=entry.members())["lines"].each(len(TABLE_KEYS)))]
    fields = entry.fields(*_KEYS, "fit", "alternatives", *(key for key, _ in keys))
    names, inputs, constants, others = (fields[key].texts() for key in _KEYS[:4])
    fields["names"].build(checked_names, every := names + inputs + constants + others, len(every))
    if not names:
        raise fields["names"].wrong("at least one name")
    lines = [tuple(map(_read_line, table.each())) for table in fields["lines"].each()]
    texts = [fields[key].texts(MAX_TERMS) for key, _ in keys]
    entries = [fields["fit"], *fields["alternatives"].each()]
    if (size := len(entries) * sum(len(a) * len(b) for a, b in zip(texts, lines, strict=True))) > MAX_COEFFICIENTS:
        raise entry.fault(f"has {size:,} coefficients, zeros included, over the limit of {MAX_COEFFICIENTS:,}")
    kind = FieldResult if "space" in fields["extras"].members() else method_class.result
    required = fields["names"].build(kind.required_lines, names)
    if required is not None and required != list(map(list, lines)):
        raise fields["lines"].wrong(f"those of a {method_class.__name__} result in {list(names)}")
    labels = {
        key: Labels.of(own, [line.name for line in row]) for (_, key), own, row in zip(keys, texts, lines, strict=True)
    }
    outputs = fields["outputs"].members()
    chosen, *alternatives = (_read_fit(each, labels, names, constants, {*names, *outputs}) for each in entries)
    method = read_recipe(fields["method"])
    if not isinstance(method, method_class):
        raise fields["method"].wrong(f"a {method_class.__name__}")

    def parse(item: Entry) -> Expr:
        return item.build(parse_expression, item.text(), known)

    known = _variables(names, inputs, constants).all_names + others
    shared = {
        "method": method,
        "names": names,
        "input_names": inputs,
        "holds": {name: hold.typed(Hold) for name, hold in fields["holds"].members(inputs).items()},
        "extras": {name: read_recipe(value) for name, value in fields["extras"].members().items()},
        "symbolic_outputs": {name: parse(output) for name, output in outputs.items()},
        "tables": tuple(
            Table(tuple(map(parse, fields[key].each())), own) for (key, _), own in zip(keys, lines, strict=True)
        ),
    }
    nearby = [entry.build(kind, **shared, **other) for other in alternatives]
    return entry.build(kind, **shared, **chosen, lazy_alternatives=nearby)


def _read_fit(
    entry: Entry, labels: dict[str, Labels], names: tuple[str, ...], constants: tuple[str, ...], measured: set[str]
) -> dict[str, Any]:
    """The arguments of a `Result` that differ between it and its alternatives."""
    fields = entry.fields(*labels, *_FIT_KEYS)
    pairs = [own.read(fields[key]) for key, own in labels.items()]
    values, errors = read_constants(fields["constants"], constants)
    listed = fields["starts"].fields(*names) if fields["starts"].members() else {}
    starts = {name: np.array([each.real() for each in runs.each()]) for name, runs in listed.items()}
    if len(runs := {len(each) for each in (*values.values(), *starts.values()) if np.ndim(each)}) > 1 or 0 in runs:
        raise entry.fault("has constants or starts for different numbers of runs")
    count = sum(np.count_nonzero(array) for array, _ in pairs) + sum(map(np.size, values.values()))
    blocks, report = fields["correlations"], fields["diagnostics"]
    parts = report.fields(*_DOUBTS, "residuals", "noise", optional=report.members())
    parts["residuals"].members(measured)
    parts["noise"].fields(*parts["residuals"].members())
    return {
        "arrays": tuple(array for array, _ in pairs),
        "errors": tuple(array for _, array in pairs),
        "constants": values,
        "constant_errors": errors,
        "starts": starts,
        "lazy_correlations": None if blocks.value is None else read_correlations(blocks, int(count)),
        "diagnostics": report.typed(Diagnostics),
    }


def _read_line(entry: Entry) -> Line:
    parts = entry.texts()
    if len(parts) != 2 or parts[0] not in SIDES:
        raise entry.wrong(f"one of {list(SIDES)} and a name")
    return Line(*parts)


def _variables(names: tuple[str, ...], inputs: tuple[str, ...], constants: tuple[str, ...]) -> Variables:
    return Variables(names, inputs + ("t",) * ("t" not in names + inputs), constants)
