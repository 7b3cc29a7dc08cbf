"""Hamilton's equations ż = B(z) ∇H, in SymPy and in a graph. Without a matrix B, the state is (q, p) and B is J."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import sympy
from sympy import Expr, Symbol

from geomsindy.checks import is_list
from geomsindy.symbolic.calculus import real_gradient
from geomsindy.symbolic.graph import Graph
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.printing import expression_text

PoissonMatrix: TypeAlias = tuple[tuple[Expr, ...], ...]

# Numbers that were computed, as by inverting a symplectic form, are antisymmetric only to round-off.
_ROUNDING = 1e-12


def hamilton_equations(energy: Expr, names: Sequence[str], poisson: PoissonMatrix | None = None) -> dict[str, Expr]:
    """The right-hand side for each of `names`."""
    if poisson is None and len(names) % 2:
        raise ValueError(f"A phase space has as many momenta as positions, but {list(names)} has an odd dimension.")
    parts: list[list[Expr]] = [[] for _ in names]
    for column, slope in enumerate(real_gradient(energy, [Symbol(name) for name in names])):
        for row, entry in _column(poisson, column, len(names)):
            parts[row].append(entry * slope)
    return {name: sympy.Add(*terms) for name, terms in zip(names, parts, strict=True)}


def hamilton_nodes(graph: Graph, energy: int, dimension: int, poisson: PoissonMatrix | None = None) -> dict[int, int]:
    """The nonzero right-hand sides by row, for the node `energy`. The state is the graph's first `dimension` inputs."""
    parts: dict[int, list[int]] = {}
    for column, slope in graph.gradient(energy).items():
        for row, entry in _column(poisson, column, dimension) if column < dimension else ():
            parts.setdefault(row, []).append(graph.multiply(graph.node(entry), slope))
    return {row: node for row, terms in parts.items() if (node := graph.sum(terms)) != graph.zero}


def read_poisson(matrix: Any, dimension: int | None, names: Sequence[str] | None, remedy: str = "") -> PoissonMatrix:
    """A user's antisymmetric matrix of numbers, text or SymPy expressions. See `parse_expression` for the rest."""
    rows = matrix.tolist() if isinstance(matrix, np.ndarray | sympy.MatrixBase) else matrix
    if not is_list(rows) or not all(map(is_list, rows := list(rows))):
        raise TypeError(f'poisson must be a list of rows, as in [[0, "x*y"], ["-x*y", 0]], not {matrix!r}.')
    entries = [[parse_expression(entry, names, remedy) for entry in row] for row in rows]
    dimension = len(entries) if dimension is None else dimension
    if not entries or len(entries) != dimension or any(len(row) != dimension for row in entries):
        raise ValueError(
            f"poisson has rows of lengths {[len(row) for row in entries]}, but the state has {dimension} variables. "
            "Give a square matrix with a row and a column for each."
        )
    for i, j in zip(*np.triu_indices(dimension), strict=True):
        upper, lower = entries[i][j], entries[j][i]
        if not _cancel(upper, lower):
            raise ValueError(
                f"poisson must be antisymmetric, but entry [{i}][{j}] is {expression_text(upper)}"
                + (". Make it 0." if i == j else f" and [{j}][{i}] is {expression_text(lower)}. Make them opposite.")
            )
        entries[j][i] = sympy.S.Zero if i == j else -upper
    return tuple(map(tuple, entries))


def _cancel(a: Expr, b: Expr) -> bool:
    if a.is_number and b.is_number:
        return bool(abs(a + b) <= _ROUNDING * abs(a))
    return bool((a + b).is_zero or sympy.expand(a + b).is_zero or sympy.simplify(a + b).is_zero)


def _column(poisson: PoissonMatrix | None, column: int, dimension: int) -> Iterable[tuple[int, Expr]]:
    """The nonzero entries of a column of B, each with its row."""
    if poisson is not None:
        return [(row, entries[column]) for row, entries in enumerate(poisson) if not entries[column].is_zero]
    half = dimension // 2
    return [(column + half, sympy.S.NegativeOne) if column < half else (column - half, sympy.S.One)]
