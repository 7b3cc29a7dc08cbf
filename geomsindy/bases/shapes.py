"""What a search over forms is made of: shapes with constants inside them, and the families that list them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sympy import Expr, Symbol

from geomsindy.arrays import Floats
from geomsindy.checks import call_text, finite_number, whole_number
from geomsindy.console import Printable

# Noise may carry a positive quantity below zero by this share of its size.
_NOISE_BELOW_ZERO = 0.05


@dataclass(frozen=True, eq=False)
class Argument:
    """A quantity that shapes are functions of: its SymPy `expr`, and its `values` in the data.

    `resolution` is the most half-waves along its range that the data could tell apart. Where there are few
    arguments, the search affords grids that are a factor `fineness` denser than was asked for.
    """

    expr: Expr
    values: Floats
    resolution: int
    fineness: float = 1.0

    @cached_property
    def size(self) -> float:
        """The largest magnitude."""
        return float(np.abs(self.values).max())

    @cached_property
    def width(self) -> float:
        """The length of the range."""
        return float(np.ptp(self.values))

    @property
    def is_positive(self) -> bool:
        """Whether every value is above zero."""
        return bool(self.values.min() > 0)

    @property
    def is_amount(self) -> bool:
        """Whether no value is below zero, but for noise."""
        return bool(self.values.min() > -_NOISE_BELOW_ZERO * self.size)

    def places(self, count: int) -> Floats:
        """About so many values, spread evenly inside the range."""
        count = round(count * self.fineness)
        return self.values.min() + self.width * (np.arange(count) + 0.5) / count

    def sizes(self, count: int) -> Floats:
        """About so many magnitudes, from well below the smallest to somewhat above the largest."""
        return self.between(max(float(np.abs(self.values).min()) / 2, self.size / 100), 2 * self.size, count)

    def between(self, low: float, high: float, count: int) -> Floats:
        """About so many values from `low` to `high`, in equal ratios."""
        return np.geomspace(low, high, round(count * self.fineness))


class Shape:
    """One or more terms that share constants. Each may stand in an equation times a monomial of up to `degree`.

    Parameters
    ----------
    terms
        A SymPy expression, or a list of them.
    starts
        For each constant, which is a ``sympy.Dummy``, the values to try. All combinations are tried, and the best
        are refined. A tuple of constants takes rows of values. A constant whose values have one sign keeps it.
    degree
        The highest degree of the monomials.
    rarity
        How much better the shape must fit than a common one, in units of χ².
    """

    def __init__(
        self,
        terms: Expr | Sequence[Expr],
        starts: Mapping[Any, Any] | None = None,
        *,
        degree: int = 1,
        rarity: float = 0.0,
    ) -> None:
        self.terms: tuple[Expr, ...] = (terms,) if isinstance(terms, Expr) else tuple(terms)
        self.degree, self.rarity = whole_number(degree, "degree"), finite_number(rarity, "rarity")
        self.constants: tuple[Symbol, ...] = ()
        self.grid = np.zeros((1, 0))
        for key, given in (starts or {}).items():
            symbols = key if isinstance(key, tuple) else (key,)
            values = np.array(given, dtype=float).reshape(-1, len(symbols))
            if not all(getattr(symbol, "is_Dummy", False) for symbol in symbols):
                raise TypeError(f'The constant {key!r} of a Shape could be a name in the data. Use sympy.Dummy("k").')
            if not (len(values) and np.isfinite(values).all()):
                raise ValueError(f"The constant {key} of a Shape has the starts {given}. Give some, all finite.")
            self.constants += symbols
            self.grid = np.hstack([self.grid.repeat(len(values), axis=0), np.tile(values, (len(self.grid), 1))])


@dataclass(frozen=True, repr=False)
class ShapeFamily(Printable):
    """Base class of the families that `OpenBasis` searches. A subclass defines one or more of its methods."""

    __repr__ = call_text

    def of_one(self, u: Argument) -> Iterable[Shape]:
        """The shapes of one argument."""
        return ()

    def of_two(self, u: Argument, v: Argument) -> Iterable[Shape]:
        """The shapes of two arguments. Each pair is given once."""
        return ()

    def of_all(self, arguments: Sequence[Argument]) -> Iterable[Shape]:
        """The shapes whose terms share a constant across two or more arguments."""
        return ()

    def of_time(self, t: Argument) -> Iterable[Shape]:
        """The shapes of time."""
        return ()
