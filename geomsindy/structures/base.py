"""What every structure is: sums of terms with unknown coefficients, and the field that each term gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from sympy import Expr

from geomsindy.arrays import Floats, Indices
from geomsindy.structures.variables import Variables
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.poisson import PoissonMatrix

# The factor of this many columns takes 1 GB with its working copies, and selecting on it takes minutes.
MOST_COUPLED = 5000
# Where a force and a term of H or L fit alike, the term keeps more structure.
FORCE_OPERATIONS = 2.0


def require_solvable(count: int) -> None:
    """Refuse a problem with too many unknowns."""
    if count > MOST_COUPLED:
        raise ValueError(
            f"This fit would solve for {count:,} coefficients together, over the limit of {MOST_COUPLED:,}. "
            "Lower the order of the basis, or give each equation its own terms."
        )


class Line(NamedTuple):
    """One sum of a model: the "rate" of the state `name`, the "force" on it, or the "energy" called `name`."""

    kind: str
    name: str


class Candidate(NamedTuple):
    """A term that `line` may hold."""

    term: Expr
    line: Line


class Table(NamedTuple):
    """The labels of one array of a result: a row for each of `terms`, and a column for each of `lines`."""

    terms: tuple[Expr, ...]
    lines: tuple[Line, ...]

    def cells(self) -> list[Candidate]:
        """Every term in every line, row by row."""
        return [Candidate(term, line) for term in self.terms for line in self.lines]


class Structure(ABC):
    """The models M ż = Σ aₖ Fₖ(z; c) that a method can find. A subclass lists its terms, and says what Fₖ each gives.

    Attributes
    ----------
    tables
        How a result lays out its coefficients.
    free, fixed
        The candidates whose coefficients are sought, and the nonzero coefficients that are known.
    anchor
        Where every multiple of a model is the same model, the last free candidate if its coefficient is to be 1.
    poisson
        The matrix B of ż = B ∇H, if it was given.
    """

    anchor: Candidate | None = None
    poisson: PoissonMatrix | None = None

    def __init__(self, variables: Variables, tables: Sequence[Table]) -> None:
        self.variables, self.tables = variables, tuple(tables)
        self.free: list[Candidate] = []
        self.fixed: dict[Candidate, float] = {}

    @abstractmethod
    def candidate_named(self, key: Any, label: str) -> Candidate:
        """The candidate that a user's `key` names, as in ``fixed``. `label` is what to call the option in an error."""

    def field(self, graph: Graph, candidate: Candidate) -> Iterable[tuple[int, int]]:
        """The nonzero components of Fₖ, as (number of the state, node of `graph`). A rate or a force is its term."""
        return [(self._rows[candidate.line.name], graph.node(candidate.term))]

    def mass(self, graph: Graph, candidate: Candidate) -> list[tuple[int, int]]:
        """What a candidate adds to the (n, n) mass matrix of the state's second half, as (n × row + column, node).

        If none adds anything, M is the identity.
        """
        return []

    def extra_operations(self, candidate: Candidate) -> float:
        """What a candidate costs beyond its term's own complexity, to break ties between lines."""
        return 0.0

    def offer(self, candidates: Sequence[Candidate], fixed: Mapping[Candidate, float]) -> None:
        """Set the candidates. Those that are `fixed` are not sought, and one that is fixed at zero is left out."""
        if not candidates:
            raise ValueError(
                "The basis has no term that could move this state. Add terms; in H or L a constant does nothing."
            )
        self.free = [candidate for candidate in candidates if candidate not in fixed]
        self.fixed = {candidate: value for candidate, value in fixed.items() if value}

    def arrays(self, values: Floats) -> list[Floats]:
        """A (terms, lines) array for each table, from `values` of the free candidates and then any fixed ones."""
        shapes = [(len(table.terms), len(table.lines)) for table in self.tables]
        ends = list(accumulate(rows * columns for rows, columns in shapes))
        flat = np.zeros(ends[-1])
        flat[self._cells[: len(values)]] = values
        return [flat[a:b].reshape(shape) for a, b, shape in zip([0, *ends], ends, shapes, strict=False)]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.variables.names)}

    @cached_property
    def _cells(self) -> Indices:
        places = {cell: i for i, cell in enumerate(cell for table in self.tables for cell in table.cells())}
        return np.array([places[each] for each in (*self.free, *self.fixed) if each in places], dtype=np.intp)
