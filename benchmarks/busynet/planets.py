"""Planets about the Sun from JPL's DE421 ephemeris."""

import de421
import numpy as np
from jplephem.ephem import Ephemeris

import geomsindy as gs

G, DAY, J2000 = 6.6743e-11, 86400.0, 2451545.0
# The ephemeris's name for each planet's GM, and its period in days.
PLANETS = {
    "mercury": ("GM1", 87.969),
    "venus": ("GM2", 224.70),
    "earthmoon": ("GMB", 365.256),
    "mars": ("GM4", 686.98),
    "jupiter": ("GM5", 4332.6),
}
SAMPLES_PER_ORBIT = 150


def read_cartesian(name, orbits):
    """The masses of the Sun and the planet, the seconds from the year 2000, and the (3, n) positions and velocities."""
    ephemeris, (constant, period) = Ephemeris(de421), PLANETS[name]
    days = np.arange(orbits * SAMPLES_PER_ORBIT + 1) * period / SAMPLES_PER_ORBIT
    position, velocity = 1e3 * np.subtract(*(ephemeris.position_and_velocity(b, J2000 + days) for b in (name, "sun")))
    sun, planet = (getattr(ephemeris, gm) * (1e3 * ephemeris.AU) ** 3 / DAY**2 / G for gm in ("GMS", constant))
    return float(sun), float(planet), days * DAY, position, velocity / DAY


def read_planet(name, orbits):
    """The parameters, the times, and the (n, 4) polar states in the orbital plane, in SI units."""
    sun, planet, times, position, velocity = read_cartesian(name, orbits)
    mass = sun * planet / (sun + planet)
    normal = np.cross(position[:, 0], velocity[:, 0])
    axes = np.array([position[:, 0], np.cross(normal, position[:, 0])])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    place, speed = [1, 1j] @ axes @ position, [1, 1j] @ axes @ velocity
    radius, moment = np.abs(place), mass * place.conj() * speed
    states = np.column_stack([radius, np.unwrap(np.angle(place)), moment.real / radius, moment.imag])
    return {"m": f"{mass:.17g} kg", "k": f"{G * sun * planet:.17g} J*m"}, times, states


def planet_data(times, states):
    return gs.TrajectoryData.from_series(states, times, names=["r", "θ", "p_r", "p_θ"], angles="θ")
