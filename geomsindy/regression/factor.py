"""Reduce a tall matrix A, read in blocks, to a small triangular factor R with RᵀR = AᵀA.

Every least-squares problem on the columns of A has the same solution and residual on the columns of R.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.regression.dense import column_norms, lapack, triangular_factor, triangular_inverse
from geomsindy.threads import map_threads, thread_count

# ``read(rows, out)`` fills `out`, of shape (columns, number of rows), with the transpose of ``A[rows]``.
ReadRows = Callable[[slice, Floats], object]

# Not a power of two, whose stride would map every column to the same cache lines.
_BLOCK_ROWS = 1000
# A block of a narrower matrix has more rows, so that the cost of reading it stays small beside its product.
_BLOCK_WIDTH = 160
_BLOCKS_PER_TASK = 64
# Below this many multiplications, starting threads costs more than it saves.
_THREADED_WORK = 3e7
_PILOT_ROWS_PER_COLUMN = 4
# Up to this many rows, QR of them all is faster than a pilot and a Gram matrix.
_DIRECT_ROWS = 1500
# Up to this many columns, QR takes no longer than finding out whether it is needed.
_NARROW = 30
# A Gram matrix loses the square of the condition number. This limit keeps nine digits.
_GRAM_CONDITION = 3e3
# Up to this one it keeps two, which is enough to choose among the columns.
_ROUGH_CONDITION = 1e7
# The condition number of all rows may be this many times that of the pilot, which let them go unwhitened.
_PILOT_ERROR = 3.0
_ROUGH_FROM = _PILOT_ERROR * _GRAM_CONDITION
# A rough factor knows a residual to about 1e-8 of its target, so it is not used for nearly exact data.
_LEAST_ROUGH_RESIDUAL = 1e-5
# Columns outside this range would overflow or vanish when squared.
_SAFE_MAGNITUDE = 1e100
# Keeps the whitening of dependent columns finite. Their error is this times the root of the unit round-off.
_WHITENING_RIDGE = 1e-8
# A whitened column this much longer than predicted holds rows unlike any in the pilot.
_PILOT_SURPRISE = 1e3
_WHITENING_PANEL = 32


class Reduction(NamedTuple):
    """A `factor`. A `rough` one is accurate only for those subsets of the columns that are well-conditioned."""

    factor: Floats
    rough: bool = False


def reduce_rows(read: ReadRows, count: int, width: int, targets: int = 1) -> Floats:
    """The factor of a matrix of `count` rows and `width` columns, as accurate as QR at the speed of a Gram matrix.

    QR of a few evenly spaced rows, the pilot, estimates the condition number. If that is high, the pilot's factor
    whitens each block before its Gram matrix is taken. The last `targets` columns are right-hand sides; they may
    depend on the others without harm.

    Raises
    ------
    FloatingPointError
        If the matrix is not finite.
    """
    return _reduce(read, count, width, targets, _GRAM_CONDITION).factor


def reduce_roughly(read: ReadRows, count: int, width: int, targets: int) -> Reduction:
    """`reduce_rows` without the whitening, at under half the cost, unless the columns are nearly dependent."""
    return _reduce(read, count, width, targets, _ROUGH_CONDITION)


def reduce_matrix(matrix: Floats, targets: int = 1) -> Floats:
    """`reduce_rows` for a matrix that is in memory."""
    if len(matrix) > _DIRECT_ROWS and (found := _from_gram(_block_gram(matrix.T, None), targets, _GRAM_CONDITION)):
        return found.factor
    return reduce_rows(lambda rows, out: np.copyto(out, matrix[rows].T), len(matrix), matrix.shape[1], targets)


def reduce_blocks(block: Callable[[int], Floats], count: int) -> Floats:
    """The factor of `count` blocks of rows with one target, which are made in threads and not kept.

    The first blocks are the pilot, so each should be like the whole. A block may be asked for twice.
    """
    first = min(thread_count(), count)
    pilot = merge_factors(map_threads(lambda number: reduce_matrix(block(number)), range(first)))
    if first == count:
        return pilot

    def gram(whitening: Floats | None) -> Floats:
        parts = map_threads(lambda number: _block_gram(block(number).T, whitening), range(first, count))
        with np.errstate(all="ignore"):
            return _finite(sum(parts, _block_gram(pilot.T, whitening)))

    return _refined(gram, pilot * np.sqrt(count / first), 1, _GRAM_CONDITION).factor


def merge_factors(factors: Iterable[Floats]) -> Floats:
    """The factor of all the rows that `factors` stand for."""
    parts = list(factors)
    return parts[0] if len(parts) == 1 else triangular_factor(np.vstack(parts))


def _reduce(read: ReadRows, count: int, width: int, targets: int, limit: float) -> Reduction:
    """The factor, from a plain Gram matrix if the condition number is under `limit`."""
    pilot_rows = max(_PILOT_ROWS_PER_COLUMN * width, _BLOCK_ROWS // 4)
    stride = count // pilot_rows if count > max(2 * pilot_rows, _DIRECT_ROWS) else 1
    pilot = np.empty((width, len(range(0, count, stride))))
    read(slice(0, count, stride), pilot)
    found = _from_gram(_block_gram(pilot, None), targets, limit) if width > _NARROW else None
    found = found or Reduction(_finite(triangular_factor(pilot.T)))
    if stride == 1:
        return found
    return _refined(partial(_gram, read, count, width), found.factor * np.sqrt(stride), targets, limit)


def _condition(factor: Floats, targets: int) -> float:
    """That of the unit columns before the targets; infinite if a Gram matrix would overflow, or blur a residual."""
    scale, size = column_norms(factor), factor.shape[1] - targets
    if not (scale.max() < _SAFE_MAGNITUDE and scale.min() > 1 / _SAFE_MAGNITUDE):
        return np.inf
    condition = 1 / max(lapack().dtrcon(factor[:size, :size] / scale[:size])[0], 1 / _SAFE_MAGNITUDE)
    if condition > _ROUGH_FROM and (np.abs(factor.diagonal()[size:]) < _LEAST_ROUGH_RESIDUAL * scale[size:]).any():
        return np.inf
    return condition


def _from_gram(gram: Floats, targets: int, limit: float) -> Reduction | None:
    """The factor that has this Gram matrix, if its condition number is under `limit`."""
    root, failed = lapack().dpotrf(gram)
    if not np.isfinite(gram).all() or 0 < failed <= len(gram) - targets:
        return None
    if (condition := _condition(root, targets)) >= (min(limit, _ROUGH_FROM) if failed else limit):
        return None
    return Reduction(_gram_root(gram) if failed else root, condition > _ROUGH_FROM)


def _refined(gram_of: Callable[[Floats | None], Floats], estimate: Floats, targets: int, limit: float) -> Reduction:
    """The factor from an `estimate` of it, and the Gram matrix of the rows under a whitening or none."""
    if _condition(estimate, targets) < limit and (found := _from_gram(gram_of(None), targets, _PILOT_ERROR * limit)):
        return found
    for _ in range(2):
        scale = column_norms(estimate)
        unit = merge_factors([estimate / scale, _WHITENING_RIDGE * np.eye(len(scale))])
        gram = gram_of(np.ascontiguousarray(triangular_inverse(unit).T / scale))
        estimate = _gram_root(gram) @ unit * scale
        if gram.diagonal().max() <= _PILOT_SURPRISE**2:
            break
    return Reduction(estimate)


def _gram(read: ReadRows, count: int, width: int, whitening: Floats | None) -> Floats:
    rows = _BLOCK_ROWS * max(_BLOCK_WIDTH // max(width, _NARROW), 1)

    def gram_of(task: range) -> Floats:
        total = np.zeros((width, width))
        raw, white = np.empty((2, width, rows))
        for start in task:
            stop = min(start + rows, count)
            block = raw[:, : stop - start]
            read(slice(start, stop), block)
            with np.errstate(all="ignore"):
                total += _block_gram(block, whitening, white[:, : stop - start])
        return total

    starts = range(0, count, rows)
    threads = thread_count() if count * width**2 > _THREADED_WORK else 1
    size = min(_BLOCKS_PER_TASK, -(-len(starts) // threads))
    gram = np.zeros((width, width))
    for part in map_threads(gram_of, [starts[i : i + size] for i in range(0, len(starts), size)]):
        with np.errstate(all="ignore"):
            gram += part
    return _finite(gram)


def _block_gram(columns: Floats, whitening: Floats | None, scratch: Floats | None = None) -> Floats:
    with np.errstate(all="ignore"):
        if whitening is not None:
            columns = _triangular_product(whitening, columns, np.empty(columns.shape) if scratch is None else scratch)
        return columns @ columns.T


def _triangular_product(lower: Floats, block: Floats, out: Floats) -> Floats:
    # SciPy's triangular product holds the GIL, so panels of NumPy's general one skip the zeros instead.
    for start in range(0, len(lower), _WHITENING_PANEL):
        stop = start + _WHITENING_PANEL
        np.matmul(lower[start:stop, :stop], block[:stop], out=out[start:stop])
    return out


def _gram_root(gram: Floats) -> Floats:
    scale = np.sqrt(gram.diagonal())
    scale[scale == 0] = 1.0
    unit = gram / scale / scale[:, None]
    triangle, failed = lapack().dpotrf(unit)
    if not failed and triangle.diagonal().min() > 1 / _GRAM_CONDITION:
        return triangle * scale
    triangle, pivots, rank, _ = lapack().dpstrf(unit, tol=np.finfo(float).eps)
    root = np.zeros_like(gram)
    root[:rank, pivots - 1] = np.triu(triangle[:rank])
    return triangular_factor(root) * scale


def _finite(matrix: Floats) -> Floats:
    if not np.isfinite(matrix).all():
        raise FloatingPointError("The matrix has an entry that is not finite.")
    return matrix
