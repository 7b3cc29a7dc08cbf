"""Units that the data carries or is given."""

import numpy as np
import pint
import pytest
from numpy.testing import assert_allclose

import geomsindy as gs

from_series = gs.TrajectoryData.from_series
UNIT = pint.UnitRegistry()
T = np.linspace(0, 10, 200)
X = np.linspace(1, 2, 50)


@pytest.mark.parametrize(
    ("unit", "turn"),
    [("rev", 1), ("Turns", 1), ("cycle", 1), ("DEG", 360), ("gon", 400), (UNIT.arcmin, 21600), ("mrad", 2e3 * np.pi)],
)
def test_an_angle_unwraps_in_its_own_unit(unit, turn):
    data = from_series(turn * (T % 1), T, names=["a"], angles=["a"], units={"a": unit})
    assert_allclose(data.states[:, 0], turn * T)
    assert data.periods == (turn,)


@pytest.mark.parametrize("unit", ["counts", "m", "deg/s", UNIT.degC])
def test_an_angle_in_an_unknown_unit_is_refused(unit):
    with pytest.raises(ValueError, match="The angle 'a' has the unit"):
        from_series(T % 1, T, names=["a"], angles=["a"], units={"a": unit})


def test_a_unit_may_be_repeated_in_any_spelling():
    given = {"x": "cm", "v": "m/s", "u": UNIT.newton, "t": "ms"}
    arguments = {"names": ["x", "v"], "inputs": {"u": T * UNIT("kg*m/s**2")}}
    columns = [T * UNIT.cm, T * UNIT("m/s")]
    assert from_series(columns, T * UNIT.ms, units=given, **arguments).units["x"] == "centimeter"
    assert from_series(T, np.arange(200).astype("datetime64[ms]"), units={"t": "seconds"}).units == {"t": "s"}
    for wrong in ({"x": "m"}, {"x": "kg"}, {"x": "no such"}, {"t": "s"}):
        with pytest.raises(ValueError, match="already in"):
            from_series(columns, T * UNIT.ms, units=wrong, **arguments)


@pytest.mark.parametrize(
    ("state", "rate", "factor"),
    [("m", "cm/s", 0.01), ("km", "m/hour", 1e-3), ("km/hour", "m/s**2", 3.6), ("degC", "mK/min", 1e-3),
     ("rad", "deg/s", np.pi / 180), ("g*m/s", "N", 1e3), ("mV", "mV/ms", 1)],
)  # fmt: skip
def test_rates_are_converted_to_the_units_of_the_states(state, rate, factor):
    data = gs.TrainingData(UNIT.Quantity(X, state), UNIT.Quantity(-X, rate))
    assert_allclose(data.x[0], X)
    assert_allclose(data.xdot[0], -factor * X)


def test_all_rates_share_one_unit_of_time_and_must_be_rates():
    states = {"x": X * UNIT.m, "w": X * UNIT.kg}
    data = gs.TrainingData(states, {"w": 60 * X * UNIT("kg/min"), "x": X * UNIT("m/s")})
    assert_allclose(data.xdot, [X, X])
    with pytest.raises(ValueError, match="'w' is in kilogram, but its derivative"):
        gs.TrainingData(states, {"x": X * UNIT("m/s"), "w": X * UNIT("m/s")})


def test_a_list_of_quantities_is_read_in_the_unit_of_the_first():

    data = gs.TrajectoryData.from_series([1 * UNIT.m, 50 * UNIT.cm, 250 * UNIT.mm], 1.0, names="x")
    assert data.states.ravel() == pytest.approx([1, 0.5, 0.25])
    assert data.units == {"x": "meter"}
