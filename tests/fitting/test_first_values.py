"""Constants inside terms are found from poor guesses or none, on trajectories and on derivatives."""

import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit

import geomsindy as gs

CUBIC = gs.CompoundBasis(polyorder=3)


def series(field, starts, t, level=0.01, **options):
    runs = [solve_ivp(field, (0, t[-1]), x, "DOP853", t, rtol=1e-10, atol=1e-12).y.T for x in starts]
    rng, size = np.random.default_rng(0), np.vstack(runs).std(axis=0)
    noisy = [run + level * size * rng.standard_normal(run.shape) for run in runs]
    if options.get("second_order"):
        noisy = [run[:, :1] for run in noisy]
    return gs.TrajectoryData.from_series(noisy, t, axis=0, **options)


def uptake(unit=1.0):
    def field(t, x):
        return unit * (0.6 - 1.5 * x / (0.3 * unit + x))

    return series(field, [[0.02 * unit], [2.5 * unit]], np.linspace(0, 4, 120), names=["x"])


@pytest.mark.parametrize("guess", [None, 0.06, 1.5])
def test_a_saturation_is_chosen_from_among_polynomials(guess):
    method = gs.SINDy(CUBIC + gs.CustomBasis(["x/(K + x)"]), unknowns={"K": gs.Unknown(guess, low=0)})
    result = gs.identify(uptake(), method)
    assert result.coefficients[:, 0] == pytest.approx([0.6, 0, 0, 0, -1.5], rel=0.05)
    assert result.constants["K"] == pytest.approx(0.3, rel=0.08)


def test_bounds_that_hold_none_of_the_values_that_are_usually_tried():
    x = np.linspace(0.5, 1.5, 50)
    method = gs.SINDy(gs.CustomBasis(["x**n"]), unknowns={"n": gs.Unknown(low=20, high=21)})
    assert gs.identify(gs.TrainingData(x, x**20.3, names=["x"]), method).constants["n"] == pytest.approx(20.3)


def test_the_range_that_is_scanned_follows_the_units():
    method = gs.SINDy(CUBIC + gs.CustomBasis(["x/(K + x)"]), unknowns=["K"])
    plain, small = (gs.identify(uptake(unit), method).constants["K"] for unit in (1.0, 1e-7))
    assert small == pytest.approx(1e-7 * plain, rel=1e-3)


@pytest.mark.parametrize(
    ("term", "guess", "truth"),
    [
        ("sin(w*t + c)", None, 1.7),
        ("sin(w*t + c)", 7.0, 1.7),
        ("sin(w*(t - c))", None, 1.7),
        ("cos(2*pi*(t - c)/w)", None, 2 * np.pi / 1.7),
    ],
)
def test_a_drive_of_unknown_frequency_and_phase_from_positions(term, guess, truth):
    def field(t, z):
        return z[1], -z[0] - 0.3 * z[1] + 0.8 * np.sin(1.7 * t + 0.6)

    data = series(field, [[1.5, 0]], np.linspace(0, 40, 400), names=["x"], second_order=True)
    basis = gs.CompoundBasis(polyorder=1) + gs.CustomBasis([term])
    result = gs.identify(data, gs.SINDy(basis, unknowns={"w": gs.Unknown(guess), "c": gs.Unknown()}))
    assert abs(result.constants["w"]) == pytest.approx(truth, rel=2e-3)
    assert np.abs(result.coefficients[:, 1]) == pytest.approx([0, 1, 0.3, 0.8], rel=0.03)


def test_a_frequency_keeps_the_sign_of_its_guess():
    data = series(lambda t, x: np.sin(-1.7 * t) - x, [[1.0]], np.linspace(0, 40, 300), names=["x"])
    system = gs.ODESystem({"x": "sin(w*t) - x"}, constants={"w": -5.0})
    assert gs.identify(data, gs.Calibration(system)).constants["w"] == pytest.approx(-1.7, rel=1e-3)


def test_a_delay_of_several_periods():
    def drive(t):
        return np.sin(3 * t) + np.tanh(4 * np.sin(0.7 * t))

    t = np.linspace(0, 40, 500)
    data = series(
        lambda t, x: 1.2 * drive(max(t - 5.3, 0)) - 0.7 * x, [[0.5]], t, names=["x"], inputs={"u": [drive(t)]}
    )
    result = gs.identify(data, gs.SINDy(CUBIC + gs.CustomBasis(["u(t - tau)"]), unknowns=["tau"]))
    assert result.constants["tau"] == pytest.approx(5.3, abs=0.01)


def test_each_run_has_its_own_frequency():
    t = np.linspace(0, 30, 300)
    runs = [solve_ivp(lambda t, x, w=w: np.sin(w * t) - x, (0, 30), [1.0], t_eval=t, rtol=1e-9).y.T for w in (0.8, 3.1)]
    data = gs.TrajectoryData.from_series(runs, t, axis=0, names=["x"])
    method = gs.SINDy(gs.CustomBasis(["x", "sin(w*t)"]), unknowns={"w": gs.Unknown(low=0, per_run=True)})
    assert gs.identify(data, method).constants["w"] == pytest.approx([0.8, 3.1], rel=1e-4)


def hill(x, top, half, power, loss):
    return top * x**power / (half**power + x**power) - loss * x


def hill_rates(count=400):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 900, count)
    return x, hill(x, 50, 200, 2.6, 0.04) + 0.3 * rng.standard_normal(count)


HILL = gs.CompoundBasis(polyorder=2) + gs.CustomBasis(["x**n/(K**n + x**n)"])


def test_derivatives_give_scipys_constants_and_errors():
    x, rates = hill_rates()
    result = gs.identify(gs.TrainingData(x, rates, names=["x"]), gs.SINDy(HILL, unknowns=["K", "n"]))
    best, covariance = curve_fit(hill, x, rates, [50, 200, 2.6, 0.04])
    found = [result.coefficients[3, 0], result.constants["K"], result.constants["n"], -result.coefficients[1, 0]]
    errors = [result.standard_errors[3, 0], *result.constant_errors.values(), result.standard_errors[1, 0]]
    assert result.nterms == 2
    assert found == pytest.approx(best, rel=1e-5)
    assert errors == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-3)


def test_outliers_among_the_derivatives_do_not_move_the_constants():
    x, rates = hill_rates()
    rates[::50] += 300
    with pytest.warns(gs.IdentificationWarning, match="outlier"):
        result = gs.identify(gs.TrainingData(x, rates, names=["x"]), gs.SINDy(HILL, unknowns=["K", "n"]))
    assert result.constants == pytest.approx({"K": 200, "n": 2.6}, rel=0.02)


def test_a_constant_of_a_hamiltonian_from_exact_derivatives():
    q, p = np.random.default_rng(2).uniform(-1, 2, (2, 200))
    data = gs.TrainingData([q, p], [p, 1.3 * np.exp(-1.3 * q) - q], axis=1, names=["q", "p"])
    result = gs.identify(data, gs.HamiltonianSINDy(CUBIC + gs.CustomBasis(["exp(-a*q)"]), unknowns=["a"]))
    assert result.nterms == 3
    assert result.constants["a"] == pytest.approx(1.3, rel=1e-9)


def test_calibration_on_derivatives_from_poor_guesses():
    x, rates = hill_rates()
    guesses = {"top": 240.0, "K": 45.0, "n": 9.0, "loss": 0.01}
    system = gs.ODESystem({"x": "top*x**n/(K**n + x**n) - loss*x"}, constants=guesses)
    result = gs.identify(gs.TrainingData(x, rates, names=["x"]), gs.Calibration(system))
    best, covariance = curve_fit(hill, x, rates, [50, 200, 2.6, 0.04])
    assert [result.constants[name] for name in guesses] == pytest.approx(best, rel=1e-5)
    order = [list(result.constants).index(name) for name in guesses]
    assert result.covariance[-4:, -4:][np.ix_(order, order)] == pytest.approx(covariance, rel=1e-2)


@pytest.mark.parametrize("noise", [0.0, 0.01])
@pytest.mark.parametrize(
    ("side", "unknowns", "doubt"),
    [
        ("-a*b*x", ["a", "b"], r"cannot tell apart.*\{a, b\}"),
        ("-a*x", {"a": gs.Unknown(1, high=1.5)}, "bound: a = 1.5"),
    ],
)
def test_doubtful_constants_are_named_on_derivatives(side, unknowns, doubt, noise):
    x = np.linspace(-1, 2, 200)
    data = gs.TrainingData(x, -2 * x + noise * np.random.default_rng(0).standard_normal(200), names=["x"])
    system = gs.ODESystem({"x": side}, constants=dict.fromkeys(unknowns, 1.0))
    with pytest.warns(gs.IdentificationWarning) as raised:
        gs.identify(data, gs.Calibration(system, unknowns))
    assert re.search(doubt, str(raised[0].message))
