"""Every zero of a step's polynomial for the surface, also where the path enters and leaves within one step."""

from collections.abc import Callable, Sequence

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.jit import Array, Kernel, Value

# The entries of a tally. SIDE is the sign of the surface, or 0 while the start lies on it. IDLE counts the steps since
# the last crossing. The last two are given: how many crossings, and which way (0 for both).
SIDE, FOUND, IDLE, WANTED, DIRECTION = range(5)
# About a second's work for a small system. A path that has not crossed by then is taken never to.
MOST_IDLE = 5e6
# A step starts on the surface if it is within this share of what the step changes it by.
_ON_SURFACE = 1e-7
# Two crossings within this share of a step are a touch.
_FINEST = 2.0**-24
# After a correction this small, Newton's method is at round-off. Bisection gets there in so many halvings.
_CONVERGED, _HALVINGS = 1e-9, 54


def new_tally(count: int, direction: int) -> Floats:
    """The tally of a search that has not begun."""
    return np.array([0, 0, 0, count, direction], dtype=np.float64)


def is_searching(tally: Array) -> Value:
    """Whether more crossings are wanted, and still expected."""
    return (tally[FOUND] < tally[WANTED]) & (tally[IDLE] < MOST_IDLE)


def horner(coefficients: Sequence[Value], x: Value) -> Value:
    """The polynomial with `coefficients`, lowest power first."""
    value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        value = value * x + coefficient
    return value


def scan(kernel: Kernel, tally: Array, surface: Sequence[Value], record: Callable[[Value], None]) -> None:
    """Call `record` with each wanted zero of the polynomial `surface` between 0 and 1, in order.

    The step is cut into pieces on which the coefficients prove that it has no zero, or that it is monotonic.
    """
    start, reach = surface[0], _total([abs(coefficient) for coefficient in surface[1:]])
    tally[IDLE] += 1.0
    # A surface that has changed sign between steps has jumped, as an angle does, and was not crossed.
    tally[SIDE] = (abs(start) > _ON_SURFACE * reach).select(_sign(start, tally[SIDE]), tally[SIDE])
    with kernel.when(abs(start) <= reach):
        left, width = kernel.variable(0.0), kernel.variable(1.0)
        with kernel.repeat() as leave_if:
            piece = _on_piece(kernel, surface, left.value, width.value)
            sizes = [abs(coefficient) for coefficient in piece]
            may_vanish = sizes[0] <= _total(sizes[1:])
            may_turn = sizes[1] < _total([k * size for k, size in enumerate(sizes) if k > 1])
            unclear = may_vanish & may_turn & (width.value > _FINEST)
            with kernel.when(~unclear):
                end, before = _total(piece), tally[SIDE]
                tally[SIDE] = side = _sign(end, before)
                with kernel.when((side * before < 0.0) & (side * tally[DIRECTION] >= 0.0) & is_searching(tally)):
                    record(left.value + width.value * _zero(kernel, piece, end))
                    tally[FOUND], tally[IDLE] = tally[FOUND] + 1.0, 0.0
                left.value += width.value
            width.value = unclear.select(0.5 * width.value, (2.0 * width.value).minimum(1.0 - left.value))
            leave_if(left.value >= 1.0)


def _sign(value: Value, at_zero: Value) -> Value:
    return (value > 0.0).select(1.0, (value < 0.0).select(-1.0, at_zero))


def _total(values: Sequence[Value]) -> Value:
    half = len(values) // 2
    return _total(values[:half]) + _total(values[half:]) if half else values[0]


def _on_piece(kernel: Kernel, coefficients: Sequence[Value], left: Value, width: Value) -> list[Value]:
    """The same polynomial, in a variable that runs from 0 to 1 on a piece."""
    count, power = len(coefficients), width
    table = kernel.scratch(count)
    for k, coefficient in enumerate(coefficients):
        table[k] = coefficient
    # Most steps are one piece, which needs no shift.
    with kernel.when(left > 0.0), kernel.loop(1, count) as passes, kernel.loop(0, count - passes) as done:
        j = count - 2 - done
        table[j] += left * table[j + 1]
    shifted = [table[k] for k in range(count)]
    for k in range(1, len(shifted)):
        shifted[k], power = shifted[k] * power, power * width
    return shifted


def _zero(kernel: Kernel, piece: Sequence[Value], end: Value) -> Value:
    """The zero of a monotonic `piece` whose last value is `end`, by Newton's method within a bracket."""
    x, slopes = kernel.variable(0.0), [k * coefficient for k, coefficient in enumerate(piece) if k]
    with kernel.when(piece[0] * _sign(end, end) < 0.0):  # Otherwise it fell between this piece and the last.
        low, high, count = kernel.variable(0.0), kernel.variable(1.0), kernel.variable(0)
        x.value = piece[0] / (piece[0] - end)
        with kernel.repeat() as leave_if:
            value = horner(piece, x.value)
            beyond, change = value * _sign(end, end) > 0.0, value / horner(slopes, x.value)
            low.value, high.value = beyond.select(low.value, x.value), beyond.select(x.value, high.value)
            new = x.value - change
            inside = (new >= low.value) & (new <= high.value)
            x.value, count.value = inside.select(new, 0.5 * (low.value + high.value)), count.value + 1
            leave_if((inside & (abs(change) < _CONVERGED)) | (count.value >= _HALVINGS))
    return x.value
