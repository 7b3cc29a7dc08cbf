"""The result of an integration."""

import math
import os
from dataclasses import dataclass

import numpy as np

from geomsindy.integrators.problems import HODEProblem, InitialValueProblem
from geomsindy.regression.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The saved states of a problem. An ensemble adds a leading axis to `states`, `q` and `p`.

    Attributes
    ----------
    t
        The times, of shape (n,).
    states
        The whole state at each time, of shape (n, d).
    problem
        The problem that was solved.
    """

    t: Floats
    states: Floats
    problem: InitialValueProblem

    @property
    def q(self) -> Floats:
        """The positions, or the whole state of an `ODEProblem`: ``q[n]`` is a state and ``q[:, j]`` a component."""
        return self.states if self.p is None else self.states[..., : self.states.shape[-1] // 2]

    @property
    def p(self) -> Floats | None:
        """The momenta, laid out like `q`. None for an `ODEProblem`."""
        return self.states[..., self.states.shape[-1] // 2 :] if isinstance(self.problem, HODEProblem) else None

    def __repr__(self) -> str:
        runs = f"{len(self.states)} runs of " if self.states.ndim == 3 else ""
        names = list(self.problem.model.names)
        return f"<Solution in {names}: {runs}{len(self.t)} states from t = {self.t[0]:g} to {self.t[-1]:g}>"


def allocate_states(members: int, times: int, dimension: int, remedy: str) -> Floats:
    """An empty (members, times, dimension) array, refused if it and its times do not fit in this machine's memory."""
    size = 8 * times * (members * dimension + 1)
    # Windows has no sysconf, and needs none: it refuses an allocation that it cannot back.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    if size > memory:
        raise SolutionTooLarge(
            f"The solution would have {members * times:,} states and take {size / 1e9:,.1f} GB, "
            f"but this machine has {memory / 1e9:.1f} GB of memory. {remedy}"
        )
    return np.empty((members, times, dimension))


class SolutionTooLarge(MemoryError, ValueError):
    """The arguments ask for more states than memory holds."""
