"""The working memory of the tangent loop, which may follow several segments at once in the lanes of a vector."""

from geomsindy.jit import Array, Kernel, Value


class Cells:
    """An array with one number for each of the `lanes` in each cell. A value of one lane is stored in all."""

    def __init__(self, kernel: Kernel, array: Array, lanes: int) -> None:
        self._kernel, self.array, self._lanes = kernel, array, lanes

    def at(self, cell: Value | int) -> "Cells":
        """The cells from `cell` on."""
        return Cells(self._kernel, self.array.at(cell * self._lanes), self._lanes)

    def load(self, cell: Value | int, count: int = 1) -> Value:
        """So many consecutive cells."""
        return self.array.load(cell * self._lanes, count * self._lanes)

    def load_lane(self, lane: Value, cell: Value | int, count: int = 1) -> Value:
        """One lane of so many consecutive cells."""
        if self._lanes == 1:
            return self.load(cell, count)
        start = self.array.at(cell * self._lanes + lane)
        return self._kernel.vector([start[i * self._lanes] for i in range(count)])

    def __getitem__(self, cell: Value | int) -> Value:
        return self.load(cell)

    def __setitem__(self, cell: Value | int, value: Value | float) -> None:
        value = self._kernel.value(value)
        self.array[cell * self._lanes] = self._kernel.value(value, width=max(value.width, self._lanes))


def repeated(cell: Value, count: int) -> Value:
    """One `cell` as a factor for so many."""
    return cell if cell.width == 1 or count == 1 else cell.shuffle([*range(cell.width)] * count)
