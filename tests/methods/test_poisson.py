"""`HamiltonianSINDy` with a Poisson matrix."""

import pickle

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

import geomsindy as gs

CROSS = [[0, "-c", "b"], ["c", 0, "-a"], ["-b", "a", 0]]
TIMES = np.linspace(0, 20, 600)


def rigid_body(t, m, damping=0.0):
    return np.cross(m, m / [2, 1, 2 / 3]) - [damping * m[0], 0, 0]


def series(rates, start, names, *args):
    states = solve_ivp(rates, (0, 20), start, "DOP853", TIMES, args=args, rtol=1e-11, atol=1e-12).y.T
    states += np.random.default_rng(0).normal(0, 0.01, states.shape) * states.std(axis=0)
    return gs.TrajectoryData.from_series(states, TIMES, names=list(names))


def test_a_rigid_body_keeps_its_casimir(tmp_path):
    result = gs.identify(series(rigid_body, [0.6, 1, 0.9], "abc"), gs.HamiltonianSINDy(polyorder=2, poisson=CROSS))
    state = np.array([1.0, -2.0, 0.5])
    assert result.nterms == 2
    assert result.diagnostics.unidentifiable == (("a² in H", "b² in H", "c² in H"),)
    np.testing.assert_allclose(result.predict(state), rigid_body(0, state), rtol=0.01)
    solution = gs.integrate(gs.ODEProblem(result, (0, 1e5), 0.1, state), gs.ImplicitMidpoint(), save_every=1000)
    np.testing.assert_allclose((solution.states**2).sum(axis=1), 5.25, rtol=1e-12)
    gs.save(result, tmp_path / "model.json")
    for copy in (gs.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(result)), result.sample(1)[0]):
        assert (copy.method, copy.poisson) == (result.method, result.poisson)
        np.testing.assert_allclose(copy.predict(state), result.predict(state), rtol=0.01)


def test_forces_act_on_every_variable():
    method = gs.HamiltonianSINDy(polyorder=2, poisson=CROSS, forces=gs.PolynomialBasis(1), fixed={"a**2": 0.25})
    result = gs.identify(series(rigid_body, [0.6, 1, 0.9], "abc", 0.1), method)
    np.testing.assert_allclose(result.forces.coefficients, np.diag([-0.1, 0, 0]), rtol=0.02)
    np.testing.assert_allclose(result.coefficients[result.coefficients != 0], [0.25, 0.5, 0.75], rtol=0.01)


def test_lotka_volterra():
    data = series(lambda t, z: [z[0] * (1.5 - z[1]), z[1] * (0.5 * z[0] - 2)], [1, 1], "xy")
    basis = gs.CompoundBasis(polyorder=2) + gs.LogarithmicBasis()
    result = gs.identify(data, gs.HamiltonianSINDy(basis, poisson=[[0, "-x*y"], ["x*y", 0]]))
    np.testing.assert_allclose(result.coefficients[result.coefficients != 0], [0.5, 1, -2, -1.5], rtol=0.01)
    assert sympy.expand(result.equations["x"]).coeff("x").coeff("y") == pytest.approx(-1, rel=0.01)


def test_a_constant_in_the_matrix_on_derivatives():
    states = np.random.default_rng(0).normal(size=(3, 100))
    rates = np.transpose([np.cross(m + np.array([0, 0, 0.7]), m / [2, 1, 2 / 3]) for m in states.T])
    rotor = [[0, "-c - h", "b"], ["c + h", 0, "-a"], ["-b", "a", 0]]
    method = gs.HamiltonianSINDy(gs.PolynomialBasis(2), poisson=rotor, unknowns={"h": 0.5})
    result = gs.identify(gs.TrainingData(states, rates, names=list("abc")), method)
    assert result.constants["h"] == pytest.approx(0.7)
    np.testing.assert_allclose(result.predict(states), rates, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"poisson": [[0, "a"], ["a", 0]]}, "antisymmetric"),
        ({"poisson": [[0, 1], [-1, 0]]}, "the state has 3 variables"),
        ({"poisson": [[0, "k", 0], ["-k", 0, 0], [0, 0, 0]]}, "unknowns="),
        ({"poisson": CROSS, "integrator": gs.SymplecticEulerA()}, "needs positions and momenta"),
    ],
)
def test_bad_matrices(options, message):
    data = gs.TrajectoryData.from_series(np.cos(np.outer(TIMES, [1, 2, 3])), TIMES, names=list("abc"))
    with pytest.raises(ValueError, match=message):
        gs.identify(data, gs.HamiltonianSINDy(**options))
