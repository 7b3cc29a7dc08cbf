"""The result of an integration."""

from dataclasses import dataclass

from geomsindy.arrays import Floats
from geomsindy.console import Printable
from geomsindy.models.problems import HODEProblem, InitialValueProblem


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Printable):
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
