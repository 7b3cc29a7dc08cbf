"""Follow a library's field along segments of a record: the tables and buffers of the compiled loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.family import Entries, ModelFamily
from geomsindy.fitting.shooting.record import Record, Segments
from geomsindy.fitting.shooting.tangent import ARGUMENTS, tangent_kernel
from geomsindy.integrators.tableaus import Tableau
from geomsindy.jit import FLOATS, Kernel, inline

_COLUMNS_AT_ONCE = 8
_MOST_SWEEPS = 200

# ``follow(segments, starts, states)`` writes the states at the samples, and returns the weighted tangents.
Follow = Callable[[Segments, Floats, Floats], Floats]


class Tangents(NamedTuple):
    """Derivatives by the first `nfree` components of the start and by the coefficients `members`.

    Each row is one measured variable, times its `weights`, summed over `pooled` consecutive samples.
    """

    weights: Floats
    nfree: int
    members: Indices
    pooled: int = 1


@dataclass(frozen=True, eq=False)
class Stepping:
    """A Runge–Kutta method. `sweeps` fixes the number of fixed-point sweeps of an implicit one."""

    tableau: Tableau
    sweeps: int | None = None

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
            "sweeps": (self.sweeps or _MOST_SWEEPS) if implicit else 1,
            "must_converge": int(implicit and self.sweeps is None),
        }


class FlowMap:
    """The compiled features of a library and their derivatives."""

    def __init__(self, family: ModelFamily) -> None:
        self.family, graph, dimension = family, family.graph, family.dimension
        slopes = {node: graph.gradient(node) for node in set(family.entries.node.tolist())}
        # A row of the Jacobian's entries is the place row × dimension + column.
        jacobian = Entries.of(
            [
                (row * dimension + column, coefficient, node, scale * factor)
                for row, coefficient, feature, scale in zip(*(part.tolist() for part in family.entries), strict=True)
                for column, slope in slopes[feature].items()
                if column < dimension
                for factor, node in [graph.unscaled(slope)]
            ]
        )
        nodes = np.union1d(family.entries.node, jacobian.node)
        self._field, self._jacobian = (
            e._replace(node=np.searchsorted(nodes, e.node)) for e in (family.entries, jacobian)
        )
        self._nfeatures = len(nodes)
        kernel = Kernel(FLOATS, FLOATS)
        point, features = kernel.arguments
        for i, value in enumerate(inline(kernel, graph, nodes.tolist(), [point[i] for i in range(len(graph.symbols))])):
            features[i] = value
        self._evaluate = kernel.compile()

    def follower(
        self,
        record: Record,
        scale: Floats,
        stepping: Stepping,
        longest_substep: float,
        coefficients: Floats,
        tangents: Tangents | None = None,
    ) -> Follow:
        """A function that follows segments with the given free `coefficients`. Several threads may call it at once.

        With `tangents` it returns an array of shape (segments, rows, 1 + nfree + len(members)): the weighted residual,
        and the weighted state's derivatives by the start, in units of `scale`, and by the coefficients.
        """
        weights, nfree, members, pooled = tangents or (record.values, 0, np.empty(0, dtype=np.intp), 1)
        width = _COLUMNS_AT_ONCE if tangents else 1
        columns = 1 + nfree + len(members) if tangents else 0
        dimension, padded = record.dimension, max(-(-columns // width) * width, 1)
        shared = {
            **stepping.tables,
            **self._tables(coefficients, members, 1 + nfree, padded, bool(tangents)),
            "evaluate": self._evaluate.address,
            "dimension": dimension,
            "split": dimension // 2,
            "ndrives": record.drives.shape[1],
            "padded": padded,
            "columns": columns,
            "longest_substep": longest_substep,
            "scale": scale,
            "nfree": nfree,
            "steps": record.steps,
            "drives": record.drives,
            "measured": record.measured,
            "values": record.values,
            "weights": weights,
            "pooled": pooled,
        }

        def follow(segments: Segments, starts: Floats, states: Floats) -> Floats:
            count, rows = len(segments.first), -(-int(segments.length.max()) // pooled) * record.measured
            out = np.zeros(count * rows * columns + width)
            given = shared | {
                "point": np.empty(dimension + record.drives.shape[1]),
                "features": np.empty(self._nfeatures),
                "jacobian": np.empty(len(shared["slot_offsets"]) + width),
                "work": np.zeros((shared["nstages"] + 2) * dimension * padded),
                "nsegments": count,
                "first": np.ascontiguousarray(segments.first),
                "length": np.ascontiguousarray(segments.length),
                "starts": np.ascontiguousarray(starts),
                "states": states,
                "out": out,
                "out_stride": rows * columns,
            }
            tangent_kernel(width)(*(given[name] for name in ARGUMENTS))
            return out[:-width].reshape(count, rows, columns)

        return follow

    def _tables(
        self, coefficients: Floats, members: Indices, first_column: int, padded: int, tangents: bool
    ) -> dict[str, Any]:
        values, dimension = self.family.with_fixed(coefficients), self.family.dimension
        columns = np.zeros(len(values), dtype=np.intp)
        columns[members] = first_column + np.arange(len(members))
        field = self._field.take(values[self._field.coefficient] != 0)
        forcing = self._field.take(columns[self._field.coefficient] > 0)
        jacobian = self._jacobian.take((values[self._jacobian.coefficient] != 0) & tangents)
        places, slots = np.unique(jacobian.row, return_inverse=True)
        destinations = np.concatenate([field.row * padded, forcing.row * padded + columns[forcing.coefficient]])
        return {
            "nfield": len(destinations),
            "field_pairs": np.column_stack([destinations, np.concatenate([field.node, forcing.node])]),
            "field_factors": np.concatenate([field.scale * values[field.coefficient], forcing.scale]),
            "njacobian": len(slots),
            "jacobian_pairs": np.column_stack([slots, jacobian.node]),
            "jacobian_factors": jacobian.scale * values[jacobian.coefficient],
            "row_bounds": np.searchsorted(places, np.arange(dimension + 1) * dimension),
            "slot_offsets": places % dimension * padded,
        }


@lru_cache(maxsize=32)
def flow_map_of(family: ModelFamily) -> FlowMap:
    """The flow map of a library, compiled on first use."""
    return FlowMap(family)
