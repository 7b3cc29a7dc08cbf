"""Systems with known equations, simulated by SciPy, and the judgement of a fit against them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import sympy
from scipy.integrate import solve_ivp

import geomsindy as gs


@dataclass(frozen=True, eq=False)
class Case:
    """A system, given by its equations or its Hamiltonian, with one trajectory and a library to search."""

    title: str
    names: tuple[str, ...]
    truth: str | tuple[str, ...]
    start: tuple[float, ...]
    step: float
    span: float
    basis: gs.AbstractBasis
    coarse_step: float = 0.5
    angles: tuple[int, ...] = ()

    @property
    def hamiltonian(self) -> bool:
        return isinstance(self.truth, str)

    @property
    def times(self) -> np.ndarray:
        return self.step * np.arange(round(self.span / self.step) + 1)

    @cached_property
    def symbols(self) -> list[sympy.Symbol]:
        return list(map(sympy.Symbol, self.names))

    @cached_property
    def equations(self) -> list[sympy.Expr]:
        known = dict(zip(self.names, self.symbols, strict=True))
        if not self.hamiltonian:
            return [sympy.sympify(text, known) for text in self.truth]
        energy, half = sympy.sympify(self.truth, known), len(self.names) // 2
        return [energy.diff(p) for p in self.symbols[half:]] + [-energy.diff(q) for q in self.symbols[:half]]

    @cached_property
    def field(self) -> Callable:
        function = sympy.lambdify(self.symbols, self.equations, "math")
        return lambda t, z: function(*z)

    @cache  # noqa: B019  # The cases live as long as the program.
    def solution(self, start: tuple[float, ...] | None = None, span: float | None = None) -> Callable:
        """The exact trajectory, as a function from times to (n, d) states."""
        ends = (0, (span or self.span) * 1.001)
        dense = solve_ivp(self.field, ends, start or self.start, "DOP853", dense_output=True, rtol=1e-13, atol=1e-14)
        return lambda times: dense.sol(times).T

    def method(self) -> gs.SparsificationMethod:
        return gs.HamiltonianSINDy(self.basis) if self.hamiltonian else gs.SINDy(self.basis)

    def true_coefficients(self, terms: list[sympy.Expr], renamed: tuple[str, ...]) -> np.ndarray:
        """The truth, laid out like the coefficients of a result with `terms` in the variables `renamed`."""
        known = dict(zip(self.names, map(sympy.Symbol, renamed), strict=True))
        lines = [self.truth] if self.hamiltonian else self.truth
        sums = [sympy.sympify(line, known).as_coefficients_dict() for line in lines]
        table = np.array([[float(line.get(term, 0)) for line in sums] for term in terms])
        assert np.count_nonzero(table) == sum(map(len, sums)), f"The library of {self.title} lacks a true term."
        return table[:, 0] if self.hamiltonian else table


class Verdict(NamedTuple):
    """One fit against the truth. `covered` says for each fitted true term whether its 95% interval holds the truth."""

    exact: bool
    error: float
    worst: float
    warned: bool
    covered: tuple[bool, ...] = ()


def judge(found: np.ndarray, truth: np.ndarray, warned: bool = False, errors: np.ndarray | None = None) -> Verdict:
    """`error` is ‖found − truth‖/‖truth‖, and `worst` the largest relative error of a true coefficient."""
    true, misses = truth != 0, np.abs(found - truth)
    covered = () if errors is None else tuple((misses <= 1.96 * errors)[true & (errors > 0)])
    error, worst = np.linalg.norm(misses) / np.linalg.norm(truth), (misses[true] / np.abs(truth[true])).max()
    return Verdict(bool(((found != 0) == true).all()), error, worst, warned, covered)


def fit_and_judge(case: Case, data: gs.TrajectoryData) -> Verdict:
    """The default fit."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.IdentificationWarning)
        result = gs.identify(data, case.method(), verbose=False)
    truth = case.true_coefficients(result.terms, result.names)
    return judge(result.coefficients, truth, bool(result.diagnostics.warnings), result.standard_errors)


def noisy(states: np.ndarray, level: float, rng: np.random.Generator) -> np.ndarray:
    """`states` with normal noise of `level` times each variable's standard deviation."""
    return states + level * states.std(axis=0) * rng.standard_normal(states.shape)


_CUBIC = gs.CompoundBasis(polyorder=3)
_TODA = "(p0**2 + p1**2 + p2**2 + p3**2)/2 + exp(q0 - q1) + exp(q1 - q2) + exp(q2 - q3) + exp(q3 - q0)"
_RING = gs.Differences(range(4), consecutive=True, periodic=True)

LORENZ = Case(
    "Lorenz", ("x", "y", "z"), ("10*y - 10*x", "28*x - y - x*z", "x*y - 8*z/3"), (-8, 8, 27), 0.005, 10, _CUBIC, 0.1
)
VAN_DER_POL = Case("Van der Pol", ("x", "y"), ("y", "2*y - x - 2*x**2*y"), (2, 0.5), 0.02, 20, _CUBIC)
DUFFING = Case("Duffing", ("q", "p"), "p**2/2 - q**2/2 + q**4/4", (1.8, 0.3), 0.05, 50, gs.hamiltonian_basis(4))
PENDULUM = Case("Pendulum", ("q", "p"), "p**2/2 - cos(q)", (2.3, 0.3), 0.05, 50, gs.hamiltonian_basis(3, 1))
HENON_HEILES = Case(
    "Hénon–Heiles",
    ("x", "y", "u", "v"),
    "(u**2 + v**2 + x**2 + y**2)/2 + x**2*y - y**3/3",
    (0.1, -0.15, 0.4, 0.15),
    0.05,
    50,
    gs.hamiltonian_basis(3),
)
TODA = Case(
    "Toda",
    ("q0", "q1", "q2", "q3", "p0", "p1", "p2", "p3"),
    _TODA,
    (0.5, -0.3, 0.8, -1.0, 0.6, -0.9, 0.1, 0.2),
    0.05,
    50,
    gs.hamiltonian_basis(2) + gs.ExponentialBasis(_RING, rates=(-1.0, 1.0)),
)
SIX = (LORENZ, VAN_DER_POL, DUFFING, PENDULUM, HENON_HEILES, TODA)

_WAVES = gs.TrigonometricBasis(2)
_POLYNOMIAL = gs.CompoundBasis(polyorder=2)
OTHERS = (
    Case("Rössler", ("x", "y", "z"), ("-y - z", "x + y/5", "1/5 + x*z - 57*z/10"), (1, -6, 0.1), 0.025, 50, _CUBIC),
    Case("Lotka–Volterra", ("x", "y"), ("11*x/10 - 2*x*y/5", "x*y/10 - 2*y/5"), (10, 4), 0.04, 40, _CUBIC),
    Case(
        "Cubic oscillator", ("x", "y"), ("2*y**3 - x**3/10", "-2*x**3 - y**3/10"), (2, 0), 0.01, 25, gs.CompoundBasis()
    ),
    Case("Brusselator", ("x", "y"), ("1 + x**2*y - 4*x", "3*x - x**2*y"), (1, 1), 0.02, 30, _CUBIC),
    Case(
        "FitzHugh–Nagumo", ("v", "w"), ("v - v**3/3 - w + 1/2", "2*v/25 + 7/125 - 8*w/125"), (-1, 1), 0.1, 150, _CUBIC
    ),
    Case(
        "Thomas",
        ("x", "y", "z"),
        ("sin(y) - 9*x/50", "sin(z) - 9*y/50", "sin(x) - 9*z/50"),
        (1, 0, -1),
        0.1,
        200,
        _POLYNOMIAL + _WAVES,
    ),
    Case(
        "Lorenz-96",
        tuple(f"x{i}" for i in range(6)),
        tuple(f"(x{(i + 1) % 6}*x{(i - 1) % 6} - x{(i - 2) % 6}*x{(i - 1) % 6}) - x{i} + 8" for i in range(6)),
        (1, 5, -2, 7, 3, 0),
        0.01,
        20,
        _POLYNOMIAL,
    ),
    Case(
        "Quartic pair",
        ("x", "y", "u", "v"),
        "(u**2 + v**2)/2 + x**2/2 + y**2 + x**2*y**2/2 + x**4/10",
        (1.5, 0.5, 0.3, 1.2),
        0.05,
        50,
        gs.hamiltonian_basis(4),
    ),
)

_ROTOR = gs.PolynomialBasis(2) + _WAVES
_ROTORS = gs.PowerBasis(gs.StateComponents([2, 3])) + gs.TrigonometricBasis(2, gs.StateComponents([0, 1]))
# Systems whose angles run through ±π.
ROTATING = (
    Case("Rotating pendulum", ("q", "p"), "p**2/2 - cos(q)", (0, 2.2), 0.05, 20, _ROTOR, angles=(0,)),
    Case("Two-wave rotor", ("q", "p"), "p**2/2 - cos(q) + sin(2*q)/2", (0, 2.6), 0.05, 20, _ROTOR, angles=(0,)),
    Case(
        "Damped rotor",
        ("q", "p"),
        ("p", "-sin(q) - p/10"),
        (0, 3.5),
        0.05,
        40,
        gs.CompoundBasis(polyorder=1) + _WAVES,
        angles=(0,),
    ),
    Case(
        "Coupled rotors",
        ("a", "b", "u", "v"),
        "(u**2 + v**2)/2 - cos(a) - cos(b)/2 - 7*cos(a - b)/10",
        (0, 1, 2.4, 0.5),
        0.05,
        30,
        _ROTORS + gs.TrigonometricBasis(1, gs.Differences([0, 1])),
        angles=(0, 1),
    ),
)
