"""A model's rates beside measured ones."""

from typing import TYPE_CHECKING

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.data import TrainingData
from geomsindy.models.forecasting.comparison import measured_outputs
from geomsindy.models.forecasting.scores import deviation, explained, root_mean_square

if TYPE_CHECKING:
    from geomsindy.models.model import Model


def measured_rates(model: "Model", data: TrainingData, rows: slice = slice(None)) -> tuple[Floats, Floats, Floats]:
    """The (n, d) states, measured rates and model's rates at some `rows` of `data`, in the model's order."""
    names = list(measured_outputs(model, data))
    if set(names) != set(model.names):
        raise ValueError(f"The data has only {list(data.state_names())} of the model's {list(model.names)}. Give all.")
    order = [names.index(name) for name in model.names]
    states, rates = (np.asarray(array[:, rows], dtype=float)[order].T for array in (data.x, data.xdot))
    inputs = {name: np.asarray(drive[rows], dtype=float) for name, drive in data.inputs.items()}
    drives = {name: inputs[name] for name in model.input_names if name in inputs}
    predicted = model.predict(dict(zip(model.names, states.T, strict=True)), t=inputs.get("t"), inputs=drives)
    return states, rates, np.asarray(predicted)


def rate_score(model: "Model", data: TrainingData) -> float:
    """The R² of the model's rates."""
    _, rates, predicted = measured_rates(model, data)
    return explained(list(map(root_mean_square, (rates - predicted).T)), [deviation(column, 0.0) for column in rates.T])
