"""Values of a kernel. Arithmetic on them writes LLVM instructions."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from numbers import Integral

from geomsindy.jit.machine import BOOL, FLOAT, INT


def type_name(kind: str, width: int) -> str:
    """LLVM's name for `width` lanes of `kind`."""
    return kind if width == 1 else f"<{width} x {kind}>"


class Code:
    """The instructions of one function. Every name in them is a serial number, so no user text gets in."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.globals: dict[str, str] = {}

    def emit(self, kind: str, width: int, instruction: str) -> Value:
        """Write an instruction and return its result."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return Value(self, kind, width, name)

    def value(self, source: Operand, kind: str | None = None, width: int | None = None) -> Value:
        """`source` as a value. Integers convert to floats, and scalars are repeated in every lane."""
        if not isinstance(source, Value):
            kind = kind or (BOOL if isinstance(source, bool) else INT if isinstance(source, Integral) else FLOAT)
            text = "0x" + struct.pack(">d", source).hex() if kind == FLOAT else str(int(source))
            return Value(self, kind, width or 1, text if (width or 1) == 1 else f"splat ({kind} {text})")
        if kind == FLOAT and source.kind == INT:
            source = self.emit(FLOAT, source.width, f"sitofp {source} to {type_name(FLOAT, source.width)}")
        if width not in (None, source.width) and source.width == 1:
            lane = self.emit(source.kind, width, f"insertelement <{width} x {source.kind}> poison, {source}, i64 0")
            source = lane.shuffle([0] * width)
        if kind not in (None, source.kind) or width not in (None, source.width):
            raise TypeError(f"A value of type {source.type} cannot be used as {kind} in {width} lanes.")
        return source

    def common(self, *sources: Operand) -> list[Value]:
        """`sources` as values of one kind and width."""
        kinds = {source.kind if isinstance(source, Value) else self.value(source).kind for source in sources}
        kind = FLOAT if FLOAT in kinds else INT if INT in kinds else BOOL
        width = max(source.width if isinstance(source, Value) else 1 for source in sources)
        return [self.value(source, kind, width) for source in sources]

    def call(self, function: str, *arguments: Value) -> Value:
        """Call a pure function that returns the type of its first argument."""
        first = arguments[0]
        signature = ", ".join(argument.type for argument in arguments)
        self.globals.setdefault(function, f"declare {first.type} @{function}({signature}) nounwind memory(none)")
        return self.emit(first.kind, first.width, f"call {first.type} @{function}({', '.join(map(str, arguments))})")

    def vector(self, lanes: Sequence[Operand]) -> Value:
        """Scalars side by side in one vector."""
        values = self.common(*lanes)
        if len(values) == 1:
            return values[0]
        vector = Value(self, values[0].kind, len(values), "poison")
        for i, value in enumerate(values):
            vector = self.emit(vector.kind, vector.width, f"insertelement {vector}, {value}, i64 {i}")
        return vector


def _binary(for_floats: str | None, for_integers: str | None, reflected: bool = False) -> Callable[..., Value]:
    def operator(self: Value, other: Operand) -> Value:
        a, b = self.code.common(other, self) if reflected else self.code.common(self, other)
        instruction = for_floats if a.kind == FLOAT else for_integers
        if instruction is None:
            raise TypeError(f"This operator is not defined for {a.type}.")
        return self.code.emit(BOOL if "cmp" in instruction else a.kind, a.width, f"{instruction} {a}, {b.name}")

    return operator


class Value:
    """A float, integer or truth value in `width` lanes, with Python's operators.

    Products and sums may fuse but are never reordered. Comparisons with NaN are false. ``//`` and ``%`` round
    towards zero. Equality is `equals`.
    """

    __slots__ = ("code", "kind", "name", "width")
    __array_ufunc__ = None  # Makes NumPy scalars on the left defer to the reflected operators.

    def __init__(self, code: Code, kind: str, width: int, name: str) -> None:
        self.code, self.kind, self.width, self.name = code, kind, width, name

    @property
    def type(self) -> str:
        return type_name(self.kind, self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("A kernel value is not known until the kernel runs. Use Kernel.when or Value.select.")

    __add__, __radd__ = _binary("fadd contract", "add"), _binary("fadd contract", "add", True)
    __sub__, __rsub__ = _binary("fsub contract", "sub"), _binary("fsub contract", "sub", True)
    __mul__, __rmul__ = _binary("fmul contract", "mul"), _binary("fmul contract", "mul", True)
    __truediv__, __rtruediv__ = _binary("fdiv", None), _binary("fdiv", None, True)
    __floordiv__, __mod__ = _binary(None, "sdiv"), _binary(None, "srem")
    __lshift__, __rshift__ = _binary(None, "shl"), _binary(None, "ashr")
    __and__, __or__, __xor__ = _binary(None, "and"), _binary(None, "or"), _binary(None, "xor")
    __lt__, __le__ = _binary("fcmp olt", "icmp slt"), _binary("fcmp ole", "icmp sle")
    __gt__, __ge__ = _binary("fcmp ogt", "icmp sgt"), _binary("fcmp oge", "icmp sge")
    equals = _binary("fcmp oeq", "icmp eq")

    def __neg__(self) -> Value:
        return self.code.emit(FLOAT, self.width, f"fneg {self}") if self.kind == FLOAT else 0 - self

    def __invert__(self) -> Value:
        return self ^ (True if self.kind == BOOL else -1)

    def __abs__(self) -> Value:
        return self._intrinsic("fabs") if self.kind == FLOAT else self.maximum(-self)

    def sqrt(self) -> Value:
        return self._intrinsic("sqrt")

    def truncated(self) -> Value:
        """This float as an integer, rounded towards zero."""
        return self.code.emit(INT, self.width, f"fptosi {self} to {type_name(INT, self.width)}")

    def isfinite(self) -> Value:
        return abs(self) < float("inf")

    def maximum(self, other: Operand) -> Value:
        """The larger value; `self` if either is NaN."""
        return (self < other).select(other, self)

    def minimum(self, other: Operand) -> Value:
        """The smaller value; `self` if either is NaN."""
        return (self > other).select(other, self)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """In each lane, `if_true` where this truth value holds and `if_false` elsewhere."""
        a, b = self.code.common(if_true, if_false)
        a, b = (self.code.value(choice, width=max(a.width, self.width)) for choice in (a, b))
        return self.code.emit(a.kind, a.width, f"select {self}, {a}, {b}")

    def any(self) -> Value:
        """Whether this truth value holds in some lane."""
        if self.width == 1:
            return self
        return self.code.emit(BOOL, 1, f"icmp ne {self.reinterpret(f'i{self.width}', 1)}, 0")

    def all(self) -> Value:
        """Whether this truth value holds in every lane."""
        return ~(~self).any()

    def lane(self, index: int) -> Value:
        return self if self.width == 1 else self.code.emit(self.kind, 1, f"extractelement {self}, i64 {index}")

    def sum(self) -> Value:
        """The sum of the lanes, whose number must be a power of two."""
        if self.width <= 2:
            return self if self.width == 1 else self.lane(0) + self.lane(1)
        half = self.width // 2
        return (self.shuffle(range(half)) + self.shuffle(range(half, self.width))).sum()

    def shuffle(self, lanes: Sequence[int | None], other: Value | None = None) -> Value:
        """A vector of the given lanes. Those of `other` count on from these, and None is a lane that nobody reads."""
        mask = ", ".join(f"i32 {'poison' if lane is None else lane}" for lane in lanes)
        second = f"{self.type} poison" if other is None else other
        return self.code.emit(self.kind, len(lanes), f"shufflevector {self}, {second}, <{len(lanes)} x i32> <{mask}>")

    def reinterpret(self, kind: str, width: int | None = None) -> Value:
        """The same bits as another kind."""
        width = width or self.width
        return self.code.emit(kind, width, f"bitcast {self} to {type_name(kind, width)}")

    def _intrinsic(self, name: str) -> Value:
        return self.code.call(f"llvm.{name}.{'' if self.width == 1 else f'v{self.width}'}f64", self)


Operand = Value | float
