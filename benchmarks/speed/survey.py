"""The slowest small fits: 2,000 samples and up to 400 candidates, whether the library suits the data or not."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import comb

import numpy as np

import geomsindy as gs
from benchmarks.recovery.cases import OTHERS, SIX, Case, noisy
from benchmarks.speed.timing import format_time, print_table, timed

SAMPLES, MOST_CANDIDATES = 2000, 400
Fit = tuple[gs.TrajectoryData, gs.SparsificationMethod]

# No rule of the fit was tuned on these.
HELD_OUT = (
    Case(
        "Chen",
        ("x", "y", "z"),
        ("35*y - 35*x", "28*y - 7*x - x*z", "x*y - 3*z"),
        (-3, 2, 20),
        0.003,
        6,
        gs.CompoundBasis(polyorder=2),
    ),
    Case(
        "Halvorsen",
        ("x", "y", "z"),
        tuple(f"-7*{a}/5 - 4*{b} - 4*{c} - {b}**2" for a, b, c in ("xyz", "yzx", "zxy")),
        (-5, 0, 0),
        0.01,
        20,
        gs.CompoundBasis(polyorder=2),
    ),
    Case(
        "Selkov",
        ("x", "y"),
        ("x**2*y + y/10 - x", "3/5 - y/10 - x**2*y"),
        (1, 1),
        0.04,
        80,
        gs.CompoundBasis(polyorder=3),
    ),
    Case(
        "Sprott B",
        ("x", "y", "z"),
        ("y*z", "x - y", "1 - x*y"),
        (0.5, 0.1, 0.2),
        0.04,
        80,
        gs.CompoundBasis(polyorder=2),
    ),
    Case(
        "Coupled Duffing",
        ("x", "y", "u", "v"),
        "(u**2 + v**2)/2 + x**4/4 + y**4/4 + x**2/2 + y**2/2 - x*y/3",
        (1.5, -0.5, 0.3, 0.8),
        0.05,
        100,
        gs.hamiltonian_basis(4),
    ),
)


def largest_library(case: Case) -> Case:
    """The case with as many polynomials as the limit allows, up to degree 9."""
    dimension = len(case.names)
    copies = 1 if case.hamiltonian else dimension
    degree = max(n for n in range(10) if copies * comb(n + dimension, n) <= MOST_CANDIDATES)
    return replace(case, basis=gs.hamiltonian_basis(degree) if case.hamiltonian else gs.CompoundBasis(polyorder=degree))


def sampled(case: Case, noise: float, stride: float = 1.0, jitter: float = 0.0, columns: slice = slice(None)) -> Fit:
    rng = np.random.default_rng(0)
    times = stride * case.step * np.arange(SAMPLES)
    system = gs.ODESystem(dict(zip(case.names, case.equations, strict=True)))
    states = noisy(system.simulate(case.start, times, rtol=1e-12), noise, rng)[:, columns]
    times[1:] += jitter * case.step * rng.standard_normal(SAMPLES - 1)
    method = case.method() if states.shape[1] == len(case.names) else gs.SINDy(gs.CompoundBasis(polyorder=5))
    return gs.TrajectoryData.from_series(states, times), method


def unrelated(case: Case, summed: bool) -> Fit:
    values = np.random.default_rng(len(case.title)).standard_normal((SAMPLES, len(case.names)))
    data = gs.TrajectoryData.from_series(values.cumsum(axis=0) if summed else values, case.step * np.arange(SAMPLES))
    return data, largest_library(case).method()


KINDS: dict[str, Callable[[Case], Fit]] = {
    "Right library, 1% noise": lambda case: sampled(case, 0.01),
    "Time stamps with a tiny jitter": lambda case: sampled(case, 0.01, jitter=1e-6),
    "Largest library, exact": lambda case: sampled(largest_library(case), 0.0),
    "Largest library, 20% noise": lambda case: sampled(largest_library(case), 0.2),
    "Largest library, 20 times the step, exact": lambda case: sampled(largest_library(case), 0.0, 20),
    "Largest library, 50 times the step, 1% noise": lambda case: sampled(largest_library(case), 0.01, 50),
    "Only sines and cosines, exact": lambda case: sampled(replace(case, basis=gs.TrigonometricBasis(4)), 0.0),
    "Only linear terms, 1% noise": lambda case: sampled(
        replace(case, basis=gs.PolynomialBasis(1 + case.hamiltonian)), 0.01
    ),
    "Only two of the states, 1% noise": lambda case: sampled(case, 0.01, columns=slice(min(len(case.names) - 1, 2))),
    "A random walk": lambda case: unrelated(case, True),
    "White noise": lambda case: unrelated(case, False),
}


def fit_time(data: gs.TrajectoryData, method: gs.SparsificationMethod) -> float:
    """The time to a result, with the compilation of the library."""

    def fit() -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gs.IdentificationWarning)
            gs.identify(data, method, verbose=False)

    return timed(fit)[0]


def rows(cases: tuple[Case, ...]) -> Iterator[list[str]]:
    for kind, build in KINDS.items():
        times = np.array([fit_time(*build(case)) for case in cases])
        slowest = f"{format_time(times.max())} ({cases[times.argmax()].title})"
        yield [kind, format_time(float(np.median(times))), slowest, f"{(times > 3).sum()} of {len(cases)}"]


def run() -> None:
    header = ["Data and library", "Median", "Slowest", "Over 3 s"]
    print_table("Small fits to trajectories", header, rows((*SIX, *OTHERS)))
    print_table("Small fits to trajectories, held out", header, rows(HELD_OUT))


if __name__ == "__main__":
    run()
