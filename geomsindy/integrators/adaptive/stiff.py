"""The stiff stretches of a simulation, by SciPy's LSODA on the compiled field and its exact Jacobian."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.integrators.adaptive.kernel import DEFECT
from geomsindy.integrators.adaptive.schedule import Schedule
from geomsindy.integrators.blocks import EPSILON, TINY
from geomsindy.integrators.features import is_tame
from geomsindy.integrators.field import VectorField
from geomsindy.threads import process_lock

# A step of LSODA, through Python, costs about as much as this many compiled explicit steps.
LEAST_GAIN = 50
# LSODA needs some hundred steps to reach its full order and step.
_TRIAL_STEPS = 500
# LSODA's absolute tolerance is fixed, so it follows a variable in relative terms only down to this share of its peak.
_SMALL = 1e-6
_LEAST_RTOL = 1e-13


@dataclass(frozen=True)
class StiffStretch:
    """A stretch of one member's run, which saves the elapsed `times`. Its explicit steps are `explicit_step` long."""

    field: VectorField
    schedule: Schedule
    times: Floats
    peaks: Floats
    explicit_step: float
    rtol: float
    atol: Floats

    def steps(self, elapsed: float, state: Floats) -> Iterator[Any]:
        """Yield the solver after each step, for as long as it is faster than explicit steps would be.

        If it fails, the explicit method goes on and names the cause.
        """
        end, rtol = self.schedule.breaks[-1], max(self.rtol, _LEAST_RTOL)
        floor = _roundoff(self.field, self.schedule.arguments(elapsed, state), end - elapsed)
        atol, checked = self.atol + _SMALL * rtol * self.peaks + floor + TINY, not is_tame(self.field)
        # Before SciPy 1.17, LSODA keeps its state in globals.
        with process_lock("LSODA"):
            solver = self._solver(elapsed, state, end, rtol, atol)
            while True:
                start = elapsed
                for _ in range(_TRIAL_STEPS):
                    if not _stepped(solver):
                        return
                    if checked and (missed := self._missed_time(solver, rtol * abs(solver.y) + atol)) is not None:
                        solver = self._solver(elapsed, state, missed, rtol, atol)  # A step has to end there.
                        continue
                    elapsed, state = solver.t, solver.y.copy()
                    yield solver
                    if solver.status == "finished" and solver.t_bound == end:
                        return
                    if solver.status == "finished":
                        solver = self._solver(elapsed, state, end, rtol, atol)
                if elapsed - start < _TRIAL_STEPS * LEAST_GAIN * self.explicit_step:
                    return

    def _solver(self, elapsed: float, state: Floats, end: float, rtol: float, atol: Floats) -> Any:
        from scipy.integrate import LSODA

        field, schedule = self.field, self.schedule
        return LSODA(
            lambda time, x: schedule.direction * field.value_at(schedule.arguments(time, x)),
            elapsed,
            state.copy(),
            end,
            first_step=min(self.explicit_step / 100, end - elapsed),
            max_step=np.diff(schedule.breaks).max(),
            rtol=rtol,
            atol=atol,
            jac=lambda time, x: schedule.direction * field.jacobian_at(schedule.arguments(time, x)),
        )

    def _missed_time(self, solver: Any, tolerances: Floats) -> float | None:
        """The first time to save within the last step at which its interpolant misses the equations, if any."""
        times = self.times[self.times.searchsorted(solver.t_old, "right") : self.times.searchsorted(solver.t)]
        if not len(times):
            return None
        field, schedule, step = self.field, self.schedule, solver.step_size
        path = solver.dense_output()(times + 1j * EPSILON * step)  # The imaginary part is the slope, free of round-off.
        clock = [schedule.origin + schedule.direction * times]
        extras = np.transpose([schedule.arguments(time, np.empty(0)) for time in times]) if field.inputs else clock
        rates = field.evaluate(path.real, list(extras))
        defects = step * schedule.direction * rates - path.imag / EPSILON
        # The fast components forget a defect at once.
        damping = np.eye(field.dimension) - step * schedule.direction * field.jacobian_at(
            schedule.arguments(solver.t, solver.y)
        )
        try:
            errors = np.linalg.solve(damping, defects)
        except np.linalg.LinAlgError:
            errors = defects
        missed = (abs(errors) > DEFECT * tolerances[:, None]).any(axis=0)
        return float(times[missed.argmax()]) if missed.any() else None


def _stepped(solver: Any) -> bool:
    """Take a step, and say whether it succeeded."""
    try:
        with np.errstate(all="ignore"):
            solver.step()
    except UserWarning:  # LSODA warns of a failure, and the user may have made warnings errors.
        return False
    return solver.status != "failed" and bool(np.isfinite(solver.y).all())


def _roundoff(field: VectorField, arguments: Floats, remaining: float) -> Floats:
    """The error that the field's round-off leaves in each variable, over the time in which it forgets errors."""
    sizes = np.empty(field.dimension)
    field.magnitude(1)(arguments, sizes, field.deferred)
    rates = np.maximum(abs(np.diag(field.jacobian_at(arguments))), 1 / remaining)
    return EPSILON * sizes / rates
