"""Hamilton's equations, with forces beside them."""

from collections.abc import Iterable, Mapping
from typing import Any

from sympy import Symbol

from geomsindy.bases import AbstractBasis
from geomsindy.structures.base import FORCE_OPERATIONS, Candidate, Line, Structure, Table, require_solvable
from geomsindy.structures.variables import Variables
from geomsindy.symbolic.angles import in_radians
from geomsindy.symbolic.delays import delays_in
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.poisson import PoissonMatrix, hamilton_nodes, read_poisson

ENERGY = Line("energy", "H")


class HamiltonianStructure(Structure):
    """ż = J∇H, plus a force on each momentum. If the momenta are unmeasured velocities, the masses are 1.

    With a matrix `poisson` it is ż = B∇H, and a force may act on any state.
    """

    def __init__(
        self,
        variables: Variables,
        basis: AbstractBasis,
        forces: AbstractBasis | None,
        fixed: Mapping[Any, float],
        poisson: PoissonMatrix | None = None,
    ) -> None:
        if poisson is not None:
            if variables.velocities:
                raise ValueError(
                    "A Poisson matrix needs every state, but second_order data has only positions. "
                    "Give the other variables too, or use LagrangianSINDy."
                )
            remedy = "Write poisson in the data's names, or list a constant in unknowns=."
            rows = read_poisson(poisson, len(variables.names), variables.all_names, remedy)
            self.poisson = tuple(tuple(in_radians(entry, dict(variables.turns)) for entry in row) for row in rows)
        listed = variables.terms_of(basis)
        force_terms = () if forces is None else variables.terms_of(forces)
        delayed = delays_in(listed + force_terms + sum(self.poisson or (), ()))
        self.variables, graph = variables, Graph([*map(Symbol, variables.all_names), *delayed])

        def shape(candidate: Candidate) -> frozenset[tuple[int, int]]:
            return frozenset((row, graph.unscaled(node)[1]) for row, node in self.field(graph, candidate))

        self._velocities = [Symbol(velocity) for _, velocity in variables.velocities]
        kinetic = {Candidate(velocity**2, ENERGY): 0.5 for velocity in self._velocities}
        states, velocities = set(map(Symbol, variables.names)), set(self._velocities)
        symbols = (term.free_symbols for term in listed)
        require_solvable(sum(bool(own & states) and not own & velocities for own in symbols) - len(fixed))
        shapes = {term: shape(Candidate(term, ENERGY)) for term in listed}
        terms = dict.fromkeys([*(term for term, own in shapes.items() if own), *(term for term, _ in kinetic)])
        energy = Table(tuple(terms), (ENERGY,))
        pushes = Table(
            force_terms, tuple(Line("force", name) for name in (variables.names if poisson else variables.momenta))
        )
        super().__init__(variables, [energy, pushes])

        known = {self.candidate_named(key, "fixed"): value for key, value in fixed.items()}
        offered = [cell for cell in energy.cells() if cell in kinetic or not cell.term.has(*self._velocities)]
        # A force that a free term of H gives as well belongs to H.
        potentials = {shapes.get(cell.term) for cell in offered if cell not in known}
        offered += [force for force in pushes.cells() if force in known or shape(force) not in potentials]
        self.offer(offered, known | kinetic)

    def field(self, graph: Graph, candidate: Candidate) -> Iterable[tuple[int, int]]:
        if candidate.line != ENERGY:
            return super().field(graph, candidate)
        return hamilton_nodes(graph, graph.node(candidate.term), len(self.variables.names), self.poisson).items()

    def extra_operations(self, candidate: Candidate) -> float:
        return 0.0 if candidate.line == ENERGY else FORCE_OPERATIONS

    def candidate_named(self, key: Any, label: str) -> Candidate:
        variables, (energy, forces) = self.variables, self.tables
        if not isinstance(key, tuple):
            term = variables.term_named(energy.terms, key)
            if term.has(*self._velocities):
                raise ValueError(
                    f"{label} names {key!r}, but second_order data has unit masses. Name potential terms only."
                )
            return Candidate(term, ENERGY)
        line = Line("force", variables.equation_named(key[0], label))
        if len(key) != 2 or line not in forces.lines or not forces.terms:
            raise ValueError(f"{label} has the key {key!r}. Name a term of H, or a momentum and a term of forces.")
        return Candidate(variables.term_named(forces.terms, key[1]), line)
