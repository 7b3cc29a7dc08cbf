"""Formulas and forecasts against closed forms and SciPy. The largest cases are in benchmarks/busynet."""

import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy.special import beta, ellipe, ellipk
from sympy import sympify

import geomsindy as gs

SPRING, GRAVITY = {"m": "1 kg", "k": "1 N/m"}, {"m": "1 kg", "k": "1 J*m"}
CHAIN = np.array([[2.0, -1, 0], [-1, 2, -1], [0, -1, 2]])


def kepler(r, _, p_r, p_theta):
    return [p_r, p_theta / r**2, p_theta**2 / r**3 - r**-2, 0]


def kepler_3d(r, theta, _, p_r, p_theta, p_phi):
    tangential = p_theta**2 + (p_phi / np.sin(theta)) ** 2
    tilt = p_phi**2 * np.cos(theta) / (r**2 * np.sin(theta) ** 3)
    return [p_r, p_theta / r**2, p_phi / (r * np.sin(theta)) ** 2, tangential / r**3 - r**-2, tilt, 0]


def chain(*z):
    return [*z[3:], *(-CHAIN @ z[:3])]


def pericentre(axis, eccentricity, sense=1):
    return [axis * (1 - eccentricity), 0, 0, sense * np.sqrt(axis * (1 - eccentricity**2))]


def noisy(run):
    return run + 0.01 * np.minimum(run.std(axis=0), 1) * np.random.default_rng(int(1e6 * abs(run[0]).sum())).normal(
        size=run.shape
    )


def test_the_papers_oscillator(fit, forecast_error):
    result = fit(lambda q, p: [p, -q], [[0.6, 0]], 7, SPRING, samples=1000)
    assert result.terms == [sympify("I0*sqrt(k)/sqrt(m)")]
    assert result.coefficients == pytest.approx([1], rel=1e-9)
    assert result.actions == pytest.approx(np.array([[0.18]]), rel=1e-9)
    assert result.diagnostics.iterations == 0
    assert forecast_error(result, lambda q, p: [p, -q], [0.6, 0], 40 * np.pi) < 1e-14


@pytest.mark.parametrize(
    ("rhs", "start", "angles", "total"),
    [(kepler, [0.25, 0, 0, 0.5], [1], "I0 + I1"), (kepler_3d, [0.25, np.pi / 2, 0, 0, 0, 0.5], [1, 2], "I0 + I1 + I2")],
)
def test_the_papers_circular_orbits(fit, forecast_error, rhs, start, angles, total):
    with pytest.warns(gs.IdentificationWarning, match="do not determine every coefficient"):
        result = fit(rhs, [start], 10, GRAVITY, angles=angles, samples=10_000)
    assert result.terms == [sympify(f"k**2*m/({total})**2")]
    assert result.coefficients == pytest.approx([-0.5], rel=1e-9)
    assert forecast_error(result, rhs, start, 20) < 1e-14


def test_the_kepler_example():
    result, error = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "busynet_kepler.py"))["main"]()
    assert result.terms == [sympify("k**2*m/(I0 + I1)**2")]
    assert result.coefficients == pytest.approx([-0.5], rel=1e-8)
    assert 0 < error < 1e-6


def test_the_pendulum(pendulum, forecast_error):
    squares = np.sin(np.linspace(0.2, 2, 12) / 2) ** 2
    actions = 0.5 * np.sqrt(9.81 / 0.5) * 8 / np.pi * (ellipe(squares) - (1 - squares) * ellipk(squares))
    assert pendulum.actions[:, 0] == pytest.approx(actions, rel=1e-8)
    assert pendulum.coefficients[:2] == pytest.approx([1, -1 / 16], rel=1e-3)
    assert pendulum.energy([1.0, 0.0]) == pytest.approx(9.81 * (1 - np.cos(1)), rel=1e-4)
    assert forecast_error(pendulum, lambda q, p: [2 * p, -9.81 * np.sin(q)], [1.2, 0.9], 40) < 1e-6


def test_the_quartic_oscillator_with_noise(fit, forecast_error):
    def rhs(q, p):
        return [p, -(q**3)]

    starts = [[a, 0] for a in np.linspace(0.6, 1.4, 12)]
    result = fit(rhs, starts, 30, {"m": "1 kg", "c": "1 J/m**4"}, samples=600, spoil=noisy)
    assert result.exponents["I"] == Fraction(4, 3)
    error = abs(result.coefficients[0] - (np.pi / beta(0.25, 1.5)) ** (4 / 3))
    assert error < 4 * result.standard_errors[0] < 1e-3
    assert forecast_error(result, rhs, [1.05, 0], 175) < 1e-2


def test_the_morse_series_ends_after_two_terms(fit, forecast_error):
    def rhs(q, p):
        return [p, 2 * np.exp(-2 * q) - 2 * np.exp(-q)]

    starts = [[0, speed] for speed in np.linspace(0.2, 1, 8)]
    result = fit(rhs, starts, 20, {"m": "1 kg", "D": "1 J", "a": "1/m"}, tolerance=1e-5)
    assert result.terms == [sympify("I0*a*sqrt(D)/sqrt(m)"), sympify("I0**2*a**2/m")]
    assert result.coefficients == pytest.approx([np.sqrt(2), -0.5], rel=1e-7)
    assert forecast_error(result, rhs, [0, 0.6], 120) < 1e-4


def test_a_rotating_pendulum(fit, forecast_error):
    def rhs(q, p):
        return [p, -np.sin(q)]

    starts, parameters = [[0, speed] for speed in np.linspace(3, 4, 8)], {"m": "1 kg", "g": "1 m/s**2", "l": "1 m"}
    result = fit(rhs, starts, 8, parameters, angles=[0], tolerance=1e-5)
    assert result.coefficients[:2] == pytest.approx([1 / 2, 1 / 4], rel=0.02)
    assert forecast_error(result, rhs, [0, 3.5], 50) < 1e-4


def test_retrograde_orbits_with_gaps_and_uneven_times_give_all_of_eq_10(solve, forecast_error):
    rng = np.random.default_rng(0)
    times = np.concatenate([[0], np.sort(rng.uniform(0, 20, 300))])
    runs = np.array([solve(kepler, pericentre(a, e, -1), times) for a in (0.9, 1, 1.1) for e in (0.1, 0.17, 0.24)])
    runs[rng.random(runs.shape) < 0.05] = np.nan
    data = gs.TrajectoryData.from_series(list(runs), times, angles=[1])
    result = gs.identify(data, gs.BuSyNet(GRAVITY, form="general", tolerance=1e-5))
    assert result.coefficients == pytest.approx([-2, -4, -2], rel=1e-6)
    assert (result.diagnostics.rank, result.diagnostics.unknowns) == (3, 3)
    assert result.frequencies([0.02, -0.98]) == pytest.approx([1, -1], rel=1e-6)
    assert forecast_error(result, kepler, pericentre(1.02, 0.2, -1), 157) < 1e-3


def test_inclined_eccentric_orbits_give_the_formula(fit, forecast_error):
    rng, starts = np.random.default_rng(0), []
    for axis, eccentricity, inclination in rng.uniform([0.8, 0.1, 0.3], [1.2, 0.3, 0.8], (6, 3)):
        r, _, _, momentum = pericentre(axis, eccentricity)
        starts.append([r, np.pi / 2, 0, 0, momentum * np.sin(inclination), momentum * np.cos(inclination)])
    with pytest.warns(gs.IdentificationWarning, match="The encoder does not map"):
        fit(kepler_3d, starts, 20, GRAVITY, angles=[1, 2], training="network", iterations=1)
    result = fit(kepler_3d, starts, 20, GRAVITY, angles=[1, 2])
    general = fit(kepler_3d, starts, 20, GRAVITY, angles=[1, 2], form="general")
    assert general.coefficients == pytest.approx([-2, -4, -4, -2, -4, -2], rel=1e-6)
    assert forecast_error(result, kepler_3d, np.add(starts[0], [0, 0.3, 20, 0, -0.02, -0.02]), 157) < 1e-10
    assert result.terms == [sympify("k**2*m/(I0 + I1 + I2)**2")]
    assert result.coefficients == pytest.approx([-0.5], rel=1e-8)
    assert result.actions[:, 1] == pytest.approx([np.hypot(*z[4:]) - z[5] for z in starts], rel=1e-7)


@pytest.mark.parametrize(("spoil", "error"), [(np.copy, 1e-8), (noisy, 5e-3)], ids=["clean", "noisy"])
def test_three_coupled_oscillators_give_their_normal_modes(fit, forecast_error, spoil, error):
    starts = np.random.default_rng(1).uniform(-1, 1, (3, 6))
    result = fit(chain, starts, 60, SPRING, samples=1000, spoil=spoil)
    squares, modes = np.linalg.eigh(CHAIN)
    actions = ((starts[:, :3] @ modes) ** 2 * squares + (starts[:, 3:] @ modes) ** 2) / (2 * np.sqrt(squares))
    assert result.actions == pytest.approx(actions, abs=error)
    assert result.coefficients == pytest.approx(np.sqrt(squares), rel=error)
    assert forecast_error(result, chain, starts[0], 200) < error


def test_normal_modes_that_were_excited_one_at_a_time(fit):
    squares, modes = np.linalg.eigh(CHAIN)
    result = fit(chain, [[*mode, 0, 0, 0] for mode in modes.T], 40, SPRING)
    assert result.coefficients == pytest.approx(np.sqrt(squares), rel=1e-8)
    assert result.actions == pytest.approx(np.diag(np.sqrt(squares) / 2), abs=1e-8)


def test_a_superfluous_parameter_drops_out(fit):
    result = fit(lambda q, p: [p, -q], [[0.3, 0], [0.6, 0], [1, 0]], 15, SPRING | {"length": "2 m"})
    assert result.terms == [sympify("I0*sqrt(k)/sqrt(m)")]
    assert result.exponents["I"] is None


@pytest.mark.filterwarnings("ignore::geomsindy.errors.IdentificationWarning")
def test_the_papers_recipe_lowers_its_error(fit):
    def error(epochs):
        result = fit(lambda q, p: [p, -q], [[0.6, 0]], 7, SPRING, training="paper", iterations=epochs)
        assert result.coefficients == pytest.approx([1], rel=0.01)
        return result.energy(0.6 * np.array([np.cos(np.arange(20)), np.sin(np.arange(20))])).var()

    assert error(200) < error(1) / 100


@pytest.mark.filterwarnings("ignore::geomsindy.errors.IdentificationWarning")
def test_the_papers_recipe_can_start_from_nothing_and_follows_its_settings(fit):
    def coefficient(**settings):
        options = {"training": "paper", "warm_start": False, "samples": 60, "width": 4}
        return fit(lambda q, p: [p, -q], [[0.6, 0]], 7, SPRING, **options, **settings).coefficients[0]

    first = coefficient(iterations=1)
    assert abs(first - 1) > 0.2
    assert coefficient(iterations=80, learning_rate=0.02) == pytest.approx(1, abs=0.03)
    # Only the loss of the angles' rates knows of H.
    assert coefficient(iterations=10, learning_rate=0.02, loss_weights=(1, 0, 1)) == pytest.approx(first, abs=2e-3)


def test_noisy_kepler_orbits_are_fitted_whole(fit, forecast_error):
    starts = [pericentre(a, e) for a in (0.8, 1, 1.2) for e in (0.1, 0.3, 0.5)]
    result = fit(kepler, starts, 24, GRAVITY, angles=[1], samples=600, spoil=noisy)
    errors = [forecast_error(result, kepler, pericentre(1.1, e), 180) for e in (0.15, 0.45)]
    assert max(errors) < 30 * result.diagnostics.forecast_error < 3e-3


def test_the_seed_fixes_the_result(fit):
    def record(seed):
        starts = [[a, 0] for a in (0.9, 1, 1.1)]
        parameters = {"m": "1 kg", "c": "1 J/m**4"}
        return fit(
            lambda q, p: [p, -(q**3)], starts, 20, parameters, training="network", seed=seed, tolerance=1e-3
        ).to_record()

    assert record(3) == record(3) != record(4)
