"""Partial differential equations: each field's rate is a sum of terms in the fields and their derivatives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from geomsindy.bases.derivatives import HIGHEST_ORDER, derivative_names
from geomsindy.structures.variables import Variables


class Derivative(NamedTuple):
    """The derivative of a measured `field` that has the given `orders` along time and each axis of space."""

    field: str
    orders: tuple[int, ...]

    def rate(self) -> "Derivative":
        """Its own derivative in time."""
        return Derivative(self.field, (self.orders[0] + 1, *self.orders[1:]))


@dataclass(frozen=True)
class FieldVariables(Variables):
    """Variables on a grid. The drives are the `input_fields`, the `axes` of space, time, and every derivative."""

    input_fields: tuple[str, ...] = ()
    axes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, fields: Sequence[str], inputs: Sequence[str], axes: Sequence[str], second_order: bool
    ) -> "FieldVariables":
        """The variables of `fields` that evolve, and with `second_order` of their rates too."""
        velocities = tuple((name, f"{name}_dot") for name in fields if second_order)
        names = (*fields, *(velocity for _, velocity in velocities))
        slopes = [name for field in (*names, *inputs) for name, _ in derivative_names(field, axes, HIGHEST_ORDER)]
        drives = (*inputs, *axes, "t", *slopes)
        return cls(names, drives, velocities=velocities, input_fields=tuple(inputs), axes=tuple(axes))

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.input_fields

    @cached_property
    def derivatives(self) -> Mapping[str, Derivative]:
        """What each name but those of the coordinates stands for. A field is its own derivative of order 0."""
        positions, found = {velocity: position for position, velocity in self.velocities}, {}
        for field in (*self.names, *self.inputs):
            for name, orders in [(field, (0,) * len(self.axes)), *derivative_names(field, self.axes, HIGHEST_ORDER)]:
                found[name] = Derivative(positions.get(field, field), (int(field in positions), *orders))
        return found

    def in_space(self, name: str) -> tuple[str, tuple[int, ...]]:
        """The state or input that `name` is a derivative of, and its orders along the axes of space."""
        field, (in_time, *orders) = self.derivatives[name]
        return dict(self.velocities)[field] if in_time else field, tuple(orders)
