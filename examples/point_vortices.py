"""Three point vortices: the law of their interaction, and an integration that keeps their angular impulse.

A vortex's x and y are a conjugate pair, so the Hamiltonian is not separable and needs a Gauss method.
"""

import numpy as np

import geomsindy as gs

NAMES = ["x1", "x2", "x3", "y1", "y2", "y3"]
STARTS = [[1.0, -0.6, 0.1, 0.0, 0.3, -0.5], [0.3, -0.3, 1.2, 0.1, -0.2, 1.0], [1.5, -1.2, 0.4, 0.6, 0.2, 0.0]]


def measure():
    """Three runs of vortices of unit circulation, with noise of 0.005 on each coordinate."""
    t = 0.1 * np.arange(400)
    runs = gs.systems.point_vortices([1.0, 1.0, 1.0]).simulate(STARTS, t)
    noise = 0.005 * np.random.default_rng(0).normal(size=runs.shape)
    return gs.TrajectoryData.from_series(list(runs + noise), t, names=NAMES)


def main():
    """Print and return the model, and the largest relative error of the angular impulse in a long run."""
    distances = gs.Distances([["x1", "y1"], ["x2", "y2"], ["x3", "y3"]])
    basis = gs.LogarithmicBasis(distances) + gs.PowerBasis(distances, powers=(-2, -1, 1, 2))
    result = gs.identify(measure(), gs.HamiltonianSINDy(basis))
    print(result)
    print(f"\nThe true coefficient is -1/(2 pi) = {-1 / (2 * np.pi):.4f}.")

    problem = gs.HODEProblem(result, (0, 10_000), 0.1, q0=STARTS[0][:3], p0=STARTS[0][3:])
    impulse = " + ".join(f"{name}**2" for name in NAMES)
    impulse_error = np.abs(gs.compute_invariant_error(gs.integrate(problem, gs.Gauss(2)), impulse)[1]).max()
    print(f"Largest relative error of the angular impulse in 100,000 steps: {impulse_error:.0e}")
    return result, impulse_error


if __name__ == "__main__":
    main()
