"""A family's field and its derivatives, as the tables of features and factors that the compiled loop reads."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.family import Entries, ModelFamily
from geomsindy.fitting.shooting.mass_solve import mass_tables

# A fit returns to the same few sets of terms and columns in each of its passes.
_KEPT_PATTERNS = 16


class Columns(NamedTuple):
    """Of `padded` columns, those from `first` on hold the derivatives by `constants`, and then by `members`."""

    first: int
    constants: tuple[int, ...]
    members: tuple[int, ...]
    padded: int


class _Pattern(NamedTuple):
    """The arguments that depend only on which coefficients are zero, and the entries behind those that do not."""

    places: dict[str, Any]
    field: Entries
    jacobian: Entries
    used: Indices


class FieldTables:
    """The features are the graph's `nodes`. With their products by accelerations, there are `size` of them."""

    def __init__(self, family: ModelFamily, has_outputs: bool) -> None:
        self._family, graph, dimension = family, family.graph, family.dimension
        self._pattern = lru_cache(maxsize=_KEPT_PATTERNS)(self._new_pattern)
        values = list(zip(*(part.tolist() for part in family.entries), strict=True))
        if has_outputs:  # They are further rows, with a last coefficient that is 1.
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
        self.nodes, self.size = nodes, len(nodes) * len(parts)

        def numbered(table: Entries, part: int = 0) -> Entries:
            return table._replace(node=np.searchsorted(nodes, table.node) + part * len(nodes))

        self._values, self._jacobian, self._by_constants = (
            Entries(*map(np.concatenate, zip(*map(numbered, kind, range(len(kind))), strict=True)))
            for kind in zip(*tables, strict=True)
        )
        forces = [(half * half + row - half, *rest) for row, *rest in values if half <= row < dimension]
        self._balance = numbered(Entries.of(masses + forces)) if masses else None

    def arguments(self, coefficients: Floats, columns: Columns, with_jacobian: bool) -> dict[str, Any]:
        """The kernel's arguments for the free `coefficients`."""
        values = np.concatenate([self._family.with_fixed(coefficients), [1.0]])
        places, field, jacobian, used = self._pattern((values != 0).tobytes(), columns, with_jacobian)
        return {
            **places,
            **({} if self._balance is None else mass_tables(self._balance, values, used, len(self.nodes))),
            "field_factors": field.scale * values[field.coefficient],
            "jacobian_factors": jacobian.scale * values[jacobian.coefficient],
        }

    def _new_pattern(self, nonzero: bytes, wanted: Columns, with_jacobian: bool) -> _Pattern:
        family, dimension, active = self._family, self._family.dimension, np.frombuffer(nonzero, dtype=bool)
        first, constants, members, padded = wanted
        columns = np.zeros(len(active), dtype=np.intp)
        columns[list(members)] = first + len(constants) + np.arange(len(members))
        field = self._values.take(active[self._values.coefficient] & (self._values.node < len(self.nodes)))
        forcing = self._values.take(columns[self._values.coefficient] > 0)
        # From here on an entry's row is its place in the matrix. The derivative by a coefficient has the last, 1.
        parts = [
            field._replace(row=field.row * padded),
            forcing._replace(
                row=forcing.row * padded + columns[forcing.coefficient], coefficient=np.full_like(forcing.row, -1)
            ),
        ]
        if constants:
            columns = np.zeros(len(family.constant_names), dtype=np.intp)
            columns[list(constants)] = first + np.arange(len(constants))
            row, constant = np.divmod((slopes := self._by_constants).row, len(columns))
            kept = (columns[constant] > 0) & active[slopes.coefficient]
            parts.append(slopes._replace(row=row * padded + columns[constant]).take(kept))
        field = Entries(*map(np.concatenate, zip(*parts, strict=True)))
        is_output = field.row >= dimension * padded
        field = field._replace(row=field.row - is_output * dimension * padded).take(is_output.argsort(kind="stable"))
        jacobian = self._jacobian.take(active[self._jacobian.coefficient] & with_jacobian)
        filled, slots = np.unique(jacobian.row, return_inverse=True)
        places = {
            "nfield": int((~is_output).sum()),
            "noutput": int(is_output.sum()),
            "field_pairs": np.column_stack([field.row, field.node]),
            "njacobian": len(slots),
            "jacobian_pairs": np.column_stack([slots, jacobian.node]),
            "row_bounds": np.searchsorted(filled, np.arange(dimension + len(family.outputs) + 1) * dimension),
            "slot_offsets": filled % dimension * padded,
        }
        return _Pattern(places, field, jacobian, np.concatenate([field.node, jacobian.node]))
