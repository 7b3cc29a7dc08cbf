"""Bounds on weighted sums of coefficients, and least squares within them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.regression.dense import column_norms, triangular_factor, triangular_inverse
from geomsindy.regression.elimination import ROUNDING, difference, product, solutions
from geomsindy.regression.solvers import DIRECT, RANK_TOLERANCE, Solver

# A sum is within its bounds if it misses them by no more than this share of its parts.
_SLACK = 100 * ROUNDING
# Keeps dependent columns apart while the inequalities that bind are sought.
_RIDGE = 1e-7
_BALANCING_SWEEPS = 30


class Bounded(NamedTuple):
    """The best `coefficients`, the `directions` that the bounds leave open, and the value of each sum that binds."""

    coefficients: Floats
    directions: Floats
    binding: Floats


@dataclass(frozen=True, eq=False)
class Bounds:
    """``low ≤ matrix @ coefficients ≤ high``. The unknowns of a regression are the change from `origin`, if given."""

    matrix: Floats
    low: Floats
    high: Floats
    origin: Floats | None = None

    @cached_property
    def equalities(self) -> Floats:
        """The value of each sum that has only one, and NaN for the others."""
        return np.where(self.low == self.high, self.low, np.nan)

    def take(self, members: Indices | Mask, origin: Floats | None = None) -> "Bounds":
        """The bounds on some coefficients, if all the others are zero."""
        return Bounds(self.matrix[:, members], self.low, self.high, origin)

    def without(self, rows: Mask | np.bool_) -> "Bounds":
        """Fewer bounds."""
        return replace(self, matrix=self.matrix[~rows], low=self.low[~rows], high=self.high[~rows])

    def excess(self, coefficients: Floats) -> Floats:
        """By how much each sum is above its bounds, or negative if below."""
        sums = self.matrix @ coefficients
        excess = sums - sums.clip(self.low, self.high)
        return np.where(abs(excess) > _SLACK * (abs(self.matrix) @ abs(coefficients)), excess, 0.0)

    def reached(self, coefficients: Floats) -> Floats:
        """The bound that each inequality is at, or NaN."""
        sums, slack = self.matrix @ coefficients, _SLACK * (abs(self.matrix) @ abs(coefficients))
        nearer = np.where(sums - self.low < self.high - sums, self.low, self.high)
        return np.where((abs(sums - nearer) <= slack) & (self.low < self.high), nearer, np.nan)

    def smallest(self, support: Mask) -> Bounded | None:
        """Small coefficients on `support` that keep the bounds, or None if there are none."""
        size = len(support)
        return replace(self, origin=None).minimise(np.eye(size), self._natural_scale, np.zeros(size), support)

    def completed(self, support: Mask) -> Mask:
        """`support`, with any further columns without which the bounds cannot be kept."""
        if ((self.low <= 0) & (self.high >= 0)).all() or self.smallest(support):
            return support
        return self.fewest(np.ones_like(support), np.flatnonzero(~support)[::-1], np.zeros_like(support))

    def fewest(self, support: Mask, spare: Indices, wanted: Mask) -> Mask:
        """`support` less each of `spare` in turn, unless that breaks a bound, or ties one of `wanted` to zero."""

        def suffices(trial: Mask) -> bool:
            rows = self.low == self.high
            found = solutions(self.matrix[rows][:, trial], self.low[rows], np.ones(trial.sum()))
            if not (found and (found.directions.any(axis=1) | (found.particular != 0))[wanted[trial]].all()):
                return False
            return ((self.low <= 0) & (self.high >= 0) | rows).all() or self.smallest(trial) is not None

        # Halving finds the few columns that must stay in a few trials each.
        kept, pending = support.copy(), [spare]
        while pending:
            trial, part = kept.copy(), pending.pop()
            trial[part] = False
            if suffices(trial):
                kept = trial
            elif len(part) > 1:
                pending += np.array_split(part, 2)[::-1]
        return kept

    def minimise(
        self,
        matrix: Floats,
        scale: Floats,
        target: Floats,
        support: Mask,
        solver: Solver = DIRECT,
        tolerance: float = RANK_TOLERANCE,
    ) -> Bounded | None:
        """Least squares on `support` for the unit columns `matrix` of lengths `scale`. None if that breaks a bound.

        The inequalities that bind are found first, and then solved for as equalities, so that they hold exactly.
        """
        origin = np.zeros(len(scale)) if self.origin is None else self.origin
        weights, binding = self.matrix[:, support], self.equalities.copy()
        for attempt in range(len(binding) + 2):
            rows = ~np.isnan(binding)
            if (found := solutions(weights[rows], binding[rows], scale[support])) is None:
                return None
            start, directions = np.zeros(len(scale)), np.zeros((len(scale), len(found.free)))
            start[support], directions[support] = found.particular, found.directions
            values = origin[support][found.free]
            columns = matrix[:, support] @ (found.directions * scale[support, None])
            lengths, rest = column_norms(columns), target - matrix @ (scale * (start + directions @ values - origin))
            if len(values):
                values = values + solver.solve(columns / lengths, rest, tolerance)[0] / lengths
            coefficients = difference(start, -product(directions, values))
            if not (excess := self.excess(coefficients)).any():
                return Bounded(coefficients, directions, binding)
            if excess[rows].any() or not len(values):
                return None
            pushed = self._binding(columns / lengths, directions / lengths, coefficients) if not attempt else excess
            binding = np.where(rows | (pushed == 0), binding, np.where(pushed > 0, self.high, self.low))
        return None

    def _binding(self, columns: Floats, directions: Floats, coefficients: Floats) -> Floats:
        """Which inequalities bind at their high (1) and low (−1) ends, from the `coefficients` that ignore them.

        This is Lawson and Hanson's least distance problem: the shortest z with ``normals @ z ≥ needed``.
        """
        from scipy.optimize import nnls

        inverse = triangular_inverse(triangular_factor(np.vstack([columns, _RIDGE * np.eye(columns.shape[1])])))
        sums, slopes = self.matrix @ coefficients, product(self.matrix, directions) @ inverse
        normals, needed = np.vstack([slopes, -slopes]), np.concatenate([self.low - sums, sums - self.high])
        usable = np.isfinite(needed) & normals.any(axis=1) & np.tile(self.low < self.high, 2)
        lengths, pushed = column_norms(normals[usable].T), np.zeros(len(needed))
        needed = needed[usable] / lengths
        if needed.max(initial=0.0) > 0:
            system = np.vstack([normals[usable].T / lengths, needed / needed.max()])
            goal = np.append(np.zeros(len(inverse)), 1.0)
            pushed[usable] = nnls(system / column_norms(system), goal, maxiter=30 * len(needed))[0] > 0
        return pushed[len(sums) :] - pushed[: len(sums)]

    @cached_property
    def _natural_scale(self) -> Floats:
        """Lengths for the columns that bring the weights and the bounds near 1, where no data gives any."""
        limits = np.nan_to_num([self.low, self.high], posinf=0.0, neginf=0.0)
        table = abs(np.column_stack([self.matrix, abs(limits).max(axis=0)]))
        present, logs = table > 0, np.log(np.where(table > 0, table, 1.0))
        by_column = np.zeros(table.shape[1])
        for _ in range(_BALANCING_SWEEPS):
            by_row = ((logs - by_column) * present).sum(axis=1) / np.maximum(present.sum(axis=1), 1)
            by_column[:-1] = (((logs.T - by_row) * present.T).sum(axis=1) / np.maximum(present.sum(axis=0), 1))[:-1]
        return np.exp(by_column[:-1])
