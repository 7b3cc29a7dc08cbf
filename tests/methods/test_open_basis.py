"""With no basis, a fit finds the form of the equations, and says when the data does not fix it."""

import pickle
import re

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

import geomsindy as gs
from benchmarks.forms.__main__ import fit_with, trial
from benchmarks.forms.systems import UNSEEN

x, y, q, p, t, u = sympy.symbols("x y q p t u")


def series(sides, starts, span=10.0, level=0.0, count=150, keep=None, **options):
    """Orbits by SciPy of the equations `sides`, given by symbol."""
    times, field = np.linspace(0, span, count), sympy.lambdify([t, list(sides)], list(sides.values()))
    runs = [solve_ivp(field, (0, span), z, "DOP853", times, rtol=1e-12, atol=1e-14).y.T[:, :keep] for z in starts]
    rng, size = np.random.default_rng(0), np.vstack(runs).std(axis=0)
    runs = [run + level * size * rng.standard_normal(run.shape) for run in runs]
    return gs.TrajectoryData.from_series(runs, times, axis=0, names=list(map(str, sides))[:keep], **options)


def gap(found, truth, low=0.1, high=3.0):
    """The largest difference of two expressions at random points, as a share of the largest value."""
    symbols = sorted(found.free_symbols | truth.free_symbols, key=str)
    points = np.random.default_rng(1).uniform(low, high, (len(symbols), 200))
    one, other = (sympy.lambdify(symbols, side)(*points) for side in (found, truth))
    return np.abs(one - other).max() / np.abs(other).max()


@pytest.mark.parametrize(
    ("side", "start", "terms"),
    [
        (0.2 - 1.5 * x / (0.7 + x), 4.0, 2),
        (0.3 + 2 * x**4 / (3 + x**4) - 0.4 * x, 0.2, 3),
        (1.1 - 0.3 * x - sympy.exp(-1.3 * x), 0.1, 3),
        (0.6 * x - 0.3 * x * sympy.log(x), 0.3, 2),
        (0.9 * x**0.6 - 0.4 * x, 0.2, 2),
        (0.5 - 1.2 * sympy.tanh(0.8 * x), 4.0, 2),
        (sympy.sin(2.9 * t + 0.5) - 0.6 * x, 3.0, 3),
    ],
    ids=str,
)
def test_one_exact_orbit_gives_the_law(side, start, terms):
    result = gs.identify(series({x: side}, [[start]]), gs.SINDy())
    assert result.nterms == terms
    assert gap(result.equations["x"], side) < 1e-6


@pytest.fixture(scope="module")
def predators():
    sides = {x: x - 0.25 * x**2 - x * y / (0.9 + x), y: 0.8 * x * y / (0.9 + x) - 0.4 * y}
    return sides, gs.identify(series(sides, [[3.5, 1], [0.5, 0.3], [2, 3]], 25, 0.01), gs.SINDy())


def test_a_constant_that_two_equations_share_is_fitted_once(predators):
    sides, result = predators
    ((name, value),) = result.constants.items()
    assert abs(value - 0.9) < 3 * result.constant_errors[name] < 0.05
    assert result.nterms == 5
    assert all(gap(result.equations[str(name)], side) < 0.01 for name, side in sides.items())


def test_the_result_is_an_ordinary_one(predators, tmp_path):
    _, result = predators
    assert result.method == gs.SINDy(gs.OpenBasis())
    assert set().union(*(side.free_symbols for side in result.equations.values())) == {x, y}
    gs.save(result, tmp_path / "model.json")
    for copy in (gs.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(result))):
        assert (copy.equations, copy.method) == (result.equations, result.method)


def test_a_polynomial_system_comes_out_as_from_a_cubic_basis():
    data = series({x: y, y: 2 * y - x - 2 * x**2 * y}, [[2, 0.5]], 20, 0.05, 500)
    assert (
        gs.identify(data, gs.SINDy()).equations == gs.identify(data, gs.SINDy(gs.CompoundBasis(polyorder=3))).equations
    )


def test_the_units_do_not_matter():
    data = series({x: 0.6 - 1.5 * x / (0.3 + x)}, [[0.02], [0.7], [2.5]], 4, 0.005)
    scaled = gs.TrajectoryData.from_series(
        [3e-7 * run for _, run in data.runs], 500 * data.runs[0][0], axis=0, names=["x"]
    )
    plain, small = (gs.identify(each, gs.SINDy()).equations["x"] for each in (data, scaled))
    assert gap(plain, 0.6 - 1.5 * x / (0.3 + x)) < 0.02
    assert gap(small.subs(x, 3e-7 * x) * 500 / 3e-7, plain) < 1e-4


def test_positions_alone_give_the_sine_and_the_friction():
    data = series({x: y, y: -9.8 * sympy.sin(x) - 0.2 * y}, [[2.5, 0]], 20, 0.01, 600, keep=1, second_order=True)
    side = gs.identify(data, gs.SINDy()).equations["x_dot"]
    assert side.as_coefficients_dict() == pytest.approx({sympy.sin(x): -9.8, sympy.Symbol("x_dot"): -0.2}, rel=0.02)


def test_a_shape_of_an_input():
    drive, times = 2 * sympy.sin(0.9 * t) + sympy.cos(2.1 * t), np.linspace(0, 20, 400)
    inputs = {"u": [sympy.lambdify(t, drive)(times)]}
    data = series({x: sympy.tanh(1.5 * drive) - 0.5 * x}, [[1.0]], 20, 0.002, 400, inputs=inputs)
    assert gap(gs.identify(data, gs.SINDy()).equations["x"], sympy.tanh(1.5 * u) - 0.5 * x, -2, 2) < 0.01


def test_states_with_their_rates():
    a, b = np.random.default_rng(0).uniform(0.2, 3, (2, 300))
    data = gs.TrainingData([a, b], [2 / (1 + b**2) - a, a * np.exp(-2 / b)], axis=1, names=["x", "y"])
    result = gs.identify(data, gs.SINDy())
    assert gap(result.equations["x"], 2 / (1 + y**2) - x) < 1e-8
    assert gap(result.equations["y"], x * sympy.exp(-2 / y)) < 1e-8


@pytest.mark.parametrize(
    ("potential", "starts", "rate"),
    [
        (2 * sympy.exp(-2.6 * q) - 4 * sympy.exp(-1.3 * q), [[-0.45, 0], [0.2, 0.5]], 1.3),
        (0.15 / q**2 - 2 * sympy.exp(-0.6 * q) / q, [[1.0, 0], [0.5, 0]], 0.6),
    ],
    ids=["Morse", "Yukawa"],
)
def test_a_potential_with_its_rate(potential, starts, rate):
    data = series({q: p, p: -potential.diff(q)}, starts, 8, 0.001, 500)
    result = gs.identify(data, gs.HamiltonianSINDy(gs.OpenBasis()))
    assert result.nterms == 3
    assert np.abs(list(result.constants.values())) == pytest.approx([rate], rel=0.01)


def test_forms_that_fit_alike_are_named_with_a_start_that_tells_them_apart():
    side = 0.5 * sympy.tanh(0.5 * x - 0.25)
    with pytest.warns(gs.IdentificationWarning) as raised:
        result = gs.identify(series({x: side}, [[0.8]], level=0.02), gs.SINDy())
    assert re.search(r"form is uncertain.*x' = .*starts at x = ", str(raised[0].message))
    rivals = [other for other in result.alternatives if other.error < 1.03 * result.error]
    assert any(gap(other.equations["x"], result.equations["x"], 0.4, 5) > 0.02 for other in rivals)


class Sincs(gs.ShapeFamily):
    def of_one(self, u):
        k = sympy.Dummy("k")
        yield gs.Shape(sympy.sin(k * u.expr) / u.expr, {k: 1 / u.sizes(20)})


def test_a_family_of_ones_own_beside_another_basis(tmp_path):
    a = np.linspace(0.1, 5, 200)
    data = gs.TrainingData(a, np.sin(1.7 * a) / a + 0.3 * np.arctan(a), names=["x"])
    result = gs.identify(data, gs.SINDy(gs.OpenBasis(families=[Sincs, "waves"]) + gs.CustomBasis(["atan(x)"])))
    assert gap(result.equations["x"], sympy.sin(1.7 * x) / x + 0.3 * sympy.atan(x)) < 1e-8
    gs.save(result, tmp_path / "model.json")
    assert gs.load(tmp_path / "model.json").equations == result.equations


def test_given_and_fixed_terms_count_in_every_equation():
    a, b = np.random.default_rng(0).uniform(0.2, 3, (2, 100))
    data = gs.TrainingData([a, b], [b, np.arctan(a * b) - 0.7 * a + np.exp(-b)], axis=1, names=["x", "y"])
    basis = gs.OpenBasis(families=["exponentials"]) + gs.CustomBasis(["atan(x*y)"])
    result = gs.identify(data, gs.SINDy(basis, fixed={("y", "x"): -0.7}))
    assert gap(result.equations["y"], sympy.atan(x * y) - 0.7 * x + sympy.exp(-y)) < 1e-8


def test_what_cannot_be_searched_is_refused_with_a_remedy():
    wide = gs.TrainingData(*np.ones((2, 9, 50)))
    with pytest.raises(ValueError, match=r"at most 8 states and inputs.*Give a basis"):
        gs.identify(wide, gs.SINDy())
    data = series({x: -x}, [[1.0]])
    with pytest.raises(ValueError, match=r"\['y'\] are hidden"):
        gs.identify(data, gs.SINDy({"x": gs.OpenBasis(), "y": gs.OpenBasis()}))
    with pytest.raises(TypeError, match=r"joined to others with \+"):
        gs.identify(data, gs.SINDy(gs.OpenBasis() * gs.PolynomialBasis(1)))
    with pytest.raises(ValueError, match=r"Give names from.*saturations"):
        gs.OpenBasis(families=["hill"])


def test_one_rate_serves_a_whole_lattice():
    model, random = gs.systems.toda(4), np.random.default_rng(0)
    states = random.normal(0, 0.7, (8, 300))
    data = gs.TrainingData(states, model.predict(states), names=model.names)
    result = gs.identify(data, gs.HamiltonianSINDy(gs.OpenBasis()))
    assert (result.nterms, len(result.constants)) == (8, 1)
    assert gap(result.hamiltonian, model.hamiltonian) < 1e-8


@pytest.mark.parametrize("rates", [False, True])
def test_a_term_with_a_named_constant_joins_the_search(rates):
    side = 0.3 - 1.5 * sympy.atan(2.2 * x)
    data = series({x: side}, [[-3.0], [3.0]], 4.0)
    if rates:
        data = gs.TrainingData(data.states.T, sympy.lambdify(x, side)(data.states.T), names=["x"])
    result = gs.identify(
        data, gs.SINDy(gs.OpenBasis() + gs.CustomBasis(["atan(b*x)"]), unknowns={"b": gs.Unknown(low=0)})
    )
    assert (result.nterms, result.constants) == (2, {"b": pytest.approx(2.2, rel=1e-5)})


@pytest.mark.parametrize(
    ("test", "title"), [("exact", "Radial Kepler motion"), ("one", "Toggle switch"), ("eight", "Radiating body")]
)
def test_laws_that_adding_the_most_promising_term_does_not_reach(test, title):
    (system,) = (each for each in UNSEEN if each.title == title)
    outcome, _ = trial(test, system, fit_with(gs.SINDy()))
    assert outcome.passed and not outcome.warned


@pytest.mark.parametrize(
    "method",
    [gs.DiscreteSINDy, gs.LagrangianSINDy, lambda basis: gs.HamiltonianSINDy(basis, poisson=[[0, 1], [-1, 0]])],
)
def test_a_method_that_cannot_search_says_which_can(method):
    with pytest.raises(TypeError, match="basis of SINDy, or of HamiltonianSINDy without poisson"):
        gs.identify(gs.TrajectoryData.from_series(np.eye(2, 9), 1), method(gs.OpenBasis()))


def test_a_search_warns_of_the_kinetic_terms_that_the_user_named_and_of_no_others():
    t = np.linspace(0, 10, 200)
    data = gs.TrajectoryData.from_series(np.cos(t), t, names=["x"], second_order=True, inputs={"u": np.sin(3.7 * t)})
    with pytest.warns(gs.IdentificationWarning) as raised:
        gs.identify(data, gs.HamiltonianSINDy(gs.OpenBasis(families="kinks") + gs.CustomBasis(["x_dot**4"])))
    (doubt,) = (str(each.message) for each in raised if "kinetic" in str(each.message))
    assert "terms x_dot⁴ were" in doubt
