"""The records of older formats, as those of the present one."""

from typing import Any

from geomsindy.entries import Entry

_TABLES = {"SINDy": ("terms",), "HamiltonianSINDy": ("terms", "force_terms")}


def from_format_1(kind: Entry, record: Entry) -> Entry:
    """Format 1 had no constants, outputs, starts, holds or correlations, and did not list the lines of a model."""
    if kind.text() == "BuSyNet":
        return record
    if kind.value not in _TABLES:
        raise kind.wrong(f"one of {[*_TABLES, 'BuSyNet']}")
    fields = record.fields("names", "input_names", "fit", *_TABLES[kind.value], "method", "alternatives")
    names = fields["names"].texts()
    lines = [[["rate", name] for name in names]]
    if kind.value == "HamiltonianSINDy":
        lines = [[["energy", "H"]], [["force", name] for name in names[len(names) // 2 :]]]
    added = {"constant_names": [], "other_names": [], "lines": lines, "outputs": {}, "holds": {}, "extras": {}}
    fits = {"fit": _fit(fields["fit"]), "alternatives": list(map(_fit, fields["alternatives"].each()))}
    return record._replace(value=record.value | added | fits)


def _fit(fit: Entry) -> dict[str, Any]:
    diagnostics = fit.fields("coefficients", "diagnostics", optional=["forces"])["diagnostics"]
    diagnostics.members()
    report = diagnostics.value | {"model_error": 0.0, "horizon": None}
    return fit.value | {"constants": {}, "starts": {}, "correlations": None, "diagnostics": report}
