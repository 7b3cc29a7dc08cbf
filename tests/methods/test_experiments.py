"""Constants from experiments as they come: odd sensors, switches, delays, few samples and doubtful guesses."""

import numpy as np
import pytest
from scipy.linalg import expm

import geomsindy as gs
from geomsindy.jit.machine import CompiledKernel
from tests.methods.test_calibration import assert_near, noisy, series

T = np.linspace(0, 10, 200)
SPRING = gs.ODESystem({"x": "v", "v": "-k*x - c*v"}, constants={"k": 2.0, "c": 0.5})
SWING = SPRING.with_constants(k=4, c=0.3).simulate([1, 0], T)


@pytest.mark.parametrize("gain", [2500, -2500])
def test_counts_of_a_converter_with_no_guess_of_its_gain_or_offset(gain):
    data = series(noisy(2048 + gain * 1e-3 * SWING[:, 0]), T, names=["y"])
    method = gs.Calibration(SPRING, ["k", "c", "g", "o"], outputs={"y": "g*x + o"}, starts={"x": 1e-3})
    assert_near(gs.identify(data, method), k=4, c=0.3, g=gain, o=2048)


@pytest.mark.parametrize("start", [[2, 0], [0, 7]])
def test_a_filmed_pendulum(start):
    pendulum = gs.ODESystem({"a": "w", "w": "-g*sin(a) - c*w"}, constants={"g": 5.0, "c": 0.3})
    angle = pendulum.with_constants(g=9.81, c=0.1).simulate(start, T)[:, 0]
    data = series(noisy(0.7 * np.c_[np.sin(angle), -np.cos(angle)], 0.005), T, names=["X", "Y"])
    method = gs.Calibration(pendulum, ["g", "c", "L"], outputs={"X": "L*sin(a)", "Y": "-L*cos(a)"})
    assert_near(gs.identify(data, method), g=9.81, c=0.1, L=0.7)


def test_the_logarithm_of_a_large_population():
    growth = gs.ODESystem({"N": "r*N*(1 - N/K)"}, constants={"r": 0.3, "K": 3e8})
    data = series(noisy(-np.log(1e-9 + (1e-6 - 1e-9) * np.exp(-1.2 * T)), 0.05), T, names=["y"])
    assert_near(gs.identify(data, gs.Calibration(growth, outputs={"y": "log(N)"})), r=1.2, K=1e9)


def test_a_sparse_method_with_an_offset_that_no_term_can_take_up():
    data = series(noisy(SWING + np.array([0.5, 0])), T, names=["y", "v"])
    result = gs.identify(data, gs.SINDy(gs.CustomBasis(["x", "v", "x**2"]), unknowns=["o"], outputs={"y": "x + o"}))
    np.testing.assert_allclose(result.coefficients, [[0, -4], [1, -0.3], [0, 0]], rtol=0.02)


def test_a_gain_that_trades_with_the_start_is_named():
    method = gs.Calibration(SPRING, ["k", "c", "g"], outputs={"y": "g*x"})
    with pytest.warns(gs.IdentificationWarning, match=r"\{g\}"):
        gs.identify(series(noisy(SWING[:, 0]), T, names=["y"]), method)


def test_a_constant_that_is_zero_on_exact_data_is_no_cause_for_doubt():
    system = gs.ODESystem({"x": "v", "v": "-k*x - c*v + b*x**3"}, constants={"k": 1, "c": 0, "b": 0})
    assert abs(gs.identify(series(SWING, T, names=["x", "v"]), gs.Calibration(system)).constants["b"]) < 1e-8


def test_the_time_of_a_switch():
    data = series(noisy(np.exp(-T) + 2 * (1 - np.exp(np.minimum(4.3 - T, 0)))), T, names=["x"])
    system = gs.ODESystem({"x": "-k*x + a*Heaviside(t - t0)"}, constants={"k": 0.5, "a": 1, "t0": 3})
    assert_near(gs.identify(data, gs.Calibration(system)), k=1, a=2, t0=4.3)
    sparse = gs.identify(data, gs.SINDy(gs.CustomBasis(["1", "x", "x**2", "Heaviside(t - t0)"]), unknowns=["t0"]))
    assert sparse.nterms == 2
    assert_near(sparse, t0=4.3)


def test_the_level_of_a_switch():
    system = gs.ODESystem({"x": "a - b*Heaviside(x - h)"}, constants={"a": 2, "b": 0.3, "h": 2})
    data = series(noisy(np.minimum(T, 1.5 + T / 2)), T, names=["x"])
    assert_near(gs.identify(data, gs.Calibration(system)), a=1, b=0.5, h=3)


SERIES, SCATTERED = series(SWING, T, names=["x", "v"]), gs.TrainingData(SWING, SWING, axis=0, names=["x", "v"])
BY_MASS = gs.ODESystem({"x": "v/m", "v": "-x"}, constants={"m": 1})


@pytest.mark.parametrize(
    ("data", "method"),
    [
        (SERIES, gs.SINDy(gs.CustomBasis(["v", "sin(x/m)"]), unknowns={"m": 0})),
        (SERIES, gs.Calibration(SPRING, {"m": 0}, outputs={"x": "x/m"})),
        (series(SWING[:, 0], T, names=["x"]), gs.Calibration(BY_MASS, {"m": 0})),
        (SCATTERED, gs.Calibration(BY_MASS, {"m": 0})),
    ],
)
def test_a_singular_guess_is_refused_wherever_it_stands(data, method):
    with pytest.raises(ValueError, match="singular at m = 0"):
        gs.identify(data, method)


def test_the_energy_of_a_result_at_other_constants_compiles_nothing(monkeypatch):
    states = gs.systems.oscillator(stiffness=4).simulate([1, 0], T)
    method = gs.HamiltonianSINDy(gs.CustomBasis(["p**2", "k*q**2"]), fixed={"k*q**2": 0.5}, unknowns=["k"])
    result = gs.identify(series(states, T, names=["q", "p"]), method)
    assert result.with_constants(k=2).energy([1, 0]) == pytest.approx(1)
    monkeypatch.setattr(CompiledKernel, "__init__", None)
    assert result.with_constants(k=6).energy([1, 0]) == pytest.approx(3)


def test_a_conserved_quantity_of_an_angle_in_degrees():
    states = gs.ODESystem({"a": "w", "w": "-9*sin(a)"}).simulate([2, 0], T)
    data = series(noisy(states) * [180 / np.pi, 1], T, names=["a", "w"], angles=["a"], units={"a": "deg"})
    result = gs.identify(data, gs.SINDy(gs.CustomBasis(["w", "sin(a)", "a"]), conserved=["w**2/2 - 9*cos(a)"]))
    np.testing.assert_allclose(result.coefficients, [[180 / np.pi, 0], [0, -9], [0, 0]], rtol=1e-3)


@pytest.mark.parametrize("delay", [0.4, 1.5])
def test_a_delayed_input_that_was_already_moving_when_the_record_began(delay):
    frequencies = np.array([1.0, 2.7, 4.1])
    waves = np.exp(1j * np.outer(T, frequencies))
    x = (waves @ (3 * np.exp(-1j * frequencies * delay) / (2 + 1j * frequencies))).real
    data = series(noisy(x), T, names=["x"], inputs={"u": waves.sum(axis=1).real})
    system = gs.ODESystem({"x": "-a*x + b*u(t - tau)"}, inputs=["u"], constants={"a": 1, "b": 1, "tau": 0.6})
    result = gs.identify(data, gs.Calibration(system))
    assert_near(result, a=2, b=3, tau=delay)
    assert result.constant_errors["a"] < 0.01
    assert result.starts["x"] == pytest.approx(x[0], abs=0.2)


def test_a_start_that_the_readings_contradict_is_named():
    with pytest.warns(gs.IdentificationWarning) as caught:
        gs.identify(series(noisy(SWING[:, 0], 0.003), T, names=["x"]), gs.Calibration(SPRING, starts={"x": 1.1}))
    assert "starts gives x = 1.1" in str(caught[0].message)


@pytest.mark.parametrize("scattered", [False, True])
def test_the_constant_of_a_rejected_term_is_neither_doubted_nor_printed(scattered):
    rates = noisy(SPRING.with_constants(k=4, c=0.3).predict(SWING))
    data = gs.TrainingData(SWING, rates, axis=0) if scattered else series(noisy(SWING), T)
    result = gs.identify(
        data, gs.SINDy(gs.CustomBasis(["x0", "x1", "x0/(K + x0)"]), unknowns={"K": gs.Unknown(low=2, high=3)})
    )
    assert result.nterms == 3
    assert "K" not in str(result) + result.latex()
    assert np.isfinite(result.covariance).all()


def test_a_singular_term_is_named_beside_terms_with_constants():
    with pytest.raises(ValueError, match=r"log\(x\) is singular"):
        gs.identify(SERIES, gs.SINDy(gs.CustomBasis(["v", "log(x)", "sin(k*x)"]), unknowns=["k"]))


def test_hidden_predators():
    t = 3 * T
    prey = gs.ODESystem({"x": "x - x*y", "y": "0.5*x*y - 0.8*y"}).simulate([3, 1], t)[:, 0]
    method = gs.SINDy({"x": gs.CustomBasis(["x", "x*y"]), "y": gs.CustomBasis(["x*y", "y"])}, starts={"y": 1})
    result = gs.identify(series(noisy(prey, 0.003), t, names=["x"]), method)
    np.testing.assert_allclose(result.coefficients, [[1, 0], [-1, 0.5], [0, -0.8]], rtol=0.03)


def test_a_start_that_ends_on_its_bound_is_named():
    method = gs.Calibration(SPRING, starts={"v": gs.Unknown(1, low=0.1)})
    with pytest.warns(gs.IdentificationWarning) as caught:
        gs.identify(series(noisy(SWING[:, 0]), T, names=["x"]), method)
    assert any("v = 0.1 at the start of run 0" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(("side", "truth"), [("-k*sqrt(h)", {"k": 0.6}), ("-k*h**n", {"k": 0.6, "n": 0.5})])
def test_tanks_that_run_empty_given_as_a_list_of_vectors(side, truth):
    levels = [noisy(np.maximum(root - 0.3 * T, 0) ** 2, seed=root) for root in (1, 2)]
    system = gs.ODESystem({"h": side}, constants={name: 1.5 * value for name, value in truth.items()})
    assert_near(gs.identify(series(levels, T, names=["h"]), gs.Calibration(system)), **truth)


def test_a_known_whole_exponent_keeps_the_sign_of_its_state():
    system = gs.ODESystem({"x": "v", "v": "-k*x**n - c*v"}, constants={"k": 2, "c": 0.5, "n": 1})
    assert_near(gs.identify(series(noisy(SWING), T, names=["x", "v"]), gs.Calibration(system, ["k", "c"])), k=4, c=0.3)


def test_a_fast_hidden_state_on_a_logarithmic_clock():
    t = np.r_[0, np.geomspace(1e-4, 1e3, 40)]
    system = gs.ODESystem({"a": "-k*a", "b": "k*a - m*b**2"}, constants={"k": 200, "m": 0.03})
    data = series(noisy(system.with_constants(k=100, m=0.1).simulate([1, 0], t)[:, 1], 0.005), t, names=["b"])
    assert_near(gs.identify(data, gs.Calibration(system, starts={"a": 1, "b": 0})), k=100, m=0.1)


def test_a_calibration_needs_only_enough_samples_to_measure_the_noise():
    method = gs.Calibration(gs.ODESystem({"x": "-k*(x - A)"}, constants={"k": 0.1, "A": 10}))
    t = np.linspace(0, 60, 12)
    cooling = noisy(21 + 70 * np.exp(-0.05 * t), 0.3)
    assert_near(gs.identify(series(cooling, t, names=["x"]), method), k=0.05, A=21)
    with pytest.warns(gs.IdentificationWarning, match="too few samples .6. to measure the noise"):
        gs.identify(series(cooling[::2], t[::2], names=["x"]), method)


@pytest.mark.parametrize("shift", [-4, -2, 1, 3])
def test_a_stepped_input_on_another_clock(shift):
    times, push = np.arange(600) * 0.05, np.repeat(np.random.default_rng(1).normal(size=60), 10)
    step, states = expm(0.05 * np.array([[0, 1, 0], [-9, -0.8, 5], [0, 0, 0]]))[:2], [[1.0, 0.0]]
    for level in push[:-1]:
        states.append(step @ [*states[-1], level])
    data = series(noisy(np.array(states)[:, 0], 0.01), times, names=["x"], inputs={"u": np.roll(push, shift)})
    system = gs.ODESystem({"x": "v", "v": "b*u - k*x - c*v"}, inputs=["u"], constants={"k": 7, "c": 1, "b": 3})
    with pytest.warns(gs.IdentificationWarning, match="another clock"):
        result = gs.identify(data, gs.Calibration(system))
    assert dict(result.constants) == pytest.approx({"k": 9, "c": 0.8, "b": 5}, rel=0.005)
