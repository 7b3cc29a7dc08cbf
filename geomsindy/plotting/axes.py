"""What the plots share: their axes, and labels that stay text."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sympy import Symbol

from geomsindy.symbolic.printing import format_term

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# For every text that holds a user's names, which Matplotlib would otherwise typeset between two dollar signs.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
# Beyond this many markers, a PDF or SVG holds them as a picture.
_MOST_VECTOR_MARKERS = 5000
# A legend that is wider than its axes would squeeze them.
_LEGEND_ENTRY_INCHES = 0.9


def axes_grid(ax: Any, shape: tuple[int, ...], size: tuple[float, float], **options: Any) -> Any:
    """The array of axes `ax` in `shape`, or those of a new figure of `size` inches if it is None."""
    try:
        from matplotlib.axes import Axes
    except ImportError:
        raise ImportError('Plots need Matplotlib. Install it with pip install "geomsindy[plot]".') from None
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(*shape, figsize=size, layout="constrained", **options)[1]
    grid = np.asarray(ax, dtype=object)
    if not all(isinstance(each, Axes) for each in grid.flat):
        raise TypeError(f"ax must hold Matplotlib axes, such as those of plt.subplots(), not {ax!r:.80}.")
    if grid.size != np.prod(shape):
        needed = f"axes of shape {shape}" if shape else "a single Axes"
        raise ValueError(f"ax has shape {grid.shape}, but this plot needs {needed}. Leave ax out for a new figure.")
    return grid.reshape(shape)


def single_axes(ax: Any, size: tuple[float, float] = (6.0, 4.0)) -> "Axes":
    """`ax`, or the axes of a new figure."""
    return axes_grid(ax, (), size).item()


def name_label(name: str) -> str:
    """A variable's name, as results print it."""
    return format_term(Symbol(name))


def dots(ax: "Axes", x: Any, y: Any, colour: Any, alpha: float = 0.45) -> Any:
    """Draw measurements, and return their artist."""
    size = 2.5 if np.size(x) > 20 else 3.5
    rasterized = np.size(x) > _MOST_VECTOR_MARKERS
    return ax.plot(x, y, "o", ms=size, mew=0, color=colour, alpha=alpha, rasterized=rasterized)[0]


def legend_above(ax: "Axes", entries: dict[str, Any]) -> None:
    """Put the artists' labels above `ax`, where they hide no data."""
    columns = max(1, int(ax.bbox.width / ax.figure.dpi / _LEGEND_ENTRY_INCHES))
    placing: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": columns, "borderaxespad": 0}
    # Labels are set afterwards, since Matplotlib may drop one that starts with an underscore.
    legend = ax.legend(
        list(entries.values()), [""] * len(entries), frameon=False, fontsize="small", columnspacing=1, **placing
    )
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **LITERAL)
