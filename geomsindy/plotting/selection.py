"""The parts of a model and of data that a plot shows."""

from typing import Any

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.checks import as_tuple, whole_number
from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.data.names import column_of
from geomsindy.models import Model
from geomsindy.models.forecasting.comparison import measured_outputs

# More runs or variables than this cannot be told apart, so they are drawn only when asked for.
MOST_SHOWN = 8
# More dots than this only blacken a plot.
MOST_DOTS = 5000


def require_model(model: Any) -> None:
    """Raise unless `model` is one."""
    if not isinstance(model, Model):
        raise TypeError(f"The first argument must be a result or a system, not a {type(model).__name__}.")


def chosen_columns(names: tuple[str, ...], variables: Any) -> list[int]:
    """The places among `names` of one name or index, or a list of them."""
    listed = [variables] if np.ndim(variables) == 0 else variables
    if not len(listed):
        raise ValueError(f"variables is empty. Choose among {list(names)}.")
    return [column_of(variable, [names], "variables") for variable in listed]


def snapshot_rows(data: TrainingData) -> slice:
    """An even selection of the snapshots."""
    return slice(None, None, -(-data.nsamples // MOST_DOTS))


def measured_states(model: Model, data: TrajectoryData) -> Floats:
    """The (N, d) readings of the model's states, with NaN for those that are no column of `data`."""
    states = np.full((len(data.states), len(model.names)), np.nan)
    for column, output in enumerate(measured_outputs(model, data).values()):
        if output.is_Symbol and output.name in model.names:
            states[:, model.names.index(output.name)] = data.states[:, column]
    return states


def run_numbers(data: TrajectoryData, runs: Any) -> list[int]:
    """The runs that the user chose, or else the first few."""
    count = len(data.run_starts) - 1
    if runs is None:
        return list(range(min(count, MOST_SHOWN)))
    numbers = [whole_number(number, "The number of a run") for number in as_tuple(runs, "runs")]
    if max(numbers) >= count:
        raise ValueError(f"runs has {max(numbers)}, which is out of range. The data has the runs 0 to {count - 1}.")
    return numbers


def time_axis(data: TrajectoryData, numbers: list[int]) -> tuple[Floats, str]:
    """What to take from each run's times, and the label. Runs that were recorded far apart are drawn from 0."""
    begins, ends = data.times[data.run_starts[:-1]], data.times[data.run_starts[1:] - 1]
    unit = f" ({data.units['t']})" if "t" in data.units else ""
    if ends[numbers].max() - begins[numbers].min() > 2 * (ends - begins)[numbers].sum():
        return begins, f"time since the start of the run{unit}"
    return np.zeros_like(begins), f"time{unit}"
