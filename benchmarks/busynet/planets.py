"""Planets about the Sun from JPL's DE421 ephemeris, in polar coordinates of their orbital planes."""

import de421
import numpy as np
from jplephem.ephem import Ephemeris

import geomsindy as gs

G, DAY, J2000 = 6.6743e-11, 86400.0, 2451545.0
# The ephemeris's name for each planet's GM, and its period in days.
PLANETS = {"mars": ("GM4", 686.98), "mercury": ("GM1", 87.969)}
SAMPLES_PER_ORBIT = 150


def read_planet(name, orbits):
    """The parameters, the times in seconds from the year 2000, and the (n, 4) states in SI units."""
    ephemeris, (constant, period) = Ephemeris(de421), PLANETS[name]
    days = np.arange(orbits * SAMPLES_PER_ORBIT + 1) * period / SAMPLES_PER_ORBIT
    position, velocity = 1e3 * np.subtract(*(ephemeris.position_and_velocity(b, J2000 + days) for b in (name, "sun")))
    velocity /= DAY
    sun, planet = (getattr(ephemeris, gm) * (1e3 * ephemeris.AU) ** 3 / DAY**2 / G for gm in ("GMS", constant))
    mass = sun * planet / (sun + planet)

    normal = np.cross(position[:, 0], velocity[:, 0])
    axes = np.array([position[:, 0], np.cross(normal, position[:, 0])])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    place, speed = [1, 1j] @ axes @ position, [1, 1j] @ axes @ velocity
    radius, moment = np.abs(place), mass * place.conj() * speed
    states = np.column_stack([radius, np.unwrap(np.angle(place)), moment.real / radius, moment.imag])
    return {"m": f"{mass:.17g} kg", "k": f"{G * sun * planet:.17g} J*m"}, days * DAY, states


def planet_data(times, states):
    return gs.TrajectoryData.from_series(states, times, names=["r", "θ", "p_r", "p_θ"], angles="θ")
