"""A small dense least-squares problem, handed to the package's solver."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.fitting.objective import Objective, Point
from geomsindy.regression.dense import triangular_factor

Linearised = tuple[Floats, Floats, Any]


@dataclass(frozen=True, eq=False)
class _Point(Point):
    outcome: Any


class _Dense(Objective[_Point]):
    constants = Constants((), {}, {})
    rows = 0

    def __init__(self, linearise: Callable[[Floats], Linearised | None]) -> None:
        self._linearise = linearise

    def moved(self, here: _Point | None, parameters: Parameters, change: Floats, share: float) -> _Point | None:
        if not (found := self._linearise(parameters.coefficients)):
            return None
        columns, residual, outcome = found
        if not np.isfinite(table := np.column_stack([columns, residual])).all():
            return None
        self.rows = len(residual)
        return _Point(
            parameters, np.arange(columns.shape[1]), float(residual @ residual), triangular_factor(table), outcome
        )


def minimise(linearise: Callable[[Floats], Linearised | None], start: Floats, tolerance: float, steps: int) -> Any:
    """The outcome at the best numbers, or None if `start` has none.

    `linearise` gives the model's derivatives and the residual, in units of the errors, and an outcome of any kind.
    """
    problem = _Dense(linearise)
    first = problem.moved(None, Parameters(start, np.ones(len(start), bool), np.empty(0)), start, 0.0)
    return first and problem.minimise(first, tolerance, steps)[0].outcome
