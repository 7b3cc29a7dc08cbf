"""Time `forecast` with thousands of restarts, against SciPy's `least_squares` on `odeint` for each start.

python benchmarks/forecast.py
"""

import time

import numpy as np
from scipy.integrate import odeint
from scipy.optimize import least_squares

import geomsindy as gs

STEP, LEAD, HORIZON, RESTARTS, PEER_RESTARTS, NOISE = 0.01, 25, 50, 4000, 500, 0.3


def lorenz(state, _):
    x, y, z = state
    return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]


def scipy_forecast(readings, restarts):
    """The (restarts × HORIZON, 3) predictions."""
    times, found = STEP * np.arange(LEAD + HORIZON + 1), []
    for first in HORIZON * np.arange(restarts):
        lead = readings[first : first + LEAD + 1]
        fit = least_squares(lambda x, lead=lead: (odeint(lorenz, x, times[: LEAD + 1]) - lead).ravel(), lead[0])
        found.append(odeint(lorenz, fit.x, times)[LEAD + 1 :])
    return np.concatenate(found)


def main():
    system, t = gs.systems.lorenz(), STEP * np.arange(LEAD + RESTARTS * HORIZON + 1)
    truth = system.simulate([-8, 7, 27], t)
    readings = truth + np.random.default_rng(0).normal(0, NOISE, truth.shape)
    data = gs.TrajectoryData.from_series(readings, t)
    for name, restarts, run in (
        (
            "geomsindy",
            RESTARTS,
            lambda: system.forecast(data, horizon=HORIZON * STEP, lead=LEAD * STEP).values[LEAD + 1 :],
        ),
        ("SciPy", PEER_RESTARTS, lambda: scipy_forecast(readings, PEER_RESTARTS)),
    ):
        began = time.process_time()
        errors = run()[: PEER_RESTARTS * HORIZON] - truth[LEAD + 1 :][: PEER_RESTARTS * HORIZON]
        each = (time.process_time() - began) / restarts
        print(f"{name:10} {1e3 * each:7.3f} ms of CPU for each restart, rms error {np.sqrt(np.mean(errors**2)):.3f}")


if __name__ == "__main__":
    main()
