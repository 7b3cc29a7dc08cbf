"""Which equations share one matrix of features, and which must be solved together."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.family import Entries, ModelFamily
from geomsindy.jit import compile_evaluator
from geomsindy.structures.base import require_solvable

# A pass over the data costs about as much as a matrix of this many columns, whatever its width.
_PASS_WIDTH = 40


class EquationBlock:
    """Equations that are reduced together. The columns of their matrix are the features `nodes`, then the rates."""

    def __init__(self, family: ModelFamily, equations: list[int], nodes: set[int]) -> None:
        require_solvable(len(nodes))
        self.equations, self.nodes = np.array(equations), np.array(sorted(nodes), dtype=np.intp)
        self.width = len(nodes) + len(equations)
        self.features = compile_evaluator(family.graph, self.nodes.tolist())
        own = family.entries.take(np.isin(family.entries.row, equations))
        self.entries = own._replace(node=np.searchsorted(self.nodes, own.node))
        self._places = (own.row - equations[0]) * len(nodes) + self.entries.node

    def weights(self, values: Floats) -> Floats:
        """The (equations, features) matrix that gives the field, for the coefficients `values` of all candidates."""
        shape, factors = (len(self.equations), len(self.nodes)), values[self.entries.coefficient] * self.entries.scale
        return np.bincount(self._places, factors, shape[0] * shape[1]).reshape(shape).astype(float, copy=False)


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
    """Equations that share coefficients or bounds, and those coefficients: `distinct` if no two share a feature."""

    equations: Indices
    members: Indices
    distinct: bool


class Layout(NamedTuple):
    """The `blocks` that are reduced and the `groups` that are solved, and the place of each equation in them."""

    blocks: list[EquationBlock]
    equations: list[Equation]
    groups: list[Group]
    group_of_equation: Indices
    group_of_coefficient: Indices

    def largest(self, values: Floats, group_of_value: Indices) -> Floats:
        """For each free coefficient, the largest of the non-negative `values` in its group."""
        np.maximum.at(by_group := np.zeros(len(self.groups)), group_of_value, values)
        return by_group[self.group_of_coefficient]


@lru_cache(maxsize=32)
def layout_of(family: ModelFamily) -> Layout:
    """The blocks and groups of a library."""
    features = [set(family.entries.node[family.entries.row == row].tolist()) for row in range(family.dimension)]
    labels, owners = _couplings(family)
    free = family.entries.take(family.entries.coefficient < family.size)
    places, uses = np.unique([free.row, free.node], axis=1, return_counts=True)
    repeated = set(labels[places[0, uses > 1]].tolist())
    groups = [
        Group(np.flatnonzero(labels == i), np.flatnonzero(owners == i), i not in repeated)
        for i in range(labels.max() + 1)
    ]
    require_solvable(max(len(group.members) for group in groups))
    blocks = [EquationBlock(family, rows, nodes) for rows, nodes in _merge(features)]
    kinds: dict[tuple[int, bytes, bytes], int] = {}
    equations = []
    for number, block in enumerate(blocks):
        for target, row in enumerate(block.equations, len(block.nodes)):
            own = block.entries.take(block.entries.row == row)
            free, fixed = own.take(own.coefficient < family.size), own.take(own.coefficient >= family.size)
            kind = kinds.setdefault((number, free.node.tobytes(), free.scale.tobytes()), len(kinds))
            equations.append(Equation(number, target, free, fixed, kind))
    return Layout(blocks, equations, groups, labels, owners)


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


def _couplings(family: ModelFamily) -> tuple[Indices, Indices]:
    """The number of each equation's group, and of each free coefficient's."""
    rows, coefficients, _, _ = family.entries.take(family.entries.coefficient < family.size)
    if family.bounds:
        # A sum ties each of its coefficients to the equation of its first.
        sums, tied = np.nonzero(family.bounds.matrix)
        equation = np.zeros(family.size, dtype=np.intp)
        equation[coefficients] = rows
        rows, coefficients = np.append(rows, equation[tied[sums.searchsorted(sums)]]), np.append(coefficients, tied)
    # Spread the lowest equation number through shared coefficients until nothing changes.
    labels, owners = np.arange(family.dimension), np.full(family.size, family.dimension)
    while True:
        np.minimum.at(owners, coefficients, labels[rows])
        if (labels[rows] == owners[coefficients]).all():
            break
        np.minimum.at(labels, rows, owners[coefficients])
    used = np.unique(labels)
    return np.searchsorted(used, labels), np.searchsorted(used, owners)


def field_values(family: ModelFamily, coefficients: Floats, arguments: Floats | list[Floats]) -> Floats:
    """The (d, n) field with the given free coefficients, at (d + drives, n) `arguments` or each block's features."""
    values, blocks = family.with_fixed(coefficients), layout_of(family).blocks
    features = arguments if isinstance(arguments, list) else (block.features(arguments) for block in blocks)
    return np.concatenate([block.weights(values) @ own for block, own in zip(blocks, features, strict=True)])
