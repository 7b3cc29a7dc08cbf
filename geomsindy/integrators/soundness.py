"""Failures that leave every number finite: a fixed step can jump across a singularity, or stop short of overflow."""

import numpy as np
import sympy

from geomsindy.errors import IntegrationError
from geomsindy.integrators.invariants import values_along
from geomsindy.integrators.methods import IntegrationMethod
from geomsindy.integrators.solution import Solution
from geomsindy.models import vector_field
from geomsindy.regression.arrays import Mask

# No step that follows the solution multiplies a variable by this much, and the next step by more.
_RUNAWAY = 10.0
# After a collision the energy is wrong but steady. That of a merely coarse method swings or drifts by more than this.
_STEADY = 1e-3
_STEADY_STATES = 3

_EXPLODING = "the state grows faster than exponentially, so the solution blows up or the step is far too long."
_COLLIDED = (
    "the energy jumped by more than its own size, so a step crossed a singularity such as a collision. "
    "For a near miss, use a shorter timestep or model.simulate."
)


def require_sound(solution: Solution, method: IntegrationMethod) -> None:
    """Raise `IntegrationError` if the finished `solution` shows such a failure. A sound one costs a few evaluations."""
    model = solution.problem.model
    with np.errstate(all="ignore"):
        if model.conservative and not vector_field(model).uses_time and len(solution.t) > _STEADY_STATES:
            ends = _rows(solution, [0, *range(-_STEADY_STATES, 0)])
            if _after_collision(ends).any():
                _raise_at_first(solution, _after_collision(solution), _COLLIDED)
        if method.isexplicit and not method.issymplectic and _exploding(_rows(solution, [-1])).any():
            _raise_at_first(solution, _exploding(solution), _EXPLODING)


def _rows(solution: Solution, rows: list[int] | slice) -> Solution:
    return Solution(solution.t[rows], solution.states[..., rows, :], solution.problem)


def _after_collision(solution: Solution) -> Mask:
    terms = values_along(solution, sympy.Add.make_args(solution.problem.model.hamiltonian))
    energies, sizes = terms.sum(axis=0), abs(terms).sum(axis=0)
    changes = energies - energies[..., :1]
    gain = changes[..., -1]
    large = gain > np.maximum(sizes[..., 0], sizes[..., -1] / 2)
    steady = np.ptp(changes[..., -_STEADY_STATES:], axis=-1) < _STEADY * gain
    sudden = np.diff(changes).max(axis=-1) > gain / 4
    return (large & steady & sudden)[..., None] & (abs(changes) > sizes[..., :1])


def _exploding(solution: Solution) -> Mask:
    field, step = vector_field(solution.problem.model), solution.problem.timestep
    times = np.broadcast_to(solution.t, solution.states.shape[:-1])
    now = solution.states.reshape(-1, field.dimension).T
    soon = now + step * field.evaluate(now, [times.ravel()])
    later = soon + step * field.evaluate(soon, [times.ravel()])
    growth = abs(soon / now)
    runaway = (growth > _RUNAWAY) & (abs(later / soon) > _RUNAWAY * growth)
    return np.reshape(runaway.any(axis=0), times.shape)


def _raise_at_first(solution: Solution, unsound: Mask, cause: str) -> None:
    if unsound.any():
        row, member = np.argwhere(np.atleast_2d(unsound).T)[0]
        partial = _rows(solution, slice(max(row, 1)))
        raise IntegrationError(float(partial.t[-1]), f"for start {member}, " * (unsound.ndim == 2) + cause, partial)
