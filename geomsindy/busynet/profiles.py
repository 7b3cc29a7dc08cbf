"""Functions of one position, such as a potential."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet.groups import at_groups

POWER, POLYNOMIAL, LOGARITHMIC, PERIODIC = KINDS = ("power", "polynomial", "logarithmic", "periodic")
# A derivative from a step this far into the complex plane is exact to rounding.
_COMPLEX_STEP = 1e-30


@dataclass(frozen=True, eq=False)
class Profile:
    """A sum of the first few functions of one of the `KINDS`.

    They are the even and the odd `power` of x = (q − `origin`)/`length`, the Chebyshev polynomials of x, those of x
    with log q in place of q, or the harmonics of q. `coefficients` has a row for each, and a column for each monomial
    of the dimensionless groups.
    """

    kind: str
    origin: float
    length: float
    power: float
    coefficients: Floats

    def __call__(self, q: Any, groups: Sequence[float]) -> Any:
        weights = at_groups(self.coefficients, groups)
        return sum(function * weight for weight, function in zip(weights.tolist(), self.functions(q), strict=False))

    @property
    def periodic(self) -> bool:
        return self.kind == PERIODIC or (self.kind == POWER and not self.power and len(self.coefficients) == 1)

    @property
    def singular(self) -> bool:
        """Whether it holds for positive q only."""
        return self.kind == LOGARITHMIC or self.power < 0

    def functions(self, q: Any) -> Iterator[Any]:
        """Each function in turn, at real or complex numbers or at nodes."""
        x = ((np.log(q) if self.kind == LOGARITHMIC else q) - self.origin) / self.length
        if self.kind == POWER:
            yield (x * x) ** (self.power / 2)
            yield x * (x * x) ** ((self.power - 1) / 2)
            return
        earlier, latest, harmonic = x, x * 0.0 + 1.0, 1
        yield latest
        while True:
            if self.kind == PERIODIC:
                yield from (np.cos(q * harmonic), np.sin(q * harmonic))
                harmonic += 1
            else:
                earlier, latest = latest, x * latest * 2.0 - earlier
                yield latest

    def table(self, q: Floats, count: int, slopes: bool) -> Floats:
        """The first `count` functions, or their `slopes`, along a new last axis."""
        step = _COMPLEX_STEP * np.abs(q).max()
        values = np.stack(list(islice(self.functions(q + 1j * step if slopes else q), count)), axis=-1)
        return values.imag / step if slopes else values

    def with_coefficients(self, coefficients: Floats) -> "Profile":
        return replace(self, coefficients=coefficients)


def power_law(power: float, low: float, high: float) -> Profile:
    """A power of positions between `low` and `high`, still without coefficients."""
    return Profile(POWER, 0.0, max(abs(low), abs(high)), power, np.empty((0, 1)))


def series_kinds(low: float, high: float, angle: bool) -> Iterator[Profile]:
    """The series that suit positions between `low` and `high`, still without coefficients."""
    empty = np.empty((0, 1))
    if angle:
        yield Profile(PERIODIC, 0.0, 1.0, 0.0, empty)
    if not angle or high - low < 2 * np.pi:
        yield Profile(POLYNOMIAL, (low + high) / 2, (high - low) / 2, 0.0, empty)
    if not angle and low > 0:
        yield Profile(LOGARITHMIC, float(np.log(low * high) / 2), float(np.log(high / low) / 2), 0.0, empty)
