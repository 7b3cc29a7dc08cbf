"""The results that are differential equations. Each says how its sums become right-hand sides."""

import copy
from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sympy import Expr, Symbol

from geomsindy.arrays import Floats
from geomsindy.integrators.field import Source, VectorField
from geomsindy.methods.report import Formula, Sum
from geomsindy.methods.result import Result
from geomsindy.models import Model
from geomsindy.structures import Line
from geomsindy.symbolic.poisson import PoissonMatrix, hamilton_equations, read_poisson


class FlowResult(Result, Model):
    """A `Result` that is also a `Model`: it predicts, simulates and forecasts. By default each line is a rate."""

    outputs: Any
    hamiltonian: Expr | None = None
    conservative = False
    # In a copy that is compiled once for all values of its numbers: the symbol of each line's coefficients.
    _symbols: dict[tuple[str, str], list[Symbol]] | None = None
    # Whether this model runs on the code of such a copy.
    _is_bound = False

    @cached_property
    def equations(self) -> dict[str, Expr]:
        """The SymPy right-hand side for each state, at full precision."""
        return self.expressions("rate")

    def sample(self, n: int, seed: int = 0) -> list[Self]:
        """`n` models with these terms, drawn from `covariance`. They share their machine code."""
        return [self._sharing_code(model) for model in super().sample(n, seed)]

    def with_constants(self, /, **values: float) -> Self:
        """This model with other values of some constants, which then count as known."""
        return self._sharing_code(super().with_constants(**values))

    def valued(self, expr: Expr) -> Expr:
        return super().valued(expr) if self._symbols is None else expr

    def _factor(self, line: Sum, index: int) -> Expr:
        return super()._factor(line, index) if self._symbols is None else self._symbols[line.kind, line.name][index]

    def _sharing_code(self, model: Self) -> Self:
        if not self._per_run(model) and isinstance(type(self)._field, cached_property):
            numbers = tuple(model._flat(model.arrays, model.constants).tolist())
            vars(model).update(_field=self._general._field.bound(numbers), _general=self._general, _is_bound=True)
        return model

    @property
    def _energy(self) -> Expr | None:
        return (self._general if self._is_bound else self).hamiltonian

    @cached_property
    def _general(self) -> Self:
        general = copy.copy(self)
        general._symbols = {
            (line.kind, line.name): [Symbol(f"\0{row} {i}") for i in range(len(line.terms))]
            for row, line in enumerate(self.sums)
        }
        return general

    def __copy__(self) -> Self:
        return type(self)(**{part.name: getattr(self, part.name) for part in fields(self)})

    def _field_of(self, source: Source, parts: Sequence[Expr], constant_names: tuple[str, ...] = ()) -> VectorField:
        return super()._field_of(source, parts, tuple(self._named_numbers()) or constant_names)

    def _named_numbers(self) -> dict[str, float]:
        """The numbers that this model's expressions hold by name, as only those of a `_general` copy do."""
        if self._symbols is None:
            self._require_one_model()
            return {}
        names = (*(symbol.name for own in self._symbols.values() for symbol in own), *self.constants)
        return dict(zip(names, self._flat(self.arrays, self.constants).tolist(), strict=True))

    @staticmethod
    def _per_run(model: Result) -> list[str]:
        return [name for name, value in model.constants.items() if np.ndim(value)]

    def _require_one_model(self) -> None:
        if own := self._per_run(self):
            raise ValueError(
                f"The constant {own[0]!r} has a value for each run, so this is several models. "
                f"Choose one with result.for_run(0), or result.with_constants({own[0]}=value)."
            )

    def _for_runs(self, count: int) -> list[Model]:
        if not (own := self._per_run(self)):
            return [self]
        if len(self.constants[own[0]]) != count:
            self._require_one_model()
        return [self._sharing_code(self.for_run(run)) for run in range(count)]

    def _plausible(self, count: int) -> Sequence[Model]:
        return self.sample(count) if np.isfinite(self._flat(self.errors, self.constant_errors)).all() else []


class SINDyResult(FlowResult):
    """The equations that `SINDy` found. `coefficients` has shape (terms, d)."""

    @classmethod
    def required_lines(cls, names: tuple[str, ...]) -> list[list[Line]]:
        return [[Line("rate", name) for name in names]]


class Forces(NamedTuple):
    """Non-conservative terms. The arrays have a row for each term and a column for each momentum."""

    terms: Sequence[Expr]
    coefficients: Floats
    standard_errors: Floats


class MechanicalResult(FlowResult):
    """A result whose first table is an energy or a Lagrangian, and whose second holds the forces."""

    @property
    def forces(self) -> Forces:
        """The `terms`, `coefficients` and `standard_errors` of the non-conservative forces."""
        return Forces(self.tables[1].terms, self.arrays[1], self.errors[1])

    @property
    def degreesoffreedom(self) -> int:
        """The number of positions."""
        return len(self.names) // 2

    @property
    def conservative(self) -> bool:  # type: ignore[override]
        """Whether no force was found."""
        return not self.arrays[1].any()


class HamiltonianSINDyResult(MechanicalResult):
    """The Hamiltonian that `HamiltonianSINDy` found. `coefficients` is a vector."""

    has_one_sum = True

    def __post_init__(self) -> None:
        if rows := self.extras.get("poisson"):
            known = [*self.names, *self.input_names, *self.constants, "t"]
            self.extras = {**self.extras, "poisson": read_poisson(rows, len(self.names), known)}
        elif len(self.names) % 2:
            raise ValueError("a phase space has as many momenta as positions")
        pushed = self.names if rows else self.names[len(self.names) // 2 :]
        if [table.lines for table in self.tables] != [(Line("energy", "H"),), tuple(Line("force", x) for x in pushed)]:
            raise ValueError(f"the lines must be those of a HamiltonianSINDy result in {list(self.names)}")
        super().__post_init__()

    @cached_property
    def poisson(self) -> PoissonMatrix | None:  # type: ignore[override]
        """The matrix B of ż = B ∇H, with the constants' values. None if the state is (q, p)."""
        rows = self.extras.get("poisson")
        return rows and tuple(tuple(map(self.valued, row)) for row in rows)

    def _remarks(self) -> list[str]:
        if self.symbolic_outputs and self.names[-1].endswith("_dot") and self.names[-1] not in self.symbolic_outputs:
            return ["The masses are taken to be 1, so no other term of H holds a velocity.", *super()._remarks()]
        return super()._remarks()

    @cached_property
    def hamiltonian(self) -> Expr:  # type: ignore[override]
        """The SymPy Hamiltonian, at full precision."""
        return self.expressions("energy")["H"]

    @cached_property
    def equations(self) -> dict[str, Expr]:
        """The SymPy right-hand side for each state: Hamilton's equations, plus any forces."""
        equations = hamilton_equations(self.hamiltonian, self.names, self.poisson)
        return equations | {name: equations[name] + force for name, force in self.expressions("force").items()}


class CalibrationResult(FlowResult):
    """The constants that `Calibration` found. It has no `terms`, and runs as its `system` does."""

    @classmethod
    def required_lines(cls, names: tuple[str, ...]) -> list[list[Line]]:
        return []

    def __post_init__(self) -> None:
        # The structure's only coefficients are a 1 for each equation.
        if self.tables:
            blocks, ones = self.correlations, self.nterms
            self.lazy_correlations = blocks and tuple(block._replace(members=block.members - ones) for block in blocks)
            self.tables, self.arrays, self.errors = (), (), ()
        if set(self.names) != set(self.method.system.names):
            raise ValueError(f"The states {list(self.names)} are not those of the system.")
        self.names, self.input_names = self.method.system.names, (*self.method.system.input_names,)
        super().__post_init__()

    @cached_property
    def system(self) -> Any:
        """The system that was calibrated, with the fitted constants."""
        self._require_one_model()
        system = self.method.system
        return system.with_constants(
            **{name: self.constants[name] for name in system.constants if name in self.constants}
        )

    @cached_property
    def equations(self) -> dict[str, Expr]:
        """The SymPy right-hand side for each state, with the values of the constants that all runs share."""
        return {name: self.valued(side) for name, side in self.method.system.symbolic_equations.items()}

    @cached_property
    def hamiltonian(self) -> Expr | None:  # type: ignore[override]
        """The system's Hamiltonian in the same way, or None."""
        energy = self.method.system.symbolic_hamiltonian
        return None if energy is None else self.valued(energy)

    poisson = property(lambda self: self.method.system.poisson and self.system.poisson)
    conservative = property(lambda self: self.method.system.conservative)
    _field = property(lambda self: self.system._field)
    _energy = property(lambda self: self.system._energy)

    def _formulas(self) -> list[Sum | Formula]:
        system = self.method.system
        if (lagrangian := getattr(system, "symbolic_lagrangian", None)) is not None:
            lines = [("energy", "L", lagrangian), *(("force", *each) for each in system.symbolic_forces.items())]
        elif system.symbolic_hamiltonian is not None:
            lines = [("energy", "H", system.symbolic_hamiltonian)]
        else:
            lines = [("rate", *each) for each in system.symbolic_equations.items()]
        order = (*self.constants, *self.names)
        return [*(Formula(kind, name, side, order) for kind, name, side in lines), *super()._formulas()]
