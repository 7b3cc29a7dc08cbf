"""An integrated solution as data."""

from typing import Any

import numpy as np

from geomsindy.data.recording import Recording, offsets
from geomsindy.data.stamps import Stamps
from geomsindy.data.tables import Table


def is_solution(value: Any) -> bool:
    """Whether `value` is a `Solution`."""
    return hasattr(value, "problem") and hasattr(value, "states")


def read_solution(solution: Any) -> Recording:
    """The stored states, with a run for each start of an ensemble."""
    runs = solution.states.reshape(-1, *solution.states.shape[-2:])
    table = Table(runs.reshape(-1, runs.shape[-1]).T, solution.problem.model.names)
    return Recording(table, Stamps(np.tile(solution.t, len(runs)), None), offsets([runs.shape[1]] * len(runs)))


def solution_derivatives(solution: Any) -> tuple[Table, Table, dict[str, Any]]:
    """The stored states, the model's vector field there, and the inputs that it depends on."""
    states = read_solution(solution).table
    return states, Table(solution.problem.model.predict(states.values)), {}
