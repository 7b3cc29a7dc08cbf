"""Choose columns without a threshold: minimise the misfit, in units of the noise, plus a cost for each column."""

import math
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.regression.dense import triangular_factor, triangular_inverse
from geomsindy.regression.moves import Move, Neighbourhood
from geomsindy.regression.problem import Regression
from geomsindy.regression.ties import TiedNeighbourhood, Untied

# Supports up to this size change by one column at a time. Backward elimination drops a share of larger ones at once.
_CAREFUL_SIZE = 64
_BULK_SHARE = 0.3
# A member that is worth this many times its price, against any replacement, is not an imitation.
_DECISIVE = 3.0
# Of two terms that fit alike, the simpler wins: each operation in a term adds this much to its cost.
_COST_PER_OPERATION = 1.0
# A move that is predicted to lose less than this may gain when it is refitted.
LINEARISATION_ERROR = 3.0
# Each search with bounds may find a further term that is best with the wrong sign.
_BINDING_ROUNDS = 8


def column_costs(rows: int, operations: Floats) -> Floats:
    """The extended Bayesian information criterion's price of each column, given each term's count of operations."""
    return math.log(max(rows, 2)) + 2 * math.log(max(len(operations), 2)) + _COST_PER_OPERATION * operations


def neighbourhood(regression: Regression, support: Mask, costs: Floats) -> Neighbourhood | TiedNeighbourhood:
    """The supports next to `support` that keep the regression's bounds."""
    return (TiedNeighbourhood if regression.bounds else Neighbourhood)(regression, support, costs)


def select_support(regression: Regression, costs: Floats, start: Mask | None = None) -> Mask:
    """The best support that local search finds from `start`, by adding columns, and by backward elimination."""
    if not regression.size:
        return np.zeros(0, dtype=bool)
    if regression.bounds:
        return _search_tied(select_support, regression, costs, np.zeros(len(costs), bool) if start is None else start)
    full, visited, best = _FullFit(regression, costs), set[bytes](), None
    for support in full.starts(start):
        end = _descend(regression, costs, support, visited)
        if best is None or end.criterion < best.criterion:
            best = end
            if full.is_settled_by(best):
                break
    assert best is not None
    return best.support


class _FullFit:
    """The fit of all independent columns, cheapest first. It tells a search where to start, and when to stop."""

    def __init__(self, regression: Regression, costs: Floats) -> None:
        self._regression, self._costs = regression, costs
        self._members, basis, self._triangle, self._inverse = regression.design.basis(costs.argsort(kind="stable"))
        self._explained, self._prices = regression.target.dot(basis), costs[self._members]
        residual = regression.target - basis.dot(self._explained)
        self._misfit = float(residual.dot(residual))
        self._determined = len(self._members) == np.count_nonzero(regression.design.nonzero) < len(basis)

    def starts(self, given: Mask | None) -> Iterator[Mask]:
        """Supports to search from, the most promising first."""
        if given is not None:
            yield _independent(self._regression, self._costs, given)
        if given is None and self._determined:
            # Dear columns imitate cheap ones and mislead the first steps, so begin with as many cheap ones as pay.
            # The sum runs from the end, so that the large gains of the first columns do not round off the others.
            tails = [0.0, *(self._explained**2 - self._prices)[::-1].cumsum().tolist()]
            yield self._needed(len(self._members) - tails.index(min(tails)))
            yield self._needed(len(self._members))
        else:
            yield self._support(self._members[:0])
        yield self._support(self._members[_eliminate(np.column_stack([self._triangle, self._explained]), self._prices)])

    def is_settled_by(self, end: Neighbourhood) -> bool:
        """Another start can only matter if more is left to explain than noise, or if some member has a near rival."""
        only_noise = self._determined and end.misfit - self._misfit < noise_gain(len(self._members))
        return bool(only_noise) and end.is_decisive(_DECISIVE * max(self._prices.tolist(), default=0.0))

    def _needed(self, count: int) -> Mask:
        """What the best model of so many cheapest columns must hold: each whose exit loses more than all cost."""
        losses = _exit_losses(self._inverse[:count, :count], self._explained[:count])
        return self._support(self._members[:count][losses > sum(self._prices[:count].tolist())])

    def _support(self, columns: Indices) -> Mask:
        support = np.zeros(len(self._costs), dtype=bool)
        support[columns] = True
        return support


def noise_gain(columns: int) -> float:
    """The most that so many useless columns take off the misfit: three standard deviations above the mean of χ²."""
    return columns + 3 * (2 * columns) ** 0.5


def improve_support(regression: Regression, costs: Floats, start: Mask) -> Mask:
    """The support that local search reaches from `start`."""
    if regression.bounds:
        return _search_tied(improve_support, regression, costs, start)
    if not regression.size:
        return start
    return _descend(regression, costs, _independent(regression, costs, start), set()).support


def proposals(regression: Regression, costs: Floats, support: Mask) -> Iterator[Mask]:
    """For a problem linearised at `support`: the best support, and then nearer ones, for which that is safer."""
    best = select_support(regression, costs, support)
    if (best != support).any():
        yield best
        yield improve_support(regression, costs, support)
    if not regression.size:
        return
    here = neighbourhood(regression, support, costs)
    moves = sorted((here.add(), here.drop(), here.swap(), here.merge()), key=lambda move: move.change)
    yield from (move.support for move in moves if move.change < LINEARISATION_ERROR)


def neighbouring_supports(regression: Regression, costs: Floats, support: Mask, reach: int) -> list[Mask]:
    """The best supports found with up to `reach` columns fewer and more, smallest first."""
    found = []
    for moves in (("drop", "merge"), ("add",)) if regression.size else ():
        here = neighbourhood(regression, support, costs)
        for _ in range(reach):
            move = min((getattr(here, name)() for name in moves), key=lambda move: move.change)
            if not np.isfinite(move.change):
                break
            here = neighbourhood(regression, move.support, costs)
            while (swap := here.swap()).change < 0:
                swapped = neighbourhood(regression, swap.support, costs)
                if swapped.criterion >= here.criterion:
                    break
                here = swapped
            found.append(here.support)
    return sorted(found, key=np.count_nonzero)


def _search_tied(
    search: Callable[[Regression, Floats, Mask], Mask], regression: Regression, costs: Floats, start: Mask
) -> Mask:
    """`search` among the directions that the equalities allow, and again with the inequalities that then bind."""
    assert regression.bounds is not None
    here, binding = TiedNeighbourhood(regression, start, costs), regression.bounds.equalities
    found = [here]
    for _ in range(_BINDING_ROUNDS):
        untied = Untied.of(regression, costs, here.support, binding)
        directions = search(untied.regression, untied.costs, untied.start)
        found.append(here := TiedNeighbourhood(regression, untied.columns(directions), costs))
        # A bound that has kept a column out must go on doing so, or it would return.
        absent = ~regression.bounds.matrix[:, here.support].any(axis=1)
        before, binding = binding, np.where(absent & (binding == 0), 0.0, here.binding)
        if np.array_equal(before, binding, equal_nan=True):
            break
    best = min(found, key=lambda end: end.criterion)
    while (move := best.drop()).change < 0:
        best = TiedNeighbourhood(regression, move.support, costs)
    return best.support


def _independent(regression: Regression, costs: Floats, support: Mask) -> Mask:
    """`support` without the columns that depend on cheaper ones."""
    members, kept = support.nonzero()[0], np.zeros(len(support), dtype=bool)
    kept[regression.design.independent(members[costs[members].argsort(kind="stable")])] = True
    return kept


def _descend(regression: Regression, costs: Floats, start: Mask, visited: set[bytes]) -> Neighbourhood:
    here, before = Neighbourhood(regression, start, costs), len(visited)
    while (key := here.support.tobytes()) not in visited:
        visited.add(key)
        # A step's time grows as the cube of the support, so a long search of large ones takes ever longer strides.
        stride = min((len(visited) - before) ** 2, int(np.count_nonzero(here.support)) - _CAREFUL_SIZE) // 2
        far = (_independent(regression, costs, support) for support in (here.several(stride) if stride > 1 else ()))
        near = (move.support for move in _moves_in_turn(here, costs) if move.change < 0)
        for support in chain(far, near):
            # A predicted change is a difference of large numbers on exact data, so it is checked.
            if (there := Neighbourhood(regression, support, costs)).criterion < here.criterion:
                here = there
                break
    return here


def _moves_in_turn(here: Neighbourhood, costs: Floats) -> Iterator[Move]:
    yield from sorted((here.drop(), here.add()), key=lambda move: move.change)
    # A merge is a swap and a drop, which saves the price of a column at most.
    if (swap := here.swap()).change < costs.max():
        yield from sorted((swap, here.merge()), key=lambda move: move.change)


def _exit_losses(inverse: Floats, explained: Floats) -> Floats:
    """What each column's exit adds to the misfit, given the inverse of the columns' triangular factor."""
    return inverse.dot(explained) ** 2 / np.vecdot(inverse, inverse)


def _eliminate(factor: Floats, costs: Floats) -> Indices:
    """Drop the least useful columns of the triangular [matrix | target] for as long as that pays; return the rest."""
    members = np.arange(len(costs))
    while True:
        inverse, explained = triangular_inverse(factor[:, :-1]), factor[:, -1]
        losses = _exit_losses(inverse, explained) - costs[members]
        bulk = min(int(_BULK_SHARE * len(members)), len(members) - _CAREFUL_SIZE, int((losses < 0).sum()))
        if bulk < 2:
            break
        kept = np.sort(np.argsort(losses)[bulk:])
        members, factor = members[kept], triangular_factor(factor[:, np.append(kept, -1)])[: len(kept)]
    prices = costs[members]
    for _ in members:
        variances = np.einsum("ij,ij->i", inverse, inverse)
        losses = (inverse @ explained) ** 2 / (variances + np.finfo(float).tiny) - prices
        weakest = losses.argmin()
        if losses[weakest] >= 0:
            break
        inverse -= np.outer(inverse @ inverse[weakest], inverse[weakest] / variances[weakest])
        inverse[weakest], prices[weakest] = 0.0, -np.inf
    return members[np.isfinite(prices)]
