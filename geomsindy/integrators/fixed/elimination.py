"""Gaussian elimination inside a kernel."""

from typing import Any

from geomsindy.jit import Array, Kernel, Value, simd_width


class Elimination:
    """A dense system in `size` floats of `memory`. A row holds coefficients, the right `sides`, padding and a scale."""

    def __init__(self, kernel: Kernel, memory: Array, unknowns: Any, sides: Any = 1) -> None:
        self._kernel, self._memory, self._unknowns, self._sides = kernel, memory, unknowns, sides
        self._width, self.size = simd_width(), self.memory_size(unknowns, sides)
        self.stride = unknowns + sides + self._width

    @staticmethod
    def memory_size(unknowns: Any, sides: Any) -> Any:
        return unknowns * (unknowns + sides + simd_width())

    def row(self, index: Value | int) -> Array:
        return self._memory.at(index * self.stride)

    def reset_to_identity(self) -> None:
        with self._kernel.loop(0, self._unknowns) as index:
            row = self.row(index)
            with self._kernel.loop(0, self.stride) as column:
                row[column] = column.equals(index).select(1.0, 0.0)

    def set_right_side(self, index: Value | int, value: Value, scale: Value) -> None:
        """`scale` is the size of this equation's terms. Pivots are compared relative to it, so units do not matter."""
        self.row(index)[self._unknowns] = value
        self.row(index)[self.stride - 1] = scale

    def solution(self, index: Value | int) -> Value:
        """An unknown, after `solve`. It is not finite if the system is singular."""
        return self.row(index)[self._unknowns]

    def solve(self) -> None:
        kernel, size = self._kernel, self._unknowns
        with kernel.loop(0, size) as k:
            pivot = self._swap_in_pivot(k)
            with kernel.loop(k + 1, size) as index:
                row = self.row(index)
                # Skipping zeros makes a banded system cheap.
                with kernel.when(~row[k].equals(0.0)):
                    factor = row[k] / pivot[k]
                    with kernel.loop(k + 1, size + self._sides, self._width) as column:
                        row[column] = row.load(column, self._width) - factor * pivot.load(column, self._width)
        with kernel.loop(0, size) as from_end, kernel.loop(size, size + self._sides) as side:
            k = size - 1 - from_end
            row = self.row(k)
            remainder = kernel.variable(row[side])
            with kernel.loop(k + 1, size) as column:
                remainder.value -= row[column] * self.row(column)[side]
            row[side] = remainder.value / row[k]

    def _swap_in_pivot(self, k: Value) -> Array:
        kernel = self._kernel
        best, largest = kernel.variable(k), kernel.variable(0.0)
        with kernel.loop(k, self._unknowns) as index:
            size = abs(self.row(index)[k]) / self.row(index)[self.stride - 1]
            best.value = (size > largest.value).select(index, best.value)
            largest.value = largest.value.maximum(size)
        pivot, other = self.row(k), self.row(best.value)
        with kernel.when(best.value > k), kernel.loop(k, self.stride) as column:
            pivot[column], other[column] = other[column], pivot[column]
        return pivot
