"""The names in a model, and the part that each plays."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sympy import Expr, Symbol

from geomsindy.bases import AbstractBasis, basis_terms, find_term
from geomsindy.symbolic.angles import in_radians
from geomsindy.symbolic.parsing import parse_expression


@dataclass(frozen=True)
class Variables:
    """What the terms of a model may use, and what was measured of it.

    Attributes
    ----------
    names
        The states.
    drives
        The inputs, and time.
    constants
        The named constants.
    velocities
        Pairs of a state and the unmeasured state that is its rate.
    outputs
        Pairs of a column of the data and what it measures. If there are none, each state is a column.
    turns
        Pairs of a state or a drive that is an angle in another unit than the radian, and one turn in that unit.
    angles
        The states that the data declares to be angles, where a default basis needs them.
    """

    names: tuple[str, ...]
    drives: tuple[str, ...] = ()
    constants: tuple[str, ...] = ()
    velocities: tuple[tuple[str, str], ...] = ()
    outputs: tuple[tuple[str, Expr], ...] = ()
    turns: tuple[tuple[str, float], ...] = ()
    angles: tuple[str, ...] = ()

    @property
    def extra_names(self) -> tuple[str, ...]:
        """What a basis reaches by name only."""
        return self.drives + self.constants

    @property
    def inputs(self) -> tuple[str, ...]:
        """The drives but for time."""
        return tuple(name for name in self.drives if name != "t")

    @property
    def all_names(self) -> tuple[str, ...]:
        """Every name that a term may hold."""
        return self.names + self.extra_names

    @property
    def positions(self) -> tuple[str, ...]:
        """The first half of a phase space."""
        return self.names[: len(self.names) // 2]

    @property
    def momenta(self) -> tuple[str, ...]:
        """The second half of a phase space."""
        return self.names[len(self.positions) :]

    @cached_property
    def measured(self) -> dict[str, Expr]:
        """What each column of the data measures."""
        return dict(self.outputs) or {name: Symbol(name) for name in self.names}

    @cached_property
    def hidden(self) -> tuple[str, ...]:
        """The states that are neither a column of the data nor the rate of one."""
        seen = {output.name for output in self.measured.values() if output.is_Symbol}
        seen |= {velocity for position, velocity in self.velocities if position in seen}
        return tuple(name for name in self.names if name not in seen)

    def terms_of(self, basis: AbstractBasis) -> tuple[Expr, ...]:
        """The terms of `basis`, whose trigonometric functions take each angle in its own unit."""
        terms, turns = basis_terms(basis, self.names, self.extra_names), dict(self.turns)
        return tuple(dict.fromkeys(in_radians(term, turns) for term in terms)) if turns else terms

    def basis_of_each(self, basis: AbstractBasis | Mapping[Any, AbstractBasis]) -> dict[str, AbstractBasis]:
        """The basis of each state whose rate is no velocity, from one for all or a user's dict of them."""
        sought = [name for name in self.names if name not in dict(self.velocities)]
        if not isinstance(basis, Mapping):
            return dict.fromkeys(sought, basis)
        bases = {self.equation_named(key, "The dict of bases"): own for key, own in basis.items()}
        if missing := [name for name in sought if name not in bases]:
            raise ValueError(f"The dict of bases has none for {missing}. Give a basis for every variable's equation.")
        return bases

    def term_named(self, terms: Sequence[Expr], key: str | Expr) -> Expr:
        """The one of `terms` that a user's `key` names, as the basis spells it or as results do."""
        if self.turns:
            with suppress(ValueError):  # Printed terms are no expressions.
                key = in_radians(parse_expression(key, self.all_names), dict(self.turns))
        return terms[find_term(terms, key, self.all_names)]

    def equation_named(self, key: Hashable, label: str) -> str:
        """The state whose equation a user's `key` names, by its variable or its index."""
        spellings: dict[Hashable, str] = {**dict(enumerate(self.names)), **{name: name for name in self.names}}
        name = spellings.get(getattr(key, "name", key))
        if name is None:
            raise ValueError(
                f"{label} names the equation {key!r}, but the variables are {list(self.names)}. Use one of them."
            )
        if velocity := dict(self.velocities).get(name):
            raise ValueError(
                f"{label} names the equation {key!r}, which for second_order data only defines the velocity. "
                f"Name {velocity!r}, whose equation gives the acceleration."
            )
        return name
