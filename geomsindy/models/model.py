"""What every model can do, whether it was written down or identified."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from sympy import Dummy, Expr, Symbol

from geomsindy.arrays import Floats, float_array
from geomsindy.console import Printable
from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.integrators.adaptive.simulation import simulate
from geomsindy.integrators.drives import Drive, Hold, input_samples, named_drives
from geomsindy.integrators.field import HamiltonField, Source, VectorField, cached_field
from geomsindy.integrators.states import laid_out_like, read_states
from geomsindy.models.forecasting.forecast import Forecast
from geomsindy.models.forecasting.rates import rate_score
from geomsindy.symbolic.delays import delays_in
from geomsindy.symbolic.poisson import PoissonMatrix


class Model(Printable):
    """A system of equations that predicts derivatives and simulates trajectories.

    Attributes
    ----------
    names
        The names of the states.
    input_names
        The names of the drives. One that the equations do not use need not be given.
    equations
        The SymPy right-hand side for each state.
    hamiltonian
        The SymPy Hamiltonian, or None.
    poisson
        The matrix B of ż = B ∇H, or None if the state is (q, p) or there is no Hamiltonian.
    conservative
        Whether the equations follow from a Hamiltonian or a Lagrangian alone.
    holds
        What each input did between its samples: ``"constant"``, ``"steps"``, ``"linear"`` or ``"spline"``.
    outputs
        What each column of the fitted data measures, as a SymPy expression. Empty if the columns are the states.
    starts
        By state, its fitted value at the start of each run. Empty if none were fitted.
    """

    holds: Mapping[str, Hold] = MappingProxyType({})
    outputs: Mapping[str, Expr] = MappingProxyType({})
    starts: Mapping[str, Floats] = MappingProxyType({})

    poisson: PoissonMatrix | None = None

    if TYPE_CHECKING:

        @property
        def names(self) -> tuple[str, ...]: ...
        @property
        def input_names(self) -> tuple[str, ...]: ...
        @property
        def equations(self) -> Mapping[str, Expr]: ...
        @property
        def hamiltonian(self) -> Expr | None: ...
        @property
        def conservative(self) -> bool: ...

    @property
    def uses_time(self) -> bool:
        """Whether the equations hold the time ``t`` itself."""
        return self._field.uses_time

    def predict(self, x: Any, *, axis: int | None = None, t: Any = None, inputs: Any = None) -> Floats:
        """The time derivatives at the states `x`, laid out like `x`.

        Parameters
        ----------
        x
            One state, a list of states, or an array of shape (d, n) or (n, d).
            A frame, a series or a dict that has the model's names is read by name.
        axis
            0 if the rows of an array are states, 1 if its columns are. A square array needs it.
        t
            The time of each state, or one for all, if the equations use it.
        inputs
            For each drive, a value for each state, one for all, or a function of `t`.
        """
        states, axis = read_states(x, self.names, axis)
        derivatives = self._evaluate(states, axis, t, inputs, None)
        return derivatives[0] if axis is None else laid_out_like(x, self.names, np.moveaxis(derivatives, 0, axis))

    def energy(self, x: Any, *, axis: int | None = None, t: Any = None, inputs: Any = None) -> Any:
        """The Hamiltonian at each of the states `x`. The arguments are those of `predict`."""
        if self._energy is None:
            raise TypeError("The model has no Hamiltonian. Use HamiltonianSINDy or HamiltonianSystem to get one.")
        return self._evaluate(*read_states(x, self.names, axis), t, inputs, (self._energy,))[0]

    def simulate(
        self, x0: Any, t: Any, *, inputs: Any = None, rtol: float = 1e-12, atol: Any = 0.0, verbose: bool | None = None
    ) -> Floats:
        """The trajectory from `x0` at ``t[0]``, with error control. Stiff equations need no setting.

        Parameters
        ----------
        x0
            One start of shape (d,), or several of shape (m, d).
        t
            The times to return, increasing or decreasing. They do not limit the step, but no barrier or pulse that
            one of them falls in is stepped over.
        inputs
            For each drive, a function of time, samples at `t`, or a constant. A delayed input that was sampled keeps
            its first value before its first sample.
        rtol
            The error allowed in one step, relative to each variable's own size. The default gives about ten digits.
        atol
            An absolute error that is allowed as well, for all variables or for each.
        verbose
            Whether to show a progress bar. By default a long run shows one in a terminal or notebook.

        Returns
        -------
        numpy.ndarray
            Of shape (len(t), d), or (m, len(t), d).

        Raises
        ------
        IntegrationError
            At a blow-up or a singularity. Its `partial` holds the rows that were reached.
        """
        return simulate(self._field, x0, t, self._drives(inputs), rtol, atol, verbose)

    def forecast(
        self, data: TrajectoryData, *, horizon: float | None = None, lead: float | None = None, x0: Any = None
    ) -> Forecast:
        """Predict the runs of `data`, with its inputs, from starts that are fitted to earlier readings only.

        Parameters
        ----------
        data
            The data that was fitted, or other data. It needs only some of the states, or the model's `outputs`.
        horizon
            Start afresh after each such time, as a chaotic system needs. By default each run has one start.
        lead
            Each start, with any unmeasured states, is fitted to the readings of this much time before it. By default
            that is a tenth of the run or a quarter of the horizon, whichever is less.
        x0
            The whole state at the first sample, for all runs or for each, in place of a fitted one.
        """
        return Forecast(self, data, horizon, lead, x0)

    def score(self, data: TrajectoryData | TrainingData, **options: Any) -> float:
        """The R² of ``forecast(data, **options)``, or for `TrainingData` that of the rates. 1 is perfect."""
        if isinstance(data, TrainingData) and not options:
            return rate_score(self, data)
        return self.forecast(data, **options).score  # type: ignore[arg-type]

    def rhs(self, t: float, x: Any, inputs: Any = None) -> Floats:
        """The right-hand side, for ``scipy.integrate.solve_ivp``. Drives go in its ``args=({"u": function},)``."""
        if np.ndim(x) == 2:
            return self.predict(np.asarray(x), axis=1 if len(x) == len(self.names) else 0, t=t, inputs=inputs)
        return self._field.value_at(self._arguments(t, x, inputs))

    def jacobian(self, t: float, x: Any, inputs: Any = None) -> Floats:
        """The exact (d, d) derivative of `rhs` with respect to the state, for the ``jac`` of ``solve_ivp``.

        An entry is infinite or NaN where the derivative is. The kink of ``abs`` and the jump of ``sign`` count as 0.
        """
        return self._field.exact_jacobian_at(self._arguments(t, x, inputs))

    @property
    def _energy(self) -> Expr | None:
        """The energy, as the field's graph reads it."""
        return self.hamiltonian

    @cached_property
    def _field(self) -> VectorField:
        if self.conservative:
            entries = [entry for row in self.poisson or () for entry in row]
            source = HamiltonField(self.hamiltonian, len(self.names), self.poisson)
            return self._field_of(source, [self.hamiltonian, *entries])
        sides = tuple(map(self.equations.__getitem__, self.names))
        return self._field_of(sides, sides)

    def _field_of(self, source: Source, parts: Sequence[Expr], constant_names: tuple[str, ...] = ()) -> VectorField:
        """The field of `source`, which is made of `parts`. Equal ones are shared, and with them their machine code."""
        inputs: list[Expr] = []
        if self.input_names:
            delays = delays_in(parts)
            prompt = set().union(*(part.xreplace({u: Dummy() for u in delays}).free_symbols for part in parts))
            inputs = [*(u for u in map(Symbol, self.input_names) if u in prompt), *delays]
        return cached_field(tuple(self.names), tuple(inputs), source, constant_names)

    def _for_runs(self, count: int) -> list["Model"]:
        """One model for all of `count` runs, or one for each."""
        return [self]

    def _plausible(self, count: int) -> Sequence["Model"]:
        """So many models that are as likely as this one. A written one has no uncertainty."""
        return [self] * count

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_field"}

    def _check_states(self, columns: Floats) -> None:
        """Warn if the model is not to be trusted at the (d, n) states `columns`."""

    def _drives(self, inputs: Any) -> list[Drive]:
        """One for each input of the field."""
        field = self._field
        given = named_drives(inputs, field.input_names, self.input_names)
        pairs = [(u.name, 0.0) if u.is_Symbol else (u.args[0].name, field.number(u.args[1])) for u in field.inputs]
        return [Drive(name, given[name], delay, self.holds.get(name)) for name, delay in pairs]

    def _arguments(self, t: float, x: Any, inputs: Any) -> Floats:
        field, state = self._field, float_array(x, "x")
        if state.size != field.dimension:
            raise ValueError(f"x has shape {state.shape}, but must be one state, a value for each of {field.names}.")
        self._check_states(state.reshape(-1, 1))
        arguments = np.empty(len(field.graph.symbols))
        arguments[: field.dimension], arguments[-1] = state.ravel(), t
        if inputs is not None or field.input_names:
            drives = self._drives(inputs)
            arguments[field.dimension : -1] = [u(t - delay) if callable(u) else u for _, u, delay, _ in drives]
        return arguments

    def _evaluate(
        self, states: Floats, axis: int | None, t: Any, inputs: Any, expressions: tuple[Expr, ...] | None
    ) -> Floats:
        """The field or `expressions`, along a first axis that is followed by the axes of the samples."""
        field = self._field
        columns = states[None] if axis is None else np.moveaxis(states, axis, 0)
        shape = columns.shape[1:]
        uses_time = (
            field.uses_time if expressions is None else any(expr.has(field.graph.symbols[-1]) for expr in expressions)
        )
        drives = self._drives(inputs)
        if t is None and (uses_time or any(callable(drive.signal) for drive in drives)):
            raise ValueError("The model or its inputs depend on time. Pass t=, with the time of each state.")
        times = input_samples(0.0 if t is None else t, "t", np.zeros(shape))
        extras = [drive.at(times).ravel() for drive in drives]
        self._check_states(columns.reshape(field.dimension, -1))
        values = field.evaluate(columns.reshape(field.dimension, -1), [*extras, times.ravel()], expressions)
        return values.reshape(len(values), *shape)
