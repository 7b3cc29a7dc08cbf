"""Recover Newton's law of gravity from the real solar system, then follow the result for 100,000 years.

The data is JPL's DE421 ephemeris (Folkner, Williams and Boggs, 2009), which ``geomsindy[examples]`` installs.
"""

import time
from itertools import combinations
from typing import NamedTuple

import de421
import numpy as np
from jplephem.ephem import Ephemeris

import geomsindy as gs

BODIES = {"sun": "GMS", "jupiter": "GM5", "saturn": "GM6", "uranus": "GM7", "neptune": "GM8"}
G = 6.6743e-11
DAY = 86400.0
YEAR = 365.25 * DAY
JULIAN_DATES = np.arange(2415020.5, 2469807.5, 40.0)  # 1900 to 2050


class Outcome(NamedTuple):
    result: gs.HamiltonianSINDyResult
    true_coefficients: np.ndarray
    energy_errors: np.ndarray


def read_ephemeris() -> tuple[np.ndarray, np.ndarray]:
    """The masses in kg, and the (30, n) positions in m and momenta in kg m/s."""
    ephemeris = Ephemeris(de421)
    metres = 1e3 * ephemeris.AU
    masses = np.array([getattr(ephemeris, constant) * metres**3 / DAY**2 / G for constant in BODIES.values()])
    kilometres, per_day = zip(*(ephemeris.position_and_velocity(body, JULIAN_DATES) for body in BODIES), strict=True)
    momenta = [mass * 1e3 * velocity / DAY for mass, velocity in zip(masses, per_day, strict=True)]
    return masses, np.vstack([1e3 * np.vstack(kilometres), *momenta])


def main() -> Outcome:
    began = time.perf_counter()
    masses, states = read_ephemeris()
    positions = [[f"{axis}_{body}" for axis in "xyz"] for body in BODIES]
    momenta = [[f"p{name}" for name in block] for block in positions]
    names = [name for block in positions + momenta for name in block]
    data = gs.TrajectoryData.from_series(states, JULIAN_DATES * DAY, names=names)

    basis = gs.PowerBasis(gs.Norms(momenta), powers=(2,)) + gs.RationalBasis(gs.Distances(positions), powers=(1, 2, 3))
    result = gs.identify(data, gs.HamiltonianSINDy(basis))

    # The fit has not seen the masses. Newton's Hamiltonian is Σ |p|²/2m − Σ G m m'/r.
    pairs = sorted(combinations(range(len(BODIES)), 2), key=lambda pair: pair[::-1])
    truth = np.array([*(1 / (2 * masses)), *(-G * masses[i] * masses[j] for i, j in pairs), *np.zeros(2 * len(pairs))])
    bodies = list(BODIES)
    labels = [f"|p|² of {body}" for body in bodies]
    labels += [f"1/r{power} of {bodies[i]}–{bodies[j]}" for power in ("", "²", "³") for i, j in pairs]
    print(f"{result.nterms} of {len(result.terms)} candidate terms, from {states.shape[1]:,} samples in SI units\n")
    print(f"{'term':24}{'found':>14}{'ephemeris':>14}{'difference':>12}")
    for label, found, true in zip(labels, result.coefficients, truth, strict=True):
        if found or true:
            print(f"{label:24}{found:14.6e}{true:14.6e}{abs(found - true) / max(abs(found), abs(true)):12.1e}")

    q0, p0 = np.split(states[:, 0], 2)
    problem = gs.HODEProblem(result, (0.0, 1e5 * YEAR), YEAR / 2, q0, p0)
    _, errors = gs.compute_invariant_error(gs.integrate(problem, gs.Splitting(8), save_every=20))
    first, last = (np.abs(half).max() for half in np.array_split(errors, 2))
    print(f"\nLargest relative energy error: {first:.1e} in the first 50,000 years, {last:.1e} in the next 50,000.")
    print(f"All in {time.perf_counter() - began:.1f} s.")
    return Outcome(result, truth, errors)


if __name__ == "__main__":
    main()
