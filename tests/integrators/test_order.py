import numpy as np
import pytest
from scipy.integrate import DOP853, solve_ivp

import geomsindy as gs
from geomsindy.integrators import dormand_prince, tableaus

RUNGE_KUTTA = [gs.ExplicitEuler(), gs.ImplicitEuler(), gs.ExplicitMidpoint(), gs.RK4(), gs.ImplicitMidpoint()]
RUNGE_KUTTA += [gs.Gauss(s) for s in (1, 2, 3, 4)]
SPLITTINGS = [gs.SymplecticEulerA(), gs.SymplecticEulerB(), gs.StormerVerlet(), *map(gs.Splitting, (4, 6, 8))]
METHODS = RUNGE_KUTTA + SPLITTINGS
STEPS = {1: 4000, 2: 400, 4: 80, 6: 32, 8: 20}

# Each Hamiltonian comes with its equations, written by hand.
SYSTEMS = {
    "driven": ("p^2/2 + q^4/4 + q^2/2 - q*sin(2*t)", lambda t, z: [z[1], np.sin(2 * t) - z[0] ** 3 - z[0]]),
    "relativistic": ("sqrt(1 + p^2) + 2*cosh(q)", lambda t, z: [z[1] / np.hypot(1, z[1]), -2 * np.sinh(z[0])]),
}


def name_of(method):
    return method.name


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("method", METHODS, ids=name_of)
def test_measured_order(method, system):
    text, field = SYSTEMS[system]
    model, times = gs.HamiltonianSystem(text, "q", "p"), np.linspace(0, 3, 5)
    truth = solve_ivp(field, (0, 3), [1.0, 0.3], "DOP853", times, rtol=3e-14, atol=1e-15, max_step=0.01).y.T
    errors = []
    coarse = STEPS[method.order] * (2 if system == "relativistic" else 1)  # It turns more sharply.
    if (method, system) == (gs.Splitting(8), "driven"):
        coarse = 4  # With a quadratic kinetic energy, 20 steps are already at round-off.
    for count in (coarse, 2 * coarse):
        solution = gs.integrate(gs.HODEProblem(model, (0, 3), 3 / count, 1.0, 0.3), method, save_every=count // 4)
        errors.append(np.linalg.norm(solution.states - truth))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(method.order, abs=0.03 * method.order)


@pytest.mark.parametrize("method", METHODS, ids=name_of)
def test_a_step_is_that_of_the_tableau(method):
    text, field = SYSTEMS["relativistic"]
    tableau, start, step = method.tableau, np.array([0.6, -0.8]), 0.1
    stages = np.outer(start, np.ones(len(tableau.b)))
    for _ in range(100):
        velocities, forces = field(0, stages)
        stages = start[:, None] + step * np.array([tableau.a @ velocities, tableau.a_momentum @ forces])
    truth = start + step * np.array([tableau.b @ velocities, tableau.b_momentum @ forces])
    solution = gs.integrate(gs.HODEProblem(gs.HamiltonianSystem(text, "q", "p"), (0, step), step, *start), method)
    np.testing.assert_allclose(solution.states[-1], truth, rtol=2e-15)
    np.testing.assert_allclose(tableau.a.sum(axis=1), tableau.c, atol=1e-15)


def test_symplectic_euler_variants():
    problem = gs.HODEProblem(gs.systems.oscillator(), (0, 0.5), 0.5, 1.0, 2.0)
    assert gs.integrate(problem, gs.SymplecticEulerA()).states[-1].tolist() == [1.75, 1.5]
    assert gs.integrate(problem, gs.SymplecticEulerB()).states[-1].tolist() == [2.0, 1.0]


@pytest.mark.parametrize("stages", [5, 8, 16])
def test_many_gauss_stages(stages):
    tableau = gs.Gauss(stages).tableau
    powers = np.arange(2 * stages)
    np.testing.assert_allclose(tableau.c ** powers[:, None] @ tableau.b, 1 / (powers + 1), rtol=1e-14)
    solution = gs.integrate(gs.HODEProblem(gs.systems.oscillator(), (0, 10), 0.2, 1, 0), gs.Gauss(stages))
    np.testing.assert_allclose(solution.q[:, 0], np.cos(solution.t), atol=1e-14)


def test_dormand_prince_matches_scipy():
    tableau = tableaus.dormand_prince_8()
    for ours, theirs in ((tableau.a, DOP853.A), (tableau.b, DOP853.B), (tableau.c, DOP853.C)):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(dormand_prince.DENSE, DOP853.D)
