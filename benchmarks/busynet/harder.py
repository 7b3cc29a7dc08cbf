"""Systems in the coordinates in which they come, with several wells, or with coupled modes."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import ellipk

from benchmarks.busynet.systems import KEPLER_PARAMETERS, PENDULUM, System


def numbered(degrees):
    return tuple(f"{kind}{i}" for kind in "qp" for i in range(degrees))


def newton(force, masses=1.0):
    """The vector field of particles under `force`, a function of the array of positions."""
    return lambda *z: np.concatenate([np.divide(z[len(z) // 2 :], masses), force(np.array(z[: len(z) // 2]))])


def central(pull):
    """That of a particle that is pulled to the origin by a function of its distance."""
    return newton(lambda q: -pull(np.linalg.norm(q)) * q / np.linalg.norm(q))


def turned(radius, speed, turns):
    """A state at an apse, turned by shares of a whole turn: one and a sense in the plane, or three in space."""
    if len(turns) == 2:
        direction = np.exp(2j * np.pi * turns[0]) * np.array([radius, 1j * speed * np.sign(turns[1] - 0.5)])
        return direction.view(float)
    rotation = Rotation.from_euler("zxz", np.pi * np.array([2, 1, 2]) * turns)
    return rotation.apply([[radius, 0, 0], [0, speed, 0]]).ravel()


def _ellipse(u, v, *turns):
    a, e = 0.8 + 0.4 * u, 0.1 + 0.4 * v
    return turned(a * (1 - e), np.sqrt((1 + e) / (a * (1 - e))), turns), 2 * np.pi * a**1.5


def _double_well(u):
    """The left well, the right one and the orbits around both, to within 0.01 of the barrier, whose height is 0.25."""
    part, share = divmod(min(3 * u, 2.9999), 1)
    energy = 0.01 + 0.23 * share if part < 2 else 0.26 + 0.74 * share
    return [1.0 if part else -1.0, np.sqrt(2 * energy)], 6.0 if part < 2 else 10.0


def _swing_or_turn(u):
    """Swings up to 2.9 rad, and turns either way from 1.02 times the speed of the separatrix."""
    part, share = divmod(min(3 * u, 2.9999), 1)
    k = np.sin(0.15 + 1.3 * share) if not part else 1.02 + 0.5 * share
    return [0, 2 * k * (-1 if part == 2 else 1)], 4 * ellipk(k**2) if not part else 2 * ellipk(k**-2) / k


def _toda(*point):
    return np.subtract(point, 0.5), 2 * np.pi / np.sqrt(3)


def _henon_heiles(u, *direction):
    """An energy of 1/96 to 1/24."""
    (x, y, p_x, p_y), energy = np.subtract(direction, 0.5), (1 + 3 * u) / 96
    roots = np.roots([x**2 * y - y**3 / 3, (x**2 + y**2 + p_x**2 + p_y**2) / 2, 0, -energy])
    return min(root.real for root in roots if root.real > 0) * np.array([x, y, p_x, p_y]), 2 * np.pi


CARTESIAN_2D = System(numbered(2), KEPLER_PARAMETERS, central(lambda r: r**-2), _ellipse, 4, 25, scattered=True)
CARTESIAN_3D = replace(CARTESIAN_2D, names=numbered(3), freedom=5)
DOUBLE_WELL = System(
    numbered(1), {"m": "1 kg", "a": "1 N/m", "b": "1 N/m**3"}, newton(lambda q: q - q**3), _double_well, 1, 24
)
WHOLE_PENDULUM = replace(PENDULUM, start=_swing_or_turn, orbits=24)
TODA = System(
    numbered(3),
    {"m": "1 kg", "D": "1 J", "a": "1/m"},
    newton(lambda q: np.exp(np.roll(q, 1) - q) - np.exp(q - np.roll(q, -1))),
    _toda,
    freedom=6,
    orbits=16,
    periods=15,
    scattered=True,
    drifts=True,
)
HENON_HEILES = System(
    numbered(2),
    {"m": "1 kg", "k": "1 N/m", "c": "1 J/m**3"},
    lambda x, y, p_x, p_y: [p_x, p_y, -x - 2 * x * y, -y - x**2 + y**2],
    _henon_heiles,
    freedom=5,
    orbits=16,
    periods=15,
    scattered=True,
)
CASES = {
    "Cartesian Kepler 2D, either sense": CARTESIAN_2D,
    "Cartesian Kepler 3D, any orientation": CARTESIAN_3D,
    "Double well, three charts": DOUBLE_WELL,
    "Pendulum that swings or goes round": WHOLE_PENDULUM,
    "Toda ring of three, with a moving centre": TODA,
    "Hénon–Heiles, energy up to 1/24": HENON_HEILES,
}
