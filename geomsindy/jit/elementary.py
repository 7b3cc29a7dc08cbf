"""The operations of a program, as instructions. exp, sin and cos are vector code, accurate to two ulps."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from geomsindy.jit.kernel import Kernel
from geomsindy.jit.machine import FLOAT, INT
from geomsindy.jit.values import Operand, Value

# Adding this rounds to an integer, and leaves that integer in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
# ln 2 and π/2 in parts, all but the last so short that their products with the quotient are exact.
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_REDUCIBLE_ANGLE = 1e6
# exp reads a fraction of a power of two from this table, which leaves a remainder so small that five terms suffice.
_TABLE_BITS = 8
_TABLE_SIZE = 1 << _TABLE_BITS
_DOUBLED_POWERS = np.array([2.0 ** (0.5 + j / _TABLE_SIZE) for j in range(_TABLE_SIZE)])
# Each expansion is some fifty instructions to compile, so later uses in a kernel call one shared copy.
_EXPANSIONS = 24


def _polynomial(coefficients: Sequence[Operand], x: Value) -> Value:
    """Estrin's scheme, whose dependency chain is much shorter than Horner's."""
    pairs = [x * high + low for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)]
    if len(coefficients) == 2:
        return pairs[0]
    return _polynomial([*pairs, *coefficients[2 * len(pairs) :]], x * x)


def _reduce(x: Value, period: Sequence[float], offset: int = 0) -> tuple[Value, Value]:
    """Bits that end in `offset` plus the integer nearest to ``x / sum(period)``, and the remainder."""
    shifted = x * (1 / sum(period)) + (_ROUNDER + offset)
    quotient = shifted - (_ROUNDER + offset)
    for part in period:
        x = x - quotient * part
    return shifted.reinterpret(INT), x


def _exp(kernel: Kernel, x: Value) -> Value:
    """Twice the rest times half a power of two, which reaches infinity at one end and flushes to 0 at the other."""
    period = [part / _TABLE_SIZE for part in _LN2]
    bits, r = _reduce(x.maximum(-708.4).minimum(710.5), period, offset=int(1022.5 * _TABLE_SIZE))
    entry = kernel.table(_DOUBLED_POWERS).gather(bits & (_TABLE_SIZE - 1))
    doubled = entry + entry * (r + r * r * (0.5 + r * (1 / 6 + r * (1 / 24))))
    return doubled * ((bits << (52 - _TABLE_BITS)) & -(1 << 52)).reinterpret(FLOAT)


def _wave(kernel: Kernel, x: Value, name: str) -> Value:
    # Up to the quadrant, the sine and the cosine of one angle are the same instructions, which LLVM merges.
    bits, r = _reduce(x, _HALF_PI)
    quadrant, square = bits + int(name == "cos"), r * r
    sine = r + r * square * _polynomial([(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)], square)
    cosine = 1.0 + square * (
        square * _polynomial([(-1) ** k / math.factorial(2 * k) for k in range(2, 9)], square) - 0.5
    )
    unsigned = (quadrant & 1).equals(0).select(sine, cosine)
    result = kernel.variable((unsigned.reinterpret(INT) ^ ((quadrant & 2) << 62)).reinterpret(FLOAT))
    large = abs(x) > _REDUCIBLE_ANGLE
    with kernel.when(large.any()):
        result.value = large.select(_call(kernel, f"far_{name}", lambda k, u: _by_lane(k, name, u), x), result.value)
    return result.value


def inverse_root(value: Value, degree: int) -> Value:
    """|value| to the power −1/`degree`, up to 6% too large: the bits of a float are nearly its logarithm."""
    one, factor = 1023 << 52, 2**16 // degree
    return (one + (one >> 16) * factor - (abs(value).reinterpret(INT) >> 16) * factor).reinterpret(FLOAT)


def _by_lane(kernel: Kernel, name: str, *arguments: Value) -> Value:
    """The C library's function `name`."""
    return kernel.vector([kernel.call(name, *(a.lane(i) for a in arguments)) for i in range(arguments[0].width)])


def _call(kernel: Kernel, name: str, body: Callable[..., Value], *arguments: Value) -> Value:
    """Call the module's one copy of `body`."""
    width = arguments[0].width
    function = f"{name}.{width}"
    if function not in kernel.globals:
        inner = Kernel(*(argument.type for argument in arguments))
        inner.globals = kernel.globals
        result = body(inner, *(Value(inner, FLOAT, width, argument.name) for argument in inner.arguments))
        kernel.globals[function] = inner.definition(function, result)
    return kernel.call(function, *arguments)


_INSTRUCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": operator.abs,
    "sqrt": Value.sqrt,
    "reciprocal": lambda x: 1.0 / x,
    "sign": lambda x: (x > 0.0).select(1.0, (x < 0.0).select(-1.0, x)),
    "min": lambda a, b: b.equals(b).select(a.minimum(b), b),
    "max": lambda a, b: b.equals(b).select(a.maximum(b), b),
    "above": lambda a, b: (a > b).select(1.0, 0.0),
    "mul_or_zero": lambda a, b: (a.equals(0.0) | b.equals(0.0)).select(0.0, a * b),
}
_SERIES: dict[str, Callable[[Kernel, Value], Value]] = {
    "exp": _exp,
    "sin": lambda kernel, x: _wave(kernel, x, "sin"),
    "cos": lambda kernel, x: _wave(kernel, x, "cos"),
}


def apply(kernel: Kernel, name: str, *arguments: Operand) -> Value:
    """The result of the graph operation `name`."""
    values = kernel.common(*arguments)
    if name in _INSTRUCTIONS:
        return _INSTRUCTIONS[name](*values)
    if name not in _SERIES:
        return _call(kernel, name, lambda inner, *lanes: _by_lane(inner, name, *lanes), *values)
    kernel.expansions += 1
    if kernel.expansions > _EXPANSIONS:
        return _call(kernel, name, _SERIES[name], *values)
    return _SERIES[name](kernel, *values)
