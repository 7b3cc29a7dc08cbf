"""Phase portraits."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from geomsindy.arrays import Floats, finite_array
from geomsindy.checks import finite_number
from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.errors import unwarned
from geomsindy.models import Forecast, Model, Solution
from geomsindy.models.forecasting.curves import curves_of
from geomsindy.models.forecasting.rates import measured_rates
from geomsindy.plotting.axes import LITERAL, dots, name_label, single_axes
from geomsindy.plotting.selection import (
    chosen_columns,
    measured_states,
    require_model,
    run_numbers,
    snapshot_rows,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID_POINTS = 160
_CONTOURS = 12
# Around the data, as a share of its range.
_MARGIN = 0.15
_DEFAULT_LIMITS = ((-3.0, 3.0), (-3.0, 3.0))


def plot_phase_portrait(
    model: Model,
    data: TrajectoryData | TrainingData | Solution | None = None,
    *,
    variables: Any = None,
    limits: Any = None,
    at: Mapping[str, float] | None = None,
    ax: Any = None,
) -> "Axes":
    """Draw data or a solution in the plane of two variables, over the model's energy contours.

    A model of two variables without a Hamiltonian gets streamlines instead. Where the data lacks one of the two, as
    when only positions were measured, the model's forecast of the first eight runs is drawn.

    Parameters
    ----------
    model
        A result or a known system.
    data
        Data, drawn as dots, or a `Solution`, drawn as a line.
    variables
        Two names or indices. By default, the first position and its momentum, or else the first two variables.
    limits
        ``((left, right), (bottom, top))``. By default, around the data, or ±3 without any.
    at
        The values, by name, at which the contours hold the other variables, the inputs and ``t``. By default, the
        data's median, or 0. The title lists them.
    ax
        The axes to draw on. By default, those of a new figure.
    """
    require_model(model)
    if len(model.names) < 2:
        raise ValueError("A phase portrait needs two variables, but the model has one. Use plot_forecast.")
    partner = 1 if model.hamiltonian is None or model.poisson else len(model.names) // 2
    plane = [0, partner] if variables is None else chosen_columns(model.names, variables)
    if len(plane) != 2 or plane[0] == plane[1]:
        raise ValueError(f"variables is {variables!r}, but must be two different ones of {list(model.names)}.")
    has_field = model.hamiltonian is not None or len(model.names) == 2
    if data is None and not has_field:
        raise ValueError(
            "The model has no energy contours, and no flow within a plane. Pass data or a Solution to draw."
        )
    paths, measured = _paths(model, data, plane)
    states = np.concatenate(paths) if paths else np.empty((0, len(model.names)))
    box = _box(limits, states[:, plane])
    held = _held_values(model, states, plane, at or {})

    axes = single_axes(ax, (6.0, 4.6))
    if has_field:
        with unwarned():  # The corners of the plot are no claim about the model.
            _draw_field(axes, model, plane, box, held)
    for number, path in enumerate([states] if measured else paths):
        x, y = path[:, plane].T
        if measured:
            dots(axes, x, y, "C0", alpha=0.7)
        else:
            axes.plot(x, y, color="C0", lw=0.8, label=None if number or isinstance(data, Solution) else "forecast")
    if paths and not measured and not isinstance(data, Solution):
        axes.legend(loc="upper right", fontsize="small")
    axes.set(xlim=box[0], ylim=box[1])
    axes.set_xlabel(name_label(model.names[plane[0]]), **LITERAL)
    axes.set_ylabel(name_label(model.names[plane[1]]), **LITERAL)
    return axes


def _paths(model: Model, data: Any, plane: list[int]) -> tuple[list[Floats], bool]:
    """The (n, d) states of each thing to draw, and whether they were measured."""
    if data is None:
        return [], False
    if isinstance(data, Solution):
        if data.states.shape[-1] != len(model.names):
            raise ValueError(
                f"The solution is in {list(data.problem.model.names)}, but the model in {list(model.names)}."
            )
        return list(data.states.reshape(-1, *data.states.shape[-2:])), False
    if isinstance(data, TrainingData):
        return [measured_rates(model, data, snapshot_rows(data))[0]], True
    if not isinstance(data, TrajectoryData):
        raise TypeError(f"data is a {type(data).__name__}. Pass TrajectoryData, TrainingData or a Solution.")
    states, numbers = measured_states(model, data), run_numbers(data, None)
    if not np.isnan(states[:, plane]).all(axis=0).any():
        return [states], True
    curves = curves_of(Forecast(model, data, runs=numbers), numbers)
    return np.split(curves.values[:, : len(model.names)], np.flatnonzero(np.diff(curves.window)) + 1), False


def _box(limits: Any, points: Floats) -> Floats:
    if limits is None and len(points):
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        margin = _MARGIN * np.where(high > low, high - low, np.where(high != 0, abs(high), 1.0))
        return np.column_stack([low - margin, high + margin])
    box = finite_array(_DEFAULT_LIMITS if limits is None else limits, "limits")
    if box.shape != (2, 2) or (box[:, 0] >= box[:, 1]).any():
        raise ValueError(f"limits is {limits!r}, but must be ((left, right), (bottom, top)), each pair increasing.")
    return box


def _held_values(model: Model, states: Floats, plane: list[int], at: Mapping[str, float]) -> dict[str, float]:
    """The value of everything outside the plane that the equations use."""
    others = {name: states[:, column] for column, name in enumerate(model.names) if column not in plane}
    held = {name: 0.0 if np.isnan(own).all() else float(np.nanmedian(own)) for name, own in others.items()}
    held |= dict.fromkeys([*model.input_names, *["t"] * model.uses_time], 0.0)
    if unknown := [name for name in at if name not in held]:
        raise ValueError(f"at names {unknown}, but outside the plane the model has only {list(held)}. Use those.")
    return held | {name: finite_number(value, f"at[{name!r}]") for name, value in at.items()}


def _draw_field(axes: "Axes", model: Model, plane: list[int], box: Floats, held: dict[str, float]) -> None:
    x, y = (np.linspace(low, high, _GRID_POINTS) for low, high in box)
    states = np.empty((len(model.names), _GRID_POINTS**2))
    states.T[:] = [held.get(name, 0.0) for name in model.names]
    states[plane] = np.reshape(np.meshgrid(x, y), (2, -1))
    context: dict[str, Any] = {"t": held.get("t"), "inputs": {name: held[name] for name in model.input_names}}
    if model.hamiltonian is None:
        rates = np.ma.masked_invalid(model.predict(states, **context)[plane].reshape(2, len(y), len(x)))
        axes.streamplot(x, y, rates[0], rates[1], color="0.7", linewidth=0.6, arrowsize=0.8)
    else:
        energy = np.ma.masked_invalid(model.energy(states, **context).reshape(len(y), len(x)))
        # Quantiles spread the contours over the plane, even around a singularity.
        shares = np.linspace(0, 1, _CONTOURS + 2)[1:-1] ** 1.5
        if energy.count() and np.ptp(energy) > 0:
            levels = np.unique(np.quantile(energy.compressed(), shares))
            contours = axes.contour(x, y, energy, levels, colors="0.55", linewidths=0.7, linestyles="solid")
            digits = 3 + int(np.log10(1 + abs(levels).max() / np.ptp(energy)))  # More, if H has a large offset.
            axes.clabel(contours, levels[::2], fmt=f"%.{digits}g", fontsize="x-small")
    where = [f"{name_label(name)} = {value:.3g}" for name, value in held.items()]
    where[4:] = ["…"] * (len(where) > 4)
    title = ("Flow" if model.hamiltonian is None else "Contours of H") + (f" at {', '.join(where)}" if where else "")
    axes.set_title(title, fontsize="medium", **LITERAL)
