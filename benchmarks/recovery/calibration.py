"""Calibration from poor guesses, with hidden states. Run ``python -m benchmarks.recovery.calibration [first seed]``.

A fit has reached the best one if its constants are within half a standard error of those that SciPy's single shooting
reaches from the truth, or, for chaotic systems, which that cannot fit, within four standard errors of the truth.
"""

import math
import sys
import time
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy
from scipy.integrate import odeint
from scipy.optimize import least_squares

import geomsindy as gs
from benchmarks.speed.timing import print_table


@dataclass(frozen=True)
class Case:
    """`known` names the states whose starts are given. `drive` is the input u, a function of time."""

    title: str
    equations: dict
    truth: dict
    start: tuple
    times: np.ndarray
    outputs: dict
    known: tuple = ()
    drive: object = None
    chaotic: bool = False

    @cached_property
    def _functions(self):
        symbols = {name: sympy.Symbol(name) for name in (*self.equations, *self.truth, "t")}
        arguments = [symbols["t"], *([symbols[name] for name in group] for group in (self.equations, self.truth))]
        return [
            sympy.lambdify(
                arguments, [sympy.sympify(text, symbols) for text in texts.values()], [{"u": self.drive}, module]
            )
            for texts, module in ((self.equations, "math"), (self.outputs, "numpy"))
        ]

    def readings(self, constants, start, rtol=1e-10):
        """The exact outputs, from SciPy."""
        rates, outputs = self._functions
        states = odeint(rates, start, self.times, (constants,), tfirst=True, rtol=rtol, atol=rtol / 1e3, mxstep=20_000)
        return np.transpose(outputs(self.times, states.T, constants))

    @cached_property
    def exact(self):
        return self.readings(list(self.truth.values()), self.start)

    def data(self, readings):
        inputs = {"u": self.drive(self.times)} if self.drive else None
        return gs.TrajectoryData.from_series(readings, self.times, names=list(self.outputs), inputs=inputs, axis=0)

    @cached_property
    def system(self):
        return gs.ODESystem(self.equations, constants=self.truth, inputs=["u"] if self.drive else [])

    def method(self, guesses):
        starts = {name: value for name, value in zip(self.equations, self.start, strict=True) if name in self.known}
        outputs = {name: text for name, text in self.outputs.items() if name != text}
        system = self.system.with_constants(**dict(zip(self.truth, guesses, strict=True)))
        return gs.Calibration(system, outputs=outputs, starts=starts)

    def single_shooting(self, readings, guesses, start):
        """The constants that SciPy reaches, with every start that is not known fitted too."""
        free, start = [name not in self.known for name in self.equations], np.array(start, dtype=float)

        def residuals(numbers):
            start[free] = numbers[len(guesses) :] - shift
            return ((self.readings(numbers[: len(guesses)], start) - readings) / self.exact.std(axis=0)).ravel()

        shift = 2 * np.abs(start).max()  # SciPy's differences are relative, and would vanish at a start of zero.
        numbers = np.append(guesses, start[free] + shift)
        return least_squares(residuals, numbers, "3-point", diff_step=1e-4, ftol=1e-10).x[: len(guesses)]


def _plain(*names):
    return {name: name for name in names}


def _tones(t):
    return np.sin(0.7 * t) + np.sin(1.9 * t + 1) + 0.5 * np.sin(0.23 * t)


_LORENZ = {"x": "s*(y - x)", "y": "x*(r - z) - y", "z": "x*y - b*z"}, {"s": 10, "r": 28, "b": 8 / 3}, (-8, 8, 27)
_GYROSCOPE = (
    {"x": "a*y*z", "y": "-b*x*z", "z": "c*x*y"},
    {"a": 0.6, "b": 1.1, "c": 0.4, "bx": 0.05, "by": -0.08, "bz": 0.1},
)
IN_VIEW = (
    Case(
        "Epidemic, from the infected",
        {"S": "-b*S*I", "I": "b*S*I - g*I"},
        {"b": 2.2e-3, "g": 0.45},
        (762, 3),
        np.linspace(0, 14, 43),
        _plain("I"),
        ("S",),
    ),
    Case(
        "FitzHugh–Nagumo, from the voltage",
        {"v": "c*(v - v**3/3 + w)", "w": "-(v - a + b*w)/c"},
        {"a": 0.2, "b": 0.2, "c": 3},
        (-1, 1),
        np.linspace(0, 20, 401),
        _plain("v"),
    ),
    Case("Lorenz, from x", *_LORENZ, np.linspace(0, 20, 2001), _plain("x"), chaotic=True),
    Case(
        "Reaction with two hidden intermediates",
        {"A": "-k1*A", "B": "k1*A - k2*B**2", "C": "k2*B**2 - k3*C", "D": "k3*C"},
        {"k1": 1.2, "k2": 2.0, "k3": 0.25},
        (1, 0, 0, 0),
        np.linspace(0, 20, 201),
        _plain("A", "D"),
        ("A", "B", "C", "D"),
    ),
    Case(
        "Robertson",
        {"a": "-k1*a + k3*b*c", "b": "k1*a - k3*b*c - k2*b**2", "c": "k2*b**2"},
        {"k1": 0.04, "k2": 3e7, "k3": 1e4},
        (1, 0, 0),
        np.append(0, np.logspace(-5, 5, 100)),
        _plain("a", "b", "c"),
        ("a", "b", "c"),
    ),
    Case(
        "Input with a delay",
        {"x": "(K*u(t - tau) - x)/T"},
        {"K": 2, "tau": 0.73, "T": 1.5},
        (0,),
        np.linspace(0, 60, 601),
        _plain("x"),
        drive=lambda t: _tones(np.maximum(t, 0)),
    ),
    Case(
        "Gyroscope with biases",
        *_GYROSCOPE,
        (1, 0.3, 0.8),
        np.linspace(0, 40, 801),
        {f"g{n}": f"{n} + b{n}" for n in "xyz"},
    ),
    Case(
        "Predators, five constants",
        {"x": "r*x*(1 - x/K) - a*x*y/(h + x)", "y": "a*x*y/(h + x) - d*y"},
        {"r": 1, "K": 6, "a": 1.2, "h": 1.5, "d": 0.5},
        (3, 1),
        np.linspace(0, 60, 301),
        _plain("x", "y"),
    ),
    Case("Lorenz, all states", *_LORENZ, np.linspace(0, 20, 1001), _plain("x", "y", "z"), chaotic=True),
    Case(
        "Van der Pol, from x",
        {"x": "y", "y": "m*(1 - x**2)*y - k*x"},
        {"m": 1.5, "k": 2},
        (2, 0),
        np.linspace(0, 50, 501),
        _plain("x"),
    ),
    Case(
        "Lotka–Volterra, from the prey",
        {"x": "a*x - x*y", "y": "d*x*y - c*y"},
        {"a": 1.1, "d": 0.1, "c": 0.4},
        (10, 2),
        np.linspace(0, 50, 251),
        _plain("x"),
    ),
    Case(
        "Drive of unknown frequency",
        {"x": "v", "v": "-k*x - c*v + A*cos(w*t + p)"},
        {"k": 4, "c": 0.3, "A": 1.5, "w": 1.3, "p": 0.7},
        (1, 0),
        np.linspace(0, 40, 801),
        _plain("x", "v"),
    ),
)
# These were not fitted until the method was final.
HELD_OUT = (
    Case(
        "Rössler, from y",
        {"x": "-y - z", "y": "x + a*y", "z": "b + z*(x - c)"},
        {"a": 0.2, "b": 0.2, "c": 5.7},
        (1, -6, 0.1),
        np.linspace(0, 100, 2001),
        _plain("y"),
        chaotic=True,
    ),
    Case(
        "Brusselator, from x",
        {"x": "a + k*x**2*y - b*x", "y": "(b - 1)*x - k*x**2*y"},
        {"a": 1, "b": 4, "k": 1},
        (1, 1),
        np.linspace(0, 30, 601),
        _plain("x"),
        ("y",),
    ),
    Case(
        "Epidemic with latency",
        {"S": "-b*S*I", "E": "b*S*I - s*E", "I": "s*E - g*I", "R": "g*I"},
        {"b": 0.9, "s": 0.3, "g": 0.2},
        (0.99, 0, 0.01, 0),
        np.linspace(0, 80, 81),
        _plain("I", "R"),
        ("S", "E"),
    ),
    Case(
        "Two masses, from one",
        {"a": "u1", "u1": "-k*a + j*(b - a) - c*u1", "b": "u2", "u2": "m*(a - b)"},
        {"k": 3, "j": 1, "c": 0.1, "m": 2},
        (1, 0, 0, 0),
        np.linspace(0, 40, 801),
        _plain("a"),
    ),
    Case(
        "Forced Duffing",
        {"x": "v", "v": "a*x - b*x**3 - c*v + F*cos(1.2*t)"},
        {"a": 1, "b": 1, "c": 0.3, "F": 0.5},
        (1, 0),
        np.linspace(0, 200, 2001),
        _plain("x"),
        chaotic=True,
    ),
    Case(
        "Goodwin's clock, from two",
        {"x": "a/(1 + z**10) - b*x", "y": "x - c*y", "z": "y - 0.4*z"},
        {"a": 1.5, "b": 0.4, "c": 0.45},
        (0.3, 0.5, 1.2),
        np.linspace(0, 60, 301),
        _plain("x", "z"),
    ),
)


class Trial(NamedTuple):
    best: bool
    covered: np.ndarray
    warnings: tuple
    seconds: float


def problem(case, seed):
    """Readings with 1 to 5% noise, and guesses."""
    rng, truth = np.random.default_rng(seed), np.array(list(case.truth.values()))
    readings = case.exact + (1 + seed % 5) / 100 * case.exact.std(axis=0) * rng.standard_normal(case.exact.shape)
    return readings, truth * 5.0 ** rng.uniform(-1, 1, len(truth))


def trial(case, seed):
    readings, guesses = problem(case, seed)
    truth, begun = np.array(list(case.truth.values())), time.process_time()
    result = gs.identify(case.data(readings), case.method(guesses), verbose=False)
    seconds = time.process_time() - begun
    found, errors = (np.array([own[name] for name in case.truth]) for own in (result.constants, result.constant_errors))
    if "p" in case.truth:  # Half a turn of a phase p is a change of its amplitude's sign.
        amplitude, phase = (list(case.truth).index(name) for name in "Ap")
        found[amplitude], found[phase] = (
            abs(found[amplitude]),
            (found[phase] + np.pi * (found[amplitude] < 0)) % math.tau,
        )
    best, reach = (truth, 4.0) if case.chaotic else (case.single_shooting(readings, truth, case.start), 0.5)
    reached = (abs(found - best) < np.minimum(reach * errors, abs(best) / 2)).all()
    return Trial(reached, abs(found - truth) < 1.96 * errors, result.diagnostics.warnings, seconds)


def row(case, seeds):
    trials = [trial(case, seed) for seed in seeds]
    covered = np.mean([each.covered for each in trials if each.best] or np.nan)
    counts = (sum(each.best for each in trials), sum(bool(each.warnings) for each in trials))
    return [case.title, *map(str, counts), f"{covered:.0%}", f"{np.median([each.seconds for each in trials]):.2f} s"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    for title, cases in (("In view", IN_VIEW), ("Held out", HELD_OUT)):
        header = ["System", "Best fit, of 10", "Warned", "Covered", "Median CPU time"]
        print_table(title, header, (row(case, range(first, first + 10)) for case in cases))
