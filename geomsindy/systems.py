"""Well-known systems, ready to integrate or to make data from."""

import itertools
from collections.abc import Sequence
from typing import Any

import sympy
from sympy import Add, Expr, Symbol

from geomsindy.checks import real_numbers, whole_number
from geomsindy.models import HamiltonianSystem, ODESystem

__all__ = [
    "duffing",
    "henon_heiles",
    "kepler",
    "lorenz",
    "lorenz96",
    "nbody",
    "oscillator",
    "pendulum",
    "point_vortices",
    "toda",
    "van_der_pol",
]


def oscillator(mass: float = 1.0, stiffness: float = 1.0) -> HamiltonianSystem:
    """The harmonic oscillator, H = p²/(2 mass) + stiffness q²/2."""
    q, p = sympy.symbols("q p")
    return HamiltonianSystem(p**2 / (2 * _positive(mass, "mass")) + _number(stiffness, "stiffness") * q**2 / 2, q, p)


def pendulum(mass: float = 1.0, length: float = 1.0, gravity: float = 1.0) -> HamiltonianSystem:
    """The pendulum, H = p²/(2 mass length²) − mass gravity length cos q."""
    q, p = sympy.symbols("q p")
    mass, length, gravity = _positive(mass, "mass"), _positive(length, "length"), _number(gravity, "gravity")
    return HamiltonianSystem(p**2 / (2 * mass * length**2) - mass * gravity * length * sympy.cos(q), q, p)


def duffing(
    alpha: float = -1.0, beta: float = 1.0, damping: float = 0.0, amplitude: float = 0.0, frequency: float = 1.0
) -> HamiltonianSystem | ODESystem:
    """Duffing's oscillator, q̈ + damping q̇ + alpha q + beta q³ = amplitude cos(frequency t), with p = q̇.

    The default is the double well. Without damping it is a `HamiltonianSystem`.
    """
    q, p, t = sympy.symbols("q p t")
    drive = _number(amplitude, "amplitude") * sympy.cos(_number(frequency, "frequency") * t)
    potential = _number(alpha, "alpha") * q**2 / 2 + _number(beta, "beta") * q**4 / 4 - drive * q
    if _number(damping, "damping") == 0:
        return HamiltonianSystem(p**2 / 2 + potential, q, p)
    return ODESystem({q: p, p: -potential.diff(q) - _number(damping, "damping") * p})


def van_der_pol(mu: float = 1.0) -> ODESystem:
    """Van der Pol's oscillator, ẋ = y and ẏ = mu (1 − x²) y − x. A large `mu` makes it stiff."""
    x, y = sympy.symbols("x y")
    return ODESystem({x: y, y: sympy.expand(_number(mu, "mu") * (1 - x**2) * y - x)})


def lorenz(sigma: float = 10.0, rho: float = 28.0, beta: float = 8 / 3) -> ODESystem:
    """Lorenz's equations, ẋ = sigma (y − x), ẏ = x (rho − z) − y and ż = x y − beta z."""
    x, y, z = sympy.symbols("x y z")
    sigma, rho, beta = _number(sigma, "sigma"), _number(rho, "rho"), _number(beta, "beta")
    return ODESystem({x: sigma * (y - x), y: rho * x - x * z - y, z: x * y - beta * z})


def lorenz96(n: int = 40, forcing: float = 8.0) -> ODESystem:
    """Lorenz's ring of `n` variables, ẋᵢ = (xᵢ₊₁ − xᵢ₋₂) xᵢ₋₁ − xᵢ + forcing."""
    x, forcing = _symbols("x", whole_number(n, "n", least=4)), _number(forcing, "forcing")
    return ODESystem({x[i]: x[(i + 1) % n] * x[i - 1] - x[i - 2] * x[i - 1] - x[i] + forcing for i in range(n)})


def henon_heiles(coupling: float = 1.0) -> HamiltonianSystem:
    """The Hénon–Heiles system, H = (|p|² + |q|²)/2 + coupling (q0² q1 − q1³/3)."""
    q, p = _symbols("q", 2), _symbols("p", 2)
    cubic = _number(coupling, "coupling") * (q[0] ** 2 * q[1] - q[1] ** 3 / 3)
    return HamiltonianSystem(_square(p + q) / 2 + cubic, q, p)


def toda(n: int = 4, periodic: bool = True) -> HamiltonianSystem:
    """The Toda lattice of `n` particles, H = Σ pᵢ²/2 + Σ exp(qᵢ − qᵢ₊₁), on a ring or with free ends."""
    q, p = _symbols("q", whole_number(n, "n", least=2)), _symbols("p", n)
    bonds = itertools.pairwise([*q, q[0]] if periodic else q)
    return HamiltonianSystem(_square(p) / 2 + Add(*(sympy.exp(left - right) for left, right in bonds)), q, p)


def kepler(mass: float = 1.0, k: float = 1.0, dimension: int = 2) -> HamiltonianSystem:
    """Kepler's problem in Cartesian coordinates, H = |p|²/(2 mass) − k/|q|."""
    q, p = _symbols("q", whole_number(dimension, "dimension", least=1)), _symbols("p", dimension)
    return HamiltonianSystem(_square(p) / (2 * _positive(mass, "mass")) - _number(k, "k") / _norm(q), q, p)


def nbody(masses: Sequence[float] = (1.0, 1.0, 1.0), dimension: int = 3, G: float = 1.0) -> HamiltonianSystem:
    """Newtonian gravity, H = Σ |pᵢ|²/(2 mᵢ) − Σ G mᵢ mⱼ/|qᵢ − qⱼ|.

    Positions and momenta go body by body: ``q0, q1, q2`` are the first body's coordinates in three dimensions.
    """
    masses, G = [_positive(mass, "masses") for mass in real_numbers(masses, "masses")], _number(G, "G")
    size = len(masses) * whole_number(dimension, "dimension", least=1)
    q, p = _symbols("q", size), _symbols("p", size)
    bodies = [(mass, slice(i * dimension, (i + 1) * dimension)) for i, mass in enumerate(masses)]
    terms = [_square(p[body]) / (2 * mass) for mass, body in bodies]
    for (mass, body), (other_mass, other) in itertools.combinations(bodies, 2):
        terms.append(-G * mass * other_mass / _norm([a - b for a, b in zip(q[body], q[other], strict=True)]))
    return HamiltonianSystem(Add(*terms), q, p)


def point_vortices(circulations: Sequence[float] = (1.0, 1.0, 1.0)) -> HamiltonianSystem:
    """Point vortices in the plane, H = −Σ Γᵢ Γⱼ log(rᵢⱼ)/(2π).

    Each vortex's x and y are a conjugate pair: qᵢ = xᵢ and pᵢ = Γᵢ yᵢ. H is not separable, so use `Gauss`.
    """
    strengths = [_number(value, "circulations") for value in real_numbers(circulations, "circulations")]
    if not all(strengths):
        raise ValueError(f"circulations must not be zero, but are {strengths}. Leave that vortex out.")
    q, p = _symbols("q", len(strengths)), _symbols("p", len(strengths))
    pairs = itertools.combinations(zip(strengths, q, p, strict=True), 2)
    terms = [-a * b * sympy.log(_square([xa - xb, pa / a - pb / b])) for (a, xa, pa), (b, xb, pb) in pairs]
    return HamiltonianSystem(Add(*(term / (4 * sympy.pi) for term in terms)), q, p)


def _symbols(letter: str, count: int) -> list[Symbol]:
    return [Symbol(f"{letter}{i}") for i in range(count)]


def _square(components: Sequence[Expr]) -> Expr:
    return Add(*(component**2 for component in components))


def _norm(components: Sequence[Expr]) -> Expr:
    return sympy.sqrt(_square(components))


def _number(value: Any, label: str) -> Any:
    return sympy.S.One * real_numbers([value], label)[0]


def _positive(value: Any, label: str) -> Any:
    number = _number(value, label)
    if number <= 0:
        raise ValueError(f"{label} must be positive, not {value}.")
    return number
