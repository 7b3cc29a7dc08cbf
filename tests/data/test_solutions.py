import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geomsindy as gs

OSCILLATOR = gs.HamiltonianSystem("p**2/2 + 2*q**2", q=["q"], p=["p"])


def solve(q0, p0, timespan=(0, 1), **options):
    return gs.integrate(gs.HODEProblem(OSCILLATOR, timespan, 0.01, q0, p0), gs.Gauss(3), **options)


@pytest.mark.parametrize(("q0", "p0", "runs"), [([1.0], [0.0], 1), ([[1.0], [2.0], [3.0]], [[0.0]] * 3, 3)])
def test_a_solution_gives_a_run_and_exact_derivatives_for_each_start(q0, p0, runs):
    solution = solve(q0, p0, save_every=5)
    trajectories = gs.TrajectoryData(solution)
    assert (trajectories.names, trajectories.nsamples, trajectories.timestep) == (("q", "p"), 20 * runs, 0.05)
    for amplitude, (t, states) in enumerate(trajectories.runs, 1):
        assert_allclose(states.T, amplitude * np.array([np.cos(2 * t), -2 * np.sin(2 * t)]), atol=1e-10)

    snapshots = gs.TrainingData(solution)
    assert (snapshots.names, snapshots.inputs) == (("q", "p"), {})
    assert_array_equal(snapshots.x, trajectories.states.T)
    assert_allclose(snapshots.xdot, [snapshots.x[1], -4 * snapshots.x[0]])


def test_as_many_samples_as_variables_keep_their_layout():
    data = gs.TrainingData(solve([1.0], [0.5], (0, 0.01)))
    assert_allclose(data.xdot[:, 0], [0.5, -4])


def test_a_backward_solution_is_put_in_the_order_of_time():
    data = gs.TrajectoryData(solve([1.0], [0.0], (0, -1)))
    assert data.timestep == 0.01
    assert_allclose(data.times[[0, -1]], [-1, 0])
    assert_allclose(data.states[:, 0], np.cos(2 * data.times), atol=1e-10)


def test_explicit_time_becomes_an_input():
    problem = gs.ODEProblem(gs.ODESystem({"x": "-x + cos(t)"}), (2, 3), 0.1, [[0.0], [1.0]])
    data = gs.TrainingData(gs.integrate(problem, gs.RK4()))
    t = np.tile(np.linspace(2, 3, 11), 2)
    assert_allclose(data.inputs["t"], t)
    assert_allclose(data.xdot, -data.x + np.cos(t))
