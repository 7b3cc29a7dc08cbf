"""Kepler's Hamiltonian and its action-angle coordinates, from 25 eccentric orbits and the units of two constants."""

import numpy as np

import geomsindy as gs

MASS, STRENGTH = 2.0, 5.0
KEPLER = gs.HamiltonianSystem(f"(p_r**2 + p_θ**2/r**2)/(2*{MASS}) - {STRENGTH}/r", q=["r", "θ"], p=["p_r", "p_θ"])


def orbit(axis, eccentricity, periods, samples):
    """The times and states of an orbit with the given semi-major axis, from its pericentre."""
    times = np.linspace(0, periods * 2 * np.pi * np.sqrt(MASS * axis**3 / STRENGTH), samples)
    start = [axis * (1 - eccentricity), 0, 0, np.sqrt(MASS * STRENGTH * axis * (1 - eccentricity**2))]
    return times, KEPLER.simulate(start, times)


def main():
    """Print the model, and return it with the MSE/variance of r over 25 periods of an orbit that it has not seen."""
    orbits = [orbit(a, e, 3.3, 600) for a in np.linspace(0.8, 1.2, 5) for e in np.linspace(0.1, 0.5, 5)]
    times, runs = map(list, zip(*orbits, strict=True))
    data = gs.TrajectoryData.from_series(runs, times, names=KEPLER.names, angles=["θ"])
    result = gs.identify(data, gs.BuSyNet({"m": f"{MASS} kg", "k": f"{STRENGTH} J*m"}))
    print(result)

    t, truth = orbit(1.05, 0.35, 25, 2000)
    forecast = result.simulate(truth[0], t)
    error = np.mean((forecast[:, 0] - truth[:, 0]) ** 2) / truth[:, 0].var()
    print(f"\nOn a new orbit, the MSE/variance of r over 25 periods is {error:.1e}.")
    print(f"Its energy is {result.energy(truth[0]):.6f} J, and truly {KEPLER.energy(truth[0]):.6f} J.")
    return result, error


if __name__ == "__main__":
    main()
