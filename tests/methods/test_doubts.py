"""Warnings, and alternatives. That a good fit raises none is held by every other test, where a warning is an error."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

import geomsindy as gs
from benchmarks.recovery import faults
from benchmarks.recovery.cases import DUFFING, LORENZ, PENDULUM, VAN_DER_POL, noisy
from benchmarks.recovery.wrong_libraries import SYSTEMS, flawed_trials

CUBIC = gs.CompoundBasis(polyorder=3)


def series(case, noise):
    states = noisy(case.solution()(case.times), noise, np.random.default_rng(1))
    return gs.TrajectoryData.from_series(states, case.times, names=case.names)


def derivatives(case, noise):
    states = case.solution()(case.times)
    rates = noisy(np.array([case.field(0, state) for state in states]), noise, np.random.default_rng(1))
    return gs.TrainingData(states, rates, axis=0, names=case.names)


def doubted(data, method, phrase):
    """The result, and its warning with `phrase`, which must be raised, stored and printed."""
    with warnings.catch_warnings(record=True, action="always") as raised:
        result = gs.identify(data, method)
    assert [str(warning.message) for warning in raised] == list(result.diagnostics.warnings)
    assert {warning.category for warning in raised} == {gs.IdentificationWarning}
    assert phrase in " ".join(str(result).split())
    return result, next(message for message in result.diagnostics.warnings if phrase in message)


@pytest.mark.parametrize("make", [series, derivatives])
@pytest.mark.parametrize("noise", [0.0, 0.01])
@pytest.mark.parametrize(
    ("case", "method"),
    [
        (DUFFING, gs.HamiltonianSINDy(polyorder=3)),
        (VAN_DER_POL, gs.HamiltonianSINDy(polyorder=4)),
        (LORENZ, gs.SINDy(gs.CompoundBasis(polyorder=2).without("x*z"))),
        (PENDULUM, gs.SINDy(gs.CompoundBasis(polyorder=2))),
    ],
)
def test_a_missing_term(make, noise, case, method):
    doubted(make(case, noise), method, "library cannot explain")


def test_a_series_that_imitates_a_missing_term_on_clean_data():
    doubted(series(PENDULUM, 0.0), gs.SINDy(CUBIC), "library cannot explain")


@pytest.mark.parametrize("noise", [0.0, 0.02])
def test_one_circular_orbit(noise):
    t = np.linspace(0, 30, 600)
    states = noisy(np.column_stack([np.cos(t), -np.sin(t)]), noise, np.random.default_rng(1))
    result, message = doubted(
        gs.TrajectoryData.from_series(states, t, names=["x", "y"]), gs.SINDy(CUBIC), "not identifiable"
    )
    assert "{y in x', x² y in x', y³ in x'}" in message
    np.testing.assert_allclose(result.coefficients[1:3], [[0, -1], [1, 0]], rtol=0.01)
    assert result.nterms == 2


def test_a_circular_orbit_cannot_tell_force_laws_apart():
    t = np.linspace(0, 20, 400)
    x = np.array([np.cos(t), np.sin(t), -np.sin(t), np.cos(t)])
    basis = gs.PowerBasis(gs.Norms([[2, 3]])) + gs.RationalBasis(gs.Norms([[0, 1]]), powers=(1, 2))
    for data in (gs.TrajectoryData.from_series(x, t), gs.TrainingData(x, np.vstack([x[2:], -x[:2]]))):
        assert "1/‖q0, q1‖" in doubted(data, gs.HamiltonianSINDy(basis), "not identifiable")[1]


def test_a_steady_response_cannot_tell_the_drive_from_the_state():
    t = np.linspace(0, 100, 2000)
    response = np.exp(1.3j * t) / (1 - 1.3**2 + 0.39j)
    states = noisy(np.column_stack([response.real, (1.3j * response).real]), 0.01, np.random.default_rng(0))
    data = gs.TrajectoryData.from_series(states, t, names=["x", "v"], inputs={"u": np.cos(1.3 * t)})
    assert "u in v'" in doubted(data, gs.SINDy(gs.CustomBasis(["x", "v", "u"])), "not identifiable")[1]


def test_an_input_that_no_term_uses_is_pointed_out():
    t = np.linspace(0, 30, 600)
    data = gs.TrajectoryData.from_series(np.cos(t) + np.sin(t), t, inputs={"u": 2 * np.cos(t)})
    doubted(data, gs.SINDy(CUBIC), "No term uses the inputs ['u']")


def test_two_orbits_remove_the_doubt():
    t = np.linspace(0, 10, 200)
    runs = [radius * np.array([np.cos(t), -np.sin(t)]) for radius in (1.0, 1.7)]
    assert gs.identify(gs.TrajectoryData.from_series(runs, [t, t]), gs.SINDy(CUBIC)).nterms == 2


def test_coarse_sampling():
    data = faults.coarse_sampling(replace(LORENZ, coarse_step=0.5), np.random.default_rng(0))
    doubted(data, gs.SINDy(gs.CompoundBasis(polyorder=2)), "sampling is too coarse")


@pytest.mark.parametrize("make", [series, derivatives])
def test_a_threshold_that_removes_a_true_term(make):
    result, message = doubted(
        make(LORENZ, 0.01), gs.SINDy(gs.CompoundBasis(polyorder=2), threshold=1.5), "threshold removed"
    )
    assert "x y in z' (about " in message
    assert np.abs(result.coefficients[result.coefficients != 0]).min() >= 1.5


def test_thresholding_that_is_cut_short():
    result, _ = doubted(derivatives(LORENZ, 0.01), gs.SINDy(CUBIC, threshold=0.1, nloops=0), "did not converge")
    assert not result.diagnostics.converged


def test_too_few_noisy_samples():
    x, xdot = np.random.default_rng(0).standard_normal((2, 2, 8))
    doubted(gs.TrainingData(x, xdot), gs.SINDy(CUBIC), "too few samples")
    doubted(
        gs.TrajectoryData.from_series(np.cos(np.arange(6) / 3) + x[0, :6] / 100, 1.0),
        gs.SINDy(CUBIC),
        "too few samples",
    )


def test_very_noisy_states():
    clean = derivatives(LORENZ, 0.0)
    data = gs.TrainingData(noisy(clean.x.T, 0.1, np.random.default_rng(0)).T, clean.xdot)
    assert "from_series" in doubted(data, gs.SINDy(CUBIC), "Noise in x")[1]


def growing_oscillation(harmonic):
    """An orbit that grows onto a cycle of radius 2 which repels its neighbours, so it is traced backwards."""

    def field(t, state):
        radius, z = state
        return [radius * (0.08 - 0.04 * z), 0.4 * z - 0.08 * radius**2 - 0.12 * z**2]

    t = np.arange(0, 130, 0.1)
    radius, z = solve_ivp(field, (130, 0), [2 - 1e-6, 2 - 1e-6], "DOP853", t_eval=t[::-1], rtol=1e-12, atol=1e-16).y[
        :, ::-1
    ]
    return np.array([radius * np.cos(t), radius * np.sin(t), z]) + harmonic * z * np.cos(3 * t + [[0], [1], [2]]), t


def test_a_model_that_leaves_imperfect_data_is_mended():
    x, t = growing_oscillation(harmonic=0.001)
    result, _ = doubted(gs.TrajectoryData.from_series(x, t), gs.SINDy(gs.CompoundBasis(polyorder=2)), "runs freely")
    assert np.hypot(*result.simulate(x[:, 0], 3 * t)[-1, :2]) == pytest.approx(2, rel=0.05)


def test_a_weak_drive_does_not_pass_for_more_noise_when_the_segments_are_linked():
    trials = flawed_trials([case for case in SYSTEMS if case.title == "Oscillator"], [0])
    trial = next(each for each in trials if (each.flaw, each.noise, each.measured) == ("Drive", 0.05, 2))
    doubted(trial.data, trial.method, "cannot explain")


def test_a_smooth_disturbance_under_coloured_noise_is_an_error_of_the_model():
    rng, times = np.random.default_rng(0), np.arange(1500.0)
    disturbance, motion = gaussian_filter1d(rng.standard_normal(1500), 3), np.sqrt(2) * np.cos(times / 30)
    disturbance *= 0.05 / disturbance.std()
    readings = motion + disturbance + 0.015 * lfilter([1], [1, -0.9], rng.standard_normal(1500))
    method = gs.Calibration(gs.ODESystem({"x": "v", "v": "-k*x"}, constants={"k": 1e-3}), {"k": 1e-3})
    result, _ = doubted(gs.TrajectoryData.from_series(readings, times, names=["x"]), method, "cannot explain")
    missed, whole = (np.diff(each, 2).std() for each in (disturbance, motion + disturbance))
    assert result.diagnostics.model_error == pytest.approx(missed / whole, rel=0.2)


def test_a_truly_unstable_model_is_left_alone():
    result = gs.identify(
        gs.TrajectoryData.from_series(*growing_oscillation(0.0)), gs.SINDy(gs.CompoundBasis(polyorder=2))
    )
    np.testing.assert_allclose(result.coefficients[[3, 4, 7, 9], 2], [0.4, -0.08, -0.08, -0.12], rtol=1e-5)


@pytest.mark.parametrize("make", [series, derivatives])
def test_alternatives_bracket_the_chosen_model(make):
    result = gs.identify(make(VAN_DER_POL, 0.01), VAN_DER_POL.method())
    sizes, errors = zip(*((other.nterms, other.error) for other in result.alternatives), strict=True)
    assert sizes == (1, 2, 3, 5, 6, 7)
    assert min(errors[:3]) > 5 * result.error
    assert errors[3:] == pytest.approx([result.error] * 3, rel=0.01)
    np.testing.assert_allclose(result.alternatives[3].predict([1.0, 1.0]), result.predict([1.0, 1.0]), atol=0.02)


def test_a_threshold_that_keeps_noise_among_rates_of_nearly_equal_states():
    x = np.exp(-np.outer(np.linspace(0, 10, 200), [0.3, 0.302]))
    data = gs.TrainingData(x, -0.3 * x + np.random.default_rng(1).normal(0, 0.01, x.shape), axis=0)
    doubted(data, gs.SINDy(gs.PolynomialBasis(1), threshold=0.01), "cannot tell from zero")


def test_a_threshold_that_keeps_noise_on_nearly_collinear_runs():
    springs = gs.ODESystem({"a": "u", "b": "v", "u": "0.5*b - 1.5*a", "v": "0.5*a - 1.5*b"})
    t, rng = np.linspace(0, 10, 300), np.random.default_rng(1)
    runs = [springs.simulate([a, 1.02 * a, 0, 0], t) + rng.normal(0, 0.01, (300, 4)) for a in (1.0, 0.5)]
    method = gs.SINDy(gs.CompoundBasis(polyorder=1), threshold=0.005)
    result, _ = doubted(gs.TrajectoryData.from_series(runs, t), method, "cannot tell from zero")
    assert result.nterms > 6
