"""How an ensemble is laid over vector lanes and threads."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomsindy.arrays import Floats
from geomsindy.jit import simd_width
from geomsindy.threads import map_threads, thread_count

EPSILON = 2.0**-52
# Keeps a quotient finite where a variable is exactly zero, and is far above the slow subnormal numbers.
TINY = 1e-290
# Kernels return to Python after about this many operations, some 50 ms, so that Ctrl-C and progress bars work.
_OPERATIONS_PER_CALL = 200_000_000
# A small field leaves the processor waiting on its results, and further registers of members fill the gaps until
# there are about this many operations to choose from.
_BUSY_OPERATIONS = 100
# Members differ in cost, so each thread takes several shares.
_SHARES_PER_THREAD = 4
_CACHE_LINE = 64


def block_width(members: int, cost: int, most_registers: int = 2) -> int:
    """How many members advance together, for a field of `cost` operations."""
    registers = 1
    while registers < most_registers and registers * cost < _BUSY_OPERATIONS and members > 2 * registers * simd_width():
        registers *= 2
    return 1 if members == 1 else registers * simd_width()


def aligned(*shape: int, dtype: Any = np.float64) -> NDArray[Any]:
    """Zeros that begin at a cache line. NumPy's may not, and a vector that spans two lines is slow to move."""
    size = math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE // 8, dtype)
    return spare[-spare.ctypes.data % _CACHE_LINE // 8 :][:size].reshape(shape)


def interleaved(values: NDArray[Any], width: int) -> NDArray[Any]:
    """(members, n) `values` as (blocks, n, width). The last member fills the spare lanes."""
    whole, rest = divmod(len(values), width)
    blocks = aligned(whole + bool(rest), values.shape[1], width, dtype=values.dtype)
    members = blocks.transpose(0, 2, 1)
    members[:whole] = values[: whole * width].reshape(whole, width, values.shape[1])
    if rest:
        members[-1, :rest], members[-1, rest:] = values[-rest:], values[-1]
    return blocks


def by_member(blocks: Floats, members: int) -> Floats:
    """The inverse of `interleaved`."""
    return blocks.transpose(0, 2, 1).reshape(-1, blocks.shape[1])[:members]


def steps_per_call(cost: int, blocks: int) -> int:
    """How many steps of `cost` operations each block takes before Python gets its turn."""
    return max(1, _OPERATIONS_PER_CALL // (cost * blocks))


def share_blocks(advance: Callable[[int, int], object], blocks: int) -> None:
    """Call ``advance(first, last)`` on ranges that cover the blocks, on all cores."""
    shares = min(blocks, _SHARES_PER_THREAD * thread_count())
    ranges = list(itertools.pairwise(blocks * share // shares for share in range(shares + 1)))
    for _ in map_threads(lambda span: advance(*span), ranges):
        pass
