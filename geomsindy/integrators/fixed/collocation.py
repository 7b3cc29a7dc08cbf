"""The stages of an implicit step, one in each vector lane."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from geomsindy.arrays import Floats
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.tableaus import Tableau
from geomsindy.jit import Array, Kernel, Rows, Value


class Collocation:
    """Scratch memory for the stages, and operations across them. Spare lanes repeat the last stage.

    Attributes
    ----------
    points
        The state at each stage, and then the time.
    slopes, sizes
        The field there, and its size before cancellation.
    size
        The number of floats that these take.
    """

    def __init__(self, kernel: Kernel, field: VectorField, tableau: Tableau, scratch: Array) -> None:
        self.kernel, self.field, self.tableau = kernel, field, tableau
        self.dimension, self.count, self.lanes = field.dimension, len(tableau.b), self.lanes_for(tableau)
        self.points = Rows(kernel, scratch, self.lanes)
        self.slopes = self.points.at(self.dimension + 1)
        self.sizes = self.slopes.at(self.dimension)
        self.size = (3 * self.dimension + 1) * self.lanes

    @staticmethod
    def lanes_for(tableau: Tableau) -> int:
        """The power of two that holds all stages."""
        return 1 << (len(tableau.b) - 1).bit_length()

    def components(self) -> Iterator[Value | int]:
        """Loop over the components of the state."""
        return self.kernel.each(self.dimension, 1)

    def evaluate_slopes(self) -> None:
        self._call(self.field.function(self.lanes).address, self.slopes)

    def evaluate_sizes(self) -> None:
        self._call(self.field.magnitude(self.lanes).address, self.sizes)

    def vector(self, numbers: NDArray[np.floating]) -> Value:
        """A constant for each stage."""
        return self.kernel.vector([float(numbers[min(lane, self.count - 1)]) for lane in range(self.lanes)])

    def mix(self, matrix: Floats, rows: Rows, i: Value | int) -> Value:
        """The constant `matrix` times the stages of row `i`."""
        terms = [self.vector(matrix[:, stage]) * rows.array[i * self.lanes + stage] for stage in range(self.count)]
        return sum(terms[1:], terms[0])

    def total(self, value: Value) -> Value:
        """The sum over the stages."""
        return sum((value.lane(stage) for stage in range(1, self.count)), value.lane(0))

    def _call(self, address: int, out: Rows) -> None:
        self.kernel.call_kernel(self.kernel.value(address), self.points.array, out.array, self.kernel.deferred)
