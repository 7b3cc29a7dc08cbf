"""BuSyNet's coordinates along the data."""

from typing import Any

import numpy as np

from geomsindy.busynet import BuSyNetResult
from geomsindy.data import TrajectoryData
from geomsindy.plotting.axes import dots
from geomsindy.plotting.panels import label_panels, make_panels
from geomsindy.plotting.selection import measured_states, run_numbers, time_axis


def plot_actions_and_angles(result: BuSyNetResult, data: TrajectoryData, *, runs: Any = None, ax: Any = None) -> Any:
    """Draw the action and the angle of each sample over time.

    In good coordinates each action is level, and each angle is a straight line, drawn modulo 2π.

    Parameters
    ----------
    result
        What `BuSyNet` found.
    data
        Runs of whole states, in the units that were fitted. A sample with a missing value is left out.
    runs
        The numbers of the runs to draw. By default, the first eight.
    ax
        A (degrees of freedom, 2) array of axes for the actions and the angles, or a single one, which gets all the
        actions and a strip for the angles.

    Returns
    -------
    numpy.ndarray or matplotlib.axes.Axes
        The (degrees of freedom, 2) axes, or the single one that was given.
    """
    if not isinstance(result, BuSyNetResult):
        raise TypeError(f"This plot takes a result of BuSyNet, not a {type(result).__name__}.")
    if not isinstance(data, TrajectoryData):
        raise TypeError(f"data is a {type(data).__name__}. Pass TrajectoryData, which also takes a Solution.")
    states = measured_states(result, data)
    if np.isnan(states).all(axis=0).any():
        raise ValueError(f"Actions need the whole state, but the data lacks part of {list(result.names)}.")
    numbers, count = run_numbers(data, runs), len(data.run_starts) - 1
    axes, panels = make_panels(ax, range(len(result.names) // 2), share=True)
    (shifts, along), models = time_axis(data, numbers), result._for_runs(count)
    for number, run in enumerate(numbers):
        rows = np.arange(*data.run_starts[run : run + 2])
        rows = rows[~np.isnan(states[rows]).any(axis=1)]
        times = data.times[rows] - shifts[run]
        actions, angles = models[run % len(models)].encode(states[rows].T, axis=1)
        for pair, main, side, colour in panels:
            dots(main, times, actions[pair], colour or f"C{number}", alpha=0.8)
            dots(side, times, angles[pair] % (2 * np.pi), colour or f"C{number}", alpha=0.8)
    for panel in panels:
        panel.main.axhline(0, color="black", lw=0.5)  # Without zero in view, round-off would look like a swing.
        panel.side.set_yticks([0, np.pi, 2 * np.pi], ["0", "π", "2π"])
    notes = [f"{len(numbers)} of {count} runs"] * (runs is None and count > len(numbers))
    label_panels(panels, [f"action I{panel.column} in J s" for panel in panels], "angle", along, {}, notes)
    return axes
