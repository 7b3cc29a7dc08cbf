"""A sparse model's coefficients, and its error beside that of its neighbours."""

from typing import TYPE_CHECKING, Any

import numpy as np

from geomsindy.busynet import BuSyNetResult
from geomsindy.methods.report import constant_rows
from geomsindy.methods.result import Result
from geomsindy.plotting.axes import LITERAL, single_axes
from geomsindy.symbolic.printing import format_number, format_term

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Standard errors in a 95% interval.
_INTERVAL = 1.96
# Beyond this ratio, the smallest coefficient would look like zero on a linear axis.
_WIDEST_LINEAR = 100
# A row takes a quarter of an inch, and more than this many fit no page.
_MOST_ROWS = 400


def plot_coefficients(result: Result | BuSyNetResult, *, ax: Any = None) -> "Axes":
    """Draw each nonzero coefficient and each constant with its 95% interval, and write its value beside it.

    Coefficients that differ by over a factor of 100 are drawn by magnitude, on a logarithmic axis.

    Parameters
    ----------
    result
        What `identify` found, with at most 400 nonzero terms.
    ax
        The axes to draw on. By default, those of a new figure.
    """
    if not isinstance(result, Result | BuSyNetResult):
        raise TypeError(f"This plot takes a result of identify, not a {type(result).__name__}.")
    groups = [
        (
            [f"{line.label}:  {format_term(term, line.names)}" for term in line.terms],
            line.coefficients,
            line.standard_errors,
        )
        for line in result.sums
        if line.terms
    ]
    if isinstance(result, Result) and (constants := constant_rows(result.constants, result.constant_errors)):
        groups.append(([c.label for c in constants], [c.value for c in constants], [c.error for c in constants]))
    sizes = np.abs([value for _, values, _ in groups for value in values])
    if len(sizes) > _MOST_ROWS:
        raise ValueError(f"The result has {len(sizes):,} terms, over the {_MOST_ROWS} that fit. Use result.to_frame().")
    axes = single_axes(ax, (6.0, 1.2 + 0.26 * len(sizes)))
    logarithmic = bool(len(sizes)) and sizes.max() > _WIDEST_LINEAR * sizes.min() > 0
    labels: list[str] = []
    for number, (names, estimates, standard_errors) in enumerate(groups):
        rows, labels = len(labels) + np.arange(len(names)), labels + names
        values, errors = np.array(estimates), _INTERVAL * np.array(standard_errors)
        bars = np.where(np.isfinite(errors), errors, np.nan)
        axes.errorbar(
            abs(values) if logarithmic else values, rows, xerr=bars, fmt="o", ms=4, capsize=3, color=f"C{number}"
        )
        for row, value, error in zip(rows.tolist(), values, errors, strict=True):
            note = format_number(value) + (f" ± {error:.2g}" if error else "")
            axes.text(1.02, row, note, transform=axes.get_yaxis_transform(), va="center", fontsize="small")
    if logarithmic:
        axes.set_xscale("log")
    else:
        axes.axvline(0, color="black", lw=0.5)
    axes.set_yticks(range(len(labels)), labels, **LITERAL)
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    axes.set_xlabel(f"{'magnitude of the ' * int(logarithmic)}coefficient, with its 95% interval")
    axes.grid(axis="y", color="0.92")
    return axes


def plot_alternatives(result: Result, *, ax: Any = None) -> "Axes":
    """Draw the error against the number of terms, for the result and each of ``result.alternatives``.

    A clear choice is a corner: fewer terms fit much worse, and more fit no better.

    Parameters
    ----------
    result
        What `SINDy` or `HamiltonianSINDy` found.
    ax
        The axes to draw on. By default, those of a new figure.
    """
    if not isinstance(result, Result):
        raise TypeError(f"This plot takes a result of SINDy or HamiltonianSINDy, not a {type(result).__name__}.")
    axes = single_axes(ax, (5.0, 3.4))
    counts, errors = np.transpose(sorted((model.nterms, model.error) for model in (result, *result.alternatives)))
    axes.plot(counts, errors, "o-", ms=5, lw=1, label="best of each size")
    axes.plot(result.nterms, result.error, "o", ms=12, mfc="none", color="C3", label="chosen")
    if errors.min() > 0 and errors.max() > 3 * errors.min():
        axes.set_yscale("log")
    axes.set_xticks(np.unique(counts))
    axes.margins(0.08)
    axes.set(xlabel="number of terms", ylabel="residual, as a share of the data")
    axes.legend(frameon=False)
    return axes
