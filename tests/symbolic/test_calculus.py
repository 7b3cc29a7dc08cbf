import numpy as np
import pytest
import sympy

import geomsindy as gs
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.poisson import hamilton_equations

NAMES = ("a", "b", "u", "v")


@pytest.mark.parametrize(
    "text",
    [
        "u^2/2 + v^2/3 + a*b*v - cos(a - b)",
        "sqrt(1 + u^2 + v^2) - 1/sqrt(a^2 + b^2)",
        "u*v + log(abs(a - b)) + 1/abs(a - abs(b)) + sign(a)*a^2",
    ],
)
def test_sympy_and_the_graph_both_match_finite_differences(text):
    hamiltonian, point = parse_expression(text), np.array([0.7, -0.4, 0.3, 1.2])
    energy = sympy.lambdify(NAMES, hamiltonian)
    slopes = np.array([energy(*point + step) - energy(*point - step) for step in 1e-6 * np.eye(4)]) / 2e-6
    truth = [*slopes[2:], *-slopes[:2]]
    equations = hamilton_equations(hamiltonian, NAMES)
    np.testing.assert_allclose(sympy.lambdify(NAMES, list(equations.values()))(*point), truth, rtol=1e-7)
    for model in (gs.HamiltonianSystem(hamiltonian, NAMES[:2], NAMES[2:]), gs.ODESystem(equations)):
        np.testing.assert_allclose(model.rhs(0.0, point), truth, rtol=1e-7)


def test_an_odd_phase_space_is_refused():
    with pytest.raises(ValueError, match="odd"):
        hamilton_equations(sympy.Symbol("a"), NAMES[:3])


def test_sympy_itself_can_work_with_sums_and_delays():
    x = sympy.Symbol("x")
    total = parse_expression("Sum(x, x**2)")
    assert (total.diff(x), total.doit()) == (1 + 2 * x, x + x**2)
    assert sympy.latex(parse_expression("u(t - 0.5)**2")) == r"{u\left(t - 0.5\right)}^{2}"
