"""Evaluate graph nodes on many samples."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from geomsindy.jit.inlining import inline_program
from geomsindy.jit.kernel import Kernel, Rows
from geomsindy.jit.machine import FLOATS, INT, CompiledKernel, simd_width
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.program import Program

_NOTHING = np.empty(0)


@lru_cache(maxsize=64)
def _compile(program: Program, width: int) -> CompiledKernel:
    kernel = Kernel(FLOATS, INT, FLOATS, INT, INT, FLOATS, FLOATS)
    x, x_stride, out, out_stride, count, constants, kernel.deferred = kernel.arguments
    with kernel.loop(0, count, width) as nominal:
        # The last vector overlaps the one before it instead of running past the end.
        start = nominal.minimum(count - width)
        samples, row = x.at(start), out.at(start)
        for value in inline_program(
            kernel, program, lambda i: samples.load(x_stride * i, width), constants.load, width
        ):
            row[0] = value
            row = row.at(out_stride)
    return kernel.compile(quickly=True)


def _has_dense_rows(array: NDArray[np.float64]) -> bool:
    return array.strides[1] == array.itemsize and array.flags.aligned


class Evaluator:
    """Compiled nodes of a graph; see `compile_evaluator`."""

    def __init__(self, program: Program, constants: NDArray[np.float64], ninputs: int) -> None:
        self._constants, self._ninputs, self._noutputs = constants, ninputs, len(program.outputs)
        self._width = simd_width()
        self._kernel = _compile(program, self._width)

    def __call__(
        self, x: NDArray[np.float64], out: NDArray[np.float64] | None = None, deferred: NDArray[np.float64] = _NOTHING
    ) -> NDArray[np.float64]:
        x = np.asarray(x, dtype=np.float64)
        if x.ndim != 2 or len(x) != self._ninputs:
            raise ValueError(f"x has shape {x.shape}; it needs {self._ninputs} rows and one column for each sample.")
        count = x.shape[1]
        shape = (self._noutputs, count)
        if out is None:
            out = np.empty(shape)
        elif out.shape != shape or not out.flags.writeable:
            raise ValueError(f"out has shape {out.shape}; it must be a writeable array of shape {shape}.")
        if count < self._width:
            padded = np.ones((self._ninputs, self._width))
            padded[:, :count] = x
            out[:] = self(padded, None, deferred)[:, :count]
        elif out.size and not _has_dense_rows(out):
            out[:] = self(x, None, deferred)
        else:
            x = x if _has_dense_rows(x) else x.copy(order="C")
            self._kernel(x, x.strides[0] // 8, out, out.strides[0] // 8, count, self._constants, deferred)
        return out


def compile_evaluator(graph: Graph, nodes: Sequence[int]) -> Evaluator:
    """Compile a function ``(x, out=None)`` from samples of shape (inputs, n) to values of shape (len(nodes), n).

    It is vectorised across samples and releases the GIL. Both arrays may have any strides, and must not overlap.
    Graphs that differ only in their constants share their machine code. A graph with named constants also
    takes its table of `deferred` numbers.
    """
    return Evaluator(*graph.program(nodes), len(graph.symbols))


def compile_function(graph: Graph, nodes: Sequence[int], width: int, estimate: bool = False) -> CompiledKernel:
    """Compile ``(x, out, deferred)`` for other kernels to call, with x (inputs, width) and out (len(nodes), width).

    An `estimate` only guides a solver. It is compiled quickly, and is 0 where it is not finite, as at the edge of a
    function's domain.
    """
    kernel = Kernel(FLOATS, FLOATS, FLOATS)
    *arrays, kernel.deferred = kernel.arguments
    x, out = (Rows(kernel, array, width) for array in arrays)
    program, constants = graph.program(nodes)
    for row, value in enumerate(inline_program(kernel, program, x.__getitem__, constants.tolist().__getitem__, width)):
        out[row] = value.isfinite().select(value, 0.0) if estimate else value
    return kernel.compile(quickly=estimate)
