"""What BuSyNet returns: a Hamiltonian in the actions, and the map between states and action-angle coordinates."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import sympy
from sympy import Expr, Symbol

from geomsindy.arrays import Floats, finite_array
from geomsindy.busynet import record
from geomsindy.busynet.atlas import Atlas
from geomsindy.busynet.diagnostics import BuSyNetDiagnostics
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.formula import Formula, action_symbols
from geomsindy.busynet.nodes import field_nodes, input_nodes
from geomsindy.busynet.quantities import read_parameter, require_extra
from geomsindy.busynet.scaled import ScaledModel
from geomsindy.checks import whole_number
from geomsindy.console import printable
from geomsindy.entries import Entry
from geomsindy.errors import is_unwarned, warn_of
from geomsindy.integrators.field import VectorField, cached_field
from geomsindy.integrators.states import read_starts, read_states
from geomsindy.methods import report
from geomsindy.models import Model
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.poisson import hamilton_equations
from geomsindy.symbolic.printing import format_number

if TYPE_CHECKING:
    import pandas

_TEXT_WIDTH = 110
# Stands for H in the field's graph, since a formula with several charts is no function of the state.
_ENERGY = sympy.Dummy("H")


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
    _model: ScaledModel
    _actions: Floats
    diagnostics: BuSyNetDiagnostics

    input_names: ClassVar[tuple[str, ...]] = ()
    conservative: ClassVar[bool] = True

    @property
    def hamiltonian(self) -> Expr:
        """H in the actions ``I0, I1, …`` and the parameters' symbols. With several charts it is a ``Piecewise``."""
        if len(own := self.hamiltonians) == 1:
            return own[0]
        return sympy.Piecewise(*((each, sympy.Eq(Symbol("chart"), chart)) for chart, each in enumerate(own)))

    @property
    def hamiltonians(self) -> list[Expr]:
        """H in each chart: the wells from left to right, then the orbits around them, then those that go round."""
        return [formula.expression for formula in self._model.written]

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
        return {parameter.name: parameter.value for parameter in self._model.parameters}

    @property
    def constants(self) -> dict[str, float]:
        """The same as `parameters`, by the name that other models use."""
        return self.parameters

    @property
    def exponents(self) -> dict[str, Fraction | None]:
        """The exponents of the actions, ``"I"``, and of each parameter, or None where the units do not fix one."""
        return UnitConstraint(self._model.parameters).exponents

    @property
    def terms(self) -> list[Expr]:
        """The terms of H or, if H is a power of a sum as in Eq. 10, those of the sum, chart by chart."""
        return [term for formula in self._model.written for term in formula.terms]

    @property
    def nterms(self) -> int:
        """The number of `terms`."""
        return len(self.terms)

    @property
    def degreesoffreedom(self) -> int:
        """The number of positions."""
        return len(self.names) // 2

    @property
    def coefficients(self) -> Floats:
        """The dimensionless coefficient of each of the `terms`."""
        return np.concatenate([formula.coefficients for formula in self._model.written])

    @property
    def standard_errors(self) -> Floats:
        """The standard error of each coefficient."""
        return np.concatenate([formula.standard_errors for formula in self._model.written])

    @property
    def actions(self) -> Floats:
        """The (orbits, n) actions of the training orbits. That of a rotating angle has the sign of its momentum."""
        return self._actions.copy()

    def with_constants(self, **values: Any) -> Self:
        """The model at other values of some parameters, each a Pint quantity or text. It needs Pint.

        Warns
        -----
        IdentificationWarning
            If a dimensionless group of the parameters then lies outside the range that the runs had.
        """
        require_extra("pint", "with_constants")
        known = {parameter.name: parameter for parameter in self._model.parameters}
        for name, value in values.items():
            if name not in known:
                raise ValueError(f"{name!r} is not one of the constants {list(known)}. Use one of those.")
            if (given := read_parameter(name, value)).dimensions != known[name].dimensions:
                raise ValueError(f"{name} is {value!s:.80}, but must be in units like {known[name].unit or '1'}.")
            known[name] = given
        other = self._at(np.array([parameter.value for parameter in known.values()]))
        for doubt in other._model.doubts:
            warn_of(doubt)
        return other

    def for_run(self, run: int) -> Self:
        """The model at the constants of one run, by its number."""
        run = whole_number(run, "run", 0, len(self._actions) - 1)
        return self._at(self._model.similarity.runs[run % len(self._model.similarity.runs)])

    def chart(self, z: Any, *, axis: int | None = None) -> Any:
        """The number of the chart that holds each of the states `z`, or −1 where the data had no such orbit."""
        columns, restore = _as_columns(z, self.names, axis)
        return restore(self._atlas.encode(self._scaled(columns)).charts, False)

    def encode(self, z: Any, *, axis: int | None = None) -> tuple[Floats, Floats]:
        """The actions and angles of the states `z`, each laid out like `z`.

        The angle of a librating pair lies within ±π. That of a rotating pair counts the turns that `z` does.
        `axis` is 0 if the rows of an array are states and 1 if its columns are. A square array needs it.
        """
        columns, restore = _as_columns(z, self.names, axis)
        self._check_states(columns, often=False)
        actions, angles, _ = self._atlas.encode(self._scaled(columns))
        return restore(actions * self._model.action_scales), restore(angles * self._model.angle_scales)

    def decode(self, I: Any, theta: Any, *, axis: int | None = None, chart: int | None = None) -> Floats:  # noqa: E741
        """The states with the actions `I` and the angles `theta`. Either may be one vector for all.

        A model with several charts needs the number of the `chart`.
        """
        actions, like_actions, chart = self._read_actions(I, axis, chart)
        angles, like_angles = _as_columns(theta, self._action_names, axis)
        restore = like_actions if actions.size > angles.size else like_angles
        actions, angles = np.broadcast_arrays(actions, angles / self._model.angle_scales)
        return restore(self._atlas.decode(actions, angles, chart) / self._to_reference[:, None])

    def frequencies(self, I: Any, *, axis: int | None = None, chart: int | None = None) -> Floats:  # noqa: E741
        """∂H/∂I at the actions `I`, laid out like them. A model with several charts needs the number of the `chart`."""
        actions, restore, chart = self._read_actions(I, axis, chart)
        return restore(self._atlas.frequencies(actions, chart) * self._model.angle_scales / self._model.time)

    def energy(self, x: Any, *, axis: int | None = None, t: Any = None, inputs: Any = None) -> Any:
        """H at each of the states `x`."""
        columns, restore = _as_columns(x, self.names, axis)
        self._check_states(columns, often=False)
        return restore(self._atlas.energy(self._scaled(columns)) * self._model.energy, False)

    def simulate(
        self, x0: Any, t: Any, *, inputs: Any = None, rtol: float = 0.0, atol: Any = 0.0, verbose: bool | None = None
    ) -> Floats:
        """The trajectory from `x0` at ``t[0]``: the actions stay, and the angles advance uniformly.

        There is no time step, so any time costs the same, unless a note says that forecasts integrate H.
        `rtol`, `atol` and `verbose` have no effect.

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
        self._check_states(columns, often=False)
        states = self._atlas.advance(self._scaled(columns), (times - times[0]) * self._second / self._model.time)
        return (states.transpose(1, 2, 0) / self._to_reference).reshape(*starts.shape[:-1], len(times), -1)

    def latex(self) -> str:
        """The Hamiltonian in LaTeX, without math delimiters."""
        rows = [(f"H_{{{name[1:]}}}" if name[1:] else name, formula.latex()) for name, formula in self._lines]
        if len(rows) == 1:
            return " = ".join(rows[0])
        return "\\begin{aligned}\n" + " \\\\\n".join(" &= ".join(row) for row in rows) + "\n\\end{aligned}"

    def _repr_latex_(self) -> str:
        return report.notebook(self.latex(), self._remarks())

    @property
    def sums(self) -> list[report.Sum]:
        """The terms, coefficients and standard errors of each chart."""
        return [report.Sum.of("energy", name, f.terms, f.coefficients, f.standard_errors) for name, f in self._lines]

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each of the `terms`: ``equation``, ``term``, ``coefficient`` and ``standard_error``."""
        return report.frame(self.sums)

    def to_record(self) -> dict[str, Any]:
        """The result as a dict that JSON can hold. It has none of the training samples."""
        return record.write(**{part.name.lstrip("_"): getattr(self, part.name) for part in fields(self)})

    @classmethod
    def from_record(cls, source: Mapping[str, Any]) -> Self:
        """The result that `to_record` wrote. The record is checked, and nothing in it is run as code."""
        return cls(*record.read(Entry(source, "The BuSyNet record")))

    def __repr__(self) -> str:
        lines = (textwrap.fill(remark, _TEXT_WIDTH, break_on_hyphens=False) for remark in self._remarks())
        return printable("\n".join([*(f"{name} = {formula.text()}" for name, formula in self._lines), "", *lines]))

    def _remarks(self) -> list[str]:
        quality, actions = self.diagnostics, self._actions
        values = ", ".join(f"{p.name} = {p.value:.6g} {p.unit}".strip() for p in self._model.parameters)
        ranges = ", ".join(
            f"{name} {' to '.join(dict.fromkeys(map(format_number, (column.min(), column.max()))))}"
            for name, column in zip(self._action_names, actions.T, strict=True)
        )
        return [
            f"Parameters{' of run 0' * self._model.by_run}: {values}.",
            f"Actions of {len(actions)} orbit{'s' * (len(actions) > 1)}, in J s: {ranges}.",
            f"Standard errors of the coefficients: {', '.join(f'{error:.1e}' for error in self.standard_errors)}.",
            f"Frequencies fit to {quality.frequency_error:.1e}. "
            f"Expected MSE/variance over 25 periods: {quality.forecast_error:.1e}.",
            *quality.notes,
            *(f"Warning: {doubt}" for doubt in (*quality.warnings, *self._model.doubts)),
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @cached_property
    def _field(self) -> VectorField:
        # The maps are too deeply nested for SymPy, so they write their own nodes.
        return cached_field(tuple(self.names), (), self._field_nodes)

    def _field_nodes(self, graph: Graph) -> list[int]:
        factors, degrees = self._factors, len(self.names) // 2
        energy = self._atlas.energy(self._scaled(input_nodes(graph, len(self.names))))[0] * self._model.energy
        graph.define(_ENERGY, energy.index)
        return field_nodes(graph, energy, self._second / (factors[:degrees] * factors[degrees:]))

    @property
    def _energy(self) -> Expr:
        return _ENERGY

    @property
    def _atlas(self) -> Atlas:
        return self._model.atlas

    @property
    def _lines(self) -> list[tuple[str, Formula]]:
        written = self._model.written
        return [("H" if len(written) == 1 else f"H{chart}", formula) for chart, formula in enumerate(written)]

    @property
    def _action_names(self) -> list[str]:
        return [symbol.name for symbol in action_symbols(len(self.names) // 2)]

    @cached_property
    def _to_reference(self) -> Floats:
        return self._factors / self._model.state_scales

    def _scaled(self, columns: Any) -> Any:
        """The states in SI units, at the constants of the atlas."""
        return columns * self._to_reference[:, None]

    def _at(self, values: Floats) -> Self:
        return replace(self, _model=self._model.at(values))

    def _for_runs(self, count: int) -> list[Any]:
        own = self._model.by_run and len(self._model.similarity.runs) == count
        return [self.for_run(run) for run in range(count)] if own else [self]

    def _check_states(self, columns: Floats, often: bool = True) -> None:
        if not is_unwarned() and (
            doubt := self._atlas.doubt_of_states(self._scaled(columns), self._model.action, often)
        ):
            warn_of(doubt)

    def _read_actions(self, given: Any, axis: int | None, chart: int | None) -> tuple[Floats, Callable[..., Any], int]:
        count = len(self._atlas.coverages)
        if chart is None and count > 1:
            raise ValueError(f"The model has {count} charts, each with actions of its own. Pass chart=result.chart(z).")
        chart = whole_number(chart or 0, "chart", 0, count - 1)
        actions, restore = _as_columns(given, self._action_names, axis)
        if (actions[self._atlas.librating(chart)] < 0).any():
            raise ValueError("I holds a negative action of a librating pair, which is an area and cannot be negative.")
        actions = actions / self._model.action_scales
        if doubt := self._atlas.doubt_of_actions(actions, chart, self._model.action):
            warn_of(doubt)
        return actions, restore, chart


def _as_columns(given: Any, names: Sequence[str], axis: int | None) -> tuple[Floats, Callable[..., Any]]:
    """`given` with a row for each of `names`, and a function that lays rows, or one value a column, out like it."""
    values, axis = read_states(given, names, axis)
    columns = values[None] if axis is None else np.moveaxis(values, axis, 0)

    def restore(rows: Floats, several: bool = True) -> Any:
        if not several or (axis is None and len(rows) == 1):
            return rows.reshape(columns.shape[1:])[()]
        return np.moveaxis(rows.reshape(len(rows), *columns.shape[1:]), 0, axis or 0)

    return columns.reshape(len(names), -1), restore
