"""A small just-in-time compiler for numerical loops, on LLVM."""

from geomsindy.symbolic.jit.evaluator import compile_evaluator, compile_function
from geomsindy.symbolic.jit.inlining import inline, inline_program
from geomsindy.symbolic.jit.kernel import Array, Kernel, Rows, Variable
from geomsindy.symbolic.jit.machine import FLOAT, FLOATS, INT, INTS, CompiledKernel, simd_width
from geomsindy.symbolic.jit.packing import inline_packed
from geomsindy.symbolic.jit.values import Value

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
    "inline",
    "inline_packed",
    "inline_program",
    "simd_width",
]
