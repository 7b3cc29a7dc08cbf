"""From LLVM's text form to a function that Python can call."""

import ctypes
import weakref
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from geomsindy.threads import COMPILING

FLOAT, INT, BOOL = "double", "i64", "i1"
FLOATS, INTS = "double*", "i64*"

_SCALARS: dict[str, Any] = {FLOAT: ctypes.c_double, INT: ctypes.c_int64}
_ARRAYS = {FLOATS: np.dtype(np.float64), INTS: np.dtype(np.int64)}


@cache
def _host() -> tuple[Any, str, str]:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every platform; the processor's name then implies them.
        features = ""
    return llvm, llvm.get_host_cpu_name(), features


@cache
def simd_width() -> int:
    """The number of doubles in this processor's widest vector register."""
    with COMPILING:
        features = _host()[2].split(",")
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


def _engine(source: str, quickly: bool) -> Any:
    """The owner of the machine code for `source`."""
    llvm, processor, features = _host()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(cpu=processor, features=features, opt=0 if quickly else 2, jit=True)
    module = llvm.parse_assembly(source)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


def _free(engine: Any) -> None:
    with COMPILING:
        engine.close()


class CompiledKernel:
    """The function ``@kernel`` of an LLVM module, as machine code. A call releases the GIL and returns an integer.

    An array argument is passed as the address of its first element, so the kernel must know its layout and size.
    """

    def __init__(self, source: str, kinds: Sequence[str], quickly: bool) -> None:
        with COMPILING:
            engine = _engine(source, quickly)
            self.address: int = engine.get_function_address("kernel")
        weakref.finalize(self, _free, engine).atexit = False
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, *(_SCALARS.get(kind, ctypes.c_void_p) for kind in kinds))
        self._function = signature(self.address)
        self._dtypes = [_ARRAYS.get(kind) for kind in kinds]

    def __call__(self, *arguments: Any) -> int:
        raw = []
        for argument, dtype in zip(arguments, self._dtypes, strict=True):
            if dtype is not None and argument.dtype != dtype:
                raise TypeError(f"The kernel needs an array of {dtype}, and received one of {argument.dtype}.")
            raw.append(argument if dtype is None else argument.ctypes.data)
        return self._function(*raw)
