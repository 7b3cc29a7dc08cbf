"""Fits beside PySINDy, through the calls that users make: data object, method and `identify`."""

import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pysindy

import geomsindy as gs
from benchmarks.recovery.cases import LORENZ, judge, noisy
from benchmarks.speed.timing import best_time, first_and_warm, format_ratio, format_time, print_table, timed

THRESHOLD = 0.1
# (system, variables, degree, samples)
SIZES = [
    ("Lorenz", 3, 2, 1_000),
    ("Lorenz", 3, 5, 1_000),
    ("Lorenz-96", 6, 3, 1_000),
    ("Lorenz-96", 10, 3, 1_000),
    ("Lorenz", 3, 5, 50_000),
    ("Lorenz-96", 10, 2, 50_000),
    ("Lorenz-96", 10, 3, 50_000),
    ("Lorenz", 3, 5, 1_000_000),
    ("Lorenz-96", 7, 3, 300_000),
    ("Lorenz-96", 10, 3, 300_000),
]


def snapshots(title: str, dimension: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(n, d) states along one trajectory, and their derivatives with 1% noise."""
    system = gs.systems.lorenz() if title == "Lorenz" else gs.systems.lorenz96(dimension)
    rng = np.random.default_rng(0)
    states = system.simulate(rng.uniform(1, 5, dimension), 0.02 * np.arange(count + 100), rtol=1e-8)[100:]
    return states, noisy(system.predict(states), 0.01, rng)


def derivative_row(title: str, dimension: int, degree: int, count: int) -> list[str]:
    x, xdot = snapshots(title, dimension, count)

    def ours(threshold: float | None) -> np.ndarray:
        method = gs.SINDy(gs.CompoundBasis(polyorder=degree), threshold=threshold)
        return gs.identify(gs.TrainingData(x, xdot, axis=0), method).coefficients

    def theirs() -> np.ndarray:
        # Without the ridge and the final refit, PySINDy runs the same algorithm and does the least work.
        optimizer = pysindy.STLSQ(threshold=THRESHOLD, alpha=0.0, unbias=False)
        return pysindy.SINDy(optimizer, pysindy.PolynomialLibrary(degree)).fit(x, t=0.02, x_dot=xdot).coefficients().T

    first, warm, found = first_and_warm(lambda: ours(THRESHOLD))
    peer, expected = timed(theirs)
    peer = min(peer, best_time(theirs)) if peer < 5 else peer
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    automatic = best_time(lambda: ours(None))
    times = [format_time(peer), format_time(first), format_time(warm), format_ratio(peer, warm)]
    return [title, f"{count:,}", str(len(found)), *times, format_time(automatic), format_ratio(peer, automatic)]


def trajectory_rows() -> Iterator[list[str]]:
    times = LORENZ.times[:2000]
    states = noisy(LORENZ.solution()(times), 0.05, np.random.default_rng(1))
    for degree in (2, 3, 5):

        def ours(degree: int = degree) -> gs.SINDyResult:
            data = gs.TrajectoryData.from_series(states, times, names=LORENZ.names)
            return gs.identify(data, gs.SINDy(gs.CompoundBasis(polyorder=degree)))

        def theirs(degree: int = degree) -> np.ndarray:
            library = pysindy.WeakPDELibrary(
                function_library=pysindy.PolynomialLibrary(degree), spatiotemporal_grid=times, K=100
            )
            optimizer = pysindy.EnsembleOptimizer(pysindy.STLSQ(threshold=0.5), bagging=True, n_models=20)
            return pysindy.SINDy(optimizer, library).fit(states, t=times).coefficients().T

        first, warm, result = first_and_warm(ours)
        _, peer, coefficients = first_and_warm(theirs)
        truth = LORENZ.true_coefficients(result.terms, result.names)
        verdicts = [judge(found, truth) for found in (coefficients, result.coefficients)]
        assert verdicts[1].exact
        peers, own = (f"{verdict.error:.1e}{'' if verdict.exact else ', wrong terms'}" for verdict in verdicts)
        yield [
            str(len(truth)),
            format_time(peer),
            peers,
            format_time(first),
            format_time(warm),
            own,
            format_ratio(peer, warm),
        ]


def start_up_rows() -> Iterator[list[str]]:
    scattered = "x = rng.standard_normal((500, 2)); v = x @ [[0, -1], [1, 0]]; "
    series = (
        "t = 0.02 * np.arange(2000); x = np.exp(-0.1 * t)[:, None] * np.column_stack([np.cos(t), np.sin(t)]); "
        "x += 0.01 * rng.standard_normal(x.shape); "
    )
    weak = (
        "ps.EnsembleOptimizer(ps.STLSQ(threshold=0.05), bagging=True, n_models=20), "
        "ps.WeakPDELibrary(function_library=ps.PolynomialLibrary(3), spatiotemporal_grid=t, K=100)"
    )
    fits = {
        "Derivatives": (
            scattered,
            "ps.SINDy(feature_library=ps.PolynomialLibrary(3)).fit(x, t=1, x_dot=v)",
            "gs.TrainingData(x, v, axis=0)",
        ),
        "Trajectory": (series, f"ps.SINDy({weak}).fit(x, t=t)", "gs.TrajectoryData.from_series(x, t, axis=0)"),
    }
    for title, (arrays, their_fit, our_data) in fits.items():
        programs = [
            f"import pysindy as ps; {their_fit}.print()",
            f"import geomsindy as gs; print(gs.identify({our_data}, gs.SINDy(gs.CompoundBasis(polyorder=3))))",
        ]
        begin = "import numpy as np; rng = np.random.default_rng(0); " + arrays
        peer, ours = (
            best_time(partial(subprocess.run, [sys.executable, "-c", begin + p], check=True, capture_output=True), 6.0)
            for p in programs
        )
        yield [title, format_time(peer), format_time(ours), format_ratio(peer, ours)]


def run() -> None:
    with warnings.catch_warnings(action="ignore"):
        header = ["System", "Samples", "Terms", "PySINDy", "First call", "Warm", "Gain", "Automatic", "Gain"]
        print_table("Derivative fits", header, (derivative_row(*size) for size in SIZES))
        header = ["Terms", "PySINDy", "Its error", "First call", "Warm", "Error", "Gain"]
        print_table("Trajectory fits", header, trajectory_rows())
    print_table("New process to first fit", ["Data", "PySINDy", "geomsindy", "Gain"], start_up_rows())


if __name__ == "__main__":
    run()
