"""The moves between supports when bounds tie columns together, so that they enter and leave in sets."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.regression.elimination import solutions, sparse_directions
from geomsindy.regression.moves import Move, Neighbourhood
from geomsindy.regression.problem import Regression

# A column that a tie fixes is no further unknown. Its price only lets the shorter of two like models win.
_TIED_COST = 1.0


class Untied(NamedTuple):
    """A plain `regression` with a column for each sparse direction that the equalities allow.

    `start` holds the directions within a support. `uses` has the original columns of each, and `needed` are those
    that the equalities keep from zero.
    """

    regression: Regression
    costs: Floats
    start: Mask
    uses: Mask
    needed: Mask

    @classmethod
    def of(cls, regression: Regression, costs: Floats, support: Mask, binding: Floats) -> "Untied":
        """The problem in which each sum has its `binding` value, unless that is NaN. `support` must allow that."""
        assert regression.bounds is not None
        rows, scale = ~np.isnan(binding), regression.scale
        weights = regression.bounds.matrix[rows]
        inside = solutions(weights[:, support], binding[rows], scale[support])
        assert inside is not None
        particular, own = np.zeros(regression.size), np.zeros((regression.size, len(inside.free)))
        particular[support], own[support] = inside.particular, inside.directions
        directions = np.hstack([own, sparse_directions(weights)])
        distinct = np.sort(np.unique(np.packbits(directions != 0, axis=0), axis=1, return_index=True)[1])
        directions = directions[:, distinct] * scale[:, None]
        uses, target = directions != 0, regression.target - regression.matrix @ (scale * particular)
        prices = (uses * costs[:, None]).max(axis=0) + _TIED_COST * (uses.sum(axis=0) - 1)
        plain = Regression.of(regression.matrix @ directions, target)
        return cls(plain, prices, distinct < own.shape[1], uses, particular != 0)

    def columns(self, directions: Mask) -> Mask:
        """The original columns in a support of the directions."""
        return self.needed | self.uses[:, directions].any(axis=1)


class TiedNeighbourhood:
    """`Neighbourhood` for a regression with bounds. Moves are proposed among the directions, and then solved exactly.

    Its `support` is the given one, with what the bounds require and without what they keep at zero.
    """

    def __init__(self, regression: Regression, support: Mask, costs: Floats) -> None:
        self._regression, self._costs, self._bounds = regression, costs, regression.bounds
        assert self._bounds is not None
        coefficients, _, self.binding = regression.solve_within_bounds(support)
        self.support, self.misfit = coefficients != 0, regression.residual_length(coefficients) ** 2
        rows, prices = ~np.isnan(self._bounds.equalities), costs[self.support]
        ties = solutions(self._bounds.matrix[rows][:, self.support], np.zeros(rows.sum()), np.ones(len(prices)))
        assert ties is not None
        self.criterion = self.misfit + float(prices[ties.free].sum()) + _TIED_COST * (len(prices) - len(ties.free))

    def add(self) -> Move:
        """The best support with one more direction."""
        return self._move(self._plain.add()) if self._untied.regression.size else self._nowhere

    def drop(self) -> Move:
        """The best support with a direction fewer, or without a column of a sum that cannot be zero."""
        assert self._bounds is not None
        required = self._bounds.matrix[
            (self._bounds.low > 0) | (self._bounds.high < 0) | (np.nan_to_num(self.binding) != 0)
        ]
        columns = np.flatnonzero(self.support & required.any(axis=0))
        moves = [self._reach(self.support & (np.arange(len(self.support)) != column)) for column in columns]
        return min([self._move(self._plain.drop()), *moves], key=lambda move: move.change)

    def swap(self) -> Move:
        """The best support with one direction replaced."""
        return self._move(self._plain.swap())

    def merge(self) -> Move:
        """The best support with two directions replaced by one."""
        return self._move(self._plain.merge())

    @cached_property
    def _untied(self) -> Untied:
        return Untied.of(self._regression, self._costs, self.support, self.binding)

    @cached_property
    def _plain(self) -> Neighbourhood:
        untied, start = self._untied, np.zeros_like(self._untied.start)
        start[untied.regression.design.independent(np.flatnonzero(untied.start))] = True
        return Neighbourhood(untied.regression, start, untied.costs)

    @property
    def _nowhere(self) -> Move:
        return Move(np.inf, self.support)

    def _move(self, proposed: Move) -> Move:
        return self._reach(self._untied.columns(proposed.support)) if np.isfinite(proposed.change) else self._nowhere

    def _reach(self, support: Mask) -> Move:
        there = TiedNeighbourhood(self._regression, support, self._costs)
        return (
            self._nowhere
            if (there.support == self.support).all()
            else Move(there.criterion - self.criterion, there.support)
        )
