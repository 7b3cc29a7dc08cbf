"""Data against a model's forecast."""

from typing import Any

import numpy as np

from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.integrators.drives import choose_hold
from geomsindy.models import Forecast, Model
from geomsindy.models.forecasting.curves import curves_of
from geomsindy.models.forecasting.rates import measured_rates
from geomsindy.plotting.axes import LITERAL, dots, name_label
from geomsindy.plotting.panels import Panel, label_panels, make_panels
from geomsindy.plotting.paths import Paths, keep_data_in_view
from geomsindy.plotting.selection import (
    MOST_SHOWN,
    chosen_columns,
    require_model,
    run_numbers,
    snapshot_rows,
    time_axis,
)


def plot_forecast(
    model: Model | Forecast,
    data: TrajectoryData | TrainingData | None = None,
    *,
    variables: Any = None,
    runs: Any = None,
    horizon: float | None = None,
    lead: float | None = None,
    x0: Any = None,
    band: bool = True,
    ax: Any = None,
) -> Any:
    """Draw the data, ``model.forecast(data)`` with its 95% band, and the residuals with their rms.

    The forecast is dotted where its first start was fitted. A new figure also shows the model's inputs. Of a record
    with too many swings to tell apart, the first are in view, beside all the residuals.
    For `TrainingData`, the measured rates are drawn against the model's.

    Parameters
    ----------
    model
        A result or a known system, or a `Forecast` in place of both the model and the data.
    data
        The data that was fitted, or other data in the same variables.
    variables
        The names or indices to draw, which may be states that were not measured. By default, the first eight that were.
    runs
        The numbers of the runs to draw. By default, the first eight.
    horizon, lead
        As in `Model.forecast`.
    x0
        The whole starting state, or one for each run drawn, in place of the fitted one.
    band
        Whether to draw where the forecast may lie, given the uncertainty of the model and of its starts.
    ax
        A (variables, 2) array of axes for the values and the residuals, or a single one, which gets all the variables
        and a strip for the residuals.

    Returns
    -------
    numpy.ndarray or matplotlib.axes.Axes
        The (variables, 2) axes, or the single one that was given.
    """
    if isinstance(model, Forecast):
        if any(option is not None for option in (data, horizon, lead, x0)):
            raise TypeError("A Forecast has its data, horizon, lead and starts already. Leave them out.")
        return _plot_runs(model, variables, runs, band, ax)
    require_model(model)
    if isinstance(data, TrajectoryData):
        return _plot_runs(Forecast(model, data, horizon, lead, x0, run_numbers(data, runs)), variables, runs, band, ax)
    if not isinstance(data, TrainingData):
        raise TypeError(f"data is a {type(data).__name__}. Pass TrajectoryData or TrainingData.")
    if any(option is not None for option in (runs, horizon, lead, x0)):
        raise TypeError("runs, horizon, lead and x0 apply to TrajectoryData. TrainingData has no runs: leave them out.")
    _, rates, predicted = measured_rates(model, data, snapshot_rows(data))
    columns, notes = _columns(model.names, model.names, variables)
    axes, panels = make_panels(ax, columns, share=False)
    labels = [f"{name_label(model.names[column])}'" for column in columns]
    _label(panels, labels, "the model's rate", _draw_rates(panels, predicted, rates), notes)
    return axes


def _columns(names: tuple[str, ...], measured: tuple[str, ...], variables: Any) -> tuple[list[int], list[str]]:
    """The places among `names` to draw, and a note if some are left out."""
    if variables is not None:
        return chosen_columns(names, variables), []
    columns = sorted(map(names.index, measured))
    return columns[:MOST_SHOWN], [f"{MOST_SHOWN} of {len(columns)} variables"] * (len(columns) > MOST_SHOWN)


def _plot_runs(forecast: Forecast, variables: Any, runs: Any, band: bool, ax: Any) -> Any:
    model, data = forecast.model, forecast.data
    names, numbers = tuple(dict.fromkeys((*model.names, *forecast.names))), run_numbers(data, runs)
    (columns, notes), count = _columns(names, forecast.names, variables), len(data.run_starts) - 1
    notes += [f"{len(numbers)} of {count} runs"] * (runs is None and count > MOST_SHOWN)
    shifts, along = time_axis(data, numbers)
    inputs = [name for name in model._for_runs(count)[0]._field.input_names if name in data.inputs][:MOST_SHOWN]
    axes, panels = make_panels(ax, columns, share=True, strips=len(inputs))
    paths = Paths(forecast, curves_of(forecast, numbers), numbers, shifts)
    # A strip of residuals shares the time axis of the values.
    if panels[0].side not in panels[0].main.get_shared_x_axes().get_siblings(panels[0].main):
        paths.view = paths.legible_view([names[column] for column in columns])
    if band:
        ends = shifts + (paths.view[1] if paths.view else np.inf)
        paths.curves = curves_of(forecast, numbers, band_until=ends)

    readings = [paths.draw(panel, names[panel.column]) for panel in panels]
    for main in dict.fromkeys(panel.main for panel in panels):
        own = [i for i, panel in enumerate(panels) if panel.main is main]
        keep_data_in_view(panels[own[0]], np.concatenate([readings[i] for i in own]))
        _note_errors(panels[own[0]], forecast, [names[columns[i]] for i in own])
        if paths.view:
            main.set_xlim(paths.view)
            panels[own[0]].side.axvspan(*paths.view, color="0.85", lw=0, zorder=0)
    _label(panels, [_with_unit(names[column], data) for column in columns], along, paths.legend, notes)
    last = panels[-1].main
    if ax is None:
        for name, strip in zip(inputs, last.figure.axes[2 * len(panels) :], strict=True):
            _draw_input(strip, name, paths)
            last.set_xlabel("")
            last = strip
        last.set_xlabel(along + " (the shaded part of the record)" * bool(paths.view), **LITERAL)
    return axes


def _with_unit(name: str, data: TrajectoryData) -> str:
    return name_label(name) + (f" ({data.units[name]})" if name in data.units else "")


def _note_errors(panel: Panel, forecast: Forecast, names: list[str]) -> None:
    errors = [(name, forecast.rms[name]) for name in names if name in forecast.rms]
    parts = [f"{name_label(name)} " * (len(names) > 1) + f"{error:.3g}" for name, error in errors]
    note, box = f"rms {', '.join(parts)}" if parts else "not measured", {"fc": "white", "lw": 0, "alpha": 0.8, "pad": 1}
    if not parts:
        panel.side.set_yticks([])
    place: dict[str, Any] = {"transform": panel.side.transAxes, "ha": "left", "va": "top", "bbox": box}
    panel.side.text(0.02, 0.96, note, fontsize="small", **place, **LITERAL)


def _draw_input(strip: Any, name: str, paths: Paths) -> None:
    data = paths.forecast.data
    for number, run in enumerate(paths.numbers):
        rows = slice(*data.run_starts[run : run + 2])
        held = choose_hold(data.inputs[name][rows], paths.forecast.model.holds.get(name)) == "constant"
        style = {"color": f"C{number}" if len(paths.numbers) > 1 else "0.35", "ds": "steps-post" if held else "default"}
        strip.plot(data.times[rows] - paths.shifts[run], data.inputs[name][rows], lw=0.8, **style)
    strip.set_ylabel(_with_unit(name, data), **LITERAL)


def _label(panels: list[Panel], labels: list[str], along: str, legend: dict[str, Any], notes: list[str]) -> None:
    for panel in panels:
        panel.side.axhline(0, color="black", lw=0.5)
    label_panels(panels, labels, "residual", along, legend, notes)


def _draw_rates(panels: list[Panel], predicted: Any, rates: Any) -> dict[str, Any]:
    for column, values, residuals, colour in panels:
        model = predicted[:, column]
        marks = dots(values, model, rates[:, column], colour or "C0")
        dots(residuals, model, rates[:, column] - model, colour or "C0")
        ends = [np.fmin.reduce(model), np.fmax.reduce(model)]
        (line,) = values.plot(ends, ends, color=colour or "black", lw=0.8)
    return {"data": marks, "model": line}
