"""The constants of a system whose equations are known."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sympy import Add, Expr, Max, Symbol

from geomsindy.checks import NOTHING, FrozenMap, set_field
from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.data.names import require_distinct
from geomsindy.fitting.constants import Constants, Unknown
from geomsindy.fitting.family import ModelFamily
from geomsindy.methods.flow_results import CalibrationResult
from geomsindy.methods.prior import parse_outputs, starts_by_run
from geomsindy.methods.structured import Data, StructuredMethod, drive_names, family_of
from geomsindy.models.known import KnownSystem
from geomsindy.structures import KnownStructure, Variables


@dataclass(frozen=True, init=False)
class Calibration(StructuredMethod):
    """Fit the constants of a known system. Choose it when the equations are certain, and their numbers are not.

    Parameters
    ----------
    system
        A system with named `constants`. Their values are the first guesses. A state with no column is hidden.
    unknowns
        The constants to fit: their names, or a dict of `Unknown`. By default, all of the system's. The rest keep
        their values. A constant that only `outputs` holds is named here.
    outputs
        What a column measures, if it is not a plain state, as in ``{"y": "gain*x + offset"}``.
    starts
        For some states, the value at each run's first sample: a number for all runs, a list with one for each, or an
        `Unknown` that holds a guess. All other starts are fitted.
    """

    system: KnownSystem
    unknowns: Mapping[str, Unknown] = NOTHING
    outputs: Mapping[str, Any] = NOTHING
    starts: Mapping[str, Any] = NOTHING

    name = "Calibration"
    description = "Estimation of the constants and hidden states of a known system"
    reference = "Bock, Recent advances in parameter identification techniques for ODE (1983)"
    result = CalibrationResult
    isimplicit, isexplicit = False, True

    def __init__(
        self,
        system: KnownSystem,
        unknowns: Any = None,
        *,
        outputs: Mapping[str, Any] | None = None,
        starts: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(system, KnownSystem):
            raise TypeError(
                f"system is a {type(system).__name__}, but must be written with named constants, as in "
                'ODESystem({"x": "-k*x"}, constants={"k": 1.0}).'
            )
        set_field(self, "system", system)
        self._set_prior(list(system.constants) if unknowns is None else unknowns, outputs, starts)
        others = (*system.input_names, "t", *self._constant_names)
        require_distinct((*system.names, *system.input_names, *self._constant_names))
        measured = parse_outputs(tuple(self.outputs), self.outputs, system.names, others)
        used = {symbol.name for _, output in measured for symbol in output.free_symbols}
        starts_by_run(dict.fromkeys(self.starts, 0.0), system.names, 1)
        if stray := [name for name in self.unknowns if name not in system.constants and name not in used]:
            raise ValueError(
                f"unknowns names {stray[0]!r}, but the system's constants are {list(system.constants)}, and no output "
                "holds it. Use one of those, or declare it with constants={name: value}."
            )

    @property
    def issymplectic(self) -> bool:
        """Whether the system is Hamiltonian."""
        return self.system.conservative

    @property
    def isenergypreserving(self) -> bool:
        """Whether the system is Hamiltonian, and nothing drives it."""
        return self.system.conservative and not (self.system.uses_time or self.system.input_names)

    def fit(self, problem: Data, *, solver: Any, verbose: bool | None) -> Any:
        names = self.system.names
        if isinstance(problem, TrainingData) and (own := problem.names or names) != names and set(own) == set(names):
            order, problem = list(map(own.index, names)), copy.copy(problem)
            problem.x, problem.xdot, problem.names = problem.x[order], problem.xdot[order], names
        return super().fit(problem, solver=solver, verbose=verbose)

    def variables(self, problem: Data) -> Variables:
        system, names, columns = self.system, self.system.names, self._columns(problem)
        drives = drive_names(problem, names)
        if missing := [name for name in (*system.input_names, *"t" * system.uses_time) if name not in drives]:
            raise ValueError(f"The system is driven by {missing}, which the data lacks. Give the data inputs=.")
        require_distinct((*names, *drives, *self._constant_names))
        outputs = parse_outputs(columns, self.outputs, names, drives + self._constant_names)
        unmeasured = set(map(Symbol, names)) - {output for _, output in outputs}
        velocities = tuple((name, str(side)) for name, side in system.symbolic_equations.items() if side in unmeasured)
        plain = columns == names and not self.outputs
        return Variables(names, drives, self._constant_names, velocities, () if plain else outputs)

    def family(self, variables: Variables) -> ModelFamily:
        known = {Symbol(name): value for name, value in self.system.constants.items() if name not in self.unknowns}
        states, sides = set(map(Symbol, variables.names)), self.system.symbolic_equations.items()
        extended = FrozenMap((name, _zero_below_zero(side, states, known)) for name, side in sides)
        return family_of(KnownStructure, variables, extended)

    @property
    def _constant_names(self) -> tuple[str, ...]:
        return tuple({**self.system.constants, **self.unknowns})

    def _columns(self, problem: Data) -> tuple[str, ...]:
        """The data's names. Unnamed columns are the outputs, or else all states, or all positions, in order."""
        names, count = self.system.names, problem.dimension
        width = count // 2 if isinstance(problem, TrajectoryData) and problem.second_order else count
        if problem.names or len(self.outputs) == width:
            return problem.names or tuple(self.outputs)
        if count != len(names):
            raise ValueError(
                f"The data has {width} unnamed column{'s' * (width > 1)}, but the system has the states {list(names)}. "
                "Give the data names=, to say which were measured."
            )
        return names[:width]

    def _constants(self, family: ModelFamily, runs: int) -> Constants:
        values = self.system.constants
        unknowns = {
            name: replace(unknown, guess=float(np.clip(values[name], *unknown.bounds)))
            if unknown.guess is None and name in values
            else unknown
            for name, unknown in self.unknowns.items()
        }
        return Constants(family.constant_names, unknowns, values, runs)


def _zero_below_zero(side: Expr, states: set[Symbol], known: Mapping[Symbol, float]) -> Expr:
    """`side`, with each root or fractional power of the states made zero where it would be undefined.

    Noise takes the level of an empty tank below zero, and so does a step of the integrator.
    """

    def is_fractional(power: Expr) -> bool:
        if not power.is_Pow or not all(part.free_symbols & states for part in Add.make_args(power.base)):
            return False
        exponent = power.exp.subs(known)
        return not exponent.is_number or (exponent > 0 and not float(exponent).is_integer())

    return side.replace(is_fractional, lambda power: Max(power.base, 0) ** power.exp)
