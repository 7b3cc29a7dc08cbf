"""Least squares on the first few columns of a table, for every number of them at once."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.regression.dense import column_norms, triangular_factor, triangular_inverse

# A further coefficient must lower the score by this much, which chance does about once in 500 times.
_PENALTY = 5.0
# A column with less than this share outside the earlier ones adds nothing that float64 can use.
_INDEPENDENT = 1e-9


class Truncation(NamedTuple):
    """The `coefficients` of the columns that are kept, the rms `residual`, and a `score` of which less is better."""

    coefficients: Floats
    residual: float
    score: float


def score(squares: float, rows: int, cost: float) -> float:
    """Of a sum of `squares` in units of the errors. The logarithm keeps a misfit from buying ever more terms."""
    return float(rows * np.log1p(squares / rows) + _PENALTY * cost)


def best_truncation(columns: Floats, target: Floats, counts: Iterable[int]) -> Truncation | None:
    """The best of the `counts` of leading `columns`, or None if the rows, whose errors are 1, determine none."""
    norms, rows = column_norms(columns), len(target)
    factor = triangular_factor(np.column_stack([columns / norms, target]))
    usable = np.argmin([*(np.abs(factor.diagonal()[: min(len(norms), rows // 2)]) > _INDEPENDENT), False])
    squares = np.cumsum(factor[::-1, -1] ** 2)[::-1]
    scores = {count: score(squares[count], rows, count) for count in counts if count <= usable}
    if not scores:
        return None
    count = min(scores, key=scores.__getitem__)
    coefficients = triangular_inverse(factor[:count, :count]) @ factor[:count, -1] / norms[:count]
    return Truncation(coefficients, float(np.sqrt(squares[count] / rows)), scores[count])
