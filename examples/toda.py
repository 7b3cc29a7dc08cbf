"""The Hamiltonian of a Toda lattice from one noisy run, and a long symplectic integration of what was found."""

import numpy as np

import geomsindy as gs

PARTICLES = 4


def measure():
    """Four particles on a ring, with 1% noise."""
    t = 0.05 * np.arange(1000)
    states = gs.systems.toda(PARTICLES).simulate([0.0, 1.2, -0.7, 0.4, 1.5, -0.5, -1.3, 0.3], t)
    noise = 0.01 * states.std(axis=0) * np.random.default_rng(0).normal(size=states.shape)
    return gs.TrajectoryData.from_series(states + noise, t)


def main():
    """Print and return the model, and its largest relative energy error over a million steps."""
    positions, momenta = range(PARTICLES), range(PARTICLES, 2 * PARTICLES)
    # The library does not say which particles interact, or with what sign.
    bonds = gs.ExponentialBasis(gs.Differences(positions), rates=(-1, 1))
    data = measure()
    result = gs.identify(data, gs.HamiltonianSINDy(gs.PolynomialBasis(2, momenta) + bonds))
    print(result)

    q0, p0 = np.split(data.states[0], 2)
    solution = gs.integrate(gs.HODEProblem(result, (0, 50_000), 0.05, q0, p0), gs.Splitting(6), save_every=100)
    energy_error = np.abs(gs.compute_invariant_error(solution)[1]).max()
    print(f"\nLargest relative energy error in a million steps: {energy_error:.1e}")
    return result, energy_error


if __name__ == "__main__":
    main()
