"""A field's data, the model's run, and their difference."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from geomsindy.arrays import float_array
from geomsindy.data import GridData
from geomsindy.methods.fields import FieldResult
from geomsindy.plotting.axes import LITERAL, axes_grid, name_label

# Finer than a picture shows.
_RTOL = 1e-4


def plot_fields(
    result: FieldResult, data: GridData, *, time: float | None = None, run: Any = None, ax: Any = None
) -> Any:
    """Draw a row for each field: the data, the model's run from the data's smoothed start, and their difference.

    With one axis of space they are drawn over all times. With more they are drawn at one, and with three they are cut
    through the middle of the last axis.

    Parameters
    ----------
    result, data
        What `identify` found on a grid, and that grid or another.
    time
        The last time to draw. By default the data's last.
    run
        For a grid that is not periodic, another solver's run at the data's points: an array for each field, by name.
    ax
        Axes of shape (fields, 3). By default, those of a new figure.

    Returns
    -------
    numpy.ndarray
        The axes.
    """
    if not (isinstance(result, FieldResult) and isinstance(data, GridData)):
        raise TypeError("plot_fields takes a result of identify on GridData, and then GridData.")
    names = [name for name in result.names if name in data.fields]
    if list(data.space) != list(result.space) or not names:
        raise ValueError(f"The model is for {list(result.names)} over {list(result.space)}, but the data is {data!r}.")
    last = len(data.times) - 1 if time is None else int(np.abs(data.times - time).argmin())
    run = _run(result, data, last + 1) if run is None else run if isinstance(run, Mapping) else {names[0]: run}
    axes = axes_grid(ax, (len(names), 3), (10.0, 0.3 + 2.7 * len(names)), sharex=True, sharey=True)
    (across, x), (up, y) = [*data.space.items(), ("t", data.times[: last + 1])][:2]
    cut = (slice(last + 1),) if len(data.space) == 1 else (last, slice(None), slice(None), data.shape[-1] // 2)
    for name, row in zip(names, axes, strict=True):
        shape = np.shape(run.get(name))
        if shape[1:] != data.shape[1:] or shape[0] <= last:
            raise ValueError(f"run needs an array of shape {data.shape} for each of {names}, but {name!r} has {shape}.")
        measured, model = (float_array(own[name][cut[: len(data.shape)]], name) for own in (data.fields, run))
        reach, when = np.nanmax(np.abs(measured - model)) or 1.0, f" at t = {data.times[last]:.4g}" * (up != "t")
        shared = {"vmin": np.nanmin(measured), "vmax": np.nanmax(measured)}
        panels: dict[str, tuple[Any, dict[str, Any]]] = {
            f"{name_label(name)}{when}: data": (measured, shared),
            "model": (model, shared),
            "data − model": (measured - model, {"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}),
        }
        for panel, (title, (values, style)) in zip(row, panels.items(), strict=True):
            mesh = panel.pcolormesh(x, y, values if up == "t" else values.T, rasterized=True, **style)
            panel.set_title(title, **LITERAL)
            panel.set_xlabel(name_label(across), **LITERAL)
            if panel is not row[0]:
                panel.figure.colorbar(mesh, ax=panel)
        row[0].set_ylabel(name_label(up), **LITERAL)
    return axes


def _run(result: FieldResult, data: GridData, count: int) -> Any:
    from geomsindy.fitting.fields.start import smoothed_start

    if set(data.periodic) != set(data.space):
        raise ValueError(
            "The model runs only on a periodic grid. Give the data periodic= if its fields repeat, or else solve "
            "result.to_pde() with the true boundaries and pass that as run=."
        )
    start, given = smoothed_start(data), data.fields | data.inputs
    same = all(np.array_equal(x, result.space[name]) and name in result.periodic for name, x in data.space.items())
    return result.simulate(
        {name: own for name, own in start.items() if name in result.names},
        data.times[:count],
        space=None if same else data.space,
        inputs={name: given[name][:count] for name in result.input_names if name in given},
        rtol=_RTOL,
    )
