"""Sines and cosines of angles that are not in radians."""

import math
from collections.abc import Mapping

import sympy
from sympy import Abs, Expr

from geomsindy.symbolic.delays import Delayed

# A harmonic is a multiple of this fraction. Any other factor, such as pi/180 or 0.01745, is itself a conversion.
_FINEST_HARMONIC = 12


def in_radians(expr: Expr, turns: Mapping[str, float]) -> Expr:
    """`expr` with the angles inside its trigonometric functions converted. `turns` has one full turn of each."""
    if not turns:
        return expr
    return expr.replace(
        lambda node: isinstance(node, sympy.sin | sympy.cos | sympy.tan),
        lambda call: call.func(sympy.Add(*(_converted(part, turns) for part in sympy.Add.make_args(call.args[0])))),
    )


def _converted(part: Expr, turns: Mapping[str, float]) -> Expr:
    harmonic, angle = part.as_coeff_Mul()
    if isinstance(angle, Delayed):
        symbols = {angle.args[0]}
    elif angle.is_Symbol or isinstance(angle, Abs) or (angle.is_Pow and angle.exp == sympy.S.Half):
        symbols = angle.free_symbols
    else:
        return part
    own, multiple = {turns.get(symbol.name) for symbol in symbols}, float(harmonic) * _FINEST_HARMONIC
    if len(own) != 1 or (turn := own.pop()) is None or not math.isclose(multiple, round(multiple)):
        return part
    # A turn is a whole number of each unit, or else the unit is a share of a radian.
    return part * (2 * sympy.pi / int(turn) if turn.is_integer() else sympy.Rational(1, round(turn / math.tau)))
