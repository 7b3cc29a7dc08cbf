"""The rows of an equation-error problem: weighted sums of the field over samples, and what they should equal."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from geomsindy.arrays import Floats

# An estimate of the noise's variance may be this factor too low. A larger residual is an error of the model.
_STILL_NOISE = 3.0
_OF_NUMBERS: Any = min, max, math.log
_OF_ARRAYS: Any = np.minimum, np.maximum, np.log

Misfit = TypeVar("Misfit", float, Floats)


@dataclass(frozen=True)
class Rows:
    """The misfit ``‖whiteners[e] @ sums @ field[e] − target[e]‖²``, summed over some equations e.

    Attributes
    ----------
    arguments
        The (n,) samples of the states and the drives, and the value of any known constant.
    sums
        An (m, n) matrix, dense or sparse. None if each sample is a row.
    whiteners
        For each equation an (m, m) matrix, or the (m,) diagonal of one, that gives the noise unit variance.
    target
        The equations' m rows, one after the other.
    independent
        How many independent values a residual holds that is far above the noise.
    floor
        A mean square residual below this is as good as none.
    delay
        Fills in the delayed inputs among a graph's symbols, given the constants.
    """

    arguments: list[Any]
    sums: Any
    whiteners: list[Floats]
    target: Floats
    independent: float
    floor: float
    delay: Callable[[list[Any]], list[Any]] | None = None

    @property
    def samples(self) -> int:
        """The number n of samples."""
        return len(self.arguments[0])

    def summed(self, values: Floats) -> Floats:
        """The (m, k) sums of (n, k) `values`."""
        return values if self.sums is None else self.sums @ values

    def whitened(self, equation: int, sums: Floats) -> Floats:
        """The (k, m) rows of one equation, from (m, k) `sums`."""
        whitener = self.whiteners[equation]
        return sums.T * whitener if whitener.ndim == 1 else sums.T @ whitener.T

    def span(self, equation: int) -> slice:
        """Where an equation lies in `target`."""
        count = len(self.whiteners[0])
        return slice(equation * count, (equation + 1) * count)

    def deviance(self, misfit: Misfit) -> Misfit:
        """The `deviance` of a `misfit` of these rows."""
        return deviance(misfit, len(self.target), self.independent, self.floor)

    def is_noise(self, misfit: float) -> bool:
        """Whether a `misfit` is small enough to be noise."""
        return misfit <= _STILL_NOISE * len(self.target) * self.floor


def deviance(misfit: Misfit, count: int, independent: float, floor: float) -> Misfit:
    """−2 ln of the likelihood of the `misfit` of so many rows, whose noise may be larger than was thought."""
    # A search asks for single numbers so often that NumPy's overhead would show.
    least, most, log = _OF_ARRAYS if isinstance(misfit, np.ndarray) else _OF_NUMBERS
    ratio = misfit / (count * floor)
    beyond = independent * log(most(ratio / _STILL_NOISE, 1.0))
    return count * (least(ratio, 1.0) + log(least(most(ratio, 1.0), _STILL_NOISE))) + beyond
