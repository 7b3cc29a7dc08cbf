"""Poincaré sections."""

from typing import TYPE_CHECKING, Any

import numpy as np

from geomsindy.arrays import finite_array
from geomsindy.models import Model
from geomsindy.plotting.axes import LITERAL, dots, name_label, single_axes
from geomsindy.plotting.selection import chosen_columns, require_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A variable that varies by less than this share of the most varied one is held by the surface.
_HELD = 1e-9


def plot_section(model: Model, section: Any, variables: Any = None, *, ax: Any = None) -> "Axes":
    """Draw the crossings of a Poincaré section, with a colour for each start.

    Parameters
    ----------
    model
        The model that was followed.
    section
        What `poincare_section` returned.
    variables
        Two names or indices. By default, the first position that the surface leaves free and its momentum or
        velocity; in a model without such pairs, the first two free variables.
    ax
        The axes to draw on. By default, those of a new figure.
    """
    require_model(model)
    states = finite_array(section[1] if isinstance(section, tuple) else section, "The section's states")
    if states.ndim not in (2, 3) or states.shape[-1] != len(model.names):
        raise ValueError(
            f"The section has states of shape {states.shape}, but the model has the variables {list(model.names)}. "
            "Pass what poincare_section returned for this model."
        )
    runs = states.reshape(-1, *states.shape[-2:])
    plane = _free_plane(model, runs) if variables is None else chosen_columns(model.names, variables)
    if len(plane) != 2 or plane[0] == plane[1]:
        raise ValueError(f"A section is drawn in two different variables of {list(model.names)}. Pass variables=.")
    axes = single_axes(ax, (5.0, 4.6))
    for number, run in enumerate(runs):
        marks = dots(axes, run[:, plane[0]], run[:, plane[1]], f"C{number}", alpha=1.0)
        marks.set(ms=1.5 if states.size > 4000 else 3.0)
    axes.set_xlabel(name_label(model.names[plane[0]]), **LITERAL)
    axes.set_ylabel(name_label(model.names[plane[1]]), **LITERAL)
    return axes


def _free_plane(model: Model, runs: Any) -> list[int]:
    ranges, half = np.ptp(runs, axis=(0, 1)), len(model.names) // 2
    paired = model._energy is not None and model.poisson is None
    # Momenta have other units than positions, so their sizes say nothing about those.
    ranges = ranges[:half] if paired else ranges
    free = np.argsort(ranges <= _HELD * ranges.max(), kind="stable").tolist()
    return [free[0], free[0] + half] if paired else free[:2]
