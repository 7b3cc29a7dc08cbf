"""Weigh the solar system from positions alone. Run ``python -m benchmarks.recovery.planets``.

The data is JPL's DE421 ephemeris (Folkner, Williams and Boggs, 2009), which ``geomsindy[examples]`` installs.
"""

import time
from collections.abc import Sequence

import de421
import numpy as np
from jplephem.ephem import Ephemeris

import geomsindy as gs
from benchmarks.speed.timing import print_table

GIANTS = ("sun", "jupiter", "saturn", "uranus", "neptune")
ALL = ("sun", "mercury", "venus", "earth", "moon", "mars", *GIANTS[1:])
_CONSTANTS = dict(zip(ALL, ("GMS", "GM1", "GM2", "GMB", "GMB", "GM4", "GM5", "GM6", "GM7", "GM8"), strict=True))
YEAR_1900, YEAR = 2415020.5, 365.25


def ephemeris(bodies: Sequence[str], days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each body's mass as a share of the Sun's, and the (3 × bodies, n) barycentric positions in km."""
    table = Ephemeris(de421)
    moon = 1 / (1 + table.EMRAT)
    shares, offsets = {"earth": 1 - moon, "moon": moon}, {"earth": -moon, "moon": 1 - moon}
    masses = [getattr(table, _CONSTANTS[body]) * shares.get(body, 1) / table.GMS for body in bodies]
    positions = [
        table.position("earthmoon", days) + offsets[body] * table.position("moon", days)
        if body in offsets
        else table.position(body, days)
        for body in bodies
    ]
    return np.array(masses), np.vstack(positions)


def weigh(bodies: Sequence[str], days: np.ndarray) -> tuple[gs.LagrangianSINDyResult, np.ndarray]:
    """The fit, and the relative error of each mass."""
    masses, positions = ephemeris(bodies, days)
    places = [[f"{axis}_{body}" for axis in "xyz"] for body in bodies]
    velocities = [[f"{name}_dot" for name in block] for block in places]
    names = [name for block in places for name in block]
    data = gs.TrajectoryData.from_series(positions, days, names=names, second_order=True)
    basis = gs.PowerBasis(gs.Norms(velocities), powers=(2,)) + gs.RationalBasis(gs.Distances(places), powers=(1, 2, 3))
    result = gs.identify(data, gs.LagrangianSINDy(basis))
    return result, 2 * result.coefficients[: len(bodies)] / masses - 1


def row(title: str, bodies: Sequence[str], days: np.ndarray) -> list[str]:
    began = time.process_time()
    result, errors = weigh(bodies, days)
    newtonian, worst = len(bodies) * (len(bodies) + 1) // 2, np.abs(errors).argmax()
    counts = [np.count_nonzero(part) for part in np.split(result.coefficients, [newtonian])]
    error, seconds = f"{abs(errors[worst]):.1e} ({bodies[worst]})", f"{time.process_time() - began:.1f}"
    return [title, f"{len(days):,}", f"{counts[0]} of {newtonian}", str(counts[1]), error, seconds]


if __name__ == "__main__":
    cases = [
        ("Sun and giants, 150 years", GIANTS, YEAR_1900 + np.arange(0, 150 * YEAR, 40)),
        ("Sun, planets and Moon, 1990 to 2020", ALL, YEAR_1900 + np.arange(90 * YEAR, 120 * YEAR)),
        ("The same, 2000 to 2030", ALL, YEAR_1900 + np.arange(100 * YEAR, 130 * YEAR)),
    ]
    header = ["Bodies", "Samples", "Newton's terms", "Other terms", "Worst mass", "CPU seconds"]
    print_table("Masses from positions", header, (row(*case) for case in cases))
