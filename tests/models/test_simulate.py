import _thread
import math
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.special import ellipj

import geomsindy as gs

T = np.linspace(0, 10, 101)
DECAY = gs.ODESystem({"x": "-x"})
SQUARE = gs.ODESystem({"x": "x^2"})
ROBERTSON = gs.ODESystem({"a": "-0.04*a + 1e4*b*c", "b": "0.04*a - 1e4*b*c - 3e7*b^2", "c": "3e7*b^2"})


def pendulum(speed, t):
    return 2 * np.arcsin(speed / 2 * ellipj(t, speed**2 / 4)[0])


@pytest.mark.parametrize("t", [np.linspace(0, 30, 5001), np.array([0, 30]), -T, np.geomspace(1, 31, 9) - 1])
def test_pendulum_matches_its_closed_form(t):
    states = gs.systems.pendulum().simulate([0, 1.7], t)
    assert states.shape == (len(t), 2)
    np.testing.assert_allclose(states[:, 0], pendulum(1.7, t), atol=3e-10)


def test_the_error_follows_the_tolerance():
    for rtol in (1e-4, 1e-7, 1e-10):
        error = abs(gs.systems.pendulum().simulate([0, 1], T, rtol=rtol)[:, 0] - pendulum(1, T)).max()
        assert rtol / 100 < error < 30 * rtol


def test_a_decay_keeps_its_digits_unless_atol_says_otherwise():
    np.testing.assert_allclose(DECAY.simulate(1, 10 * T)[:, 0], np.exp(-10 * T), rtol=1e-10)
    errors = abs(DECAY.simulate(1, 10 * T, atol=1e-6)[:, 0] - np.exp(-10 * T))
    assert 1e-12 < errors[:10].max() < 1e-6


@pytest.mark.parametrize("members", [1, 2, 37])
def test_ensembles(members):
    speeds = np.linspace(0.1, 1.9, members)
    states = gs.systems.pendulum().simulate(np.column_stack([0 * speeds, speeds]), T)
    np.testing.assert_allclose(states[..., 0], pendulum(speeds[:, None], T), atol=1e-10)


def test_one_time_returns_the_start():
    assert DECAY.simulate([3], [5]).tolist() == [[3]]


@settings(derandomize=True, max_examples=8, deadline=None)
@given(exponents=st.tuples(*[st.integers(-12, 30)] * 3))
def test_units_do_not_matter(exponents):
    length, mass, time = 10.0 ** np.array(exponents)
    scales = np.repeat([length, mass * length / time], 2)
    model = gs.systems.kepler(mass, mass * length**3 / time**2)
    states = model.simulate(scales * [1, 0, 0, 1], T * time) / scales
    np.testing.assert_allclose(states.T, [np.cos(T), np.sin(T), -np.sin(T), np.cos(T)], atol=2e-10)


def test_large_time_stamps():
    t = 1.7e9 + T
    np.testing.assert_allclose(DECAY.simulate(1, t)[:, 0], np.exp(t[0] - t), rtol=1e-11)


def test_a_short_pulse_in_explicit_time_is_seen():
    states = gs.ODESystem({"x": "exp(-100*(t - 50)^2)"}).simulate(1, [0, 100])
    assert states[-1, 0] == pytest.approx(1 + np.pi**0.5 / 10, rel=1e-10)


def test_variables_that_rise_slowly_from_zero():
    chain = gs.ODESystem({f"x{i}": f"x{i - 1}" if i else 1 for i in range(20)})
    np.testing.assert_allclose(chain.simulate(np.zeros(20), [0, 1])[-1], [1 / math.factorial(k + 1) for k in range(20)])
    onset = gs.ODESystem({"x": "(1 + sign(t - 3.3))/2", "y": "x^5"})
    np.testing.assert_allclose(onset.simulate([0, 0], T)[-1], [6.7, 6.7**6 / 6], rtol=1e-10)
    ramp = gs.ODESystem({"x": "(1 + sign(t - 3.3))*(t - 3.3)^2", "y": "x"})
    np.testing.assert_allclose(ramp.simulate([0, 0], T)[-1], [2 * 6.7**3 / 3, 6.7**4 / 6], rtol=1e-10)


def test_variables_that_are_only_round_off():
    model = gs.ODESystem({"x": "y", "y": "-x", "a": "cos(x)^2 + sin(x)^2 - 1", "b": "a", "c": "b"})
    np.testing.assert_allclose(model.simulate([1, 0, 0, 0, 0], T)[-1], [np.cos(10), -np.sin(10), 0, 0, 0], atol=1e-10)
    settling = gs.ODESystem({"x": "v", "v": "-sin(x) - v"})
    np.testing.assert_allclose(settling.simulate([6, 0], [0, 1e4])[-1], [2 * np.pi, 0], atol=1e-11)


@pytest.mark.parametrize("planets", [3, 4, 7])
def test_a_sun_that_symmetry_keeps_at_rest(planets):
    ring = np.exp(1j * (0.1 + 2 * np.pi * np.arange(planets) / planets))
    rate = np.sqrt(1 + 1e-3 * sum(0.5 / abs(ring[1:] - ring[0])))
    start = np.concatenate([[0], ring, [0], 1e-3j * rate * ring])
    states = gs.systems.nbody([1] + [1e-3] * planets, 2).simulate(start.view(float), T).view(complex)
    np.testing.assert_allclose(states, np.outer(np.exp(1j * rate * T), start), atol=1e-10)


def test_dry_friction_loses_the_same_amplitude_in_each_swing():
    states = gs.ODESystem({"x": "v", "v": "-x - 0.01*sign(v)"}).simulate([1, 0], np.pi * np.arange(6))
    np.testing.assert_allclose(abs(states[:, 0]), 1 - 0.02 * np.arange(6), rtol=1e-9)


def test_robertson():
    # The reference solution of the Bari test set for initial value problems.
    np.testing.assert_allclose(
        ROBERTSON.simulate([1, 0, 0], [0, 1e11])[-1], [2.0833401e-8, 8.3333608e-14, 1], rtol=1e-5
    )


@pytest.mark.parametrize("rate", [1e3, 1e9, 1e15])
def test_stiff_tracking(rate):
    model = gs.ODESystem({"x": f"-{rate}*(x - cos(t)) - sin(t)"})
    np.testing.assert_allclose(model.simulate([[1], [2]], T)[:, 1:, 0], [np.cos(T[1:])] * 2, atol=1e-10)


def test_stiff_van_der_pol_matches_scipy():
    t = np.linspace(0, 1000, 6)
    truth = solve_ivp(
        lambda t, z: [z[1], 1000 * (1 - z[0] ** 2) * z[1] - z[0]], t[[0, -1]], [2, 0], "Radau", t, rtol=1e-9, atol=1e-12
    )
    np.testing.assert_allclose(gs.systems.van_der_pol(1000).simulate([2, 0], t), truth.y.T, rtol=1e-6)


def test_a_blow_up_gives_its_time_and_the_rows_before_it():
    with pytest.raises(gs.IntegrationError, match="blows up: x") as caught:
        SQUARE.simulate(1 / 1.05, T)
    assert caught.value.time == pytest.approx(1.05, rel=1e-10)
    np.testing.assert_allclose(caught.value.partial[:, 0], 1 / (1.05 - T[:11]), rtol=1e-9)


def test_an_ensemble_stops_at_its_first_blow_up():
    poles = np.linspace(2, 20, 30)
    poles[21] = 1.05
    with pytest.raises(gs.IntegrationError, match="for start 21") as caught:
        SQUARE.simulate(1 / poles[:, None], T)
    np.testing.assert_allclose(caught.value.partial[..., 0], 1 / (poles[:, None] - T[:11]), rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "start", "time", "cause"),
    [
        (gs.ODESystem({"x": "-1/x"}), 1, 0.5, "singularity"),
        (gs.ODESystem({"x": "tan(t)"}), 0, np.pi / 2, "singularity"),
        (gs.ODESystem({"x": "1/(1.05 - t)^2"}), 1, 1.05, "blows up"),
        (gs.systems.nbody([1, 1], 1), [1000, 1001, 0, 0], np.pi / 4, "singularity|blows up"),
        (gs.ODESystem({"x": "log(x)"}), -1, 0, "singularity"),
        (gs.ODESystem({"x": "0.5 - x/abs(x)"}), 1, 2, "back and forth"),
        (gs.ODESystem({"x": "1e8*(y - x)", "y": "x^2"}), [1, 1], 1, "blows up"),
        (gs.systems.kepler(), [1, 0, 0, 0], np.pi / 8**0.5, "blows up"),
    ],
)
def test_singularities(model, start, time, cause):
    with pytest.raises(gs.IntegrationError, match=cause) as caught:
        model.simulate(start, T)
    assert caught.value.time == pytest.approx(time, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "members"), [(gs.systems.lorenz(), 1), (gs.systems.lorenz(), 100), (gs.systems.van_der_pol(1e4), 1)]
)
def test_ctrl_c_interrupts(model, members):
    starts = np.ones((members, len(model.names)))
    model.simulate(starts, [0, 1])
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, _thread.interrupt_main).start()
        model.simulate(starts, [0, 1e10])


def test_progress_bar(capsys):
    DECAY.simulate(1, T, verbose=True)
    assert "Simulating" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"t": 5}, ValueError, "linspace"),
        ({"t": [0, 2, 1]}, ValueError, r"out of order: t\[1\]"),
        ({"t": [0, 1, 1]}, ValueError, "out of order"),
        ({"t": [0, np.nan]}, ValueError, "finite"),
        ({"x0": [1, 2]}, ValueError, "shape"),
        ({"rtol": 0}, ValueError, "rtol"),
        ({"atol": -1}, ValueError, "atol"),
        ({"inputs": {"u": 1}}, ValueError, "no others"),
        ({"x0": np.ones((10**6, 1)), "t": np.arange(10**6)}, MemoryError, "fewer"),
    ],
)
def test_bad_input(arguments, kind, message):
    with pytest.raises(kind, match=message):
        DECAY.simulate(**{"x0": 1, "t": T} | arguments)


@pytest.mark.parametrize("wall", ["1/(1 + exp(-q/0.01))", "1/cosh(q/0.01)**2"])
def test_a_wall_whose_formula_overflows_far_from_it(wall):
    states = gs.HamiltonianSystem(f"p**2/2 + {wall}", "q", "p").simulate([-20, 1], np.linspace(0, 40, 8001))
    np.testing.assert_allclose(states[-1], [-20, -1], atol=0.05)
