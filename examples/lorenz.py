"""Lorenz's equations from 2,000 samples with 5% noise, without derivatives and without a threshold."""

import numpy as np

import geomsindy as gs


def measure():
    """One noisy run on the attractor."""
    t = 0.01 * np.arange(2000)
    states = gs.systems.lorenz().simulate([-8.0, 7.0, 27.0], t)
    noise = 0.05 * states.std(axis=0) * np.random.default_rng(0).normal(size=states.shape)
    return gs.TrajectoryData.from_series(states + noise, t, names=["x", "y", "z"])


def main():
    """Print the model, and return it."""
    result = gs.identify(measure(), gs.SINDy(gs.CompoundBasis(polyorder=3)))
    print(result)
    return result


if __name__ == "__main__":
    main()
