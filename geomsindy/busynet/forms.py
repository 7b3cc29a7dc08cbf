"""The candidate forms of H(I), from the paper's Eq. 8 and Eq. 10 to power series."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations_with_replacement
from math import comb, prod
from typing import Any

SUM, WEIGHTED, SEPARATE, GENERAL, SERIES = "sum", "weighted sum", "separate", "general", "series"

# Beyond these, monomials are too ill-conditioned to gain anything in float64.
_HIGHEST_ORDER = 10
_MOST_TERMS = 90

Powers = tuple[Fraction | int, ...]


@dataclass(frozen=True)
class Form:
    """``H = ±(Σ cₖ monomialₖ)^outer``. A monomial has a power for each action, and a last one for their sum.

    `degree` is that of H if it is homogeneous. Actions are passed as n rows, of NumPy or of torch.
    """

    name: str
    powers: tuple[Powers, ...]
    degree: Fraction | None
    outer: Fraction = Fraction(1)

    def monomials(self, actions: Sequence[Any]) -> list[Any]:
        """The value of each monomial."""
        return [_monomial(actions, powers) for powers in self.powers]

    def slopes(self, actions: Sequence[Any]) -> list[list[Any]]:
        """The derivative of each monomial with respect to each action."""
        return [
            [_slope(actions, powers, pair) + _slope(actions, powers, len(actions)) for powers in self.powers]
            for pair in range(len(actions))
        ]

    def frequencies(self, coefficients: Any, sign: float, actions: Sequence[Any]) -> list[Any]:
        """The n rows of ∂H/∂I."""
        factor = sign * float(self.outer)
        if self.outer != 1:
            factor = factor * _combine(coefficients, self.monomials(actions)) ** float(self.outer - 1)
        return [factor * _combine(coefficients, row) for row in self.slopes(actions)]


def sum_form(degrees: int, degree: Fraction) -> Form:
    """Eq. 8 with a prefactor: a power of the sum of the actions."""
    return Form(SUM, ((*[0] * degrees, degree),), degree)


def general_form(degrees: int, degree: Fraction) -> Form:
    """Eq. 10: H or 1/H is any homogeneous polynomial. A degree that is not whole gets a power of a weighted sum."""
    if degrees == 1 or degree == 0:
        return sum_form(degrees, degree)
    if degree.denominator > 1 or comb(degrees + abs(degree.numerator) - 1, degrees - 1) > _MOST_TERMS:
        return _weighted_form(degrees, degree)
    return Form(GENERAL, tuple(_of_order(degrees, abs(degree.numerator))), degree, Fraction(1 if degree > 0 else -1))


def closed_forms(degrees: int, degree: Fraction) -> list[Form]:
    """The homogeneous formulas of a given degree, simplest first."""
    forms = [sum_form(degrees, degree)]
    if degrees > 1 and abs(degree) != 1:
        separate = tuple(tuple(degree * power for power in powers) for powers in _of_order(degrees, 1))
        forms += [_weighted_form(degrees, degree), Form(SEPARATE, separate, degree)]
    return list(dict.fromkeys([*forms, general_form(degrees, degree)]))


def homogeneous_series(degrees: int, degree: Fraction) -> Iterator[Form]:
    """(ΣI)^degree times polynomials of rising order in the actions' shares of their sum."""
    powers: list[Powers] = []
    for order in range(_HIGHEST_ORDER + 1 if degrees > 1 else 0):
        powers += [(*shares, degree - order) for shares in _of_order(degrees - 1, order)]
        if 1 < len(powers) <= _MOST_TERMS:
            yield Form(SERIES, tuple(powers), degree)


def power_series(degrees: int) -> Iterator[Form]:
    """Polynomials of rising order, which vanish with the actions."""
    powers: list[Powers] = []
    for order in range(1, _HIGHEST_ORDER + 1):
        powers += _of_order(degrees, order)
        if len(powers) <= _MOST_TERMS:
            yield Form(SERIES, tuple(powers), None)


def rotation_series() -> Iterator[Form]:
    """Expansions about fast rotation, in which one angle's kinetic energy leads and the rest falls with the action."""
    for count in range(1, _HIGHEST_ORDER):
        yield Form(SERIES, ((2, 0), *((-2 * k, 0) for k in range(1, count))), None)


def _weighted_form(degrees: int, degree: Fraction) -> Form:
    return Form(WEIGHTED, tuple(_of_order(degrees, 1)), degree, degree)


def _of_order(degrees: int, order: int) -> list[Powers]:
    choices = combinations_with_replacement(range(degrees), order)
    return [(*(choice.count(pair) for pair in range(degrees)), 0) for choice in choices]


def _monomial(actions: Sequence[Any], powers: Powers) -> Any:
    bases = [*actions, sum(actions)]
    return prod((base ** float(p) for base, p in zip(bases, powers, strict=True) if p), start=1 + 0 * actions[0])


def _slope(actions: Sequence[Any], powers: Powers, index: int) -> Any:
    if not powers[index]:
        return 0 * actions[0]
    return float(powers[index]) * _monomial(actions, tuple(p - (i == index) for i, p in enumerate(powers)))


def _combine(coefficients: Any, values: Sequence[Any]) -> Any:
    return sum(coefficient * value for coefficient, value in zip(coefficients, values, strict=True))
