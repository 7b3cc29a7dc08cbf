"""Reduce a tall matrix A, read in blocks, to a small triangular factor R with RᵀR = AᵀA.

Every least-squares problem on the columns of A has the same solution and residual on the columns of R.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.regression.dense import column_norms, lapack, triangular_factor, triangular_inverse
from geomsindy.threads import map_threads, thread_count

# ``read(rows, out)`` fills `out`, of shape (columns, number of rows), with the transpose of ``A[rows]``.
ReadRows = Callable[[slice, Floats], object]

# Not a power of two, whose stride would map every column to the same cache lines.
_BLOCK_ROWS = 1000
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
# Columns outside this range would overflow or vanish when squared.
_SAFE_MAGNITUDE = 1e100
# Keeps the whitening of dependent columns finite. Their error is this times the root of the unit round-off.
_WHITENING_RIDGE = 1e-8
# A whitened column this much longer than predicted holds rows unlike any in the pilot.
_PILOT_SURPRISE = 1e3
_WHITENING_PANEL = 32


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
    pilot_rows = max(_PILOT_ROWS_PER_COLUMN * width, _BLOCK_ROWS // 4)
    stride = count // pilot_rows if count > max(2 * pilot_rows, _DIRECT_ROWS) else 1
    pilot = np.empty((width, len(range(0, count, stride))))
    read(slice(0, count, stride), pilot)
    factor = _quick_factor(pilot, targets) if width > _NARROW else None
    if factor is None:
        factor = _finite(triangular_factor(pilot.T))
    if stride == 1:
        return factor
    return _refined(partial(_gram, read, count, width), factor * np.sqrt(stride), targets)


def reduce_matrix(matrix: Floats, targets: int = 1) -> Floats:
    """`reduce_rows` for a matrix that is in memory."""
    factor = _quick_factor(matrix.T, targets) if len(matrix) > _DIRECT_ROWS else None
    if factor is None:
        return reduce_rows(lambda rows, out: np.copyto(out, matrix[rows].T), *matrix.shape, targets)
    return factor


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

    return _refined(gram, pilot * np.sqrt(count / first), 1)


def merge_factors(factors: Iterable[Floats]) -> Floats:
    """The factor of all the rows that `factors` stand for."""
    parts = list(factors)
    return parts[0] if len(parts) == 1 else triangular_factor(np.vstack(parts))


def _suits_gram(factor: Floats, targets: int) -> bool:
    """Whether the matrix that has this factor loses too few digits to matter in its Gram matrix."""
    scale, size = column_norms(factor), factor.shape[1] - targets
    in_range = scale.max() < _SAFE_MAGNITUDE and scale.min() > 1 / _SAFE_MAGNITUDE
    return bool(in_range and lapack().dtrcon(factor[:size, :size] / scale[:size])[0] * _GRAM_CONDITION > 1)


def _quick_factor(columns: Floats, targets: int) -> Floats | None:
    """The factor of the transpose of `columns` from its Gram matrix, if that is accurate."""
    with np.errstate(all="ignore"):
        gram = columns @ columns.T
    root, failed = lapack().dpotrf(gram)
    if not np.isfinite(gram).all() or 0 < failed <= len(gram) - targets or not _suits_gram(root, targets):
        return None
    return _gram_root(gram) if failed else root


def _refined(gram_of: Callable[[Floats | None], Floats], estimate: Floats, targets: int) -> Floats:
    """The factor from an `estimate` of it, and the Gram matrix of the rows under a whitening or none."""
    for _ in range(2):
        if _suits_gram(estimate, targets):
            return _gram_root(gram_of(None))
        scale = column_norms(estimate)
        unit = merge_factors([estimate / scale, _WHITENING_RIDGE * np.eye(len(scale))])
        gram = gram_of(np.ascontiguousarray(triangular_inverse(unit).T / scale))
        estimate = _gram_root(gram) @ unit * scale
        if gram.diagonal().max() <= _PILOT_SURPRISE**2:
            break
    return estimate


def _gram(read: ReadRows, count: int, width: int, whitening: Floats | None) -> Floats:
    def gram_of(task: range) -> Floats:
        total = np.zeros((width, width))
        raw, white = np.empty((2, width, _BLOCK_ROWS))
        for start in task:
            stop = min(start + _BLOCK_ROWS, count)
            block = raw[:, : stop - start]
            read(slice(start, stop), block)
            with np.errstate(all="ignore"):
                total += _block_gram(block, whitening, white[:, : stop - start])
        return total

    starts = range(0, count, _BLOCK_ROWS)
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
