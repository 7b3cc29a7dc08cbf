"""The functions and numbers that an expression may hold, and guarded ways to combine them."""

import cmath
from collections.abc import Callable

import sympy
from sympy import Expr

# SymPy works out exact powers at once and in full, so 9**9**9 must be stopped before it starts.
MAX_EXACT_EXPONENT = 1000
# Just over the exponent range of float64, in which every constant is finally used.
MAX_EXACT_BITS = 1100


def real_abs(value: Expr) -> Expr:
    """``|value|`` for real symbols, where SymPy alone would write ``|exp(x)|`` as ``exp(re(x))``."""
    if value.is_Pow and value.exp is sympy.S.Half:
        return value
    complex_parts = (sympy.re, sympy.im, sympy.arg, sympy.conjugate)
    result = sympy.Abs(value)
    if result.has(*complex_parts):
        real = {symbol: sympy.Dummy(real=True) for symbol in value.free_symbols}
        result = sympy.Abs(value.xreplace(real)).xreplace({dummy: symbol for symbol, dummy in real.items()})
    return sympy.Abs(value, evaluate=False) if result.has(*complex_parts) else result


def real_power(base: Expr, exponent: Expr) -> Expr:
    """``base**exponent`` for real symbols: an even power needs no absolute value."""
    if isinstance(base, sympy.Abs) and exponent.is_even:
        base = base.args[0]
    return base**exponent


def guarded_power(base: Expr, exponent: Expr) -> Expr:
    """``base**exponent``, refused before it is worked out if it would be astronomically large."""
    if base is sympy.E:
        return _guarded_exp(exponent)
    _require_small(exponent)
    return base**exponent


def _guarded_exp(argument: Expr) -> Expr:
    if argument.has(sympy.log):  # SymPy turns exp(n log u) into u**n
        _require_small(argument)
    return sympy.exp(argument)


def _require_small(exponent: Expr) -> None:
    if any(max(abs(number.p), number.q) > MAX_EXACT_EXPONENT for number in exponent.atoms(sympy.Rational)):
        raise ValueError(f"an exponent is too large: whole numbers in it may be at most {MAX_EXACT_EXPONENT}")


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "sin": sympy.sin,
    "cos": sympy.cos,
    "tan": sympy.tan,
    "asin": sympy.asin,
    "acos": sympy.acos,
    "atan": sympy.atan,
    "atan2": sympy.atan2,
    "sinh": sympy.sinh,
    "cosh": sympy.cosh,
    "tanh": sympy.tanh,
    "exp": _guarded_exp,
    "log": sympy.log,
    "sqrt": sympy.sqrt,
    "abs": real_abs,
    "sign": sympy.sign,
}


def function_name(call: Expr) -> str:
    """The name under which the function applied in `call` is written."""
    return "abs" if isinstance(call, sympy.Abs) else type(call).__name__


def require_real(expr: Expr) -> Expr:
    """Return `expr`, or raise if it holds an unknown function or a constant that is no finite real float64."""
    pending = [expr]
    while pending:
        node = pending.pop()
        if node.is_Symbol:
            continue
        if node.is_Rational:
            if max(node.p.bit_length(), node.q.bit_length()) > MAX_EXACT_BITS or abs(node.p) >= node.q << 1024:
                raise ValueError("a number is too large for float64")
            continue
        if node.is_Function:
            if function_name(node) not in FUNCTIONS or isinstance(node, sympy.core.function.AppliedUndef):
                raise ValueError(f"{function_name(node)} is not one of the known functions, {', '.join(FUNCTIONS)}")
        elif node.is_Pow:
            _require_small(node.exp)
        elif not (node.is_Add or node.is_Mul or node.is_Number or node in (sympy.pi, sympy.E, sympy.I, sympy.zoo)):
            raise ValueError(f"{type(node).__name__} is neither arithmetic nor a known function")
        if node.is_number:
            value = complex(node)
            if not cmath.isfinite(value):
                raise ValueError("a constant in it is infinite, undefined or too large for float64")
            if value.imag:
                raise ValueError("a constant in it is complex, and all values must be real")
        pending.extend(node.args)
    return expr
