"""Reduce snapshots, wherever they live, to one small factor for each block of equations."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from geomsindy.arrays import Floats, Indices, is_lazy
from geomsindy.fitting.equation_error.layout import EquationBlock, layout_of
from geomsindy.fitting.family import ModelFamily
from geomsindy.regression.factor import ReadRows, merge_factors, reduce_roughly, reduce_rows
from geomsindy.threads import serial_blas

Reduced = TypeVar("Reduced")

_SEARCH_ROWS = 4096
_MERGE_FAN_IN = 8


class Snapshots(NamedTuple):
    """States `x` and `rates`, both (d, n), and the (n,) samples of a library's drives. `first` numbers the first."""

    x: Any
    rates: Any
    drives: Sequence[Any] = ()
    first: int = 0

    @property
    def size(self) -> int:
        return int(self.x.shape[1])

    def arguments(self, rows: slice | Indices) -> Floats:
        """The state and the drives at some samples, stacked."""
        return np.vstack([self.x[:, rows], *(drive[rows] for drive in self.drives)]) if self.drives else self.x[:, rows]

    def is_lazy(self) -> bool:
        return any(map(is_lazy, (self.x, self.rates, *self.drives)))

    def take(self, rows: slice | Indices) -> "Snapshots":
        """Some of the samples, in memory."""
        parts = [array[..., rows] for array in (self.x, self.rates, *self.drives)]
        if self.is_lazy():
            import dask

            parts = dask.compute(*parts)
        return Snapshots(np.ascontiguousarray(parts[0], float), np.ascontiguousarray(parts[1], float), parts[2:])


def reduce_snapshots(family: ModelFamily, snapshots: Snapshots) -> list[Floats]:
    """The factor of [features | rates] for each block of the library."""
    if snapshots.is_lazy():
        return _reduce_where_they_live(family, snapshots)
    return [_reduce_block(reduce_rows, family, block, snapshots) for block in layout_of(family).blocks]


def reduce_snapshots_roughly(family: ModelFamily, snapshots: Snapshots) -> tuple[list[Floats], bool]:
    """The same by `reduce_roughly`, and whether some factor is rough. The snapshots must not be lazy."""
    parts = [_reduce_block(reduce_roughly, family, block, snapshots) for block in layout_of(family).blocks]
    return [part.factor for part in parts], any(part.rough for part in parts)


def require_finite_features(family: ModelFamily, snapshots: Snapshots) -> None:
    """Raise an error that names the term and the sample where one is singular or overflows."""
    for start in range(0, snapshots.size, _SEARCH_ROWS):
        arguments = snapshots.arguments(slice(start, start + _SEARCH_ROWS))
        for block in layout_of(family).blocks:
            family.require_finite(block.nodes, block.features(arguments), snapshots.first + start)


def _reduce_block(
    reduce: Callable[[ReadRows, int, int, int], Reduced],
    family: ModelFamily,
    block: EquationBlock,
    snapshots: Snapshots,
) -> Reduced:
    nfeatures, equations = len(block.nodes), slice(block.equations[0], block.equations[-1] + 1)

    def read(rows: slice, out: Floats) -> None:
        block.features(snapshots.arguments(rows), out[:nfeatures])
        out[nfeatures:] = snapshots.rates[equations, rows]

    try:
        return reduce(read, snapshots.size, block.width, len(block.equations))
    except FloatingPointError:
        require_finite_features(family, snapshots)
        raise ValueError("The data is so large that sums of its terms overflow. Rescale it.") from None


def _reduce_where_they_live(family: ModelFamily, snapshots: Snapshots) -> list[Floats]:
    import dask
    import dask.array as da

    arrays = (snapshots.x, snapshots.rates, *snapshots.drives)
    lengths = next(filter(is_lazy, arrays)).chunks[-1]
    chunks = [da.asarray(array).rechunk((*array.shape[:-1], lengths)).to_delayed().ravel() for array in arrays]
    shared, starts = dask.delayed(family, traverse=False), np.cumsum([0, *lengths]).tolist()
    tasks = [
        dask.delayed(_reduce_chunk)(shared, start, *parts)
        for start, length, *parts in zip(starts, lengths, *chunks, strict=False)
        if length
    ]
    while len(tasks) > 1:
        tasks = [
            dask.delayed(merge_reductions)(tasks[i : i + _MERGE_FAN_IN]) for i in range(0, len(tasks), _MERGE_FAN_IN)
        ]
    return tasks[0].compute()


def _reduce_chunk(family: ModelFamily, first: int, x: Floats, rates: Floats, *drives: Floats) -> list[Floats]:
    with serial_blas():
        return reduce_snapshots(family, Snapshots(x, rates, drives, first))


def merge_reductions(parts: list[list[Floats]]) -> list[Floats]:
    """The factors of all the snapshots that `parts` were reduced from."""
    return [merge_factors(factors) for factors in zip(*parts, strict=True)]
