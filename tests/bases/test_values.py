from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy
from matplotlib.mathtext import MathTextParser

import geomsindy as gs
from geomsindy.bases import basis_terms, find_term
from geomsindy.jit import compile_evaluator
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.parsing import ARGUMENT_COUNTS, FUNCTIONS, parse_expression
from geomsindy.symbolic.printing import expression_text, format_term, latex_expression

NAMES = ("θ", "x pos", "E", "a_b^2")
SELECTIONS = [
    gs.StateComponents(),
    gs.Differences(range(3)),
    gs.Differences(range(4), periodic=True),
    gs.Norms([[0, 1, 2], [3]]),
    gs.Distances([[0, 1], [2, 3]]),
    gs.Distances([[0], [2]]),
]
BASES = [
    *(
        family
        for args in SELECTIONS
        for family in (
            gs.PolynomialBasis(3, args),
            gs.TrigonometricBasis(2, args),
            gs.ExponentialBasis(args, rates=(-1, 0.1 + 0.2, Fraction(1, 3))),
            gs.LogarithmicBasis(args),
            gs.RationalBasis(args, powers=(1, 2, 3, 0.7)),
            gs.PowerBasis(args, powers=(-1, 2, 3, 12)),
        )
    ),
    gs.PowerBasis(gs.Norms([[0, 1], [2]]), powers=(0.5, 1.5, Fraction(4, 3), -np.pi)),
    gs.CustomBasis([f"{name}(θ*E/20 + 0.5)" for name in FUNCTIONS if name not in ARGUMENT_COUNTS]),
    gs.CustomBasis(["atan2(θ, x pos)", "abs(θ)**E", "2**θ", "pi*θ/(1 + `a_b^2`**2)", "2*(θ + E)*sin(θ)/3"]),
    gs.CompoundBasis(polyorder=1) * gs.TrigonometricBasis(1, gs.Differences([0, 1])) * gs.RationalBasis([0]),
    gs.ExponentialBasis([0], rates=(0.5, -1)) * gs.ExponentialBasis(gs.Differences([0, 1])),
]
# Components of both signs that stay apart from zero and from each other, where terms are singular.
STATES = np.array([[-1.5], [0.7], [2.0], [-0.6]]) + np.random.default_rng(0).uniform(-0.2, 0.2, (4, 9))


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_values_and_gradients_agree_with_numpy_and_finite_differences(basis):
    terms, symbols = basis_terms(basis, NAMES), [sympy.Symbol(name) for name in NAMES]
    function = sympy.lambdify(symbols, terms, "numpy", dummify=True)

    def reference(states):
        return np.array(np.broadcast_arrays(*function(*states)))

    np.testing.assert_allclose(gs.evaluate(STATES, basis, names=NAMES).T, reference(STATES), rtol=1e-12)

    graph = Graph(symbols)
    gradients = [graph.gradient(graph.node(term)) for term in terms]
    nodes = [gradient.get(j, graph.zero) for j in range(4) for gradient in gradients]
    computed = compile_evaluator(graph, nodes)(STATES).reshape(4, len(terms), -1)
    for j, shift in enumerate(1e-6 * np.eye(4)[:, :, None]):
        differences = (reference(STATES + shift) - reference(STATES - shift)) / 2e-6
        np.testing.assert_allclose(computed[j], differences, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_terms_read_back_exactly_from_their_text(basis):
    terms = basis_terms(basis, NAMES)
    assert tuple(parse_expression(expression_text(term), NAMES) for term in terms) == terms
    assert find_term(terms, format_term(terms[-1]), NAMES) == len(terms) - 1


@pytest.mark.parametrize("basis", BASES[::7] + BASES[-3:], ids=repr)
def test_latex_renders(basis):
    for latex in (basis.latex(), latex_expression(basis_terms(basis, NAMES)[-1])):
        assert MathTextParser("path").parse(f"${latex}$").width > 0


def test_evaluate_takes_every_layout():
    basis, expected = gs.CompoundBasis(polyorder=1), [[1, 1, 3], [1, 2, 4]]
    assert gs.evaluate(np.array([[1, 2], [3, 4]]), basis).tolist() == expected
    assert gs.evaluate(np.array([[1, 3], [2, 4]]), basis, axis=0).tolist() == expected
    assert gs.evaluate([np.array([1, 3]), np.array([2, 4])], basis).tolist() == expected
    assert gs.evaluate([1, 3], basis).tolist() == expected[:1]
    assert gs.evaluate(pd.DataFrame({"a": [1, 2], "b": [3, 4]}), gs.CustomBasis(["a*b"])).tolist() == [[3], [8]]


def test_integers_do_not_overflow():
    assert gs.evaluate(np.array([100], dtype=np.int8), gs.PolynomialBasis(3)).tolist() == [[1e6]]


@pytest.mark.parametrize(
    ("data", "basis", "message"),
    [
        ([[1, 2], [3, 0]], gs.LogarithmicBasis(), r"log\(\|x1\|\) is singular or overflows at sample 1"),
        ([[1], [2], [800]], gs.ExponentialBasis(), r"exp\(x0\) is singular or overflows at sample 2"),
        ([[1], [np.nan]], gs.PowerBasis(), "not finite at sample 1"),
        ([[1j]], gs.PowerBasis(), "must be real"),
        ([], gs.PowerBasis(), "not empty"),
    ],
)
def test_evaluate_names_the_term_and_sample_at_fault(data, basis, message):
    with pytest.raises(ValueError, match=message):
        gs.evaluate(data, basis)
