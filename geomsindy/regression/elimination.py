"""The solutions of linear equations, with exact zeros and whatever the units of the unknowns."""

from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices

# A difference this small a share of its parts is only their rounding.
ROUNDING = 1e-11
# All pairs of 16 tied unknowns. Larger sets of ties can have exponentially many sparse solutions.
_MOST_DIRECTIONS = 120


class Solutions(NamedTuple):
    """``particular + directions @ values``, in which the unknowns `free` have those values."""

    particular: Floats
    directions: Floats
    free: Indices


def difference(one: Floats, other: Floats) -> Floats:
    """``one − other``, and 0 where they cancel."""
    result = one - other
    return np.where(abs(result) > ROUNDING * np.minimum(abs(one), abs(other)), result, 0.0)


def product(one: Floats, other: Floats) -> Floats:
    """``one @ other``, and 0 where its terms cancel."""
    result = one @ other
    return np.where(abs(result) > ROUNDING * (abs(one) @ abs(other)), result, 0.0)


def solutions(matrix: Floats, sides: Floats, scale: Floats) -> Solutions | None:
    """Of ``matrix @ x = sides``, or None. Each row fixes the unknown that matters least, by its `scale` in a fit."""
    table, pivots = np.column_stack([matrix, sides]), {}
    for row in np.flatnonzero(table.any(axis=1)):
        if not table[row, :-1].any():
            if table[row, -1]:
                return None
            continue
        pivots[row] = pivot = int((abs(table[row, :-1]) / scale).argmax())
        table[row] /= table[row, pivot]
        others = np.flatnonzero(table[:, pivot])
        others = others[others != row]
        table[others] = difference(table[others], np.outer(table[others, pivot], table[row]))
    rows, bound = list(pivots), list(pivots.values())
    free = np.delete(np.arange(len(scale)), bound)
    particular, directions = np.zeros(len(scale)), np.zeros((len(scale), len(free)))
    directions[free, np.arange(len(free))] = 1.0
    particular[bound], directions[bound] = table[rows, -1], -table[rows][:, free]
    return Solutions(particular, directions, free)


def sparse_directions(matrix: Floats) -> Floats:
    """Columns that span the solutions of ``matrix @ x = 0``: those with the fewest nonzeros, as far as found."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    pattern = csr_array(matrix != 0)
    count, labels = connected_components(pattern.T @ pattern, directed=False)
    found = [np.zeros((matrix.shape[1], 0))]
    for label in range(count):
        part = matrix[:, own := labels == label]
        part = part[part.any(axis=1)]
        directions = _connected_directions(part.tobytes(), part.shape)
        found.append(np.zeros((len(own), directions.shape[1])))
        found[-1][own] = directions
    return np.hstack(found)


@lru_cache(maxsize=256)
def _connected_directions(entries: bytes, shape: tuple[int, int]) -> Floats:
    """Two solutions that share an unknown combine into one without it."""
    basis = solutions(np.frombuffer(entries).reshape(shape), np.zeros(shape[0]), np.ones(shape[1]))
    assert basis is not None
    found = {frozenset(np.flatnonzero(each).tolist()): each for each in basis.directions.T}
    most, done = len(found) + _MOST_DIRECTIONS, set[frozenset[int]]()
    while len(done) < len(found) < most:
        new = {}
        for one, other in combinations(found, 2):
            for shared in one & other if not done >= {one, other} else ():
                direction = difference(found[one] / found[one][shared], found[other] / found[other][shared])
                new[frozenset(np.flatnonzero(direction).tolist())] = direction
        done = set(found)
        for support in sorted(new, key=len):
            if support and len(found) < most and not any(known <= support for known in found):
                found[support] = new[support]
    return np.array(list(found.values())).reshape(-1, shape[1]).T
