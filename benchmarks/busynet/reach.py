"""BuSyNet at new constants, in Cartesian coordinates, across separatrices and on coupled modes.

``python -m benchmarks.busynet.reach [section …]``, with the sections constants, harder, unseen, outliers and planets.
"""

import sys
import warnings
from dataclasses import replace

import numpy as np

import geomsindy as gs
from benchmarks.busynet import harder, planets, systems, unseen
from benchmarks.busynet.targets import formula, timed_fit
from benchmarks.speed.timing import print_table


def quietly(function, *arguments, **keywords):
    """What `function` returns, and how many warnings it raised."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gs.IdentificationWarning)
        return function(*arguments, **keywords), len(caught)


def quartic_well(size, m, c):
    rate = np.sqrt(c / m) * size
    return replace(
        systems.QUARTIC,
        rhs=lambda q, p: [p / m, -c * q**3],
        start=lambda u: ([size * (0.6 + 0.8 * u), 0], 7.4163 / (0.6 + 0.8 * u) / rate),
        parameters={"m": f"{m} kg", "c": f"{c} J/m**4"},
    )


def pendulum(m, g, length):
    return replace(
        systems.PENDULUM,
        rhs=lambda q, p: [p / (m * length**2), -m * g * length * np.sin(q)],
        start=lambda u: (systems.PENDULUM.start(u)[0], systems.PENDULUM.start(u)[1] * np.sqrt(length / g)),
        parameters={"m": f"{m} kg", "g": f"{g} m/s**2", "l": f"{length} m"},
    )


def constants():
    """Each of twelve runs has its own constants, from 1 to 2 in SI units."""
    drawn = np.random.default_rng(0).uniform(1, 2, (12, 3))
    cases = {
        "Quartic well": ([quartic_well(1, m, c) for m, c, _ in drawn], quartic_well(30, 20, 0.1)),
        "Pendulum": ([pendulum(*each) for each in drawn], pendulum(20, 0.1, 20)),
    }

    def rows():
        for title, (trained, new) in cases.items():
            orbits = [each.runs([[u]], 3.3, 600) for each, u in zip(trained, np.linspace(0, 1, 12), strict=True)]
            runs, times = ([orbit[part][0] for orbit in orbits] for part in (0, 1))
            data = gs.TrajectoryData.from_series(runs, times, names=new.names, angles=new.angles)
            result, seconds = timed_fit(data, {name: [s.parameters[name] for s in trained] for name in new.parameters})
            errors, warned = quietly(new.forecast_errors, result.with_constants(**new.parameters), new.held_out(16))
            yield title, f"{errors.mean():.1e}", f"{errors.max():.1e}", warned, seconds

    print_table("Constants ten times outside the trained ones", ["Case", "Mean", "Worst", "Warnings", "Time"], rows())


def held_out_table(title, cases, spoil=lambda data: data):
    def rows():
        for name, system in cases.items():
            truth, figures = system.held_out(16), []
            for noise in (0.0, 0.01):
                result, seconds = timed_fit(spoil(system.training_data(noise)), system.parameters)
                errors, warned = quietly(system.forecast_errors, result, truth)
                doubts = f"{len(result.diagnostics.warnings)}, {warned}"
                figures += [f"{errors.mean():.1e}", f"{errors.max():.1e}", doubts, seconds]
            yield name, result.diagnostics.encoder, *figures

    columns = ["worst", "Warnings: fit, forecasts", "Time"]
    print_table(title, ["Case", "Encoder", "Mean", *columns, "1% noise: mean", *columns], rows())


def with_outliers(data):
    """One reading in 200 is off by up to ten times its variable's spread."""
    rng, (times, runs) = np.random.default_rng(0), zip(*data.runs, strict=True)
    jumps = [10 * run.std(axis=0) * rng.uniform(-1, 1, run.shape) * (rng.random(run.shape) < 0.005) for run in runs]
    runs = [run + jump for run, jump in zip(runs, jumps, strict=True)]
    return gs.TrajectoryData.from_series(runs, list(times), axis=0, names=data.names, angles=data.angles)


def solar_system():
    """Five orbits of each inner planet, with heliocentric momenta m v."""
    *inner, jupiter = [planets.read_cartesian(name, 1 if name == "jupiter" else 5) for name in planets.PLANETS]
    times, runs = [each[2] for each in inner], [np.vstack([q, mass * v]).T for _, mass, _, q, v in inner]
    data, (sun, giant, later, place, velocity) = gs.TrajectoryData.from_series(runs, times), jupiter

    def rows():
        for title, given in {
            "m and k = G M m": lambda m: {"m": f"{m!r} kg", "k": f"{planets.G * sun * m!r} J*m"},
            "G, M and m": lambda m: {"G": f"{planets.G} N*m**2/kg**2", "M": f"{sun!r} kg", "m": f"{m!r} kg"},
        }.items():
            listed = {name: [given(each[1])[name] for each in inner] for name in given(1.0)}
            result, seconds = timed_fit(data, listed)
            model, warned = quietly(result.with_constants, **given(giant))
            forecast, more = quietly(model.simulate, np.append(place[:, 0], giant * velocity[:, 0]), later)
            miss = np.max(np.linalg.norm(forecast[:, :3] - place.T, axis=1) / np.linalg.norm(place, axis=0))
            doubts = f"{len(result.diagnostics.warnings)}, {warned + more}"
            yield title, formula(result), f"{abs(2 * result.coefficients[0] + 1):.0e}", f"{miss:.2%}", doubts, seconds

    header = ["Parameters", "Formula", "Prefactor error", "Largest miss", "Warnings: fit, forecast", "Time"]
    print_table("DE421: the four inner planets, and a period of Jupiter from 2000", header, rows())


OUTLYING = {"Kepler 2D": systems.KEPLER_2D, "Hénon–Heiles": harder.HENON_HEILES}
SECTIONS = {
    "constants": constants,
    "harder": lambda: held_out_table("MSE/variance of 16 held-out orbits of 25 periods", harder.CASES),
    "unseen": lambda: held_out_table("The same for systems that played no part in the design", unseen.CASES),
    "outliers": lambda: held_out_table("The same with gross outliers", OUTLYING, with_outliers),
    "planets": solar_system,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
