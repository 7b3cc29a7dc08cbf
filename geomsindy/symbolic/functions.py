"""The functions and numbers that an expression may hold, and guarded ways to combine them."""

import cmath
import math
from collections.abc import Callable, Sequence
from functools import partial

import sympy
from sympy import Expr

from geomsindy.symbolic.delays import Delayed
from geomsindy.symbolic.sums import Summed

# SymPy works out exact powers at once and in full, so 9**9**9 must be stopped before it starts.
MAX_EXACT_EXPONENT = 1000
# Just over the exponent range of float64, in which every constant is finally used.
MAX_EXACT_BITS = 1100
# SymPy multiplies some arguments out into real and imaginary parts. This many terms take a fraction of a second.
MAX_EXPANSION = 128

_HYPERBOLIC = (sympy.sinh, sympy.cosh, sympy.tanh)


def real_abs(value: Expr) -> Expr:
    """``|value|`` for real symbols, where SymPy alone would write ``|exp(x)|`` as ``exp(re(x))``."""
    if _is_root(value):
        return value
    complex_parts = (sympy.re, sympy.im, sympy.arg, sympy.conjugate)
    result = sympy.Abs(value)
    if result.has(*complex_parts):
        real = {symbol: sympy.Dummy(real=True) for symbol in value.free_symbols}
        result = sympy.Abs(value.xreplace(real)).xreplace({dummy: symbol for symbol, dummy in real.items()})
    if result.has(*complex_parts):
        return sympy.Abs(value, evaluate=False)
    return result.xreplace({call: call.args[0] for call in result.atoms(sympy.Abs) if _is_root(call.args[0])})


def _is_root(value: Expr) -> bool:
    """Whether `value` is a power of a square root, which is never negative where it is real."""
    return bool(value.is_Pow and value.exp.is_Rational and value.exp.q == 2)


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
    if not exponent.is_Integer:
        _require_modest_powers(base)
        root = exponent.as_coeff_Add()[0]
        for number in (factor.as_base_exp()[0] for factor in sympy.Mul.make_args(base)):
            if number.is_Rational and root.is_Rational and _bits(number) * root.q > MAX_EXACT_BITS:
                raise ValueError("an exact root is too large to work out: write its base with a decimal point")
    return base**exponent


def guarded_sum(terms: Sequence[Expr]) -> Expr:
    """The sum of `terms`, refused before it is worked out if their common denominator is astronomically large."""
    denominator = 1
    for summand in (summand for term in terms for summand in sympy.Add.make_args(term)):
        denominator = math.lcm(denominator, summand.as_coeff_Mul(rational=True)[0].q)
        if denominator.bit_length() > MAX_EXACT_BITS:
            raise ValueError("the common denominator of its fractions is too large: write them with decimal points")
    return sympy.Add(*terms)


def _guarded_abs(argument: Expr) -> Expr:
    _require_modest_powers(argument)
    return real_abs(argument)


def _guarded(function: Callable[..., Expr], *arguments: Expr) -> Expr:
    for argument in arguments:
        _require_modest(argument)
    return function(*arguments)


def _guarded_exp(argument: Expr) -> Expr:
    if argument.has(sympy.log):  # SymPy turns exp(n log u) into u**n
        _require_small(argument)
    return sympy.exp(argument)


def _require_small(exponent: Expr) -> None:
    if any(max(abs(number.p), number.q) > MAX_EXACT_EXPONENT for number in exponent.atoms(sympy.Rational)):
        raise ValueError(f"an exponent is too large: whole numbers in it may be at most {MAX_EXACT_EXPONENT}")


def _require_modest_powers(product: Expr) -> None:
    for factor in sympy.Mul.make_args(product):
        if factor.is_Pow or isinstance(factor, sympy.exp):
            for argument in factor.args:
                _require_modest(argument)


def _require_modest(expr: Expr) -> None:
    if max(map(_expansion, sympy.Add.make_args(expr))) > MAX_EXPANSION:
        raise ValueError("an argument is too large: its powers are too high, or its functions nested too deeply")


def _expansion(expr: Expr) -> int:
    """About how many terms `expr` has once it is multiplied out, with two for each symbol."""
    if not expr.args:
        return 2 if expr.is_Symbol else 1
    if expr.is_Add:
        size = sum(map(_expansion, expr.args))
    elif expr.is_Mul:
        size = math.prod(map(_expansion, expr.args))
    elif expr.is_Pow and expr.exp.is_Integer:
        degree = abs(expr.exp.p) if expr.exp.p > 0 else 2 - expr.exp.p  # a quotient gains its squared modulus
        size = math.comb(_expansion(expr.base) + degree - 1, degree)
    else:
        largest = max(_expansion(term) for argument in expr.args for term in sympy.Add.make_args(argument))
        size = largest * (8 if isinstance(expr, _HYPERBOLIC) else 4)
    return min(size, MAX_EXPANSION + 1)


def _bits(number: Expr) -> int:
    return int(max(number.p.bit_length(), number.q.bit_length()))


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "sin": sympy.sin,
    "cos": sympy.cos,
    "tan": sympy.tan,
    "asin": sympy.asin,
    "acos": sympy.acos,
    "atan": sympy.atan,
    "atan2": sympy.atan2,
    **{function.__name__: partial(_guarded, function) for function in _HYPERBOLIC},
    "exp": _guarded_exp,
    "log": sympy.log,
    "sqrt": partial(guarded_power, exponent=sympy.S.Half),
    "abs": _guarded_abs,
    "sign": sympy.sign,
    "min": partial(_guarded, sympy.Min),
    "max": partial(_guarded, sympy.Max),
    "Heaviside": partial(_guarded, sympy.Heaviside),
    "Sum": Summed,
}
# The least and the most arguments, where that is not one. SymPy compares every two arguments of a min or a max.
ARGUMENT_COUNTS = {"atan2": (2, 2), "min": (2, 8), "max": (2, 8), "Sum": (1, math.inf)}
SYMPY_SPELLINGS = {"Abs": "abs", "Min": "min", "Max": "max", "Summed": "Sum"}


def is_call(expr: Expr) -> bool:
    """Whether `expr` is a function applied to arguments."""
    return bool(expr.is_Function or isinstance(expr, sympy.Min | sympy.Max))


def function_name(call: Expr) -> str:
    """The name under which the function applied in `call` is written."""
    return SYMPY_SPELLINGS.get(type(call).__name__, type(call).__name__)


def require_real(expr: Expr) -> Expr:
    """Return `expr`, or raise if it holds an unknown function or a constant that is no finite real float64."""
    pending = [expr]
    while pending:
        node = pending.pop()
        if node.is_Symbol:
            continue
        if node.is_Rational:
            if _bits(node) > MAX_EXACT_BITS or abs(node.p) >= node.q << 1024:
                raise ValueError("a number is too large for float64")
            continue
        if isinstance(node, sympy.Heaviside) and node.args[1] != sympy.S.Half:
            raise ValueError("Heaviside is 1/2 at 0, and takes no second argument")
        if isinstance(node, Delayed):
            if not node.args[0].is_Symbol:
                raise ValueError("only an input can be delayed")
        elif is_call(node):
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
            if node.is_Float and not value and not node.is_zero:
                raise ValueError("a constant in it is too small for float64")
            if value.imag:
                raise ValueError("a constant in it is complex, and all values must be real")
        pending.extend(node.args)
    return expr
