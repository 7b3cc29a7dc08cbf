import pickle

import numpy as np
import pytest
import sympy

import geomsindy as gs

FAMILIES = [gs.RK4(), gs.Gauss(2), gs.StormerVerlet(), gs.Splitting(8)]
every_family = pytest.mark.parametrize("method", FAMILIES, ids=lambda method: method.name)
OSCILLATOR = gs.systems.oscillator()


def test_layout():
    problem = gs.HODEProblem(gs.systems.henon_heiles(), (1, 2), 0.1, [0.1, 0.2], [0.3, 0.4])
    solution = gs.integrate(problem, gs.RK4())
    assert solution.problem is problem
    assert solution.q.shape == solution.p.shape == (11, 2)
    assert solution.q[0].tolist() == [0.1, 0.2] and solution.p[0].tolist() == [0.3, 0.4]
    np.testing.assert_allclose(solution.t, np.linspace(1, 2, 11), rtol=1e-15)
    plain = gs.integrate(gs.ODEProblem(problem.model, (1, 2), 0.1, problem.x0), gs.RK4())
    assert plain.p is None
    np.testing.assert_array_equal(plain.q, solution.states)
    assert repr(plain) == "<Solution in ['q0', 'q1', 'p0', 'p1']: 11 states from t = 1 to 2>"


@every_family
@pytest.mark.parametrize("every", [7, 20, 1000])
def test_save_every_keeps_the_same_states_and_the_last(method, every):
    problem = gs.HODEProblem(gs.systems.pendulum(), (0, 10), 0.1, 1, 0)
    full, sparse = gs.integrate(problem, method), gs.integrate(problem, method, save_every=every)
    rows = [*range(0, 100, every), 100]
    np.testing.assert_array_equal(sparse.t, full.t[rows])
    np.testing.assert_array_equal(sparse.states, full.states[rows])


@every_family
@pytest.mark.parametrize(("span", "step", "rows"), [((0, np.pi), 1e-3, 3143), ((1, -2), 1e-3, 3001), ((0, 1e-3), 1, 2)])
def test_the_run_ends_at_the_end_of_the_span(method, span, step, rows):
    model = gs.HamiltonianSystem("p^2/2 - q*cos(t)", "q", "p")
    solution = gs.integrate(gs.HODEProblem(model, span, step, -np.cos(span[0]), np.sin(span[0])), method)
    assert len(solution.t) == rows and solution.t[-1] == span[1]
    np.testing.assert_allclose(solution.states.T, [-np.cos(solution.t), np.sin(solution.t)], atol=1e-6)


def test_large_time_stamps_add_no_step():
    assert gs.ODEProblem(OSCILLATOR, (1.7e9, 1.7e9 + 0.7), 0.1, [1, 0]).nsteps == 7


@every_family
@pytest.mark.parametrize(("model", "members"), [(gs.systems.toda(5), 11), (OSCILLATOR, 1), (OSCILLATOR, 70)], ids=str)
def test_an_ensemble_equals_its_members(method, model, members):
    q0, p0 = np.random.default_rng(0).normal(size=(2, members, len(model.names) // 2))
    ensemble = gs.integrate(gs.HODEProblem(model, (0, 2), 0.05, q0, p0), method, save_every=3)
    singles = [gs.HODEProblem(model, (0, 2), 0.05, q, p) for q, p in zip(q0, p0, strict=True)]
    truth = [gs.integrate(problem, method, save_every=3).states for problem in singles]
    np.testing.assert_allclose(ensemble.states, truth, atol=1e-12)
    assert gs.compute_invariant_error(ensemble)[1].shape == (members, 15)


@every_family
def test_results_do_not_depend_on_where_python_gets_its_turn(method, monkeypatch):
    problem = gs.HODEProblem(gs.systems.pendulum(), (0, 10), 0.1, 1, 0)
    whole = gs.integrate(problem, method, save_every=3)
    monkeypatch.setattr("geomsindy.integrators.blocks._OPERATIONS_PER_CALL", 1)
    np.testing.assert_array_equal(gs.integrate(problem, method, save_every=3).states, whole.states)


def test_invariants_in_every_form():
    solution = gs.integrate(gs.HODEProblem(gs.systems.kepler(), (0, 5), 0.05, [1, 0], [0, -1.2]), gs.RK4())
    (x, y), (u, v) = solution.q.T, solution.p.T
    momentum = x * v - y * u
    forms = [
        "q0*p1 - q1*p0",
        sympy.Matrix(2, 2, sympy.symbols("q0 q1 p0 p1", real=True)).det(),
        lambda z: z[0] * z[3] - z[1] * z[2],
        lambda q, p: q[0] * p[1] - q[1] * p[0],
        lambda t, q, p: q[0] * p[1] - q[1] * p[0],
    ]
    for form in forms:
        values, errors = gs.compute_invariant_error(solution, form)
        np.testing.assert_allclose(values, momentum, rtol=1e-15)
        np.testing.assert_allclose(errors, momentum / -1.2 - 1, atol=1e-15)
    energy = (u**2 + v**2) / 2 - 1 / np.hypot(x, y)
    np.testing.assert_allclose(gs.compute_invariant_error(solution, relative=False)[1], energy + 0.28, atol=1e-15)
    np.testing.assert_array_equal(gs.compute_invariant_error(solution, "t", relative=False)[0], solution.t)


def test_a_solution_pickles_with_its_problem():
    solution = gs.integrate(gs.HODEProblem(OSCILLATOR, (0, 1), 0.1, 1, 0), gs.Gauss(2))
    copy = pickle.loads(pickle.dumps(solution))
    np.testing.assert_array_equal(gs.integrate(copy.problem, gs.Gauss(2)).q, copy.q)


def test_progress_bar(capsys):
    gs.integrate(gs.HODEProblem(OSCILLATOR, (0, 1), 0.1, 1, 0), gs.RK4(), verbose=True)
    assert "Integrating" in capsys.readouterr().err
