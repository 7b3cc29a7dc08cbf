"""Time and memory of large fits. Each runs in a process of its own, so that its first call compiles."""

import tempfile
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import geomsindy as gs
from benchmarks.recovery.cases import noisy
from benchmarks.speed.timing import format_time, print_table, timed

Problem = tuple[gs.IdentificationProblem, gs.SparsificationMethod, gs.Model]


def memory_mapped(count: int) -> Problem:
    """Lorenz derivatives with 1% noise, in a file."""
    system, rng = gs.systems.lorenz(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        stored = np.lib.format.open_memmap(Path(folder) / "lorenz.npy", "w+", np.float64, (count, 6))
    for block in np.split(stored, count // 50_000):
        block[:, :3] = system.simulate(rng.uniform(1, 5, 3), 0.01 * np.arange(len(block)), rtol=1e-6)
        block[:, 3:] = noisy(system.predict(block[:, :3]), 0.01, rng)
    return gs.TrainingData(stored[:, :3], stored[:, 3:], axis=0), gs.SINDy(gs.CompoundBasis(polyorder=5)), system


def lorenz96(dimension: int, count: int) -> Problem:
    system, rng = gs.systems.lorenz96(dimension), np.random.default_rng(0)
    states = system.simulate(rng.uniform(1, 5, dimension), 0.05 * np.arange(count), rtol=1e-6)
    data = gs.TrainingData(states, noisy(system.predict(states), 0.01, rng), axis=0)
    return data, gs.SINDy(gs.CompoundBasis(polyorder=2)), system


def _series(system: gs.Model, start: np.ndarray, step: float, count: int, noise: float) -> gs.TrajectoryData:
    times = step * np.arange(count)
    return gs.TrajectoryData.from_series(noisy(system.simulate(start, times), noise, np.random.default_rng(1)), times)


def lorenz_series(count: int) -> Problem:
    system = gs.systems.lorenz()
    return _series(system, np.array([-8.0, 8, 27]), 0.005, count, 0.01), gs.SINDy(gs.CompoundBasis(polyorder=3)), system


def lorenz96_series(dimension: int) -> Problem:
    system, start = gs.systems.lorenz96(dimension), np.random.default_rng(0).uniform(-2, 6, dimension)
    return _series(system, start, 0.01, 8000, 0.01), gs.SINDy(gs.CompoundBasis(polyorder=2)), system


def toda(particles: int) -> Problem:
    system, start = gs.systems.toda(particles), 0.5 * np.random.default_rng(0).standard_normal(2 * particles)
    ring = gs.Differences(range(particles), consecutive=True, periodic=True)
    basis = gs.PowerBasis(powers=(2,)) + gs.ExponentialBasis(ring, rates=(-1.0, 1.0))
    return _series(system, start, 0.05, 1000, 0.01), gs.HamiltonianSINDy(basis), system


def bodies(count: int) -> Problem:
    """A star with planets of a thousandth of its mass, on nearly circular inclined orbits, without noise."""
    rng = np.random.default_rng(0)
    masses = np.append(1.0, 1e-3 * rng.uniform(0.5, 1.5, count - 1))
    radii, phases = 1.35 ** np.arange(count - 1), rng.uniform(0, 2 * np.pi, count - 1)
    tilts = 0.1 * rng.standard_normal((2, count - 1))
    q = radii * np.array([np.cos(phases), np.sin(phases), tilts[0]])
    p = masses[1:] / np.sqrt(radii) * np.array([-np.sin(phases), np.cos(phases), tilts[1]])
    start = np.concatenate([np.zeros(3), q.T.ravel(), -p.sum(axis=1), p.T.ravel()])
    system, (positions, momenta) = gs.systems.nbody(masses), np.arange(6 * count).reshape(2, count, 3).tolist()
    basis = gs.PowerBasis(gs.Norms(momenta)) + gs.RationalBasis(gs.Distances(positions), powers=(1, 2, 3))
    return _series(system, start, 0.1, 2000, 0.0), gs.HamiltonianSINDy(basis), system


def measure(title: str, build: Callable[..., Problem], true_terms: int, *sizes: int) -> list[str]:
    data, method, system = build(*sizes)
    first, result = timed(lambda: gs.identify(data, method, verbose=False))
    warm = timed(lambda: gs.identify(data, method, verbose=False))[0]
    tracemalloc.start()
    gs.identify(data, method, verbose=False)
    memory = tracemalloc.get_traced_memory()[1]
    states = data.x.T if isinstance(data, gs.TrainingData) else data.states
    truth = system.predict(states[:500])
    error = np.linalg.norm(result.predict(states[:500]) - truth) / np.linalg.norm(truth)
    counts = [
        f"{len(states):,}",
        str(data.dimension),
        f"{result.coefficients.size:,}",
        f"{result.nterms} of {true_terms}",
    ]
    return [title, *counts, f"{error:.0e}", format_time(first), format_time(warm), f"{memory / 1e6:.0f} MB"]


FITS = [
    *(("Lorenz derivatives, memory-mapped", memory_mapped, 7, 10**power) for power in (5, 6, 7)),
    *(("Lorenz-96 derivatives", lorenz96, 4 * dimension, dimension, 20_000) for dimension in (10, 20, 40)),
    ("Lorenz-96 derivatives", lorenz96, 160, 40, 200_000),
    *(("Lorenz trajectory", lorenz_series, 7, 10**power) for power in (4, 5, 6)),
    *(("Lorenz-96 trajectory", lorenz96_series, 4 * dimension, dimension) for dimension in (10, 20, 40)),
    *(("Toda trajectory", toda, 2 * particles, particles) for particles in (8, 16, 32, 64)),
    *(("Bodies in 3D, trajectory", bodies, count * (count + 1) // 2, count) for count in (3, 5, 10)),
]


def run() -> None:
    header = ["Data", "Samples", "Dimension", "Candidates", "Found", "Field error", "First call", "Warm", "Memory"]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print_table("Scale", header, (pool.submit(measure, *fit).result() for fit in FITS))


if __name__ == "__main__":
    run()
