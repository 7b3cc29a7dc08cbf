"""Simulation with error control."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geomsindy.arrays import Floats, finite_array
from geomsindy.errors import IntegrationError
from geomsindy.integrators.adaptive.ensemble import BAR_LENGTH, Ensemble
from geomsindy.integrators.adaptive.schedule import make_schedule
from geomsindy.integrators.adaptive.sliding import sliding_field
from geomsindy.integrators.adaptive.taylor import suits_taylor, taylor_ensemble
from geomsindy.integrators.crossings import require_no_wall
from geomsindy.integrators.drives import Drive
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.states import allocate_states, read_starts
from geomsindy.progress import progress

# Below this, the error estimate is itself round-off.
_LEAST_RTOL = 1e-15


def simulate(
    field: VectorField, x0: Any, t: Any, drives: Sequence[Drive], rtol: float, atol: Any, verbose: bool | None
) -> Floats:
    """See `Model.simulate`."""
    starts, times = read_starts(x0, field.names, "x0"), _read_times(t)
    rtol, atol = read_tolerances(rtol, atol, field.dimension)
    members = np.atleast_2d(starts)
    states = allocate_states(len(members), len(times), field.dimension, "Ask for fewer times or fewer starts.")
    states[:, 0] = members
    result = states if starts.ndim == 2 else states[0]
    if len(times) == 1:
        return result
    if suits_taylor(field, len(members), rtol):
        with progress("Simulating", BAR_LENGTH, verbose) as report:
            if taylor_ensemble(field, times, states, rtol, atol, report):
                return result
    schedule = make_schedule(times, drives, field.uses_time, 100 * rtol)
    field = sliding_field(field, times[-1] - times[0], rtol, atol)
    first, length = np.zeros(len(members), dtype=np.intp), np.full(len(members), len(times))
    run = Ensemble(
        field, schedule, abs(times - times[0]), first, length, states.reshape(-1, field.dimension), rtol, atol
    )
    with progress("Simulating", BAR_LENGTH, verbose) as report:
        member = run.finish(report)
    if member is not None:
        where = f"for start {member}, " if starts.ndim == 2 else ""
        partial = result[..., : run.times.searchsorted(run.horizon, "right"), :]
        raise IntegrationError(schedule.origin + schedule.direction * run.horizon, where + run.cause(member), partial)
    require_no_wall(field, times, result)
    return result


def _read_times(t: Any) -> Floats:
    times = finite_array(t, "t")
    if times.ndim != 1 or not times.size:
        raise ValueError(
            f"t has shape {times.shape}, but must list the times to return, as in np.linspace(0, 10, 101)."
        )
    disorder = np.diff(times) * np.sign(times[-1] - times[0]) <= 0
    if disorder.any():
        i = int(disorder.argmax())
        raise ValueError(
            f"t is out of order: t[{i}] is {times[i]} and t[{i + 1}] is {times[i + 1]}. "
            "The times must be strictly increasing, or strictly decreasing."
        )
    return times


def read_tolerances(rtol: Any, atol: Any, dimension: int) -> tuple[float, Floats]:
    relative, absolute = finite_array(rtol, "rtol"), finite_array(atol, "atol")
    if relative.ndim or not _LEAST_RTOL <= relative < 1:
        raise ValueError(f"rtol must be one number from {_LEAST_RTOL:g} up to 1, not {rtol!r}.")
    if absolute.shape not in ((), (dimension,)) or (absolute < 0).any():
        raise ValueError(f"atol must be one number or {dimension} of them, none negative, not {atol!r}.")
    return float(relative), absolute + np.zeros(dimension)
