"""Sparse identification of a Hamiltonian."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sympy import Symbol

from geomsindy.bases import AbstractBasis, hamiltonian_basis
from geomsindy.bases.base import require_basis
from geomsindy.bases.custom import mentions
from geomsindy.bases.open import split_open
from geomsindy.checks import NOTHING, finite_number, set_field, whole_number
from geomsindy.fitting.constants import Constants, Unknown
from geomsindy.fitting.doubts import listed
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.outcome import Fit
from geomsindy.fitting.settings import Settings
from geomsindy.integrators.methods import ImplicitMidpoint, IntegrationMethod
from geomsindy.methods.flow_results import HamiltonianSINDyResult
from geomsindy.methods.result import Result
from geomsindy.methods.sparse import SparseMethod
from geomsindy.methods.structured import Data, family_of
from geomsindy.regression.solvers import Solver
from geomsindy.structures import HamiltonianStructure, Variables
from geomsindy.structures.constraints import Constraint
from geomsindy.symbolic.poisson import PoissonMatrix, read_poisson
from geomsindy.symbolic.printing import format_term


@dataclass(frozen=True, init=False)
class HamiltonianSINDy(SparseMethod):
    """Find a sparse Hamiltonian H = Σ aₖ φₖ(q, p), so that the model ż = J∇H is symplectic by construction.

    Parameters
    ----------
    basis
        The candidate terms of H. Constants are left out, since they do not move anything.
    polyorder, trigonometric
        Without a `basis`, the arguments of `hamiltonian_basis`.
    threshold, nloops
        As in `SINDy`.
    integrator
        Left out, trajectories are fitted with the exact flow and with noise in every sample. A method such as
        ``ImplicitMidpoint()`` gives the loss Σ‖Φ(zⱼ) − zⱼ₊₁‖², where Φ is that method's step.
    integrator_timestep
        The longest substep. The flow map always spans the data's own step.
    picard_iterations
        A fixed number of iterations for an implicit step, which is otherwise solved to round-off.
        Without an `integrator`, it selects ``ImplicitMidpoint()``.
    forces
        Candidate non-conservative terms, such as damping and drives, for the equation of each momentum.
    fixed
        Known coefficients: by term for H, as in ``{"p**2": 0.5}``, and by (momentum, term) for the forces.
    unknowns, outputs, starts
        As in `SINDy`.
    poisson
        An antisymmetric matrix B of numbers or text, as a list of rows. The model is then ż = B(z) ∇H, in any
        dimension, and `forces` may act on every variable.
    constraints, conserved
        As in `SINDy`.
    """

    basis: AbstractBasis
    threshold: float | None
    nloops: int
    integrator: IntegrationMethod | None
    integrator_timestep: float | None
    picard_iterations: int | None
    forces: AbstractBasis | None
    fixed: Mapping[Any, float]
    unknowns: Mapping[str, Unknown] = NOTHING
    outputs: Mapping[str, Any] = NOTHING
    starts: Mapping[str, Any] = NOTHING
    poisson: PoissonMatrix | None = None
    constraints: tuple[Constraint, ...] = ()
    conserved: tuple[Any, ...] = ()

    result = HamiltonianSINDyResult
    name = "HamiltonianSINDy"
    description = "Sparse identification of a Hamiltonian system"
    reference = "Khan, sparse identification of Hamiltonian systems (thesis, 2023), as in SparseIdentification.jl"

    def __init__(
        self,
        basis: AbstractBasis | None = None,
        *,
        polyorder: int | None = None,
        trigonometric: int | None = None,
        threshold: float | None = None,
        nloops: int = 10,
        integrator: IntegrationMethod | None = None,
        integrator_timestep: float | None = None,
        picard_iterations: int | None = None,
        forces: AbstractBasis | None = None,
        fixed: Mapping[Any, float] | None = None,
        unknowns: Any = None,
        outputs: Mapping[str, Any] | None = None,
        starts: Mapping[str, Any] | None = None,
        poisson: Any = None,
        constraints: Sequence[Constraint] | None = None,
        conserved: Sequence[Any] | None = None,
        λ: float | None = None,
    ) -> None:
        if basis is None:
            basis = hamiltonian_basis(3 if polyorder is None else polyorder, trigonometric or 0)
        elif polyorder is not None or trigonometric is not None:
            raise TypeError(
                "polyorder and trigonometric build a basis, so they cannot be given with one. "
                "Pass basis + hamiltonian_basis(polyorder, trigonometric) instead."
            )
        for each in (basis, *([] if forces is None else [forces])):
            require_basis(each)
        if not isinstance(integrator, IntegrationMethod | None):
            raise TypeError(f"integrator is {integrator!r:.80}, but must be a method such as ImplicitMidpoint().")
        if picard_iterations is not None:
            picard_iterations = whole_number(picard_iterations, "picard_iterations")
            integrator = integrator or ImplicitMidpoint()
        if integrator_timestep is not None and finite_number(integrator_timestep, "integrator_timestep") <= 0:
            raise ValueError(f"integrator_timestep is {integrator_timestep}, but must be positive.")
        if poisson is not None:
            poisson = read_poisson(poisson, None, None)
            if integrator and not np.array_equal(integrator.tableau.a, integrator.tableau.a_momentum):
                raise ValueError(
                    f"{integrator!r} needs positions and momenta, which a Poisson matrix does not have. "
                    "Use ImplicitMidpoint() or Gauss(s), or leave integrator out."
                )
        set_field(self, "poisson", poisson)
        set_field(self, "basis", basis)
        set_field(self, "integrator", integrator)
        set_field(self, "integrator_timestep", None if integrator_timestep is None else float(integrator_timestep))
        set_field(self, "picard_iterations", picard_iterations)
        set_field(self, "forces", forces)
        self._set_prior(unknowns, outputs, starts)
        self._set_constraints(constraints, conserved)
        self._set_options(threshold, λ, nloops, fixed)

    @property
    def hamiltonian(self) -> bool:  # type: ignore[override]
        """Whether the state is positions and then momenta."""
        return self.poisson is None

    _searches_forms = hamiltonian

    @property
    def issymplectic(self) -> bool:
        """Whether every model that it can find is symplectic, as it is without `forces` and `poisson`."""
        return self.forces is None and self.poisson is None

    @property
    def isenergypreserving(self) -> bool:
        """Whether every model that it can find keeps its energy, as it does without `forces` or a term in ``t``."""
        return self.forces is None and not mentions(self.basis, "t")

    @property
    def isimplicit(self) -> bool:
        """Whether the coefficients of a flow map enter through an implicit solve, and not an explicit integrator."""
        return self.integrator is None or self.integrator.isimplicit

    @property
    def isexplicit(self) -> bool:
        """The opposite of `isimplicit`."""
        return not self.isimplicit

    def fit(self, problem: Data, *, solver: Any, verbose: bool | None) -> Any:
        result = super().fit(problem, solver=solver, verbose=verbose)
        if ignored := self._ignored_kinetic_terms(problem):
            doubt = (
                f"The kinetic terms {listed(ignored)} were left out: from positions alone, a Hamiltonian must have "
                "unit masses. To fit masses or terms in the velocities, use LagrangianSINDy."
            )
            result.diagnostics = replace(result.diagnostics, warnings=(*result.diagnostics.warnings, doubt))
        return result

    def _ignored_kinetic_terms(self, problem: Data) -> list[str]:
        """The terms in unmeasured velocities, from the bases that name one. A general family holds them unasked."""
        if not getattr(problem, "second_order", False):
            return []
        variables = self.variables(problem)
        velocities = [Symbol(velocity) for _, velocity in variables.velocities]
        naming = [part for part in split_open(self.basis)[1] if any(mentions(part, v.name) for v in velocities)]
        terms = dict.fromkeys(term for part in naming for term in variables.terms_of(part) if term.has(*velocities))
        return [format_term(term) for term in terms if term.as_coeff_Mul()[1] not in [v**2 for v in velocities]]

    def family(self, variables: Variables) -> ModelFamily:
        return family_of(HamiltonianStructure, variables, self.basis, self.forces, self.fixed, self.poisson)

    def _result(self, family: ModelFamily, fit: Fit, constants: Constants) -> Result:
        extras = {"poisson": family.structure.poisson} if self.poisson else {}
        return self.result.of(self, family.structure, fit, constants, **extras)

    def _settings(self, solver: Solver, verbose: bool | None) -> Settings:
        tableau = self.integrator.tableau if self.integrator else None
        return Settings(
            self.threshold, self.nloops, solver, tableau, self.integrator_timestep, self.picard_iterations, verbose
        )
