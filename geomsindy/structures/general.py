"""Equations that are each a sum of their own."""

from collections.abc import Mapping
from typing import Any

from sympy import Expr, Symbol

from geomsindy.bases import AbstractBasis
from geomsindy.structures.base import Candidate, Line, Structure, Table, require_solvable
from geomsindy.structures.variables import Variables
from geomsindy.symbolic.angles import in_radians


class _Rates(Structure):
    """A sum for the rate of each state, with its own `terms`."""

    def __init__(self, variables: Variables, terms: Mapping[str, tuple[Expr, ...]]) -> None:
        rows = tuple(dict.fromkeys(term for own in terms.values() for term in own))
        super().__init__(variables, [Table(rows, tuple(Line("rate", name) for name in variables.names))])
        self._terms = terms

    def candidate_named(self, key: Any, label: str) -> Candidate:
        if not (isinstance(key, tuple) and len(key) == 2):
            raise ValueError(f'{label} has the key {key!r}, but needs (equation, term), as in ("y", "sin(x)").')
        name = self.variables.equation_named(key[0], label)
        return Candidate(self.variables.term_named(self._terms[name], key[1]), Line("rate", name))


class GeneralStructure(_Rates):
    """ż = Θ(z) Ξ, with one basis for all equations or a dict of them. A position's rate is its velocity."""

    def __init__(
        self, variables: Variables, basis: AbstractBasis | Mapping[Any, AbstractBasis], fixed: Mapping[Any, float]
    ) -> None:
        velocities = {position: Symbol(velocity) for position, velocity in variables.velocities}
        sought = [name for name in variables.names if name not in velocities]
        if isinstance(basis, Mapping):
            bases = {variables.equation_named(key, "The dict of bases"): own for key, own in basis.items()}
        else:
            bases = dict.fromkeys(sought, basis)
        if missing := [name for name in sought if name not in bases]:
            raise ValueError(f"The dict of bases has none for {missing}. Give a basis for every variable's equation.")
        terms = {name: variables.terms_of(bases[name]) for name in sought}
        require_solvable(max(map(len, terms.values()), default=0) - len(fixed))
        terms |= {position: (velocity,) for position, velocity in velocities.items()}
        super().__init__(variables, terms)
        known = {Candidate(velocity, Line("rate", position)): 1.0 for position, velocity in velocities.items()}
        known |= {self.candidate_named(key, "fixed"): value for key, value in fixed.items()}
        offered = {name: set(own) for name, own in terms.items()}
        self.offer([cell for cell in self.tables[0].cells() if cell.term in offered[cell.line.name]], known)


class KnownStructure(_Rates):
    """Given `equations`, in which only constants are unknown."""

    def __init__(self, variables: Variables, equations: Mapping[str, Expr]) -> None:
        turns = dict(variables.turns)
        for side in equations.values():
            if in_radians(side, turns) != side:
                raise ValueError(
                    f"The equations take sines in radians, but the data gives {list(turns)} in another unit. "
                    "Convert the data to radians, or write the conversion, as in sin(pi*a/180)."
                )
        super().__init__(variables, {name: (side,) for name, side in equations.items()})
        sides = [Candidate(side, Line("rate", name)) for name, side in equations.items()]
        self.offer(sides, dict.fromkeys(sides, 1.0))
