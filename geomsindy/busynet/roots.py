"""The roots of many functions of one variable at once."""

from collections.abc import Callable

import numpy as np

from geomsindy.arrays import Floats, Mask

_BISECTIONS, _NEWTON_STEPS = 58, 100
# Newton's method doubles the digits, so after a step of this relative size it has them all.
_LAST_STEP = 1e-8


def bisect(beyond: Callable[[Floats], Mask], inner: Floats, outer: Floats) -> Floats:
    """The last point on the way from `inner` to `outer` that is not `beyond`."""
    for _ in range(_BISECTIONS):
        middle = (inner + outer) / 2
        past = beyond(middle)
        inner, outer = np.where(past, inner, middle), np.where(past, middle, outer)
    return inner


def solve_increasing(
    function: Callable[[Floats], tuple[Floats, Floats]],
    x: Floats,
    low: Floats,
    high: Floats,
    size: Callable[[Floats], Floats],
) -> Floats:
    """The roots of a rising `function`, which also gives its slope, or NaN. A value of NaN counts as too high.

    It is Newton's method, kept within bounds of which `high` may be infinite. Errors are judged against ``size(x)``.
    """
    done = ~np.isfinite(x)
    for _ in range(_NEWTON_STEPS):
        value, slope = function(x)
        low, high = np.where(value < 0, x, low), np.where(value < 0, high, x)
        newton = x - value / slope
        last = np.abs(newton - x) <= _LAST_STEP * size(x) + 4e-16 * np.abs(x)
        safe = np.where(np.isfinite(high), (low + high) / 2, 4 * x)
        x = np.where(done, x, np.where(last | ((low < newton) & (newton < high)), newton, safe))
        done |= last
        if (done | (high - low <= 1e-15 * np.abs(x))).all():
            break
    return np.where(done, x, np.nan)
