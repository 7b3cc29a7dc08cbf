"""Systems given by a Lagrangian, and their Hamiltonian form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Symbol

from geomsindy.arrays import Floats
from geomsindy.checks import is_list
from geomsindy.integrators.field import HamiltonField
from geomsindy.integrators.states import read_states
from geomsindy.models.known import HamiltonianSystem, KnownSystem, read_names
from geomsindy.symbolic.calculus import real_gradient
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.lagrange import EulerLagrange, MassFactors
from geomsindy.symbolic.latex_names import latex_name
from geomsindy.symbolic.printing import expression_text
from geomsindy.symbolic.readback import expressions_of, written_size
from geomsindy.symbolic.sums import written_out

# SymPy takes seconds over an expression of this many operations. A chain of six pendulums has more.
_LARGEST_WRITTEN = 200_000


class LagrangianSystem(KnownSystem):
    """The Euler–Lagrange equations, d/dt ∂L/∂q̇ − ∂L/∂q = F. The state is ``(q, q_dot)``.

    Parameters
    ----------
    lagrangian
        L, as text or a SymPy expression. The velocity of ``a`` is ``a_dot``. It may use the time ``t``.
    q
        The names of the coordinates.
    forces
        The generalised force F on some coordinates, as in ``{"a": "u - c*a_dot"}``, or a list with one for each.
    constants
        The value of each named constant. `with_constants` changes them.
    inputs
        The names of drives that `simulate` will be given.

    Attributes
    ----------
    symbolic_lagrangian, symbolic_forces
        `lagrangian` and `forces`, with the constants' names in place of their values.
    conservative
        Whether there are no `forces`.

    Examples
    --------
    >>> pendulum = LagrangianSystem("a_dot**2/2 + g*cos(a)", q=["a"], constants={"g": 9.81})
    """

    conservative: bool
    _VALUED = (*KnownSystem._VALUED, "lagrangian", "forces", "mass_matrix")

    def __init__(
        self, lagrangian: str | Expr, q: Any, forces: Any = None, constants: Any = None, *, inputs: Any = ()
    ) -> None:
        self._positions = positions = read_names(q, "q")
        self._declare(positions + tuple(f"{name}_dot" for name in positions), inputs, constants)
        self.symbolic_lagrangian = self._parse(lagrangian)
        pushes = {name: self._parse(force) for name, force in _by_coordinate(forces, positions).items()}
        self.symbolic_forces = {name: force for name, force in pushes.items() if not force.is_zero}
        self.conservative = not self.symbolic_forces
        self._motion = _Motion(self.symbolic_lagrangian, tuple(pushes.get(name, sympy.S.Zero) for name in positions))
        parts = [self.symbolic_lagrangian, *pushes.values()]
        self._define(self._motion, parts)
        graph = self._field.graph  # Building it refuses a singular mass matrix.
        self._require_known_rates()
        # Sticking is worked out from the equations in SymPy.
        dry = any(force.has(sympy.sign, sympy.Heaviside) for force in pushes.values())
        if dry and written_size(graph, self._field.nodes) <= _LARGEST_WRITTEN:
            self._source = tuple(self.symbolic_equations.values())
            del self._field

    @cached_property
    def lagrangian(self) -> Expr:
        """L, with the constants' values."""
        return self._valued(self.symbolic_lagrangian)

    @cached_property
    def forces(self) -> dict[str, Expr]:
        """The force on each coordinate that has one, with the constants' values."""
        return {name: self._valued(force) for name, force in self.symbolic_forces.items()}

    @cached_property
    def mass_matrix(self) -> sympy.ImmutableMatrix:
        """M = ∂²L/∂q̇², in SymPy, with the constants' values."""
        return sympy.ImmutableMatrix([list(map(self._valued, row)) for row in self._mass])

    @cached_property
    def symbolic_equations(self) -> dict[str, Expr]:  # type: ignore[override]
        """The right-hand side for each coordinate and velocity, with the constants' names."""
        return dict(zip(self.names, _in_sympy(self, self._motion), strict=True))

    def momenta(self, x: Any, *, axis: int | None = None, t: Any = None, inputs: Any = None) -> Floats:
        """The momenta ∂L/∂q̇ at the states `x`, to start the system of `to_hamiltonian` from. See `predict`."""
        states, axis = read_states(x, self.names, axis)
        return np.moveaxis(self._evaluate(states, axis, t, inputs, self._momenta), 0, axis or 0)

    def to_hamiltonian(self) -> HamiltonianSystem:
        """The same motion in the coordinates and their momenta, ``p_a`` for ``a``, for the symplectic methods.

        L must be at most quadratic in the velocities, and any force must be free of the state.
        """
        rest = {Symbol(name): sympy.S.Zero for name in self.names[len(self._positions) :]}
        if any(entry.has(*rest) for row in self._mass for entry in row):
            raise ValueError(
                "The mass matrix depends on the velocities, so H has no general closed form. "
                "Write H in a HamiltonianSystem, or use simulate."
            )
        for name, force in self.symbolic_forces.items():
            if force.has(*map(Symbol, self.names)):
                raise ValueError(
                    f"The force on {name}, {expression_text(force)}, depends on the state, so it has no place in a "
                    "Hamiltonian. Move its potential into L, leave it out, or use simulate."
                )
        work = sympy.Add(*(Symbol(name) * force for name, force in self.symbolic_forces.items()))
        momenta = tuple(f"p_{name}" for name in self._positions)
        kinetic = tuple(Symbol(name) - p.xreplace(rest) for name, p in zip(momenta, self._momenta, strict=True))
        energy = _Legendre(self._mass, kinetic, -self.symbolic_lagrangian.xreplace(rest) - work)
        return _LegendreSystem(self._positions + momenta, energy, self.input_names, self._constants)

    def _require_known_rates(self) -> None:
        driven = [Symbol(name) for name in self.input_names if self.symbolic_lagrangian.has(Symbol(name))]
        if name := next((u for u in driven if any(momentum.has(u) for momentum in self._momenta)), None):
            raise ValueError(
                f"L multiplies a velocity by the input {name}, so the motion depends on that input's rate, which is "
                "not known. Write the drive as a function of t, or give its rate as an input and use forces=."
            )

    @cached_property
    def _momenta(self) -> tuple[Expr, ...]:
        velocities = [Symbol(name) for name in self.names[len(self._positions) :]]
        return tuple(real_gradient(self.symbolic_lagrangian, velocities))

    @cached_property
    def _mass(self) -> tuple[tuple[Expr, ...], ...]:
        count = len(self._positions)
        entries = _in_sympy(self, lambda graph: [node for row in self._motion.parts(graph).mass for node in row])
        return tuple(tuple(entries[i * count : (i + 1) * count]) for i in range(count))

    @cached_property
    def _energy(self) -> Expr:
        pairs = zip(self.names[len(self._positions) :], self._momenta, strict=True)
        terms = (Symbol(velocity) * term for velocity, momentum in pairs for term in sympy.Add.make_args(momentum))
        return sympy.Add(*terms) - written_out(self.symbolic_lagrangian)

    def __repr__(self) -> str:
        texts = {name: self._text_of(force) for name, force in self.symbolic_forces.items()}
        rest = f"q={list(self._positions)}{f', forces={texts}' if texts else ''}{self._keywords_text()}"
        return f"LagrangianSystem({self._text_of(self.symbolic_lagrangian)!r}, {rest})"

    def _repr_latex_(self) -> str:
        forces = (rf", \quad F_{{{latex_name(q)}}} = {self._latex_of(f)}" for q, f in self.symbolic_forces.items())
        return self._latex(f"L = {self._latex_of(self.symbolic_lagrangian)}{''.join(forces)}")


@dataclass(frozen=True)
class _Motion:
    """The source of the field (q̇, q̈)."""

    lagrangian: Expr
    forces: tuple[Expr, ...]

    def parts(self, graph: Graph) -> EulerLagrange:
        return EulerLagrange(graph, graph.node(self.lagrangian), len(self.forces), len(graph.symbols) - 1)

    def __call__(self, graph: Graph) -> list[int]:
        count, parts = len(self.forces), self.parts(graph)
        forces = [graph.sum([own, graph.node(force)]) for own, force in zip(parts.forces, self.forces, strict=True)]
        return [*range(count, 2 * count), *MassFactors(graph, parts.mass, graph.symbols).solve(forces)]


@dataclass(frozen=True)
class _Legendre:
    """The source of Hamilton's equations for H = ½ kᵀ M⁻¹ k + `potential`, where k are the `kinetic` momenta."""

    mass: tuple[tuple[Expr, ...], ...]
    kinetic: tuple[Expr, ...]
    potential: Expr

    @cached_property
    def parts(self) -> list[Expr]:
        return [*(entry for row in self.mass for entry in row), *self.kinetic, self.potential]

    @cached_property
    def kinetic_energy(self) -> Expr:
        """A stand-in, to which `define` gives its meaning in a graph."""
        return sympy.Function("T")(*sympy.ordered(set().union(*(part.free_symbols for part in self.parts[:-1]))))

    def define(self, graph: Graph) -> Expr:
        """H, for `graph` to read."""
        factors = MassFactors(graph, [list(map(graph.node, row)) for row in self.mass], graph.symbols)
        node = factors.kinetic_energy(list(map(graph.node, self.kinetic)))
        return graph.define(self.kinetic_energy, node) + self.potential

    def __call__(self, graph: Graph) -> list[int]:
        return HamiltonField(self.define(graph), 2 * len(self.kinetic), None)(graph)


class _LegendreSystem(HamiltonianSystem):
    """H holds the inverse of the mass matrix, so it is written in SymPy only if someone asks for it."""

    def __init__(self, names: tuple[str, ...], source: _Legendre, inputs: Sequence[str], constants: Any) -> None:
        self._declare(names, inputs, constants)
        self._legendre = source
        self._define(source, source.parts)

    @cached_property
    def symbolic_hamiltonian(self) -> Expr:  # type: ignore[override]
        source = self._legendre

        def kinetic_energy(graph: Graph) -> list[int]:
            source.define(graph)
            return [graph.node(source.kinetic_energy)]

        return _in_sympy(self, kinetic_energy)[0] + source.potential

    @property
    def _energy(self) -> Expr:
        return self._legendre.kinetic_energy + self._legendre.potential


def _in_sympy(model: KnownSystem, build: Callable[[Graph], list[int]]) -> list[Expr]:
    """The nodes that `build` adds to a graph of the model's variables, in the names of its constants."""
    *variables, time = model._field.graph.symbols
    graph = Graph([*variables, *map(Symbol, model.constants), time])
    nodes = build(graph)
    if (size := written_size(graph, nodes)) > _LARGEST_WRITTEN:
        raise ValueError(
            f"With the mass matrix inverted, this has {size:,} operations, too many to write out in SymPy. "
            "Use lagrangian and mass_matrix instead; predict, simulate and integrate do not need it."
        )
    return expressions_of(graph, nodes)


def _by_coordinate(forces: Any, positions: tuple[str, ...]) -> dict[str, Any]:
    if forces is None:
        return {}
    if isinstance(forces, Mapping):
        if strangers := [str(name) for name in forces if str(name) not in positions]:
            raise ValueError(f"forces names {strangers[0]!r}. Key each force by a coordinate, {list(positions)}.")
        return {str(name): force for name, force in forces.items()}
    listed = list(forces) if is_list(forces) else [forces]
    if len(listed) != len(positions):
        raise ValueError(f"forces has {len(listed)} entries. Give one for each of {list(positions)}, or a dict.")
    return dict(zip(positions, listed, strict=True))
