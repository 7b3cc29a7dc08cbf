"""Bounds that a user puts on the coefficients."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from geomsindy.checks import FrozenMap, call_text, finite_number, set_field
from geomsindy.console import Printable


@dataclass(frozen=True, repr=False, init=False)
class Constraint(Printable):
    """Bounds on a weighted sum of coefficients. Equal bounds make it an equation.

    Parameters
    ----------
    weights
        The weight of each coefficient in the sum, keyed as in ``fixed``.
    low, high
        The least and the most that the sum may be. Give one, or both.

    Examples
    --------
    >>> opposite = Constraint({("x", "x*y"): 1, ("y", "x*y"): 1}, low=0, high=0)
    >>> damped = Constraint({("v", "v"): 1}, high=0)
    """

    weights: Mapping[Any, float]
    low: float | None = None
    high: float | None = None

    def __init__(self, weights: Mapping[Any, float], low: float | None = None, high: float | None = None) -> None:
        if not isinstance(weights, Mapping):
            raise TypeError(f'weights must be a dict, such as {{("x", "x*y"): 1}}, not {weights!r:.80}.')
        values = {key: finite_number(weight, f"The weight of {key!r}") for key, weight in weights.items()}
        if not any(values.values()):
            raise ValueError("A Constraint needs a coefficient whose weight is not zero.")
        set_field(self, "weights", FrozenMap(values))
        set_field(self, "low", None if low is None or low == -math.inf else finite_number(low, "low"))
        set_field(self, "high", None if high is None or high == math.inf else finite_number(high, "high"))
        if self.low is None and self.high is None:
            raise ValueError(
                "A Constraint without bounds says nothing. Give low, high, or both; equal for an equation."
            )
        if self.bounds[0] > self.bounds[1]:
            raise ValueError(f"The bounds are crossed: low={low} is above high={high}. Swap them.")

    @property
    def bounds(self) -> tuple[float, float]:
        """`low` and `high`, infinite where there is none."""
        return -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high

    def __repr__(self) -> str:
        return call_text(self)
