"""One axis of a grid: the smooth functions that carry a field along it, and the test functions that weigh it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from geomsindy.arrays import Floats
from geomsindy.regression.dense import orthonormal_factors, triangular_inverse

_DEGREE = 9
# Positions that are this near to even steps, as a share of one step, are even.
_EVEN = 1e-7
# Test functions are this much smoother than the highest derivative needs, so that sums over nodes are good integrals.
_SPARE_SMOOTHNESS = 3


@dataclass(frozen=True)
class Axis:
    """Samples on [0, 1], as the bytes of their `positions`, so that equal axes share their operators.

    With a `period`, the field is a sum of waves. Otherwise it is a spline.
    """

    key: bytes
    even: bool
    period: float | None = None

    @classmethod
    def of(cls, coordinates: Floats) -> "Axis":
        """The axis of increasing `coordinates`, in units of their span."""
        positions, steps = (coordinates - coordinates[0]) / np.ptp(coordinates), np.linspace(0, 1, len(coordinates))
        even = bool(np.abs(positions - steps).max() < _EVEN * steps[1])
        return cls((steps if even else positions).tobytes(), even)

    @cached_property
    def positions(self) -> Floats:
        return np.frombuffer(self.key)

    def __len__(self) -> int:
        return len(self.positions)

    def sites(self, count: int) -> Floats:
        """So many places, as dense as the samples are."""
        return np.interp(np.linspace(0, len(self) - 1, count), np.arange(len(self)), self.positions)

    def functions(self, size: int, at: Floats, order: int = 0) -> Floats:
        """The (len(at), size) derivatives of the given order of `size` functions that span the smooth fields."""
        if self.period:
            wavenumbers = 2 * np.pi / self.period * ((np.arange(size) + 1) // 2)
            return wavenumbers**order * np.cos(np.outer(at, wavenumbers) + np.pi / 2 * (order - np.arange(size) % 2))
        degree = min(_DEGREE, size - 1)
        # With no knots near the ends, the samples fix the spline even if they are no more than its coefficients.
        inner = self.sites(size)[(degree + 1) // 2 :][: size - degree - 1]
        knots = np.concatenate([np.zeros(degree + 1), inner, np.ones(degree + 1)])
        if not order:
            return BSpline.design_matrix(at, knots, degree).toarray()
        return BSpline.construct_fast(knots, np.eye(size), degree)(at, order)


@lru_cache(maxsize=48)
def projection(axis: Axis, size: int) -> tuple[Floats, Floats]:
    """The (samples, size) orthonormal basis of `axis.functions`, and the matrix that combines those into it."""
    basis, triangle = orthonormal_factors(axis.functions(size, axis.positions))
    return basis, triangular_inverse(triangle)


class Operators(NamedTuple):
    """The matrices of one axis.

    Attributes
    ----------
    project
        (size, samples) gives the coefficients of a field. White noise stays white in them, at the same level.
    nodes
        Where the terms are evaluated.
    derivatives
        For each order from 0, the (nodes, size) matrix that gives that derivative from the coefficients.
    tests
        (tests, nodes) the weights of each integral, from the smoothest on. They make white noise independent.
    wavenumbers
        That of each test function.
    """

    project: Floats
    nodes: Floats
    derivatives: tuple[Floats, ...]
    tests: Floats
    wavenumbers: Floats


@lru_cache(maxsize=12)
def operators(axis: Axis, size: int, order: int, count: int) -> Operators:
    """For a field of `size` coefficients, its derivatives up to `order`, and about `count` test functions."""
    basis, combine = projection(axis, size)
    if axis.period:
        nodes = axis.period * np.arange(size + 1) / (size + 1)
        tests = axis.functions(min(count | 1, size), nodes).T
    else:
        nodes, weights = _quadrature(axis, size)
        tests = _bumps(axis, min(order + _SPARE_SMOOTHNESS, size // 2), count, nodes).T * weights
    derivatives = tuple(axis.functions(size, nodes, k) @ combine for k in range(max(order, 1) + 1))
    # The combinations whose noise is independent both in the field and in its highest derivative are nearly waves.
    tests = triangular_inverse(orthonormal_factors((tests @ derivatives[0]).T)[1]).T @ tests
    rotation, gains, _ = np.linalg.svd(tests @ derivatives[-1], full_matrices=False)
    return Operators(basis.T, nodes, derivatives, (rotation.T @ tests)[::-1].copy(), gains[::-1] ** (1 / max(order, 1)))


def _quadrature(axis: Axis, size: int) -> tuple[Floats, Floats]:
    """Nodes and weights for functions that vanish smoothly at both ends. On even steps none beats equal weights."""
    sites = axis.sites(size)
    if axis.even:
        return sites[1:-1], np.ones(size - 2)
    points, weights = np.polynomial.legendre.leggauss(2)
    steps = np.diff(sites)[:, None]
    return (sites[:-1, None] + steps * (points + 1) / 2).ravel(), (steps * weights).ravel()


def _bumps(axis: Axis, degree: int, count: int, at: Floats) -> Floats:
    """The (len(at), count) B-splines that lie wholly inside the axis."""
    knots = np.concatenate([np.zeros(degree), axis.sites(count + degree + 1), np.ones(degree)])
    return BSpline.design_matrix(at, knots, degree).toarray()[:, degree:-degree]


def along_axes(array: Floats, matrices: Sequence[Floats | None]) -> Floats:
    """`array` with each of its last axes multiplied by its own matrix, or left as it is by None."""
    products = [(axis, own) for axis, own in enumerate(matrices, array.ndim - len(matrices)) if own is not None]
    # This order takes the fewest multiplications.
    for axis, matrix in sorted(products, key=lambda each: 1 / each[1].shape[1] - 1 / len(each[1])):
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        if math.prod(after) > 1:
            array = matrix @ array.reshape(-1, matrix.shape[1], math.prod(after))
        else:
            array = array.reshape(-1, matrix.shape[1]) @ matrix.T
        array = array.reshape(*before, len(matrix), *after)
    return array
