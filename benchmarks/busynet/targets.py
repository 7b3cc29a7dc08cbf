"""BuSyNet's accuracy on every reference case: ``python -m benchmarks.busynet.targets [section …]``.

The sections are published, units, anharmonic, noise and planets. Times are CPU seconds for one fit.
"""

import sys
import time

import numpy as np
from scipy.special import beta

import geomsindy as gs
from benchmarks.busynet import planets, systems
from benchmarks.busynet.published import SETUPS, quiet_fit
from benchmarks.speed.timing import print_table

# From the area of p²/2 + q⁴/4 = H.
QUARTIC_PREFACTOR = (np.pi / beta(0.25, 1.5)) ** (4 / 3)
# Each system, with the leading coefficient of its H.
CASES = {
    "Pendulum, 0.2 to 2 rad": (systems.PENDULUM, 1.0),
    "Kepler 2D, e 0.1 to 0.5": (systems.KEPLER_2D, -0.5),
    "Quartic oscillator": (systems.QUARTIC, QUARTIC_PREFACTOR),
    "Kepler 3D, inclined, e 0.1 to 0.4": (systems.KEPLER_3D, -0.5),
    "Two coupled oscillators": (systems.COUPLED, 1.0),
}
PUBLISHED_PREFACTORS = (1.0, -0.5, -0.5)


def timed_fit(data, parameters, **settings):
    method = gs.BuSyNet(parameters, **settings)
    start = time.process_time()
    return quiet_fit(data, method), f"{time.process_time() - start:.1f} s"


def formula(result):
    return str(result).splitlines()[0]


def prefactor_error(result, true):
    return f"{abs(result.coefficients[0] / true - 1):.0e}"


def published():
    def rows():
        for setup, prefactor in zip(SETUPS, PUBLISHED_PREFACTORS, strict=True):
            (result, seconds), (times, truth) = timed_fit(setup.data(), setup.system.parameters), setup.test_run()
            errors = np.mean((result.simulate(setup.start, times) - truth) ** 2), np.var(result.energy(truth))
            figures = [f"{ours:.0e} ({theirs:.2e})" for ours, theirs in zip(errors, setup.reported, strict=True)]
            yield setup.title, formula(result), prefactor_error(result, prefactor), *figures, seconds

    header = ["Case", "Formula", "Prefactor error", "MSE (paper)", "Var Ĥ on true states (paper)", "Time"]
    print_table("The paper's set-ups", header, rows())


def units():
    """The same orbits for m = 2.5e3 kg, with lengths 300 and times 0.02 times as large, in cm, g, degrees and ms."""
    mass, length, duration = 2.5e3, 300.0, 0.02
    per_unit = {"cm": 1e2 * length, "deg": 180 / np.pi, "g*cm/s": 1e5 * mass * length / duration}
    per_unit["erg*s"] = 1e7 * mass * length**2 / duration

    def rows():
        for setup, prefactor in zip(SETUPS, PUBLISHED_PREFACTORS, strict=True):
            names, angles = setup.system.names, setup.system.angles
            turning = [name in angles for name in names[: len(names) // 2]]
            labels = ["deg" if a else "cm" for a in turning] + ["erg*s" if a else "g*cm/s" for a in turning]
            factors, (times, states) = np.array([per_unit[label] for label in labels]), setup.training_run()
            given = {"t": "ms", **dict(zip(names, labels, strict=True))}
            data = gs.TrajectoryData.from_series(
                states * factors, 1e3 * duration * times, names=names, angles=angles, units=given
            )
            stiffness = f"{mass * length**3 / duration**2} J*m" if angles else f"{mass / duration**2} N/m"
            result, _ = timed_fit(data, {"m": f"{mass / 1e3} tonne", "k": stiffness})
            times, truth = setup.test_run()
            forecast = result.simulate(truth[0] * factors, 1e3 * duration * times) / factors
            yield (
                setup.title,
                formula(result),
                prefactor_error(result, prefactor),
                f"{np.mean((forecast - truth) ** 2):.0e}",
            )

    print_table("Other sizes and units", ["Case", "Formula", "Prefactor error", "MSE, scaled back"], rows())


def held_out_rows(noise):
    for title, (system, prefactor) in CASES.items():
        result, seconds = timed_fit(system.training_data(noise), system.parameters)
        errors = system.forecast_errors(result, system.held_out(16))
        figures = prefactor_error(result, prefactor), f"{errors.mean():.1e}", f"{errors.max():.1e}"
        yield title, system.orbits, result.exponents["I"], *figures, len(result.diagnostics.warnings), seconds


HELD_OUT = ["Case", "Orbits", "Exponent", "Prefactor error", "MSE/variance, mean", "worst", "Warnings", "Time"]


def anharmonic():
    print_table("16 held-out orbits of 25 periods", HELD_OUT, held_out_rows(0.0))
    print()
    for system in (systems.KEPLER_2D, systems.KEPLER_3D):
        result, _ = timed_fit(system.training_data(), system.parameters, form="general", iterations=1)
        # 1/H = −2 (ΣI)² / (m k²)
        true = [-2 * len(term.free_symbols) for term in result.terms]
        error = np.abs(result.coefficients / true - 1).max()
        print(f"Eq. 10: {formula(result)}, with every coefficient within {error:.0e}")
    data = systems.COUPLED.training_data()
    result, _ = timed_fit(data, systems.COUPLED.parameters)
    starts = np.array([states[0] for _, states in data.runs])
    true = (starts[:, :2] @ [[1, 1], [1, -1]]) ** 2 * np.sqrt([1, 2]) / 4
    print(
        f"Coupled: {formula(result)}, with the normal-mode actions within {np.abs(result.actions / true - 1).max():.0e}"
    )


def noise():
    def published_rows():
        for setup, prefactor in zip(SETUPS, PUBLISHED_PREFACTORS, strict=True):
            (result, seconds), (times, truth) = timed_fit(setup.data(0.01), setup.system.parameters), setup.test_run()
            angles = np.isin(setup.system.names, setup.system.angles)
            error = f"{systems.relative_error(result.simulate(setup.start, times), truth, angles):.1e}"
            figures = prefactor_error(result, prefactor), error, error, len(result.diagnostics.warnings)
            yield f"The paper's {setup.title}", 1, result.exponents["I"], *figures, seconds

    print_table("1% noise, forecast from a clean start", HELD_OUT, (*published_rows(), *held_out_rows(0.01)))


def real_planets():
    def rows():
        for name in ("mars", "mercury"):
            parameters, times, states = planets.read_planet(name, 20)
            split = 10 * planets.SAMPLES_PER_ORBIT
            result, seconds = timed_fit(planets.planet_data(times[:split], states[:split]), parameters)
            forecast, truth = result.simulate(states[split], times[split:]), states[split:]
            places = [z[:, 0] * np.exp(1j * z[:, 1]) for z in (forecast, truth)]
            miss = np.abs(np.subtract(*places)).max()
            error = systems.relative_error(forecast, truth, np.arange(4) == 1)
            figures = f"{miss / 1e3:,.0f} km ({miss / truth[:, 0].mean():.0e} of the radius)", f"{error:.0e}"
            yield name.title(), formula(result), prefactor_error(result, -0.5), *figures, seconds

    header = ["Planet", "Formula", "Prefactor error", "Largest miss", "MSE/variance", "Time"]
    print_table("DE421: ten orbits from 2000, then a forecast of the next ten", header, rows())


SECTIONS = {"published": published, "units": units, "anharmonic": anharmonic, "noise": noise, "planets": real_planets}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
