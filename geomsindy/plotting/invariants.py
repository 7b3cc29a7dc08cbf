"""How well a solution keeps an invariant."""

from typing import TYPE_CHECKING, Any

import numpy as np

from geomsindy.models import Solution, compute_invariant_error
from geomsindy.plotting.axes import LITERAL, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# An error that oscillates faster than this many points can show is drawn as its envelope.
_MOST_POINTS = 500


def plot_invariant_error(
    solution: Solution, invariant: Any = None, *, relative: bool = True, label: str | None = None, ax: Any = None
) -> "Axes":
    """Draw the size of an invariant's error over time, on a logarithmic axis, with a line for each start.

    A long run is cut into 500 stretches, and the largest error of each is drawn.

    Parameters
    ----------
    solution, invariant, relative
        As for `compute_invariant_error`. The invariant is the model's Hamiltonian by default.
    label
        An entry for the legend, to compare several solutions on the same axes.
    ax
        The axes to draw on. By default, those of a new figure.
    """
    errors = np.abs(np.atleast_2d(compute_invariant_error(solution, invariant, relative=relative)[1]))
    axes = single_axes(ax, (6.0, 3.4))
    firsts = np.unique(np.linspace(1, len(solution.t), _MOST_POINTS, endpoint=False).astype(int))
    times, peaks = solution.t[np.append(firsts[1:] - 1, -1)], np.maximum.reduceat(errors, firsts, axis=1)
    (line,) = axes.plot(times, peaks[0], lw=1, label=label)
    axes.plot(times, peaks[1:].T, lw=1, color=line.get_color())
    if (peaks > 0).any():
        axes.set_yscale("log", nonpositive="mask")
    kept = "H" if invariant is None else "the invariant"
    axes.set(xlabel="time", ylabel=f"{'relative' if relative else 'absolute'} error in {kept}")
    if label is not None:
        for text in axes.legend(frameon=False).get_texts():
            text.set(**LITERAL)
    return axes
