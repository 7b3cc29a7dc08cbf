"""The loop of `simulate` with one small field written into it, once that field has run long enough to pay for it."""

from collections.abc import Iterator
from dataclasses import dataclass

from geomsindy.integrators.adaptive.kernel import Builder, adaptive_kernel
from geomsindy.integrators.features import functions_in, is_tame
from geomsindy.integrators.field import VectorField
from geomsindy.jit import CompiledKernel, Rows, Value, inline

# Other fields than polynomials of so few operations gain little, since their calls are a small part of a step.
_MOST_OPERATIONS = 30
# About as long as the inlined loop takes to compile.
_SECONDS_BEFORE_INLINING = 0.2


@dataclass
class Loops:
    """The loops of one `field` and `width`, and the `seconds` that they have run. Both give the same bits."""

    field: VectorField
    width: int
    seconds: float = 0.0

    def best(self) -> CompiledKernel:
        """At first the loop that all fields of this kind share."""
        field = self.field
        if self.seconds >= _SECONDS_BEFORE_INLINING and _is_small(field):
            return field.built(_inlined_kernel, self.width)
        return adaptive_kernel(field.dimension, len(field.inputs), field.uses_time, is_tame(field), self.width)


def _is_small(field: VectorField) -> bool:
    return field.cost <= _MOST_OPERATIONS and not (field.inputs or field.uses_time or functions_in(field))


def _inlined_kernel(field: VectorField, width: int) -> CompiledKernel:
    return _InlinedBuilder(field, width).build()


class _InlinedBuilder(Builder):
    def __init__(self, field: VectorField, width: int) -> None:
        super().__init__(field.dimension, inputs=0, uses_time=False, tame=True, width=width)
        self._field = field

    def components(self) -> Iterator[Value | int]:
        return iter(range(self.dimension))

    def call_field(self, argument: Rows, rates: Rows) -> None:
        values = [argument[i].sealed() for i in range(self.dimension)]
        for i, rate in enumerate(inline(self.kernel, self._field.graph, self._field.nodes, values)):
            rates[i] = rate.sealed()
