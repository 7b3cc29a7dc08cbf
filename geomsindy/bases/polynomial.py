"""Monomials."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cmp_to_key
from itertools import combinations_with_replacement

from sympy import Basic, Expr, Integer, Mul, Symbol

from geomsindy.bases.arguments import WHOLE_STATE, BasisArguments, Sum, as_arguments
from geomsindy.bases.base import BuiltInBasis
from geomsindy.checks import set_field, whole_number
from geomsindy.symbolic.functions import MAX_EXACT_EXPONENT, real_power


@dataclass(frozen=True, repr=False)
class PolynomialBasis(BuiltInBasis):
    """All monomials of degree exactly `p` in the arguments: for ``p=2``, x², x y, y².

    Degree 0 is the constant. ``CompoundBasis(polyorder=p)`` holds every degree up to `p`. With a `Sum`, the one
    term is the sum of the arguments' powers.

    Parameters
    ----------
    p
        The degree.
    args
        An argument selection, or a list of indices or names. By default, the whole state.
    """

    p: int
    args: BasisArguments = WHOLE_STATE

    def __post_init__(self) -> None:
        set_field(self, "p", whole_number(self.p, "The degree p", most=MAX_EXACT_EXPONENT))
        set_field(self, "args", as_arguments(self.args))

    def terms(self, state: Sequence[Symbol]) -> list[Expr]:
        if self.p == 0:
            return [Integer(1)]
        arguments = self.args.of(state)
        if isinstance(self.args, Sum):
            return self.args.terms([real_power(u, Integer(self.p)) for u in arguments])
        keys = [(j, k) for j in range(len(arguments)) for k in range(1, self.p + 1)]
        powers = {(j, k): real_power(arguments[j], Integer(k)) for j, k in keys}
        # Powers of distinct symbols never combine, so sorting them once replaces SymPy's much slower evaluation.
        plain = all(u.is_Symbol for u in arguments) and len(set(arguments)) == len(arguments)
        if plain:
            order = cmp_to_key(Basic.compare)
            keys.sort(key=lambda key: order(powers[key]))
        rank = {key: position for position, key in enumerate(keys)}
        return [
            Mul(*(powers[key] for key in sorted(Counter(indices).items(), key=rank.__getitem__)), evaluate=not plain)
            for indices in combinations_with_replacement(range(len(arguments)), self.p)
        ]

    def count(self, state: Sequence[Symbol]) -> int:
        if isinstance(self.args, Sum):
            return self.args.count(state)
        return math.comb(self.args.count(state) + self.p - 1, self.p) if self.p else 1

    def latex(self) -> str:
        return rf"\mathcal{{P}}_{{{self.p}}}\left[{self.args.latex()}\right]" if self.p else r"\{1\}"
