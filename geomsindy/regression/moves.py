"""How the misfit changes when columns enter or leave a support, for all such moves at once."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.regression.problem import Regression

# The squared distance of a unit column from the support's span, below which it is only rounding.
_DEPENDENT = 1e-13
# Only closely related columns can be replaced by a single one, so a large support tries its closest pairs.
_MOST_PAIRS = 200


class Move(NamedTuple):
    """A support, and by how much its misfit plus cost exceeds that of the support it was reached from."""

    change: float
    support: Mask


class Neighbourhood:
    """The supports next to `support`, whose columns must be independent. `costs` is the price of each column."""

    def __init__(self, regression: Regression, support: Mask, costs: Floats) -> None:
        self.support, self._costs = support, costs
        self._members, basis, directions, along, self._remainder = regression.design.span(support)
        prices, explained = costs[self._members], regression.target.dot(basis)
        residual = regression.target - basis.dot(explained)
        # On exact data the first projection's rounding is as large as the residual.
        residual -= basis.dot(residual.dot(basis))
        self.misfit = float(residual.dot(residual))
        self.criterion = self.misfit + sum(prices.tolist())
        self._overlap = residual.dot(regression.matrix)
        self._entry_costs = np.where(regression.design.nonzero & ~support, costs, np.inf)
        # The direction that each member alone adds to the span, and the target and all columns along it.
        self._freed = directions, directions.dot(explained), along
        self._exit_changes = self._freed[1] ** 2 - prices

    def entry_changes(self) -> Floats:
        """The change from bringing in each column, beside the members or in place of one; inf for a member."""
        added = self._changes_on_entry(self._overlap, self._remainder)
        return np.minimum(added, self._swap_changes.min(axis=0)) if len(self._members) else added

    def add(self) -> Move:
        """The best support with one more column."""
        changes = self._changes_on_entry(self._overlap, self._remainder)
        added = int(changes.argmin())
        return self._move(changes[added], added)

    def drop(self) -> Move:
        """The best support with one column fewer."""
        if not len(self._members):
            return Move(np.inf, self.support)
        changes = self._exit_changes
        dropped = int(changes.argmin())
        return self._move(changes[dropped], None, dropped)

    def drops(self, below: float) -> list[Move]:
        """Each support with one column fewer whose change is under `below`."""
        changes = self._exit_changes
        return [self._move(changes[dropped], None, dropped) for dropped in np.flatnonzero(changes < below).tolist()]

    def several(self, most: int) -> Iterator[Mask]:
        """The supports without the weakest members and with the best other columns, if several each pay on their own.

        At `most` so many change. Those that enter may depend on each other.
        """
        entries = self._changes_on_entry(self._overlap, self._remainder)
        for columns, changes in ((self._members, self._exit_changes), (np.arange(len(entries)), entries)):
            if (count := min(most, int((changes < 0).sum()))) > 1:
                support = self.support.copy()
                support[columns[changes.argsort()[:count]]] ^= True
                yield support

    def swap(self) -> Move:
        """The best support with one column replaced."""
        if not len(self._members):
            return Move(np.inf, self.support)
        changes = self._swap_changes
        dropped, added = divmod(int(changes.argmin()), changes.shape[1])
        return self._move(changes[dropped, added], added, dropped)

    def merge(self) -> Move:
        """The best support with two columns replaced by one."""
        if len(self._members) < 2:
            return Move(np.inf, self.support)
        directions, target, columns = self._freed
        cosines = np.triu(directions @ directions.T, 1)
        first, second = np.nonzero(cosines)
        if not len(first):
            return Move(np.inf, self.support)
        if len(first) > _MOST_PAIRS:
            closest = np.argpartition(-np.abs(cosines[first, second]), _MOST_PAIRS)[:_MOST_PAIRS]
            first, second = first[closest], second[closest]
        cosine = cosines[first, second]
        sine = np.sqrt(np.maximum(1 - cosine**2, _DEPENDENT))
        lost = (target[second] - cosine * target[first]) / sine
        freed = (columns[second] - cosine[:, None] * columns[first]) / sine[:, None]
        overlap, remainder = self._after_exit
        changes = self._changes_on_entry(overlap[first] + freed * lost[:, None], remainder[first] + freed**2)
        changes += (self._exit_changes[first] + lost**2 - self._costs[self._members[second]])[:, None]
        pair, added = divmod(int(changes.argmin()), changes.shape[1])
        return self._move(changes[pair, added], added, first[pair], second[pair])

    def is_decisive(self, margin: float) -> bool:
        """Whether losing any member, even for another column, costs more than `margin`."""
        return not len(self._members) or min(min(self._exit_changes.tolist()), self._swap_changes.min()) > margin

    @cached_property
    def _after_exit(self) -> tuple[Floats, Floats]:
        _, target, columns = self._freed
        return self._overlap + columns * target[:, None], self._remainder + columns**2

    @cached_property
    def _swap_changes(self) -> Floats:
        return self._exit_changes[:, None] + self._changes_on_entry(*self._after_exit)

    def _changes_on_entry(self, overlap: Floats, remainder: Floats) -> Floats:
        changes = self._entry_costs - overlap**2 / np.maximum(remainder, _DEPENDENT)
        changes[remainder <= _DEPENDENT] = np.inf
        return changes

    def _move(self, change: float, added: int | None, *dropped: int) -> Move:
        support = self.support.copy()
        for member in dropped:
            support[self._members[member]] = False
        if added is not None:
            support[added] = True
        return Move(float(change), support)
