"""Failures that leave every number finite: a fixed step can jump across a singularity, or stop short of overflow."""

import numpy as np
import sympy

from geomsindy.arrays import Floats, Mask
from geomsindy.errors import IntegrationError
from geomsindy.integrators.crossings import require_finite_field, require_no_wall
from geomsindy.integrators.methods import IntegrationMethod, SplittingMethod
from geomsindy.models.invariants import values_along
from geomsindy.models.solution import Solution

# No step that follows the solution multiplies a variable by this much, and the next step by more.
_RUNAWAY = 10.0
# After a collision the energy is wrong but steady. That of a merely coarse method swings or drifts by more than this.
_STEADY = 1e-3
_STEADY_STATES = 3
# A share of the energy's terms at the start.
_KEPT = 1e-8

# Explicit Euler, the slowest to notice a pole, grows by over this share a step once the true solution has passed it.
_SUSPECT_GROWTH = 0.02
# Such a run has grown by far more than this factor, and its own pole lies within so many steps of the true one.
_LEAST_GAIN, _POLE_STEPS = 2.0, 200
# Enough to tell whether a pole lies ahead, if not exactly when.
_PROBE_RTOL = 1e-6
# A state saved within this share of a step before a pole was saved at it.
_ROUNDING = 1e-6

_EXPLODING = "the state grows faster than exponentially, so the solution blows up or the step is far too long."
_COLLIDED = (
    "the energy jumped by more than its own size, so a step crossed a singularity such as a collision. "
    "For a near miss, use a shorter timestep or model.simulate."
)


def require_sound(solution: Solution, method: IntegrationMethod) -> None:
    """Raise `IntegrationError` if the finished `solution` shows such a failure. A sound one costs a few evaluations."""
    model = solution.problem.model
    try:
        require_no_wall(model._field, solution.t, solution.states)
    except IntegrationError as error:
        raise IntegrationError(error.time, error.cause, _rows(solution, slice(error.partial.shape[-2]))) from None
    with np.errstate(all="ignore"):
        if model.conservative and not model._field.uses_time and len(solution.t) > _STEADY_STATES:
            changes, sizes = _energy_changes(_rows(solution, [0, *range(-_STEADY_STATES, 0)]))
            # With T(p) + V(q), a run that nears a singularity cannot keep its energy this well.
            if isinstance(method, SplittingMethod) and (abs(changes) < _KEPT * sizes[..., :1]).all():
                return
            if _after_collision(changes, sizes).any():
                _raise_at_first(solution, _after_collision(*_energy_changes(solution)), _COLLIDED)
        if not method.isexplicit:
            return
        growth, next_growth = _growth(_rows(solution, [-1]))
        if _near_pole(solution, growth[..., 0, :], next_growth[..., 0, :]):
            raise_at_pole(solution, solution.t[-1])
        if not method.issymplectic and _exploding(growth, next_growth).any():
            _raise_at_first(solution, _exploding(*_growth(solution)), _EXPLODING)


def require_no_pole(solution: Solution, steps: range, reached: int) -> None:
    """Raise if the solution ends at a pole in or near `steps`, of which the run took `reached`."""
    problem = solution.problem
    start, end = problem.timespan
    last = min(steps.stop + _POLE_STEPS, reached + 1)
    if steps.start < reached:
        until = end if last >= problem.nsteps else start + last * problem.timestep
        raise_at_pole(solution, until, start + steps.start * problem.timestep)


def raise_at_pole(solution: Solution, end: float, begin: float | None = None) -> None:
    """Raise at the time of a pole or a collision, if the steps ran past one from shortly before `begin` to `end`."""
    problem, watched, begin = solution.problem, begin is not None, end if begin is None else begin
    row = _sound_row(solution, begin)
    try:
        times = np.unique(np.linspace(solution.t[row], end, _POLE_STEPS))[:: int(np.sign(problem.timestep))]
        path = problem.model.simulate(solution.states[..., row, :], times, verbose=False)
        if watched:
            require_finite_field(problem.model._field, times, path)
    except IntegrationError as error:
        before = int(np.count_nonzero((error.time - solution.t) / problem.timestep > _ROUNDING))
        advice = " If the earlier steps' errors led here, use a shorter timestep." if row else ""
        raise IntegrationError(error.time, error.cause + advice, _rows(solution, slice(max(before, 1)))) from None


def _sound_row(solution: Solution, time: float) -> int:
    """The last row that a pole near `time` has not spoiled."""
    return max(int(np.count_nonzero((time - solution.t) / solution.problem.timestep >= _POLE_STEPS)) - 1, 0)


def _near_pole(solution: Solution, growth: Floats, next_growth: Floats) -> bool:
    """Whether the last state may be about to blow up. One that is growing ever faster is followed to find out."""
    last, problem = solution.states[..., -1, :], solution.problem
    rising = (growth > 1 + _SUSPECT_GROWTH) & (abs(last) > _LEAST_GAIN * abs(problem.x0))
    suspects = rising & ~(next_growth < growth)
    if suspects.any():
        suspects &= abs(last) >= np.maximum(solution.states.max(axis=-2), -solution.states.min(axis=-2))
    members = suspects.any(axis=-1)
    # A state that has run away may move far too fast to follow, so the steps that led to it are retraced instead.
    wild, end = members & (rising & (growth > _RUNAWAY)).any(axis=-1), solution.t[-1]
    row, model = _sound_row(solution, end), problem.model
    try:
        if wild.any():
            model.simulate(solution.states[..., row, :][wild], [solution.t[row], end], verbose=False)
        if (ahead := members & ~wild).any():
            model.simulate(last[ahead], [end, end + _POLE_STEPS * problem.timestep], rtol=_PROBE_RTOL, verbose=False)
    except IntegrationError:
        return True
    return False


def _rows(solution: Solution, rows: list[int] | slice) -> Solution:
    return Solution(solution.t[rows], solution.states[..., rows, :], solution.problem)


def _energy_changes(solution: Solution) -> tuple[Floats, Floats]:
    """The change of the energy since the start, and the size of its terms."""
    terms = values_along(solution, sympy.Add.make_args(solution.problem.model._energy))
    energies = terms.sum(axis=0)
    return energies - energies[..., :1], abs(terms).sum(axis=0)


def _after_collision(changes: Floats, sizes: Floats) -> Mask:
    gain = changes[..., -1]
    large = gain > np.maximum(sizes[..., 0], sizes[..., -1] / 2)
    steady = np.ptp(changes[..., -_STEADY_STATES:], axis=-1) < _STEADY * gain
    sudden = np.diff(changes).max(axis=-1) > gain / 4
    return (large & steady & sudden)[..., None] & (abs(changes) > sizes[..., :1])


def _growth(solution: Solution) -> tuple[Floats, Floats]:
    """The factors by which two Euler steps would multiply each saved number."""
    field, step = solution.problem.model._field, solution.problem.timestep
    times = np.broadcast_to(solution.t, solution.states.shape[:-1])
    now = solution.states.reshape(-1, field.dimension).T
    soon = now + step * field.evaluate(now, [times.ravel()])
    later = soon + step * field.evaluate(soon, [times.ravel()])
    next_growth = np.where(np.isinf(soon), np.inf, abs(later / soon))
    return abs(soon / now).T.reshape(solution.states.shape), next_growth.T.reshape(solution.states.shape)


def _exploding(growth: Floats, next_growth: Floats) -> Mask:
    return np.any((growth > _RUNAWAY) & (next_growth >= _RUNAWAY * growth), axis=-1)


def _raise_at_first(solution: Solution, unsound: Mask, cause: str) -> None:
    if unsound.any():
        row, member = np.argwhere(np.atleast_2d(unsound).T)[0]
        partial = _rows(solution, slice(max(row, 1)))
        raise IntegrationError(float(partial.t[-1]), f"for start {member}, " * (unsound.ndim == 2) + cause, partial)
