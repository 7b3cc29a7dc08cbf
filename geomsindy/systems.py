"""Well-known systems, ready to integrate or to make data from. Their parameters are named constants."""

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
    constants = {"mass": _positive(mass, "mass"), "stiffness": stiffness}
    return HamiltonianSystem("p**2/(2*mass) + stiffness*q**2/2", "q", "p", constants=constants)


def pendulum(mass: float = 1.0, length: float = 1.0, gravity: float = 1.0) -> HamiltonianSystem:
    """The pendulum, H = p²/(2 mass length²) − mass gravity length cos q."""
    constants = {"mass": _positive(mass, "mass"), "length": _positive(length, "length"), "gravity": gravity}
    return HamiltonianSystem("p**2/(2*mass*length**2) - mass*gravity*length*cos(q)", "q", "p", constants=constants)


def duffing(
    alpha: float = -1.0, beta: float = 1.0, damping: float = 0.0, amplitude: float = 0.0, frequency: float = 1.0
) -> HamiltonianSystem | ODESystem:
    """Duffing's oscillator, q̈ + damping q̇ + alpha q + beta q³ = amplitude cos(frequency t), with p = q̇.

    The default is the double well. Without damping it is a `HamiltonianSystem`. A damping or an amplitude of 0 is
    left out of the equations, and so of the constants.
    """
    constants, drive = {"alpha": alpha, "beta": beta}, "0"
    if real_numbers([amplitude, frequency], "amplitude and frequency")[0]:
        constants |= {"amplitude": amplitude, "frequency": frequency}
        drive = "amplitude*cos(frequency*t)"
    if not real_numbers([damping], "damping")[0]:
        return HamiltonianSystem(f"p**2/2 + alpha*q**2/2 + beta*q**4/4 - {drive}*q", "q", "p", constants=constants)
    force = f"{drive} - alpha*q - beta*q**3 - damping*p"
    return ODESystem({"q": "p", "p": force}, constants=constants | {"damping": damping})


def van_der_pol(mu: float = 1.0) -> ODESystem:
    """Van der Pol's oscillator, ẋ = y and ẏ = mu (1 − x²) y − x. A large `mu` makes it stiff."""
    return ODESystem({"x": "y", "y": "mu*y - mu*x**2*y - x"}, constants={"mu": mu})


def lorenz(sigma: float = 10.0, rho: float = 28.0, beta: float = 8 / 3) -> ODESystem:
    """Lorenz's equations, ẋ = sigma (y − x), ẏ = x (rho − z) − y and ż = x y − beta z."""
    equations = {"x": "sigma*(y - x)", "y": "rho*x - x*z - y", "z": "x*y - beta*z"}
    return ODESystem(equations, constants={"sigma": sigma, "rho": rho, "beta": beta})


def lorenz96(n: int = 40, forcing: float = 8.0) -> ODESystem:
    """Lorenz's ring of `n` variables, ẋᵢ = (xᵢ₊₁ − xᵢ₋₂) xᵢ₋₁ − xᵢ + forcing."""
    x = _symbols("x", whole_number(n, "n", least=4))
    rates = {x[i]: x[(i + 1) % n] * x[i - 1] - x[i - 2] * x[i - 1] - x[i] + Symbol("forcing") for i in range(n)}
    return ODESystem(rates, constants={"forcing": forcing})


def henon_heiles(coupling: float = 1.0) -> HamiltonianSystem:
    """The Hénon–Heiles system, H = (|p|² + |q|²)/2 + coupling (q0² q1 − q1³/3)."""
    q, p = _symbols("q", 2), _symbols("p", 2)
    cubic = Symbol("coupling") * (q[0] ** 2 * q[1] - q[1] ** 3 / 3)
    return HamiltonianSystem(_square(p + q) / 2 + cubic, q, p, constants={"coupling": coupling})


def toda(n: int = 4, periodic: bool = True) -> HamiltonianSystem:
    """The Toda lattice of `n` particles, H = Σ pᵢ²/2 + Σ exp(qᵢ − qᵢ₊₁), on a ring or with free ends."""
    q, p = _symbols("q", whole_number(n, "n", least=2)), _symbols("p", n)
    bonds = itertools.pairwise([*q, q[0]] if periodic else q)
    return HamiltonianSystem(_square(p) / 2 + Add(*(sympy.exp(left - right) for left, right in bonds)), q, p)


def kepler(mass: float = 1.0, k: float = 1.0, dimension: int = 2) -> HamiltonianSystem:
    """Kepler's problem in Cartesian coordinates, H = |p|²/(2 mass) − k/|q|."""
    q, p = _symbols("q", whole_number(dimension, "dimension", least=1)), _symbols("p", dimension)
    energy = _square(p) / (2 * Symbol("mass")) - Symbol("k") / _norm(q)
    return HamiltonianSystem(energy, q, p, constants={"mass": _positive(mass, "mass"), "k": k})


def nbody(masses: Sequence[float] = (1.0, 1.0, 1.0), dimension: int = 3, G: float = 1.0) -> HamiltonianSystem:
    """Newtonian gravity, H = Σ |pᵢ|²/(2 mᵢ) − Σ G mᵢ mⱼ/|qᵢ − qⱼ|.

    The constants are ``G`` and ``m0, m1, …``.
    Positions and momenta go body by body: ``q0, q1, q2`` are the first body's coordinates in three dimensions.
    """
    constants = {f"m{i}": _positive(mass, "masses") for i, mass in enumerate(real_numbers(masses, "masses"))}
    size = len(constants) * whole_number(dimension, "dimension", least=1)
    q, p = _symbols("q", size), _symbols("p", size)
    bodies = [(Symbol(mass), slice(i * dimension, (i + 1) * dimension)) for i, mass in enumerate(constants)]
    terms = [_square(p[body]) / (2 * mass) for mass, body in bodies]
    for (mass, body), (other_mass, other) in itertools.combinations(bodies, 2):
        distance = _norm([a - b for a, b in zip(q[body], q[other], strict=True)])
        terms.append(-Symbol("G") * mass * other_mass / distance)
    return HamiltonianSystem(Add(*terms), q, p, constants=constants | {"G": G})


def point_vortices(circulations: Sequence[float] = (1.0, 1.0, 1.0)) -> HamiltonianSystem:
    """Point vortices in the plane, H = −Σ Γᵢ Γⱼ log(rᵢⱼ)/(2π).

    Each vortex's x and y are a conjugate pair: qᵢ = xᵢ and pᵢ = Γᵢ yᵢ. H is not separable, so use `Gauss`.
    The constants are ``Gamma0, Gamma1, …``.
    """
    strengths = list(real_numbers(circulations, "circulations"))
    if not all(strengths):
        raise ValueError(f"circulations must not be zero, but are {strengths}. Leave that vortex out.")
    q, p = _symbols("q", len(strengths)), _symbols("p", len(strengths))
    constants = dict(zip(_symbols("Gamma", len(strengths)), strengths, strict=True))
    pairs = itertools.combinations(zip(constants, q, p, strict=True), 2)
    terms = [-a * b * sympy.log(_square([xa - xb, pa / a - pb / b])) for (a, xa, pa), (b, xb, pb) in pairs]
    return HamiltonianSystem(Add(*(term / (4 * sympy.pi) for term in terms)), q, p, constants=constants)


def _symbols(letter: str, count: int) -> list[Symbol]:
    return [Symbol(f"{letter}{i}") for i in range(count)]


def _square(components: Sequence[Expr]) -> Expr:
    return Add(*(component**2 for component in components))


def _norm(components: Sequence[Expr]) -> Expr:
    return sympy.sqrt(_square(components))


def _positive(value: Any, label: str) -> Any:
    number = real_numbers([value], label)[0]
    if number <= 0:
        raise ValueError(f"{label} must be positive, not {value}.")
    return number
