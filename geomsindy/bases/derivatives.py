"""Monomials of fields times their derivatives in space, and the names of those derivatives."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

from sympy import Expr, Integer, Symbol

from geomsindy.bases.base import BuiltInBasis
from geomsindy.bases.polynomial import PolynomialBasis
from geomsindy.bases.state import variables
from geomsindy.checks import set_field, whole_number
from geomsindy.symbolic.functions import MAX_EXACT_EXPONENT

# The splines that carry a field have degree 9, and are smooth enough for this many derivatives.
HIGHEST_ORDER = 6


def derivative_names(field: str, axes: Sequence[str], order: int) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The name of each derivative of `field` up to `order`, such as ``u_xy``, with its order along each axis."""
    for total in range(1, order + 1):
        for along in combinations_with_replacement(axes, total):
            yield f"{field}_{''.join(along)}", tuple(map(along.count, axes))


@dataclass(frozen=True, repr=False)
class DerivativeBasis(BuiltInBasis):
    """The usual library for `GridData`: each monomial, alone and times one derivative, as in u², u_xx and u² u_x.

    The monomials hold the fields and the inputs, and the derivatives are those of the fields. Add any other term,
    such as ``u_x**2`` or the slope of an input, with `CustomBasis`.

    Parameters
    ----------
    order
        The highest order of a derivative in space, mixed ones included. At most 6.
    polyorder
        The highest degree of a monomial.
    """

    order: int = 4
    polyorder: int = 3

    def __post_init__(self) -> None:
        set_field(self, "order", whole_number(self.order, "order"))
        set_field(self, "polyorder", whole_number(self.polyorder, "polyorder", most=MAX_EXACT_EXPONENT))
        if self.order > HIGHEST_ORDER:
            raise ValueError(f"order is {self.order}, but derivatives go up to order {HIGHEST_ORDER}. Lower it.")

    def terms(self, state: Sequence[Symbol]) -> list[Expr]:
        factors, derivatives = self._parts(state)
        monomials = [term for p in range(self.polyorder + 1) for term in PolynomialBasis(p).terms(factors)]
        return [monomial * derivative for derivative in (Integer(1), *derivatives) for monomial in monomials]

    def count(self, state: Sequence[Symbol]) -> int:
        factors, derivatives = self._parts(state)
        return math.comb(len(factors) + self.polyorder, self.polyorder) * (1 + len(derivatives))

    def latex(self) -> str:
        return rf"\mathcal{{P}}_{{\le {self.polyorder}}}[z] \otimes \partial^{{\le {self.order}}} z"

    def _parts(self, state: Sequence[Symbol]) -> tuple[list[Symbol], list[Symbol]]:
        """The factors of the monomials, and the derivatives. The names that a grid offers tell its axes and inputs."""
        named = variables(state)
        axes = [name for name in named if f"{state[0]}_{name * HIGHEST_ORDER}" in named]
        if not axes:
            raise ValueError(
                "DerivativeBasis holds derivatives in space, but the data has no space axes. "
                "Give it GridData, or use CompoundBasis(polyorder=…)."
            )
        factors = [symbol for name, symbol in named.items() if f"{name}_{axes[0] * HIGHEST_ORDER}" in named]
        return factors, [named[name] for field in state for name, _ in derivative_names(field.name, axes, self.order)]
