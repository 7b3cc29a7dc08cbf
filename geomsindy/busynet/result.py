"""What BuSyNet returns: a Hamiltonian in the actions, and the map between states and action-angle coordinates."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sympy import Dummy, Expr

from geomsindy.arrays import Floats, finite_array
from geomsindy.busynet import record
from geomsindy.busynet.coverage import Coverage
from geomsindy.busynet.diagnostics import BuSyNetDiagnostics
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.encoder import Encoder
from geomsindy.busynet.field import action_nodes, field_nodes
from geomsindy.busynet.formula import Formula, action_symbols
from geomsindy.console import printable
from geomsindy.entries import Entry
from geomsindy.errors import warn_of
from geomsindy.integrators.field import VectorField, cached_field
from geomsindy.integrators.states import read_starts, read_states
from geomsindy.jit import compile_evaluator
from geomsindy.methods import report
from geomsindy.models import Model
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.poisson import hamilton_equations
from geomsindy.symbolic.printing import format_number

if TYPE_CHECKING:
    import pandas

_TEXT_WIDTH = 110


@dataclass(frozen=True, eq=False, repr=False)
class BuSyNetResult(Model):
    """An integrable system in action-angle coordinates. It needs neither torch nor Pint.

    States and times are in the units of the data. Actions, frequencies and energies are in J s, rad/s and J.
    Every call raises an `IdentificationWarning` for states or actions outside those of the training orbits.

    Attributes
    ----------
    names
        The positions and then the momenta.
    diagnostics
        The quality of the fit, with its warnings.
    """

    names: tuple[str, ...]
    _angles: tuple[int, ...]
    _factors: Floats
    _second: float
    _formula: Formula
    _encoder: Encoder
    _coverage: Coverage
    diagnostics: BuSyNetDiagnostics

    input_names: ClassVar[tuple[str, ...]] = ()
    conservative: ClassVar[bool] = True

    @property
    def hamiltonian(self) -> Expr:
        """H in the actions ``I0, I1, …`` and the parameters' symbols."""
        return self._formula.expression

    @property
    def equations(self) -> dict[str, Expr]:
        """Hamilton's equations for the angles ``theta0, theta1, …`` and the actions."""
        actions = self._action_names
        stand_ins = [f"{name}\0" for name in actions]  # A parameter may be called theta0, but not this.
        rates = hamilton_equations(self.hamiltonian, [*stand_ins, *actions]).values()
        return dict(zip([*(f"theta{name[1:]}" for name in actions), *actions], rates, strict=True))

    @property
    def parameters(self) -> dict[str, float]:
        """The value of each parameter, in SI units."""
        return {parameter.name: parameter.value for parameter in self._formula.parameters}

    @property
    def exponents(self) -> dict[str, Fraction | None]:
        """The exponents of the actions, ``"I"``, and of each parameter, or None where the units do not fix one."""
        return UnitConstraint(self._formula.parameters).exponents

    @property
    def terms(self) -> list[Expr]:
        """The terms of H or, if H is a power of a sum as in Eq. 10, those of the sum."""
        return list(self._formula.terms)

    @property
    def nterms(self) -> int:
        """The number of `terms`."""
        return len(self._formula.terms)

    @property
    def degreesoffreedom(self) -> int:
        """The number of positions."""
        return len(self.names) // 2

    @property
    def coefficients(self) -> Floats:
        """The dimensionless coefficient of each of the `terms`."""
        return self._formula.coefficients.copy()

    @property
    def standard_errors(self) -> Floats:
        """The standard error of each coefficient."""
        return self._formula.standard_errors.copy()

    @property
    def actions(self) -> Floats:
        """The (orbits, n) actions of the training orbits. That of a rotating angle has the sign of its momentum."""
        return self._coverage.actions.copy()

    def encode(self, z: Any, *, axis: int | None = None) -> tuple[Floats, Floats]:
        """The actions and angles of the states `z`, each laid out like `z`.

        The angle of a librating pair lies within ±π. That of a rotating pair counts the turns that `z` does.
        `axis` is 0 if the rows of an array are states and 1 if its columns are. A square array needs it.
        """
        columns, restore = _as_columns(z, self.names, axis)
        actions, angles = self._encoder.encode(self._centred(columns))
        self._check_actions(actions)
        return restore(actions), restore(angles)

    def decode(self, I: Any, theta: Any, *, axis: int | None = None) -> Floats:  # noqa: E741
        """The states with the actions `I` and the angles `theta`. Either may be one vector for all."""
        actions, like_actions = self._read_actions(I, axis)
        angles, like_angles = _as_columns(theta, self._action_names, axis)
        restore = like_actions if actions.size > angles.size else like_angles
        return restore(self._encoder.decode(*np.broadcast_arrays(actions, angles)) / self._factors[:, None])

    def frequencies(self, I: Any, *, axis: int | None = None) -> Floats:  # noqa: E741
        """∂H/∂I at the actions `I`, laid out like them."""
        actions, restore = self._read_actions(I, axis)
        return restore(self._head(actions)[1:])

    def energy(self, x: Any, *, axis: int | None = None, t: Any = None, inputs: Any = None) -> Any:
        """H at each of the states `x`, through their learnt actions."""
        columns, restore = _as_columns(x, self.names, axis)
        actions = self._encoder.encode(self._centred(columns))[0]
        self._check_actions(actions)
        return restore(self._head(actions)[0], False)

    def simulate(
        self, x0: Any, t: Any, *, inputs: Any = None, rtol: float = 0.0, atol: Any = 0.0, verbose: bool | None = None
    ) -> Floats:
        """The trajectory from `x0` at ``t[0]``: the actions stay, and the angles advance uniformly.

        There is no time step, so any time costs the same, and `rtol`, `atol` and `verbose` have no effect.

        Parameters
        ----------
        x0
            One start of shape (d,), or several of shape (m, d).
        t
            The times to return.

        Returns
        -------
        numpy.ndarray
            Of shape (len(t), d), or (m, len(t), d).

        Warns
        -----
        IdentificationWarning
            If a start lies outside the trained actions.
        """
        starts, times = read_starts(x0, self.names, "x0"), finite_array(t, "t")
        if times.ndim != 1 or not times.size:
            raise ValueError(f"t has shape {times.shape}, but must list the times to return, the start first.")
        if inputs:
            raise ValueError("The model has no inputs. Leave out inputs=.")
        columns = np.atleast_2d(starts).T
        centred = self._centred(columns)
        actions, angles = self._encoder.encode(centred)
        self._check_actions(actions)
        angles = angles[:, :, None] + self._head(actions)[1:, :, None] * (times - times[0]) * self._second
        states = self._encoder.decode(np.repeat(actions, len(times), axis=1), angles.reshape(len(angles), -1))
        whole_turns = columns * self._factors[:, None] - centred
        states = states.T.reshape(-1, len(times), len(columns)) + whole_turns.T[:, None]
        return (states / self._factors).reshape(*starts.shape[:-1], len(times), -1)

    def latex(self) -> str:
        """The Hamiltonian in LaTeX, without math delimiters."""
        return f"H = {self._formula.latex()}"

    def _repr_latex_(self) -> str:
        return report.notebook(self.latex(), self._remarks())

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each of the `terms`: ``equation``, ``term``, ``coefficient`` and ``standard_error``."""
        return report.frame([report.Sum.of("energy", "H", self.terms, self.coefficients, self.standard_errors)])

    def to_record(self) -> dict[str, Any]:
        """The result as a dict that JSON can hold. It has none of the training samples."""
        return record.write(**{part.name.lstrip("_"): getattr(self, part.name) for part in fields(self)})

    @classmethod
    def from_record(cls, source: Mapping[str, Any]) -> Self:
        """The result that `to_record` wrote. The record is checked, and nothing in it is run as code."""
        return cls(*record.read(Entry(source, "The BuSyNet record")))

    def __repr__(self) -> str:
        lines = (textwrap.fill(remark, _TEXT_WIDTH, break_on_hyphens=False) for remark in self._remarks())
        return printable("\n".join([f"H = {self._formula.text()}", "", *lines]))

    def _remarks(self) -> list[str]:
        quality, actions = self.diagnostics, self._coverage.actions
        values = ", ".join(f"{p.name} = {p.value:.6g} {p.unit}".strip() for p in self._formula.parameters)
        ranges = ", ".join(
            f"{name} {' to '.join(dict.fromkeys(map(format_number, (column.min(), column.max()))))}"
            for name, column in zip(self._action_names, actions.T, strict=True)
        )
        return [
            f"Parameters: {values}.",
            f"Actions of {len(actions)} orbit{'s' * (len(actions) > 1)}, in J s: {ranges}.",
            f"Standard errors of the coefficients: {', '.join(f'{error:.1e}' for error in self.standard_errors)}.",
            f"Frequencies fit to {quality.frequency_error:.1e}. "
            f"Expected MSE/variance over 25 periods: {quality.forecast_error:.1e}.",
            *quality.notes,
            *(f"Warning: {doubt}" for doubt in quality.warnings),
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @cached_property
    def _field(self) -> VectorField:
        # A network is too deeply nested for SymPy, so it writes its own nodes.
        return cached_field(tuple(self.names), (), self._field_nodes)

    def _field_nodes(self, graph: Graph) -> list[int]:
        return field_nodes(graph, self._encoder, self._formula, self._swinging, self._factors, self._second)

    @property
    def _action_names(self) -> list[str]:
        return [symbol.name for symbol in action_symbols(len(self.names) // 2)]

    @property
    def _swinging(self) -> list[int]:
        return [angle for angle in self._angles if self._encoder.frame.librating[angle]]

    @cached_property
    def _head(self) -> Callable[[Floats], Floats]:
        """From (n, N) actions to H and the n rows of its gradient."""
        graph, unit = Graph([Dummy() for _ in self._action_names]), self._encoder.frame.action
        energy = graph.sum(map(graph.node, self._formula.numeric(graph.symbols, unit).values()))
        slopes = graph.gradient(energy)
        rates = [graph.scale(1 / unit, slopes.get(pair, graph.zero)) for pair in range(len(graph.symbols))]
        evaluate = compile_evaluator(graph, [energy, *rates])
        return lambda actions: evaluate(actions / unit)

    def _centred(self, columns: Floats) -> Floats:
        """The states in SI units, with each librating angle within half a turn of its centre."""
        states = columns * self._factors[:, None]
        offsets = states[self._swinging] - self._encoder.frame.centre[self._swinging, None]
        states[self._swinging] -= 2 * np.pi * np.rint(offsets / (2 * np.pi))
        return states

    def _check_states(self, columns: Floats) -> None:
        self._check_actions(self._compiled_actions(columns) * self._encoder.frame.action)

    def _check_actions(self, actions: Floats) -> None:
        if doubt := self._coverage.doubt(self._encoder, actions.T):
            warn_of(doubt)

    @cached_property
    def _compiled_actions(self) -> Callable[[Floats], Floats]:
        """From (d, N) states to their scaled actions, fast enough to run at each call of `rhs`."""
        graph = Graph([Dummy() for _ in self.names])
        actions = action_nodes(graph, self._encoder, self._swinging, self._factors)
        return compile_evaluator(graph, [graph.node(action) for action in actions])

    def _read_actions(self, given: Any, axis: int | None) -> tuple[Floats, Callable[..., Any]]:
        actions, restore = _as_columns(given, self._action_names, axis)
        if (actions[self._encoder.frame.librating] < 0).any():
            raise ValueError("I holds a negative action of a librating pair, which is an area and cannot be negative.")
        self._check_actions(actions)
        return actions, restore


def _as_columns(given: Any, names: Sequence[str], axis: int | None) -> tuple[Floats, Callable[..., Any]]:
    """`given` with a row for each of `names`, and a function that lays rows, or one value a column, out like it."""
    values, axis = read_states(given, names, axis)
    columns = values[None] if axis is None else np.moveaxis(values, axis, 0)

    def restore(rows: Floats, several: bool = True) -> Any:
        if not several or (axis is None and len(rows) == 1):
            return rows.reshape(columns.shape[1:])[()]
        return np.moveaxis(rows.reshape(len(rows), *columns.shape[1:]), 0, axis or 0)

    return columns.reshape(len(names), -1), restore
