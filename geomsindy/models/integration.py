"""Run a fixed-step method on a problem."""

from collections.abc import Callable

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.checks import whole_number
from geomsindy.errors import IntegrationError
from geomsindy.integrators.blocks import aligned, block_width, by_member, interleaved, share_blocks, steps_per_call
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.fixed.explicit import explicit_stepper
from geomsindy.integrators.fixed.frame import Stepper
from geomsindy.integrators.fixed.implicit import implicit_stepper
from geomsindy.integrators.fixed.splitting import splitting_stepper
from geomsindy.integrators.methods import IntegrationMethod, SplittingMethod
from geomsindy.integrators.states import allocate_states
from geomsindy.models.problems import HODEProblem, InitialValueProblem
from geomsindy.models.solution import Solution
from geomsindy.models.soundness import raise_at_pole, require_no_pole, require_sound
from geomsindy.progress import progress

_NOT_FINITE = (
    "the state is no longer finite. The solution blows up or meets a singularity, or the step is too long to be "
    "stable. Try a shorter timestep, or ImplicitEuler or Gauss if the equations are stiff."
)
_UNSOLVED = (
    "the implicit equations of the next step did not converge, even with Newton's method. The solution blows up or "
    "meets a singularity, or the step is too long. Try a shorter timestep."
)


def integrate(
    problem: InitialValueProblem, method: IntegrationMethod, *, save_every: int = 1, verbose: bool | None = None
) -> Solution:
    """Solve `problem` with fixed steps of `method`.

    Parameters
    ----------
    problem
        An `ODEProblem` or an `HODEProblem`.
    method
        For example ``RK4()``, ``Gauss(3)`` or ``Splitting(8)``.
    save_every
        Keep the state after every so many steps. The first and the last state are always kept.
    verbose
        Whether to show a progress bar. By default a long run shows one in a terminal or notebook.

    Raises
    ------
    IntegrationError
        At a blow-up, a singularity or a failed implicit solve. Its `partial` is the `Solution` until then.
    """
    _check_arguments(problem, method)
    every = min(whole_number(save_every, "save_every", least=1), problem.nsteps)
    starts = np.atleast_2d(problem.x0)
    problem.model._check_states(starts.T)
    saved = -(-problem.nsteps // every) + 1
    states = allocate_states(len(starts), saved, starts.shape[1], "Raise save_every, or shorten the timespan.")
    run = _Run(problem.model._field, _stepper(problem, method, len(starts)), starts, states, every)
    start, end = problem.timespan
    whole_steps = problem.nsteps - (problem.last_step != problem.timestep)
    with progress("Integrating", problem.nsteps, verbose) as report:
        reached = run.advance(whole_steps, start, problem.timestep, report)
        if reached == whole_steps < problem.nsteps:
            origin = start + whole_steps * (problem.timestep - problem.last_step)
            reached = run.advance(problem.nsteps, origin, problem.last_step, report)

    complete = reached == problem.nsteps
    times = np.arange(0, saved * every if complete else reached + 1, every, dtype=np.float64)
    times *= problem.timestep
    times += start
    if complete:
        times[-1], states[:, -1] = end, run.current_states()
    solution = Solution(times, states[0 if problem.x0.ndim == 1 else slice(None), : len(times)], problem)
    if steps := run.steps_near_poles():
        require_no_pole(solution, steps, reached)
    if not complete:
        if method.isexplicit:
            raise_at_pole(solution, start + (reached + 1) * problem.timestep)
        where = f"for start {run.failed_member()}, " if problem.x0.ndim == 2 else ""
        cause = _NOT_FINITE if method.isexplicit else _UNSOLVED
        raise IntegrationError(start + reached * problem.timestep, where + cause, solution)
    require_sound(solution, method)
    return solution


def _check_arguments(problem: InitialValueProblem, method: IntegrationMethod) -> None:
    if not isinstance(problem, InitialValueProblem):
        raise TypeError(f"problem must be an ODEProblem or an HODEProblem, not a {type(problem).__name__}.")
    if not isinstance(method, IntegrationMethod):
        raise TypeError(
            f"method must be an instance of an integration method, as in RK4() or Gauss(2), not {method!r}."
        )
    if isinstance(method, SplittingMethod) and not isinstance(problem, HODEProblem):
        raise TypeError(
            f"{method.name} needs an HODEProblem, with a separable Hamiltonian. For an ODEProblem, use RK4 or Gauss."
        )


def _stepper(problem: InitialValueProblem, method: IntegrationMethod, members: int) -> Stepper:
    field = problem.model._field
    if method.isimplicit:
        return field.built(implicit_stepper, method)
    if isinstance(method, SplittingMethod):
        return field.built(splitting_stepper, method, block_width(members, field.cost, most_registers=4))
    return field.built(explicit_stepper, method, block_width(members, field.cost))


class _Run:
    """An ensemble on its way, which fills `states`, of shape (members, saved, dimension)."""

    def __init__(self, field: VectorField, stepper: Stepper, starts: Floats, states: Floats, every: int) -> None:
        self._field, self._stepper, self._states, self._every = field, stepper, states, every
        self._members, self._dimension = starts.shape
        states[:, 0] = starts
        blocks = interleaved(starts, stepper.width)
        self._memory = aligned(len(blocks), stepper.rows, stepper.width)
        self._memory[:, : self._dimension] = blocks
        self._reached, self._failed = np.zeros((2, len(blocks)), dtype=np.int64)
        self._near_poles = np.tile(np.array([np.iinfo(np.int64).max, -1]), (len(blocks), 1))

    def advance(self, stop: int, origin: float, step: float, report: Callable[[int], object]) -> int:
        """Take all members to step `stop`, or else as far as the first to fail. Returns that step."""
        blocks, reached, failed = len(self._memory), self._reached, self._failed

        def advance_blocks(first: int, last: int) -> None:
            arrays = (aligned(self._stepper.scratch), self._memory, reached, failed, self._near_poles, self._states)
            plan = (*self._states.shape[:2], self._every, stop, steps_per_call(self._stepper.cost, blocks))
            self._stepper.kernel(first, last, *arrays, *plan, origin, step, self._field.deferred)

        while (before := int(reached.min())) < stop:
            share_blocks(advance_blocks, blocks)
            if failed.any() and self._stepper.fallback:
                self._stepper, failed[:] = self._stepper.fallback(), 0
            stop = int(reached[failed != 0].min(initial=stop))
            report(int(reached.min()) - before)
        return stop

    def steps_near_poles(self) -> range:
        """From the first step that may have met a pole to the last."""
        return range(self._near_poles[:, 0].min(), self._near_poles[:, 1].max() + 1)

    def current_states(self) -> Floats:
        return by_member(self._memory[:, : self._dimension], self._members)

    def failed_member(self) -> int:
        """The member that failed first."""
        block = min(np.flatnonzero(self._failed).tolist(), key=self._reached.__getitem__)
        finite = np.isfinite(self._memory[block, : self._dimension]).all(axis=0)
        return block * self._stepper.width + int(np.argmin(finite))
