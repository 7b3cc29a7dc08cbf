"""Butcher tableaus and splitting coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import mpmath
import numpy as np

from geomsindy.arrays import Floats
from geomsindy.integrators import dormand_prince


@dataclass(frozen=True, eq=False)
class Tableau:
    """A partitioned Runge–Kutta method: `a` and `b` move positions and time, the other pair momenta.

    An ordinary Runge–Kutta method has the same pair twice. The arrays are read-only.
    """

    a: Floats
    b: Floats
    c: Floats
    a_momentum: Floats
    b_momentum: Floats


def _frozen(values: Any) -> Floats:
    array = np.array(values, dtype=np.float64)
    array.flags.writeable = False
    return array


def runge_kutta(rows: Sequence[Sequence[float]], b: Sequence[float], c: Sequence[float]) -> Tableau:
    """An ordinary tableau, whose `rows` may leave out trailing zeros."""
    a = [[*row, *[0.0] * (len(b) - len(row))] for row in rows]
    return Tableau(*map(_frozen, (a, b, c, a, b)))


@cache
def gauss(stages: int) -> Tableau:
    """Collocation at the Gauss–Legendre nodes, correctly rounded."""
    exact = mpmath.mp.clone()
    exact.dps = 30 + stages  # The Vandermonde matrix loses about a digit for each stage.
    roots = exact.gauss_quadrature(stages, "legendre")[0]
    nodes = [(root + 1) / 2 for root in roots]
    powers = exact.matrix([[node**k for k in range(stages)] for node in nodes])
    integrals = exact.matrix([[end ** (k + 1) / (k + 1) for k in range(stages)] for end in (*nodes, exact.one)])
    *a, b = (integrals * powers**-1).tolist()
    return runge_kutta(a, b, nodes)


@cache
def dormand_prince_8() -> Tableau:
    """The explicit method of order 8 in 12 stages."""
    return runge_kutta(dormand_prince.STAGES[:12], dormand_prince.STAGES[12], dormand_prince.NODES[:12])


class Scheme(NamedTuple):
    """A splitting: kicks of the momenta and drifts of the positions in turn, each over a fraction of the step."""

    kick_first: bool
    fractions: tuple[float, ...]

    def tableau(self) -> Tableau:
        """The same method as a partitioned tableau, for a separable Hamiltonian."""
        padded = np.append(self.fractions, [0.0] * (len(self.fractions) % 2))
        first, second = padded[::2], padded[1::2]
        ones = np.ones((len(first), len(first)))
        leading, trailing = (np.tril(ones * first), first), (np.tril(ones * second, -1), second)
        (a, b), momentum = (trailing, leading) if self.kick_first else (leading, trailing)
        return Tableau(*map(_frozen, (a, b, a.sum(axis=1), *momentum)))


def _symmetric(kick_first: bool, *start: float) -> Scheme:
    """The palindrome that begins with `start`. Its middle is fixed by kicks and drifts each summing to 1."""
    half = [*start, 0.5 - math.fsum(start[-2::-2])]
    return Scheme(kick_first, (*half, 1 - 2 * math.fsum(start[::-2]), *half[::-1]))


def _verlet_composition(*start: float) -> Scheme:
    """Drift–kick–drift steps whose lengths are a palindrome that begins with `start`."""
    pairs = zip((0.0, *start), start, strict=False)
    return _symmetric(False, *(part for before, length in pairs for part in ((before + length) / 2, length)))


# fmt: off
BLANES_MOAN_4 = _symmetric(
    False, 0.0792036964311957, 0.209515106613362, 0.353172906049774, -0.143851773179818, -0.0420650803577195
)
BLANES_MOAN_6 = _symmetric(
    False, 0.0502627644003922, 0.148816447901042, 0.413514300428344, -0.132385865767784, 0.0450798897943977,
    0.067307604692185, -0.188054853819569, 0.432666402578175, 0.54196067845078,
)
KAHAN_LI_8 = _verlet_composition(
    0.74167036435061295345, -0.40910082580003159400, 0.19075471029623837995, -0.57386247111608226666,
    0.29906418130365592384, 0.33462491824529818378, 0.31529309239676659663,
)
# Method A17 of Blanes, Casas and Escorihuela-Tomàs. It has order 8 only if the kinetic energy is quadratic.
NYSTROM_8 = _symmetric(
    False, 0.0520924343840339, 0.14585030481264474, 0.22528749326770217, 0.25515654413929395, 0.4162761896122571,
    0.018133468820831725, -0.3845672702139504, -0.17904011029926456, 0.09972717834705148, -0.11847080143330224,
    -0.10883383439910022, 0.1864616892738211, 0.22201073664899168, 0.45904158176713683, 0.5238795220367343,
    -0.003660836270318359,
)
# fmt: on
