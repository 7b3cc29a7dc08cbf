"""Write the operations of a graph into a kernel."""

from collections.abc import Callable, Iterator, Sequence

from geomsindy.jit.elementary import apply
from geomsindy.jit.kernel import Kernel
from geomsindy.jit.machine import FLOAT
from geomsindy.jit.values import Operand, Value
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.program import Program

# Ctrl-C must wait for LLVM, whose time grows with the square of a block's length.
_OUTPUTS_PER_BLOCK, _OPERATIONS_PER_BLOCK = 64, 1000


def inline_program(
    kernel: Kernel, program: Program, read: Callable[[int], Value], constant: Callable[[int], Operand], width: int
) -> Iterator[Value]:
    """Yield each output of `program`, in `width` lanes, as soon as it is computed.

    ``read(i)`` gives input ``i`` and ``constant(i)`` entry ``i`` of the table of constants.
    """
    values: list[Operand] = []
    for count, output in enumerate(program.outputs, 1):
        if count % _OUTPUTS_PER_BLOCK == 0:
            kernel.split()
        for name, arguments in program.operations[len(values) : output + 1]:
            if (len(values) + 1) % _OPERATIONS_PER_BLOCK == 0:
                kernel.split()
            if name == "input":
                values.append(read(arguments[0]))
            elif name == "constant":
                values.append(constant(arguments[0]))
            elif name == "deferred":
                values.append(kernel.deferred[arguments[0]])
            else:
                values.append(apply(kernel, name, *(values[argument] for argument in arguments)))
        yield kernel.value(values[output], FLOAT, width)


def inline(kernel: Kernel, graph: Graph, nodes: Sequence[int], inputs: Sequence[Value]) -> Iterator[Value]:
    """Yield the value of each of `nodes`, given one value for each symbol of `graph`.

    Scalar and vector inputs may be mixed; every result is as wide as the widest. The instructions are written as the
    results are taken, so storing each one at once keeps registers free.
    """
    program, constants = graph.program(nodes)
    width = max((value.width for value in inputs), default=1)
    return inline_program(kernel, program, inputs.__getitem__, constants.tolist().__getitem__, width)
