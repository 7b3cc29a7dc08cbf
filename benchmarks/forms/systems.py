"""Systems whose form is to be found, their orbits by SciPy, and how near a model comes to them."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import sympy
from scipy.integrate import solve_ivp

_POINTS = 2000


@dataclass(frozen=True, eq=False)
class System:
    """The right-hand side of each state as text, and two starts. An orbit has so many `samples` over a `span`."""

    title: str
    equations: dict[str, str]
    starts: list[list[float]]
    span: float = 10.0
    samples: int = 150

    @property
    def names(self) -> list[str]:
        return list(self.equations)

    @property
    def times(self) -> np.ndarray:
        return np.linspace(0, self.span, self.samples)

    @cached_property
    def field(self):
        return field_of(self.names, self.equations.values())

    @cached_property
    def orbits(self) -> list[np.ndarray]:
        """The (samples, d) orbit from each start."""
        return [self.orbit(start) for start in self.starts]

    def orbit(self, start, field=None, tolerance: float = 1e-12) -> np.ndarray | None:
        """The orbit of this system or of another `field`. None if it blows up or stalls."""
        field, calls = field or self.field, iter(range(200 * self.samples + 50_000))

        def rates(t, x):
            return field(x, t) if next(calls, None) is not None else np.full(len(x), np.nan)

        with np.errstate(all="ignore"):
            if not np.isfinite(rates(0.0, np.array(start, dtype=float))).all():
                return None
            run = solve_ivp(rates, (0, self.span), start, "DOP853", self.times, rtol=tolerance, atol=tolerance / 100)
        return run.y.T if run.success and np.abs(run.y).max() < 1e6 else None

    def more_orbits(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """The two orbits, and others from random starts in their box that stay near it."""
        runs, states = list(self.orbits), np.vstack(self.orbits)
        while len(runs) < count:
            run = self.orbit(rng.uniform(states.min(axis=0), states.max(axis=0)), tolerance=1e-9)
            if run is not None and (np.abs(run).max(axis=0) < 5 * np.abs(states).max(axis=0)).all():
                runs.append(run)
        return runs

    def field_error(self, field, states: np.ndarray | None = None) -> float:
        """The error that `field` stays within at 90% of some `states`, as a share of the root-mean-square rate.

        By default the states fill the box around both orbits.
        """
        rng, both = np.random.default_rng(0), np.vstack(self.orbits)
        if states is None:
            states = rng.uniform(both.min(axis=0), both.max(axis=0), (_POINTS, len(self.names)))
        times = rng.uniform(0, self.span, len(states))
        with np.errstate(all="ignore"):
            truth, found = self.field(states.T, times), field(states.T, times)
        errors = np.nan_to_num(np.linalg.norm(found - truth, axis=0), nan=1e300, posinf=1e300)
        return float(np.quantile(errors, 0.9) / np.sqrt(np.mean((truth**2).sum(axis=0))))

    def score(self, field) -> float:
        """R² of the orbit of `field` from the second start, with each variable weighted by its variance."""
        truth = self.orbits[1]
        found = self.orbit(self.starts[1], field, 1e-7)
        return (
            -np.inf if found is None else float(1 - ((found - truth) ** 2).sum() / truth.var(axis=0).sum() / len(truth))
        )


def field_of(names, sides):
    """A function of (d, …) states and the time, from text or SymPy expressions."""
    symbols = {name: sympy.Symbol(name) for name in (*names, "t")}
    function = sympy.lambdify(list(symbols.values()), [sympy.sympify(side, symbols) for side in sides])
    return lambda x, t: np.array([rate + 0 * x[0] for rate in function(*x, t)])


def read_odebench(path: str) -> list[System]:
    """A list of records with ``id``, ``equations`` and two ``starts``.

    ODEBench is published with d'Ascoli, Becker, Mathis, Schwaller and Kilbertus, arXiv:2310.05573.
    """
    return [System(str(each["id"]), each["equations"], each["starts"]) for each in json.loads(Path(path).read_text())]


# fmt: off
CHAOTIC = (
    System("Chua", {"x": "15.6*(y - x + 5*x/7 + 3*(Abs(x + 1) - Abs(x - 1))/14)", "y": "x - y + z", "z": "-28*y"},
           [[0.7, 0, 0], [-1, 0.2, 1]], 40, 1000),
    System("Thomas", {"x": "sin(y) - 0.18*x", "y": "sin(z) - 0.18*y", "z": "sin(x) - 0.18*z"},
           [[1, 0, -1], [2, 1, 0]], 200, 1000),
    System("Jerk with |x|", {"x": "y", "y": "z", "z": "-0.6*z - y + Abs(x) - 1"}, [[0, 0, 0], [0.1, 0, 0]], 100, 1000),
    System("Jerk with tanh", {"x": "y", "y": "z", "z": "0.8*(tanh(6*x) - x - y - z)"},
           [[0.1, 0, 0], [-0.3, 0.2, 0]], 120, 1000),
    System("Jerk with exp", {"x": "y", "y": "z", "z": "-z - x - 0.01*exp(4*y)"}, [[0, 0, 1], [0.5, 0, 0]], 80, 1000),
    System("Driven pendulum", {"x": "y", "y": "-0.5*y - sin(x) + 1.2*cos(2*t/3)"}, [[0.2, 0], [1, 1]], 120, 1000),
    System("Food chain", {"x": "x*(1 - x) - 5*x*y/(1 + 3*x)", "y": "5*x*y/(1 + 3*x) - 0.1*y*z/(1 + 2*y) - 0.4*y",
                          "z": "0.1*y*z/(1 + 2*y) - 0.01*z"}, [[0.8, 0.2, 8], [0.7, 0.15, 9]], 600, 1000),
    System("ABC flow", {"x": "1.732*sin(z) + cos(y)", "y": "1.414*sin(x) + 1.732*cos(z)", "z": "sin(y) + 1.414*cos(x)"},
           [[0.1, 0.2, 3.5], [3, 1, 0]], 60, 1000),
)

# Textbook models from other fields than ODEBench's. None was run while the search was developed.
UNSEEN = (
    System("Draining tank", {"h": "0.4 - 0.55*sqrt(h)"}, [[4.0], [0.05]]),
    System("Radiating body", {"T": "0.3 - 0.02*T**4"}, [[3.5], [0.5]]),
    System("Diode and capacitor", {"v": "0.8 - 0.004*exp(8*v)"}, [[0.0], [0.8]], 2),
    System("Tumour, von Bertalanffy", {"m": "1.5*m**(2/3) - 0.6*m"}, [[0.3], [22.0]], 20),
    System("Richards growth", {"x": "0.9*x - 0.05*x**2.7"}, [[0.2], [7.0]]),
    System("Drug elimination", {"c": "-2.2*c/(1.3 + c) - 0.1*c"}, [[12.0], [5.0]]),
    System("Josephson junction", {"p": "1.4 - sin(p)"}, [[0.0], [2.0]], 15),
    System("Chemostat", {"s": "0.3*(5 - s) - 1.6*s*x/(0.8 + s)", "x": "0.8*s*x/(0.8 + s) - 0.3*x"},
           [[4.0, 0.1], [0.5, 3.0]], 20),
    System("Toggle switch", {"u": "4/(1 + v**3) - u", "v": "3/(1 + u**2) - v"}, [[2.5, 2.9], [0.2, 0.5]]),
    System("Rosenzweig–MacArthur", {"x": "x*(1 - x/4) - x*y/(1 + x)", "y": "0.8*x*y/(1 + x) - 0.4*y"},
           [[3.0, 1.0], [0.8, 2.5]], 40),
    System("Stirred reactor", {"c": "1 - c - 300*c*exp(-8/T)", "T": "2.5*(1 - T) + 450*c*exp(-8/T)"},
           [[1.0, 1.3], [0.3, 1.0]], 4),
    System("Morse bond", {"q": "p", "p": "3*exp(-2.4*q) - 3*exp(-1.2*q) - 0.1*p"}, [[-0.4, 0.0], [1.0, 0.5]], 15),
    System("Ship roll", {"a": "w", "w": "-a + 0.3*a**3 - 0.25*w*Abs(w)"}, [[1.5, 0.0], [0.0, 0.9]], 20),
    System("Smooth dry friction", {"x": "v", "v": "-2*x - 0.4*tanh(3*v)"}, [[2.5, 0.0], [0.0, 2.0]], 12),
    System("Pulled-in capacitor", {"x": "v", "v": "-x - 0.15*v + 0.1/(1 - x)**2"}, [[0.5, 0.0], [-0.2, 0.2]], 20),
    System("Radial Kepler motion", {"r": "v", "v": "0.8/r**3 - 1/r**2"}, [[1.6, 0.0], [0.7, 0.3]], 15),
    System("Neural masses", {"e": "-e + 1/(1 + exp(-(12*e - 10*i - 2)))", "i": "-i + 1/(1 + exp(-(10*e - 2*i - 4)))"},
           [[0.9, 0.05], [0.1, 0.6]]),
    System("Forced RC circuit", {"v": "-0.8*v + 1.5*sin(2.3*t + 0.4)"}, [[3.0], [-2.0]]),
    System("Goodwin oscillator", {"x": "2/(1 + z**6) - 0.4*x", "y": "0.5*x - 0.4*y", "z": "0.5*y - 0.4*z"},
           [[0.1, 0.2, 2.0], [2.5, 1.5, 0.4]], 30),
    System("Epidemic with saturation", {"s": "0.2 - 1.5*s*i/(1 + 2*i) - 0.05*s", "i": "1.5*s*i/(1 + 2*i) - 0.6*i"},
           [[3.0, 0.02], [1.0, 1.0]], 15),
)
# fmt: on
