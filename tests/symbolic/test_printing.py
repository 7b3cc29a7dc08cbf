import re
from html.parser import HTMLParser

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser
from sympy import Symbol, cos, exp, sin, sqrt

from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import (
    expression_text,
    format_expression,
    format_sum,
    format_term,
    latex_expression,
    latex_name,
    latex_sum,
)

p, q, q0, q1, q2, q10 = sympy.symbols("p q q0 q1 q2 q10")
ODD_NAMES = ["θ", "x pos", "lambda", "E", "I", "pi", "exp", "a_b^2", "1", "q-p", "a`b", "$x$", "50%", "}{", "a\nb"]
MARKUP_NAMES = [r"\input{f}", "<b>x</b>", "&lt;", "<!--", "a~b#c"]
repeatable = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (p**2 / 2 - 9.81 * cos(q), "p²/2 − 9.81 cos(q)"),
        (q10 * q2**3, "q2³ q10"),
        (exp(q0 - q1), "exp(q0 − q1)"),
        (1 / abs(q1 - q0), "1/|q1 − q0|"),
        (1 / sqrt(p**2 + q**2) ** 3, "1/‖p, q‖³"),
        (q**1.5, "q^1.5"),
        (Symbol("a_b^2") ** 2 * Symbol("x pos"), "`a_b^2`² `x pos`"),
    ],
)
def test_text(expr, text):
    assert format_expression(expr) == text


def test_a_term_keeps_the_sign_and_brackets_it_was_built_with():
    assert format_term(sin(q1 - q0)) == "sin(q1 − q0)"
    assert format_term(p**2 + q**2) == "(p² + q²)"
    assert format_sum([-2.0], [sin(q1 - q0)]) == "−2.000 sin(q1 − q0)"


def test_a_sum_drops_zeros_but_never_a_small_term():
    terms = [sympy.S.One, p**2, q, cos(q), 1 / q]
    assert format_sum([0, 0.5, 1.5e-30, -9.81, 1234.0], terms) == "0.5000 p² + 1.500e-30 q − 9.810 cos(q) + 1234/q"
    assert format_sum([0.0], [q]) == "0"
    assert latex_sum([-1.5e-30], [q**2]) == r"-1.500 \times 10^{-30} \, {q}^{2}"


@pytest.mark.parametrize(
    ("name", "latex"),
    [
        ("q0", "q_{0}"),
        ("θ", r"\theta"),
        ("lambda", r"\lambda"),
        ("theta1_dot", r"\dot{\theta}_{1}"),
        ("θ̇", r"\dot{\theta}"),
        ("ẋ", r"\dot{x}"),
        ("x pos", r"\mathrm{x\ pos}"),
        ("a_b^2", r"\mathrm{a\_b{\wedge}2}"),
    ],
)
def test_latex_names(name, latex):
    assert latex_name(name) == latex


class Markup(HTMLParser):
    text = ""

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("name", ODD_NAMES + MARKUP_NAMES)
def test_names_stay_text_in_latex_and_html(name):
    latex = latex_sum([2.0, -1e-9], [Symbol(name) ** 2, sin(Symbol(name)) / q])
    if not set("#&") & set(name):  # Matplotlib lacks these two of LaTeX's escapes
        assert MathTextParser("path").parse(f"${latex}$").width > 0
    assert r"\input" not in latex
    assert not re.search(r"(?<!\\)[$%#&]", latex)
    page = Markup()
    page.feed(latex)
    page.close()
    assert page.text == latex


def test_latex_expression():
    assert latex_expression(p**2 / 2 - cos(q)) == r"\frac{{p}^{2}}{2} - \cos\left(q\right)"


def round_trip(expr):
    return parse_expression(expression_text(expr), [symbol.name for symbol in expr.free_symbols])


@pytest.mark.parametrize("name", ODD_NAMES + MARKUP_NAMES)
def test_odd_names_round_trip_beside_the_constants(name):
    u = Symbol(name)
    expr = sympy.pi * u**2 + sympy.E * exp(-u) - sin(u - q) / (p * u)
    assert round_trip(expr) == expr


@repeatable
@given(st.text(min_size=1))
def test_any_name_round_trips(name):
    expr = Symbol(name) ** 2 * cos(Symbol(name) + q)
    assert round_trip(expr) == expr


@repeatable
@given(st.floats(allow_nan=False, allow_infinity=False), st.floats(-50, 50))
def test_floats_round_trip_to_the_last_bit(factor, exponent):
    # SymPy takes the factor out of the power, and its cube must still be a normal float64.
    for expr in (factor * q**exponent, exp(factor * q) * p, (p + min(max(factor, -1e100), 1e100)) ** -3):
        assert round_trip(expr) == expr
