"""The two examples of Khan's thesis that SparseIdentification.jl quotes."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.integrate import solve_ivp

import geomsindy as gs
from benchmarks.recovery.cases import TODA, Case, noisy
from benchmarks.speed.timing import print_table

PENDULUMS = Case(
    "Two pendulums", ("a", "b", "u", "v"), "(u**2 + v**2)/2 + cos(a) + cos(b)", (), 0, 0, gs.hamiltonian_basis(3, 1)
)
# How to draw the states, and the thesis's best largest coefficient error at each noise level.
EXAMPLES = [
    (PENDULUMS, lambda rng: rng.uniform(-20, 20, (10_000, 4)), {0.025: 0.007, 0.1: 0.02}),
    (TODA, lambda rng: rng.standard_normal((2000, 8)), {0.025: 0.003, 0.1: 0.003}),
]


def largest_error(case: Case, data: gs.IdentificationProblem) -> tuple[bool, float]:
    with warnings.catch_warnings(action="ignore", category=gs.IdentificationWarning):
        result = gs.identify(data, case.method(), verbose=False)
    truth = case.true_coefficients(result.terms, result.names)
    return bool(((result.coefficients != 0) == (truth != 0)).all()), np.abs(result.coefficients - truth).max()


def derivative_rows() -> Iterator[list[str]]:
    for case, draw, published in EXAMPLES:
        for level, theirs in published.items():
            outcomes = []
            for rng in map(np.random.default_rng, range(10)):
                states = draw(rng)
                rates = noisy(np.array([case.field(0, state) for state in states]), level, rng)
                outcomes.append(largest_error(case, gs.TrainingData(states, rates, axis=0, names=case.names)))
            exact, errors = zip(*outcomes, strict=True)
            yield [
                case.title,
                f"{100 * level:g}%",
                str(sum(exact)),
                f"{np.median(errors):.1e}",
                f"{max(errors):.1e}",
                str(theirs),
            ]


def pair_rows() -> Iterator[list[str]]:
    for case, draw, _ in EXAMPLES:
        x, errors = draw(np.random.default_rng(0))[:500], []
        for step in (0.01, 0.1, 0.5):
            y = [solve_ivp(case.field, (0, step), state, "DOP853", rtol=1e-13, atol=1e-14).y[:, -1] for state in x]
            exact, error = largest_error(case, gs.TrajectoryData(list(x), y, step, names=case.names))
            errors.append(f"{error:.0e}{'' if exact else ', wrong terms'}")
        yield [case.title, *errors]


if __name__ == "__main__":
    print_table(
        "Noisy derivatives", ["System", "Noise", "Exact of 10", "Median", "Worst", "Thesis, best"], derivative_rows()
    )
    print_table("500 clean pairs", ["System", "Step 0.01", "Step 0.1", "Step 0.5"], pair_rows())
