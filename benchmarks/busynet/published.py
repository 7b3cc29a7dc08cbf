"""The three set-ups of the paper's §IV, each a single orbit."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import geomsindy as gs
from benchmarks.busynet.systems import KEPLER_2D, KEPLER_3D, OSCILLATOR, System


@dataclass(frozen=True)
class Setup:
    """An orbit to train on for `span`, and to forecast for `periods`. `reported` is the paper's MSE and Var Ĥ."""

    title: str
    system: System
    start: list[float]
    period: float
    span: float
    samples: int
    periods: int
    energy: Callable
    reported: tuple[float, float]

    def training_run(self):
        times = np.linspace(0, self.span, self.samples)
        return times, self.system.solve(self.start, times)

    def test_run(self):
        times = np.linspace(0, self.periods * self.period, 50 * self.periods + 1)
        return times, self.system.solve(self.start, times)

    def data(self, noise=0.0):
        """The training data. `noise` is relative to each variable's rms, and to a radian for angles."""
        times, states = self.training_run()
        names, angles = self.system.names, self.system.angles
        sizes = np.where(np.isin(names, angles), 1, np.sqrt(np.mean(states**2, axis=0)))
        states = states + noise * sizes * np.random.default_rng(0).standard_normal(states.shape)
        return gs.TrajectoryData.from_series(states, times, names=names, angles=angles)


def quiet_fit(data, method):
    """Fit without raising the warning that one orbit does not determine Eq. 10."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.IdentificationWarning)
        return gs.identify(data, method, verbose=False)


def _planar_energy(r, theta, p_r, p_theta):
    return (p_r**2 + (p_theta / r) ** 2) / 2 - 1 / r


def _spatial_energy(r, theta, phi, p_r, p_theta, p_phi):
    return _planar_energy(r, phi, p_r, np.hypot(p_theta, p_phi / np.sin(theta)))


SETUPS = [
    Setup(
        "Oscillator", OSCILLATOR, [0.6, 0], 2 * np.pi, 7, 1000, 20, lambda q, p: (q**2 + p**2) / 2, (2.77e-4, 9.88e-12)
    ),
    Setup("Kepler 2D", KEPLER_2D, [0.25, 0, 0, 0.5], np.pi / 4, 10, 10_000, 25, _planar_energy, (5.25e-5, 1.17e-11)),
    Setup(
        "Kepler 3D",
        KEPLER_3D,
        [0.25, np.pi / 2, 0, 0, 0, 0.5],
        np.pi / 4,
        10,
        10_000,
        25,
        _spatial_energy,
        (3.51e-5, 2.32e-11),
    ),
]
