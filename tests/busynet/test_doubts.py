"""What BuSyNet cannot identify gets an error or a warning that names the cause."""

import pickle
import subprocess
import sys
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

import geomsindy as gs

SPRING, GRAVITY = {"m": "1 kg", "k": "1 N/m"}, {"m": "1 kg", "k": "1 J*m"}
PENDULUM = {"m": "1 kg", "g": "1 m/s**2", "l": "1 m"}
TIMES = np.linspace(0, 20, 200)
CIRCLE = np.array([np.cos(TIMES), -np.sin(TIMES)])


def spring(q, p):
    return [p, -q]


def swing(q, p):
    return [p, -np.sin(q)]


def duffing(q, p):
    return [p, -q - q**3]


def kepler(r, _, p_r, p_theta):
    return [p_r, p_theta / r**2, p_theta**2 / r**3 - r**-2, 0]


def coupled(x, y, p_x, p_y, friction=0.0):
    return [p_x, p_y, -x - (x - y) / 2 - friction * p_x, -y - (y - x) / 2 - friction * p_y]


def henon_heiles(x, y, p_x, p_y):
    return [p_x, p_y, -x - 2 * x * y, -y - x**2 + y**2]


@pytest.mark.parametrize(
    ("parameters", "settings", "error", "message"),
    [
        ({"m": "1 kg"}, {}, ValueError, "units of an energy: a dimension of length or time is missing"),
        ({"k": "1 N/m"}, {}, ValueError, "a dimension of mass or length or time is missing"),
        ({}, {}, ValueError, "no parameter has the units of an energy"),
        ({"E": "1 J"}, {}, ValueError, "could not depend on the actions"),
        ({"m": 1.0}, {}, TypeError, "has no unit"),
        (["1 kg"], {}, TypeError, "must map names"),
        ({"m": "1 kilogrammes of feathers"}, {}, ValueError, "Pint cannot read"),
        ({"m": "9**9**9 kg"}, {}, ValueError, "Pint cannot read"),
        (SPRING | {"c": "0 N"}, {}, ValueError, "other than zero"),
        ({"I": "1 kg*m**2"}, {}, ValueError, "stand for the actions"),
        (SPRING, {"training": "adam"}, ValueError, "training must be one of"),
        (SPRING, {"layers": 0}, ValueError, "layers must be at least 1"),
        (SPRING, {"layers": 10**6}, ValueError, "at most 1024"),
        (SPRING, {"tolerance": np.nan}, ValueError, "tolerance must be"),
        (SPRING, {"learning_rate": 0.1}, ValueError, 'Pass training="paper"'),
        (SPRING, {"training": "paper", "learning_rate": 0}, ValueError, "must be positive"),
        (SPRING, {"training": "paper", "loss_weights": (1, 1)}, ValueError, "three numbers"),
        (PENDULUM, {"training": "paper"}, ValueError, "dimensionless group"),
    ],
)
def test_bad_settings_are_refused(parameters, settings, error, message):
    with pytest.raises(error, match=message):
        gs.BuSyNet(parameters, **settings)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (gs.TrainingData(CIRCLE, CIRCLE), TypeError, "BuSyNet does not take TrainingData. Pass it TrajectoryData"),
        (gs.TrajectoryData.from_series(CIRCLE[0], TIMES), ValueError, "even dimension"),
        (gs.TrajectoryData.from_series(CIRCLE[0], TIMES, second_order=True), ValueError, "measured momenta"),
        (gs.TrajectoryData.from_series(CIRCLE, TIMES, inputs={"u": TIMES}), ValueError, "undriven"),
        (gs.TrajectoryData.from_series(CIRCLE, TIMES, angles=[1]), ValueError, "a momentum"),
        (gs.TrajectoryData.from_series(CIRCLE, TIMES, units={"q0": "m", "p0": "m/s"}), ValueError, "not an action"),
        (gs.TrajectoryData.from_series(CIRCLE, TIMES, units={"t": "m"}), ValueError, "not a time"),
        (gs.TrajectoryData.from_series(np.tile(CIRCLE, (9, 1)), TIMES), ValueError, "at most 8"),
        (gs.TrajectoryData.from_series(CIRCLE[:, :8], TIMES[:8]), ValueError, "at least 12 samples"),
        (gs.TrajectoryData.from_series(np.array([TIMES, 0 * TIMES]), TIMES, angles=[0]), ValueError, "p0 is zero"),
        (gs.TrajectoryData.from_series([CIRCLE, 0 * CIRCLE], TIMES), ValueError, "run 1: it is at rest"),
        (gs.TrajectoryData.from_series(np.array([TIMES % (2 * np.pi), TIMES**0]), TIMES), ValueError, "angles="),
    ],
)
def test_unsuitable_data_is_refused(data, error, message):
    with pytest.raises(error, match=message):
        gs.identify(data, gs.BuSyNet(SPRING))


@pytest.mark.parametrize(
    ("rhs", "starts", "span", "angles", "message"),
    [
        (spring, [[1, 0]], 5, [], "less than one period"),
        (spring, [[1, 0]], 2, [], "less than one period"),
        (lambda q, p: [p, q], [[1, -0.9]], 4, [], "unbounded"),
        (kepler, [[1, 0, 0, 1.6]], 25, [1], "unbounded"),
        (kepler, [[0.8, 0, 0, 1]], 25, [], "name it in angles="),
        (lambda q, p: [p + p**3, -np.sin(q)], [[0, 1], [0, 3]], 25, [0], "separatrix"),
    ],
)
def test_open_orbits_are_refused(fit, rhs, starts, span, angles, message):
    with pytest.raises(ValueError, match=message):
        fit(rhs, starts, span, SPRING, angles=angles)


@pytest.mark.parametrize(
    ("rhs", "starts", "span", "parameters", "message"),
    [
        (lambda q, p: [p, -q - 0.002 * p], [[1, 0]], 30, SPRING, "decays by about 3.0%: the motion is damped"),
        (lambda *z: coupled(*z, 0.004), [[1, 0, 0, 0.3]], 40, SPRING, "damped"),
        (henon_heiles, [[0, -0.1, 0.55, 0.05]], 200, SPRING | {"c": "1 J/m**3"}, "chaotic"),
        (lambda q, p: [-p, q], [[1, 0]], 20, SPRING, "positions first"),
        (duffing, [[0.3, 0], [0.6, 0], [1, 0]], 20, SPRING, "A parameter may be missing"),
        (duffing, [[1, 0]], 20, SPRING, "rests on the units alone"),
        (swing, [[1.5, 0]], 25, PENDULUM, "nothing tests the formula"),
        (coupled, [[1, 1, 0, 0], [0.5, 0.5, 0, 0]], 30, SPRING, "only one normal mode"),
        (lambda x, y, a, b: [a, b, -x, -2 * y], [[1, 0, 0, 0]], 20, SPRING, "no orbit excites I1"),
    ],
)
def test_doubtful_fits_warn_and_say_so_in_print(fit, rhs, starts, span, parameters, message):
    with pytest.warns(gs.IdentificationWarning) as raised:
        result = fit(rhs, starts, span, parameters, samples=800, iterations=12)
    assert any(message in str(warning.message) for warning in raised)
    assert message in " ".join(str(result).split())


@pytest.mark.parametrize("start", [[2.3, 0], [0.05, 0], [[1, 0], [0, 4.2]]])
def test_a_forecast_outside_the_trained_actions_warns(pendulum, start):
    with pytest.warns(gs.IdentificationWarning, match="outside the trained actions"):
        pendulum.simulate(start, [0, 1])


def test_a_forecast_of_the_network_in_a_gap_between_the_orbits_warns(fit):
    parameters = {"m": "1 kg", "c": "1 J/m**4"}
    result = fit(lambda q, p: [p, -(q**3)], [[0.5, 0], [1.5, 0]], 40, parameters, training="network", tolerance=1e-3)
    result.simulate([1.5, 0], [0, 1])
    with pytest.warns(gs.IdentificationWarning, match="in a gap"):
        result.simulate([1, 0], [0, 1])


def test_the_method_is_an_immutable_value():
    method = gs.BuSyNet({"m": "2500 g", "k": "40 N/m"}, seed=3)
    copies = [pickle.loads(pickle.dumps(method)), eval(repr(method), {"BuSyNet": gs.BuSyNet})]
    assert {method, *copies} == {gs.BuSyNet({"m": "2.5 kg", "k": "40 kg/s**2"}, seed=3)}
    with pytest.raises(FrozenInstanceError):
        method.seed = 4


def test_without_torch_and_pint_a_result_works_and_the_method_names_the_extra(pendulums, tmp_path):
    pendulum = pendulums("network")
    gs.save(pendulum, tmp_path / "model.json")
    code = """if True:
        import sys
        sys.modules["torch"] = sys.modules["pint"] = None
        import geomsindy as gs
        print(gs.load("model.json").simulate([1, 0], [0, 5])[1, 0])
        gs.BuSyNet({"m": "1 kg", "k": "1 N/m"})
    """
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert float(run.stdout) == pytest.approx(pendulum.simulate([1, 0], [0, 5])[1, 0], abs=1e-12)
    assert "ImportError: BuSyNet needs torch. Install it with: pip install 'geomsindy[busynet]'" in run.stderr
