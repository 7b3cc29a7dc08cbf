"""A structure as tables of graph nodes: the one form that every fit takes, M ż = Σ aₖ Fₖ(z; c) and y = h(z; c)."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sympy import Dummy, Expr, Symbol

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.bases.evaluation import require_finite
from geomsindy.regression.bounds import Bounds
from geomsindy.structures import Candidate, Structure
from geomsindy.symbolic.delays import delays_in, require_input_delays
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.printing import format_term

# Complexity only breaks ties, so it must not outweigh the evidence for a long term.
_MOST_OPERATIONS = 8.0


class Entries(NamedTuple):
    """The sums ``Σ a[coefficient] * scale * node`` by `row`, as arrays of one length."""

    row: Indices
    coefficient: Indices
    node: Indices
    scale: Floats

    @classmethod
    def of(cls, entries: Sequence[tuple[int, int, int, float]]) -> "Entries":
        """The arrays of a list of (row, coefficient, node, scale)."""
        row, coefficient, node, scale = np.array(entries, dtype=float).reshape(-1, 4).T
        return cls(row.astype(np.intp), coefficient.astype(np.intp), node.astype(np.intp), scale)

    def take(self, which: Mask | Indices) -> "Entries":
        """Some of the entries."""
        return Entries(self.row[which], self.coefficient[which], self.node[which], self.scale[which])


class ModelFamily:
    """The candidate fields of `structure`.

    Attributes
    ----------
    candidates
        The `size` free ones, then the fixed ones, whose coefficients are `fixed_values`.
    graph
        Its symbols are the states `names`, then those drives that are used, `drive_names`, then two for each of the
        `delayed` inputs, which is linear in its delay near the present one, and last `constant_names`.
    entries
        The field, with a row for each equation and nodes of `graph`.
    mass
        The mass matrix of the state's second half, with a row for each of its places. None for the identity.
    output_names, outputs
        The columns of the data, and the node that each measures. That of a plain state is the state's number.
    operations
        The complexity of each free candidate.
    bounds
        On the free coefficients, if the method has constraints.
    """

    bounds: Bounds | None = None

    def __init__(self, structure: Structure) -> None:
        self.structure, variables = structure, structure.variables
        self.names, self.dimension, self.constant_names = variables.names, len(variables.names), variables.constants
        self.candidates, self.size = (*structure.free, *structure.fixed), len(structure.free)
        self.fixed_values = np.array(list(structure.fixed.values()), dtype=float)
        complexity = {term: term_complexity(term) for term in {candidate.term for candidate in self.candidates}}
        parts = [
            *complexity,
            *variables.measured.values(),
            *(entry for row in structure.poisson or () for entry in row),
        ]
        used = set().union(*(part.free_symbols for part in parts))
        self.drive_names = tuple(name for name in variables.drives if Symbol(name) in used)
        self.unused_inputs = [name for name in variables.inputs if name not in self.drive_names]
        self.unused_constants = [name for name in self.constant_names if Symbol(name) not in used]
        self.delayed = delays_in(parts)
        require_input_delays(self.delayed, variables.inputs, self.constant_names)
        pairs = [(Dummy(), Dummy()) for _ in self.delayed]
        drives = [*map(Symbol, self.drive_names), *(symbol for pair in pairs for symbol in pair)]
        self.graph = graph = Graph([*map(Symbol, self.names), *drives, *map(Symbol, self.constant_names)])
        for call, (offset, slope) in zip(self.delayed, pairs, strict=True):
            graph.define(call, graph.node(offset + slope * call.args[1]))
        self.entries, mass = self._entries(structure.field), self._entries(structure.mass)
        self.mass = mass if len(mass.row) else None
        self.output_names = tuple(variables.measured)
        self.outputs = np.array([graph.node(output) for output in variables.measured.values()], dtype=np.intp)
        self.operations = np.array(
            [min(complexity[free.term], _MOST_OPERATIONS) + structure.extra_operations(free) for free in structure.free]
        )

    @cached_property
    def kinematic(self) -> Mask:
        """The states whose rate is known to be another state."""
        entries = self.entries
        plain = entries.row[(entries.coefficient >= self.size) & (entries.node < self.dimension)]
        return np.isin(np.arange(self.dimension), plain) & (np.bincount(entries.row, minlength=self.dimension) == 1)

    @cached_property
    def velocities(self) -> Mask:
        """The states that are known to be the rate of another."""
        return np.isin(np.arange(self.dimension), self.entries.node[self.kinematic[self.entries.row]])

    def _entries(self, parts: Callable[[Graph, Candidate], Iterable[tuple[int, int]]]) -> Entries:
        return Entries.of(
            [
                (row, index, node, scale)
                for index, candidate in enumerate(self.candidates)
                for row, component in parts(self.graph, candidate)
                for scale, node in [self.graph.unscaled(component)]
            ]
        )

    def with_fixed(self, coefficients: Floats) -> Floats:
        """The coefficients of all candidates, given those of the free ones."""
        return np.concatenate([coefficients, self.fixed_values])

    def limits(self, threshold: float) -> Floats:
        """The least size of each free candidate's coefficient under a `threshold`, which spares the anchor."""
        return np.array([threshold * (free != self.structure.anchor) for free in self.structure.free])

    def label(self, index: int) -> str:
        """A candidate in words, such as ``x y in z'``."""
        term, (kind, name) = self.candidates[index]
        if self.candidates[index] == self.structure.anchor:
            return "the fixed terms"
        if kind == "force" and self.mass:
            return f"{format_term(term, self.names)} in the force on {name}"
        return f"{format_term(term, self.names)} in {name}" + "'" * (kind != "energy")

    def require_finite(self, nodes: Indices, values: Floats, first_sample: int = 0) -> None:
        """Raise an error that names the term and the sample, unless the (len(nodes), n) `values` are finite."""
        if not np.isfinite(values).all():
            owners = dict(zip(self.entries.node[::-1].tolist(), self.entries.coefficient[::-1].tolist(), strict=True))
            require_finite(values, [self.candidates[owners[node]].term for node in nodes.tolist()], first_sample)


def term_complexity(term: Expr) -> float:
    """The degree of a monomial, and something like it for other terms."""
    if term.is_number:
        return 0.0
    if term.is_Symbol:
        return 1.0
    if term.is_Pow and term.exp.is_number:
        return term_complexity(term.base) + abs(float(term.exp) - 1)
    parts = [term_complexity(argument) for argument in term.args]
    if term.is_Mul:
        return sum(parts) + 0.5 * (abs(term.as_coeff_Mul()[0]) != 1)
    return max(parts) + 1
