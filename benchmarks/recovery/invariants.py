"""How often `Invariants` finds exactly what is conserved: ``python -m benchmarks.recovery.invariants``."""

import time
import warnings
from typing import NamedTuple

import numpy as np
import sympy

import geomsindy as gs

QUADRATIC, CUBIC = gs.CompoundBasis(polyorder=2), gs.CompoundBasis(polyorder=3)
CROSS = [[0, "-c", "b"], ["c", 0, "-a"], ["-b", "a", 0]]


class Case(NamedTuple):
    """Starts are drawn around `centre`. `truth` lists independent invariants, of which any found must be functions."""

    model: gs.Model
    centre: list
    width: float
    duration: float
    basis: gs.AbstractBasis
    truth: list


TODA = ["exp(q0 - q1)", "exp(q1 - q2)", "exp(q2 - q0)"]
CASES = {
    "Kepler": Case(
        gs.systems.kepler(),
        [1, 0, 0.2, 0.95],
        0.08,
        20,
        QUADRATIC + gs.RationalBasis(gs.Norms([[0, 1]]), (1, 2)),
        ["q0*p1 - q1*p0", "(p0**2 + p1**2)/2 - 1/sqrt(q0**2 + q1**2)"],
    ),
    "Rigid body": Case(
        gs.HamiltonianSystem("a**2/4 + b**2/2 + 3*c**2/4", ["a", "b", "c"], poisson=CROSS),
        [0, 0, 0],
        1,
        30,
        CUBIC,
        ["a**2 + b**2 + c**2", "a**2 + 2*b**2 + 3*c**2"],
    ),
    "Toda ring": Case(
        gs.systems.toda(3),
        [0] * 6,
        0.6,
        15,
        gs.CompoundBasis(*(gs.PolynomialBasis(k, [3, 4, 5]) for k in (1, 2, 3)))
        + gs.CustomBasis(TODA) * gs.CustomBasis(["1", "p0", "p1", "p2"]),
        [
            "p0 + p1 + p2",
            f"(p0**2 + p1**2 + p2**2)/2 + {' + '.join(TODA)}",
            "p0*p1*p2 - p2*{} - p0*{} - p1*{}".format(*TODA),
        ],
    ),
    "Lorenz": Case(gs.systems.lorenz(), [-8, 7, 27], 2, 8, CUBIC, []),
}


def noisy_runs(case, seed, noise=0.01, runs=8, samples=400):
    random, times = np.random.default_rng(seed), np.linspace(0, case.duration, samples)
    paths = case.model.simulate(case.centre + case.width * random.normal(size=(runs, len(case.centre))), times)
    paths += noise * paths.std(axis=(0, 1)) * random.normal(size=paths.shape)
    return gs.TrajectoryData.from_series(list(paths), times, names=case.model.names)


def misalignment(case, found, states):
    """The largest angle, in the median over `states`, between the spans of the true and the found gradients."""
    if len(found) != len(case.truth) or not found:
        return 0.0 if len(found) == len(case.truth) else np.inf
    symbols = sympy.symbols(case.model.names, real=True)

    def spans(expressions):
        gradients = sympy.lambdify(symbols, sympy.Matrix(expressions).jacobian(symbols).T)
        return np.linalg.qr(np.array([gradients(*state) for state in states], dtype=float))[0]

    truth = spans(gs.basis_functions(gs.CustomBasis(case.truth), symbols))
    cosines = np.linalg.svd(
        truth.transpose(0, 2, 1) @ spans(gs.basis_functions(gs.CustomBasis(found), symbols)), compute_uv=False
    )[:, -1]
    return float(np.median(np.arccos(cosines.clip(max=1))))


def row(name, case, noise, seeds=10, **sampling):
    right, warned, angles, sizes, spent = 0, 0, [], [], 0.0
    for seed in range(seeds):
        data, start = noisy_runs(case, seed, noise, **sampling), time.process_time()
        with warnings.catch_warnings(action="ignore"):
            result = gs.identify(data, gs.Invariants(case.basis))
        spent += time.process_time() - start
        angles.append(misalignment(case, result.invariants, data.states[::50]))
        right, warned = right + (angles[-1] < 0.05), warned + bool(result.diagnostics.warnings)
        sizes.append(result.nterms)
    cells = [name, f"{noise:.0%}", right, warned, f"{min(sizes)} to {max(sizes)}", f"{np.median(angles):.0e}"]
    return f"| {' | '.join(map(str, cells))} | {spent / seeds:.2f} s |"


if __name__ == "__main__":
    print("| System | Noise | Right of 10 | Warned | Terms | Angle | Time |\n|" + "---|" * 7)
    for name, case in CASES.items():
        for noise in (0, 0.01, 0.05):
            print(row(name, case, noise), flush=True)
