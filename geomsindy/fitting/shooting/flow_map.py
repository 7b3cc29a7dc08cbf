"""Follow a family's field along segments of a record: the arguments and buffers of the compiled loop."""

from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.shooting.cells import Cells
from geomsindy.fitting.shooting.delays import delayed_drive
from geomsindy.fitting.shooting.field_tables import Columns, FieldTables
from geomsindy.fitting.shooting.record import Record, Segments
from geomsindy.fitting.shooting.stepping import Stepping
from geomsindy.fitting.shooting.stiff import stiff_kernel
from geomsindy.fitting.shooting.tangent import Variant, arguments_of, tangent_kernel
from geomsindy.integrators.blocks import aligned
from geomsindy.integrators.fixed.elimination import Elimination
from geomsindy.jit import FLOATS, CompiledKernel, Kernel, compile_evaluator, inline

_COLUMNS_AT_ONCE = 8
# The sums of a state this large are long, and more columns at once hide their latency.
_WIDE_STATE, _WIDE_COLUMNS = 24, 16
# A small matrix leaves the loop waiting on its own results, so segments then share the lanes of a vector.
_LANES, _COLUMNS_IN_LANES, _SMALL_MATRIX = 4, 4, 1500
# Longer evaluators hold so many values at once that their careful compile takes longer than it saves.
_CAREFUL_INSTRUCTIONS = 1500


class Followed(NamedTuple):
    """What following segments gives beside their states.

    Attributes
    ----------
    tangents
        (segments, rows, columns) the weighted residual, and the weighted outputs' derivatives.
    ends
        (segments, d, columns) the state at the sample after each linked segment, and its derivatives.
    """

    tangents: Floats
    ends: Floats


# ``follow(segments, starts, linked, states)`` writes the states at the samples.
Follow = Callable[[Segments, Floats, Mask, Floats], Followed]


class Tangents(NamedTuple):
    """Derivatives by `nfree` components of the start, in units of their scale, by `constants`, and by `members`.

    Each row is one measured variable, times its `weights`, summed over `pooled` consecutive samples.
    Following them ends in a FloatingPointError as soon as the misfit is not finite, or is above `most_misfit`.
    """

    weights: Floats
    nfree: int
    constants: Indices
    members: Indices
    pooled: int = 1
    most_misfit: float = np.inf


class FlowMap:
    """The compiled features of a family and their derivatives."""

    def __init__(self, family: ModelFamily) -> None:
        self.family = family
        self.has_outputs = bool((family.outputs >= family.dimension).any())
        self._tables = FieldTables(family, self.has_outputs)
        self._evaluator = cache(self._new_evaluator)

    def outputs(self, record: Record, states: Floats, constants: Floats) -> Floats:
        """The (N, measured) readings that `states` would give, with the (runs, constants) values `constants`."""
        if not self.has_outputs:
            return states[:, self.family.outputs]
        return self._outputs(self.arguments(record, states, constants)).T

    def arguments(self, record: Record, states: Floats, constants: Floats) -> Floats:
        """The values of all the family's symbols at each sample, of shape (symbols, N)."""
        return np.vstack([states.T, self._drives(record, constants)[:, :, 0].T, constants[record.runs].T])

    def delays(self, constants: Floats) -> Floats:
        """The (delayed inputs, runs) delays, given the (runs, constants) values `constants`."""
        others = np.zeros((len(self.family.graph.symbols) - constants.shape[1], len(constants)))
        return self._delays(np.vstack([others, constants.T]))

    def _drives(self, record: Record, constants: Floats) -> Floats:
        """The record's drives, and then two for each delayed input."""
        family = self.family
        if not family.delayed:
            return record.drives
        delays = self.delays(constants)
        columns = (family.drive_names.index(call.args[0].name) for call in family.delayed)
        return np.hstack([record.drives, *(delayed_drive(record, *pair) for pair in zip(columns, delays, strict=True))])

    @cached_property
    def _delays(self) -> Callable[[Floats], Floats]:
        return compile_evaluator(
            self.family.graph, [self.family.graph.node(call.args[1]) for call in self.family.delayed]
        )

    @cached_property
    def _outputs(self) -> Callable[[Floats], Floats]:
        return compile_evaluator(self.family.graph, self.family.outputs.tolist())

    def _new_evaluator(self, lanes: int) -> CompiledKernel:
        """The kernel that fills the features from a point."""
        kernel, graph = Kernel(FLOATS, FLOATS), self.family.graph
        point, features = (Cells(kernel, array, lanes) for array in kernel.arguments)
        symbols = [point[i] for i in range(len(graph.symbols))]
        for i, value in enumerate(inline(kernel, graph, self._tables.nodes.tolist(), symbols)):
            features[i] = value
        return kernel.compile(quickly=len(kernel.lines) > _CAREFUL_INSTRUCTIONS)

    def _variant(self, stepping: Stepping, columns: int, independent: int) -> Variant:
        """The fastest form of the loop for so many `independent` segments."""
        dimension = self.family.dimension
        traits = (self.has_outputs and columns > 0, self.family.mass is not None, stepping.is_plain)
        if stepping.tolerance:
            independent = 0
        if not columns:  # Idle lanes cost little here, and less than the compile of another loop.
            return Variant(1, _LANES if independent else 1, *traits)
        if independent >= _LANES and dimension * columns <= _SMALL_MATRIX:
            return Variant(_COLUMNS_IN_LANES, _LANES, *traits)
        return Variant(_WIDE_COLUMNS if dimension >= _WIDE_STATE else _COLUMNS_AT_ONCE, 1, *traits)

    def follower(
        self,
        record: Record,
        scale: Floats,
        stepping: Stepping,
        longest_substep: float,
        coefficients: Floats,
        constants: Floats,
        tangents: Tangents | None = None,
        independent: int = 0,
    ) -> Follow:
        """A function that follows segments with the free `coefficients` and each run's `constants`.

        It is made for so many `independent` segments. Only if there are none may a start carry on from the last
        segment. Several threads may call it at once.
        """
        none = np.empty(0, dtype=np.intp)
        wanted = tangents or Tangents(record.values, 0, none, none)
        weights, nfree, varying, members, pooled, most_misfit = wanted
        columns = 1 + nfree + len(varying) + len(members) if tangents else 0
        width, lanes, _, has_mass, _ = variant = self._variant(stepping, columns, independent)
        dimension, padded = record.dimension, max(-(-columns // width) * width, 1)
        drives = self._drives(record, constants)
        layout = Columns(1 + nfree, tuple(varying.tolist()), tuple(members.tolist()), padded)
        shared = {
            **stepping.tables,
            **self._tables.arguments(coefficients, layout, bool(tangents or stepping.tolerance)),
            "nconstants": len(self.family.constant_names),
            "outputs": self.family.outputs,
            "evaluate": self._evaluator(lanes).address,
            "dimension": dimension,
            "split": dimension // 2,
            "ndrives": drives.shape[1],
            "padded": padded,
            "columns": columns,
            "longest_substep": longest_substep,
            "scale": scale,
            "nfree": nfree,
            "steps": record.steps,
            "drives": drives,
            "measured": record.measured,
            "values": record.values,
            "weights": weights,
            "pooled": pooled,
            "most_misfit": most_misfit,
        }

        kernel, names = (stiff_kernel if stepping.tolerance else tangent_kernel)(variant), arguments_of(has_mass)

        def follow(segments: Segments, starts: Floats, linked: Mask, states: Floats) -> Followed:
            count, rows = len(segments.first), -(-int(segments.length.max()) // pooled) * record.measured
            out = np.zeros(count * rows * columns + width)
            ends = np.empty((count * bool(linked.any()), dimension, padded))
            given = shared | {
                "point": np.empty(lanes * len(self.family.graph.symbols)),
                "features": np.empty(lanes * self._tables.size),
                "mass": np.empty(lanes * (dimension * dimension + width) * has_mass),
                "jacobian": np.empty(lanes * (len(shared["slot_offsets"]) + width)),
                "work": aligned(lanes * ((shared["nstages"] + 3) * dimension + record.measured) * padded),
                "system": np.zeros(Elimination.memory_size(dimension, padded) * bool(stepping.tolerance)),
                "nsegments": count,
                "first": np.ascontiguousarray(segments.first),
                "length": np.ascontiguousarray(segments.length),
                "starts": np.hstack([starts, constants[record.runs[segments.first]]]),
                "states": states,
                "linked": linked.astype(np.intp),
                "ends": ends,
                "out": out,
                "out_stride": rows * columns,
            }
            if kernel(*(given[name] for name in names)):
                raise FloatingPointError
            return Followed(out[:-width].reshape(count, rows, columns), ends[:, :, :columns])

        return follow


@lru_cache(maxsize=32)
def flow_map_of(family: ModelFamily) -> FlowMap:
    """The flow map of a family, compiled on first use."""
    return FlowMap(family)
