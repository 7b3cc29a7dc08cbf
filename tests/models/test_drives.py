import numpy as np
import pandas as pd
import pytest

import geomsindy as gs
from geomsindy.integrators.drives import drive_pieces

T = np.linspace(0, 10, 101)
LAG = gs.ODESystem({"x": "u - x"}, inputs=["u"])
INTEGRAL = gs.ODESystem({"x": "u", "y": "x"}, inputs=["u"])


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_cubic_is_its_own_spline(unit):
    s = np.array([0, 0.3, 1, 1.2, 2.5, 3])
    truth = np.column_stack([s**3, 3 * s**2, 3 * s, s**0])[:-1]
    np.testing.assert_allclose(drive_pieces(s * unit, s**3) * unit ** np.arange(4.0), truth, atol=1e-12)


@pytest.mark.parametrize("samples", [[0, 0, 2, 2, 2, -1, -1, 5, 5], [0, 1, 0, 1, 1, 0, 1, 0, 1], [4] * 9])
def test_levels_are_held(samples):
    assert drive_pieces(np.arange(9.0), samples).tolist() == [[level, 0, 0, 0] for level in samples[:-1]]


def test_a_ramp_after_a_rest_is_not_held():
    assert drive_pieces(T, np.maximum(T - 8, 0))[-1, 1] == pytest.approx(1)


@pytest.mark.parametrize("t", [T, T[[0, -1]], T[30::-1]])
def test_a_function_of_time(t):
    truth = (np.cos(t) + np.sin(t)) / 2
    np.testing.assert_allclose(LAG.simulate(truth[0], t, inputs={"u": np.cos})[:, 0], truth, atol=1e-11)


@pytest.mark.parametrize(
    ("drive", "integral"),
    [
        (np.sin, 1 - np.cos(T)),
        (lambda t: t**5, T**6 / 6),
        (lambda t: t > np.pi, np.maximum(T - np.pi, 0)),
        (lambda t: np.array([abs(t - 2.05)]), (np.sign(T - 2.05) * (T - 2.05) ** 2 + 2.05**2) / 2),
        (lambda t: np.cos(300 * t), np.sin(300 * T) / 300),
        (T**3, T**4 / 4),
        (T >= 3, np.maximum(T - 3, 0)),
        (2, 2 * T),
    ],
)
def test_drives_are_integrated_exactly(drive, integral):
    np.testing.assert_allclose(INTEGRAL.simulate([0, 0], T, inputs={"u": drive})[:, 0], integral, 1e-10, 1e-12)


def test_a_function_in_single_precision():
    states = INTEGRAL.simulate([0, 0], T, inputs={"u": lambda t: np.float32(np.sin(t))})
    np.testing.assert_allclose(states[:, 0], 1 - np.cos(T), atol=1e-7)


def test_samples_backwards_and_at_large_time_stamps():
    t = (1.7e9 + np.arange(11.0))[::-1]
    s = t - 1.7e9
    np.testing.assert_allclose(INTEGRAL.simulate([2500, 0], t, inputs={"u": s**3})[:, 0], s**4 / 4, atol=1e-9)


def test_several_drives_for_an_ensemble():
    model, starts = gs.ODESystem({"x": "a*b + t"}, inputs=["a", "b"]), np.arange(11.0)[:, None]
    for inputs in ({"b": np.square, "a": T}, pd.DataFrame({"a": T, "b": T**2})):
        np.testing.assert_allclose(model.simulate(starts, T, inputs=inputs)[..., 0], starts + T**4 / 4 + T**2 / 2)


def test_a_stiff_model_follows_its_drive():
    model = gs.ODESystem({"x": "1e9*(u - x)"}, inputs=["u"])
    np.testing.assert_allclose(model.simulate(0, T, inputs={"u": np.sin})[:, 0], np.sin(T), atol=2e-9)
    np.testing.assert_allclose(model.simulate(0, T, inputs={"u": T > 3})[1:, 0], T[:-1] > 3, atol=1e-10)


@pytest.mark.parametrize(
    ("drive", "message"),
    [
        (T[:-1], "one value for each"),
        (np.where(T > 5, np.nan, T), "finite"),
        (lambda t: np.inf if t > 5 else 0, "not finite at t = 5"),
        (lambda t: [t, t], "one number"),
        (lambda t: hash(t) % 101, "samples at t instead"),
    ],
)
def test_bad_drives(drive, message, monkeypatch):
    monkeypatch.setattr("geomsindy.integrators.adaptive.schedule._MOST_PIECES", 2000)
    with pytest.raises(ValueError, match=message):
        LAG.simulate(0, T, inputs={"u": drive})
