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
    """A splitting: kicks of the momenta and drifts of the positions in turn, each over a fraction of the step.

    With `gradients`, each kick also adds that multiple of step³ ∇(fᵀM⁻¹f/2), for the forces f and the masses M. That is
    the kick of a modified potential, so the step stays symplectic.
    """

    kick_first: bool
    fractions: tuple[float, ...]
    gradients: tuple[float, ...] = ()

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
# These two have order 8 only if the kinetic energy is quadratic. docs/theory/symplectic.md says how they were found.
NYSTROM_8 = _symmetric(
    False, 0.014069595376820454, 0.035402919190951884, 0.0728904598177198, 0.3310860447373739, 0.21443814461671112,
    0.0002044034917194898, -0.2189901270439336, -0.23099432189622635, -0.05024995562890794, 0.015179903032144124,
    0.1849255119415792, 0.13794283113571965, 0.13378441328278184, 0.31250070982022354, 0.08181847995274719,
    -0.03251587008900939, -0.012925867399001492, 0.04332496410417835, -0.07351135752900746, -0.18396943064952662,
)
_GRADIENTS = (
    3.2108561207984095e-05, 0.00015138292264192354, 8.806743296623388e-05, -0.00017921644125797422,
    0.00030598720690773516, 0.0005022312592336592, -1.048851284381169e-06, -0.0002028775010628019,
)
FORCE_GRADIENT_8 = _symmetric(
    False, 0.02665244956786511, 0.0666260127999611, 0.10044061996080123, 0.12668180596021905, 0.23595049444088026,
    -0.025106425399337988, -0.016488288450859118, 0.04278190682770637, -0.09364459110920942, 0.10904590584901917,
    0.12037918351127583, 0.11664975188203787, -0.14548848922197108, 0.0007479217688242429,
)._replace(gradients=(*_GRADIENTS, *_GRADIENTS[-2::-1]))
# fmt: on
