"""True orbits from SciPy, and the fits that several tests share."""

from functools import cache

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import geomsindy as gs


def _solve(rhs, start, times):
    solution = solve_ivp(lambda _, z: rhs(*z), times[[0, -1]], start, "DOP853", t_eval=times, rtol=1e-11, atol=1e-12)
    return solution.y.T


@pytest.fixture(scope="session")
def solve():
    """The (len(times), d) orbit of ``rhs(*state)``."""
    return _solve


@pytest.fixture(scope="session")
def fit():
    """Fit the orbits of `rhs` from `starts`. `spoil` alters each run before the fit sees it."""

    def fit(rhs, starts, span, parameters, *, angles=(), samples=400, spoil=lambda run: run, **settings):
        times = np.linspace(0, span, samples)
        runs = [spoil(_solve(rhs, start, times)) for start in starts]
        data = gs.TrajectoryData.from_series(runs, times, axis=0, angles=angles)
        return gs.identify(data, gs.BuSyNet(parameters, **settings))

    return fit


@pytest.fixture(scope="session")
def forecast_error():
    """The worst MSE/variance of a forecast among the variables that vary. An angle's variance counts as 1 at most."""

    def forecast_error(result, rhs, start, span):
        times = np.linspace(0, span, 500)
        truth = _solve(rhs, start, times)
        varying = truth.std(axis=0) > 1e-8
        errors = np.mean((result.simulate(start, times) - truth) ** 2, axis=0)
        return np.max(errors[varying] / np.minimum(truth.var(axis=0), 1)[varying])

    return forecast_error


@pytest.fixture(scope="session")
def pendulums(fit):
    """m = 2 kg, l = 0.5 m and g = 9.81 m/s², swinging by 0.2 to 2 rad, by the kind of training."""
    starts = [[amplitude, 0] for amplitude in np.linspace(0.2, 2, 12)]
    parameters = {"m": "2 kg", "g": "9.81 m/s**2", "l": "50 cm"}
    return cache(
        lambda kind: fit(lambda q, p: [2 * p, -9.81 * np.sin(q)], starts, 6, parameters, angles=[0], training=kind)
    )


@pytest.fixture(params=["default", "network"])
def pendulum(pendulums, request):
    return pendulums(request.param)
