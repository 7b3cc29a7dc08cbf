"""The shooting problem's linear algebra, against dense least squares on finite differences of SciPy's solutions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import geomsindy as gs
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.fitting.shooting.flow_map import flow_map_of
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.record import Record
from geomsindy.fitting.shooting.stepping import stepping_of
from geomsindy.methods.prior import starts_by_run

TIMES = np.arange(12) * 0.2
METHOD = gs.SINDy(
    {"x": gs.CustomBasis(["y"]), "y": gs.CustomBasis(["sin(k*x)"])},
    unknowns={"k": gs.Unknown(per_run=True), "gain": 2.0},
    outputs={"m": "gain*x + y**2"},
)
# k in each run, the gain, and the two coefficients.
UNKNOWNS = np.array([0.9, 1.3, 2.0, 1.1, -0.8])
SCALE, FORCING = np.array([0.5, 2.0]), np.array([0.01, 0.003])
RNG = np.random.default_rng(0)
READINGS, STATES = RNG.normal(size=(2, 12, 1)), RNG.normal(size=(24, 2))


def residuals(numbers, linked):
    """Of two runs of three segments each, and of the jumps between the segments."""
    (*rates, gain, a, b), starts = numbers[:5], numbers[5:].reshape(2, 3, 2)
    parts = []
    for run, segment in np.ndindex(2, 3):

        def field(t, z, k=rates[run]):
            return [a * z[1], b * np.sin(k * z[0])]

        path = solve_ivp(field, (0, 0.8), starts[run, segment], "DOP853", TIMES[:5], rtol=1e-13, atol=1e-13).y
        parts.append(10 * (READINGS[run, 4 * segment :, 0][:4] - (gain * path[0] + path[1] ** 2)[:4]))
        if linked and segment < 2:
            parts.append((starts[run, segment + 1] - path[:, 4]) / np.sqrt(0.8 * FORCING))
    return np.concatenate(parts)


@pytest.mark.parametrize("linked", [False, True])
def test_the_step_is_that_of_the_dense_problem(linked):
    data = gs.TrajectoryData.from_series(list(READINGS), TIMES, names=["m"])
    family = METHOD.family(METHOD.variables(data))
    record, constants = Record.of(data, (), 2), Constants(family.constant_names, METHOD.unknowns, {}, 2)
    segments, starts = record.cut(4), starts_by_run({"x": (gs.Unknown(), STATES[12, 0])}, family.names, 2)
    arguments = (np.full((24, 1), 10.0), stepping_of(True), 0.05, np.inf, 4.0, constants, starts)
    shooting = Shooting(flow_map_of(family), record, SCALE, segments, *arguments)
    shooting = replace(shooting, forcing=FORCING if linked else None)
    point = shooting.linearise(Parameters(UNKNOWNS[3:], np.ones(2, dtype=bool), UNKNOWNS[:3]), STATES)

    numbers = np.append(UNKNOWNS, STATES[segments.first])
    shifts = np.delete(1e-6 * np.eye(17), 11, axis=0)
    jacobian = np.transpose([residuals(numbers - h, linked) - residuals(numbers + h, linked) for h in shifts]) / 2e-6
    ridge = np.diag(np.delete(np.append(np.zeros(5), np.tile(1e-2 / SCALE, 6)), 11))
    expected = np.linalg.lstsq(np.vstack([jacobian, ridge]), np.append(residuals(numbers, linked), np.zeros(16)))[0]

    assert point.misfit == pytest.approx(np.sum(residuals(numbers, linked) ** 2), rel=1e-9)
    step = point.step(constants)
    change = np.append(step.constants, step.coefficients)
    starts = SCALE * point.start_change(change)
    np.testing.assert_allclose(np.append(change, starts), np.insert(expected, 11, 0.0), atol=1e-5 if linked else 5e-3)
