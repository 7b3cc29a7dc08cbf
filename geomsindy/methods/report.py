"""A result as text, as LaTeX and as a table."""

import math
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sympy import Expr, Symbol

from geomsindy.arrays import Floats, frame_of
from geomsindy.console import printable
from geomsindy.fitting.doubts import listed, percent
from geomsindy.fitting.outcome import Diagnostics
from geomsindy.structures import Line
from geomsindy.symbolic.latex_names import latex_name, latex_prose
from geomsindy.symbolic.printing import (
    format_expression,
    format_number,
    format_sum,
    format_term,
    latex_expression,
    latex_sum,
)

if TYPE_CHECKING:
    import pandas

# For each kind of line, its left-hand side as text and as LaTeX.
SIDES = {
    "rate": ("%s'", r"\frac{d%s}{dt}"),
    "field": ("%s_t", r"\frac{\partial %s}{\partial t}"),
    "next": ("next %s", r"{%s}_{\mathrm{next}}"),
    "force": ("force on %s", "F_{%s}"),
    "energy": ("%s", "%s"),
    "invariant": ("%s", "%s"),
    "output": ("%s", "%s"),
}
_TEXT_WIDTH = 110
# Mathematics is not wrapped, and must fit a notebook's cell.
_NOTEBOOK_WIDTH = 90
_MOST_RUNS = 8


class Sum(NamedTuple):
    """One line of a model, of a kind in `SIDES`. The factors of a term are written in the order of `names`."""

    kind: str
    name: str
    terms: list[Expr]
    coefficients: list[float]
    standard_errors: list[float]
    names: Sequence[str]

    @classmethod
    def of(
        cls,
        kind: str,
        name: str,
        terms: Sequence[Expr],
        coefficients: Floats,
        errors: Floats,
        names: Sequence[str] = (),
    ) -> "Sum":
        """The line with only its nonzero terms."""
        kept = np.flatnonzero(coefficients)
        chosen = [terms[i] for i in kept.tolist()]
        return cls(kind, name, chosen, coefficients[kept].tolist(), errors[kept].tolist(), names)

    @property
    def label(self) -> str:
        """The left-hand side as text."""
        return label_of(self)

    def text(self) -> str:
        """The right-hand side."""
        return format_sum(self.coefficients, self.terms, self.names)

    def latex(self) -> str:
        """The right-hand side in LaTeX."""
        return latex_sum(self.coefficients, self.terms, self.names)


class Formula(NamedTuple):
    """A line that was written down, and has no coefficients of its own."""

    kind: str
    name: str
    side: Expr
    names: Sequence[str]

    def text(self) -> str:
        """The right-hand side."""
        return format_expression(self.side, self.names)

    def latex(self) -> str:
        """The right-hand side in LaTeX."""
        return latex_expression(self.side, self.names)


class Constant(NamedTuple):
    """The value of a constant, in one `run` or in all."""

    name: str
    run: int | None
    value: float
    error: float

    @property
    def label(self) -> str:
        """Its name as text, as in ``k`` or ``k[2]``."""
        return _name(self.name) + ("" if self.run is None else f"[{self.run}]")


def constant_rows(values: Mapping[str, Any], errors: Mapping[str, Any]) -> list[Constant]:
    """A row for each number in `values`."""
    return [
        Constant(name, run if np.ndim(value) else None, *pair)
        for name, value in values.items()
        for run, pair in enumerate(zip(np.ravel(value).tolist(), np.ravel(errors[name]).tolist(), strict=True))
    ]


def text(
    lines: Sequence[Sum | Formula], sums: Sequence[Sum], constants: Sequence[Constant], paragraphs: Sequence[str]
) -> str:
    """The equations, tables of the coefficients and of the constants, and `paragraphs` of remarks."""
    terms = [
        ((line.label, format_term(term, line.names)), value, error)
        for line in sums
        for term, value, error in zip(line.terms, line.coefficients, line.standard_errors, strict=True)
    ]
    parts = [
        [f"{label_of(line)} = {line.text()}" for line in lines],
        _table(("", "term", "coefficient"), terms),
        _table(("constant", "value"), [((each.label,), each.value, each.error) for each in constants]),
        _wrapped(paragraphs, _TEXT_WIDTH),
    ]
    return printable("\n\n".join("\n".join(part) for part in parts if part))


def _table(header: tuple[str, ...], rows: Sequence[tuple[tuple[str, ...], float, float]]) -> list[str]:
    cells = [(*labels, format_number(value), f"± {error:.1e}" if error else "") for labels, value, error in rows]
    table = [(*header, "standard error"), *cells] if cells else []
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([*map(_padded, labels, widths), value.rjust(widths[-2]), error]).rstrip()
        for *labels, value, error in table
    ]


def _name(name: str) -> str:
    return format_term(Symbol(name))


def label_of(line: Sum | Formula | Line) -> str:
    """The left-hand side of a line as text."""
    return SIDES[line.kind][0] % _name(line.name)


def _width(cell: str) -> int:
    """The columns that `cell` takes in a terminal: none for an accent, as in θ̇, and two for a Chinese character."""
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in cell)


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - _width(cell))


def remarks(diagnostics: Diagnostics) -> list[str]:
    """Two paragraphs on the quality of the fit, and one for each doubt."""
    count, levels = diagnostics.outliers, diagnostics.noise
    outliers = f", {count:,} outlier{'s' * (count > 1)} left out" if count else ""
    noise = listed([f"{_name(name)} {level:.2g}" for name, level in levels.items() if not math.isnan(level)])
    missed = f"{percent(diagnostics.model_error)} of the rates" if diagnostics.model_error else "none found"
    horizon = "" if diagnostics.horizon is None else f" Horizon: {diagnostics.horizon:.4g}."
    paragraphs = [
        f"Residual {percent(diagnostics.error)} on {diagnostics.samples_used:,} samples{outliers}.",
        f"Noise: {noise or 'unknown'}. Model error: {missed}.{horizon}",
    ]
    if units := ", ".join(f"{name} in {unit}" for name, unit in diagnostics.angle_units.items()):
        paragraphs.append(f"Angles are as in the data: {units}.")
    if diagnostics.unidentifiable and not diagnostics.warnings:
        paragraphs.append("Some terms are dependent on this data, so this is the sparsest of several models that fit.")
    return paragraphs + [f"Warning: {doubt}" for doubt in diagnostics.warnings]


def start_remarks(starts: Mapping[str, Floats]) -> list[str]:
    """A paragraph for the start of each of the first few runs."""
    runs = list(zip(*starts.values(), strict=True))
    return [
        f"Start{f' of run {run}' * (len(runs) > 1)}: "
        + listed([f"{_name(name)} {format_number(value)}" for name, value in zip(starts, state, strict=True)])
        + "."
        for run, state in enumerate(runs[:_MOST_RUNS])
    ]


def _wrapped(paragraphs: Sequence[str], width: int) -> list[str]:
    return [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, width, break_on_hyphens=False)]


def notebook(formula: str, paragraphs: Sequence[str]) -> str:
    """What a notebook shows: a LaTeX `formula`, above `paragraphs` of plain text."""
    prose = (rf"{{\small {latex_prose(line)}}}" for line in _wrapped(paragraphs, _NOTEBOOK_WIDTH))
    rows = " \\\\\n".join([rf"\displaystyle {formula}", *prose])
    return f"$\\displaystyle \\begin{{array}}{{l}}\n{rows}\n\\end{{array}}$"


def latex(lines: Sequence[Sum | Formula], constants: Sequence[Constant] = ()) -> str:
    """The equations and then the constants, aligned."""
    rows = [(SIDES[line.kind][1] % f"{{{latex_name(line.name)}}}", line.latex()) for line in lines]
    for name, run, value, error in constants:
        spread = rf" \pm {_latex_number(error, 2)}" if error else ""
        rows.append((f"{{{latex_name(name)}}}" + ("" if run is None else f"[{run}]"), _latex_number(value, 4) + spread))
    if len(rows) == 1:
        return " = ".join(rows[0])
    return "\\begin{aligned}\n" + " \\\\\n".join(" &= ".join(row) for row in rows) + "\n\\end{aligned}"


def _latex_number(value: float, digits: int) -> str:
    if not math.isfinite(value):
        return rf"\mathrm{{{value}}}"
    mantissa, _, exponent = f"{value:#.{digits}g}".partition("e")
    return mantissa.rstrip(".") + (rf" \times 10^{{{int(exponent)}}}" if exponent else "")


def frame(sums: Sequence[Sum], constants: Sequence[Constant] = ()) -> "pandas.DataFrame":
    """A row for each term, and then for each constant."""
    rows = [
        (line.name, format_term(term, line.names), value, error)
        for line in sums
        for term, value, error in zip(line.terms, line.coefficients, line.standard_errors, strict=True)
    ]
    rows += [("constant", each.label, each.value, each.error) for each in constants]
    numbers = {"coefficient": float, "standard_error": float}
    return frame_of(rows, columns=["equation", "term", *numbers]).astype(numbers)
