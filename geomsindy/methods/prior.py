"""What a user knows beside the equations: the unknown constants, what each column measures, and the starts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sympy import Expr, Symbol

from geomsindy.bases.custom import UNKNOWN_NAME
from geomsindy.checks import FrozenMap, finite_number, is_list, one_or_many
from geomsindy.data.names import checked_name
from geomsindy.fitting.constants import Unknown
from geomsindy.fitting.settings import Starts
from geomsindy.symbolic.parsing import parse_expression


def read_unknowns(unknowns: Any) -> FrozenMap:
    """A dict of `Unknown`, from one or several names, or from a dict in which a number is a guess."""
    if not isinstance(unknowns, Mapping):
        names = [] if unknowns is None else one_or_many(unknowns)
        unknowns = dict.fromkeys(names if is_list(unknowns) else sorted(names, key=str), Unknown())
    return FrozenMap(
        (checked_name(name), each if isinstance(each, Unknown) else Unknown(each)) for name, each in unknowns.items()
    )


def read_outputs(outputs: Any) -> FrozenMap:
    """The text or expression that each column measures. It is parsed once the variables are known."""
    items = _items(outputs, "outputs", '{"y": "gain*x + offset"}')
    for name, output in items:
        if not isinstance(output, str | Expr):
            raise TypeError(f"outputs[{name!r}] must be text or a SymPy expression, not {output!r:.80}.")
    return FrozenMap(items)


def read_starts(starts: Any) -> FrozenMap:
    """For each state, a known value or an `Unknown`, or a tuple with one of those for each run."""

    def read(start: Any, label: str) -> float | Unknown:
        return start if isinstance(start, Unknown) else finite_number(start, label)

    return FrozenMap(
        (name, tuple(read(each, label) for each in start) if is_list(start) else read(start, label))
        for name, start in _items(starts, "starts", '{"S": 762}')
        for label in [f"starts[{name!r}]"]
    )


def starts_by_run(starts: Mapping[str, Any], names: Sequence[str], runs: int) -> Starts:
    """The starts of each run."""
    table = np.empty((4, runs, len(names)))
    table.T[:] = np.nan, np.nan, -np.inf, np.inf
    for name, given in starts.items():
        if name not in names:
            raise ValueError(f"starts names {name!r}, but the states are {list(names)}. Use one of them.")
        if isinstance(given, tuple) and len(given) != runs:
            raise ValueError(
                f"starts[{name!r}] has {len(given)} values, but the data has {runs} run{'s' * (runs > 1)}. "
                "Give one value for all runs, or one for each."
            )
        for run, start in enumerate(given if isinstance(given, tuple) else [given] * runs):
            if isinstance(start, Unknown):
                table[1:, run, names.index(name)] = np.nan if start.guess is None else start.guess, *start.bounds
            else:
                table[:2, run, names.index(name)] = start
    return Starts(*table)


def parse_outputs(
    columns: Sequence[str], outputs: Mapping[str, Any], states: Sequence[str], others: Sequence[str]
) -> tuple[tuple[str, Expr], ...]:
    """What each of the data's `columns` measures, in the names of the `states` and the `others`."""
    if absent := [name for name in outputs if name not in columns]:
        raise ValueError(f"outputs names {absent[0]!r}, but the data's columns are {list(columns)}. Use one of them.")
    if stray := [name for name in columns if name not in outputs and name not in states]:
        raise ValueError(
            f"The data has the column {stray[0]!r}, but the states are {list(states)}. Give the data those names, "
            f"leave the column out, or say what it measures, as in outputs={{{stray[0]!r}: {states[0]!r}}}."
        )
    names = [*states, *others]
    return tuple(
        (name, parse_expression(outputs[name], names, UNKNOWN_NAME) if name in outputs else Symbol(name))
        for name in columns
    )


def _items(given: Any, label: str, example: str) -> list[tuple[str, Any]]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{label} must be a dict, such as {example}, not {given!r:.80}.")
    return [(checked_name(name), value) for name, value in (given or {}).items()]
