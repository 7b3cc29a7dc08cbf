import itertools

import numpy as np
import pytest
import sympy

from geomsindy.jit import compile_evaluator
from geomsindy.symbolic.graph import Graph

x, y = sympy.symbols("x y", real=True)
u = x * y - x / 3
EXPRESSIONS = [
    *(f(u) for f in (sympy.sin, sympy.cos, sympy.tan, sympy.asin, sympy.acos, sympy.atan, sympy.exp, sympy.cot)),
    *(f(u) for f in (sympy.sinh, sympy.cosh, sympy.tanh, sympy.Abs, sympy.sign)),
    *((x**2 + y**2) ** sympy.Rational(k, 2) for k in (-5, -3, -2, -1, 1, 3, 23)),
    sympy.log(sympy.Abs(u)),
    1 / sympy.Abs(x - y),
    sympy.atan2(x, -y),
    x**y + 2**x + x**1.7 + y**-70,
    x**3 * y**2 - 2.5 * x / y**2 + sympy.pi,
    (2 * x - y) ** 11 * sympy.sqrt(2) / sympy.sqrt(x),
    sympy.Integer(3),
]


@pytest.mark.parametrize("expr", EXPRESSIONS, ids=str)
def test_values_and_two_derivatives_match_sympy(expr):
    graph = Graph([x, y])
    pairs = [(graph.node(expr), expr)]
    for level in (slice(0, 1), slice(1, 3)):
        for node, truth in pairs[level]:
            pairs += [(graph.gradient(node).get(i, graph.zero), truth.diff(s)) for i, s in enumerate((x, y))]
    samples = np.random.default_rng(0).uniform(0.1, 0.9, (2, 19))
    values = compile_evaluator(graph, [node for node, _ in pairs])(samples)
    for row, (_, truth) in zip(values, pairs, strict=True):
        function = sympy.lambdify([x, y], truth.replace(sympy.DiracDelta, lambda *_: 0))
        np.testing.assert_allclose(row, function(*samples), rtol=1e-10, atol=1e-13)


def test_each_monomial_costs_one_product():
    symbols = sympy.symbols("z:4")
    terms = [sympy.Mul(*c) for k in range(2, 6) for c in itertools.combinations_with_replacement(symbols, k)]
    graph = Graph(symbols)
    program, _ = graph.program([graph.node(term) for term in terms])
    assert len(program.operations) == len(symbols) + len(terms)


def test_a_cubed_norm_has_a_gradient_at_the_origin():
    graph = Graph([x, y])
    gradient = graph.gradient(graph.node((x**2 + y**2) ** sympy.Rational(3, 2)))
    assert not compile_evaluator(graph, list(gradient.values()))(np.zeros((2, 1))).any()


def test_programs_hold_no_coefficients():
    graph = Graph([x, y])
    first, second = (graph.program([graph.node(a * x * y + b * sympy.sin(x))]) for a, b in ((2.5, 3.5), (4.5, 5.5)))
    assert first[0] == second[0]
    assert sorted(second[1]) == [4.5, 5.5]


@pytest.mark.parametrize("expr", [sympy.Symbol("z"), sympy.I * x, sympy.gamma(x), sympy.zoo * x])
def test_what_cannot_be_computed_is_refused(expr):
    with pytest.raises(ValueError, match=r"expression|compiled"):
        Graph([x, y]).node(expr)


def test_magnitudes_see_through_cancellation():
    graph = Graph([x, y])
    nodes = [graph.node(expr) for expr in (x - y, 3 * x * y, sympy.sin(x))]
    sizes = compile_evaluator(graph, graph.magnitudes(nodes))(np.full((2, 1), -np.pi))[:, 0]
    np.testing.assert_allclose(sizes, [2 * np.pi, 6 * np.pi**2, np.pi])
