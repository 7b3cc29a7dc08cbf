"""The results of `SINDy` and `HamiltonianSINDy` as JSON."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sympy import Expr

from geomsindy.arrays import Floats
from geomsindy.checks import MAX_TERMS
from geomsindy.data.names import checked_names
from geomsindy.fitting.outcome import Diagnostics
from geomsindy.methods.hamiltonian import HamiltonianSINDy
from geomsindy.methods.results import Forces, HamiltonianSINDyResult, SINDyResult, SparseResult
from geomsindy.methods.sindy import SINDy
from geomsindy.storage.entries import Entry, size_record
from geomsindy.storage.recipes import read_recipe, recipe_record
from geomsindy.structures import Variables
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import expression_text

# A file lists only nonzero coefficients, so a small one could otherwise ask for arrays of any size.
MAX_COEFFICIENTS = 10**8
_DIAGNOSTICS = ("converged", "error", "residuals", "noise", "samples_used", "outliers", "unidentifiable", "warnings")


class _Table(NamedTuple):
    """The labels of an array of coefficients: the row of each term's text, and the column of each equation."""

    rows: dict[str, int]
    columns: dict[str, int]

    @classmethod
    def of(cls, texts: Sequence[str], equations: Sequence[str]) -> "_Table":
        rows, columns = ({label: index for index, label in enumerate(labels)} for labels in (texts, equations))
        if len(rows) < len(texts):
            raise ValueError("it lists a term twice")
        return cls(rows, columns)

    def record(self, coefficients: Floats, errors: Floats) -> dict[str, Any]:
        texts, shape = list(self.rows), (len(self.rows), len(self.columns))
        return {
            name: {
                texts[row]: {"value": float(values[row]), "standard_error": size_record(own[row])}
                for row in np.flatnonzero((values != 0) | (own != 0))
            }
            for name, values, own in zip(
                self.columns, coefficients.reshape(shape).T, errors.reshape(shape).T, strict=True
            )
        }

    def read(self, entry: Entry) -> tuple[Floats, Floats]:
        coefficients, errors = np.zeros((2, len(self.rows), len(self.columns)))
        equations = entry.members(self.columns)
        if missing := self.columns.keys() - equations.keys():
            raise entry.fault(f"lacks {min(missing)!r}")
        for name, equation in equations.items():
            for text, term in equation.members(self.rows).items():
                value, error = term.fields("value", "standard_error").values()
                place = self.rows[text], self.columns[name]
                coefficients[place], errors[place] = value.number(), error.size()
        return coefficients, errors


def sparse_record(result: SparseResult) -> dict[str, Any]:
    """Everything in `result`. Its alternatives, which share its library, are fitted if they have not been."""
    hamiltonian, names = isinstance(result, HamiltonianSINDyResult), result.names
    texts = list(map(expression_text, result.terms))
    force_texts = list(map(expression_text, result.forces.terms)) if isinstance(result, HamiltonianSINDyResult) else []
    table, forces = _tables(hamiltonian, names, texts, force_texts)

    def fit(model: SparseResult) -> dict[str, Any]:
        record = {"coefficients": table.record(model.coefficients, model.standard_errors)}
        if isinstance(model, HamiltonianSINDyResult):
            record["forces"] = forces.record(model.forces.coefficients, model.forces.standard_errors)
        return record | {"diagnostics": _diagnostics_record(model.diagnostics)}

    return {
        "names": names,
        "input_names": result.input_names,
        "fit": fit(result),
        "terms": texts,
        **({"force_terms": force_texts} if hamiltonian else {}),
        "method": recipe_record(result.method, _variables(names, result.input_names)),
        "alternatives": list(map(fit, result.alternatives)),
    }


def read_sparse(entry: Entry, hamiltonian: bool) -> SparseResult:
    """The inverse of `sparse_record`. Terms are slow to parse, so they come after every other check."""
    keys = ("names", "input_names", "fit", "terms", "method", "alternatives", *["force_terms"] * hamiltonian)
    fields = entry.fields(*keys)
    fields.setdefault("force_terms", Entry([]))
    names, input_names = fields["names"].texts(), fields["input_names"].texts()
    fields["names"].build(checked_names, names + input_names, len(names + input_names))
    if not names or (hamiltonian and len(names) % 2):
        raise fields["names"].wrong("positions and as many momenta" if hamiltonian else "at least one name")
    texts, force_texts = (fields[key].texts(MAX_TERMS) for key in ("terms", "force_terms"))
    table, forces = _tables(hamiltonian, names, texts, force_texts)
    entries = [fields["fit"], *fields["alternatives"].each()]
    size = len(entries) * sum(len(each.rows) * len(each.columns) for each in (table, forces))
    if size > MAX_COEFFICIENTS:
        raise entry.fault(f"has {size:,} coefficients, zeros included, over the limit of {MAX_COEFFICIENTS:,}")

    def read_fit(fit: Entry) -> tuple[Any, Any, Diagnostics]:
        parts = fit.fields("coefficients", "diagnostics", *["forces"] * hamiltonian)
        own_forces = forces.read(parts["forces"]) if hamiltonian else None
        return table.read(parts["coefficients"]), own_forces, _read_diagnostics(parts["diagnostics"], names)

    chosen, *others = map(read_fit, entries)
    method, method_kind = read_recipe(fields["method"]), HamiltonianSINDy if hamiltonian else SINDy
    if not isinstance(method, method_kind):
        raise fields["method"].wrong(f"a {method_kind.__name__}")
    variables = _variables(names, input_names)
    terms, force_terms = (_read_terms(fields[key], variables) for key in ("terms", "force_terms"))

    def result(arrays: Any, own_forces: Any, diagnostics: Diagnostics, alternatives: Any = ()) -> SparseResult:
        if not hamiltonian:
            return SINDyResult(method, names, input_names, terms, arrays[0], arrays[1], diagnostics, alternatives)
        arguments = (method, names, input_names, terms, *(array[:, 0] for array in arrays), diagnostics, alternatives)
        return HamiltonianSINDyResult(*arguments, forces=Forces(tuple(force_terms), *own_forces))

    return result(*chosen, [result(*other) for other in others])


def _tables(
    hamiltonian: bool, names: tuple[str, ...], texts: Sequence[str], force_texts: Sequence[str]
) -> tuple[_Table, _Table]:
    return _Table.of(texts, ["H"] if hamiltonian else names), _Table.of(force_texts, names[len(names) // 2 :])


def _read_terms(entry: Entry, variables: Variables) -> list[Expr]:
    known = variables.names + variables.extra_names
    return [item.build(parse_expression, item.text(), known) for item in entry.each()]


def _variables(names: tuple[str, ...], input_names: tuple[str, ...]) -> Variables:
    return Variables(names, input_names + ("t",) * ("t" not in names + input_names))


def _diagnostics_record(diagnostics: Diagnostics) -> dict[str, Any]:
    return {
        "converged": bool(diagnostics.converged),
        "error": size_record(diagnostics.error),
        "residuals": {name: size_record(size) for name, size in diagnostics.residuals.items()},
        "noise": {name: size_record(size) for name, size in diagnostics.noise.items()},
        "samples_used": int(diagnostics.samples_used),
        "outliers": int(diagnostics.outliers),
        "unidentifiable": diagnostics.unidentifiable,
        "warnings": diagnostics.warnings,
    }


def _read_diagnostics(entry: Entry, names: tuple[str, ...]) -> Diagnostics:
    fields, known = entry.fields(*_DIAGNOSTICS), dict.fromkeys(names)
    return Diagnostics(
        converged=fields["converged"].flag(),
        error=fields["error"].size(),
        residuals={name: size.size() for name, size in fields["residuals"].members(known).items()},
        noise={name: size.size() for name, size in fields["noise"].members(known).items()},
        samples_used=fields["samples_used"].natural(),
        outliers=fields["outliers"].natural(),
        unidentifiable=tuple(group.texts() for group in fields["unidentifiable"].each()),
        warnings=fields["warnings"].texts(),
    )
