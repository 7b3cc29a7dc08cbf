"""The families of shapes that `OpenBasis` searches by default."""

from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np
from sympy import Abs, Dummy, Expr, Rational, cos, exp, log, sign, sin, sqrt, tan, tanh

from geomsindy.arrays import Floats
from geomsindy.bases.shapes import Argument, Shape, ShapeFamily

K, k, m, n, c, ω = map(Dummy, "Kkmncω")
# Over a smaller range a sine in radians is a polynomial, and over a larger one it is noise.
_ANGLE_RANGE = (0.02, 2000.0)


def _either_sign(values: Floats) -> Floats:
    return np.concatenate([-values[::-1], values])


def _amount(u: Argument) -> Expr:
    """`u` as the base of a power, which must not be negative."""
    return u.expr if u.is_positive else Abs(u.expr)


class Saturations(ShapeFamily):
    """``1/(K + u)`` and the Hill terms ``1/(Kⁿ + uⁿ)`` and ``uⁿ/(Kⁿ + uⁿ)``, with a whole or a free n."""

    def of_one(self, u: Argument) -> Iterator[Shape]:
        x = u.expr
        yield Shape([x**power / (K**2 + x**2) for power in (2, 1, 0)], {K: u.sizes(8)}, rarity=1)
        if u.is_amount:
            yield Shape([x / (K + x), 1 / (K + x)], {K: u.sizes(7)})
            for power in (3, 4, 5, 6, n):
                rising, free = (_amount(u) ** n, {n: [1.5, 3, 8]}) if power is n else (x**power, {})
                terms = [top / (K**power + rising) for top in (rising, K**power)]
                yield Shape(terms, {K: u.sizes(9), **free}, rarity=3)


class Rationals(ShapeFamily):
    """Reciprocal powers, poles beyond the data, quadratic denominators, and denominators of two arguments."""

    def of_one(self, u: Argument) -> Iterator[Shape]:
        x = u.expr
        if u.values.min() * u.values.max() > 0:
            yield from (Shape(x**-power, degree=2, rarity=power) for power in (1, 2, 3))
        gaps = u.width * u.between(0.02, 2, 5)
        poles = np.concatenate([u.values.min() - gaps, u.values.max() + gaps])
        yield from (Shape((x - c) ** -power, {c: poles}, rarity=3 + power) for power in (1, 2))
        places = np.append(u.places(5), u.values.min() - u.width * np.array([0.1, 0.4]))
        yield Shape(1 / ((x - c) ** 2 + K**2), {c: places, K: u.width * np.array([0.1, 0.3, 0.8])}, degree=2, rarity=4)

    def of_two(self, u: Argument, v: Argument) -> Iterator[Shape]:
        if u.is_amount and v.is_amount:
            ratios = u.size / v.size * u.between(0.1, 10, 5)
            yield Shape(1 / (K + u.expr + k * v.expr), {K: u.sizes(3), k: ratios}, degree=2, rarity=4)
            yield Shape(1 / (u.expr + k * v.expr), {k: ratios}, degree=2, rarity=4)


class Exponentials(ShapeFamily):
    """``exp(k u)``, alone, squared and over u; the Arrhenius factor; bell curves; and exponentials of differences."""

    def of_one(self, u: Argument) -> Iterator[Shape]:
        x, rates = u.expr, _either_sign(u.between(0.7, 15, 6)) / u.width
        rates = rates.clip(-100 / u.size, 100 / u.size)  # Further out, the square of the term would overflow.
        yield Shape([exp(k * x), exp(2 * k * x)], {k: rates})
        if u.is_positive:
            yield Shape(exp(k * x) / x, {k: rates}, rarity=3)
            heights = np.minimum(u.between(0.5, 20, 6) / np.ptp(1 / u.values), 100 * u.values.min())
            yield Shape(exp(-K / x), {K: np.append(heights, u.size * np.array([0.3, 1, 3]))}, rarity=3)
        yield Shape(exp(-((x / K) ** 2)), {K: u.sizes(6)}, rarity=4)
        yield Shape(exp(-(((x - c) / K) ** 2)), {c: u.places(6), K: u.width * np.array([0.1, 0.3])}, degree=0, rarity=5)

    def of_all(self, arguments: Sequence[Argument]) -> Iterator[Shape]:
        pairs = list(permutations(arguments, 2))
        if size := max(float(np.abs(u.values - v.values).max()) for u, v in pairs):
            terms = [exp(k * (u.expr - v.expr)) for u, v in pairs]
            yield Shape(terms, {k: arguments[0].between(0.7, 10, 5) / size}, degree=0, rarity=3)


class Sigmoids(ShapeFamily):
    """``tanh`` and the logistic function, of a linear form in one or two arguments."""

    def of_one(self, u: Argument) -> Iterator[Shape]:
        x, gains = u.expr, u.between(1.5, 25, 4) / u.width
        centres = np.append(u.places(4), u.values.min() + u.width * np.array([-0.3, 1.3]))
        yield Shape(tanh(k * x), {k: 1 / u.sizes(7)}, rarity=1)
        yield Shape(tanh(k * (x - c)), {k: gains / 2, c: centres}, degree=0, rarity=2)
        yield Shape(1 / (1 + exp(-k * (x - c))), {k: _either_sign(gains), c: centres}, rarity=1)

    def of_two(self, u: Argument, v: Argument) -> Iterator[Shape]:
        x, y, slopes = u.expr, v.expr, _either_sign(np.array([0.3, 1.0, 3.0]) * u.width / v.width)
        yield Shape(tanh(k * (x + m * y)), {k: np.array([0.7, 2, 6]) / u.size, m: slopes}, degree=0, rarity=3)
        # The threshold is counted from the middle of the data, so that one grid serves every slope.
        form, middle = k * (x + m * y) - c, (u.values.mean(), v.values.mean())
        gains, offsets = _either_sign(np.array([1.5, 4.0, 10.0]) / u.width), np.array([-0.25, 0.0, 0.25])
        gain, slope, offset = (grid.ravel() for grid in np.meshgrid(gains, slopes, offsets))
        thresholds = gain * (middle[0] + slope * middle[1] + offset * (u.width + np.abs(slope) * v.width))
        yield Shape(1 / (1 + exp(-form)), {(k, m, c): np.column_stack([gain, slope, thresholds])}, rarity=3)


class Powers(ShapeFamily):
    """Roots and free powers of an argument, and of its distance from a point at or beyond the end of its range."""

    def of_one(self, u: Argument) -> Iterator[Shape]:
        x, size = u.expr, _amount(u)
        if u.is_amount:
            yield Shape(sqrt(size), degree=2, rarity=1)
            yield from (Shape(size ** Rational(p, q), rarity=4) for p, q in ((1, 3), (2, 3), (3, 4)))
            yield Shape(size**n, {n: u.between(0.22, 7, 7)}, rarity=1)
            if u.is_positive:
                yield Shape(1 / sqrt(size), rarity=4)
                yield Shape(size**-n, {n: u.between(0.3, 12, 7)}, rarity=2)
                yield Shape([size**-6, size**-12], degree=0, rarity=3)
        else:
            yield Shape(sign(x) * sqrt(size), degree=0, rarity=4)
            yield Shape([sign(x) * size**n, size**n], {n: [0.3, 0.7, 1.5, 2.5, 4]}, degree=0, rarity=3)
        gaps = u.width * u.between(0.01, 1, 3)
        ends = np.concatenate([u.values.min() - gaps, u.values.max() + gaps])
        yield Shape(Abs(x - c) ** n, {c: ends, n: [0.5, 1.3, 1.7, 2.5]}, rarity=5)
        yield Shape([sqrt(K**2 + x**2), 1 / sqrt(K**2 + x**2)], {K: u.sizes(5)}, rarity=5)

    def of_two(self, u: Argument, v: Argument) -> Iterator[Shape]:
        length = sqrt(u.expr**2 + v.expr**2)
        yield Shape([length, 1 / length, length**-2, length**-3], rarity=5)
        difference = u.expr - v.expr
        yield Shape(sign(difference) * sqrt(Abs(difference)), degree=0, rarity=6)


class Logarithms(ShapeFamily):
    """``log(u)`` and ``log(1 + u/K)``."""

    def of_one(self, u: Argument) -> Iterator[Shape]:
        if u.is_positive:
            yield Shape(log(u.expr), degree=2, rarity=1)
        if u.is_amount:
            yield Shape(log(1 + u.expr / K), {K: u.sizes(5)}, rarity=4)


class Kinks(ShapeFamily):
    """``|u|`` and ``sign(u)``, and the kinks ``|u − c|``, alone or as the two of a saturation."""

    def of_one(self, u: Argument) -> Iterator[Shape]:
        x = u.expr
        if not u.is_amount and u.values.max() > 0:
            yield Shape(Abs(x), degree=2, rarity=1)
            yield Shape(sign(x), rarity=2)
            yield Shape(Abs(x + K) - Abs(x - K), {K: u.size * np.linspace(0.08, 0.85, 8)}, degree=0, rarity=2)
        yield Shape([Abs(x - c), Abs(x - c) + x - c, Abs(x - c) - x + c], {c: u.places(10)}, degree=0, rarity=4)


class Waves(ShapeFamily):
    """Trigonometric functions of angles in radians, their products and differences, and waves of any frequency."""

    def of_one(self, u: Argument) -> Iterator[Shape]:
        x = u.expr
        if self._may_be_angle(u):
            yield Shape([sin(x), cos(x)], degree=0, rarity=-2)
            yield Shape([sin(x), cos(x)], degree=2, rarity=1)
            yield Shape([sin(2 * x), cos(2 * x)], rarity=2)
            yield Shape([sin(3 * x), cos(3 * x), *self._tangents(u)], degree=0, rarity=5)
        frequencies = np.arange(1.5, min(np.pi * u.resolution, 60), 1.5) / u.width
        yield Shape([sin(k * x), cos(k * x)], {k: frequencies}, rarity=3)

    def of_two(self, u: Argument, v: Argument) -> Iterator[Shape]:
        x, y = u.expr, v.expr
        if self._may_be_angle(u) and self._may_be_angle(v):
            yield Shape([sin(x - y), cos(x - y)], degree=2, rarity=1)
            yield Shape([a * b for a in (sin(x), cos(x)) for b in (sin(y), cos(y))], rarity=2)
            yield Shape([sin(x + y), cos(x + y), sin(2 * x - 2 * y), cos(2 * x - 2 * y)], degree=0, rarity=4)
        for first, second in ((u, v), (v, u)):
            if self._may_be_angle(first):
                others = [1 / second.expr] * second.is_positive
                if self._may_be_angle(second):
                    others += [sin(2 * second.expr), cos(2 * second.expr), *self._tangents(second)]
                yield Shape([wave(first.expr) * other for wave in (sin, cos) for other in others], degree=0, rarity=4)
        if width := float(np.ptp(u.values - v.values)):
            yield Shape([sin(k * (x - y)), cos(k * (x - y))], {k: np.arange(1.5, 25, 2) / width}, degree=0, rarity=6)

    @staticmethod
    def _may_be_angle(u: Argument) -> bool:
        return _ANGLE_RANGE[0] < u.width < _ANGLE_RANGE[1]

    @staticmethod
    def _tangents(u: Argument) -> list[Expr]:
        """The tangent and its reciprocal, each if the data stays between two of its poles."""
        both = ((tan(u.expr), np.cos(u.values)), (cos(u.expr) / sin(u.expr), np.sin(u.values)))
        return [term for term, denominator in both if denominator.min() * denominator.max() > 0]


class Drives(ShapeFamily):
    """Waves in time, of any frequency and phase, and decays."""

    def of_time(self, t: Argument) -> Iterator[Shape]:
        frequencies = np.arange(2.0, np.pi * t.resolution, 2.0) / t.width
        yield Shape([sin(ω * t.expr), cos(ω * t.expr)], {ω: frequencies}, rarity=8)
        if t.size < 10 * t.width:
            yield Shape(exp(-k * t.expr), {k: t.between(1, 10, 4) / t.width}, degree=0, rarity=15)


FAMILIES = {
    family.__name__.lower(): family()
    for family in (Saturations, Rationals, Exponentials, Sigmoids, Powers, Logarithms, Kinks, Waves, Drives)
}
