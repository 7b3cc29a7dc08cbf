"""Sparse identification of a Hamiltonian."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sympy import Expr, Symbol

from geomsindy.bases import AbstractBasis, basis_terms, find_term, hamiltonian_basis
from geomsindy.bases.base import require_basis
from geomsindy.checks import finite_number, set_field, whole_number
from geomsindy.fitting.family import Candidate, candidate_field
from geomsindy.fitting.outcome import Fit
from geomsindy.fitting.settings import Settings
from geomsindy.integrators.methods import ImplicitMidpoint, IntegrationMethod
from geomsindy.methods.library_method import LibraryMethod, Plan, Variables, equation_number
from geomsindy.methods.results import Forces, HamiltonianSINDyResult
from geomsindy.regression.solvers import Solver
from geomsindy.symbolic.graph import Graph


@dataclass(frozen=True, init=False)
class HamiltonianSINDy(LibraryMethod):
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
    """

    basis: AbstractBasis
    threshold: float | None
    nloops: int
    integrator: IntegrationMethod | None
    integrator_timestep: float | None
    picard_iterations: int | None
    forces: AbstractBasis | None
    fixed: Mapping[Any, float]

    name = "HamiltonianSINDy"
    description = "Sparse identification of a Hamiltonian system"
    reference = "Khan, sparse identification of Hamiltonian systems (thesis, 2023), as in SparseIdentification.jl"
    hamiltonian = True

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
        set_field(self, "basis", basis)
        set_field(self, "integrator", integrator)
        set_field(self, "integrator_timestep", None if integrator_timestep is None else float(integrator_timestep))
        set_field(self, "picard_iterations", picard_iterations)
        set_field(self, "forces", forces)
        self._set_options(threshold, λ, nloops, fixed)

    @property
    def issymplectic(self) -> bool:
        """Whether every model that it can find is symplectic, as it is without `forces`."""
        return self.forces is None

    isenergypreserving = issymplectic

    @property
    def isimplicit(self) -> bool:
        """Whether the coefficients of a flow map enter through an implicit solve, and not an explicit integrator."""
        return self.integrator is None or self.integrator.isimplicit

    @property
    def isexplicit(self) -> bool:
        """The opposite of `isimplicit`."""
        return not self.isimplicit

    def plan(self, variables: Variables) -> Plan:
        names, extra_names, second_order = variables
        graph, half = Graph([Symbol(name) for name in names + extra_names]), len(names) // 2

        def field(candidate: Candidate) -> frozenset[tuple[int, int]]:
            return frozenset((row, node) for row, node, _ in candidate_field(graph, candidate, len(names)))

        velocities = [Symbol(name) for name in names[half:]] if second_order else []
        fields = {term: field(Candidate(term, None)) for term in basis_terms(self.basis, names, extra_names)}
        terms = tuple(dict.fromkeys([*(term for term, own in fields.items() if own), *(v**2 for v in velocities)]))
        kinetic = {terms.index(velocity**2): 0.5 for velocity in velocities}
        candidates: list[Candidate | None] = [
            Candidate(term, None) if slot in kinetic or not term.has(*velocities) else None
            for slot, term in enumerate(terms)
        ]
        force_terms = () if self.forces is None else basis_terms(self.forces, names, extra_names)
        forces = [Candidate(term, row) for term in force_terms for row in range(half, len(names))]
        fixed = {self._slot(key, variables, terms, force_terms): value for key, value in self.fixed.items()}
        # A force that a free term of H gives as well belongs to H.
        potentials = {fields.get(c.term) for slot, c in enumerate(candidates) if c and slot not in fixed}
        candidates += [
            force if slot in fixed or field(force) not in potentials else None
            for slot, force in enumerate(forces, len(terms))
        ]
        return Plan.of(variables, candidates, fixed | kinetic, terms, force_terms)

    def _slot(self, key: Any, variables: Variables, terms: tuple[Expr, ...], force_terms: tuple[Expr, ...]) -> int:
        names, known = variables.names, variables.names + variables.extra_names
        half = len(names) // 2
        if not isinstance(key, tuple):
            slot = find_term(terms, key, known)
            if variables.second_order and terms[slot].has(*map(Symbol, names[half:])):
                raise ValueError(
                    f"fixed names {key!r}, but second_order data has unit masses. Fix potential terms only."
                )
            return slot
        row = equation_number(key[0], variables, "fixed")
        if len(key) != 2 or row < half or not force_terms:
            raise ValueError(f"fixed has the key {key!r}. Name a term of H, or a momentum and a term of forces.")
        return len(terms) + find_term(force_terms, key[1], known) * half + row - half

    def _settings(self, solver: Solver, verbose: bool | None) -> Settings:
        tableau = self.integrator.tableau if self.integrator else None
        return Settings(
            self.threshold, self.nloops, solver, tableau, self.integrator_timestep, self.picard_iterations, verbose
        )

    def _result(self, plan: Plan, fit: Fit, input_names: tuple[str, ...]) -> HamiltonianSINDyResult:
        names, count = plan.family.names, len(plan.terms)
        coefficients, errors = plan.spread_out(fit)
        forces = Forces(
            plan.force_terms, *(array[count:].reshape(-1, len(names) // 2) for array in (coefficients, errors))
        )
        alternatives = partial(self._alternatives, plan, fit, input_names)
        return HamiltonianSINDyResult(
            self,
            names,
            input_names,
            plan.terms,
            coefficients[:count],
            errors[:count],
            fit.diagnostics,
            alternatives,
            forces=forces,
        )
