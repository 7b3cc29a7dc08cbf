"""`LagrangianSINDy`, on motions that SciPy integrates from the textbook equations."""

import pickle
from functools import cache

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

import geomsindy as gs

TIMES = np.arange(800) * 0.01
DOUBLE = "a_dot**2/2 + b_dot**2/4 + a_dot*b_dot*cos(a - b)/2 + 9.81*cos(a) + 4.905*cos(b)"
CART = "x_dot**2/2 + 0.15*x_dot*a_dot*cos(a) + 0.05*a_dot**2 + 1.5*cos(a)"
PUSHES = gs.CustomBasis(["u", "x_dot", "a_dot"])


def double_pendulum(t, state):
    a, b, u, v = state
    mass = [[2, np.cos(a - b)], [np.cos(a - b), 1]]
    force = [-np.sin(a - b) * v**2 - 19.62 * np.sin(a), np.sin(a - b) * u**2 - 9.81 * np.sin(b)]
    return [u, v, *np.linalg.solve(mass, force)]


def push(t):
    return 2 * np.cos(1.9 * t) + 2 * np.cos(4.3 * t)


def cart(t, state):
    _, a, u, v = state
    mass = [[1, 0.15 * np.cos(a)], [0.15 * np.cos(a), 0.1]]
    return [u, v, *np.linalg.solve(mass, [0.15 * np.sin(a) * v**2 + push(t), -1.5 * np.sin(a) - 0.02 * v])]


def springs(t, state):
    x, y, u, v = state
    return [u, v, -7 * x + 3 * y, (3 * x - 8 * y) / 2]


def uncoupled(t, state):
    return [*state[2:], -4 * state[0], -9 * state[1]]


def charge(t, state):
    x, y, u, v = state
    return [u, v, 3 * v - 2 * x, -3 * u - 5 * y]


def stiffening(t, state):
    x, y, u, v = state
    return [u, v, -4 * x + 1.7 * np.exp(1.7 * (y - x)), (-3 * y - 1.7 * np.exp(1.7 * (y - x))) / 2]


@cache
def motion(rates, start=(1.2, 0.4, 0.0, 0.5)):
    return solve_ivp(rates, TIMES[[0, -1]], start, "DOP853", TIMES, rtol=1e-12, atol=1e-12).y.T


def positions(states, names="ab", noise=0.003, keep=slice(None), **options):
    readings = states[:, :2] + np.random.default_rng(0).normal(0, noise, (len(states), 2))
    options = {"angles": [name for name in names if name in "ab"], "second_order": True} | options
    return gs.TrajectoryData.from_series(readings[keep], TIMES[keep], names=list(names), **options)


def snapshots(rates, names, size=300, noise=0.0, **options):
    rng = np.random.default_rng(0)
    states = rng.uniform(-2, 2, (4, size))
    slopes = np.transpose([rates(0, state) for state in states.T])
    return gs.TrainingData(states, slopes + rng.normal(0, noise, slopes.shape), names=names, **options)


def assert_sum(found, expected, rel=0.01):
    expected = sympy.sympify(expected).as_coefficients_dict()
    found = {term: float(value) for term, value in found.as_coefficients_dict().items()}
    assert found == pytest.approx({term: float(value) for term, value in expected.items()}, rel=rel)


@pytest.fixture(scope="module")
def pendulum():
    return gs.identify(positions(motion(double_pendulum)), gs.LagrangianSINDy())


def test_the_default_basis():
    data = positions(motion(double_pendulum))
    method = gs.LagrangianSINDy()
    terms = method.family(method.variables(data)).structure.tables[0].terms
    assert len(terms) == 3 * 13 + 12 + 2 * 8
    assert sympy.sympify("a_dot*cos(b)") in terms
    assert sympy.sympify("a_dot*cos(a)") not in terms


def test_a_double_pendulum_from_its_angles(pendulum):
    assert_sum(pendulum.lagrangian, DOUBLE)
    assert pendulum.names == ("a", "b", "a_dot", "b_dot")
    assert pendulum.conservative
    assert pendulum.basis == gs.LagrangianBasis(2, ["a", "b"])
    assert str(pendulum).startswith("L = 0.5000 a_dot² + ")
    state = np.array([2.0, -1.0, 1.0, 3.0])
    np.testing.assert_allclose(pendulum.predict(state), double_pendulum(0, state), rtol=0.01)
    at = dict(zip(sympy.symbols(pendulum.names), state, strict=True))
    mass = np.array([[1, np.cos(3) / 2], [np.cos(3) / 2, 0.5]])
    np.testing.assert_allclose(np.array(pendulum.mass_matrix.subs(at), float), mass, rtol=0.01)
    energy = state[2:] @ mass @ state[2:] / 2 - 9.81 * np.cos(2) - 4.905 * np.cos(1)
    assert pendulum.energy(state) == pytest.approx(energy, rel=0.01)
    assert float(pendulum.equations["b_dot"].subs(at)) == pytest.approx(pendulum.predict(state)[3])


def test_the_standard_errors_are_those_of_the_final_scale(pendulum):
    truth = sympy.sympify(DOUBLE).as_coefficients_dict()
    misses = (pendulum.coefficients - [float(truth.get(term, 0)) for term in pendulum.terms])[
        pendulum.coefficients != 0
    ]
    assert pendulum.coefficients[0] == 0.5
    assert pendulum.standard_errors[0] == 0
    assert 0.2 < misses[1:] @ np.linalg.solve(pendulum.covariance[1:, 1:], misses[1:]) < 15


def test_the_result_integrates_symplectically_and_forecasts(pendulum):
    state = np.array([1.0, 0.5, 0.0, 1.0])
    problem = gs.HODEProblem(pendulum.to_hamiltonian(), (0, 2), 0.01, state[:2], pendulum.momenta(state))
    solution = gs.integrate(problem, gs.Gauss(3))
    np.testing.assert_allclose(solution.q[-1], pendulum.simulate(state, [0, 2])[-1, :2], atol=1e-8)
    fresh = positions(motion(double_pendulum, (0.5, -0.9, 1.0, 0.0)))
    assert max(pendulum.forecast(fresh, horizon=1.5, lead=1.0).rms.values()) < 0.01
    drawn = pendulum.sample(2)
    assert drawn[0].predict(state)[3] != drawn[1].predict(state)[3]
    np.testing.assert_allclose(drawn[0].predict(state), drawn[0].system.predict(state))


def test_the_result_pickles_and_saves(pendulum, tmp_path):
    gs.save(pendulum, tmp_path / "model.json")
    state = [1.0, 0.5, 0.0, 1.0]
    for copy in (gs.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(pendulum))):
        assert (copy.method, copy.basis, str(copy)) == (pendulum.method, pendulum.basis, str(pendulum))
        assert copy.energy(state) == pendulum.energy(state)
        np.testing.assert_allclose(copy.covariance, pendulum.covariance, rtol=1e-4)
    assert {other.nterms for other in pendulum.alternatives} >= {6, 7}


def test_arms_over_the_top_with_dropped_frames_in_degrees():
    states = np.degrees(motion(double_pendulum, (2.4, 2.9, 0.0, 0.0)))
    assert np.ptp(states[:, 1]) > 540
    keep = np.random.default_rng(1).random(len(TIMES)) > 0.15
    data = positions(states % 360, noise=0.2, keep=keep, units={"a": "deg", "b": "deg"})
    result, state = gs.identify(data, gs.LagrangianSINDy()), np.array([2.0, -1.0, 1.0, 3.0])
    assert result.nterms == 5
    np.testing.assert_allclose(result.predict(np.degrees(state)), np.degrees(double_pendulum(0, state)), rtol=0.01)


def test_inputs_and_friction():
    data = positions(motion(cart), "xa", inputs={"u": push(TIMES)})
    result = gs.identify(data, gs.LagrangianSINDy(forces=PUSHES))
    assert_sum(result.lagrangian, CART, 0.02)
    np.testing.assert_allclose(result.forces.coefficients, [[1, 0], [0, 0], [0, -0.02]], rtol=0.03)
    assert not result.conservative
    assert "force on a = −0.0" in str(result)


@pytest.mark.parametrize("fixed", [{"cos(a)": 4.5}, {("x", "u"): 3}, {"x_dot**2": 1.5, "a_dot**2": 0.15}])
def test_any_fixed_term_sets_the_scale(fixed):
    data = positions(motion(cart), "xa", inputs={"u": push(TIMES)})
    result = gs.identify(data, gs.LagrangianSINDy(forces=PUSHES, fixed=fixed))
    assert_sum(result.lagrangian, f"3*({CART})", 0.02)
    frame = result.to_frame()
    assert sorted(frame.coefficient[frame.standard_error == 0]) == sorted(fixed.values())


def test_a_fixed_term_cannot_make_the_masses_negative():
    with pytest.raises(ValueError, match="opposite sign"):
        gs.identify(positions(motion(springs), "xy"), gs.LagrangianSINDy(fixed={"x**2": 3.5}))


def test_unequal_masses_in_any_units():
    result = gs.identify(positions(motion(springs), "xy"), gs.LagrangianSINDy())
    assert_sum(result.lagrangian, "x_dot**2/2 + y_dot**2 - 3.5*x**2 + 3*x*y - 4*y**2")
    readings = positions(motion(springs), "xy").states * [1e3, 1e-6]
    data = gs.TrajectoryData.from_series(readings, TIMES * 1e4, names=["x", "y"], second_order=True)
    other = gs.identify(data, gs.LagrangianSINDy())
    sizes = np.array([1, 1e18, 1e-8, 1e1, 1e10])
    np.testing.assert_allclose(other.to_frame().coefficient, result.to_frame().coefficient * sizes, rtol=1e-4)


def test_springs_are_preferred_to_coupled_inertia():
    readings = motion(springs, (1, -0.3, 1, 0))[:, :2] + np.random.default_rng(3).normal(0, 0.01, (800, 2))
    data = gs.TrajectoryData.from_series(readings, TIMES, names=["x", "y"], second_order=True)
    result = gs.identify(data, gs.LagrangianSINDy())
    assert_sum(result.lagrangian, "x_dot**2/2 + y_dot**2 - 3.5*x**2 + 3*x*y - 4*y**2")
    assert result.diagnostics.unidentifiable


def test_masses_that_differ_a_thousandfold():
    def orbits(t, state):
        places, masses = state[:6].reshape(3, 2), np.array([1, 1e-3, 1e-4])
        apart = places - places[:, None]
        pulls = masses[:, None] * apart / (np.linalg.norm(apart, axis=2) + np.eye(3))[..., None] ** 3
        return [*state[6:], *pulls.sum(axis=1).ravel()]

    states = motion(orbits, (0, 0, 0.4, 0, 0, 0.9, 1.1e-4, -1.7e-3, 0, 1.7, -1.1, 0))
    data = gs.TrajectoryData.from_series(states[:, :6], TIMES, second_order=True)
    kinetic = gs.PowerBasis(gs.Norms([[6, 7], [8, 9], [10, 11]]))
    gravity = gs.RationalBasis(gs.Distances([[0, 1], [2, 3], [4, 5]]), powers=(1, 2))
    result = gs.identify(data, gs.LagrangianSINDy(kinetic + gravity))
    np.testing.assert_allclose(result.coefficients, [0.5, 5e-4, 5e-5, 1e-3, 1e-4, 1e-7, 0, 0, 0], rtol=1e-4)


def test_a_spherical_pendulum_whose_smoothed_orbit_favours_a_collapsed_mass():
    def rates(t, state):
        a, _, u, v = state
        return [u, v, np.sin(a) * (np.cos(a) * v**2 - 9.81), -2 * u * v / np.tan(a)]

    times = np.arange(1001) * 0.02
    angles = solve_ivp(rates, (0, 20), [1, 0, 0.5, 2], "DOP853", times, rtol=1e-11, atol=1e-12).y[:2].T
    angles += 0.01 * np.minimum(angles.std(axis=0), 1.8) * np.random.default_rng(1).normal(size=angles.shape)
    data = gs.TrajectoryData.from_series(angles, times, names=["a", "b"], angles=["a", "b"], second_order=True)
    result = gs.identify(data, gs.LagrangianSINDy())
    assert_sum(result.lagrangian, "a_dot**2/2 + b_dot**2/4 - b_dot**2*cos(2*a)/4 + 9.81*cos(a)")


def test_a_magnetic_term():
    result = gs.identify(positions(motion(charge), "xy"), gs.LagrangianSINDy())
    assert_sum(result.lagrangian, "x_dot**2/2 + y_dot**2/2 + 3*x*y_dot - x**2 - 2.5*y**2")


def test_independent_parts_each_keep_their_mass():
    data = positions(motion(uncoupled), "xy")
    with pytest.warns(gs.IdentificationWarning, match="Nothing joins the coordinates {x}, {y}"):
        result = gs.identify(data, gs.LagrangianSINDy())
    assert_sum(result.lagrangian, "x_dot**2/2 + y_dot**2/2 - 2*x**2 - 4.5*y**2")
    assert result.standard_errors.max() < 0.01
    known = gs.identify(data, gs.LagrangianSINDy(fixed={"x_dot**2": 1, "y_dot**2": 3}))
    assert_sum(known.lagrangian, "x_dot**2 + 3*y_dot**2 - 4*x**2 - 27*y**2")


@pytest.mark.parametrize(
    ("order", "names"), [([0, 1, 2, 3], ["x", "y", "vx", "vy"]), ([0, 2, 1, 3], ["x", "x_dot", "y", "y_dot"])]
)
def test_measured_velocities(order, names):
    data = gs.TrajectoryData.from_series(motion(springs)[:, order], TIMES, names=names)
    result = gs.identify(data, gs.LagrangianSINDy())
    assert result.nterms == 5
    np.testing.assert_allclose(result.simulate(motion(springs)[0], TIMES), motion(springs), atol=1e-8)
    assert result.score(data) > 1 - 1e-9


def test_angles_that_were_not_declared_are_suggested():
    with pytest.warns(gs.IdentificationWarning) as doubts:
        gs.identify(positions(motion(double_pendulum), angles=[]), gs.LagrangianSINDy(polyorder=1))
    assert any("name it in the data's angles=" in str(doubt.message) for doubt in doubts)


def test_positions_that_were_not_declared_are_refused():
    with pytest.raises(ValueError, match=r"b is not the rate of a.*second_order=True"):
        gs.identify(positions(motion(double_pendulum), second_order=False), gs.LagrangianSINDy())


@pytest.mark.parametrize("threshold", [None, 0.1])
def test_states_with_their_derivatives(threshold):
    data = snapshots(double_pendulum, ["a", "b", "a_dot", "b_dot"])
    result = gs.identify(data, gs.LagrangianSINDy(gs.LagrangianBasis(angles=["a", "b"]), threshold=threshold))
    assert_sum(result.lagrangian, DOUBLE, 1e-10)


def test_many_noisy_derivatives_with_no_names():
    result = gs.identify(snapshots(springs, None, 4000, 0.1), gs.LagrangianSINDy())
    assert_sum(result.lagrangian, "q0_dot**2/2 + q1_dot**2 - 3.5*q0**2 + 3*q0*q1 - 4*q1**2")
    assert result.diagnostics.residuals["q1_dot"] == pytest.approx(0.1, rel=0.05)
    assert [other.nterms for other in result.alternatives][-3:] == [6, 7, 8]


def test_a_basis_that_lacks_terms_is_reported():
    data = snapshots(double_pendulum, ["a", "b", "a_dot", "b_dot"], 1000)
    with pytest.warns(gs.IdentificationWarning, match="cannot explain"):
        result = gs.identify(data, gs.LagrangianSINDy())
    masses = sympy.lambdify(sympy.symbols("a b"), result.mass_matrix)
    assert min(np.linalg.eigvalsh(masses(a, b))[0] for a, b in data.x[:2].T) > 0


def test_a_threshold_applies_on_the_final_scale():
    data = positions(motion(springs), "xy")
    result = gs.identify(data, gs.LagrangianSINDy(polyorder=2, threshold=20, fixed={"x_dot**2": 50}))
    assert_sum(result.lagrangian, "100*(x_dot**2/2 + y_dot**2 - 3.5*x**2 + 3*x*y - 4*y**2)")
    automatic = gs.identify(data, gs.LagrangianSINDy(polyorder=2, fixed={"x_dot**2": 50}))
    assert result.standard_errors == pytest.approx(automatic.standard_errors, rel=0.1)
    with pytest.raises(ValueError, match="Lower the threshold"):
        gs.identify(data, gs.LagrangianSINDy(threshold=2))


@pytest.mark.parametrize("trajectory", [True, False])
def test_a_constant_with_no_guess(trajectory):
    data = positions(motion(stiffening), "xy") if trajectory else snapshots(stiffening, ["x", "y", "x_dot", "y_dot"])
    basis = gs.CompoundBasis(polyorder=2) + gs.CustomBasis(["exp(k*(y - x))"])
    result = gs.identify(data, gs.LagrangianSINDy(basis, unknowns="k"))
    assert result.constants["k"] == pytest.approx(1.7, rel=0.02)
    assert result.nterms == 5


def test_a_sensor_with_an_offset_and_a_known_start():
    data = positions(motion(double_pendulum) + np.array([0.2, 0, 0, 0]), ["m", "b"], angles=["m", "b"])
    method = gs.LagrangianSINDy(unknowns={"c": 0.0}, outputs={"m": "a + c"}, starts={"a": 1.2})
    result = gs.identify(data, method)
    assert_sum(result.lagrangian, DOUBLE)
    assert result.constants["c"] == pytest.approx(0.2, abs=0.003)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"basis": gs.CustomBasis(["x_dot**2", "x*y"])}, "No term of the basis is quadratic in y_dot"),
        ({"fixed": {"y_dot**2": 0}, "polyorder": 0}, "No term of the basis is quadratic in y_dot"),
        ({"basis": gs.CustomBasis(["(x_dot + y_dot)**2", "x*y"])}, "no mass matrix that is"),
        ({"basis": gs.CustomBasis(["x_dot**2", "y_dot**2", "u*x_dot"])}, "multiplies a velocity by the input u"),
        ({"fixed": {("x", "x_dot"): -1}}, "a coordinate and a term of forces"),
        ({"fixed": {"x*x_dot": 1}}, "no term 'x\\*x_dot'"),
        ({"polyorder": 60}, "over the limit"),
    ],
)
def test_bad_bases(options, message):
    with pytest.raises(ValueError, match=message):
        gs.identify(positions(motion(springs), "xy", inputs={"u": push(TIMES)}), gs.LagrangianSINDy(**options))
