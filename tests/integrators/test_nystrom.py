"""The two schemes of Splitting(8) for a quadratic kinetic energy."""

from functools import cache

import numpy as np
import pytest

import geomsindy as gs
from geomsindy.integrators.tableaus import FORCE_GRADIENT_8, NYSTROM_8

# Coupled masses, a magnetic shift, a drive and a constant, in more coordinates than fill a vector.
KINETIC = "(p0 - 0.3)^2/2 + p0*p1/3 + p1^2 + (p2^2 + p3^2)/(2*m) + 2*p4^2"
POTENTIALS = {
    "gradients": "exp(q0 - q1) + exp(q1) - m*cos(q1 - q2) + q2^2*q3^2 + log(2 + q3^2 + q4^2) - q0*sin(t)",
    "no gradients": "(q0 - q1)^4 + m*q1^2 + q2^2*q3^2 + sqrt(2 + q3^2 + q4^2) - q0*t",
}
STARTS = np.random.default_rng(0).uniform(-0.5, 0.5, (20, 10))


@cache
def trees(order):
    """The special Nyström trees: a derivative of the force, applied to some velocities and some further trees."""
    found = {(order - 1, ())}
    for branch in range(1, order - 1):
        for velocities, others in trees(order - branch - 1):
            found |= {(velocities, tuple(sorted((*others, tree)))) for tree in trees(branch)}
    return found


def exact_force(tree):
    """The term of `tree` in the force along the solution is this number times this power of the time."""
    factor, power = 1.0, tree[0]
    for inner, k in map(exact_force, tree[1]):
        factor, power = factor * inner / ((k + 1) * (k + 2)), power + k + 2
    return factor, power


def misses(scheme, order):
    times, kicks = np.cumsum(scheme.fractions[::2])[:-1], np.array(scheme.fractions[1::2])
    drifts, gradients = np.tril(np.subtract.outer(times, times), -1), np.array(scheme.gradients or 0.0)

    def force_and_kick(tree):
        force, gradient = times ** tree[0], 0.0
        for inner, kick in map(force_and_kick, tree[1]):
            force, gradient = force * (drifts @ kick), gradient * (drifts @ kick) + force * inner
        return force, kicks * force + gradients * gradient

    return np.array([force_and_kick(tree)[1].sum() - exact_force(tree)[0] / order for tree in trees(order)])


@pytest.mark.parametrize("scheme", [NYSTROM_8, FORCE_GRADIENT_8], ids=["no gradients", "gradients"])
def test_the_order_conditions_hold(scheme):
    assert [len(trees(order)) for order in range(1, 10)] == [1, 1, 2, 3, 6, 10, 20, 36, 72]
    for order in range(1, 9):
        assert abs(misses(scheme, order)).max() < 1e-15
    assert 1e-10 < abs(misses(scheme, 9)).max() < 1e-5


def run(potential, starts, span, step):
    model = gs.HamiltonianSystem(
        f"{KINETIC} + {POTENTIALS[potential]}", *([f"{x}{i}" for i in range(5)] for x in "qp"), constants={"m": 1.7}
    )
    problem = gs.HODEProblem(model, (0, span), step, *np.split(starts, 2, axis=-1))
    return model, gs.integrate(problem, gs.Splitting(8)).states[..., -1, :]


@pytest.mark.parametrize("starts", [STARTS[0], STARTS], ids=["one", "ensemble"])
@pytest.mark.parametrize("potential", POTENTIALS)
def test_any_quadratic_kinetic_energy(potential, starts):
    model, ends = run(potential, starts, 2, 0.1)
    np.testing.assert_allclose(ends, model.simulate(starts, [0, 2], rtol=1e-14)[..., -1, :], rtol=0, atol=1e-11)


def test_a_step_with_gradients_is_symplectic_where_it_is_inaccurate():
    model, ends = run("gradients", STARTS[0] + 1e-6 * np.vstack([np.eye(10), -np.eye(10)]), 4, 4)
    assert abs(ends.mean(axis=0) - model.simulate(STARTS[0], [0, 4])[-1]).max() > 1e-3
    slopes, form = (ends[:10] - ends[10:]) / 2e-6, np.kron([[0, 1], [-1, 0]], np.eye(5))
    np.testing.assert_allclose(slopes @ form @ slopes.T, form, atol=1e-7)
