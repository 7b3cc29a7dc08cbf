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
    """The stored states in the order of time, with a run for each start of an ensemble."""
    forwards = slice(None, None, 1 if solution.t[0] <= solution.t[-1] else -1)
    runs = solution.states.reshape(-1, *solution.states.shape[-2:])[:, forwards]
    table = Table(runs.reshape(-1, runs.shape[-1]).T, solution.problem.model.names)
    times = np.tile(solution.t[forwards], len(runs))
    return Recording(table, Stamps(times, None), offsets([runs.shape[1]] * len(runs)))


def solution_derivatives(solution: Any) -> tuple[Table, Table, dict[str, Any]]:
    """The stored states, the model's vector field there, and the times as an input if it depends on them."""
    model, recording = solution.problem.model, read_solution(solution)
    times = recording.stamps.values
    rates = model.predict(recording.table.values, axis=1, t=times)
    return recording.table, Table(rates), {"t": times} if model.uses_time else {}
