"""Newton's method on many states at once, in units of the widths of a box."""

from collections.abc import Callable
from functools import cache

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.integrators.blocks import EPSILON, TINY
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.fixed.elimination import Elimination
from geomsindy.jit import FLOATS, INT, INTS, CompiledKernel, Kernel, compile_evaluator

# Enough for the slow approach to a triple root. No step is longer than this share of the box.
_ITERATIONS, _LONGEST_STEP = 120, 0.25
# As a share of the box: points closer than this are one.
_RESOLUTION = 1e-12
_ROUNDOFF = 16 * EPSILON
# A Jacobian with rows of size 1 counts as singular below this pivot or singular value.
_SINGULAR = 1e-9


class Box:
    """A field between the corners `low` and `high`, at constant `inputs`. A Jacobian is held as its entries."""

    def __init__(self, field: VectorField, low: Floats, high: Floats, inputs: list[float]) -> None:
        self._field, self._low, self._high, self._width, self._inputs = field, low, high, high - low, inputs
        self._evaluator, self._rows, self._columns = field.built(_evaluator)
        self._row_starts = self._rows.searchsorted(np.arange(field.dimension))

    def roots(self, states: Floats) -> Floats:
        """The roots that the (m, d) `states` lead to, each with how far off it may be, of shape (n, 2, d)."""
        found, earlier = [], states.copy()
        for _ in range(_ITERATIONS):
            rates, roundoff, entries = self._evaluate(states)
            entries, sizes = self._balanced(entries)
            steps = self._solve(entries, rates / sizes)
            # The second part is what a move far below the resolution does to the rates.
            slack = roundoff + 1e-3 * _RESOLUTION * sizes * np.add.reduceat(abs(entries), self._row_starts, axis=1)
            lost = ~np.isfinite(rates).all(axis=1, keepdims=True)
            done = (abs(rates) <= slack).all(axis=1) & ~lost.ravel()
            found.append(self._polished(states[done], steps[done], entries[done], slack[done] / sizes[done]))
            steps *= np.minimum(1.0, _LONGEST_STEP / abs(steps).max(axis=1, keepdims=True))
            # A state that has left the domain of the equations goes half the way back.
            moved = np.where(lost, (earlier + states) / 2, np.clip(states - steps * self._width, self._low, self._high))
            active = ~done & (moved != states).any(axis=1)
            states, earlier = moved[active], np.where(lost, earlier, states)[active]
            if not len(states):
                break
        return np.vstack(found)

    def jacobians(self, states: Floats) -> Floats:
        """The matrices ∂f/∂x at the (n, d) `states`."""
        return self._dense(self._evaluate(states)[2])

    def is_singular(self, states: Floats) -> Mask:
        """Whether the Jacobian at each of the (n, d) `states` is singular."""
        matrices = self._dense(self._balanced(self._evaluate(states)[2])[0])
        return np.linalg.svd(matrices, compute_uv=False)[:, -1] <= _SINGULAR

    def _evaluate(self, states: Floats) -> tuple[Floats, Floats, Floats]:
        """The rates, their round-off, and the entries of the Jacobians."""
        count, dimension = states.shape
        arguments = np.vstack((states.T, np.outer([*self._inputs, 0.0], np.ones(count))))
        values = np.ascontiguousarray(self._evaluator(arguments, None, self._field.deferred).T)
        rates, magnitudes, entries = np.split(values, [dimension, 2 * dimension], axis=1)
        return rates, _ROUNDOFF * _finite(magnitudes), entries

    def _balanced(self, entries: Floats) -> tuple[Floats, Floats]:
        """The Jacobians with rows of size 1, and the sizes that they had."""
        entries = _finite(entries * self._width[self._columns])
        sizes = np.maximum(np.maximum.reduceat(abs(entries), self._row_starts, axis=1), TINY)
        return entries / sizes[:, self._rows], sizes

    def _solve(self, entries: Floats, rates: Floats) -> Floats:
        """Newton's steps, and where a Jacobian is singular the shortest steps that do best."""
        (count, dimension), entries = rates.shape, np.ascontiguousarray(entries)
        steps, pivots, memory = rates.copy(), np.empty(count), np.empty(Elimination.memory_size(dimension, 1))
        _solver()(count, dimension, len(self._rows), self._rows, self._columns, entries, steps, pivots, memory)
        singular = ~(pivots > _SINGULAR)
        steps[singular] = np.einsum("nij,nj->ni", np.linalg.pinv(self._dense(entries[singular])), rates[singular])
        return np.nan_to_num(steps)

    def _polished(self, states: Floats, steps: Floats, entries: Floats, slack: Floats) -> Floats:
        """Roots after any last tiny step, each with how far the `slack` in its rates could move it."""
        blur = 4 * np.einsum("nij,nj->ni", abs(np.linalg.pinv(self._dense(entries))), slack) + _RESOLUTION
        last = np.where((abs(steps) < _RESOLUTION).all(axis=1, keepdims=True), steps, 0.0)
        polished = np.clip(states - last * self._width, self._low, self._high)
        return np.stack((polished, np.minimum(blur, 1e-4) * self._width), axis=1)

    def _dense(self, entries: Floats) -> Floats:
        matrices = np.zeros((len(entries), len(self._width), len(self._width)))
        matrices[:, self._rows, self._columns] = entries
        return matrices


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)


def _evaluator(field: VectorField) -> tuple[Callable[..., Floats], Indices, Indices]:
    """The rates, their magnitudes and the Jacobian's entries; and the row and column of each. No row is empty."""
    graph = field.graph
    slopes = {(i, i): graph.zero for i in range(field.dimension)} | field.slopes()
    positions = sorted(slopes)
    nodes = [*field.nodes, *graph.magnitudes(field.nodes), *map(slopes.__getitem__, positions)]
    rows, columns = np.array(positions, dtype=np.int64).T.copy()
    return compile_evaluator(graph, nodes), rows, columns


@cache
def _solver() -> CompiledKernel:
    """Replace each row of `sides` by the solution of its system, and note that system's smallest pivot.

    On a sparse Jacobian this is faster than LAPACK, and a singular one does not stop the rest.
    """
    kernel = Kernel(INT, INT, INT, INTS, INTS, FLOATS, FLOATS, FLOATS, FLOATS)
    count, size, nonzero, rows, columns, entries, sides, pivots, memory = kernel.arguments
    system = Elimination(kernel, memory, size)
    with kernel.loop(0, count) as member:
        system.reset_to_identity()
        with kernel.loop(0, nonzero) as k:
            system.row(rows[k])[columns[k]] = entries[member * nonzero + k]
        side, least = sides.at(member * size), kernel.variable(1.0)
        with kernel.loop(0, size) as i:
            system.set_right_side(i, side[i], kernel.value(1.0))
        system.solve()
        with kernel.loop(0, size) as i:
            side[i], least.value = system.solution(i), least.value.minimum(abs(system.row(i)[i]))
        pivots[member] = least.value
    return kernel.compile()
