"""Equations that are each a sum of their own."""

from collections.abc import Mapping
from typing import Any

from sympy import Expr, Symbol

from geomsindy.bases import AbstractBasis
from geomsindy.structures.base import Candidate, Line, Structure, Table, require_solvable
from geomsindy.structures.variables import Variables
from geomsindy.symbolic.angles import in_radians


def require_equation_and_term(key: Any, label: str) -> None:
    """Raise unless the `key` of the option `label` is such a pair."""
    if not (isinstance(key, tuple) and len(key) == 2):
        raise ValueError(f'{label} has the key {key!r}, but needs (equation, term), as in ("y", "sin(x)").')


class SeparateSums(Structure):
    """A sum of this `kind` for each of the names in `equations`, with its own `terms`."""

    kind = "rate"

    def __init__(self, variables: Variables, equations: Variables, terms: Mapping[str, tuple[Expr, ...]]) -> None:
        rows = tuple(dict.fromkeys(term for own in terms.values() for term in own))
        super().__init__(variables, [Table(rows, tuple(Line(self.kind, name) for name in equations.names))])
        self._equations, self._terms = equations, terms

    def candidate_named(self, key: Any, label: str) -> Candidate:
        require_equation_and_term(key, label)
        name = self._equations.equation_named(key[0], label)
        return Candidate(self.variables.term_named(self._terms[name], key[1]), Line(self.kind, name))


class GeneralStructure(SeparateSums):
    """ż = Θ(z) Ξ, with one basis for all equations or a dict of them. A position's rate is its velocity.

    `equations` has the states that get a sum, if those are not all.
    """

    def __init__(
        self,
        variables: Variables,
        basis: AbstractBasis | Mapping[Any, AbstractBasis],
        fixed: Mapping[Any, float],
        equations: Variables | None = None,
    ) -> None:
        equations = equations or variables
        velocities = {position: Symbol(velocity) for position, velocity in equations.velocities}
        bases = equations.basis_of_each(basis)
        terms = {name: variables.terms_of(bases[name]) for name in equations.names if name in bases}
        require_solvable(max(map(len, terms.values()), default=0) - len(fixed))
        terms |= {position: (velocity,) for position, velocity in velocities.items()}
        super().__init__(variables, equations, terms)
        known = {Candidate(velocity, Line("rate", position)): 1.0 for position, velocity in velocities.items()}
        known |= {self.candidate_named(key, "fixed"): value for key, value in fixed.items()}
        offered = {name: set(own) for name, own in terms.items()}
        self.offer([cell for cell in self.tables[0].cells() if cell.term in offered[cell.line.name]], known)


class KnownStructure(SeparateSums):
    """Given `equations`, in which only constants are unknown."""

    def __init__(self, variables: Variables, equations: Mapping[str, Expr]) -> None:
        turns = dict(variables.turns)
        for side in equations.values():
            if in_radians(side, turns) != side:
                raise ValueError(
                    f"The equations take sines in radians, but the data gives {list(turns)} in another unit. "
                    "Convert the data to radians, or write the conversion, as in sin(pi*a/180)."
                )
        super().__init__(variables, variables, {name: (side,) for name, side in equations.items()})
        sides = [Candidate(side, Line("rate", name)) for name, side in equations.items()]
        self.offer(sides, dict.fromkeys(sides, 1.0))
