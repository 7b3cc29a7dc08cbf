import numpy as np
import pytest
import sympy
from sympy import Rational, Symbol, cos, exp, sin

import geomsindy as gs
from geomsindy.symbolic.parsing import parse_expression

x, y, z = sympy.symbols("x y z")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10*(y - x)", 10 * y - 10 * x),
        ("-x**2", -(x**2)),
        ("x^2 − y", x**2 - y),
        ("2**3**2", 512),
        ("x**-2*y", y / x**2),
        ("x/y/z", x / (y * z)),
        ("x - -y * -z", x - y * z),
        ("8/3*z", Rational(8, 3) * z),
        ("1.5e-3*x + .5", 0.0015 * x + 0.5),
        ("sin(pi*x)*cos (y)", sin(sympy.pi * x) * cos(y)),
        ("E**x", exp(x)),
        ("atan2(y, x)", sympy.atan2(y, x)),
        ("abs(exp(x))", exp(x)),
        ("Abs(-2*sqrt(1 + x**2))", 2 * sympy.sqrt(1 + x**2)),
        ("tanh(tanh(x) + (y - z)**3)", sympy.tanh(sympy.tanh(x) + (y - z) ** 3)),
    ],
)
def test_arithmetic_reads_as_in_python(text, expected):
    assert parse_expression(text, ["x", "y", "z"]) == expected


@pytest.mark.parametrize("name", ["θ", "θ̇", "x pos", "lambda", "E", "I", "pi", "sin", "a_b^2", "v (m/s)", "2nd"])
def test_any_column_name_is_a_variable_with_or_without_backquotes(name):
    for spelling in (name, f"`{name}`"):
        assert parse_expression(f"3*sin({spelling})*y", [name, "y"]) == 3 * sin(Symbol(name)) * y


def test_a_name_that_is_also_arithmetic_needs_backquotes():
    names = ["x", "y", "x-y"]
    assert parse_expression("x-y", names) == x - y
    assert parse_expression("`x-y`", names) == Symbol("x-y")


def test_sympy_input_loses_its_assumptions_and_gets_float64_numbers():
    assert parse_expression(Symbol("x", positive=True) ** 2, ["x"]) == x**2
    assert parse_expression(sympy.Float("0.1", 40) * x) == 0.1 * x
    assert parse_expression(np.float32(0.1)) == sympy.Float(float(np.float32(0.1)))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "ends too early"),
        ("sin(x", "ends too early"),
        ("2x", "unexpected 'x' at character 2"),
        ("x.real", r"unexpected '\.'"),
        ("w + 1", "'w' is not one of the variables"),
        ("gamma(x)", "'gamma' is not one of the known functions"),
        ("sin(x, y)", "takes 1 argument"),
        ("sqrt(-1)", "complex"),
        ("x/0", "infinite"),
        ("1e999", "too large"),
        ("1e-200*1e-200*x", "too small"),
        (sympy.Function("f")(x), "f is not one of the known functions"),
        (sympy.Integral(x, x), "neither arithmetic"),
        (sympy.I * x, "complex"),
    ],
)
def test_bad_expressions_name_their_fault(source, message):
    with pytest.raises(ValueError, match=message):
        parse_expression(source, ["x", "y"])


def test_text_is_never_run(tmp_path):
    marker = tmp_path / "marker"
    with pytest.raises(ValueError, match="known functions"):
        parse_expression(f"open({str(marker)!r}, 'w')")
    assert not marker.exists()


OVERSIZED = {
    "tower": "9**9**9**9",
    "float tower": "9.0**9.0**9.0**9.0",
    "repeated powers": "((9**999)**999)**999",
    "repeated degrees": "((x**1000)**1000)**1000",
    "power through log": "exp(999999999*log(9))",
    "nested exp": "exp(exp(exp(10)))",
    "brackets": "(" * 5000 + "x" + ")" * 5000,
    "exponents": "x" + "**x" * 5000,
    "functions": "sin(1+" * 30 + "1" + ")" * 30,
    "nested tanh": "tanh(x+" * 12 + "x" + ")" * 12,
    "tanh of a high power": "sin(x + tanh((x + y + z)**200))",
    "root of a high power": "sqrt(((x + y + z)**200 + 1)**2)",
    "root of a long number": "7" * 300 + "**(998/999)",
    "fractions": "+".join(f"1/{10**200 + k}" for k in range(900)),
    "roots": "*".join(f"sqrt({k})" for k in range(2, 5000)),
    "digits": "1" * 5000,
    "length": "x+" * 200_000 + "x",
}


@pytest.mark.parametrize("case", OVERSIZED)
def test_oversized_text_is_refused_in_a_short_message(case):
    with pytest.raises(ValueError, match=r"too (large|long|deeply)") as refusal:
        parse_expression(OVERSIZED[case])
    assert len(str(refusal.value)) < 300


@pytest.mark.parametrize("build", [lambda e: gs.ODESystem({"x": e}), lambda e: gs.CustomBasis([e])])
def test_a_deeply_nested_sympy_expression_is_refused(build):
    nested = sympy.Symbol("x")
    for depth in range(1, 401):
        nested = sympy.sin(nested, evaluate=False)
        if depth == 90:
            assert repr(build(nested)).count("sin") == 90
    with pytest.raises(ValueError, match="nested too deeply"):
        build(nested)
