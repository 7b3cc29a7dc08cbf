"""Default fits to two published data sets. Run ``python -m benchmarks.recovery.measured PENDULUM_CSV WAKE_DAT``.

The pendulum is from Kaheman, Fasel, Bramburger, Strom, Kutz and Brunton, arXiv:2205.06231, published at
github.com/dynamicslab/MultiArm-Pendulum. The script needs it as a table with the columns segment, validation, t and
theta. The wake is examples/data/vonKarman_pod/vonKarman_a.dat of github.com/dynamicslab/pysindy.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

import geomsindy as gs
from benchmarks.recovery.cases import noisy

AUTHORS_MODEL = gs.ODESystem({"theta": "theta_dot", "theta_dot": "64.219*sin(theta) - 0.0672*theta_dot"})


def forecast_error(model: gs.Model, times: np.ndarray, angles: np.ndarray, known: int = 40) -> float:
    """The root-mean-square error of a forecast whose start is fitted to the first `known` angles."""
    start = least_squares(lambda z: model.simulate(z, times[:known])[:, 0] - angles[:known], [angles[0], 0.0]).x
    return float(np.sqrt(np.mean((model.simulate(start, times)[:, 0] - angles) ** 2)))


def pendulum(path: str) -> None:
    frame = pd.read_csv(path)
    training = frame[frame.validation == 0]
    data = gs.TrajectoryData.from_frame(training, time="t", columns=["theta"], run="segment", second_order=True)
    result = gs.identify(data, gs.SINDy(gs.CompoundBasis(polyorder=3, trigonometric=1)))
    print(result)
    for segment, rows in frame[frame.validation == 1].groupby("segment"):
        times, angles = rows.t.to_numpy(), rows.theta.to_numpy()
        ours, theirs = (forecast_error(model, times, angles) for model in (result, AUTHORS_MODEL))
        print(f"Segment {segment}: swing {angles.std():.3f} rad, error {ours:.3f}, authors' {theirs:.3f}")


def wake(path: str) -> None:
    table = np.loadtxt(path)
    times, modes = table[:, 0], table[:, [1, 2, -1]]
    result = gs.identify(
        gs.TrajectoryData.from_series(modes, times, names=["x", "y", "z"]), gs.SINDy(gs.CompoundBasis(polyorder=2))
    )
    print(result)

    def cycle(states: np.ndarray) -> np.ndarray:
        """The amplitude and the frequency over the last 500 samples."""
        signal = states[-500:, 0] + 1j * states[-500:, 1]
        return np.array([np.abs(signal).mean(), np.polyfit(times[-500:], np.unwrap(np.angle(signal)), 1)[0]])

    for start in (0, 300):
        amplitude, frequency = 100 * (cycle(result.simulate(modes[start], times[start:])) / cycle(modes) - 1)
        print(f"From t = {times[start]:g}: amplitude off by {amplitude:+.2f}%, frequency by {frequency:+.2f}%")


def wake_variants(path: str) -> None:
    """The wake again, cut, thinned or with noise. Each model is run from t = 30, and should reach the cycle."""
    table, rng = np.loadtxt(path), np.random.default_rng(0)
    times, modes = table[:, 0], table[:, [1, 2, -1]]
    cuts = [slice(2500), slice(2000), slice(1500), slice(200, None), slice(None, None, 2), slice(None, None, 3)]
    variants = [*((cut, 0.0, 2) for cut in cuts), *((slice(None), noise, 2) for noise in (0.002, 0.01, 0.03))]
    for rows, noise, degree in [*variants, (slice(None), 0.0, 3)]:
        data = gs.TrajectoryData.from_series(noisy(modes[rows], noise, rng), times[rows])
        with warnings.catch_warnings(action="ignore"):
            result = gs.identify(data, gs.SINDy(gs.CompoundBasis(polyorder=degree)))
        try:
            run = result.simulate(modes[300], times[300:])
        except gs.IntegrationError:
            run = np.full_like(modes, np.inf)
        miss = np.hypot(*run[-500:, :2].T).mean() / np.hypot(*modes[-500:, :2].T).mean() - 1
        count = len(result.diagnostics.warnings)
        print(f"{rows}, noise {noise:g}, degree {degree}: amplitude off by {miss:+.1%}, {count} warnings")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pendulum")
    parser.add_argument("wake")
    paths = parser.parse_args()
    pendulum(paths.pendulum)
    wake(paths.wake)
    wake_variants(paths.wake)
