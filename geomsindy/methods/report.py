"""A sparse model as text, as LaTeX and as a table."""

import textwrap
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from sympy import Expr, Symbol

from geomsindy.arrays import Floats
from geomsindy.console import printable
from geomsindy.fitting.outcome import Diagnostics
from geomsindy.symbolic.latex_names import latex_prose
from geomsindy.symbolic.printing import format_number, format_sum, format_term, latex_name, latex_sum

if TYPE_CHECKING:
    import pandas

Kind = Literal["rate", "energy", "force"]
_TEXT_WIDTH = 110
# Mathematics is not wrapped, and must fit a notebook's cell.
_NOTEBOOK_WIDTH = 90


class Sum(NamedTuple):
    """One line of a model: the rate of the variable `name`, the energy, or the force on the momentum `name`.

    The factors of a term are written in the order of `names`.
    """

    kind: Kind
    name: str
    terms: list[Expr]
    coefficients: list[float]
    standard_errors: list[float]
    names: Sequence[str]

    @classmethod
    def of(
        cls,
        kind: Kind,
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
        name = format_term(Symbol(self.name))
        return {"rate": f"{name}'", "energy": "H", "force": f"force on {name}"}[self.kind]


def text(sums: Sequence[Sum], diagnostics: Diagnostics) -> str:
    """The equations, a table of the coefficients, the quality of the fit, and any doubts."""
    lines = [f"{line.label} = {format_sum(line.coefficients, line.terms, line.names)}" for line in sums]
    rows = [
        (line.label, format_term(term, line.names), format_number(value), f"± {error:.1e}" if error else "")
        for line in sums
        for term, value, error in zip(line.terms, line.coefficients, line.standard_errors, strict=True)
    ]
    if rows:
        table = [("", "term", "coefficient", "standard error"), *rows]
        a, b, c, _ = (max(map(_width, column)) for column in zip(*table, strict=True))
        lines += ["", *(f"{_padded(w, a)}  {_padded(x, b)}  {y:>{c}}  {z}".rstrip() for w, x, y, z in table)]
    return printable("\n".join([*lines, "", *_wrapped(remarks(diagnostics), _TEXT_WIDTH)]))


def _width(cell: str) -> int:
    """The columns that `cell` takes in a terminal: none for an accent, as in θ̇, and two for a Chinese character."""
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in cell)


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - _width(cell))


def remarks(diagnostics: Diagnostics) -> list[str]:
    """A paragraph on the quality of the fit, and one for each doubt."""
    count, percent = diagnostics.outliers, 100 * diagnostics.error
    outliers = f", {count:,} outlier{'s' * (count > 1)} left out" if count else ""
    share = f"{percent:.0f}" if 10 <= percent < 1e4 else f"{percent:.2g}"
    paragraphs = [f"Residual {share}% on {diagnostics.samples_used:,} samples{outliers}."]
    if units := ", ".join(f"{name} in {unit}" for name, unit in diagnostics.angle_units.items()):
        paragraphs.append(f"Angles are as in the data: {units}.")
    if diagnostics.unidentifiable and not diagnostics.warnings:
        paragraphs.append("Some terms are dependent on this data, so this is the sparsest of several models that fit.")
    return paragraphs + [f"Warning: {doubt}" for doubt in diagnostics.warnings]


def _wrapped(paragraphs: Sequence[str], width: int) -> list[str]:
    return [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, width, break_on_hyphens=False)]


def notebook(formula: str, paragraphs: Sequence[str]) -> str:
    """What a notebook shows: a LaTeX `formula`, above `paragraphs` of plain text."""
    prose = (rf"{{\small {latex_prose(line)}}}" for line in _wrapped(paragraphs, _NOTEBOOK_WIDTH))
    rows = " \\\\\n".join([rf"\displaystyle {formula}", *prose])
    return f"$\\displaystyle \\begin{{array}}{{l}}\n{rows}\n\\end{{array}}$"


def latex(sums: Sequence[Sum]) -> str:
    """The equations, aligned."""
    sides = {"rate": r"\frac{d%s}{dt}", "force": "F_{%s}", "energy": "%s"}
    lines = [
        (sides[line.kind] % f"{{{latex_name(line.name)}}}", latex_sum(line.coefficients, line.terms, line.names))
        for line in sums
    ]
    if len(lines) == 1:
        return " = ".join(lines[0])
    return "\\begin{aligned}\n" + " \\\\\n".join(" &= ".join(line) for line in lines) + "\n\\end{aligned}"


def frame(sums: Sequence[Sum]) -> "pandas.DataFrame":
    """A row for each term."""
    try:
        import pandas
    except ImportError:
        raise ImportError('to_frame needs pandas. Install it with pip install "geomsindy[frames]".') from None
    rows = [
        (line.name, format_term(term, line.names), value, error)
        for line in sums
        for term, value, error in zip(line.terms, line.coefficients, line.standard_errors, strict=True)
    ]
    return pandas.DataFrame(rows, columns=["equation", "term", "coefficient", "standard_error"])
