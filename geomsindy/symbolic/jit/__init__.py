"""A small just-in-time compiler for numerical loops, on LLVM."""

from geomsindy.symbolic.jit.evaluator import compile_evaluator
from geomsindy.symbolic.jit.inlining import inline, inline_program
from geomsindy.symbolic.jit.kernel import Array, Kernel, Variable
from geomsindy.symbolic.jit.machine import FLOAT, FLOATS, INT, INTS, CompiledKernel, simd_width
from geomsindy.symbolic.jit.values import Value

__all__ = [
    "FLOAT",
    "FLOATS",
    "INT",
    "INTS",
    "Array",
    "CompiledKernel",
    "Kernel",
    "Value",
    "Variable",
    "compile_evaluator",
    "inline",
    "inline_program",
    "simd_width",
]
