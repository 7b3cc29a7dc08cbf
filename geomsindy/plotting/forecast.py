"""Data against a model's forecast."""

from typing import Any

import numpy as np

from geomsindy.checks import finite_number
from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.integrators.states import read_starts
from geomsindy.models import Model
from geomsindy.plotting.axes import dots, name_label
from geomsindy.plotting.comparison import (
    MOST_SHOWN,
    Forecast,
    chosen_columns,
    forecasts,
    measured_columns,
    require_model,
    run_numbers,
    runs_of,
    snapshots,
    time_label,
)
from geomsindy.plotting.panels import Panel, label_panels, make_panels

# Each restart fits a start, and more than this could not be seen.
_MOST_RESTARTS = 1000
# A forecast that leaves the data's range by this many times its width runs off the plot.
_FARTHEST = 1.0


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
        axes, panels = make_panels(ax, columns, share=False)
        legend = _draw_rates(panels, predicted, rates)
        labels, along = [f"{name_label(model.names[column])}'" for column in columns], "the model's rate"
    else:
        count = len(data.run_starts) - 1
        numbers = run_numbers(data, runs)
        notes += [f"{len(numbers)} of {count} runs"] * (runs is None and count > MOST_SHOWN)
        paths = _paths(model, data, numbers, horizon, x0)
        axes, panels = make_panels(ax, columns, share=True)
        legend = _draw_paths(panels, paths)
        labels = [name_label(model.names[column]) for column in columns]
        along = time_label(data)
    for panel in panels:
        panel.side.axhline(0, color="black", lw=0.5)
    label_panels(panels, labels, "residual", along, legend, notes)
    return axes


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


def _draw_rates(panels: list[Panel], predicted: Any, rates: Any) -> dict[str, Any]:
    for column, values, residuals, colour in panels:
        model = predicted[:, column]
        marks = dots(values, model, rates[:, column], colour or "C0")
        dots(residuals, model, rates[:, column] - model, colour or "C0")
        ends = [np.fmin.reduce(model), np.fmax.reduce(model)]
        (line,) = values.plot(ends, ends, color=colour or "black", lw=0.8)
    return {"data": marks, "model": line}


def _draw_paths(panels: list[Panel], paths: list[tuple[Any, list[Forecast]]]) -> dict[str, Any]:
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
    for values in dict.fromkeys(panel.main for panel in panels):
        own = [panel for panel in panels if panel.main is values]
        _keep_data_in_view(own[0], np.concatenate([run.states[:, [p.column for p in own]] for run, _ in paths]))
    return legend


def _keep_data_in_view(panel: Panel, readings: Any) -> None:
    low, high = np.fmin.reduce(readings, axis=None), np.fmax.reduce(readings, axis=None)
    reach = _FARTHEST * (high - low)
    for axes, least, most in ((panel.main, low - reach, high + reach), (panel.side, -2 * reach, 2 * reach)):
        drawn = axes.dataLim.intervaly
        if reach > 0 and (drawn[0] < least or drawn[1] > most):
            axes.set_ylim(np.clip(drawn, least, most) + 0.05 * reach * np.array([-1, 1]))
