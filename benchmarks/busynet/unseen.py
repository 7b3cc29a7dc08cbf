"""Systems that played no part in the design, but for the double pendulum in that of the fit to noisy coupled modes."""

import numpy as np

from benchmarks.busynet.harder import central, newton, numbered, turned
from benchmarks.busynet.systems import System

WELL = {"m": "1 kg", "D": "1 J", "a": "1/m"}


def _rosette(u, v, *turns):
    return turned(1 + 0.5 * u, 0.3 + 0.2 * v, turns), 7.0


def _binary(u, v, w, x, y, z):
    """Masses of 1 and 3 kg, with the reduced mass 0.75 kg and a drifting centre."""
    q, p = np.split(turned(1 + 0.3 * u, 0.6 + 0.15 * v, (w, x)), 2)
    centre, speed = np.array([y, z]), 0.1 * np.array([z - 0.5, y - 0.5])
    return np.concatenate([centre - 0.75 * q, centre + 0.25 * q, speed - p, 3 * speed + p]), 5.0


def _attraction(q):
    apart = q[2:] - q[:2]
    return np.concatenate([apart, -apart]) / np.linalg.norm(apart) ** 3


def _hoop(u):
    part, share = divmod(min(4 * u, 3.9999), 1)
    energy = [0.02 + 0.18 * share] * 2 + [0.35 + 1.7 * share, 2.5 + 2 * share]
    return [np.pi / 3 * (1 if part else -1), np.sqrt(2 * energy[int(part)])], 10.0


def _springs(q):
    stretch = np.diff(q, prepend=0, append=0)
    return np.diff(stretch + 0.5 * stretch**2 + stretch**3)


def _double_pendulum(a, b, p_a, p_b):
    cosine, sine = np.cos(a - b), np.sin(a - b)
    rate_a, rate_b = np.array([p_a - p_b * cosine, 2 * p_b - p_a * cosine]) / (1 + sine**2)
    return [rate_a, rate_b, -rate_a * rate_b * sine - 2 * np.sin(a), rate_a * rate_b * sine - np.sin(b)]


def _box(size, period):
    return lambda *point: (size * np.subtract(point, 0.5), period)


CASES = {
    "Plummer sphere, Cartesian 3D": System(
        numbered(3), WELL, central(lambda r: r / (1 + r**2) ** 1.5), _rosette, 5, 30, scattered=True
    ),
    "Two gravitating bodies in the plane": System(
        numbered(4),
        {"m": "1 kg", "k": "1 J*m"},
        newton(_attraction, [1, 1, 3, 3]),
        _binary,
        6,
        20,
        scattered=True,
        drifts=True,
    ),
    "Bead on a spinning hoop, four charts": System(
        numbered(1),
        {"m": "1 kg", "g": "1 m/s**2", "l": "1 m", "w": "1.41421356/s"},
        newton(lambda q: np.sin(2 * q) - np.sin(q)),
        _hoop,
        freedom=1,
        orbits=24,
        angles=("q0",),
    ),
    "Lennard-Jones bond": System(
        numbered(1), WELL, newton(lambda q: 12 * (q**-13 - q**-7)), lambda u: ([1, 0.2 + u], 1.0 + u), 1, 10
    ),
    "Fermi–Pasta–Ulam chain of three": System(
        numbered(3), WELL, newton(_springs), _box(0.3, 8.2), 6, 16, periods=8, scattered=True
    ),
    "Double pendulum, small swings": System(
        numbered(2),
        {"m": "1 kg", "g": "1 m/s**2", "l": "1 m"},
        _double_pendulum,
        _box(0.5, 8.2),
        freedom=4,
        orbits=16,
        angles=("q0", "q1"),
        periods=8,
        scattered=True,
    ),
}
