"""The Birkhoff–Gustavson normal form of a polynomial H about a stable equilibrium, by Lie series.

The variables are the amplitudes a = √I exp(−iθ) of the modes and then their conjugates, with ȧ = −i ∂H/∂ā.
"""

from math import comb
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.busynet.encoder import symplectic_form
from geomsindy.busynet.polynomials import Monomials, polynomial_slopes
from geomsindy.busynet.tori import mode_order

# A term that turns more slowly than this share of the slowest mode cannot be averaged away.
_RESONANT = 0.05
# Products of two polynomials cost this many operations at most, which sets the order.
_MOST_PRODUCTS, _HIGHEST_ORDER = 800_000, 14
_NEWTON_STEPS = 30


class BirkhoffSeries(NamedTuple):
    """H and each of the 2n states, as polynomials in the amplitudes."""

    monomials: Monomials
    energy: np.ndarray
    states: np.ndarray


def highest_order(degrees: int) -> int:
    """The even order to which the normal form is quick for so many degrees of freedom."""
    return max(k for k in range(4, _HIGHEST_ORDER + 1, 2) if comb(4 * degrees + k, k) <= _MOST_PRODUCTS)


def normal_form(powers: Indices, coefficients: Floats, order: int) -> BirkhoffSeries | None:
    """The series to `order` for H = Σ coefficient × x^powers, or None if H has no minimum near x = 0."""
    size = powers.shape[1]
    centre, curvature = _equilibrium(powers, coefficients)
    if not np.isfinite(curvature).all() or np.linalg.eigvalsh(curvature)[0] <= 0:
        return None
    rates, shapes = _modes(curvature)
    monomials = Monomials(size, order)
    states = np.zeros((size, len(monomials)), complex)
    states[:, 0], states[:, 1 : size + 1] = centre, np.hstack([shapes, shapes.conj()])
    functions = np.column_stack([_substituted(monomials, powers, coefficients, states), states.T])
    functions[monomials.degrees < 2, 0] = 0
    detuning = monomials.powers @ np.concatenate([rates, -rates])
    removable = np.abs(detuning) > _RESONANT * rates.min()
    for degree in range(3, order + 1):
        chosen = removable & (monomials.degrees == degree)
        bracket = _bracket(monomials, 1j * functions[:, 0] * chosen / np.where(chosen, detuning, 1))
        term = functions
        for count in range(1, 1 + order // (degree - 2)):
            term = bracket @ term / count
            functions = functions + term
    alike = np.abs(rates[:, None] - rates) <= _RESONANT * rates.min()
    if np.triu(alike, 1).any():
        functions = _with_steady_modes(monomials, functions, alike)
    return BirkhoffSeries(monomials, functions[:, 0], functions[:, 1:].T)


def _equilibrium(powers: Indices, coefficients: Floats) -> tuple[Floats, Floats]:
    """The stationary point next to 0, and the Hessian there. Its complex step is exact."""
    size = powers.shape[1]
    centre = np.zeros(size)
    for _ in range(_NEWTON_STEPS):
        points = centre[:, None] + 1e-30j * np.eye(size)
        slopes = np.array([coefficients @ polynomial_slopes(powers, points, i) for i in range(size)])
        step = np.linalg.lstsq(slopes.imag * 1e30, slopes.real[:, 0])[0]
        centre = centre - step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 1e-12:
            return centre, slopes.imag * 1e30
    return centre, np.full((size, size), np.nan)


def _modes(curvature: Floats) -> tuple[Floats, np.ndarray]:
    """The frequencies and (2n, n) shapes of the linear modes, by pair if each has one, or else by rising frequency."""
    degrees, root = len(curvature) // 2, np.linalg.cholesky(curvature)
    rates, vectors = np.linalg.eigh(1j * root.T @ symplectic_form(degrees) @ root)
    rates, shapes = rates[degrees:], np.linalg.solve(root.T, vectors[:, degrees:]) * np.sqrt(rates[degrees:])
    homes = np.abs((shapes[degrees:] * shapes[:degrees].conj()).imag).argmax(axis=0)
    shapes = shapes * 1j * np.exp(-1j * np.angle(shapes[homes, np.arange(degrees)]))
    order = mode_order(shapes.T, rates, list(range(degrees)))
    return rates[order], shapes[:, order]


def _substituted(monomials: Monomials, powers: Indices, coefficients: Floats, states: np.ndarray) -> np.ndarray:
    """The polynomial with the polynomials `states` in place of its variables."""
    factors = [monomials.times(state) for state in states]
    known = {(0,) * len(states): np.eye(1, len(monomials), dtype=complex)[0]}

    def product(row: tuple[int, ...]) -> np.ndarray:
        if row not in known:
            last = int(np.flatnonzero(row)[-1])
            known[row] = factors[last] @ product(tuple(power - (i == last) for i, power in enumerate(row)))
        return known[row]

    return coefficients @ np.array([product(tuple(row)) for row in powers.tolist()])


def _bracket(monomials: Monomials, generator: np.ndarray) -> Any:
    """The sparse matrix that takes f to the Poisson bracket {f, generator}."""
    own, conjugate = monomials.slopes[: monomials.size // 2], monomials.slopes[monomials.size // 2 :]
    pairs = zip(own, conjugate, strict=True)
    return -1j * sum(monomials.times(b @ generator) @ a - monomials.times(a @ generator) @ b for a, b in pairs)


def _with_steady_modes(monomials: Monomials, functions: np.ndarray, alike: np.ndarray) -> np.ndarray:
    """Mix modes of `alike` frequencies so that they exchange the least action, as the travelling waves of a ring do."""
    from scipy.linalg import expm
    from scipy.optimize import least_squares
    from scipy.sparse.linalg import expm_multiply

    degrees, rng = len(alike), np.random.default_rng(0)
    quartic, upper = Monomials(monomials.size, 4), np.triu(alike, 1)
    # Points with equal actions and other angles, at which H should be equal too.
    amplitudes = rng.random((degrees, 1, 40)) * np.exp(2j * np.pi * rng.random((degrees, 2, 40)))

    def generator(numbers: Floats) -> np.ndarray:
        matrix = np.zeros(alike.shape, complex)
        matrix[upper] = numbers.view(complex)
        return matrix + matrix.conj().T

    def exchange(numbers: Floats) -> Floats:
        mixed = expm(-1j * generator(numbers.copy())) @ amplitudes.reshape(degrees, -1)
        values = (functions[: len(quartic), 0] @ quartic.values(np.vstack([mixed, mixed.conj()]))).real
        return np.subtract(*values.reshape(2, -1)) / abs(functions[:, 0]).max()

    starts = [np.zeros(2 * upper.sum()), *rng.normal(0, 0.5, (3, 2 * upper.sum()))]
    best = min((least_squares(exchange, start, gtol=1e-15, max_nfev=60) for start in starts), key=lambda fit: fit.cost)
    rows, columns = np.indices(alike.shape).reshape(2, -1)
    units, quadratic = np.eye(monomials.size, dtype=int), np.zeros(len(monomials), complex)
    quadratic[monomials.index(units[degrees + rows] + units[columns])] = generator(best.x.copy()).ravel()
    return np.asarray(expm_multiply(_bracket(monomials, quadratic), functions))
