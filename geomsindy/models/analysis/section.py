"""Poincaré sections."""

from typing import Any, NamedTuple

import numpy as np
from sympy import Expr, Symbol

from geomsindy.arrays import Floats
from geomsindy.checks import whole_number
from geomsindy.errors import IntegrationError
from geomsindy.integrators.adaptive.simulation import read_tolerances
from geomsindy.integrators.crossings import may_have_wall
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.sections.general import general_section
from geomsindy.integrators.sections.taylor import taylor_section
from geomsindy.integrators.sections.zeros import FOUND, new_tally
from geomsindy.integrators.states import allocate_states, read_starts
from geomsindy.models.analysis.arguments import timeless_drives
from geomsindy.models.model import Model
from geomsindy.progress import progress
from geomsindy.symbolic.delays import require_input_delays
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.threads import map_threads

# The first step, and the first span of the search, in units of the fastest time at the start.
_FIRST_STEP, _FIRST_SPAN = 1e-2, 1e3
_WALL_CHECKS = 100  # For each crossing.


class Section(NamedTuple):
    """The `times` of the crossings, of shape (count,), and the `states`, (count, d). An ensemble adds a first axis."""

    times: Floats
    states: Floats


def poincare_section(
    model: Model,
    x0: Any,
    surface: str | Expr,
    count: int,
    *,
    direction: int = 1,
    inputs: Any = None,
    rtol: float = 1e-15,
    verbose: bool | None = None,
) -> Section:
    """The first `count` times and states at which the path from `x0` at t = 0 crosses a surface.

    Parameters
    ----------
    model
        An identified result or a written system.
    x0
        One start of shape (d,), or several of shape (m, d). A start on the surface is not a crossing.
    surface
        An expression in the state, the constants and ``t`` that is zero on the surface, such as ``"z - 27"``.
        For a drive of frequency w, ``"sin(w*t)"`` gives one state in each period.
    direction
        1 for crossings where `surface` rises, −1 where it falls, and 0 for both.
    inputs
        For each drive, a function of time or a constant.
    rtol, verbose
        As for `Model.simulate`.

    Raises
    ------
    IntegrationError
        At a blow-up, or if the path stops crossing. Its `partial` is the `Section` of that start until then.
    """
    drives, field = timeless_drives(model, inputs), model._field
    starts, count = read_starts(x0, model.names, "x0"), whole_number(count, "count", least=1)
    if direction not in (1, -1, 0):
        raise ValueError(f"direction must be 1 (rising), -1 (falling) or 0 (both), not {direction!r}.")
    expr, rtol = _read_surface(surface, field), read_tolerances(rtol, 0.0, field.dimension)[0]
    members = np.atleast_2d(starts)
    out = allocate_states(len(members), count, field.dimension + 1, "Ask for fewer crossings or fewer starts.")

    def search(member: int) -> None:
        start, rows, tally, shown = members[member], out[member], new_tally(count, direction), 0

        def report() -> None:
            nonlocal shown
            advance(int(tally[FOUND]) - shown)
            shown = int(tally[FOUND])

        rate = _fastest_rate(model, start, inputs)
        try:
            time = taylor_section(field, expr, start, _FIRST_STEP / rate, rtol, tally, rows, report)
            if time is None:
                tally[:] = new_tally(count, direction)
                time = general_section(field, expr, start, _FIRST_SPAN / rate, drives, rtol, tally, rows, report)
            if may_have_wall(field):  # No step feels one, but simulate looks for them.
                model.simulate(start, np.linspace(0.0, time, _WALL_CHECKS * count), inputs=inputs, verbose=False)
            if tally[FOUND] < count:
                raise IntegrationError(time, _not_crossing(int(tally[FOUND]), count))
        except IntegrationError as error:
            found, where = rows[: int(tally[FOUND])], f"for start {member}, " * (starts.ndim == 2)
            raise IntegrationError(error.time, where + error.cause, Section(found[:, -1], found[:, :-1])) from None
        report()

    with progress("Finding crossings", len(members) * count, verbose) as advance:
        list(map_threads(search, range(len(members))))
    found = out if starts.ndim == 2 else out[0]
    return Section(found[..., -1], found[..., :-1])


def _read_surface(surface: str | Expr, field: VectorField) -> Expr:
    remedy = 'Write the surface in these as an expression that is zero on it, such as "z - 27" for z = 27.'
    expr = parse_expression(surface, [*field.names, *field.constant_names, "t"], remedy)
    require_input_delays([expr], (), ())
    if expr.free_symbols <= set(map(Symbol, field.constant_names)):
        raise ValueError(f"The surface {surface!r} holds no variable of {list(field.names)}, nor t. {remedy}")
    return expr


def _fastest_rate(model: Model, start: Floats, inputs: Any) -> float:
    # A slope may be infinite at the start, as that of a root is at zero.
    slopes = np.nan_to_num(model.jacobian(0.0, start, inputs), posinf=0.0, neginf=0.0)
    rate = float(abs(np.linalg.eigvals(slopes)).max())
    return rate or 1.0


def _not_crossing(found: int, count: int) -> str:
    return (
        f"the path has crossed the surface {found} of {count} times, and has stopped crossing it. It may have settled "
        "or escaped, or its equations may be very stiff. Check the surface and the direction against simulate."
    )
