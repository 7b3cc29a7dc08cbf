import numpy as np
import pytest
import sympy
from scipy.optimize import brentq

import geomsindy as gs

ROBERTSON = {"a": "-0.04*a + 1e4*b*c", "b": "0.04*a - 1e4*b*c - 3e7*b^2", "c": "3e7*b^2"}
STABILITY = [
    (gs.ImplicitEuler(), lambda z: 1 / (1 - z)),
    (gs.ImplicitMidpoint(), lambda z: (2 + z) / (2 - z)),
    (gs.Gauss(2), lambda z: (12 + 6 * z + z**2) / (12 - 6 * z + z**2)),
    (gs.Gauss(3), lambda z: np.polyval([1, 12, 60, 120], z) / np.polyval([-1, 12, -60, 120], z)),
]


@pytest.mark.parametrize("rate", [0.9, 3, 1e3, 1e12])
@pytest.mark.parametrize(("method", "factor"), STABILITY, ids=[method.name for method, _ in STABILITY])
def test_a_stiff_decay_follows_the_stability_function(method, factor, rate):
    model = gs.ODESystem({"x": "-rate*x", "rate": 0})
    solution = gs.integrate(gs.ODEProblem(model, (0, 5), 1, [1e-12, rate]), method)
    np.testing.assert_allclose(solution.q[:, 0], 1e-12 * factor(-rate) ** np.arange(6), rtol=1e-13)


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("-1000*tanh(x)", lambda x: -1000 * np.tanh(x)),
        ("-1e6*x^3", lambda x: -1e6 * x**3),
        ("-1e4*log(x)", lambda x: -1e4 * np.log(x)),
    ],
)
def test_steps_that_defeat_plain_newton(text, field):
    solution = gs.integrate(gs.ODEProblem(gs.ODESystem({"x": text}), (0, 0.1), 0.1, 50), gs.ImplicitEuler())
    truth = brentq(lambda x: x - 50 - 0.1 * field(x), 1e-9, 50, xtol=1e-18, rtol=1e-15)
    assert solution.q[1, 0] == pytest.approx(truth, rel=1e-14)


@pytest.mark.parametrize("scales", [(1, 1, 1), (1e30, 1e-12, 1e5)])
def test_robertson_in_any_units(scales):
    old = gs.ODESystem(ROBERTSON)
    change = {sympy.Symbol(name): sympy.Symbol(name) / scale for name, scale in zip("abc", scales, strict=True)}
    model = gs.ODESystem({x: s * old.equations[x].xreplace(change) for x, s in zip("abc", scales, strict=True)})
    solution = gs.integrate(gs.ODEProblem(model, (0, 40), 0.01, [scales[0], 0, 0]), gs.Gauss(3))
    # The values at t = 40 in Hairer and Wanner's test set.
    np.testing.assert_allclose(solution.q[-1] / scales, [0.7158270687, 9.185534765e-6, 0.2841637457], rtol=1e-8)


def test_a_heat_equation_matches_linear_algebra():
    size = 40
    matrix = size**2 * (np.eye(size, k=1) - 2 * np.eye(size) + np.eye(size, k=-1))
    rows = {f"x{i}": " + ".join(f"{row[j]}*x{j}" for j in np.flatnonzero(row)) for i, row in enumerate(matrix)}
    start = np.eye(size)[3]
    solution = gs.integrate(gs.ODEProblem(gs.ODESystem(rows), (0, 0.3), 0.1, start), gs.ImplicitEuler())
    truth = np.linalg.matrix_power(np.linalg.inv(np.eye(size) - 0.1 * matrix), 3) @ start
    np.testing.assert_allclose(solution.q[-1], truth, rtol=1e-12)


def test_variables_that_are_only_round_off():
    angles = 0.1 + 2 * np.pi * np.arange(3) / 3
    q0 = np.append([0, 0], np.column_stack([np.cos(angles), np.sin(angles)]))
    p0 = np.append([0, 0], 1e-3 * np.column_stack([-np.sin(angles), np.cos(angles)]))
    problem = gs.HODEProblem(gs.systems.nbody([1, 1e-3, 1e-3, 1e-3], 2), (0, 20), 0.1, q0, p0)
    solution = gs.integrate(problem, gs.Gauss(3))
    assert abs(solution.q[:, :2]).max() < 1e-14
    assert abs(gs.compute_invariant_error(solution)[1]).max() < 1e-11
