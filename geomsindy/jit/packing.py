"""Vector instructions within one evaluation of a graph: like operations share a register."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from geomsindy.jit.elementary import apply
from geomsindy.jit.kernel import Kernel
from geomsindy.jit.machine import simd_width
from geomsindy.jit.values import Value
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.program import Program, operands

# These cost far more than moving their operands into a vector and their results out of it.
_COSTLY = {"exp", "sin", "cos", "sqrt", "reciprocal"}


def inline_packed(
    kernel: Kernel, graph: Graph, nodes: Sequence[int], inputs: Sequence[Value], lanes: int
) -> Iterator[Value]:
    """Like `inline` for scalar `inputs`, but yield the results `lanes` at a time. The last fills any spare lanes."""
    program, constants = graph.program(nodes)
    packer = _Packer(kernel, program, inputs, constants.tolist())
    for start in range(0, len(nodes), lanes):
        yield packer.vector(filled(program.outputs[start : start + lanes], lanes))


def filled(items: Sequence[int], lanes: int) -> list[int]:
    """`items`, with the last repeated until they fill whole vectors."""
    return [*items, *[items[-1]] * (-len(items) % lanes)]


def _packs(program: Program) -> dict[int, list[int]]:
    """For each costly operation, those that are computed with it. Equal depth means that none needs another."""
    depths: list[int] = []
    latest_inputs: list[int] = []
    groups = defaultdict(list)
    for position, operation in enumerate(program.operations):
        depths.append(max((depths[operand] for operand in operands(operation)), default=0) + (operation[0] in _COSTLY))
        own = operation[1][0] if operation[0] == "input" else 0
        latest_inputs.append(max((latest_inputs[operand] for operand in operands(operation)), default=own))
        if operation[0] in _COSTLY:
            groups[operation[0], depths[-1]].append(position)
    width = simd_width()
    # In the order of their inputs, the operands of a lattice need few shuffles.
    ordered = [sorted(group, key=latest_inputs.__getitem__) for group in groups.values()]
    packs = [group[start : start + width] for group in ordered for start in range(0, len(group), width)]
    return {position: pack for pack in packs for position in pack}


class _Packer:
    def __init__(self, kernel: Kernel, program: Program, inputs: Sequence[Value], constants: list[float]) -> None:
        self._kernel, self._operations, self._packs = kernel, program.operations, _packs(program)
        self._scalars = {
            position: inputs[arguments[0]] if name == "input" else kernel.value(constants[arguments[0]])
            for position, (name, arguments) in enumerate(program.operations)
            if name in ("input", "constant")
        }

    def scalar(self, position: int) -> Value:
        if self._operations[position][0] == "deferred":
            return self._numbers([position])
        if position not in self._scalars:
            pack = self._packs.get(position, [position])
            result = self._apply(filled(pack, 1 << (len(pack) - 1).bit_length()))
            self._scalars.update((member, result.lane(lane)) for lane, member in enumerate(pack))
        return self._scalars[position]

    def vector(self, positions: Sequence[int]) -> Value:
        if all(self._operations[position][0] in ("constant", "deferred") for position in positions):
            return self._numbers(positions)
        alike = len({self._operations[position][0] for position in positions}) == 1
        if not alike or len(positions) == 1 or any(p in self._scalars or p in self._packs for p in positions):
            return self._kernel.vector([self.scalar(p) for p in positions])
        result = self._apply(positions)
        self._scalars.update((member, result.lane(lane)) for lane, member in enumerate(positions))
        return result

    def _numbers(self, positions: Sequence[int]) -> Value:
        """Deferred numbers are read and packed outside all loops, so they cost no more than written ones."""
        kernel, places = self._kernel, [(position, self._operations[position][1][0]) for position in positions]
        with kernel.at_entry():
            return kernel.vector([self._scalars[p] if p in self._scalars else kernel.deferred[i] for p, i in places])

    def _apply(self, positions: Sequence[int]) -> Value:
        columns = zip(*(self._operations[position][1] for position in positions), strict=True)
        return apply(self._kernel, self._operations[positions[0]][0], *map(self.vector, columns))
