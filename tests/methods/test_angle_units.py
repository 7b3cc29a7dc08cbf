"""A model of angles in degrees or turns is right, and stays in those units."""

import numpy as np
import pint
import pytest
import sympy

import geomsindy as gs

T = np.linspace(0, 10, 300)
SWING = gs.systems.pendulum(gravity=9.81).simulate([2.5, 0], T)[:, 0]
TRIG = gs.CompoundBasis(polyorder=1) + gs.TrigonometricBasis(2, ["a"])


def in_unit(unit, turn):
    angles = SWING * turn / (2 * np.pi)
    return angles, gs.TrajectoryData.from_series(angles, T, names=["a"], units={"a": unit}, second_order=True)


@pytest.mark.parametrize(("unit", "turn"), [("deg", 360), ("rev", 1), ("mrad", 2e3 * np.pi)])
@pytest.mark.parametrize("method", [gs.SINDy(TRIG), gs.HamiltonianSINDy(TRIG)], ids=lambda method: method.name)
def test_a_pendulum_is_found_in_the_unit_of_its_angle(method, unit, turn, tmp_path):
    angles, data = in_unit(unit, turn)
    result = gs.identify(data, method)
    assert result.nterms == 2
    assert result.predict([turn / 4, 0])[1] == pytest.approx(-9.81 * turn / (2 * np.pi), rel=1e-6)
    gs.save(result, tmp_path / "model.json")
    for model in (result, gs.load(tmp_path / "model.json")):
        assert model.simulate([angles[0], 0], T)[:, 0] == pytest.approx(angles, abs=1e-5 * turn)
        assert f"a in {unit}" in str(model)


@pytest.mark.parametrize("term", ["sin(a)", "sin(pi*a/180)", "sin(0.017453292519943295*a)"])
def test_a_conversion_is_made_once(term):
    method = gs.SINDy(gs.CustomBasis([term, "a_dot"]), fixed={("a_dot", term): -np.degrees(9.81)})
    result = gs.identify(in_unit("deg", 360)[1], method)
    assert result.predict([30, 5])[1] == pytest.approx(-np.degrees(9.81) / 2)


def test_states_and_inputs_that_carry_degrees():
    a, u = np.random.default_rng(0).uniform(-180, 180, (2, 200))
    degree = pint.get_application_registry().degree
    data = gs.TrainingData(a * degree, 3 * np.sin(np.radians(u - a)), names=["a"], inputs={"u": u * degree})
    result = gs.identify(data, gs.SINDy(gs.CustomBasis(["sin(u - a)", "cos(a/2)", "a"])))
    assert float(result.equations["a"].subs({sympy.Symbol("a"): 10, sympy.Symbol("u"): 40})) == pytest.approx(1.5)


def test_a_calibration_to_rates_does_not_take_degrees_for_radians():
    x = np.random.default_rng(0).uniform(-90, 90, (2, 50))
    data = gs.TrainingData(x * pint.get_application_registry().degree, -np.sin(np.radians(x)), names=["b", "a"])
    system = gs.ODESystem({"a": "-k*sin(a)", "b": "-k*sin(b)"}, constants={"k": 2.0})
    with pytest.raises(ValueError, match="sines in radians"):
        gs.identify(data, gs.Calibration(system))
