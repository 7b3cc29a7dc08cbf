"""Initial value problems."""

import math
from typing import Any

import numpy as np

from geomsindy.arrays import Floats, finite_array
from geomsindy.console import Printable
from geomsindy.integrators.states import read_starts
from geomsindy.models.model import Model

# Beyond this the step count is no longer exact in float64, and the run would take years.
_MOST_STEPS = 2**53


class InitialValueProblem(Printable):
    """A model, a time span, a step and one or several starts.

    Attributes
    ----------
    x0
        The whole starting state, of shape (d,), or (m, d) for an ensemble.
    timestep
        The step, which is negative if the span runs backwards.
    nsteps, last_step
        The number of steps, and the length of the last, which is shorter if `timestep` does not divide the span.
    """

    x0: Floats

    def __init__(self, model: Model, timespan: Any, timestep: float) -> None:
        if not isinstance(model, Model):
            remedy = "Call it first" if callable(model) else "Pass one"
            raise TypeError(
                f"The model must be an identified result, an ODESystem or a HamiltonianSystem, not a "
                f"{type(model).__name__}. {remedy}, as in gs.systems.pendulum(), or write the equations as text."
            )
        self._require_suitable(model)
        if model.input_names and (drives := model._field.input_names):
            raise ValueError(
                f"The model is driven by the inputs {list(drives)}, which a problem does not hold. "
                "Use model.simulate(x0, t, inputs=...)."
            )
        span, step = finite_array(timespan, "timespan"), finite_array(timestep, "timestep")
        if span.shape != (2,) or span[0] == span[1]:
            raise ValueError(f"timespan must be two different times, (start, end), not {timespan!r}.")
        start, end = span.tolist()
        if step.ndim or step == 0 or (step < 0 and end > start):
            raise ValueError(f"timestep must be one positive number, not {timestep!r}.")
        self.model, self.timespan, self.timestep = model, (start, end), math.copysign(step, end - start)
        count = (end - start) / self.timestep
        if count > _MOST_STEPS:
            raise ValueError(f"The span takes {count:.3g} steps of {timestep:g}, too many to run. Use a longer step.")
        # A remainder within the rounding of the times is no step of its own.
        slack = 4 * math.ulp(max(abs(start), abs(end))) / abs(self.timestep) + 1e-9
        divides = round(count) > 0 and abs(count - round(count)) <= slack
        self.nsteps = round(count) if divides else math.ceil(count)
        self.last_step = self.timestep if divides else (end - start) - (self.nsteps - 1) * self.timestep

    def _require_suitable(self, model: Model) -> None:
        """Raise if this kind of problem cannot hold `model`."""

    def __repr__(self) -> str:
        starts = f"{len(self.x0)} starts" if self.x0.ndim == 2 else f"start {self.x0.tolist()}"
        return f"<{type(self).__name__} in {list(self.model.names)}: {self.timespan}, step {self.timestep:g}, {starts}>"


class ODEProblem(InitialValueProblem):
    """The equations of any model, from a given start.

    Parameters
    ----------
    model
        An identified result or a known system.
    timespan
        The first and the last time. They may run backwards.
    timestep
        The fixed step. If it does not divide the span, the last step is shorter.
    x0
        One start of shape (d,), or an ensemble of shape (m, d).
    """

    def __init__(self, model: Model, timespan: Any, timestep: float, x0: Any) -> None:
        super().__init__(model, timespan, timestep)
        self.x0 = read_starts(x0, model.names, "x0")


class HODEProblem(InitialValueProblem):
    """Hamilton's equations of a conservative model, from a given start.

    Parameters
    ----------
    model, timespan, timestep
        As for `ODEProblem`.
    q0, p0
        Positions and momenta, each of shape (n,) or, for an ensemble, (m, n).
    """

    def __init__(self, model: Model, timespan: Any, timestep: float, q0: Any, p0: Any) -> None:
        super().__init__(model, timespan, timestep)
        half = len(model.names) // 2
        q, p = read_starts(q0, model.names[:half], "q0"), read_starts(p0, model.names[half:], "p0")
        if q.ndim == p.ndim and q.shape != p.shape:
            raise ValueError(f"q0 has {len(q)} starts and p0 has {len(p)}. Give as many of each, or one for all.")
        self.x0 = np.concatenate(np.broadcast_arrays(q, p), axis=-1)
        self.q0, self.p0 = self.x0[..., :half], self.x0[..., half:]

    def _require_suitable(self, model: Model) -> None:
        if hasattr(model, "to_hamiltonian"):
            raise TypeError(
                "HODEProblem needs momenta, but this model's state holds velocities. Pass model.to_hamiltonian(), "
                "and model.momenta(state) as p0."
            )
        if model.poisson is not None:
            raise TypeError(
                "HODEProblem and the splitting methods need positions and momenta, but this model has its own "
                "Poisson matrix. Use ODEProblem with Gauss, which keeps linear and quadratic Casimirs."
            )
        if not model.conservative:
            lack = "has no Hamiltonian" if model.hamiltonian is None else "has non-conservative forces"
            raise TypeError(
                f"HODEProblem needs a conservative model, but this one {lack}. Use ODEProblem, or simulate."
            )
