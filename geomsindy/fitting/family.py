"""The one form that every fit takes: ż = Σ aₖ Fₖ(z), where Fₖ is a term in one equation, or J∇ of a term."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sympy import Expr, Symbol

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.bases.evaluation import require_finite
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.printing import format_term

# Complexity only breaks ties, so it must not outweigh the evidence for a long term.
_MOST_OPERATIONS = 8.0
# Where a force and a potential fit alike, the potential keeps more structure.
_FORCE_OPERATIONS = 2.0


class Candidate(NamedTuple):
    """A term of the equation numbered `equation`, or of the Hamiltonian if that is None."""

    term: Expr
    equation: int | None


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
    """Candidate fields for a state called `names`, which may also depend on `extra_names`: inputs and time.

    Attributes
    ----------
    candidates
        The `size` free ones, then the fixed ones, whose coefficients are `fixed_values`.
    entries
        The field, with a row for each equation and nodes of `graph`.
    drive_names
        Those of `extra_names` that some candidate uses. They follow the state in `graph`'s symbols.
    operations
        The complexity of each free candidate.
    """

    def __init__(
        self,
        names: tuple[str, ...],
        extra_names: tuple[str, ...],
        free: Sequence[Candidate],
        fixed: dict[Candidate, float],
    ) -> None:
        self.names, self.dimension = names, len(names)
        self.candidates, self.size = (*free, *fixed), len(free)
        self.fixed_values = np.array(list(fixed.values()), dtype=float)
        complexity = {term: _complexity(term) for term in {candidate.term for candidate in self.candidates}}
        used = set().union(*(term.free_symbols for term in complexity))
        self.drive_names = tuple(name for name in extra_names if Symbol(name) in used)
        self.unused_inputs = [name for name in extra_names if name not in (*self.drive_names, "t")]
        self.graph = Graph([Symbol(name) for name in (*names, *self.drive_names)])
        self.entries = Entries.of(
            [
                (row, index, node, scale)
                for index, candidate in enumerate(self.candidates)
                for row, node, scale in candidate_field(self.graph, candidate, self.dimension)
            ]
        )
        self.operations = np.minimum([complexity[candidate.term] for candidate in free], _MOST_OPERATIONS)
        if any(candidate.equation is None for candidate in self.candidates):
            self.operations += [_FORCE_OPERATIONS * (candidate.equation is not None) for candidate in free]

    def with_fixed(self, coefficients: Floats) -> Floats:
        """The coefficients of all candidates, given those of the free ones."""
        return np.concatenate([coefficients, self.fixed_values])

    def label(self, index: int) -> str:
        """A candidate in words, such as ``x y in z'``."""
        term, equation = self.candidates[index]
        return f"{format_term(term, self.names)} in {'H' if equation is None else self.names[equation] + chr(39)}"

    def require_finite(self, nodes: Indices, values: Floats, first_sample: int = 0) -> None:
        """Raise an error that names the term and the sample, unless the (len(nodes), n) `values` are finite."""
        if not np.isfinite(values).all():
            owners = dict(zip(self.entries.node[::-1].tolist(), self.entries.coefficient[::-1].tolist(), strict=True))
            require_finite(values, [self.candidates[owners[node]].term for node in nodes.tolist()], first_sample)


def candidate_field(graph: Graph, candidate: Candidate, dimension: int) -> list[tuple[int, int, float]]:
    """The nonzero components of a candidate's field, each as (equation, node, scale)."""
    node = graph.node(candidate.term)
    if candidate.equation is not None:
        components = [(candidate.equation, 1.0, node)]
    else:
        half = dimension // 2
        slopes = [(i, slope) for i, slope in graph.gradient(node).items() if i < dimension]
        components = [(i + half, -1.0, slope) if i < half else (i - half, 1.0, slope) for i, slope in slopes]
    return [(row, bare, sign * scale) for row, sign, part in components for scale, bare in [graph.unscaled(part)]]


def _complexity(term: Expr) -> float:
    """The degree of a monomial, and something like it for other terms."""
    if term.is_number:
        return 0.0
    if term.is_Symbol:
        return 1.0
    if term.is_Pow and term.exp.is_number:
        return _complexity(term.base) + abs(float(term.exp) - 1)
    parts = [_complexity(argument) for argument in term.args]
    if term.is_Mul:
        return sum(parts) + 0.5 * (abs(term.as_coeff_Mul()[0]) != 1)
    return max(parts) + 1
