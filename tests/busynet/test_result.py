"""A BuSyNet result is a model like the others."""

import copy
import json
import pickle

import numpy as np
import pytest
import sympy

import geomsindy as gs

STATES = np.array([[1.0, 0.0], [0.3, 1.5], [-1.2, 0.7]])


def test_predict_gives_the_true_field(pendulum):
    q, p = STATES.T
    assert pendulum.predict(STATES) == pytest.approx(np.column_stack([2 * p, -9.81 * np.sin(q)]), abs=2e-3)
    assert pendulum.jacobian(0, STATES[0]) == pytest.approx(np.array([[0, 2], [-9.81 * np.cos(1), 0]]), abs=0.05)


def test_arrays_keep_their_layout(pendulum):
    actions, angles = pendulum.encode(STATES)
    assert actions.shape == angles.shape == pendulum.frequencies(actions).shape == (3, 1)
    assert pendulum.encode(STATES.T)[0] == pytest.approx(actions.T)
    assert pendulum.encode(STATES[1])[0] == pytest.approx(actions[1])
    assert pendulum.decode(actions, angles) == pytest.approx(STATES, abs=1e-12)
    assert pendulum.decode(actions.T, angles.T) == pytest.approx(STATES.T, abs=1e-12)
    assert pendulum.energy(pendulum.decode(actions[0], angles)) == pytest.approx([pendulum.energy(STATES[0])] * 3)
    assert pendulum.simulate(STATES, [2, 3, 1e6])[:, 0] == pytest.approx(STATES, abs=1e-12)
    with pytest.raises(ValueError, match="negative action"):
        pendulum.decode([-1.0], [0.0])


def test_a_swinging_angle_may_be_off_by_whole_turns(pendulum):
    turns, times = np.array([4 * np.pi, 0]), np.linspace(0, 3, 7)
    assert pendulum.simulate(STATES[0] + turns, times) == pytest.approx(pendulum.simulate(STATES[0], times) + turns)
    assert pendulum.predict(STATES + turns) == pytest.approx(pendulum.predict(STATES), abs=1e-10)


def test_the_symbols_agree_with_the_numbers(pendulum):
    values = pendulum.parameters | {"I0": 1.3}
    assert {symbol.name for symbol in pendulum.hamiltonian.free_symbols} == set(values)
    assert float(pendulum.hamiltonian.subs(values)) == pytest.approx(pendulum.energy(pendulum.decode([1.3], [0.4])))
    assert float(pendulum.equations["theta0"].subs(values)) == pytest.approx(pendulum.frequencies(1.3))
    assert pendulum.equations["I0"] == 0


def test_it_integrates_as_a_hamiltonian_problem(pendulum):
    solution = gs.integrate(gs.HODEProblem(pendulum, (0, 20), 0.02, q0=[1.0], p0=[0.5]), gs.Gauss(3))
    assert solution.states == pytest.approx(pendulum.simulate([1.0, 0.5], solution.t), abs=1e-6)
    values, errors = gs.compute_invariant_error(solution)
    assert values[0] == pytest.approx(0.25 + 9.81 * (1 - np.cos(1)), rel=1e-4)
    assert np.abs(errors).max() < 1e-8
    if pendulum.diagnostics.encoder == "network":
        with pytest.raises((TypeError, ValueError), match="Gauss"):
            gs.integrate(solution.problem, gs.StormerVerlet())
    else:
        assert gs.integrate(solution.problem, gs.StormerVerlet()).states == pytest.approx(solution.states, abs=0.1)


def test_it_is_readable(pendulum):
    assert str(pendulum).startswith("H = 1.000 I0 sqrt(g)/sqrt(l) − 0.0625")
    assert "m = 2 kg, g = 9.81 m/s**2, l = 0.5 m" in str(pendulum)
    assert pendulum.latex().startswith(r"H = \frac{1.000 \, I_{0} \, \sqrt{g}}{\sqrt{l}}")
    assert pendulum.latex() in pendulum._repr_latex_()
    assert pendulum.to_frame().coefficient.tolist() == pendulum.coefficients.tolist()


def test_any_names_will_do():
    times = np.linspace(0, 10, 100)
    data = gs.TrajectoryData.from_series(np.array([np.cos(times), -np.sin(times)]), times, names=["t", "I0"])
    result = gs.identify(data, gs.BuSyNet({"t": "1 kg", "spring <k>`": "1 N/m"}))
    restored = gs.BuSyNetResult.from_record(result.to_record())
    assert restored.hamiltonian.free_symbols == set(map(sympy.Symbol, ["I0", "t", "spring <k>`"]))
    assert restored.predict([0.6, 0.8]) == pytest.approx([0.8, -0.6])
    assert "<k>" not in restored._repr_latex_()


@pytest.mark.parametrize("route", ["pickle", "record"])
def test_a_round_trip_changes_no_number(pendulum, route):
    expected = [pendulum.simulate(STATES, [0, 7, 300]), pendulum.predict(STATES), pendulum.energy(STATES)]
    if route == "pickle":
        restored = pickle.loads(pickle.dumps(pendulum))
    else:
        text = json.dumps(pendulum.to_record(), allow_nan=False)
        assert len(text) < 30_000
        restored = gs.BuSyNetResult.from_record(json.loads(text))
    found = [restored.simulate(STATES, [0, 7, 300]), restored.predict(STATES), restored.energy(STATES)]
    assert all(map(np.array_equal, found, expected))
    assert (restored.hamiltonian, restored.diagnostics) == (pendulum.hamiltonian, pendulum.diagnostics)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version"),
        ({"names": ["q"]}, "do not match"),
        ({"angles": [1]}, "not one of the positions"),
        ({"mixing": [[2, 0], [0, 1]]}, "not symplectic"),
        ({"scales": [-1, -1]}, "not positive"),
        ({"weights": [[[1, 2]]]}, "weights must be finite, of shape"),
        ({"centre": [0, None]}, "centre must be finite"),
        ({"terms": ["__import__('os').getcwd()"]}, "Cannot read the expression"),
        ({"scale": "I0"}, "not one of the variables"),
        ({"outer": [10**9, 1]}, "too large"),
        ({"parameters": []}, "units of an energy"),
        ({"diagnostics": {}}, "lacks 'warnings'"),
    ],
)
def test_a_damaged_record_is_refused(pendulums, change, message):
    with pytest.raises(ValueError, match=message):
        gs.BuSyNetResult.from_record(copy.deepcopy(pendulums("network").to_record()) | change)


def test_the_trait_functions_take_the_method_and_its_result(pendulum):
    for value in (gs.BuSyNet({"m": "1 kg", "k": "1 N/m"}), pendulum):
        assert gs.issymplectic(value) and gs.isenergypreserving(value) and gs.isexplicit(value)
        assert (gs.isimplicit(value), gs.order(value), gs.name(value)) == (False, None, "BuSyNet")
    assert (gs.nterms(pendulum), gs.degreesoffreedom(pendulum)) == (len(gs.parameters(pendulum)), 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda result, z: result.predict(z),
        lambda result, z: result.energy(z),
        lambda result, z: result.encode(z),
        lambda result, z: result.rhs(0, z),
        lambda result, z: result.jacobian(0, z),
        lambda result, z: result.frequencies([z[0] ** 2]),
        lambda result, z: result.decode([z[0] ** 2], [0.0]),
        lambda result, z: gs.integrate(gs.HODEProblem(result, (0, 0.1), 0.05, z[:1], z[1:]), gs.Gauss(3)),
    ],
)
def test_every_call_warns_far_from_the_orbits_and_only_there(pendulum, call):
    call(pendulum, [1.0, 0.0])
    with pytest.warns(gs.IdentificationWarning, match="outside the trained actions") as caught:
        call(pendulum, [2.9, 0.0])
    assert caught[0].filename == __file__


def test_a_square_array_needs_its_axis(pendulum):
    states = np.array([[1.0, 0.0], [0.5, 0.3]])
    with pytest.raises(ValueError, match="axis=0"):
        pendulum.encode(states)
    assert pendulum.encode(states, axis=0)[0][1] == pytest.approx(pendulum.encode(states[1])[0])
    assert pendulum.energy(states.T, axis=1)[1] == pytest.approx(pendulum.energy(states[1]))
