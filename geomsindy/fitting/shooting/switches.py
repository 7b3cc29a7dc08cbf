"""Derivatives by a constant that says where a term jumps, as in ``Heaviside(t - t0)``.

The field's own derivative by it is zero almost everywhere, so that of the flow is taken as a difference.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from sympy import Heaviside, sign

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.shooting.flow_map import Follow, Followed, Tangents
from geomsindy.fitting.shooting.record import Record, Segments
from geomsindy.symbolic.interpreter import Interpreter


@lru_cache(maxsize=32)
def switches_of(family: ModelFamily) -> list[tuple[int, Interpreter]]:
    """For each jump and each constant in it: the constant's place, and the jump's argument with its slope by that."""
    graph, first = family.graph, len(family.graph.symbols) - len(family.constant_names)
    jumps = {jump.args[0] for candidate in family.candidates for jump in candidate.term.atoms(Heaviside, sign)}
    return [
        (symbol - first, Interpreter(graph, [node, slope]))
        for node in map(graph.node, sorted(jumps, key=str))
        for symbol, slope in graph.gradient(node).items()
        if symbol >= first
    ]


def switch_nudges(family: ModelFamily, record: Record, arguments: Floats, varying: Indices) -> dict[int, float]:
    """For those of the `varying` constants that move a jump in the record, the change that moves it by half a step."""
    changes: dict[int, list[float]] = {}
    for constant, evaluate in switches_of(family):
        if constant in varying:
            with np.errstate(all="ignore"):
                _, side, slope = np.broadcast_arrays(record.steps, *evaluate(list(arguments)))
                by_step = np.abs(np.diff(side) / slope[1:])
            crossed = (np.diff(np.sign(side)) != 0) & (np.diff(record.runs) == 0) & np.isfinite(by_step)
            changes.setdefault(constant, []).extend(by_step[crossed])
    return {constant: float(np.median(own)) / 2 for constant, own in changes.items() if own}


def with_differences(
    follower: Callable[[Floats, Tangents], Follow], table: Floats, tangents: Tangents, nudges: dict[int, float]
) -> Follow:
    """``follower(table, tangents)``, with central differences over `nudges` as the derivatives by those constants."""
    exact, none = follower(table, tangents), np.empty(0, dtype=np.intp)
    plain, units = tangents._replace(nfree=0, constants=none, members=none), np.eye(table.shape[1])
    pairs = {
        constant: [follower(table + side * nudge * units[constant], plain) for side in (-1, 1)]
        for constant, nudge in nudges.items()
    }

    def follow(segments: Segments, starts: Floats, linked: Mask, states: Floats) -> Followed:
        followed = exact(segments, starts, linked, states)
        for constant, pair in pairs.items():
            low, high = (each(segments, starts, linked, np.empty_like(states)) for each in pair)
            column, width = 1 + tangents.nfree + tangents.constants.searchsorted(constant), 2 * nudges[constant]
            # The first column of the tangents is the residual, which falls as the model rises.
            followed.tangents[:, :, column] = (low.tangents[:, :, 0] - high.tangents[:, :, 0]) / width
            followed.ends[:, :, column] = (high.ends[:, :, 0] - low.ends[:, :, 0]) / width
        return followed

    return follow
