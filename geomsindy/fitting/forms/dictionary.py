"""Every term at every start of its constants."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.forms.projection import Problem
from geomsindy.fitting.forms.terms import TermGroup

# When two terms are added at once, the first is one of so many of the cheapest.
_LEADING = 40


class Dictionary:
    """The `units`: a column of length 1 for each plain term of `problem`, and each member of `groups` at each start.

    Each member of each group is one of the `choices`, whose starts lie between two of the `bounds`.
    """

    def __init__(self, problem: Problem, groups: Sequence[TermGroup]) -> None:
        self.problem, self.groups = problem, [group for group in groups if group.fields and group.known is None]
        blocks = [problem.columns, *(group.grid_columns(problem.rows) for group in self.groups)]
        self.units = unit_rows(np.concatenate([block.reshape(-1, len(problem.rows.target)) for block in blocks]))
        self.choices = [(group, member) for group in self.groups for member in range(len(group.fields))]
        sizes = [len(group.starts) for group, _ in self.choices]
        self.bounds = np.cumsum([len(problem.prices), *sizes])
        self.choice_prices = np.array([group.price + group.prices[member] for group, member in self.choices])
        self.cheapest = min(problem.prices.min(initial=math.inf), self.choice_prices.min(initial=math.inf))

    @cached_property
    def leading(self) -> tuple[Indices, Floats]:
        """The cheapest plain terms, and their products with all the `units`."""
        terms = np.argsort(self.problem.prices, kind="stable")[:_LEADING]
        return terms, self.units[terms] @ self.units.T


def unit_rows(matrix: Floats) -> Floats:
    """`matrix`, changed in place to rows of length 1, or 0 where they are not finite."""
    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    usable = np.isfinite(lengths) & (lengths > 0)
    matrix[~usable] = 0.0
    matrix /= np.where(usable, lengths, 1.0)[:, None]
    return matrix
