import pickle
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sympy
from scipy.integrate import solve_ivp

import geomsindy as gs
from geomsindy.models import Model

LORENZ = gs.systems.lorenz()
DRIVEN = gs.ODESystem({"x": "u*t - x"}, inputs=["u"])


def lorenz(x, y, z):
    return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


@pytest.mark.parametrize("count", [0, 1, 2, 3, 50])
def test_predict_is_laid_out_like_its_argument(count):
    x = np.random.default_rng(0).normal(size=(3, count))
    np.testing.assert_allclose(LORENZ.predict(x, axis=1), lorenz(*x), rtol=1e-13)
    np.testing.assert_allclose(LORENZ.predict(x.T, axis=0), lorenz(*x).T, rtol=1e-13)
    np.testing.assert_allclose(LORENZ.rhs(0, x), lorenz(*x), rtol=1e-13)
    if count != 3:
        np.testing.assert_allclose(LORENZ.predict(x), lorenz(*x), rtol=1e-13)
        np.testing.assert_allclose(LORENZ.predict(x.T), lorenz(*x).T, rtol=1e-13)
    if count:
        np.testing.assert_allclose(LORENZ.predict(list(x.T)), lorenz(*x).T, rtol=1e-13)
        np.testing.assert_allclose(LORENZ.predict(x[:, 0]), lorenz(*x[:, 0]), rtol=1e-13)
        np.testing.assert_allclose(LORENZ.predict(x.T[None]), lorenz(*x).T[None], rtol=1e-13)


def test_predict_with_one_variable_time_and_inputs():
    x, t = np.arange(4), np.array([1.0, 2, 3, 4])
    for drive in (t**2, np.square):
        np.testing.assert_array_equal(DRIVEN.predict(x, t=t, inputs={"u": drive}), t**3 - x)
    assert DRIVEN.predict([1], t=2, inputs={"u": 3}).tolist() == [5]
    assert DRIVEN.rhs(2, [1], {"u": np.square}).tolist() == [7]


def test_energy():
    pendulum, q, p = gs.systems.pendulum(), np.linspace(0, 3, 5), np.linspace(1, 2, 5)
    np.testing.assert_allclose(pendulum.energy(np.array([q, p])), p**2 / 2 - np.cos(q), atol=1e-15)
    assert pendulum.energy([0, 2]) == 1
    assert gs.HamiltonianSystem("p^2 + t", "q", "p").energy([0, 2], t=3) == 7


@pytest.mark.parametrize("vectorized", [False, True])
def test_rhs_and_jacobian_serve_solve_ivp(vectorized):
    np.testing.assert_allclose(LORENZ.jacobian(0, [1, 2, 3]), [[-10, 10, 0], [25, -1, -1], [2, 1, -8 / 3]])
    options = {"rtol": 1e-9, "atol": 1e-9}
    ours = solve_ivp(LORENZ.rhs, (0, 1), [1, 2, 3], "Radau", jac=LORENZ.jacobian, vectorized=vectorized, **options)
    truth = solve_ivp(lambda t, x: lorenz(*x), (0, 1), [1, 2, 3], "DOP853", **options)
    np.testing.assert_allclose(ours.y[:, -1], truth.y[:, -1], rtol=1e-6)


@pytest.mark.parametrize("name", ["θ", "x pos", "lambda", "E", "I", "a_b^2", "t", 'a"; %v1 = b'])
def test_any_name_works(name):
    symbol = sympy.Symbol(name, positive=True)
    decay = gs.ODESystem({symbol: -symbol})
    assert decay.simulate(1, [0, 1])[-1, 0] == pytest.approx(np.exp(-1), rel=1e-11)
    model = gs.HamiltonianSystem(f"(p^2 + `{name}`^2)/2", q=[name], p=["p"])
    assert model.equations == {name: sympy.Symbol("p"), "p": -sympy.Symbol(name)}
    solution = gs.integrate(gs.HODEProblem(model, (0, 1), 0.1, 1, 0), gs.Splitting(8))
    assert solution.q[-1, 0] == pytest.approx(np.cos(1), rel=1e-13)


def test_printing():
    assert repr(DRIVEN) == "ODESystem({'x': 't*u - x'}, inputs=['u'])"
    assert (
        repr(gs.HamiltonianSystem("p**2/2 - cos(q)", "q", "p"))
        == "HamiltonianSystem('p**2/2 - cos(q)', q=['q'], p=['p'])"
    )
    assert r"\cos" in gs.systems.pendulum()._repr_latex_() and "aligned" in DRIVEN._repr_latex_()


@dataclass(frozen=True)
class Damped(Model):
    rate: float
    names = ("q", "p")
    input_names = ()
    hamiltonian = sympy.Symbol("p") ** 2 / 2
    conservative = False

    @property
    def equations(self):
        return {"p": -self.rate * sympy.Symbol("p"), "q": sympy.Symbol("p")}


def test_a_subclass_needs_only_its_attributes_and_pickles_after_use():
    model = Damped(2.0)
    assert model.predict([0, 3]).tolist() == [3, -6]
    assert pickle.loads(pickle.dumps(model)).rhs(0, [0, 3]).tolist() == [3, -6]
    with pytest.raises(TypeError, match=r"non-conservative.*ODEProblem"):
        gs.HODEProblem(model, (0, 1), 0.1, 0, 1)


BAD_CALLS = [
    (lambda: gs.ODESystem(["-x"]), TypeError, "map each name"),
    (lambda: gs.ODESystem({}), ValueError, "no variables"),
    (lambda: gs.ODESystem({0: "1"}), TypeError, "names"),
    (lambda: gs.ODESystem({"x": "-k*x"}), ValueError, "'k'"),
    (lambda: gs.ODESystem({"x": "x"}, inputs="x"), ValueError, "Duplicate"),
    (lambda: gs.HamiltonianSystem("p", ["a", "b"], ["p"]), ValueError, "one momentum"),
    (lambda: gs.HamiltonianSystem("p", {"q"}, ["p"]), TypeError, "ordered"),
    (lambda: LORENZ.predict(np.ones((2, 5))), ValueError, r"shape \(2, 5\)"),
    (lambda: LORENZ.rhs(0, [1, 2]), ValueError, "one state"),
    (lambda: LORENZ.energy([1, 2, 3]), TypeError, "no Hamiltonian"),
    (lambda: DRIVEN.predict([1], t=0), ValueError, r"inputs \['u'\]"),
    (lambda: DRIVEN.predict([1], inputs={"u": 1}), ValueError, "Pass t="),
    (lambda: DRIVEN.predict([1, 2], t=0, inputs={"u": [1, 2, 3]}), ValueError, "one value for each"),
    (lambda: DRIVEN.predict([1], t=0, inputs=[1]), TypeError, "map names"),
]


@pytest.mark.parametrize(("call", "kind", "message"), BAD_CALLS)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_labelled_states_are_read_by_name():
    model = gs.HamiltonianSystem("p^2/2 + 2*q^2", "q", "p")
    for frame in (pd.DataFrame, pl.DataFrame):
        states = frame({"p": [1.0, 2.0], "time": [0.0, 0.1], "q": [3.0, 5.0]})
        assert model.predict(states).tolist() == [[-12, 1], [-20, 2]]
        assert model.energy(states).tolist() == [18.5, 52]
        assert model.simulate(states, [0]).tolist() == [[[3, 1]], [[5, 2]]]
    assert model.predict(pd.DataFrame({"a": [3.0, 5.0], "b": [1.0, 2.0]})).tolist() == [[1, -12], [2, -20]]
    for start in (pd.Series({"p": 1, "q": 3}), {"p": 1, "q": 3}, pd.Series([3, 1])):
        assert model.simulate(start, [0]).tolist() == [[3, 1]]
    for start in (pd.Series({"p": 1, "x": 3}), {"q": 3}):
        with pytest.raises(ValueError, match="labels"):
            model.simulate(start, [0])


def test_exact_numbers_are_numbers():
    problem = gs.ODEProblem(gs.ODESystem({"x": "-x"}), (0, sympy.pi), Fraction(1, 4), sympy.Rational(1, 2))
    assert (problem.timespan, problem.timestep, problem.x0.tolist()) == ((0, np.pi), 0.25, [0.5])


def test_a_square_array_needs_its_axis():
    system, states = gs.systems.oscillator(stiffness=4.0), np.array([[1.0, 0.0], [2.0, 3.0]])
    for call in (system.energy, system.predict):
        with pytest.raises(ValueError, match=r"square.*axis=0"):
            call(states)
    assert system.energy(states, axis=0).tolist() == system.energy(states.tolist()).tolist() == [2, 12.5]
    assert system.energy(states, axis=1).tolist() == system.energy(states.tolist(), axis=1).tolist() == [4, 4.5]
    with pytest.raises(ValueError, match="and axis=1"):
        system.energy(np.ones((5, 2)), axis=1)


@pytest.mark.parametrize(
    ("text", "state", "expected"),
    [
        ("sqrt(x) + y", [0, 1], [np.inf, 1]),
        ("1/x", [0, 1], [-np.inf, 0]),
        ("sqrt(x)", [-1, 1], [np.nan, np.nan]),
        ("log(x)", [-1, 1], [np.nan, np.nan]),
        ("sqrt(x**2 + y**2)", [0, 0], [np.nan, np.nan]),
        ("x - x*sqrt(x**2 + y**2)", [0, 0], [1, 0]),
        ("x*abs(x)", [0, 0], [0, 0]),
    ],
)
def test_the_jacobian_is_infinite_or_undefined_where_the_derivative_is(text, state, expected):
    jacobian = gs.ODESystem({"x": text, "y": "2*x"}).jacobian(0, state)
    np.testing.assert_allclose(jacobian, [expected, [2, 0]], atol=1e-50)
