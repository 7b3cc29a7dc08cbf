"""The kernel builder: arguments, memory and control flow."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from geomsindy.jit.machine import FLOAT, FLOATS, INT, INTS, CompiledKernel
from geomsindy.jit.values import Code, Operand, Value, type_name

# Above this many instructions, optimised code generation takes seconds.
_CAREFUL_INSTRUCTIONS = 8000


class Array:
    """An address in a float64 or int64 array. Indices count elements and are not checked.

    ``a[i]`` loads a scalar, ``a.load(i, width)`` consecutive elements, and ``a[i] = value`` stores all its lanes.
    """

    def __init__(self, code: Code, kind: str, name: str) -> None:
        self._code, self._kind, self._name = code, kind, name

    def at(self, index: Value | int) -> "Array":
        """The array that starts at element `index` of this one."""
        instruction = f"getelementptr {self._kind}, ptr {self._name}, {self._code.value(index, INT, 1)}"
        return Array(self._code, self._kind, self._code.emit("ptr", 1, instruction).name)

    def load(self, index: Value | int, width: int = 1) -> Value:
        instruction = f"load {type_name(self._kind, width)}, ptr {self.at(index)._name}, align 8"
        return self._code.emit(self._kind, width, instruction)

    def gather(self, indices: Value) -> Value:
        """The elements at the lanes of `indices`."""
        return self._code.vector([self[indices.lane(i)] for i in range(indices.width)])

    def __getitem__(self, index: Value | int) -> Value:
        return self.load(index)

    def __setitem__(self, index: Value | int, value: Operand) -> None:
        self._code.lines.append(f"store {self._code.value(value, self._kind)}, ptr {self.at(index)._name}, align 8")


class Rows:
    """An array read and written in rows of `width` lanes: ``rows[i]`` is a vector."""

    def __init__(self, code: Code, array: Array, width: int) -> None:
        self._code, self.array, self.width = code, array, width

    def at(self, row: Value | int) -> "Rows":
        """The rows from `row` on."""
        return Rows(self._code, self.array.at(row * self.width), self.width)

    def __getitem__(self, row: Value | int) -> Value:
        return self.array.load(row * self.width, self.width)

    def __setitem__(self, row: Value | int, value: Operand) -> None:
        self.array[row * self.width] = self._code.value(value, width=self.width)

    def update(self, row: Value | int, condition: Value, value: Operand) -> None:
        """Set the lanes of `row` where `condition` holds."""
        merged, address = condition.select(value, self[row]), self.at(row).array._name
        # LLVM would make a plain store a masked one, which is many times slower on AMD processors.
        self._code.lines.append(f"store volatile {merged}, ptr {address}, align 8")


class Variable:
    """A value that can change across loops and branches: read and assign its `value`. It lives in a register."""

    def __init__(self, initial: Value, address: str) -> None:
        self._initial, self._address = initial, address
        self.value = initial

    @property
    def value(self) -> Value:
        like = self._initial
        return like.code.emit(like.kind, like.width, f"load {like.type}, ptr {self._address}")

    @value.setter
    def value(self, value: Operand) -> None:
        like = self._initial
        like.code.lines.append(f"store {like.code.value(value, like.kind, like.width)}, ptr {self._address}")


class Kernel(Code):
    """A function under construction, with arguments of the kinds FLOAT, INT, FLOATS and INTS.

    Examples
    --------
    >>> kernel = Kernel(FLOATS, INT)
    >>> x, n = kernel.arguments
    >>> total = kernel.variable(0.0)
    >>> with kernel.loop(0, n) as i:
    ...     total.value += x[i]
    ...     x[i] = total.value
    >>> running_sum = kernel.compile()
    """

    def __init__(self, *kinds: str) -> None:
        super().__init__()
        self._kinds = kinds
        self._allocations: list[str] = []
        self._labels = 0
        self.deferred: Array  # The table of a graph's deferred numbers, to be set before such a graph is inlined.
        self.expansions = 0  # How many elementary functions were written out in place.
        self.arguments: list[Any] = [
            Array(self, kind[:-1], f"%a{i}") if kind in (FLOATS, INTS) else Value(self, kind, 1, f"%a{i}")
            for i, kind in enumerate(kinds)
        ]

    def variable(self, initial: Operand, width: int | None = None) -> Variable:
        """A variable of the kind of `initial`, which it is set to here."""
        value = self.value(initial, width=width)
        return Variable(value, self._allocate(value.type))

    def scratch(self, size: int, kind: str = FLOAT) -> Array:
        """An uninitialised array on the stack. Pass anything above some tens of kilobytes as an argument instead."""
        return Array(self, kind, self._allocate(f"[{size} x {kind}], align 64"))

    def table(self, numbers: NDArray[Any]) -> Array:
        """A read-only copy of the float or integer `numbers`, in C order. Equal tables are kept once."""
        kind = FLOAT if numbers.dtype.kind == "f" else INT
        name = f"table.{numbers.dtype}.{hashlib.sha256(numbers.tobytes()).hexdigest()}"
        if name not in self.globals:
            items = ", ".join(str(self.value(number, kind)) for number in numbers.ravel().tolist())
            self.globals[name] = f"@{name} = private constant [{numbers.size} x {kind}] [{items}]"
        return Array(self, kind, f"@{name}")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Run the body if the scalar `condition` holds."""
        after = self._label()
        self._leave_if(~condition, after)
        yield
        self._enter(after)

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Value], None]]:
        """Run the body again and again. Yields ``leave_if(condition)``, which ends the loop."""
        start, after = self._label(), self._label()
        self._enter(start)
        yield lambda condition: self._leave_if(condition, after)
        self.lines += [f"br label %{start}", f"{after}:"]

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """Run the body for each index of ``range(start, stop, step)``, with a positive step. Yields the index."""
        counter = self.variable(start)
        with self.when(counter.value < stop), self.repeat() as leave_if:
            index = counter.value
            yield index
            counter.value = index + step
            leave_if(counter.value >= stop)

    def call_kernel(self, address: Value, *arrays: Array) -> None:
        """Call the compiled kernel at `address`, whose arguments must all be arrays."""
        function = self.emit("ptr", 1, f"inttoptr {address} to ptr")
        self.emit(INT, 1, f"call {INT} {function.name}({', '.join(f'ptr {array._name}' for array in arrays)})")

    def each(self, count: int, unrolled: int = 4) -> Iterator[Value | int]:
        """For a ``for`` statement over ``range(count)``: written out up to `unrolled` times, and a loop above that."""
        if count <= unrolled:
            yield from range(count)
        else:
            with self.loop(0, count) as index:
                yield index

    def finish(self, result: Value | int = 0) -> None:
        """Return the integer `result` here. A kernel that reaches its end returns 0."""
        self.lines += [f"ret {self.value(result, INT, 1)}", f"{self._label()}:"]

    def definition(self, name: str, result: Value) -> str:
        """The text of this function, which returns `result` at its end."""
        types = ["ptr" if kind in (FLOATS, INTS) else kind for kind in self._kinds]
        header = f"define {result.type} @{name}({', '.join(f'{t} %a{i}' for i, t in enumerate(types))}) nounwind {{"
        return "\n".join([header, *self._allocations, *self.lines, f"ret {result}", "}"])

    def compile(self, quickly: bool = False, carefully: bool = False) -> CompiledKernel:
        """Machine code for this processor.

        `quickly` skips scheduling and careful register allocation, as very long kernels do unless `carefully`.
        It compiles five or more times faster, and suits code that mostly moves memory.
        Loop variables then live on the stack.
        """
        quickly = quickly or (len(self.lines) > _CAREFUL_INSTRUCTIONS and not carefully)
        source = "\n".join([*self.globals.values(), self.definition("kernel", self.value(0))])
        return CompiledKernel(source, self._kinds, quickly)

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Run the body once, before all else. It must not branch, nor use what was computed elsewhere."""
        start = len(self.lines)
        yield
        self.lines[:] = [*self.lines[start:], *self.lines[:start]]

    def split(self) -> None:
        """Start a new basic block. LLVM's time grows faster than the length of a block."""
        self._enter(self._label())

    def _allocate(self, what: str) -> str:
        name = f"%m{len(self._allocations)}"
        self._allocations.append(f"{name} = alloca {what}")
        return name

    def _label(self) -> str:
        self._labels += 1
        return f"b{self._labels}"

    def _enter(self, label: str) -> None:
        self.lines += [f"br label %{label}", f"{label}:"]

    def _leave_if(self, condition: Value, label: str) -> None:
        stay = self._label()
        self.lines += [f"br {condition}, label %{label}, label %{stay}", f"{stay}:"]
