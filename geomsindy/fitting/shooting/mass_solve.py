"""The part of the tangent loop that only a model with a mass matrix has: M q̈ = f for the second half of the state.

The derivatives of q̈ are M⁻¹ times those of f − M q̈ at a constant q̈. So once q̈ is known, its products with the
features are further features, and the loop's tables give those derivatives as they give any others.
"""

from typing import Any

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.family import Entries
from geomsindy.fitting.shooting.cells import Cells, repeated
from geomsindy.jit import FLOATS, INT, INTS, Kernel, Value

MASS_ARGUMENTS = {
    # The n rows of M and then f, and the (destination, feature) pairs with factors that fill them.
    "mass": FLOATS,
    "nmass": INT,
    "mass_pairs": INTS,
    "mass_factors": FLOATS,
    # Triples of a new feature, and the feature and the component of q̈ whose product it is.
    "nproducts": INT,
    "products": INTS,
}


def mass_tables(balance: Entries, values: Floats, used: Indices, nfeatures: int) -> dict[str, Any]:
    """The `MASS_ARGUMENTS` but for the first, for the entries of M and f in `balance`, and the features `used`.

    The product of the feature i and q̈ⱼ has the number ``i + (j + 1) * nfeatures``.
    """
    balance, products = balance.take(values[balance.coefficient] != 0), np.unique(used[used >= nfeatures])
    return {
        "nmass": len(balance.row),
        "mass_pairs": np.column_stack([balance.row, balance.node]),
        "mass_factors": balance.scale * values[balance.coefficient],
        "nproducts": len(products),
        "products": np.column_stack([products, products % nfeatures, products // nfeatures - 1]),
    }


class MassSolver:
    """Writes the factorisation M = Uᵀ D U, with U above the diagonal and D⁻¹ on it, and the solutions that use it."""

    def __init__(self, kernel: Kernel, given: Any) -> None:
        self._kernel, self._given, self._count = kernel, given, given.split

    def accelerate(self) -> None:
        """Given M and f, find q̈ and its products. They are NaN unless M is positive definite."""
        kernel, given, count = self._kernel, self._given, self._count
        with kernel.loop(0, count) as k:
            row = given.mass.at(k * count)
            row[k] = inverse = (row[k] > 0.0).select(1.0 / row[k], float("nan"))
            with kernel.loop(k + 1, count) as i, kernel.when(~row[i].equals(0.0).all()):
                below, ratio = given.mass.at(i * count), row[i] * inverse
                with kernel.loop(i, count) as j:
                    below[j] = below[j] - ratio * row[j]
                row[i] = ratio
        self.divide(accelerations := given.mass.at(count * count), 1, 1, 1)
        with kernel.loop(0, given.nproducts) as product:
            triple = given.products.at(3 * product)
            given.features[triple[0]] = given.features[triple[1]] * accelerations[triple[2]]

    def divide(self, rows: Cells, stride: Value | int, columns: Value | int, width: int) -> None:
        """Apply M⁻¹ to n `rows` that lie `stride` apart, `width` columns at a time."""
        kernel, mass, count = self._kernel, self._given.mass, self._count

        def subtract(target: Value, ratio: Value, source: Value) -> None:
            with kernel.when(~ratio.equals(0.0).all()), kernel.loop(0, columns, width) as column:
                place = target * stride + column
                rows[place] = rows.load(place, width) - repeated(ratio, width) * rows.load(
                    source * stride + column, width
                )

        with kernel.loop(0, count) as k:
            with kernel.loop(k + 1, count) as i:
                subtract(i, mass[k * count + i], k)
            with kernel.loop(0, columns, width) as column:
                rows[k * stride + column] = repeated(mass[k * count + k], width) * rows.load(k * stride + column, width)
        with kernel.loop(1, count) as back:
            k = count - 1 - back
            with kernel.loop(k + 1, count) as i:
                subtract(k, mass[k * count + i], i)
