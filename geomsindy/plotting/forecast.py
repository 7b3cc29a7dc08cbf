"""Data against a model's forecast."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from geomsindy.bases.fields import as_tuple, whole_number
from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.dynamics import Model
from geomsindy.methods.library_method import finite_number
from geomsindy.models.states import read_starts
from geomsindy.plotting.axes import LITERAL, axes_grid, dots, legend_above, name_label, single_axes
from geomsindy.plotting.comparison import (
    Forecast,
    chosen_columns,
    forecasts,
    measured_columns,
    require_model,
    runs_of,
    snapshots,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More runs or variables than this cannot be told apart, so they are drawn only when asked for.
MOST_SHOWN = 8
# Each restart fits a start, and more than this could not be seen.
_MOST_RESTARTS = 1000
# A forecast that leaves the data's range by this many times its width runs off the plot.
_FARTHEST = 1.0


class _Panel(NamedTuple):
    """Where one variable goes. `colour` is None if each run has its own."""

    column: int
    values: "Axes"
    residuals: "Axes"
    colour: str | None


def plot_forecast(
    model: Model,
    data: TrajectoryData | TrainingData,
    *,
    variables: Any = None,
    runs: Any = None,
    horizon: float | None = None,
    x0: Any = None,
    ax: Any = None,
) -> Any:
    """Draw the data, the model's forecast of it, and the residuals: data less forecast.

    The start of each run, with any velocity that was not measured, is fitted to its first tenth. The forecast is
    dotted there, and a true prediction after. It starts afresh after a long gap in the model's inputs.
    For `TrainingData`, the measured rates are drawn against the model's.

    Parameters
    ----------
    model
        A result or a known system.
    data
        The data that was fitted, or other data in the same variables.
    variables
        The names or indices to draw. By default, the first eight that were measured.
    runs
        The numbers of the runs to draw. By default, the first eight.
    horizon
        Start the forecast afresh after each such time, as a chaotic system needs.
    x0
        The whole starting state, or one for each run drawn, in place of the fitted one.
    ax
        A (variables, 2) array of axes for the values and the residuals, or a single one, which gets all the variables
        and a strip for the residuals.

    Returns
    -------
    numpy.ndarray or matplotlib.axes.Axes
        The (variables, 2) axes, or the single one that was given.
    """
    require_model(model)
    if not isinstance(data, TrajectoryData | TrainingData):
        raise TypeError(f"data is a {type(data).__name__}. Pass TrajectoryData or TrainingData.")
    measured = sorted(measured_columns(model, data))
    columns = measured[:MOST_SHOWN] if variables is None else chosen_columns(model, variables)
    notes = [f"{len(columns)} of {len(measured)} variables"] * (variables is None and len(measured) > MOST_SHOWN)
    if isinstance(data, TrainingData):
        if any(option is not None for option in (runs, horizon, x0)):
            raise TypeError(
                "runs, horizon and x0 apply to TrajectoryData, and TrainingData has no runs. Leave them out."
            )
        states, rates, inputs = snapshots(model, data)
        drives = {name: inputs[name] for name in model.input_names}
        predicted = model.predict(states.T, t=inputs.get("t"), inputs=drives).T
        axes, panels = _panels(ax, columns, share=False)
        legend = _draw_rates(panels, predicted, rates)
        labels, along = [f"{name_label(model.names[column])}'" for column in columns], "the model's rate"
    else:
        count = len(data.run_starts) - 1
        numbers = _run_numbers(runs, count)
        notes += [f"{len(numbers)} of {count} runs"] * (runs is None and count > MOST_SHOWN)
        paths = _paths(model, data, numbers, horizon, x0)
        axes, panels = _panels(ax, columns, share=True)
        legend = _draw_paths(panels, paths)
        labels = [name_label(model.names[column]) for column in columns]
        along = "time" if count == 1 and not data.times[0] else "time since the start of the run"
    _label(panels, labels, along, legend, notes, stacked=not np.ndim(axes))
    return axes


def _run_numbers(runs: Any, count: int) -> list[int]:
    if runs is None:
        return list(range(min(count, MOST_SHOWN)))
    numbers = [whole_number(number, "The number of a run") for number in as_tuple(runs, "runs")]
    if max(numbers) >= count:
        raise ValueError(f"runs has {max(numbers)}, which is out of range. The data has the runs 0 to {count - 1}.")
    return numbers


def _paths(
    model: Model, data: TrajectoryData, numbers: list[int], horizon: float | None, x0: Any
) -> list[tuple[Any, list[Forecast]]]:
    """Each run with its forecasts."""
    runs = list(runs_of(model, data, numbers))
    if horizon is not None:
        least = max(max(np.ptp(run.times) / _MOST_RESTARTS, 2 * np.diff(run.times).min()) for run in runs)
        if finite_number(horizon, "horizon") < least:
            raise ValueError(f"horizon is {horizon}, too short for this data. Use {least:.3g} or more.")
    starts: Any = [None] if x0 is None else np.atleast_2d(read_starts(x0, model.names, "x0"))
    if len(starts) not in (1, len(runs)):
        raise ValueError(f"x0 has {len(starts)} starts, but {len(runs)} runs are drawn. Give one, or one for each.")
    return [(run, list(forecasts(model, run, horizon, starts[i % len(starts)]))) for i, run in enumerate(runs)]


def _panels(ax: Any, columns: Sequence[int], share: bool) -> tuple[Any, list[_Panel]]:
    if ax is None or np.ndim(ax):
        size, layout = (9.0, 1.0 + 1.7 * len(columns)), {"sharex": share, "width_ratios": (3, 2)}
        grid = axes_grid(ax, (len(columns), 2), size, **layout)
        return grid, [_Panel(column, row[0], row[1], None) for column, row in zip(columns, grid, strict=True)]
    ax = single_axes(ax)
    if (place := ax.get_subplotspec()) is None:
        strip = ax.inset_axes((0, -0.4, 1, 0.35), sharex=ax)
    else:
        above, below = place.subgridspec(2, 1, height_ratios=(3, 1), hspace=0.08)
        ax.set_subplotspec(above)
        strip = ax.figure.add_subplot(below, sharex=ax)
    ax.tick_params(labelbottom=False)
    return ax, [_Panel(column, ax, strip, f"C{i}" if len(columns) > 1 else None) for i, column in enumerate(columns)]


def _draw_rates(panels: list[_Panel], predicted: Any, rates: Any) -> dict[str, Any]:
    for column, values, residuals, colour in panels:
        model = predicted[:, column]
        marks = dots(values, model, rates[:, column], colour or "C0")
        dots(residuals, model, rates[:, column] - model, colour or "C0")
        ends = [np.fmin.reduce(model), np.fmax.reduce(model)]
        (line,) = values.plot(ends, ends, color=colour or "black", lw=0.8)
    return {"data": marks, "model": line}


def _draw_paths(panels: list[_Panel], paths: list[tuple[Any, list[Forecast]]]) -> dict[str, Any]:
    legend: dict[str, Any] = {}
    for column, values, residuals, own_colour in panels:
        for number, (run, pieces) in enumerate(paths):
            colour, origin = own_colour or f"C{number}", run.times[0]
            style: dict[str, Any] = {"color": colour if own_colour or len(paths) > 1 else "black", "lw": 1.0}
            legend.setdefault("data", dots(values, run.times - origin, run.states[:, column], colour))
            for piece in pieces:
                times, curve = piece.times - origin, piece.states[:, column]
                split = np.searchsorted(piece.times, piece.run.times[max(piece.fitted - 1, 0)])
                legend.setdefault("forecast", values.plot(times[split:], curve[split:], **style)[0])
                if split:
                    legend.setdefault(
                        "start fitted", values.plot(times[: split + 1], curve[: split + 1], ":", **style)[0]
                    )
                if np.isnan(curve[-1]):
                    legend.setdefault(
                        "blow-up", values.axvline(times[np.isnan(curve).argmax()], color="red", ls="--", lw=1)
                    )
                dots(residuals, piece.run.times - origin, piece.residuals[:, column], colour)
    for values in dict.fromkeys(panel.values for panel in panels):
        own = [panel for panel in panels if panel.values is values]
        _keep_data_in_view(own[0], np.concatenate([run.states[:, [p.column for p in own]] for run, _ in paths]))
    return legend


def _keep_data_in_view(panel: _Panel, readings: Any) -> None:
    low, high = np.fmin.reduce(readings, axis=None), np.fmax.reduce(readings, axis=None)
    reach = _FARTHEST * (high - low)
    for axes, least, most in ((panel.values, low - reach, high + reach), (panel.residuals, -2 * reach, 2 * reach)):
        drawn = axes.dataLim.intervaly
        if reach > 0 and (drawn[0] < least or drawn[1] > most):
            axes.set_ylim(np.clip(drawn, least, most) + 0.05 * reach * np.array([-1, 1]))


def _label(panels: list[_Panel], labels: list[str], along: str, legend: dict[str, Any], notes: list[str], stacked: bool) -> None:
    first, last = panels[0], panels[-1]
    if first.colour:
        from matplotlib.patches import Patch

        legend = legend | {label: Patch(color=panel.colour) for label, panel in zip(labels, panels, strict=True)}
    for label, panel in zip(labels, panels, strict=True):
        panel.values.set_ylabel("" if panel.colour else label, **LITERAL)
        panel.residuals.axhline(0, color="black", lw=0.5)
    if stacked:
        last.residuals.set_ylabel("residual")
    else:
        first.residuals.set_title("residual", fontsize="medium")
        last.values.set_xlabel(along)
    last.residuals.set_xlabel(along + "".join(f" ({note})" for note in notes))
    legend_above(first.values, legend)
