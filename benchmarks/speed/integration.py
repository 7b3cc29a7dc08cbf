"""Integration beside SciPy, PySINDy and heyoka, each at the loosest setting that reaches the same accuracy.

Run it with ``python -m benchmarks.speed.integration``. A first call includes compilation, but not imports.
"""

import math
from functools import partial

import de421
import numpy as np
import pysindy
from jplephem import Ephemeris
from scipy.integrate import solve_ivp

import geomsindy as gs
from benchmarks.speed import heyoka_runs
from benchmarks.speed.timing import best_time, first_and_warm, format_ratio, format_time, print_table, timed
from geomsindy.integrators.adaptive.kernel import adaptive_kernel
from geomsindy.integrators.field import cached_field

ENERGY_ERROR = 1e-10
TOLERANCES = 10.0 ** -np.arange(6, 13.6, 0.5)


def cold_and_warm(function, model=None):
    """Like `first_and_warm`, with nothing left compiled from the search for a setting."""
    if model is not None:
        vars(model).pop("_field", None)
    cached_field.cache_clear()
    adaptive_kernel.cache_clear()
    heyoka_runs.forget_code()
    return first_and_warm(function)


def loosest(make_run, settings, error_of, target):
    """The first setting, of those from loose to tight, whose error is within `target`."""
    for setting in settings:
        try:
            if error_of(make_run(setting)()) <= target:
                return setting
        except gs.IntegrationError:
            continue
    raise AssertionError(f"No setting reaches an error of {target:g}.")


def lorenz(t, state):
    x, y, z = state
    return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]


def van_der_pol(t, state):
    x, y = state
    return [y, 2 * (1 - x * x) * y - x]


def lorenz96(t, x):
    ring = np.concatenate((x[-2:], x, x[:1]))
    return (ring[3:] - ring[:-3]) * ring[1:-2] - x + 8


def simulation_row(label, field, degree, start, span, target):
    """Both packages fit the same exact derivatives, and simulate their own model."""
    times = np.linspace(0, span, 1001)
    samples = np.random.default_rng(0).normal(size=(2000, len(start)))
    derivatives = np.array([field(0, sample) for sample in samples])
    ours = gs.identify(gs.TrainingData(samples, derivatives, axis=0), gs.SINDy(gs.CompoundBasis(polyorder=degree)))
    theirs = pysindy.SINDy(pysindy.STLSQ(0.1), pysindy.PolynomialLibrary(degree)).fit(samples, t=1, x_dot=derivatives)

    def with_ours(rtol):
        return partial(ours.simulate, start, times, rtol=rtol)

    def with_scipy(tol):
        return lambda: solve_ivp(field, (0, span), start, "DOP853", times, rtol=tol, atol=tol).y.T

    def with_pysindy(method, tol):
        return partial(theirs.simulate, start, times, integrator_kws={"method": method, "rtol": tol, "atol": tol})

    truth = with_scipy(2.3e-14)()

    def error_of(states):
        return abs(states - truth).max() / abs(truth).max()

    first, warm, _ = cold_and_warm(with_ours(loosest(with_ours, TOLERANCES, error_of, target)), ours)
    tolerance = loosest(with_scipy, TOLERANCES, error_of, target)
    scipy_time = best_time(with_scipy(tolerance))

    # PySINDy calls solve_ivp, so the cheap hand-written field finds its best method and tolerance.
    def solve(method, tol):
        return partial(solve_ivp, field, (0, span), start, method, times, rtol=tol, atol=tol)

    lsoda = loosest(partial(solve, "LSODA"), TOLERANCES, lambda solution: error_of(solution.y.T), target)
    setting = min(("DOP853", tolerance), ("LSODA", lsoda), key=lambda choice: solve(*choice)().nfev)
    pysindy_time, states = timed(with_pysindy(*setting))
    assert error_of(states) < 10 * target
    peers = [cell for time in (scipy_time, pysindy_time) for cell in (format_time(time), format_ratio(time, warm))]
    return [label, f"{target:g}", format_time(first), format_time(warm), *peers]


def splitting_run(model, starts, times, every):
    """Splitting(8), with `every` steps between two of `times`."""
    q0, p0 = np.split(starts, 2, axis=-1)
    step = times[1] / every
    return lambda: (
        gs.integrate(gs.HODEProblem(model, times[[0, -1]], step, q0, p0), gs.Splitting(8), save_every=every).states
    )


def energy_error(model, states):
    energies = model.energy(states)
    return abs(energies / energies[..., :1] - 1).max()


def step_counts(least):
    """Whole numbers from `least`, about 3% apart."""
    return sorted({math.ceil(least * 1.03**k) for k in range(150)})


def comparison_row(label, model, ours, theirs):
    """Time our run, and the fastest of theirs."""
    first, warm, _ = cold_and_warm(ours, model)
    their_first, their_warm, _ = min(map(cold_and_warm, theirs), key=lambda timing: timing[1])
    return [label, *map(format_time, (first, warm, their_first, their_warm)), format_ratio(their_warm, warm)]


def assert_agreement(ours, theirs):
    sizes = abs(ours).reshape(-1, ours.shape[-1]).max(axis=0)
    assert (abs(ours - theirs) < 1e-5 * sizes).all()


def long_run_row(label, model, start, span, longest_step, equations=None):
    times, error_of = np.linspace(0, span, 201), partial(energy_error, model)
    ours = partial(splitting_run, model, start)
    theirs = partial(heyoka_runs.single_run, equations or heyoka_runs.Equations(model), start)
    every = loosest(partial(ours, times), step_counts(times[1] / longest_step), error_of, ENERGY_ERROR)
    order = loosest(partial(theirs, times, compact=True), heyoka_runs.ORDERS, error_of, ENERGY_ERROR)
    # Chaos parts any two runs in the end, so they are compared over the first hundred steps.
    early = np.arange(101) * times[1] / every
    assert_agreement(ours(early, 1)(), theirs(early, order, compact=True)())
    return comparison_row(label, model, ours(times, every), [theirs(times, order), theirs(times, order + 2)])


def ensemble_row(label, model, starts, times, ours, settings, error_of, target):
    theirs = partial(heyoka_runs.batch_run, heyoka_runs.Equations(model), starts, times)
    sizes = heyoka_runs.batch_sizes()
    order = loosest(partial(theirs, size=sizes[0]), heyoka_runs.ORDERS, error_of, target)
    our_run = ours(loosest(ours, settings, error_of, target))
    assert_agreement(our_run()[:, :2], theirs(order, sizes[0])()[:, :2])
    return comparison_row(label, model, our_run, [theirs(order + extra, size) for extra in (0, 2) for size in sizes])


def outer_planets():
    """The masses, G and the state of the Sun and the four giants in 2000, in solar masses, au and days."""
    ephemeris = Ephemeris(de421)
    masses = np.array([ephemeris.GMS, ephemeris.GM5, ephemeris.GM6, ephemeris.GM7, ephemeris.GM8]) / ephemeris.GMS
    bodies = ("sun", "jupiter", "saturn", "uranus", "neptune")
    motion = np.array([ephemeris.position_and_velocity(body, 2451545.0) for body in bodies])[..., 0] / ephemeris.AU
    motion -= np.average(motion, axis=0, weights=masses)
    return masses, ephemeris.GMS, np.concatenate([motion[:, 0].ravel(), (masses[:, None] * motion[:, 1]).ravel()])


def simulation_rows():
    yield simulation_row("Lorenz, to t = 10", lorenz, 2, np.array([-8.0, 8, 27]), 10, 1e-6)
    yield simulation_row("Van der Pol, to t = 30", van_der_pol, 3, np.array([2, 0.5]), 30, 1e-9)
    yield simulation_row("Lorenz-96 in 10 variables, to t = 5", lorenz96, 2, 4 * np.sin(np.arange(10.0)), 5, 1e-7)


def long_run_rows():
    random = np.random.default_rng(0)
    yield long_run_row(
        "Hénon–Heiles, to t = 10⁵", gs.systems.henon_heiles(), np.array([0.1, -0.15, 0.4, 0.15]), 1e5, 1.5
    )
    for count, span in ((8, 1e4), (32, 2e3)):
        start = random.normal(scale=0.5, size=2 * count)
        yield long_run_row(f"Toda, {count} particles, to t = {span:,.0f}", gs.systems.toda(count), start, span, 1.0)
    masses, G, start = outer_planets()
    model, equations = gs.systems.nbody(masses, 3, G), heyoka_runs.Gravity(masses, G)
    yield long_run_row("Outer planets, 10⁵ years", model, start, 365.25e5, 1000, equations)


def ensemble_rows():
    random = np.random.default_rng(0)
    cases = (
        ("Hénon–Heiles", gs.systems.henon_heiles(), random.uniform(-0.22, 0.22, (1000, 4)), 1000),
        ("Toda, 8 particles", gs.systems.toda(8), random.normal(scale=0.5, size=(1000, 16)), 100),
    )
    for label, model, starts, span in cases:
        times = np.linspace(0, span, 11)
        ours, error_of = partial(splitting_run, model, starts, times), partial(energy_error, model)
        label = f"{label}, to t = {span:,}, `Splitting(8)`"
        yield ensemble_row(label, model, starts, times, ours, step_counts(times[1]), error_of, ENERGY_ERROR)

    model, starts, times = gs.systems.van_der_pol(2), random.uniform(-2, 2, (1000, 2)), np.linspace(0, 100, 11)
    truth = heyoka_runs.batch_run(heyoka_runs.Equations(model), starts, times, 20, heyoka_runs.batch_sizes()[0])()
    yield ensemble_row(
        "Van der Pol, to t = 100, `simulate` to an error of 1e-9",
        *(model, starts, times, lambda rtol: partial(model.simulate, starts, times, rtol=rtol), TOLERANCES),
        *(lambda states: abs(states - truth).max() / abs(truth).max(), 1e-9),
    )


def first_call_rows():
    random = np.random.default_rng(0)
    models = {
        "Pendulum": gs.systems.pendulum,
        "Toda, 64 particles": partial(gs.systems.toda, 64),
        "Ten bodies in 3D": partial(gs.systems.nbody, random.uniform(1, 2, 10)),
    }
    for label, make in models.items():
        building, model = timed(make)
        start = 3 * random.normal(size=len(model.names)) if "bodies" in label else random.normal(size=len(model.names))
        problem = gs.HODEProblem(model, (0, 0.1), 0.01, *np.split(start, 2))
        calls = [partial(gs.integrate, problem, method) for method in (gs.Splitting(8), gs.Gauss(4))]
        calls.append(partial(model.simulate, start, [0, 0.1]))
        yield [label, format_time(building), *(format_time(cold_and_warm(call, model)[0]) for call in calls)]


def run():
    header = ["System", "Error", "First call", "Warm", "SciPy DOP853", "Ratio", "PySINDy", "Ratio"]
    print_table("`simulate`, 1,001 saved states", header, simulation_rows())
    header = ["System", "First call", "Warm", "heyoka, first call", "heyoka, warm", "Ratio"]
    print_table("Long runs of `Splitting(8)`, to an energy error of 1e-10", header, long_run_rows())
    print_table("Ensembles of 1,000 starts, beside heyoka's batch mode on all cores", header, ensemble_rows())
    header = ["System", "Building it", "`Splitting(8)`", "`Gauss(4)`", "`simulate`"]
    print_table("The first integration of a new model", header, first_call_rows())


if __name__ == "__main__":
    run()
