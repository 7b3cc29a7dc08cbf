"""The compiled loop with a mass matrix, against SciPy and finite differences."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import geomsindy as gs
from geomsindy.fitting.shooting.flow_map import Tangents, flow_map_of
from geomsindy.fitting.shooting.record import Record
from geomsindy.fitting.shooting.stepping import stepping_of, stiff_stepping
from geomsindy.structures import Variables

TIMES = np.array([0.0, 0.1, 0.25, 0.3, 0.5, 0.6])
TERMS = [
    "x_dot**2",
    "y_dot**2",
    "z_dot**2",
    "x_dot*y_dot*cos(k*y)",
    "x_dot*z_dot",
    "y_dot*z_dot",
    "cos(y)",
    "x*z_dot*t",
]
METHOD = gs.LagrangianSINDy(gs.CustomBasis(TERMS), unknowns="k")
# The start, k and the coefficients.
NUMBERS = np.array([0.7, -0.4, 0.2, 0.5, 1.0, -0.8, 1.3, 1.0, 0.6, 0.8, 0.5, 0.3, -0.2, 4.0, 0.9])


def solution(numbers):
    k, a, b, c, d, e, f, g, h = numbers[6:]

    def rates(t, state):
        x, y, _, u, v, w = state
        mass = [[2 * a, d * np.cos(k * y), e], [d * np.cos(k * y), 2 * b, f], [e, f, 2 * c]]
        force = [d * k * np.sin(k * y) * v**2 + h * w * t, -g * np.sin(y), -h * (u * t + x)]
        return [u, v, w, *np.linalg.solve(mass, force)]

    return solve_ivp(rates, (0, 0.6), numbers[:6], "DOP853", TIMES, rtol=1e-13, atol=1e-13).y.T


def follow(stepping, numbers):
    names = ("x", "y", "z", "x_dot", "y_dot", "z_dot")
    family = METHOD.family(Variables(names, ("t",), ("k",)))
    record = Record.of(gs.TrajectoryData.from_series(np.zeros((6, 6)), TIMES, axis=0, names=names), ("t",), 6)
    tangents, states = Tangents(np.ones((6, 6)), 6, np.arange(1), np.arange(8)), np.zeros((6, 6))
    follower = flow_map_of(family).follower(
        record, np.ones(6), stepping, 0.02, numbers[7:], numbers[None, 6:7], tangents
    )
    followed = follower(record.stretches, numbers[None, :6], np.zeros(1, dtype=bool), states)
    return states, followed.tangents[0, :, 1:]


@pytest.mark.parametrize("stepping", [stepping_of(True), stiff_stepping(1e-9)], ids=["explicit", "stiff"])
def test_states_and_derivatives(stepping):
    states, derivatives = follow(stepping, NUMBERS)
    expected = [(solution(NUMBERS + h) - solution(NUMBERS - h)).ravel() / 2e-5 for h in 1e-5 * np.eye(15)]
    np.testing.assert_allclose(states, solution(NUMBERS), atol=1e-8)
    np.testing.assert_allclose(derivatives, np.transpose(expected), atol=1e-6)


def test_an_indefinite_mass_matrix_is_not_followed():
    with pytest.raises(FloatingPointError):
        follow(stepping_of(True), np.where(np.arange(15) == 10, 3.0, NUMBERS))
