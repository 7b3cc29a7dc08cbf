"""The compiled loop against SciPy and finite differences."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import geomsindy as gs
from geomsindy.fitting.shooting.flow_map import Tangents, flow_map_of
from geomsindy.fitting.shooting.record import Record, Segments
from geomsindy.fitting.shooting.stepping import Stepping, stepping_of, stiff_stepping
from geomsindy.structures import Variables

TIMES = np.array([0.0, 0.1, 0.25, 0.3, 0.5, 0.6])
START, COEFFICIENTS = np.array([0.7, -0.4]), np.array([0.5, -1.2, 0.3, -0.2, 0.8])
METHOD = gs.HamiltonianSINDy(gs.CustomBasis(["p**2", "cos(q)", "q**2*p"]), forces=gs.CustomBasis(["p**3", "u*sin(t)"]))


def follow(stepping, start, coefficients, substep):
    data = gs.TrajectoryData.from_series(np.zeros((6, 2)), TIMES, names=["q", "p"], inputs={"u": 1 + TIMES**3})
    family = METHOD.family(Variables(("q", "p"), ("u", "t")))
    record, states = Record.of(data, family.drive_names, 2), np.zeros((6, 2))
    tangents = Tangents(np.ones((6, 2)), 2, np.arange(0), np.arange(5))
    follower = flow_map_of(family).follower(
        record, np.ones(2), stepping, substep, coefficients, np.zeros((1, 0)), tangents
    )
    return states, follower(record.stretches, start[None], np.zeros(1, bool), states).tangents.reshape(6, 2, 8)


@pytest.mark.parametrize("stepping", [stepping_of(True), stiff_stepping(1e-12), Stepping(gs.Gauss(4).tableau)])
def test_states_agree_with_scipy(stepping):
    def field(t, z):
        q, p = z
        return [p + 0.3 * q**2, -1.2 * np.sin(q) - 0.6 * q * p - 0.2 * p**3 + 0.8 * (1 + t**3) * np.sin(t)]

    exact = solve_ivp(field, (0, 0.6), START, "DOP853", t_eval=TIMES, rtol=1e-13, atol=1e-14).y.T
    states, tangents = follow(stepping, START, COEFFICIENTS, 0.06)
    np.testing.assert_allclose(states, exact, atol=1e-11)
    np.testing.assert_allclose(tangents[:, :, 0], -exact, atol=1e-11)


@pytest.mark.parametrize(
    "stepping",
    [
        stiff_stepping(1e-11),
        *(
            Stepping(method.tableau)
            for method in (gs.RK4(), gs.ImplicitMidpoint(), gs.StormerVerlet(), gs.ExplicitEuler())
        ),
    ],
)
def test_tangents_agree_with_finite_differences(stepping):
    unknowns = np.concatenate([START, COEFFICIENTS])
    tangents = follow(stepping, START, COEFFICIENTS, np.inf)[1]
    for column, shift in enumerate(1e-6 * np.eye(7), 1):
        up, down = (follow(stepping, *np.split(unknowns + sign * shift, [2]), np.inf)[0] for sign in (1, -1))
        np.testing.assert_allclose(tangents[:, :, column], (up - down) / 2e-6, atol=1e-8)


@pytest.mark.parametrize(
    "stepping", [stepping_of(False), Stepping(gs.Gauss(4).tableau), Stepping(gs.StormerVerlet().tableau)]
)
@pytest.mark.parametrize("pooled", [1, 2])
def test_segments_side_by_side_are_followed_as_each_is_alone(stepping, pooled):
    rng, length = np.random.default_rng(0), np.array([3, 1, 7, 2, 5, 4])
    times, readings = rng.uniform(0.01, 0.2, 23).cumsum(), rng.standard_normal((23, 2))
    data = gs.TrajectoryData.from_series(readings, times, names=["q", "p"], inputs={"u": np.cos(times)})
    family = METHOD.family(Variables(("q", "p"), ("u", "t")))
    record, segments = Record.of(data, family.drive_names, 2), Segments(length.cumsum() - length, length)
    tangents = Tangents(rng.random((23, 2)), 2, np.arange(0), np.arange(5), pooled)
    linked, results = np.array([1, 1, 0, 1, 0, 1], dtype=bool), []
    for independent in (0, 6):
        arguments, states = (
            (record, np.ones(2), stepping, 0.06, COEFFICIENTS, np.zeros((1, 0)), tangents),
            readings.copy(),
        )
        followed = flow_map_of(family).follower(*arguments, independent)(segments, readings[:6], linked, states)
        results.append(np.concatenate([states.ravel(), followed.tangents.ravel(), followed.ends[linked].ravel()]))
    np.testing.assert_allclose(*results, atol=1e-12)
