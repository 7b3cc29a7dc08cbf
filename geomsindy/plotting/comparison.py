"""Data lined up with a model: which column is which variable, and the forecast of each run."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.checks import as_tuple, whole_number
from geomsindy.data import IdentificationProblem, TrainingData, TrajectoryData
from geomsindy.data.names import column_of
from geomsindy.errors import IdentificationWarning, IntegrationError
from geomsindy.fitting.noise import spread
from geomsindy.integrators.drives import drive_pieces
from geomsindy.models import Model

# More runs or variables than this cannot be told apart, so they are drawn only when asked for.
MOST_SHOWN = 8
# A forecast's start is fitted to this share of its samples, so that most of it is a true prediction.
_START_SHARE = 0.1
# The fit begins on so few samples that it cannot slip by a period, and is extended by this factor at a time.
_FIRST_SAMPLES, _GROWTH = 6, 3
_MOST_START_SAMPLES = 2000
_MOST_EVALUATIONS = 15
# Residuals, as a share of a variable's spread: where one counts as an outlier, and what a blow-up counts as.
_OUTLIER, _FAILURE = 0.1, 1e3
# In typical steps. Across a longer gap, the inputs are not known well enough to carry a forecast.
_LONG_GAP = 10
# A curve has at least this many points, so that it is smooth across gaps and between coarse samples.
_CURVE_POINTS = 1500
# More snapshots than this only blacken a plot.
_MOST_SNAPSHOTS = 5000


class Run(NamedTuple):
    """A stretch of data. `states` has a column for each of the model's variables, with NaN where not measured."""

    times: Floats
    states: Floats
    inputs: dict[str, Floats]

    def take(self, rows: slice) -> "Run":
        """Some of the samples."""
        return Run(self.times[rows], self.states[rows], {name: drive[rows] for name, drive in self.inputs.items()})


class Forecast(NamedTuple):
    """A model's path through a `run`, NaN after a blow-up. Its start is fitted to the first `fitted` samples."""

    run: Run
    times: Floats
    states: Floats
    residuals: Floats
    fitted: int


def require_model(model: Any) -> None:
    """Raise unless `model` is one."""
    if not isinstance(model, Model):
        raise TypeError(f"The first argument must be a result or a system, not a {type(model).__name__}.")


def chosen_columns(model: Model, variables: Any) -> list[int]:
    """The model's columns for one name or index, or a list of them."""
    listed = [variables] if np.ndim(variables) == 0 else variables
    if not len(listed):
        raise ValueError(f"variables is empty. Choose among {list(model.names)}.")
    return [column_of(variable, [model.names], "variables") for variable in listed]


def measured_columns(model: Model, data: IdentificationProblem) -> list[int]:
    """The model's column for each of the data's: by name, or by position if they have no name in common."""
    if missing := [name for name in model.input_names if name not in data.inputs]:
        raise ValueError(f"The model is driven by {missing}, which the data lacks. Give the data inputs=.")
    names = data.names or ()
    if names and set(names) <= set(model.names):
        return [model.names.index(name) for name in names]
    if set(names) & set(model.names) or data.dimension != len(model.names):
        raise ValueError(
            f"The data has the variables {list(data.state_names())}, but the model has {list(model.names)}. "
            "Give the data the model's names."
        )
    return list(range(data.states.shape[1] if isinstance(data, TrajectoryData) else data.dimension))


def snapshots(model: Model, data: TrainingData) -> tuple[Floats, Floats, dict[str, Floats]]:
    """An even selection of the data's (n, d) states, (n, d) rates and inputs, in the model's order."""
    order, kept = np.argsort(measured_columns(model, data)), slice(None, None, -(-data.nsamples // _MOST_SNAPSHOTS))
    if len(order) < len(model.names):
        raise ValueError(f"The data has only {list(data.state_names())} of the model's {list(model.names)}. Give all.")
    states, rates = (np.asarray(array[:, kept], dtype=float)[order].T for array in (data.x, data.xdot))
    return states, rates, {name: np.asarray(drive[kept], dtype=float) for name, drive in data.inputs.items()}


def run_numbers(data: TrajectoryData, runs: Any) -> list[int]:
    """The runs that the user chose, or else the first few."""
    count = len(data.run_starts) - 1
    if runs is None:
        return list(range(min(count, MOST_SHOWN)))
    numbers = [whole_number(number, "The number of a run") for number in as_tuple(runs, "runs")]
    if max(numbers) >= count:
        raise ValueError(f"runs has {max(numbers)}, which is out of range. The data has the runs 0 to {count - 1}.")
    return numbers


def time_label(data: TrajectoryData) -> str:
    """What the time axis shows."""
    return "time since the start of the run" if data.times[data.run_starts[:-1]].any() else "time"


def runs_of(model: Model, data: TrajectoryData, numbers: Sequence[int]) -> Iterator[Run]:
    """The runs with these `numbers`, timed by the data's clock if the equations read it, and else from their start."""
    columns, clock = measured_columns(model, data), data.times if model.uses_time else data.elapsed
    for number in numbers:
        rows = slice(*data.run_starts[number : number + 2])
        states = np.full((len(clock[rows]), len(model.names)), np.nan)
        states[:, columns] = data.states[rows]
        yield Run(clock[rows], states, {name: data.inputs[name][rows] for name in model.input_names})


def forecasts(model: Model, run: Run, horizon: float | None = None, start: Floats | None = None) -> Iterator[Forecast]:
    """The forecast of `run`, from any given `start`, begun afresh after each `horizon` and each gap in the inputs."""
    stretches = np.floor((run.times - run.times[0]) / (horizon or np.inf))
    steps = np.diff(run.times)
    unknown_drive = (steps > _LONG_GAP * np.median(steps)) & bool(run.inputs)
    restarts = (np.diff(stretches) > 0) | unknown_drive
    breaks = [0, *np.flatnonzero(restarts[:-1]) + 1, len(stretches)]
    scale = spread(run.states)
    for first, last in pairwise(breaks):
        piece = run.take(slice(first, last))
        measured = np.flatnonzero(~np.isnan(piece.states).all(axis=1))
        if start is not None and first == 0 and last > 1:
            yield _forecast(model, piece, start, 0)
        elif len(measured) > 1:
            piece = piece.take(slice(measured[0], None))
            yield _forecast(model, piece, *_fit_start(model, piece, scale))


def _forecast(model: Model, run: Run, start: Floats, fitted: int) -> Forecast:
    steps = np.diff(run.times)
    counts = np.ceil(steps * _CURVE_POINTS / steps.sum()).astype(np.intp)
    interval, samples = np.repeat(np.arange(len(steps)), counts), np.append(0, np.cumsum(counts))
    offsets = (np.arange(len(interval)) - samples[interval]) * (steps / counts)[interval]
    inputs = {name: _refined(run.times, drive, interval, offsets) for name, drive in run.inputs.items()}
    times = np.append(run.times[interval] + offsets, run.times[-1])
    states = _simulate(model, start, times, inputs)
    return Forecast(run, times, states, run.states - states[samples], fitted)


def _refined(times: Floats, drive: Floats, interval: Indices, offsets: Floats) -> Floats:
    cubics = drive_pieces(times, drive)[interval].T
    return np.append(np.polynomial.polynomial.polyval(offsets, cubics, tensor=False), drive[-1])


def _simulate(model: Model, start: Floats, times: Floats, inputs: dict[str, Floats]) -> Floats:
    try:
        return model.simulate(start, times, inputs=inputs or None, verbose=False)
    except IntegrationError as error:
        return np.pad(error.partial, [(0, len(times) - len(error.partial)), (0, 0)], constant_values=np.nan)


def _fit_start(model: Model, run: Run, scale: Floats) -> tuple[Floats, int]:
    """The start that best follows the first samples, and their number. One sample would bring its whole noise."""
    from scipy.optimize import least_squares

    guess, sizes = _guess_start(run, scale)
    enough = np.flatnonzero(~np.isnan(run.states).all(axis=1))[:_FIRST_SAMPLES][-1] + 1
    goal = max(enough, min(int(_START_SHARE * len(run.times)), _MOST_START_SAMPLES))

    # The unknowns begin at 1, since the solver's first step is as long as the point it begins from.
    origin, unknowns, count = guess - sizes, np.ones(len(guess)), 0

    def misfit(trial: Floats, window: Run) -> Floats:
        residuals = (_simulate(model, origin + trial * sizes, window.times, window.inputs) - window.states) / scale
        return np.nan_to_num(residuals[~np.isnan(window.states)], nan=_FAILURE).clip(-_FAILURE, _FAILURE)

    options = {"loss": "soft_l1", "f_scale": _OUTLIER, "max_nfev": _MOST_EVALUATIONS, "gtol": 1e-14}
    while count < goal:
        count = min(max(_GROWTH * count, enough), goal)
        # Only the start that is finally used can be outside what a model was trained on.
        with warnings.catch_warnings(action="ignore", category=IdentificationWarning):
            unknowns = least_squares(misfit, unknowns, args=(run.take(slice(count)),), **options).x
    return origin + unknowns * sizes, int(count)


def _guess_start(run: Run, scale: Floats) -> tuple[Floats, Floats]:
    """Each variable's first reading, or for an unmeasured velocity its position's slope, and the size of each."""
    start, sizes, half = np.zeros(len(scale)), scale.copy(), len(scale) // 2
    readings = [np.flatnonzero(~np.isnan(column))[:_FIRST_SAMPLES] for column in run.states.T]
    for column, rows in enumerate(readings):
        if len(rows):
            start[column] = run.states[rows[0], column]
        elif column >= half and len(rows := readings[column - half]) > 1:
            times, positions = run.times[rows], run.states[rows, column - half]
            start[column] = (positions[1] - positions[0]) / (times[1] - times[0])
            sizes[column] = scale[column - half] / np.ptp(times)
    return start, sizes
