"""A damped pendulum from its angle alone: simulated video tracking, with noise and dropped frames."""

import numpy as np

import geomsindy as gs

FRAME_RATE = 30


def measure():
    """Twenty seconds of a wide swing, with noise of 0.03 rad. A fifth of the frames are lost."""
    rng = np.random.default_rng(0)
    t = np.arange(20 * FRAME_RATE) / FRAME_RATE
    angle = gs.ODESystem({"θ": "ω", "ω": "-9.81*sin(θ) - 0.2*ω"}).simulate([2.8, 0.0], t)[:, 0]
    angle += 0.03 * rng.normal(size=len(t))
    kept = rng.random(len(t)) > 0.2
    return gs.TrajectoryData.from_series(angle[kept], t[kept], names=["θ"], second_order=True)


def main():
    """Print the energy and the friction, and return the model."""
    potential = gs.PowerBasis(["θ"], powers=(1, 2, 3, 4)) + gs.TrigonometricBasis(2, ["θ"])
    friction = gs.CustomBasis(["θ_dot", "θ_dot*abs(θ_dot)", "θ_dot**3"])
    result = gs.identify(measure(), gs.HamiltonianSINDy(potential, forces=friction))
    print(result)
    return result


if __name__ == "__main__":
    main()
