"""Faults of the recording, on several systems and at several sizes. Run ``python -m benchmarks.recovery.recording``.

A fit passes if it has the true terms, each within 5%, or if a warning names the fault.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy
from scipy.integrate import solve_ivp
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

import geomsindy as gs
from benchmarks.recovery.cases import DUFFING, HENON_HEILES, LORENZ, OTHERS, PENDULUM, VAN_DER_POL, Case, judge, noisy

_CUBIC = gs.CompoundBasis(polyorder=3)
_DRIVEN = _CUBIC + gs.CustomBasis(["u"])
RESONATOR = Case("Resonator", ("x", "v"), ("v", "-100*x - v - 50*x**3 + 30*u"), (0, 0), 0.01, 20, _DRIVEN)
TANK = Case("Tank", ("x",), ("-2*x - x**3 + 6*u",), (0,), 0.02, 20, _DRIVEN)
DAMPED = Case("Damped Duffing", ("x", "y"), ("y", "-x - y/10 - x**3"), (2, 0), 0.04, 30, _CUBIC)
ROESSLER, LOTKA_VOLTERRA, CUBIC_OSCILLATOR, BRUSSELATOR, FITZHUGH_NAGUMO, *_ = OTHERS
# The first systems were used while the method was developed, and the others were not.
SEEN = (VAN_DER_POL, LORENZ, DUFFING, DAMPED, LOTKA_VOLTERRA, RESONATOR, TANK)
UNSEEN = (
    ROESSLER,
    CUBIC_OSCILLATOR,
    BRUSSELATOR,
    FITZHUGH_NAGUMO,
    PENDULUM,
    HENON_HEILES,
    Case("Driven Van der Pol", ("x", "y"), ("y", "6*y - 36*x - 6*x**2*y + 40*u"), (1, 0), 0.01, 20, _DRIVEN),
    Case("Two tanks", ("x", "y"), ("-3*x + 9*u", "4*x - 2*y - 2*y**3"), (0, 0), 0.02, 25, _DRIVEN),
)
_FREQUENCIES, _PHASES = np.linspace(0.2, 3, 30), np.random.default_rng(0).uniform(0, 2 * np.pi, 30)
# The records begin this many steps after the motion does, so that a late column has something to show.
_LEAD = 12


def drive(t):
    return np.sin(2 * np.pi * np.multiply.outer(t, _FREQUENCIES) + _PHASES).sum(axis=-1) / 4


def is_driven(case: Case) -> bool:
    return any(side.has(sympy.Symbol("u")) for side in case.equations) and "u" not in case.names


@cache
def motion(case: Case, speed: float = 1.0) -> Callable:
    """The exact states as a function of time, with every rate times `speed`."""
    field = sympy.lambdify([*case.symbols, sympy.Dummy() if "u" in case.names else "u"], case.equations, "math")
    ends = (-_LEAD * case.step, case.span + _LEAD * case.step)
    rates = lambda t, z: speed * np.array(field(*z, drive(t)))  # noqa: E731
    solution = solve_ivp(rates, ends, case.start, "DOP853", dense_output=True, rtol=1e-11, atol=1e-12).sol
    return lambda times: solution(times).T


class Trial(NamedTuple):
    """A `case` to be measured with `noise`, and the generator that draws it and the column to spoil."""

    case: Case
    noise: float
    rng: np.random.Generator

    def states(self, shift: float = 0.0, speed: float = 1.0) -> np.ndarray:
        return noisy(motion(self.case, speed)(self.case.times + shift * self.case.step), self.noise, self.rng)

    def column(self) -> int:
        return self.rng.integers(len(self.case.names))

    def series(self, states, u=None) -> gs.TrajectoryData:
        times, several = self.case.times, isinstance(states, list)
        u = drive(times) if u is None else u
        inputs = {"u": [u] * len(states) if several else u} if is_driven(self.case) else None
        return gs.TrajectoryData.from_series(states, times, names=self.case.names, inputs=inputs, axis=0)


def healthy(trial, runs):
    return trial.series([trial.states() for _ in range(runs)])


def late_column(trial, samples):
    states, column = trial.states(), trial.column()
    states[:, column] = trial.states(-samples)[:, column]
    return trial.series(states)


def filled_forward(trial, every):
    states, column = trial.states(), trial.column()
    fresh = np.diff(np.arange(len(states)) // every, prepend=-1) > 0
    states[:, column] = states[fresh, column][np.cumsum(fresh) - 1]
    return trial.series(states)


def input_clock(trial, samples):
    return trial.series(trial.states(), drive(trial.case.times + samples * trial.case.step))


def input_filled(trial, every):
    return trial.series(trial.states(), drive(trial.case.times[np.arange(len(trial.case.times)) // every * every]))


def offset(trial, share):
    states, column = trial.states(), trial.column()
    states[:, column] += share * states[:, column].std()
    return trial.series(states)


def sentinels(trial, value):
    states, first = trial.states(), trial.rng.integers(len(trial.case.times) - 60)
    states[first : first + trial.rng.integers(8, 60), trial.column()] = value
    return trial.series(states)


def stuck(trial, samples):
    states, column, first = trial.states(), trial.column(), trial.rng.integers(len(trial.case.times) - samples - 1)
    states[first : first + samples, column] = states[first, column]
    return trial.series(states)


def smoothed(trial, width):
    return trial.series(uniform_filter1d(trial.states(), width, axis=0, mode="nearest"))


def filtered(trial, width):
    return trial.series(gaussian_filter1d(trial.states(), width, axis=0, mode="nearest"))


def odd_run(trial, speed):
    return trial.series([trial.states(), trial.states(speed=speed), trial.states()])


# Each fault's sizes, and what a warning that names it says.
FAULTS = {
    healthy: ((1, 2), ()),
    late_column: ((0.4, 1, 3, 8), ("was logged", "another clock")),
    filled_forward: ((1.5, 4, 10), ("filled forward",)),
    input_clock: ((-2, 0.5, 2, 8), ("another clock",)),
    input_filled: ((2, 5), ("filled forward",)),
    offset: ((0.03, 0.2, -0.7), ("offset of",)),
    sentinels: ((-999, 0, 1e30), ("sentinel", "was stuck")),
    stuck: ((10, 50), ("was stuck",)),
    smoothed: ((5, 11, 21), ("smoothed",)),
    filtered: ((1.5, 4), ("smoothed",)),
    odd_run: ((1.03, 1.5), ("run 1 ",)),
}


class Outcome(NamedTuple):
    right: bool
    named: bool
    warned: bool


def outcome(fault: Callable, size: float, trial: Trial) -> tuple[Outcome, gs.SINDyResult]:
    with warnings.catch_warnings(action="ignore", category=gs.IdentificationWarning):
        result = gs.identify(fault(trial, size), trial.case.method(), verbose=False)
    verdict = judge(result.coefficients, trial.case.true_coefficients(result.terms, result.names))
    messages = " ".join(result.diagnostics.warnings)
    named = any(phrase in messages for phrase in FAULTS[fault][1])
    return Outcome(verdict.exact and verdict.worst < 0.05, named, bool(messages)), result


def applies(fault: Callable, case: Case) -> bool:
    return is_driven(case) or fault not in (input_clock, input_filled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", help="by default all")
    parser.add_argument("--unseen", action="store_true", help="the systems that were not used in development")
    parser.add_argument("--noise", type=float, nargs="+", default=[0.0, 0.01, 0.05])
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--verbose", action="store_true", help="list the fits that are not both right and named")
    options = parser.parse_args()
    print("| Fault | Fits | True terms | Cause named | One or both | Wrong in silence | Any warning | CPU for each |")
    print("|---" * 8 + "|")
    for fault, (sizes, _) in FAULTS.items():
        if options.faults and fault.__name__ not in options.faults:
            continue
        begun, found = time.process_time(), []
        for case in filter(lambda case: applies(fault, case), UNSEEN if options.unseen else SEEN):
            for size, noise, _ in product(sizes, options.noise, range(options.draws)):
                own, result = outcome(fault, size, Trial(case, noise, np.random.default_rng(len(found))))
                found.append(own)
                if options.verbose and not (own.right and (own.named or not own.warned)):
                    print(
                        f"  {case.title}, {size}, {noise}: {own}", *(text[:70] for text in result.diagnostics.warnings)
                    )
        right, named, warned = np.array(found).T
        counts = (part.sum() for part in (right, named, right | named, ~right & ~warned, warned))
        seconds = (time.process_time() - begun) / len(found)
        print(
            "|",
            " | ".join(map(str, [fault.__name__.replace("_", " "), len(found), *counts])),
            f"| {seconds:.2f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
