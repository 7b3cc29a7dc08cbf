"""The Euler–Lagrange equations M q̈ = f, with forces beside them."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import sympy
from sympy import Expr, Symbol

from geomsindy.bases import AbstractBasis
from geomsindy.bases.state import State
from geomsindy.structures.base import FORCE_OPERATIONS, Candidate, Line, Structure, Table
from geomsindy.structures.variables import Variables
from geomsindy.symbolic.calculus import real_gradient
from geomsindy.symbolic.delays import delays_in
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.lagrange import EulerLagrange

# A fit of this many terms takes minutes.
MOST_TERMS = 2000
LAGRANGIAN = Line("energy", "L")
_KINEMATICS = Candidate(sympy.S.One, Line("rate", "q"))
# Two masses on springs move exactly as two that are coupled by their inertia do, and springs are the likelier.
_COUPLING_OPERATIONS = 4.0


class LagrangianStructure(Structure):
    """A sum for L, and one for the force on each coordinate. The state is the coordinates, then their velocities."""

    def __init__(
        self, variables: Variables, basis: AbstractBasis, forces: AbstractBasis | None, fixed: Mapping[Any, float]
    ) -> None:
        if (size := basis.count(State(variables.names, variables.extra_names))) > MOST_TERMS:
            raise ValueError(
                f"The basis would have about {size:,} terms for {len(variables.positions)} coordinates, over the limit "
                f"of {MOST_TERMS:,} for a Lagrangian. Lower polyorder, or give only the terms that can occur."
            )
        listed, force_terms = variables.terms_of(basis), () if forces is None else variables.terms_of(forces)
        self.variables, self._state = variables, [Symbol(name) for name in variables.names]
        self._count = count = len(variables.positions)
        self._velocities = set(self._state[count:])
        graph = Graph([*map(Symbol, variables.all_names), *delays_in(listed + force_terms)])

        def shape(candidate: Candidate) -> Hashable:
            """What a candidate does, up to a factor. It is empty for a constant or a total derivative."""
            if candidate.line == LAGRANGIAN and candidate.term.has(*self._state[count:]):
                self._require_known_rates(candidate.term)
                return candidate if self.mass(graph, candidate) else self._magnetic_force(candidate.term)
            return frozenset((row, graph.unscaled(node)[1]) for row, node in self.field(graph, candidate))

        shapes = {cell: shape(cell) for cell in Table(listed, (LAGRANGIAN,)).cells()}
        energy = Table(tuple(cell.term for cell, own in shapes.items() if own), (LAGRANGIAN,))
        pushes = Table(force_terms, tuple(Line("force", name) for name in variables.positions))
        super().__init__(variables, [energy, pushes])
        shapes |= {cell: shape(cell) for cell in pushes.cells()}

        known = {self.candidate_named(key, "fixed"): value for key, value in fixed.items()}
        # Of the candidates that move the state alike, as x ẏ and y ẋ do, a fixed one or else the first is offered.
        offered: dict[Hashable, Candidate] = {}
        for cell in (*(cell for cell, value in known.items() if value), *energy.cells(), *pushes.cells()):
            if known.get(cell) != 0:
                offered.setdefault(shapes[cell], cell)
        self._require_inertia(graph, [cell for cell in energy.cells() if known.get(cell) != 0])
        self.offer(list(offered.values()), known)

    def field(self, graph: Graph, candidate: Candidate) -> Iterable[tuple[int, int]]:
        if candidate.line != LAGRANGIAN:
            return [(self._count + self._rows[candidate.line.name], graph.node(candidate.term))]
        forces = self._parts(graph, candidate.term).forces
        return [(row, node) for row, node in enumerate(forces, self._count) if node != graph.zero]

    def mass(self, graph: Graph, candidate: Candidate) -> list[tuple[int, int]]:
        rows = self._parts(graph, candidate.term).mass if candidate.line == LAGRANGIAN else []
        return [(place, node) for place, node in enumerate(n for row in rows for n in row) if node != graph.zero]

    def extra_operations(self, candidate: Candidate) -> float:
        if candidate.line != LAGRANGIAN:
            return FORCE_OPERATIONS
        return _COUPLING_OPERATIONS * (
            candidate.term.is_Mul and len(candidate.term.free_symbols & self._velocities) > 1
        )

    def candidate_named(self, key: Any, label: str) -> Candidate:
        variables, (energy, forces) = self.variables, self.tables
        if not isinstance(key, tuple):
            return Candidate(variables.term_named(energy.terms, key), LAGRANGIAN)
        lines = {
            spelling: forces.lines[row % self._count]
            for row, name in enumerate(variables.names)
            for spelling in (row, name, Symbol(name))
        }
        if len(key) != 2 or key[0] not in lines or not forces.terms:
            raise ValueError(f"{label} has the key {key!r}. Name a term of L, or a coordinate and a term of forces.")
        return Candidate(variables.term_named(forces.terms, key[1]), lines[key[0]])

    def _parts(self, graph: Graph, term: Expr) -> EulerLagrange:
        time = graph.symbols.index(Symbol("t")) if term.has(Symbol("t")) else None
        return EulerLagrange(graph, graph.node(term), self._count, time)

    def _magnetic_force(self, term: Expr) -> tuple[Expr, ...]:
        """The force of a `term` that is linear in the velocities, up to a factor. SymPy sees its parts cancel."""
        positions, velocities = self._state[: self._count], self._state[self._count :]
        forces, rates = real_gradient(term, positions), [*velocities, sympy.S.One]
        for row, momentum in enumerate(real_gradient(term, velocities)):
            drift = zip(real_gradient(momentum, [*positions, Symbol("t")]), rates, strict=True)
            forces[row] = sympy.expand_mul(forces[row] - sympy.Add(*(slope * rate for slope, rate in drift)))
        parts = [sympy.Add.make_args(force) for force in forces if force != 0]
        if not parts:
            return ()
        factor = min((part.as_coeff_Mul() for part in parts[0]), key=lambda pair: pair[1].sort_key())[0]
        return tuple(force / factor for force in forces)

    def _require_known_rates(self, term: Expr) -> None:
        driven = [u for u in map(Symbol, self.variables.inputs) if term.has(u)]
        if driven and any(p.has(*driven) for p in real_gradient(term, self._state[self._count :])):
            raise ValueError(
                f"The term {term} multiplies a velocity by the input {driven[0]}, so the motion would depend on that "
                "input's rate, which is not known. Leave it out, or give the rate as an input and use forces=."
            )

    def _require_inertia(self, graph: Graph, candidates: list[Candidate]) -> None:
        massless = {row * (self._count + 1): name for row, name in enumerate(self.variables.momenta)}
        for candidate in candidates:
            for place, _ in self.mass(graph, candidate) if massless else ():
                massless.pop(place, None)
        if names := list(massless.values()):
            raise ValueError(
                f"No term of the basis is quadratic in {names[0]}, so the mass matrix would be singular. "
                f'Add the kinetic terms, as in CustomBasis(["{names[0]}**2"]), or leave out the basis.'
            )


class ScaleFreeStructure(Structure):
    """The `written` structure as it is fitted, when all multiples of a model are the same model.

    The fixed terms keep their ratios, and are together one last free candidate, the anchor. So the fit does not depend
    on which terms set the scale.
    """

    def __init__(self, *arguments: Any) -> None:
        self.written = written = LagrangianStructure(*arguments)
        super().__init__(written.variables, written.tables)
        self._count = len(self.variables.positions)
        total = sympy.Add(*(abs(value) * candidate.term for candidate, value in written.fixed.items()))
        self.anchor = Candidate(total, Line("energy", "fixed")) if written.fixed else None
        self.offer([*written.free, *filter(None, [self.anchor])], {_KINEMATICS: 1.0})

    def field(self, graph: Graph, candidate: Candidate) -> Iterable[tuple[int, int]]:
        if candidate == _KINEMATICS:
            return [(row, self._count + row) for row in range(self._count)]
        return self._entries(self.written.field, graph, candidate)

    def mass(self, graph: Graph, candidate: Candidate) -> list[tuple[int, int]]:
        return self._entries(self.written.mass, graph, candidate)

    def extra_operations(self, candidate: Candidate) -> float:
        return self.written.extra_operations(candidate)

    def candidate_named(self, key: Any, label: str) -> Candidate:
        return self.written.candidate_named(key, label)

    def _entries(self, entries_of: Any, graph: Graph, candidate: Candidate) -> list[tuple[int, int]]:
        if candidate != self.anchor:
            return list(entries_of(graph, candidate))
        parts: dict[int, list[int]] = {}
        for member, value in self.written.fixed.items():
            for place, node in entries_of(graph, member):
                parts.setdefault(place, []).append(graph.scale(value, node))
        return [(place, graph.sum(nodes)) for place, nodes in parts.items()]
