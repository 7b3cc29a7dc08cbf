import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import geomsindy as gs

SYMPLECTIC = [gs.ImplicitMidpoint(), gs.Gauss(2), gs.Gauss(3), gs.SymplecticEulerA(), gs.SymplecticEulerB()]
SYMPLECTIC += [gs.StormerVerlet(), gs.Splitting(4), gs.Splitting(6), gs.Splitting(8)]
METHODS = [gs.ExplicitEuler(), gs.ImplicitEuler(), gs.ExplicitMidpoint(), gs.RK4(), *SYMPLECTIC]
every_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)

# Hénon–Heiles, and beside it the quadratic Hamiltonian of its tangent flow. Pairing each variable with the tangent
# of its conjugate makes the whole Hamiltonian and separable, and any method's step on it holds that step's Jacobian.
TANGENT = gs.HamiltonianSystem(
    "u*du + v*dv + (x + 2*x*y)*dx + (y + x^2 - y^2)*dy", q=["x", "y", "dx", "dy"], p=["du", "dv", "u", "v"]
)
J = np.kron([[0, 1], [-1, 0]], np.eye(2))


@every_method
def test_step_jacobian_is_symplectic_exactly_when_the_trait_says_so(method):
    tangents, ones = np.eye(4), np.ones((4, 1))
    q0, p0 = np.hstack([ones * [0.3, -0.2], tangents[:, :2]]), np.hstack([tangents[:, 2:], ones * [0.4, 0.1]])
    jacobian = gs.integrate(gs.HODEProblem(TANGENT, (0, 0.4), 0.4, q0, p0), method).states[:, -1, 2:6].T
    defect = abs(jacobian.T @ J @ jacobian - J).max()
    assert defect < 3e-15 if method.issymplectic else defect > 1e-6

    def step(z):
        return gs.integrate(gs.HODEProblem(gs.systems.henon_heiles(), (0, 0.4), 0.4, z[:, :2], z[:, 2:]), method)

    centre = np.array([0.3, -0.2, 0.4, 0.1])
    differences = step(centre + 1e-6 * tangents).states[:, -1] - step(centre - 1e-6 * tangents).states[:, -1]
    np.testing.assert_allclose(jacobian, differences.T / 2e-6, atol=1e-9)


@every_method
def test_a_step_is_reversible_exactly_when_the_trait_says_so(method):
    model = gs.systems.pendulum()
    there = gs.integrate(gs.HODEProblem(model, (0, 0.5), 0.5, 1.0, 0.5), method)
    back = gs.integrate(gs.HODEProblem(model, (0.5, 0), 0.5, there.q[-1], there.p[-1]), method)
    assert (abs(back.states[-1] - [1.0, 0.5]).max() < 2e-15) == method.issymmetric


@every_method
def test_traits(method):
    tableau = method.tableau
    assert method.isimplicit != method.isexplicit
    assert method.isimplicit == bool(np.triu(tableau.a).any() and np.triu(tableau.a_momentum).any())
    assert method.isstifflyaccurate == (method.isimplicit and np.array_equal(tableau.a[-1], tableau.b))
    assert not method.isenergypreserving
    assert method.name.startswith(type(method).__name__) and "order" in method.description and method.reference
    assert {pickle.loads(pickle.dumps(method))} == {method}


def energy_errors(method, step, count):
    problem = gs.HODEProblem(gs.systems.pendulum(), (0, count * step), step, 2.0, 0.0)
    return gs.compute_invariant_error(gs.integrate(problem, method, save_every=37))[1]


@pytest.mark.parametrize("method", SYMPLECTIC, ids=lambda method: method.name)
def test_no_energy_drift_over_a_million_steps(method):
    errors = abs(energy_errors(method, 0.1 if method.order < 6 else 0.5, 10**6))
    assert errors[-2000:].max() < 1.05 * errors[:2000].max()


def test_rk4_does_drift():
    errors = abs(energy_errors(gs.RK4(), 0.1, 10**6))
    assert errors[-2000:].max() > 10 * errors[:2000].max()


def test_gauss_round_off_does_not_drift():
    assert abs(energy_errors(gs.Gauss(6), 0.1, 10**6)).max() < 2e-13


@pytest.mark.parametrize("method", [gs.ImplicitMidpoint(), gs.Gauss(2), gs.Gauss(4)], ids=lambda method: method.name)
def test_gauss_keeps_quadratic_invariants(method):
    rigid_body = gs.ODESystem({"a": "0.5*b*c", "b": "-1.5*c*a", "c": "a*b"})
    solution = gs.integrate(gs.ODEProblem(rigid_body, (0, 5000), 0.5, [0.9, 0.2, 0.4]), method)
    for invariant in ("a^2 + b^2 + c^2", "3*a^2 + b^2"):
        assert abs(gs.compute_invariant_error(solution, invariant)[1]).max() < 5e-14


@pytest.mark.parametrize("method", [gs.RK4(), gs.Gauss(3), gs.Splitting(8)], ids=lambda method: method.name)
@settings(derandomize=True, max_examples=5, deadline=None)
@given(exponents=st.tuples(*[st.integers(-12, 30)] * 3))
def test_units_do_not_matter(method, exponents):
    def run(length, mass, time):
        model = gs.systems.kepler(mass, mass * length**3 / time**2)
        momentum = mass * length / time
        problem = gs.HODEProblem(model, (0, 7 * time), 0.1 * time, [length, 0], [0, 1.1 * momentum])
        return gs.integrate(problem, method).states / [length, length, momentum, momentum]

    np.testing.assert_allclose(run(*10.0 ** np.array(exponents)), run(1.0, 1.0, 1.0), atol=1e-12)
