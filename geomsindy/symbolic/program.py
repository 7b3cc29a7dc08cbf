"""Straight-line programs: the part of a graph that some outputs need."""

from typing import NamedTuple

Operation = tuple[str, tuple[int, ...]]


class Program(NamedTuple):
    """Operations in an order in which they can run. It holds no numbers, so it is a key for compiled kernels.

    An operation is a name and the positions of its operands. ``("input", (i,))`` reads input ``i`` and
    ``("constant", (i,))`` entry ``i`` of a table of constants that is kept apart. ``("deferred", (i,))`` reads the
    table that follows from a model's named constants.
    """

    operations: tuple[Operation, ...]
    outputs: tuple[int, ...]


def operands(operation: Operation) -> tuple[int, ...]:
    """The positions of the operations whose results `operation` uses."""
    return () if operation[0] in ("input", "constant", "deferred") else operation[1]
