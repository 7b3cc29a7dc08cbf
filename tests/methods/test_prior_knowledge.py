"""Inputs, time, forces, fixed coefficients and a basis for each equation."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import geomsindy as gs
from benchmarks.recovery.cases import noisy

CUBIC = gs.CompoundBasis(polyorder=3)
TIMES = np.linspace(0, 40, 1001)


def drive(t):
    return np.cos(1.2 * t) + 0.5 * np.sin(0.37 * t)


def duffing(t, z, u=drive):
    return [z[1], z[0] - z[0] ** 3 - 0.25 * z[1] + 0.4 * u(t)]


def pendulum(t, z):
    return [z[1], -9.81 * np.sin(z[0]) - 0.1 * z[1]]


def solve(field, start, noise=0.0, **options):
    states = solve_ivp(field, (0, 40), start, "DOP853", t_eval=TIMES, rtol=1e-12, atol=1e-12, **options).y.T
    return noisy(states, noise, np.random.default_rng(1))


def found(result):
    """The nonzero coefficients by equation and printed term."""
    return {(row.equation, row.term): row.coefficient for row in result.to_frame().itertuples()}


@pytest.mark.parametrize("offset", [0.0, 100.0])
def test_explicit_time(offset):
    x = (np.cos(TIMES + offset) + np.sin(TIMES + offset)) / 2 + 2 * np.exp(-TIMES)
    data = gs.TrajectoryData.from_series(x, TIMES + offset, names=["x"])
    result = gs.identify(data, gs.SINDy(CUBIC + gs.TrigonometricBasis(2, gs.StateComponents(["t"]))))
    assert found(result) == pytest.approx({("x", "x"): -1, ("x", "cos(t)"): 1}, rel=1e-8)
    np.testing.assert_allclose(result.simulate([x[0]], TIMES + offset)[:, 0], x, atol=1e-7)


def test_a_measured_drive():
    data = gs.TrajectoryData.from_series(
        solve(duffing, [1, 0], 0.01), TIMES, names=["x", "v"], inputs={"u": drive(TIMES)}
    )
    result = gs.identify(
        data,
        gs.SINDy(gs.CompoundBasis(*(gs.PolynomialBasis(p, gs.StateComponents(["x", "v", "u"])) for p in range(4)))),
    )
    truth = {("x", "v"): 1, ("v", "x"): 1, ("v", "v"): -0.25, ("v", "u"): 0.4, ("v", "x³"): -1}
    assert found(result) == pytest.approx(truth, rel=0.01)
    np.testing.assert_allclose(
        result.simulate([1, 0], TIMES[:100], inputs={"u": drive}), solve(duffing, [1, 0])[:100], atol=0.02
    )


def test_a_switched_drive():
    levels = np.random.default_rng(0).uniform(-1, 1, 41)[TIMES.astype(int)]
    x, decay = np.zeros(len(TIMES)), np.exp(-2 * TIMES[1])
    for i, level in enumerate(levels[:-1]):
        x[i + 1] = decay * x[i] + 1.5 * level * (1 - decay)
    data = gs.TrajectoryData.from_series(x, TIMES, names=["x"], inputs={"u": levels})
    result = gs.identify(data, gs.SINDy(CUBIC + gs.CustomBasis(["u", "u*x"])))
    assert found(result) == pytest.approx({("x", "x"): -2, ("x", "u"): 3}, rel=1e-8)


@pytest.mark.parametrize("edges", [(5.007, 6.007), (5.03, 6.01), (5.0, 6.0)])
def test_a_pulse_that_switches_between_samples(edges):
    def step_response(t):
        t, frequency = np.maximum(t, 0), np.sqrt(3.96)
        return (1 - np.exp(-0.2 * t) * (np.cos(frequency * t) + 0.2 / frequency * np.sin(frequency * t))) / 2

    x = noisy(
        (step_response(TIMES - edges[0]) - step_response(TIMES - edges[1]))[:, None], 0.002, np.random.default_rng(0)
    )
    pulse = (edges[0] - 1e-9 <= TIMES) & (edges[1] - 1e-9 > TIMES)
    data = gs.TrajectoryData.from_series(x, TIMES, names=["x"], second_order=True, inputs={"u": pulse})
    result = gs.identify(data, gs.SINDy(CUBIC + gs.CustomBasis(["u"])))
    truth = {("x", "x_dot"): 1, ("x_dot", "x"): -4, ("x_dot", "x_dot"): -0.4, ("x_dot", "u"): 2}
    assert found(result) == pytest.approx(truth, rel=0.01)


def test_a_drive_that_a_controller_holds_for_each_step():
    levels, decay = np.random.default_rng(0).standard_normal(len(TIMES)), np.exp(-2 * TIMES[1])
    x = lfilter([0, 1.5 * (1 - decay)], [1, -decay], levels)
    data = gs.TrajectoryData.from_series(x, TIMES, names=["x"], inputs={"u": levels})
    result = gs.identify(data, gs.SINDy(CUBIC + gs.CustomBasis(["u"])))
    assert found(result) == pytest.approx({("x", "x"): -2, ("x", "u"): 3}, rel=1e-8)


def test_an_input_that_the_model_does_not_use_is_not_needed():
    data = gs.TrajectoryData.from_series(np.exp(-TIMES / 9), TIMES, names=["x"], inputs={"u": drive(TIMES)})
    result = gs.identify(data, gs.SINDy(CUBIC + gs.CustomBasis(["u"])))
    for inputs in (None, {"u": drive}):
        np.testing.assert_allclose(result.simulate([1.0], TIMES, inputs=inputs)[:, 0], np.exp(-TIMES / 9), rtol=1e-7)
    assert gs.integrate(gs.ODEProblem(result, (0, 9), 0.1, [1.0]), gs.RK4()).q[-1, 0] == pytest.approx(np.exp(-1))


@pytest.mark.parametrize("from_derivatives", [False, True])
def test_forces_beside_a_hamiltonian(from_derivatives):
    states, options = solve(duffing, [1, 0]), {"names": ["q", "p"], "inputs": {"u": drive(TIMES)}}
    data = gs.TrajectoryData.from_series(states, TIMES, **options)
    if from_derivatives:
        data = gs.TrainingData(states.T, np.array(duffing(TIMES, states.T)), **options)
    method = gs.HamiltonianSINDy(gs.hamiltonian_basis(4), forces=CUBIC + gs.CustomBasis(["u"]))
    result = gs.identify(data, method)
    truth = {("H", "p²"): 0.5, ("H", "q²"): -0.5, ("H", "q⁴"): 0.25, ("p", "p"): -0.25, ("p", "u"): 0.4}
    assert found(result) == pytest.approx(truth, rel=1e-6)
    assert (gs.issymplectic(method), gs.isenergypreserving(method), result.conservative) == (False, False, False)
    np.testing.assert_allclose(
        result.predict(states.T, t=TIMES, inputs={"u": drive}), duffing(TIMES, states.T), atol=1e-5
    )
    with pytest.raises((TypeError, ValueError), match="ODEProblem"):
        gs.HODEProblem(result, (0, 1), 0.1, [1.0], [0.0])


def test_a_damped_pendulum_from_its_angle():
    data = gs.TrajectoryData.from_series(solve(pendulum, [2.5, 0], 0.01)[:, 0], TIMES, names=["θ"], second_order=True)
    general = gs.identify(data, gs.SINDy(gs.CompoundBasis(polyorder=3, trigonometric=1)))
    assert found(general) == pytest.approx(
        {("θ", "θ_dot"): 1, ("θ_dot", "θ_dot"): -0.1, ("θ_dot", "sin(θ)"): -9.81}, rel=0.01
    )
    structured = gs.identify(data, gs.HamiltonianSINDy(polyorder=3, trigonometric=1, forces=CUBIC))
    assert found(structured) == pytest.approx(
        {("H", "θ_dot²"): 0.5, ("H", "cos(θ)"): -9.81, ("θ_dot", "θ_dot"): -0.1}, rel=0.01
    )


@pytest.mark.parametrize("seed", range(6))
def test_long_segments_overrule_the_terms_that_short_ones_chose(seed):
    angle = solve(pendulum, [2.8, 0])[:500, 0] + np.random.default_rng(seed).normal(0, 0.08, 500)
    data = gs.TrajectoryData.from_series(angle, TIMES[:500], names=["θ"], second_order=True)
    result = gs.identify(data, gs.HamiltonianSINDy(polyorder=4, trigonometric=1, forces=gs.CustomBasis(["θ_dot"])))
    truth = {("H", "θ_dot²"): 0.5, ("H", "cos(θ)"): -9.81, ("θ_dot", "θ_dot"): -0.1}
    assert found(result).keys() == truth.keys()
    for row in result.to_frame().itertuples():
        assert abs(row.coefficient - truth[row.equation, row.term]) <= 3 * row.standard_error < 0.2


@pytest.mark.parametrize("threshold", [None, 0.05])
@pytest.mark.parametrize("from_derivatives", [False, True])
def test_fixed_coefficients_and_a_basis_for_each_equation(threshold, from_derivatives):
    states = solve(pendulum, [2.5, 0])
    data = gs.TrajectoryData.from_series(states, TIMES, names=["x", "y"])
    if from_derivatives:
        data = gs.TrainingData(states.T, np.array(pendulum(0, states.T)), names=["x", "y"])
    bases = {"x": gs.PolynomialBasis(1), "y": (CUBIC + gs.TrigonometricBasis(1)).without("x*y")}
    result = gs.identify(data, gs.SINDy(bases, threshold=threshold, fixed={("y", "sin(x)"): -9.81, ("x", "x"): 0}))
    assert found(result) == pytest.approx({("x", "y"): 1, ("y", "y"): -0.1, ("y", "sin(x)"): -9.81}, rel=1e-8)
    for model in (result, *result.alternatives):
        assert found(model)["y", "sin(x)"] == -9.81
        assert not {("y", "x y"), ("x", "x"), ("x", "x²")} & found(model).keys()


@pytest.mark.filterwarnings("ignore::geomsindy.errors.IdentificationWarning")
def test_a_fixed_coefficient_survives_the_threshold_and_enters_the_refit():
    x = np.random.default_rng(0).standard_normal((2, 100))
    data = gs.TrainingData(x, np.array([x[1], -x[0]]), names=["q", "p"])
    result = gs.identify(
        data, gs.HamiltonianSINDy(gs.CustomBasis(["p**2", "q**2", "q**4"]), threshold=0.1, fixed={"q**4": 0.01})
    )
    expected = np.linalg.lstsq(2 * x[:1].T, x[0] - 0.04 * x[0] ** 3)[0][0]
    np.testing.assert_allclose(result.coefficients, [0.5, expected, 0.01], rtol=1e-10)
    assert result.standard_errors[2] == 0


def test_everything_fixed():
    data = gs.TrajectoryData.from_series(np.exp(-TIMES / 9), TIMES, names=["x"])
    result = gs.identify(data, gs.SINDy(gs.PolynomialBasis(1), fixed={("x", "x"): -1 / 9}))
    assert result.coefficients.tolist() == [[-1 / 9]]
    assert result.error < 1e-9


def test_kinetic_terms_that_positions_alone_cannot_give_are_named():
    data = gs.TrajectoryData.from_series(np.cos(TIMES), TIMES, names=["x"], second_order=True)
    assert "masses are taken to be 1" in str(
        gs.identify(data, gs.HamiltonianSINDy(gs.CustomBasis(["x_dot**2", "x**2"])))
    )
    with pytest.warns(gs.IdentificationWarning, match="kinetic terms x x_dot² were left out.*LagrangianSINDy"):
        gs.identify(data, gs.HamiltonianSINDy(gs.CustomBasis(["x*x_dot**2", "x**2"])))


def test_a_known_force_beside_a_hamiltonian():
    q, p = x = np.random.default_rng(0).normal(size=(2, 50))
    method = gs.HamiltonianSINDy(polyorder=2, forces=gs.CustomBasis(["p0"]), fixed={("p0", "p0"): -0.25})
    result = gs.identify(gs.TrainingData(x, np.array([p, -4 * q - 0.25 * p])), method)
    assert (result.forces.coefficients.item(), result.forces.standard_errors.item()) == (-0.25, 0)
    assert result.predict([1.0, 2.0]) == pytest.approx([2, -4.5])
