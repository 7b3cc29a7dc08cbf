"""Follow a family's field along segments of a record: the tables and buffers of the compiled loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.family import Entries, ModelFamily
from geomsindy.fitting.shooting.delays import delayed_drive
from geomsindy.fitting.shooting.mass_solve import mass_tables
from geomsindy.fitting.shooting.record import Record, Segments
from geomsindy.fitting.shooting.stiff import stiff_kernel
from geomsindy.fitting.shooting.tangent import arguments_of, tangent_kernel
from geomsindy.integrators.fixed.elimination import Elimination
from geomsindy.integrators.tableaus import Tableau
from geomsindy.jit import FLOATS, Kernel, compile_evaluator, inline

_COLUMNS_AT_ONCE = 8
_MOST_SWEEPS = 200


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
    """

    weights: Floats
    nfree: int
    constants: Indices
    members: Indices
    pooled: int = 1


@dataclass(frozen=True, eq=False)
class Stepping:
    """A Runge–Kutta method. `sweeps` fixes the number of fixed-point sweeps of an implicit one.

    With a `tolerance` it is the stiff method, which chooses its own steps.
    """

    tableau: Tableau
    sweeps: int | None = None
    tolerance: float = 0.0

    @cached_property
    def tables(self) -> dict[str, Any]:
        """The kernel's arguments for this method."""
        t = self.tableau
        factors = np.stack([np.vstack([t.a, t.b]), np.vstack([t.a_momentum, t.b_momentum])], axis=2)
        stage, source = np.nonzero(factors.any(axis=2))
        implicit = bool((source >= stage).any())
        return {
            "nstages": len(t.b),
            "stage_bounds": np.searchsorted(stage, np.arange(len(t.b) + 2)),
            "stage_sources": np.ascontiguousarray(source),
            "stage_factors": np.ascontiguousarray(factors[stage, source]),
            "nodes": np.array(t.c, dtype=float),
            "tolerance": self.tolerance,
            "implicit": int(implicit),
            "sweeps": (self.sweeps or _MOST_SWEEPS) if implicit else 1,
            "must_converge": int(implicit and self.sweeps is None),
        }


class FlowMap:
    """The compiled features of a family and their derivatives."""

    def __init__(self, family: ModelFamily) -> None:
        self.family, graph, dimension = family, family.graph, family.dimension
        self.has_outputs = bool((family.outputs >= dimension).any())
        values = list(zip(*(part.tolist() for part in family.entries), strict=True))
        if self.has_outputs:  # They are further rows, with a last coefficient that is 1.
            values += [(dimension + i, -1, node, 1.0) for i, node in enumerate(family.outputs.tolist())]
        half, masses = dimension // 2, list(zip(*(part.tolist() for part in family.mass or ()), strict=True))
        gradients = {node: graph.gradient(node) for node in {entry[2] for entry in values + masses}}

        def slopes(entries: list[tuple[int, int, int, float]], first: int, count: int) -> Entries:
            """By `count` symbols from `first` on. An entry's row is the place row × count + symbol."""
            return Entries.of(
                [
                    (row * count + symbol - first, coefficient, node, scale * factor)
                    for row, coefficient, feature, scale in entries
                    for symbol, slope in gradients[feature].items()
                    if 0 <= symbol - first < count
                    for factor, node in [graph.unscaled(slope)]
                ]
            )

        count = len(family.constant_names)
        # The entries of f − M q̈: first those of f, and then those that each component of q̈ multiplies.
        parts = [values, *([] for _ in range(half if masses else 0))]
        for place, coefficient, node, scale in masses:
            parts[1 + place % half].append((half + place // half, coefficient, node, -scale))
        tables = [
            (Entries.of(part), slopes(part, 0, dimension), slopes(part, len(graph.symbols) - count, count))
            for part in parts
        ]
        nodes = np.unique(np.concatenate([table.node for own in tables for table in own]))
        self._nfeatures, self._nproducts = len(nodes), len(nodes) * (len(parts) - 1)

        def numbered(table: Entries, part: int = 0) -> Entries:
            return table._replace(node=np.searchsorted(nodes, table.node) + part * len(nodes))

        self._values, self._jacobian, self._by_constants = (
            Entries(*map(np.concatenate, zip(*map(numbered, kind, range(len(kind))), strict=True)))
            for kind in zip(*tables, strict=True)
        )
        forces = [(half * half + row - half, *rest) for row, *rest in values if half <= row < dimension]
        self._balance = numbered(Entries.of(masses + forces)) if masses else None
        kernel = Kernel(FLOATS, FLOATS)
        point, features = kernel.arguments
        for i, value in enumerate(inline(kernel, graph, nodes.tolist(), [point[i] for i in range(len(graph.symbols))])):
            features[i] = value
        self._evaluate = kernel.compile()

    def outputs(self, record: Record, states: Floats, constants: Floats) -> Floats:
        """The (N, measured) readings that `states` would give, with the (runs, constants) values `constants`."""
        if not self.has_outputs:
            return states[:, self.family.outputs]
        return self._outputs(self.arguments(record, states, constants)).T

    def arguments(self, record: Record, states: Floats, constants: Floats) -> Floats:
        """The values of all the family's symbols at each sample, of shape (symbols, N)."""
        return np.vstack([states.T, self._drives(record, constants)[:, :, 0].T, constants[record.runs].T])

    def _drives(self, record: Record, constants: Floats) -> Floats:
        """The record's drives, and then two for each delayed input."""
        family = self.family
        if not family.delayed:
            return record.drives
        delays = self._delays(
            np.vstack([np.zeros((len(family.graph.symbols) - constants.shape[1], len(constants))), constants.T])
        )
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

    def follower(
        self,
        record: Record,
        scale: Floats,
        stepping: Stepping,
        longest_substep: float,
        coefficients: Floats,
        constants: Floats,
        tangents: Tangents | None = None,
    ) -> Follow:
        """A function that follows segments with the free `coefficients` and each run's `constants`.

        Several threads may call it at once.
        """
        none = np.empty(0, dtype=np.intp)
        wanted = tangents or Tangents(record.values, 0, none, none)
        weights, nfree, varying, members, pooled = wanted
        width = _COLUMNS_AT_ONCE if tangents else 1
        columns = 1 + nfree + len(varying) + len(members) if tangents else 0
        dimension, padded = record.dimension, max(-(-columns // width) * width, 1)
        drives = self._drives(record, constants)
        shared = {
            **stepping.tables,
            **self._tables(coefficients, wanted, padded, bool(tangents or stepping.tolerance)),
            "nconstants": len(self.family.constant_names),
            "outputs": self.family.outputs,
            "evaluate": self._evaluate.address,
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
        }

        has_mass, kernel_of = self._balance is not None, stiff_kernel if stepping.tolerance else tangent_kernel
        kernel, names = kernel_of(width, self.has_outputs and bool(tangents), has_mass), arguments_of(has_mass)

        def follow(segments: Segments, starts: Floats, linked: Mask, states: Floats) -> Followed:
            count, rows = len(segments.first), -(-int(segments.length.max()) // pooled) * record.measured
            out = np.zeros(count * rows * columns + width)
            ends = np.empty((count * bool(linked.any()), dimension, padded))
            given = shared | {
                "point": np.empty(len(self.family.graph.symbols)),
                "features": np.empty(self._nfeatures + self._nproducts),
                "mass": np.empty(dimension * dimension + width if has_mass else 0),
                "jacobian": np.empty(len(shared["slot_offsets"]) + width),
                "work": np.zeros(((shared["nstages"] + 3) * dimension + record.measured) * padded),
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
            kernel(*(given[name] for name in names))
            return Followed(out[:-width].reshape(count, rows, columns), ends[:, :, :columns])

        return follow

    def _tables(self, coefficients: Floats, tangents: Tangents, padded: int, with_jacobian: bool) -> dict[str, Any]:
        family, dimension, count = self.family, self.family.dimension, len(tangents.constants)
        values = np.append(family.with_fixed(coefficients), 1.0)
        columns = np.zeros(len(values), dtype=np.intp)
        columns[tangents.members] = 1 + tangents.nfree + count + np.arange(len(tangents.members))
        field = self._values.take((values[self._values.coefficient] != 0) & (self._values.node < self._nfeatures))
        forcing = self._values.take(columns[self._values.coefficient] > 0)
        # Each part is the places in the matrix, the features and their factors.
        parts = [
            (field.row * padded, field.node, field.scale * values[field.coefficient]),
            (forcing.row * padded + columns[forcing.coefficient], forcing.node, forcing.scale),
        ]
        if count:
            columns = np.zeros(len(family.constant_names), dtype=np.intp)
            columns[tangents.constants] = 1 + tangents.nfree + np.arange(count)
            row, constant = np.divmod(self._by_constants.row, len(columns))
            factors = self._by_constants.scale * values[self._by_constants.coefficient]
            kept = (columns[constant] > 0) & (factors != 0)
            parts.append(((row * padded + columns[constant])[kept], self._by_constants.node[kept], factors[kept]))
        destinations, nodes, factors = map(np.concatenate, zip(*parts, strict=True))
        noutput = 0
        if self.has_outputs:
            order = np.argsort(is_output := destinations >= dimension * padded, kind="stable")
            destinations = (destinations - is_output * dimension * padded)[order]
            nodes, factors, noutput = nodes[order], factors[order], int(is_output.sum())
        jacobian = self._jacobian.take((values[self._jacobian.coefficient] != 0) & with_jacobian)
        places, slots = np.unique(jacobian.row, return_inverse=True)
        used = np.concatenate([nodes, jacobian.node])
        return ({} if self._balance is None else mass_tables(self._balance, values, used, self._nfeatures)) | {
            "nfield": len(destinations) - noutput,
            "noutput": noutput,
            "field_pairs": np.column_stack([destinations, nodes]),
            "field_factors": factors,
            "njacobian": len(slots),
            "jacobian_pairs": np.column_stack([slots, jacobian.node]),
            "jacobian_factors": jacobian.scale * values[jacobian.coefficient],
            "row_bounds": np.searchsorted(places, np.arange(dimension + len(family.outputs) + 1) * dimension),
            "slot_offsets": places % dimension * padded,
        }


@lru_cache(maxsize=32)
def flow_map_of(family: ModelFamily) -> FlowMap:
    """The flow map of a family, compiled on first use."""
    return FlowMap(family)
