"""How often `LagrangianSINDy` finds exactly the true terms from positions alone, with its default basis.

Run ``python -m benchmarks.recovery.mechanics``. The motions come from SymPy's equations and SciPy's solver.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import sympy
from scipy.integrate import solve_ivp

import geomsindy as gs
from benchmarks.speed.timing import print_table


@dataclass(frozen=True, eq=False)
class Rig:
    """A Lagrangian in the default basis, with one motion. `offered` are the candidate forces."""

    title: str
    q: str
    lagrangian: str
    start: tuple[float, ...]
    step: float
    span: float
    angles: str = ""
    forces: Mapping[str, str] = field(default_factory=dict)
    inputs: Mapping[str, str] = field(default_factory=dict)
    offered: tuple[str, ...] = ()

    @property
    def times(self) -> np.ndarray:
        return self.step * np.arange(round(self.span / self.step) + 1)

    @cached_property
    def equations(self) -> Callable:
        """The function from (t, state) to the rates."""
        t, q = sympy.Symbol("t"), sympy.Matrix([sympy.Symbol(name) for name in self.q])
        v = sympy.Matrix([sympy.Symbol(f"{name}_dot") for name in self.q])
        lagrangian = sympy.Matrix([self.lagrangian])
        momenta, pushes = lagrangian.jacobian(v).T, sympy.Matrix([self.forces.get(name, 0) for name in self.q])
        force = lagrangian.jacobian(q).T - momenta.jacobian(q) @ v + pushes.subs(dict(self.inputs))
        parts = sympy.lambdify([t, *q, *v], [momenta.jacobian(v).tolist(), list(force)], "math", cse=True)
        return lambda t, z: np.append(z[len(q) :], np.linalg.solve(*parts(t, *z)))

    @cached_property
    def states(self) -> np.ndarray:
        times = self.times
        return solve_ivp(self.equations, times[[0, -1]], self.start, "DOP853", times, rtol=1e-11, atol=1e-12).y.T

    def data(self, noise: float, seed: int, dropped: float = 0.0) -> gs.TrajectoryData:
        """Positions as an encoder gives them: angles are wrapped, and the `noise` is a share of each one's spread."""
        rng, positions = np.random.default_rng(seed), self.states[:, : len(self.q)]
        turning = np.array([name in self.angles for name in self.q])
        spread = np.where(turning, np.minimum(positions.std(axis=0), np.pi / np.sqrt(3)), positions.std(axis=0))
        readings = positions + noise * spread * rng.normal(size=positions.shape)
        readings[:, turning] = (readings[:, turning] + np.pi) % (2 * np.pi) - np.pi
        kept = rng.random(len(readings)) >= dropped
        times = self.times[kept]
        inputs = {name: sympy.lambdify("t", text)(times) for name, text in self.inputs.items()}
        names, angles = list(self.q), list(self.angles)
        return gs.TrajectoryData.from_series(
            readings[kept], times, names=names, angles=angles, second_order=True, inputs=inputs
        )

    def method(self) -> "gs.LagrangianSINDy":
        return gs.LagrangianSINDy(forces=gs.CustomBasis(self.offered) if self.offered else None)

    @cached_property
    def truth(self) -> dict[tuple[str, sympy.Expr], float]:
        return _coefficients({"L": self.lagrangian, **self.forces})

    def error(self, result: "gs.LagrangianSINDyResult") -> float:
        """The largest relative error of a coefficient, on the best common scale. inf unless the terms are the true."""
        found = _coefficients({"L": result.lagrangian, **{line.name: _sum(line) for line in result.sums[1:]}})
        if found.keys() != self.truth.keys():
            return np.inf
        ratios = np.array([found[key] / value for key, value in self.truth.items()])
        return float(np.abs(ratios / np.median(ratios) - 1).max())


def _sum(line) -> sympy.Expr:
    return sum(value * term for value, term in zip(line.coefficients, line.terms, strict=True))


def _coefficients(lines: Mapping) -> dict[tuple[str, sympy.Expr], float]:
    sums = {name: sympy.expand_mul(sympy.sympify(line)).as_coefficients_dict() for name, line in lines.items()}
    return {(name, term): float(value) for name, own in sums.items() for term, value in own.items()}


RIGS = [
    Rig(
        "Three masses on springs",
        "xyz",
        "x_dot**2/2 + y_dot**2 + 1.7*z_dot**2 - 3.5*x**2 + 3*x*y - 4*y**2 + 5*y*z - 3.5*z**2",
        (1, -0.5, 0.3, 0, 0.8, -0.6),
        0.02,
        40,
    ),
    Rig(
        "Driven cart and pole",
        "xa",
        "0.65*x_dot**2 + 0.18*x_dot*a_dot*cos(a) + 0.054*a_dot**2 + 1.766*cos(a)",
        (0, 1.2, -0.5, 0),
        0.01,
        20,
        "a",
        {"x": "u"},
        {"u": "3*cos(1.9*t) + 2*cos(4.3*t)"},
        ("u", "x_dot", "a_dot"),
    ),
    Rig(
        "Elastic pendulum",
        "ra",
        "r_dot**2/2 + r**2*a_dot**2/2 + 9.81*r*cos(a) - 15*r**2 + 30*r",
        (1.4, 1.0, 0, 0),
        0.01,
        20,
        "a",
    ),
    Rig(
        "Spherical pendulum",
        "ab",
        "a_dot**2/2 + b_dot**2/4 - b_dot**2*cos(2*a)/4 + 9.81*cos(a)",
        (1.4, 0, 0, 1.5),
        0.01,
        20,
        "ab",
    ),
    Rig(
        "Two-link arm with torques",
        "ab",
        "0.9*a_dot**2 + 0.4*a_dot**2*cos(b) + 0.3*a_dot*b_dot + 0.4*a_dot*b_dot*cos(b) + 0.15*b_dot**2"
        "+ 14*cos(a) + 4*cos(a + b)",
        (0.8, -0.5, 0, 0),
        0.01,
        20,
        "ab",
        {"a": "u - 0.5*a_dot", "b": "w - 0.2*b_dot"},
        {"u": "5*sin(1.3*t) + 3*cos(3.1*t)", "w": "2*sin(2.2*t) + cos(5.3*t)"},
        ("u", "w", "a_dot", "b_dot"),
    ),
    Rig(
        "Charge in a magnetic field",
        "xy",
        "x_dot**2/2 + y_dot**2/2 + 1.5*x*y_dot - 0.5*x**2 - 1.2*y**2",
        (1, 0, 0.3, 1),
        0.02,
        40,
    ),
    Rig(
        "Double pendulum",
        "ab",
        "a_dot**2 + 0.5*b_dot**2 + a_dot*b_dot*cos(a - b) + 19.62*cos(a) + 9.81*cos(b)",
        (2.0, 2.5, 0, 0),
        0.01,
        20,
        "ab",
    ),
    Rig(
        "Triple pendulum",
        "abc",
        "1.5*a_dot**2 + b_dot**2 + 0.5*c_dot**2 + 2*a_dot*b_dot*cos(a - b) + a_dot*c_dot*cos(a - c)"
        "+ b_dot*c_dot*cos(b - c) + 29.43*cos(a) + 19.62*cos(b) + 9.81*cos(c)",
        (1.5, 1.8, 1.0, 0, 0, 0),
        0.01,
        20,
        "abc",
    ),
]


def study(rigs: list[Rig], noise: float, seeds: range, dropped: float = 0.0) -> Iterator[list[str]]:
    for rig in rigs:
        errors, warned, seconds = [], [], []
        for seed in seeds:
            data, began = rig.data(noise, seed, dropped), time.process_time()
            with warnings.catch_warnings(action="ignore", category=gs.IdentificationWarning):
                result = gs.identify(data, rig.method())
            seconds.append(time.process_time() - began)
            errors.append(rig.error(result))
            warned.append(bool(result.diagnostics.warnings))
        exact = np.isfinite(errors)
        counts = (exact.sum(), (exact & warned).sum(), (~exact & warned).sum())
        worst = f"{100 * np.median(errors):.2g}%"
        yield [
            rig.title,
            f"{len(rig.truth)} of {len(result.terms)}",
            *map(str, counts),
            worst,
            f"{np.median(seconds):.1f}",
        ]


def poisson_rows(seeds: range) -> Iterator[list[str]]:
    """At 1% noise. The last column is the drift of a quadratic Casimir over a million steps."""
    cross, times = [[0, "-z", "y"], ["z", 0, "-x"], ["-y", "x", 0]], np.linspace(0, 30, 1500)
    logs = gs.CompoundBasis(polyorder=3) + gs.LogarithmicBasis()
    cases = [
        ("Rigid body", lambda t, m: np.cross(m, m / [2, 1, 2 / 3]), [0.6, 1, 0.9], gs.hamiltonian_basis(3), cross, 2),
        ("Lotka–Volterra", lambda t, z: z * [1.5 - z[1], z[0] / 2 - 2], [1, 1], logs, [[0, "-x*y"], ["x*y", 0]], 4),
    ]
    for title, rates, start, basis, poisson, count in cases:
        states = solve_ivp(rates, (0, 30), start, "DOP853", times, rtol=1e-11, atol=1e-12).y.T
        elsewhere, errors = np.random.default_rng(0).uniform(0.5, 3, (50, len(start))), []
        truth = np.array([rates(0, state) for state in elsewhere])
        for seed in seeds:
            noisy = states + 0.01 * states.std(axis=0) * np.random.default_rng(seed).normal(size=states.shape)
            data = gs.TrajectoryData.from_series(noisy, times, names=list("xyz"[: len(start)]))
            result = gs.identify(data, gs.HamiltonianSINDy(basis, poisson=poisson))
            error = np.linalg.norm(result.predict(elsewhere) - truth) / np.linalg.norm(truth)
            errors.append(error if result.nterms == count and error < 0.01 else np.inf)
        drift = ""
        if poisson is cross:
            solution = gs.integrate(gs.ODEProblem(result, (0, 1e5), 0.1, start), gs.Gauss(2), save_every=100)
            drift = f"{np.abs(gs.compute_invariant_error(solution, 'x**2 + y**2 + z**2')[1]).max():.0e}"
        yield [title, str(np.isfinite(errors).sum()), f"{100 * np.median(errors):.2g}%", drift]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--dropped", type=float, default=0.0, help="the share of the frames that is left out")
    options = parser.parse_args()
    seeds = range(200, 200 + options.seeds)
    exact = f"Exact of {len(seeds)}"
    header = ["System", "Terms", exact, "Right, warned", "Wrong, warned", "Worst coefficient", "CPU seconds"]
    print_table("Positions at 1% noise", header, study(RIGS, 0.01, seeds, options.dropped))
    print_table("Poisson systems", ["System", exact, "Error of the field", "Casimir's drift"], poisson_rows(seeds))


if __name__ == "__main__":
    main()
