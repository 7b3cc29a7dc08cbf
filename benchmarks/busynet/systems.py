"""The systems of the studies. Their true orbits come from SciPy, and BuSyNet sees none of these formulas."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp
from scipy.signal import detrend

import geomsindy as gs

KEPLER_PARAMETERS = {"m": "1 kg", "k": "1 J*m"}


@dataclass(frozen=True)
class System:
    """A vector field, and `start`, which maps a point of the unit cube to a state and its rough period.

    If its centre of mass `drifts`, spreads and variances are those about that drift.
    """

    names: tuple[str, ...]
    parameters: dict[str, str]
    rhs: Callable
    start: Callable
    freedom: int
    orbits: int
    angles: tuple[str, ...] = ()
    periods: float = 3.3
    samples: int = 600
    scattered: bool = False
    drifts: bool = False

    def solve(self, state, times):
        solution = solve_ivp(
            lambda _, z: self.rhs(*z), times[[0, -1]], state, "DOP853", t_eval=times, rtol=1e-12, atol=1e-13
        )
        return solution.y.T

    def runs(self, points, periods, samples):
        starts = [self.start(*point) for point in points]
        times = [np.linspace(0, periods * period, samples) for _, period in starts]
        return [self.solve(state, t) for (state, _), t in zip(starts, times, strict=True)], times

    def training_data(self, noise=0.0, seed=0):
        """Orbits from a grid of starts, or `scattered` ones. `noise` is relative to each spread, or to a radian."""
        rng = np.random.default_rng(seed)
        gridded = min(self.freedom, 3)
        axes = [np.linspace(0, 1, round(self.orbits ** (1 / gridded)))] * gridded
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, gridded)
        points = np.hstack([grid, rng.random((len(grid), self.freedom - gridded))])
        points = rng.random((self.orbits, self.freedom)) if self.scattered else points
        runs, times = self.runs(points, self.periods, self.samples)
        spreads = np.vstack(runs).std(axis=0)
        if self.drifts:
            spreads = np.vstack([detrend(run, axis=0) for run in runs]).std(axis=0)
        spreads = np.where(np.isin(self.names, self.angles), np.minimum(spreads, 1), spreads)
        runs = [run + noise * spreads * rng.standard_normal(run.shape) for run in runs]
        return gs.TrajectoryData.from_series(runs, times, axis=0, names=self.names, angles=self.angles)

    def held_out(self, count=8, seed=1):
        """Orbits of 25 periods from random starts inside the trained range."""
        return self.runs(np.random.default_rng(seed).uniform(0.05, 0.95, (count, self.freedom)), 25, 1500)

    def forecast_errors(self, result, held_out):
        """MSE over variance for each held-out orbit."""
        turning = np.isin(self.names, self.angles)
        return np.array(
            [
                relative_error(result.simulate(run[0], t), run, turning, self.drifts)
                for run, t in zip(*held_out, strict=True)
            ]
        )


def relative_error(forecast, truth, angles, drifts=False):
    """The mean over the variables that vary of MSE/variance.

    An angle counts as having a variance of at most 1, since that of an unwrapped one grows with the span.
    """
    variances = (detrend(truth, axis=0) if drifts else truth).var(axis=0)
    variances = np.where(angles, np.minimum(variances, 1), variances)
    varying = np.sqrt(variances) > 1e-9 + 1e-3 * np.abs(truth).mean(axis=0) * ~angles
    return float(np.mean(np.mean((forecast - truth) ** 2, axis=0)[varying] / variances[varying]))


def kepler_2d(r, theta, p_r, p_theta):
    return [p_r, p_theta / r**2, p_theta**2 / r**3 - 1 / r**2, 0]


def kepler_3d(r, theta, phi, p_r, p_theta, p_phi):
    sine = np.sin(theta)
    barrier = (p_theta**2 + (p_phi / sine) ** 2) / r**3
    tilt = p_phi**2 * np.cos(theta) / (r**2 * sine**3)
    return [p_r, p_theta / r**2, p_phi / (r * sine) ** 2, barrier - 1 / r**2, tilt, 0]


def _planar_start(u, v):
    a, e = 0.8 + 0.4 * u, 0.1 + 0.4 * v
    return [a * (1 - e), 0, 0, np.sqrt(a * (1 - e**2))], 2 * np.pi * a**1.5


def _inclined_start(u, v, w, x):
    a, e, inclination, latitude = 0.8 + 0.4 * u, 0.1 + 0.3 * v, 0.3 + 0.5 * w, 2 * np.pi * x
    momentum = np.sqrt(a * (1 - e**2))
    theta = np.arccos(np.sin(inclination) * np.sin(latitude))
    p_theta = -momentum * np.sin(inclination) * np.cos(latitude) / np.sin(theta)
    return [a * (1 - e), theta, 0, 0, p_theta, momentum * np.cos(inclination)], 2 * np.pi * a**1.5


def _coupled_start(u, v):
    together, opposed = 0.4 + 0.6 * u, 0.3 + 0.5 * v
    return [together + opposed, together - opposed, 0, 0], 2 * np.pi


OSCILLATOR = System(
    ("q", "p"), {"m": "1 kg", "k": "1 N/m"}, lambda q, p: [p, -q], lambda u: ([0.2 + u, 0], 2 * np.pi), 1, orbits=3
)
PENDULUM = System(
    ("q", "p"),
    {"m": "1 kg", "g": "1 m/s**2", "l": "1 m"},
    lambda q, p: [p, -np.sin(q)],
    lambda u: ([0.2 + 1.8 * u, 0], 2 * np.pi * (1 + (0.2 + 1.8 * u) ** 2 / 12)),
    freedom=1,
    orbits=12,
    angles=("q",),
)
QUARTIC = System(
    ("q", "p"),
    {"m": "1 kg", "c": "1 J/m**4"},
    lambda q, p: [p, -(q**3)],
    lambda u: ([0.6 + 0.8 * u, 0], 7.4163 / (0.6 + 0.8 * u)),
    freedom=1,
    orbits=12,
)
KEPLER_2D = System(
    ("r", "theta", "p_r", "p_theta"), KEPLER_PARAMETERS, kepler_2d, _planar_start, 2, orbits=25, angles=("theta",)
)
KEPLER_3D = System(
    ("r", "theta", "phi", "p_r", "p_theta", "p_phi"),
    KEPLER_PARAMETERS,
    kepler_3d,
    _inclined_start,
    freedom=4,
    orbits=64,
    angles=("theta", "phi"),
)
COUPLED = System(
    ("q0", "q1", "p0", "p1"),
    {"m": "1 kg", "k": "1 N/m", "kc": "0.5 N/m"},
    lambda q0, q1, p0, p1: [p0, p1, -q0 - 0.5 * (q0 - q1), -q1 - 0.5 * (q1 - q0)],
    _coupled_start,
    freedom=2,
    orbits=4,
    periods=10,
)
