"""The usual terms of a Lagrangian."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import Any

from sympy import Expr, Mul, S, Symbol, cos, sin

from geomsindy.bases.arguments import StateComponents
from geomsindy.bases.base import BuiltInBasis
from geomsindy.bases.state import Component, select
from geomsindy.checks import is_list, set_field, whole_number
from geomsindy.symbolic.functions import MAX_EXACT_EXPONENT


@dataclass(frozen=True, repr=False)
class LagrangianBasis(BuiltInBasis):
    """The terms g, q̇ᵢ q̇ⱼ g and q̇ᵢ g of a state (q, q̇), less the total derivatives. `LagrangianSINDy` has it by default.

    Each g is a monomial of the coordinates that are not angles, times 1 or the sine or cosine of an angle, of its
    double, or of the sum or difference of two.

    Parameters
    ----------
    polyorder
        The highest degree of the monomials.
    angles
        The names or indices of the coordinates that are angles.
    """

    polyorder: int = 2
    angles: Sequence[Component] = ()

    def __post_init__(self) -> None:
        set_field(self, "polyorder", whole_number(self.polyorder, "polyorder", most=MAX_EXACT_EXPONENT))
        listed: list[Any] = list(self.angles) if is_list(self.angles) else [self.angles]
        set_field(self, "angles", StateComponents(listed).indices if listed else ())

    def terms(self, state: Sequence[Symbol]) -> list[Expr]:
        positions, velocities = state[: len(state) // 2], state[len(state) // 2 :]
        angles = select(positions, self.angles)
        lengths = [q for q in positions if q not in angles]
        phases = [*angles, *(2 * a for a in angles), *(u for a, b in combinations(angles, 2) for u in (a - b, a + b))]
        waves = [S.One, *(wave(u) for u in phases for wave in (sin, cos))]
        degrees = range(self.polyorder + 1)
        monomials = [Mul(*factors) for p in degrees for factors in combinations_with_replacement(lengths, p)]
        shapes = [monomial * wave for wave in waves for monomial in monomials]
        kinetic = [u * v * g for g in shapes for u, v in combinations_with_replacement(velocities, 2)]
        magnetic = [v * g for g in shapes for q, v in zip(positions, velocities, strict=True) if g.free_symbols - {q}]
        return kinetic + shapes[1:] + magnetic

    def count(self, state: Sequence[Symbol]) -> int:
        size, angles = len(state) // 2, len(self.angles)
        shapes = math.comb(max(size - angles, 0) + self.polyorder, self.polyorder) * (1 + 2 * angles * (angles + 1))
        return shapes * math.comb(size + 2, 2)
