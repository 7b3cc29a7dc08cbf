"""Hénon's map from one of its two variables, with 5% noise and a tenth of the samples missing."""

import numpy as np

import geomsindy as gs


def measure():
    """Readings of x alone."""
    x, random = [0.1, 0.2], np.random.default_rng(0)
    for _ in range(1500):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    readings = x + 0.05 * np.std(x) * random.normal(size=len(x))
    readings[random.random(len(x)) < 0.1] = np.nan
    return gs.TrajectoryData.from_series(readings, 1, names=["x"])


def main():
    """Print the map and a few of its steps, and return it."""
    result = gs.identify(measure(), gs.DiscreteSINDy(gs.CompoundBasis(polyorder=3), lags=2))
    print(result)
    print(result.iterate([0.1, 0.2], 5).ravel().round(3))
    return result


if __name__ == "__main__":
    main()
