import numpy as np
import pytest

import geomsindy as gs
from geomsindy import systems

MASSES, CIRCULATIONS = np.array([1.0, 2.5, 0.3]), np.array([1.0, -2.0, 0.5])


def toda(z, periodic):
    q, p = np.split(z, 2)
    bonds = np.exp(q - np.roll(q, -1))
    bonds[-1] *= periodic
    return [*p, *np.roll(bonds, 1) - bonds]


def gravity(z):
    q, p = z.reshape(2, 3, 2)
    offsets = q - q[:, None]
    distances = np.linalg.norm(offsets, axis=2) + np.eye(3)
    forces = 3 * np.einsum("i,j,ijk->ik", MASSES, MASSES, offsets / distances[..., None] ** 3)
    return [*(p / MASSES[:, None]).ravel(), *forces.ravel()]


def vortices(z):
    points = z[:3] + 1j * z[3:] / CIRCULATIONS
    offsets = points[:, None] - points
    velocities = 1j * (offsets / (abs(offsets) ** 2 + np.eye(3))) @ CIRCULATIONS / (2 * np.pi)
    return [*velocities.real, *CIRCULATIONS * velocities.imag]


CASES = [
    (systems.oscillator(2, 5), lambda z: [z[1] / 2, -5 * z[0]]),
    (systems.pendulum(2, 3, 9.81), lambda z: [z[1] / 18, -6 * 9.81 * np.sin(z[0])]),
    (systems.duffing(), lambda z: [z[1], z[0] - z[0] ** 3]),
    (systems.duffing(1, 5, 0.02, 8, 0.5), lambda z: [z[1], 8 * np.cos(1) - z[0] - 5 * z[0] ** 3 - 0.02 * z[1]]),
    (systems.van_der_pol(2), lambda z: [z[1], 2 * (1 - z[0] ** 2) * z[1] - z[0]]),
    (systems.lorenz(), lambda z: [10 * (z[1] - z[0]), z[0] * (28 - z[2]) - z[1], z[0] * z[1] - 8 / 3 * z[2]]),
    (systems.lorenz96(), lambda z: (np.roll(z, -1) - np.roll(z, 2)) * np.roll(z, 1) - z + 8),
    (systems.henon_heiles(), lambda z: [*z[2:], -z[0] - 2 * z[0] * z[1], -z[1] - z[0] ** 2 + z[1] ** 2]),
    (systems.toda(5), lambda z: toda(z, True)),
    (systems.toda(3, periodic=False), lambda z: toda(z, False)),
    (systems.kepler(2, 3, 3), lambda z: [*z[3:] / 2, *-3 * z[:3] / np.linalg.norm(z[:3]) ** 3]),
    (systems.nbody(MASSES, 2, 3), gravity),
    (systems.point_vortices(CIRCULATIONS), vortices),
]


@pytest.mark.parametrize(("model", "field"), CASES)
def test_equations(model, field):
    state = np.random.default_rng(0).normal(size=len(model.names))
    np.testing.assert_allclose(model.predict(state, t=2), field(state), rtol=1e-12)
    np.testing.assert_allclose(gs.ODESystem(model.equations).rhs(2, state), field(state), rtol=1e-12)


@pytest.mark.parametrize(("count", "dimension"), [(2, 1), (2, 3), (10, 3)])
def test_gravity_by_splitting_agrees_with_simulate(count, dimension):
    random = np.random.default_rng(1)
    model = systems.nbody(random.uniform(1, 2, count), dimension)
    start = random.normal(scale=np.repeat([5, 0.2], count * dimension))
    solution = gs.integrate(gs.HODEProblem(model, (0, 0.5), 0.01, *np.split(start, 2)), gs.Splitting(8))
    np.testing.assert_allclose(solution.states, model.simulate(start, solution.t), atol=1e-9)


def test_the_earth_in_si_units_returns_after_a_year():
    G, masses, distance = 6.6743e-11, np.array([1.9885e30, 5.972e24]), 1.496e11
    rate = np.sqrt(G * masses.sum() / distance**3)
    x = distance * np.array([-masses[1], masses[0]]) / masses.sum()
    q0, p0 = np.outer(x, [1, 0, 0]).ravel(), np.outer(masses * rate * x, [0, 1, 0]).ravel()
    year = 2 * np.pi / rate
    problem = gs.HODEProblem(systems.nbody(masses, 3, G), (0, year), year / 100, q0, p0)
    for method in (gs.Gauss(4), gs.Splitting(8)):
        np.testing.assert_allclose(gs.integrate(problem, method).q[-1], q0, atol=1e-11 * distance)
    np.testing.assert_allclose(problem.model.simulate(problem.x0, [0, year])[-1, :6], q0, atol=1e-10 * distance)


def test_every_system_has_defaults():
    assert all(getattr(systems, name)().names for name in systems.__all__)
    assert systems.duffing().conservative and not systems.duffing(damping=0.1).conservative


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: systems.oscillator(mass=0), "positive"),
        (lambda: systems.lorenz(rho=np.nan), "finite"),
        (lambda: systems.toda(1), "at least 2"),
        (lambda: systems.nbody([]), "empty"),
        (lambda: systems.point_vortices([1, 0]), "zero"),
    ],
)
def test_bad_parameters(call, message):
    with pytest.raises(ValueError, match=message):
        call()
