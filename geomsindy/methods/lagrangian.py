"""Sparse identification of a Lagrangian."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sympy import Symbol

from geomsindy.bases import AbstractBasis, LagrangianBasis
from geomsindy.bases.base import require_basis
from geomsindy.bases.custom import mentions
from geomsindy.checks import NOTHING, set_field
from geomsindy.data import TrajectoryData
from geomsindy.fitting.constants import Constants, Unknown
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.outcome import Fit
from geomsindy.fitting.within_bounds import within_bounds
from geomsindy.methods.lagrangian_result import LagrangianSINDyResult
from geomsindy.methods.result import Result
from geomsindy.methods.sparse import SparseMethod
from geomsindy.methods.structured import Data, family_of
from geomsindy.structures import ScaleFreeStructure, Variables
from geomsindy.structures.constraints import Constraint
from geomsindy.structures.lagrangian import LagrangianStructure


@dataclass(frozen=True, init=False)
class LagrangianSINDy(SparseMethod):
    """Find a sparse Lagrangian L = Σ aₖ φₖ(q, q̇), from positions alone or from positions and their velocities.

    Choose it for a mechanical system whose masses differ or depend on the position. The mass matrix that it finds is
    positive definite on the data. The first coordinate's q̇² gets the coefficient ½, unless `fixed` sets the scale.

    Parameters
    ----------
    basis
        The candidate terms of L. By default it is ``LagrangianBasis(polyorder, angles)``, with the data's angles.
        Total derivatives are left out, since they do not move anything.
    polyorder
        The highest degree of the default basis in the coordinates that are not angles.
    forces
        Candidate terms, such as friction and inputs, for the generalised force on each coordinate.
    threshold, nloops
        As in `SINDy`. A threshold applies to the coefficients on their final scale.
    fixed
        Known coefficients: by term for L, as in ``{"x_dot**2": 1.5}``, and by (coordinate, term) for the forces.
    unknowns, outputs, starts
        As in `SINDy`.
    constraints
        As in `SINDy`, on the final scale. They are imposed on the terms that were chosen.
    conserved
        Refused: with an unknown mass matrix, the rate of a quantity is not linear in the coefficients.
    """

    basis: AbstractBasis | None
    polyorder: int
    forces: AbstractBasis | None
    threshold: float | None
    nloops: int
    fixed: Mapping[Any, float]
    unknowns: Mapping[str, Unknown] = NOTHING
    outputs: Mapping[str, Any] = NOTHING
    starts: Mapping[str, Any] = NOTHING
    constraints: tuple[Constraint, ...] = ()
    conserved: tuple[Any, ...] = ()

    result = LagrangianSINDyResult
    name = "LagrangianSINDy"
    description = "Sparse identification of a Lagrangian system"
    reference = "The Euler–Lagrange equations, fitted by multiple shooting"
    hamiltonian = isimplicit = True
    isexplicit = False

    def __init__(
        self,
        basis: AbstractBasis | None = None,
        *,
        polyorder: int = 2,
        forces: AbstractBasis | None = None,
        threshold: float | None = None,
        nloops: int = 10,
        fixed: Mapping[Any, float] | None = None,
        unknowns: Any = None,
        outputs: Mapping[str, Any] | None = None,
        starts: Mapping[str, Any] | None = None,
        constraints: Sequence[Constraint] | None = None,
        conserved: Sequence[Any] | None = None,
        λ: float | None = None,
    ) -> None:
        for each in (basis, forces):
            if each is not None:
                require_basis(each)
        if (default := LagrangianBasis(polyorder)) != LagrangianBasis() and basis is not None:
            raise TypeError(
                "polyorder builds a basis, so it cannot be given with one. "
                "Pass basis + LagrangianBasis(polyorder, angles) instead."
            )
        set_field(self, "basis", basis)
        set_field(self, "polyorder", default.polyorder)
        set_field(self, "forces", forces)
        self._set_prior(unknowns, outputs, starts)
        self._set_constraints(constraints, conserved)
        self._set_options(threshold, λ, nloops, fixed)

    @property
    def issymplectic(self) -> bool:
        """Whether every model that it can find is symplectic, as it is without `forces`."""
        return self.forces is None

    @property
    def isenergypreserving(self) -> bool:
        """Whether every model that it can find keeps its energy, as it does without `forces` or a term in ``t``."""
        return self.forces is None and not (self.basis and mentions(self.basis, "t"))

    def variables(self, problem: Data) -> Variables:
        if problem.dimension % 2:
            raise ValueError(
                f"The data has {problem.dimension} variables, but each coordinate needs a velocity. "
                "If they are all positions, pass second_order=True to TrajectoryData."
            )
        variables, columns = super().variables(problem), problem.state_names(hamiltonian=True)
        if problem.names is None and not variables.outputs:
            variables = replace(variables, names=(*variables.positions, *map(_velocity, variables.positions)))
        if not isinstance(problem, TrajectoryData):
            return variables
        positions = [name for name in variables.names if _velocity(name) in variables.names]
        if (
            sorted(names := (*positions, *map(_velocity, positions))) == sorted(variables.names)
            and names != variables.names
        ):
            outputs = tuple(variables.measured.items())
            variables = replace(variables, names=names, outputs=outputs)
        turning = set().union(*(variables.measured.get(columns[j], Symbol("")).free_symbols for j in problem.angles))
        return replace(variables, angles=tuple(name for name in variables.positions if Symbol(name) in turning))

    def family(self, variables: Variables) -> ModelFamily:
        return family_of(ScaleFreeStructure, variables, self._basis(variables), self.forces, self.fixed)

    def _basis(self, variables: Variables) -> AbstractBasis:
        return self.basis or LagrangianBasis(self.polyorder, variables.angles)

    def _constrained(self, family: ModelFamily) -> ModelFamily:
        """The fit leaves the scale free, so the constraints wait for its end. Here they are only checked."""
        self._as_written(family)
        return family

    def _as_written(self, family: ModelFamily) -> ModelFamily:
        if not (self.constraints or self.conserved):
            return family
        variables = family.structure.variables
        return super()._constrained(
            family_of(LagrangianStructure, variables, self._basis(variables), self.forces, self.fixed)
        )

    def _result(self, family: ModelFamily, fit: Fit, constants: Constants) -> Result:
        from geomsindy.fitting.implicit.scale import as_written

        structure = family.structure
        assert isinstance(structure, ScaleFreeStructure)
        extras = {} if self.basis else {"basis": self._basis(structure.variables)}
        fit = within_bounds(self._as_written(family), as_written(family, fit))
        return self.result.of(self, structure.written, fit, constants, **extras)


def _velocity(name: str) -> str:
    return f"{name}_dot"
