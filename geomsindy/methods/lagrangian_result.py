"""A Lagrangian that was found from data."""

from functools import cached_property
from typing import Any

from sympy import Expr, ImmutableMatrix

from geomsindy.arrays import Floats
from geomsindy.integrators.field import VectorField
from geomsindy.methods.flow_results import MechanicalResult
from geomsindy.models import HamiltonianSystem, LagrangianSystem
from geomsindy.structures import Line


class LagrangianSINDyResult(MechanicalResult):
    """The Lagrangian that `LagrangianSINDy` found. Its state is ``(q, q_dot)``, and `coefficients` is a vector."""

    has_one_sum = True

    @classmethod
    def required_lines(cls, names: tuple[str, ...]) -> list[list[Line]]:
        if len(names) % 2:
            raise ValueError("the state has a velocity for each coordinate")
        return [[Line("energy", "L")], [Line("force", name) for name in names[: len(names) // 2]]]

    @property
    def basis(self) -> Any:
        """The basis that was searched."""
        return self.method.basis or self.extras["basis"]

    @cached_property
    def lagrangian(self) -> Expr:
        """The SymPy Lagrangian, at full precision."""
        return self.expressions("energy")["L"]

    @property
    def mass_matrix(self) -> ImmutableMatrix:
        """M = ∂²L/∂q̇², in SymPy."""
        return self.system.mass_matrix

    @cached_property
    def equations(self) -> dict[str, Expr]:
        """The SymPy right-hand side for each coordinate and velocity, with the mass matrix inverted."""
        return self.system.equations

    @cached_property
    def system(self) -> LagrangianSystem:
        """The same model as a `LagrangianSystem`."""
        constants = self._named_numbers()
        return _InOwnNames(self.names, self.lagrangian, self.expressions("force"), constants, self.input_names)

    def momenta(self, x: Any, **options: Any) -> Floats:
        """The momenta ∂L/∂q̇ at the states `x`, to start the system of `to_hamiltonian` from. See `predict`."""
        return self.system.momenta(x, **options)

    def to_hamiltonian(self) -> HamiltonianSystem:
        """The same motion in the coordinates and their momenta, for `HODEProblem` and the symplectic methods."""
        return self.system.to_hamiltonian()

    @property
    def _energy(self) -> Expr:
        return self.system._energy

    @cached_property
    def _field(self) -> VectorField:
        return self.system._field


class _InOwnNames(LagrangianSystem):
    """The data may name a velocity as it likes."""

    def __init__(self, names: tuple[str, ...], lagrangian: Expr, forces: Any, constants: Any, inputs: Any) -> None:
        self.names = names
        super().__init__(lagrangian, names[: len(names) // 2], forces, constants, inputs=inputs)

    def _declare(self, names: tuple[str, ...], inputs: Any, constants: Any) -> None:
        super()._declare(self.names, inputs, constants)
