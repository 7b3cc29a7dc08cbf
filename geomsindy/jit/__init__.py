"""A small just-in-time compiler for numerical loops, on LLVM."""

from geomsindy.jit.evaluator import compile_evaluator, compile_function
from geomsindy.jit.inlining import inline, inline_program
from geomsindy.jit.kernel import Array, Kernel, Rows, Variable
from geomsindy.jit.machine import FLOAT, FLOATS, INT, INTS, CompiledKernel, simd_width
from geomsindy.jit.packing import filled, inline_packed
from geomsindy.jit.values import Value

__all__ = [
    "FLOAT",
    "FLOATS",
    "INT",
    "INTS",
    "Array",
    "CompiledKernel",
    "Kernel",
    "Rows",
    "Value",
    "Variable",
    "compile_evaluator",
    "compile_function",
    "filled",
    "inline",
    "inline_packed",
    "inline_program",
    "simd_width",
]
