"""Which equations share one matrix of features, and which must be solved together."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from geomsindy.fitting.library import Entries, Library
from geomsindy.regression.arrays import Floats, Indices
from geomsindy.symbolic.jit import compile_evaluator

# A pass over the data costs about as much as a matrix of this many columns, whatever its width.
_PASS_WIDTH = 40
# The factor of this many columns takes 1 GB with its working copies, and selecting on it takes minutes.
MOST_COUPLED = 5000


class Block:
    """Equations that are reduced together. The columns of their matrix are the features `nodes`, then the rates."""

    def __init__(self, library: Library, equations: list[int], nodes: set[int]) -> None:
        require_solvable(len(nodes))
        self.equations, self.nodes = np.array(equations), np.array(sorted(nodes), dtype=np.intp)
        self.width = len(nodes) + len(equations)
        self.features = compile_evaluator(library.graph, self.nodes.tolist())


class Equation(NamedTuple):
    """Where an equation lies in its block. The nodes of `free` and `fixed` are columns there.

    Equations of one `kind` have the same free columns.
    """

    block: int
    target: int
    free: Entries
    fixed: Entries
    kind: int


class Group(NamedTuple):
    """Equations that share coefficients, and those coefficients."""

    equations: Indices
    members: Indices


class Layout(NamedTuple):
    blocks: list[Block]
    equations: list[Equation]
    groups: list[Group]


def require_solvable(count: int) -> None:
    """Refuse a problem with too many unknowns."""
    if count > MOST_COUPLED:
        raise ValueError(
            f"This fit would solve for {count:,} coefficients together, over the limit of {MOST_COUPLED:,}. "
            "Lower the order of the basis, or give each equation its own terms."
        )


@lru_cache(maxsize=32)
def layout_of(library: Library) -> Layout:
    """The blocks and groups of a library."""
    by_row = [library.entries.take(library.entries.row == row) for row in range(library.dimension)]
    groups = _groups(library)
    blocks = [Block(library, rows, nodes) for rows, nodes in _merge([set(own.node.tolist()) for own in by_row])]
    kinds: dict[tuple[int, bytes, bytes], int] = {}
    equations = []
    for number, block in enumerate(blocks):
        for target, row in enumerate(block.equations, len(block.nodes)):
            own = by_row[row]._replace(node=np.searchsorted(block.nodes, by_row[row].node))
            free, fixed = own.take(own.coefficient < library.size), own.take(own.coefficient >= library.size)
            kind = kinds.setdefault((number, free.node.tobytes(), free.scale.tobytes()), len(kinds))
            equations.append(Equation(number, target, free, fixed, kind))
    return Layout(blocks, equations, groups)


def _merge(features: list[set[int]]) -> list[tuple[list[int], set[int]]]:
    """Join consecutive equations for as long as one wider pass is cheaper than two."""
    merged = [([0], features[0])]
    for row, own in enumerate(features[1:], 1):
        rows, nodes = merged[-1]
        if len(nodes | own) ** 2 <= len(nodes) ** 2 + len(own) ** 2 + _PASS_WIDTH**2:
            merged[-1] = ([*rows, row], nodes | own)
        else:
            merged.append(([row], own))
    return merged


def _groups(library: Library) -> list[Group]:
    rows, coefficients, _, _ = library.entries.take(library.entries.coefficient < library.size)
    # Spread the lowest equation number through shared coefficients until nothing changes.
    labels, owners = np.arange(library.dimension), np.full(library.size, library.dimension)
    while True:
        np.minimum.at(owners, coefficients, labels[rows])
        if (labels[rows] == owners[coefficients]).all():
            break
        np.minimum.at(labels, rows, owners[coefficients])
    groups = [Group(np.flatnonzero(labels == label), np.flatnonzero(owners == label)) for label in np.unique(labels)]
    require_solvable(max(len(group.members) for group in groups))
    return groups


def field_values(library: Library, coefficients: Floats, arguments: Floats) -> Floats:
    """The (d, n) field with the given free coefficients, at the (d + drives, n) `arguments`."""
    layout, values = layout_of(library), library.with_fixed(coefficients)
    parts = []
    for block in layout.blocks:
        weights = np.zeros((len(block.equations), len(block.nodes)))
        for own, row in zip(weights, block.equations, strict=True):
            for entries in (layout.equations[row].free, layout.equations[row].fixed):
                np.add.at(own, entries.node, values[entries.coefficient] * entries.scale)
        parts.append(weights @ block.features(arguments))
    return np.vstack(parts)
