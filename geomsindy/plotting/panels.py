"""Plots with two axes for each variable: side by side in a grid, or all variables in one axes above a strip."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from geomsindy.plotting.axes import LITERAL, axes_grid, legend_above, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Panel(NamedTuple):
    """Where one variable goes. `colour` is None if the axes are its own, and then each run has a colour."""

    column: int
    main: "Axes"
    side: "Axes"
    colour: str | None


def make_panels(ax: Any, columns: Sequence[int], share: bool, strips: int = 0) -> tuple[Any, list[Panel]]:
    """The axes for the caller to return, and a panel for each of `columns`. A new figure ends in so many `strips`."""
    if ax is None or np.ndim(ax):
        heights = [1.7] * len(columns) + [0.8] * (strips if ax is None else 0)
        layout = {"sharex": "col" if share else False, "width_ratios": (3, 2), "height_ratios": heights}
        grid = axes_grid(ax, (len(heights), 2), (9.0, 1.0 + sum(heights)), **layout)
        for spare in grid[len(columns) :, 1]:
            spare.remove()
            grid[len(columns) - 1, 1].tick_params(labelbottom=True)
        grid = grid[: len(columns)]
        return grid, [Panel(column, row[0], row[1], None) for column, row in zip(columns, grid, strict=True)]
    ax = single_axes(ax)
    if (place := ax.get_subplotspec()) is None:
        strip = ax.inset_axes((0, -0.4, 1, 0.35), sharex=ax)
    else:
        above, below = place.subgridspec(2, 1, height_ratios=(3, 1), hspace=0.08)
        ax.set_subplotspec(above)
        strip = ax.figure.add_subplot(below, sharex=ax)
    ax.tick_params(labelbottom=False)
    return ax, [Panel(column, ax, strip, f"C{i}" if len(columns) > 1 else None) for i, column in enumerate(columns)]


def label_panels(
    panels: list[Panel], labels: list[str], side: str, along: str, legend: dict[str, Any], notes: list[str]
) -> None:
    """Name each variable, the `side` axes, and what runs `along` them, with `notes` on what is left out."""
    from matplotlib.patches import Patch

    first, last = panels[0], panels[-1]
    for label, panel in zip(labels, panels, strict=True):
        if panel.colour:
            legend = legend | {f" {label}": Patch(color=panel.colour)}  # The space sets apart a variable named "data".
        else:
            panel.main.set_ylabel(label, **LITERAL)
    if first.side.get_position().y1 < first.main.get_position().y0:
        first.side.set_ylabel(side)
    else:
        first.side.set_title(side, fontsize="medium")
        last.main.set_xlabel(along, **LITERAL)
    last.side.set_xlabel(along + "".join(f" ({note})" for note in notes), **LITERAL)
    if legend:
        legend_above(first.main, legend)
