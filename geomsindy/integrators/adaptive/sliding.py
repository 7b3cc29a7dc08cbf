"""Motion along a jump in the equations, as when dry friction holds a body at rest.

Where the field points at the surface g = 0 from both sides, ``sign(g)`` takes the value between −1 and 1 that keeps the
state on it (Filippov's solution). That value is used in a band as thin as the tolerance. Outside it the equations are
unchanged, so a state that the value fails to hold leaves the band and meets them again.
"""

import math
from functools import lru_cache

import sympy
from sympy import Abs, Expr, Heaviside, Symbol, sign

from geomsindy.arrays import Floats
from geomsindy.integrators.features import can_jump
from geomsindy.integrators.field import VectorField
from geomsindy.symbolic.calculus import real_derivative

# The band is at least what the jump moves g in this share of the span, or the steps there could leap over it.
_CROSSING_TIME = 1e-12
# A held state is drawn away from the band's edge at this rate over the span: above round-off, yet stable at any step.
_RELAXATION = 2.0


def sliding_field(field: VectorField, span: float, rtol: float, atol: Floats) -> VectorField:
    """`field`, with the motion along its jumps filled in for a run over the signed `span` of time."""
    # Hamilton's equations keep volume, so no jump holds them.
    if not isinstance(field.source, tuple) or not can_jump(field):
        return field
    # Similar spans share their machine code.
    span = math.copysign(2.0 ** math.ceil(math.log2(abs(span))), span)
    return _with_sliding(field.unbound, field.source, span, rtol, tuple(atol.tolist())).bound(field.constant_values)


@lru_cache(maxsize=16)
def _with_sliding(
    field: VectorField, sides: tuple[Expr, ...], span: float, rtol: float, atol: tuple[float, ...]
) -> VectorField:
    sides = tuple(side.replace(Heaviside, lambda g, _: (1 + sign(g)) / 2) for side in sides)
    states = [Symbol(name) for name in field.names]
    rates = dict(zip(states, sides, strict=True))
    if "t" not in (*field.names, *field.input_names):
        rates[Symbol("t")] = sympy.S.One
    tolerances = {x: rtol * _size(x) + floor for x, floor in zip(states, atol, strict=True)}
    values: dict[Expr, Expr] = {}
    on_surface: dict[Expr, Expr] = {}
    for switch in sorted(set().union(*(side.atoms(sign) for side in sides)), key=str):
        g, value = switch.args[0], sympy.Dummy()
        slopes = {x: real_derivative(g, x) for x in rates if g.has(x)}
        # In the direction of the run, g changes at the rate push − pull × sign(g).
        rate = (sympy.Add(*(slope * rates[x] for x, slope in slopes.items())) * sign(span)).xreplace({switch: value})
        push, pull = (part.xreplace({value: sympy.S.Zero}) for part in (rate, -real_derivative(rate, value)))
        if pull == 0:
            continue
        push += _RELAXATION / abs(span) * g
        band = sum(_size(slope) * tolerances.get(x, 0) for x, slope in slopes.items())
        band += _CROSSING_TIME * abs(span) * _size(pull)
        attracts = _positive(pull)
        near = attracts * _positive(band - _size(g))
        limited = (_size(push + pull) - _size(push - pull)) / (2 * (_size(pull) + _size(1 - attracts)))
        values[switch] = switch + near * (limited - switch)
        # The other equations see a held state exactly on the surface, or a block at rest would creep.
        for x in [x for x, slope in slopes.items() if slope.is_number and rates[x].has(switch)][:1]:
            on_surface[x] = on_surface.get(x, x) - near * _positive(pull - _size(push)) * g / slopes[x]
    if not values:
        return field
    held = set().union(*(switch.free_symbols for switch in values))
    sliding = (rates[x].xreplace(values if x in held else values | on_surface) for x in states)
    return VectorField(field.names, field.inputs, tuple(sliding), field.constant_names)


def _positive(expr: Expr) -> Expr:
    """1 where `expr` is positive, and 0 elsewhere."""
    return sign(expr + _size(expr), evaluate=expr.is_number)


def _size(expr: Expr) -> Expr:
    return abs(expr) if expr.is_number else Abs(expr, evaluate=False)
