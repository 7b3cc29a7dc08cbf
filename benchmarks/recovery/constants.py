"""How often a sparse fit finds the constants inside its terms, from no guess or from one up to five times off.

A fit counts as the best one if it has exactly the true terms, and every number within four standard errors of the
truth. Each row is ten seeds at each noise level. ``--quick`` takes two.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

import geomsindy as gs
from benchmarks.recovery.cases import noisy
from benchmarks.speed.timing import print_table

LEVELS = (0.01, 0.03, 0.05)


class Study(NamedTuple):
    """A system with the true `constants`, and the true coefficients by (equation, term as text)."""

    title: str
    names: tuple[str, ...]
    field: Callable
    starts: list[list[float]]
    times: np.ndarray
    basis: gs.AbstractBasis
    constants: dict[str, float]
    coefficients: list[float]
    low: float | None = None
    drive: Callable | None = None

    def runs(self) -> list[np.ndarray]:
        ends = (0, self.times[-1])
        return [solve_ivp(self.field, ends, x, "DOP853", self.times, rtol=1e-10, atol=1e-12).y.T for x in self.starts]


def _pulses(t):
    return np.sin(0.9 * t) + np.tanh(4 * np.sin(0.37 * t + 1)) + 0.5 * np.cos(2.3 * t)


STUDIES = (
    Study(
        "Michaelis–Menten",
        ("x",),
        lambda t, z: 0.6 - 1.5 * z / (0.3 + z),
        [[0.02], [0.7], [2.5]],
        np.linspace(0, 4, 150),
        gs.CompoundBasis(polyorder=3) + gs.CustomBasis(["x/(K + x)"]),
        {"K": 0.3},
        [0.6, -1.5],
        low=0.0,
    ),
    Study(
        "Driven Duffing",
        ("x", "v"),
        lambda t, z: [z[1], -0.3 * z[1] - z[0] - 0.5 * z[0] ** 3 + 0.8 * np.sin(1.7 * t + 0.6)],
        [[1.5, 0.0]],
        np.linspace(0, 40, 800),
        gs.CompoundBasis(polyorder=3) + gs.CustomBasis(["sin(w*t + phase)"]),
        {"w": 1.7, "phase": 0.6},
        [1.0, -1.0, -0.3, -0.5, 0.8],
    ),
    Study(
        "Delayed input",
        ("x",),
        lambda t, z: -0.7 * z + 1.2 * _pulses(max(t - 1.3, 0.0)),
        [[0.5]],
        np.linspace(0, 40, 600),
        gs.CompoundBasis(polyorder=3) + gs.CustomBasis(["u(t - tau)"]),
        {"tau": 1.3},
        [-0.7, 1.2],
        low=0.0,
        drive=_pulses,
    ),
)


def deviations(study: Study, runs: list[np.ndarray], level: float, seed: int, guessed: bool, rates: bool) -> np.ndarray:
    """Each fitted number's distance from the truth in standard errors; infinite if the terms are wrong."""
    rng, times = np.random.default_rng([seed, round(1000 * level)]), np.tile(study.times, len(runs))
    guesses = {name: value * 5 ** rng.uniform(-1, 1) if guessed else None for name, value in study.constants.items()}
    method = gs.SINDy(study.basis, unknowns={name: gs.Unknown(guess, low=study.low) for name, guess in guesses.items()})
    x = np.vstack(runs)
    if rates:
        xdot = noisy(np.array([study.field(t, z) for t, z in zip(times, x, strict=True)]), level, rng)
        data = gs.TrainingData(x, xdot, axis=0, names=study.names, inputs={"t": times})
    else:
        inputs = study.drive and {"u": [study.drive(study.times)] * len(runs)}
        readings = np.split(noisy(x, level, rng), len(runs))
        data = gs.TrajectoryData.from_series(readings, study.times, axis=0, names=study.names, inputs=inputs)
    with warnings.catch_warnings(action="ignore", category=gs.IdentificationWarning):
        result = gs.identify(data, method, verbose=False)
    chosen = result.coefficients.T != 0
    if chosen.sum() != len(study.coefficients):
        return np.array([np.inf])
    found = np.append(result.coefficients.T[chosen], list(result.constants.values()))
    errors = np.append(result.standard_errors.T[chosen], list(result.constant_errors.values()))
    if "phase" in study.constants:
        # A wave is the same with its frequency and phase negated, or half a turn on, and its amplitude negated.
        found[-3:] *= np.sign(found[-2])
        found[-1] = (found[-1] + np.pi * (found[-3] < 0) + np.pi) % (2 * np.pi) - np.pi
        found[-3] = abs(found[-3])
    return np.abs(found - [*study.coefficients, *study.constants.values()]) / errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    seeds, rows = range(2 if parser.parse_args().quick else 10), []
    for study in STUDIES:
        runs = study.runs()
        for rates, guessed in [(r, g) for r in (False, True)[: 1 if study.drive else 2] for g in (False, True)]:
            begun = time.process_time()
            table = [[deviations(study, runs, level, seed, guessed, rates) for seed in seeds] for level in LEVELS]
            seconds = (time.process_time() - begun) / (len(LEVELS) * len(seeds))
            best = [[own for own in row if own.max() < 4] for row in table]
            covered = np.mean([miss < 1.96 for row in table for own in row for miss in own if np.isfinite(miss)])
            kinds = ["rates" if rates else "trajectory", "up to 5× off" if guessed else "none"]
            counts = [f"{len(row)}/{len(seeds)}" for row in best]
            rows.append([study.title, *kinds, *counts, f"{covered:.0%}", f"{seconds:.2f} s"])
    header = ["System", "Data", "Guess", *(f"{level:.0%}" for level in LEVELS), "Covered", "Processor time"]
    print_table("Fits that reach the best one, by noise", header, rows)


if __name__ == "__main__":
    main()
