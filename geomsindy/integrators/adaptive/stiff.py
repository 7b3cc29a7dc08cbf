"""The stiff stretches of a simulation, by SciPy's LSODA on the compiled field and its exact Jacobian."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.integrators.adaptive.schedule import Schedule
from geomsindy.integrators.blocks import EPSILON, TINY
from geomsindy.integrators.field import VectorField

# A step of LSODA, through Python, costs about as much as this many compiled explicit steps.
LEAST_GAIN = 50
# LSODA needs some hundred steps to reach its full order and step.
_TRIAL_STEPS = 500
# LSODA's absolute tolerance is fixed, so it follows a variable in relative terms only down to this share of its peak.
_SMALL = 1e-6
_LEAST_RTOL = 1e-13


def stiff_steps(
    field: VectorField,
    schedule: Schedule,
    elapsed: float,
    state: Floats,
    peaks: Floats,
    explicit_step: float,
    rtol: float,
    atol: Floats,
) -> Iterator[Any]:
    """Yield the solver after each step, for as long as it is faster than steps of `explicit_step` would be."""
    from scipy.integrate import LSODA

    end, direction, rtol = schedule.breaks[-1], schedule.direction, max(rtol, _LEAST_RTOL)
    floor = _roundoff(field, schedule.arguments(elapsed, state), end - elapsed)
    solver = LSODA(
        lambda time, x: direction * field.value_at(schedule.arguments(time, x)),
        elapsed,
        state,
        end,
        first_step=min(explicit_step / 100, end - elapsed),
        max_step=np.diff(schedule.breaks).max(),
        rtol=rtol,
        atol=atol + _SMALL * rtol * peaks + floor + TINY,
        jac=lambda time, x: direction * field.jacobian_at(schedule.arguments(time, x)),
    )
    with warnings.catch_warnings():
        # If it fails, the explicit method goes on and names the cause.
        warnings.simplefilter("ignore")
        while True:
            start = solver.t
            for _ in range(_TRIAL_STEPS):
                solver.step()
                if solver.status == "failed" or not np.isfinite(solver.y).all():
                    return
                yield solver
                if solver.status == "finished":
                    return
            if solver.t - start < _TRIAL_STEPS * LEAST_GAIN * explicit_step:
                return


def _roundoff(field: VectorField, arguments: Floats, remaining: float) -> Floats:
    """The error that the field's round-off leaves in each variable, over the time in which it forgets errors."""
    sizes = np.empty(field.dimension)
    field.magnitude(1)(arguments, sizes, field.deferred)
    rates = np.maximum(abs(np.diag(field.jacobian_at(arguments))), 1 / remaining)
    return EPSILON * sizes / rates
