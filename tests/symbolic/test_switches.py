import numpy as np
import pytest
import sympy

import geomsindy as gs
from geomsindy.bases.base import basis_terms
from geomsindy.jit import compile_evaluator
from geomsindy.symbolic.calculus import real_derivative
from geomsindy.symbolic.delays import delays_in
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import expression_text, format_expression, latex_expression

x, y = sympy.symbols("x y")


def value_and_slopes(text, points):
    graph = Graph([x, y])
    node = graph.node(parse_expression(text))
    slopes = graph.gradient(node)
    return compile_evaluator(graph, [node, *(slopes.get(i, graph.zero) for i in range(2))])(np.array(points, float))


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("max(x, y, 0.2)*min(x*y, 1)", lambda x, y: np.maximum(np.maximum(x, y), 0.2) * np.minimum(x * y, 1)),
        ("Heaviside(x - y)*x**2 + Heaviside(y)", lambda x, y: (x > y) * x**2 + (y > 0)),
        ("sqrt(y**2*max(x, 0))", lambda x, y: np.sqrt(y**2 * np.maximum(x, 0))),
        ("max(x, 0)**(y**2)", lambda x, y: np.maximum(x, 0) ** (y**2)),
    ],
)
def test_values_and_slopes_match_differences(text, function):
    a, b = np.random.default_rng(0).normal(size=(2, 40))
    slopes = [(function(a + h, b + k) - function(a - h, b - k)) / 2e-6 for h, k in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(value_and_slopes(text, [a, b]), [function(a, b), *slopes], atol=1e-6)


def test_limits_and_missing_values():
    assert value_and_slopes("x**y", [[0, 0], [2, 1]]).tolist() == [[0, 0], [0, 1], [0, 0]]
    assert np.isnan(value_and_slopes("max(x, y)", [[np.nan, 1], [1, np.nan]])[0]).all()
    slope = real_derivative(parse_expression("sqrt(max(x, 0)) + Heaviside(x)"), x)
    assert value_and_slopes(slope, [[-1, 4], [0, 0]])[0].tolist() == [0, 0.25]


@pytest.mark.parametrize(
    ("text", "shown", "latex"),
    [
        ("Max(0, x)", "max(x, 0)", r"\max\left(x, 0\right)"),
        ("Heaviside(x)", "Heaviside(x)", r"\operatorname{Heaviside}\left(x\right)"),
        ("u(t - tau)**2", "u(t − tau)²", r"{u\left(t - \tau\right)}^{2}"),
        ("`a b`(t + 0.5 - x)", "`a b`(t − x + 0.5)", r"\mathrm{a\ b}\left(t - x + 0.5\right)"),
    ],
)
def test_printing(text, shown, latex):
    expr = parse_expression(text)
    assert (format_expression(expr), latex_expression(expr)) == (shown, latex)
    assert parse_expression(expression_text(expr)) == expr


def test_a_fit_with_switches_is_saved_and_simulates(tmp_path):
    points = np.linspace(-2, 2, 41) + 0.01
    data = gs.TrainingData(points, (points > 1) - np.maximum(points, 0), names=["x"])
    gs.save(
        gs.identify(data, gs.SINDy(gs.CustomBasis(["max(x, 0)", "min(x, 1)", "Heaviside(x - 1)"]))), tmp_path / "m.json"
    )
    loaded = gs.load(tmp_path / "m.json")
    assert "−1.000 max(x, 0) + 1.000 Heaviside(x − 1)" in str(loaded)
    np.testing.assert_allclose(loaded.simulate([3], [0, 1])[-1], 1 + 2 / np.e)


def test_delayed_inputs_are_found_with_their_delays():
    terms = basis_terms(gs.CustomBasis(["x*u(t - tau)", "u(t - 2) + u(t)"]), ("x",), ("u", "tau", "t"))
    assert [call.args for call in delays_in(terms)] == [sympy.sympify(("u", 2)), sympy.sympify(("u", "tau"))]
