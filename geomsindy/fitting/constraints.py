"""A method's constraints and conserved quantities, as bounds on the coefficients of a family."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from sympy import Expr, Symbol

from geomsindy.fitting.doubts import listed
from geomsindy.fitting.family import ModelFamily
from geomsindy.regression.bounds import Bounds
from geomsindy.regression.elimination import difference, product
from geomsindy.structures.base import require_solvable
from geomsindy.structures.constraints import Constraint
from geomsindy.symbolic.angles import in_radians
from geomsindy.symbolic.calculus import real_derivative
from geomsindy.symbolic.collecting import Collector
from geomsindy.symbolic.parsing import parse_expression
from geomsindy.symbolic.readback import expressions_of

# What it is called, the parts of each candidate's weight in a sum, and the bounds on that.
_Row = tuple[str, dict[int, list[float]], float, float]


@lru_cache(maxsize=32)
def constrained(family: ModelFamily, constraints: Sequence[Constraint], conserved: Sequence[str | Expr]) -> ModelFamily:
    """`family` with its `bounds`. Raises if no model can keep them all."""
    rows = list(_constraint_rows(family, constraints))
    for number, quantity in enumerate(conserved):
        rows += _conservation_rows(family, quantity, f"conserved[{number}]")
    used = sorted({candidate for _, weights, _, _ in rows for candidate in weights})
    require_solvable(len(used))
    gains, losses = np.zeros((2, len(rows), len(family.candidates)))
    for row, (_, weights, _, _) in enumerate(rows):
        for candidate, parts in weights.items():
            gains[row, candidate] = sum(part for part in parts if part > 0)
            losses[row, candidate] = -sum(part for part in parts if part < 0)
    matrix = difference(gains, losses)
    offsets = product(matrix[:, family.size :], family.fixed_values)
    low, high = (difference(np.array([row[end] for row in rows]), offsets) for end in (2, 3))
    bounds = Bounds(matrix[:, : family.size], low, high)
    _require_possible(bounds, [row[0] for row in rows], bool(family.structure.fixed))
    family, idle = copy.copy(family), ~bounds.matrix.any(axis=1)
    family.bounds = None if idle.all() else bounds.without(idle)
    return family


def _constraint_rows(family: ModelFamily, constraints: Sequence[Constraint]) -> Iterator[_Row]:
    """A term that the method leaves out has the coefficient 0."""
    places = {candidate: place for place, candidate in enumerate(family.candidates)}
    for number, constraint in enumerate(constraints):
        label, weights = f"constraints[{number}]", defaultdict(list)
        for key, weight in constraint.weights.items():
            if (candidate := family.structure.candidate_named(key, label)) in places:
                weights[places[candidate]].append(weight)
        yield label, weights, *constraint.bounds


def _conservation_rows(family: ModelFamily, quantity: str | Expr, label: str) -> Iterator[_Row]:
    """The rate ∇g · F is a sum of independent functions, and the weight of each must vanish."""
    if family.mass:
        raise ValueError(
            "conserved cannot be used with a mass matrix that is being fitted, since the rate of a quantity is then "
            "not linear in the coefficients. Leave out the terms that break its symmetry instead."
        )
    hint = f"{label} must be a function of the states {list(family.names)} alone."
    function = in_radians(parse_expression(quantity, family.names, hint), dict(family.structure.variables.turns))
    slopes = [real_derivative(function, Symbol(name)) for name in family.names]
    if not any(slopes := [slope if slope != 0 else None for slope in slopes]):
        raise ValueError(f"{label} is {quantity!r}, which does not depend on the state. Leave it out.")
    # The terms are read back from the graph, so the slopes must spell their numbers in its way too.
    slopes = [slope and expressions_of(family.graph, [family.graph.node(slope)])[0] for slope in slopes]
    entries = family.entries.take(np.array([slope is not None for slope in slopes])[family.entries.row])
    nodes = np.unique(entries.node).tolist()
    terms, collector = dict(zip(nodes, expressions_of(family.graph, nodes), strict=True)), Collector()
    parts = lru_cache(maxsize=None)(collector.parts)
    sums: dict[Expr, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row, candidate, node, scale in zip(*(column.tolist() for column in entries), strict=True):
        for part, weight in parts(slopes[row] * terms[node]).items():
            sums[part][candidate].append(scale * weight)
    return ((label, weights, 0.0, 0.0) for weights in sums.values())


def _require_possible(bounds: Bounds, labels: list[str], fixed: bool) -> None:
    everything, owners = np.ones(bounds.matrix.shape[1], dtype=bool), np.array(labels)
    if not bounds.excess(np.zeros(len(everything))).any() or bounds.smallest(everything):
        return
    spared: list[str] = []
    for label in dict.fromkeys(labels):
        if not bounds.without(np.isin(owners, [*spared, label])).smallest(everything):
            spared.append(label)
    culprits = listed([label for label in dict.fromkeys(labels) if label not in spared])
    raise ValueError(
        f"The constraints are contradictory: no coefficients of these terms satisfy {culprits}"
        f"{', with those that are fixed' * fixed}. Check the signs and the bounds, or leave one out."
    )
