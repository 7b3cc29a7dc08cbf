"""Ensembles that are large enough for Taylor's method."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import geomsindy as gs
from geomsindy.integrators.adaptive import simulation, taylor

STARTS = np.random.default_rng(0).uniform(-1, 1, (259, 2))


@pytest.fixture
def only_taylor(monkeypatch):
    monkeypatch.setattr(simulation, "Ensemble", lambda *_: pytest.fail("left to the general loop"))


@pytest.mark.parametrize("times", [np.linspace(3, 13, 400), np.array([3, 2.5, -4])], ids=["dense", "backwards"])
def test_a_driven_oscillator_against_scipy(only_taylor, times):
    model = gs.ODESystem({"x": "v", "v": "-c*v - x**3 + cos(1.2*t)/2"}, constants={"c": 1.0}).with_constants(c=0.1)
    states = model.simulate(STARTS, times)
    for member in (0, 100, -1):
        truth = solve_ivp(model.rhs, times[[0, -1]], STARTS[member], "DOP853", times, rtol=3e-14, atol=1e-15)
        np.testing.assert_allclose(states[member], truth.y.T, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("size", "tick"), [(1e-100, 1e9), (1e100, 1e-9)])
def test_decay_keeps_its_digits_in_any_units(only_taylor, size, tick):
    model = gs.ODESystem({"x": "-x/s", "y": "x/s", "z": "0"}, constants={"s": tick})
    starts, times = size * STARTS[:, :1] * [1, 0, 0], np.linspace(0, 100, 7)
    shapes = np.transpose([np.exp(-times), -np.expm1(-times), 0 * times])
    np.testing.assert_allclose(model.simulate(starts, times * tick), starts[:, :1, None] * shapes, rtol=1e-10)


def test_a_series_whose_last_terms_vanish_is_not_trusted(only_taylor, monkeypatch):
    monkeypatch.setattr(taylor, "_STEP_GAIN", np.inf)
    states = gs.ODESystem({"x": "v", "v": "-x**11"}).simulate(STARTS, [0, 100])
    energies = states[..., 1] ** 2 / 2 + states[..., 0] ** 12 / 12
    np.testing.assert_allclose(energies[:, 1], energies[:, 0], rtol=1e-9)


def test_round_off_does_not_stall_a_run_that_has_come_to_rest(only_taylor):
    states = gs.ODESystem({"x": "v", "v": "0.7 - 0.3*x - v"}).simulate(STARTS, [0, 1000])
    np.testing.assert_allclose(states[:, 1], [[7 / 3, 0]] * len(STARTS), atol=1e-12)


def test_a_blow_up_names_its_start_and_its_time():
    with pytest.raises(gs.IntegrationError, match=f"start {STARTS[:, 0].argmax()}, the solution blows up") as caught:
        gs.ODESystem({"x": "x**2"}).simulate(STARTS[:, :1], [0, 0.5, 2])
    assert caught.value.time == pytest.approx(1 / STARTS[:, 0].max())


def test_a_stiff_run_is_handed_on(only_taylor):
    with pytest.raises(pytest.fail.Exception, match="general loop"):
        gs.ODESystem({"x": "1e9*(y - x)", "y": "-y"}).simulate(STARTS, [0, 10])


def test_kepler_orbits_close(only_taylor):
    speeds = np.linspace(0.6, 1.4, 256)
    starts = np.transpose([2 / (1 + speeds**2), 0 * speeds, 0 * speeds, speeds])
    np.testing.assert_allclose(gs.systems.kepler().simulate(starts, [0, 1, 2 * np.pi])[:, -1], starts, atol=1e-10)


def test_a_barrier_that_holds_a_saved_time_is_not_stepped_over():
    model, starts = gs.ODESystem({"x": "1", "y": "exp(-1e4*(x - 70)**2)"}), STARTS / 100
    states = model.simulate(starts, [0, 70, 100])
    np.testing.assert_allclose(states[:, -1, 1] - starts[:, 1], np.sqrt(np.pi) / 100, rtol=1e-8)
