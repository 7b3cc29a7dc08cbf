"""Propose terms whose mass matrix is positive definite.

The sparsest solution of the linear problem is often singular: the Lagrangian of one normal mode, or the square of a
conserved momentum. Further rows that hold the mass matrix near its present value keep the choice away from those.
"""

from collections.abc import Iterator

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.implicit.terms import Sampled, inverse_root
from geomsindy.regression.dense import triangular_factor
from geomsindy.regression.design import INDEPENDENT
from geomsindy.regression.moves import Neighbourhood
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import LINEARISATION_ERROR, select_support

# In one move, no direction of the mass matrix may fall below this share of what it was, at any state.
_LEAST_SHARE = 0.01
# The hold is tried at weights this factor apart, from one that costs less than any term.
_LADDER, _WEAKEST = 5.0, 1.0


class MassHold:
    """Measures the change of the mass matrix from the one whose (S, n, n) `inverse_root` is `root`."""

    def __init__(self, sampled: Sampled, root: Floats) -> None:
        self._kinetic, self._size = sampled.terms.kinetic, sampled.terms.family.size
        self._masses = np.moveaxis(root[:, None] @ sampled.masses() @ root.transpose(0, 2, 1)[:, None], 1, 3)
        identity = np.broadcast_to(np.eye(sampled.count)[..., None], (*root.shape, 1))
        rows = np.concatenate([self._masses, identity], axis=3).reshape(root.size, -1)
        factor = triangular_factor(rows) / np.sqrt(sampled.size)
        self.matrix, self.target = np.zeros((len(factor), self._size)), factor[:, -1]
        self.matrix[:, self._kinetic] = factor[:, :-1]

    def admits(self, coefficients: Floats, least: float = _LEAST_SHARE) -> bool:
        """Whether these leave every direction of the mass matrix at `least` this share of what it was."""
        ratios = np.linalg.eigvalsh(self._masses @ coefficients[self._kinetic])
        return bool(ratios.min() > least * abs(ratios.mean()))

    def added_to(self, regression: Regression, weight: float) -> Regression:
        """The problem in which a change of the mass matrix by its own size costs `weight` squared."""
        rows = np.column_stack([regression.matrix * regression.scale, regression.target])
        factor = triangular_factor(np.vstack([rows, weight * np.column_stack([self.matrix, self.target])]))
        return Regression.of(factor[:, :-1], factor[:, -1])


def definite_proposals(
    regression: Regression, costs: Floats, coefficients: Floats, sampled: Sampled, bold: bool = False
) -> Iterator[Floats]:
    """Other coefficients than the present ones, the boldest first. `regression` must hold the scale.

    If the present masses are only a guess, `bold` proposals may change their ratios by any factor.
    """
    if (root := inverse_root(sampled.mass(coefficients))) is None:
        return
    hold, support = MassHold(sampled, root), coefficients != 0
    kinetic = sampled.terms.kinetic
    strongest = float(np.max((regression.scale * np.abs(coefficients))[kinetic]))
    weight = max(_WEAKEST, 10 * INDEPENDENT * strongest)
    weak = hold.added_to(regression, weight)
    while weight < strongest:
        held = hold.added_to(regression, weight)
        best = select_support(held, costs, support)
        if (best == support).all():
            break
        if hold.admits(values := held.solve(best)):
            yield _descend(weak, costs, values, hold)
        if hold.admits(values, INDEPENDENT**2 if bold else _LEAST_SHARE):
            yield values
        weight *= _LADDER
    yield _descend(weak, costs, coefficients, hold)
    for move in _moves(Neighbourhood(weak, support, costs), LINEARISATION_ERROR):
        if hold.admits(values := weak.solve(move)):
            yield values


def _descend(regression: Regression, costs: Floats, coefficients: Floats, hold: MassHold) -> Floats:
    """Local search among the models that `hold` admits."""
    here = Neighbourhood(regression, coefficients != 0, costs)
    while True:
        for support in _moves(here, 0.0):
            there, values = Neighbourhood(regression, support, costs), regression.solve(support)
            if there.criterion < here.criterion and hold.admits(values):
                here, coefficients = there, values
                break
        else:
            return coefficients


def _moves(here: Neighbourhood, below: float) -> list[Mask]:
    moves = sorted([*here.drops(below), here.add(), here.swap(), here.merge()], key=lambda move: move.change)
    return [move.support for move in moves if move.change < below]
