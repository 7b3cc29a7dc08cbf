"""The names in a model, and the part that each plays."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from sympy import Expr, Symbol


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
    """

    names: tuple[str, ...]
    drives: tuple[str, ...] = ()
    constants: tuple[str, ...] = ()
    velocities: tuple[tuple[str, str], ...] = ()
    outputs: tuple[tuple[str, Expr], ...] = ()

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
