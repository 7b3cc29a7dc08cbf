"""A library's least-squares problems on reduced data, and the choice of their terms."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.equation_error.layout import Group, layout_of
from geomsindy.fitting.family import ModelFamily
from geomsindy.regression.dense import column_lengths, column_norms, triangular_factor
from geomsindy.regression.design import INDEPENDENT
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import column_costs, improve_support, noise_gain, select_support

# Exact data has no noise to compare a term with, so each rate is taken to have this share of its size.
NOISE_FLOOR = 1e-6
# With fewer samples than this beyond the number of terms, the full fit says too little about the noise.
_FEW_SPARE_SAMPLES = 20
_NOISE_LADDER = (0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4, NOISE_FLOOR)
_NOISE_ROUNDS = 6
_NOISE_SETTLED = 0.05
# Uneven noise may favour the features that were left out this many times more than it does the chosen ones.
_BEYOND_CHANCE = 4.0


class ReducedProblem:
    """The fit of `family` to `count` samples, given their `factors`. `state_scale` gives each variable's size."""

    def __init__(
        self, family: ModelFamily, factors: list[Floats], count: int, state_scale: Callable[[], Floats]
    ) -> None:
        self.family, self.count, self._factors = family, count, factors
        self._layout, self._state_scale = layout_of(family), state_scale
        self.groups = self._layout.groups
        self._parts: list[Regression] = []
        shared: dict[int, Regression] = {}
        lengths = [
            column_lengths(factor[:, len(b.nodes) :]) for factor, b in zip(factors, self._layout.blocks, strict=True)
        ]
        for block, column, free, fixed, kind in self._layout.equations:
            factor = factors[block]
            target = factor[:, column]
            if len(fixed.row):
                known = fixed.scale * family.fixed_values[fixed.coefficient - family.size]
                target = target - factor[:, fixed.node] @ known
            if kind not in shared:
                shared[kind] = Regression.of(factor[:, free.node] * free.scale, target)
            self._parts.append(Regression(shared[kind].design, shared[kind].scale, target))
        self.rate_scale = np.concatenate(lengths) / np.sqrt(count)
        if not self.rate_scale.all():
            # A rate that is always zero borrows the others' time scale, which keeps its weight free of units.
            sizes = state_scale()
            borrowed = sizes * ((self.rate_scale / sizes).max() or 1.0)
            self.rate_scale = np.where(self.rate_scale > 0, self.rate_scale, borrowed)
        self.floor = NOISE_FLOOR * self.rate_scale

    def with_factors(self, factors: list[Floats], count: int) -> "ReducedProblem":
        """The same fit to other samples of the same data."""
        return ReducedProblem(self.family, factors, count, self._state_scale)

    def regression(self, group: Group, noise: Floats | None) -> Regression:
        """The problem of one group, with each equation divided by its `noise` if that is given."""
        regression, bounds = self._unbounded(group, noise), self.family.bounds
        if bounds is None or not (own := bounds.matrix[:, group.members].any(axis=1)).any():
            return regression
        return replace(regression, bounds=bounds.without(~own).take(group.members))

    def _unbounded(self, group: Group, noise: Floats | None) -> Regression:
        if noise is None and len(group.equations) == 1:
            return self._parts[group.equations[0]]
        noise = np.ones(self.family.dimension) if noise is None else noise
        if len(group.equations) == 1:
            part, level = self._parts[group.equations[0]], noise[group.equations[0]]
            return Regression(part.design, part.scale / level, part.target / level)
        stack = []
        for row in group.equations:
            part = self._parts[row]
            rows = np.zeros((len(part.target), len(group.members) + 1))
            columns = np.searchsorted(group.members, self._layout.equations[row].free.coefficient)
            rows[:, columns], rows[:, -1] = part.matrix * (part.scale / noise[row]), part.target / noise[row]
            stack.append(rows)
        factor = triangular_factor(np.vstack(stack))
        return Regression.of(factor[:, :-1], factor[:, -1])

    def regressions(self, noise: Floats | None = None) -> Iterator[tuple[Group, Regression]]:
        """The problem of each group."""
        return ((group, self.regression(group, noise)) for group in self.groups)

    def costs(self, group: Group) -> Floats:
        """The price of each of a group's terms."""
        return column_costs(self.count * len(group.equations), self.family.operations[group.members])

    def residuals(self, coefficients: Floats) -> Floats:
        """The standard deviation of each equation's residual."""
        layout, values = self._layout, self.family.with_fixed(coefficients)
        lengths = [
            column_lengths(factor[:, : len(block.nodes)] @ block.weights(values).T - factor[:, len(block.nodes) :])
            for block, factor in zip(layout.blocks, self._factors, strict=True)
        ]
        used = np.bincount(layout.group_of_coefficient, coefficients != 0, len(self.groups))
        spare = self.count - used / np.bincount(layout.group_of_equation)
        return np.concatenate(lengths) / np.sqrt(np.maximum(spare, 1))[layout.group_of_equation]

    @cached_property
    def least_residuals(self) -> Floats:
        """The residual that each equation keeps with every feature of its block; NaN if samples are too few."""
        levels = np.full(self.family.dimension, np.nan)
        for block, triangle in zip(self._layout.blocks, self._factors, strict=True):
            nfeatures = len(block.nodes)
            if self.count >= nfeatures + _FEW_SPARE_SAMPLES:
                rest = column_lengths(triangle[nfeatures:, nfeatures:])
                levels[block.equations] = rest / np.sqrt(self.count - nfeatures)
        return levels

    def improvable_shares(self, residuals: Floats, unevenness: float = 1.0) -> Floats:
        """The share of each residual's variance that its block's features explain; 0 if it could be chance.

        This sees all the samples, and terms that a structure forbids, such as damping beside a Hamiltonian.
        `unevenness` is by what factor uneven noise raises the variance of the chosen coefficients.
        """
        residuals = np.maximum(residuals, self.floor)
        shares = 1 - (np.fmin(np.maximum(self.least_residuals, self.floor), residuals) / residuals) ** 2
        widest = max(len(block.nodes) for block in self._layout.blocks)
        return np.where(self.count * shares > _BEYOND_CHANCE * unevenness * noise_gain(widest), shares, 0.0)

    def is_well_conditioned(self, group: Group) -> bool:
        """Whether a group's terms are certainly independent, as they are if they are distinct and its features are."""
        return group.distinct and all(self._independent[self._layout.equations[row].block] for row in group.equations)

    def select(self, inflation: float = 1.0, start: Mask | None = None) -> tuple[Floats, Floats]:
        """The automatic choice of coefficients, and each equation's noise.

        `inflation` multiplies every price. With a `start`, only its neighbourhood is searched.
        """
        coefficients, noise = np.zeros(self.family.size), np.maximum(self.least_residuals, self.floor)
        for group in self.groups:
            costs = self.costs(group) * inflation
            if np.isnan(noise[group.equations]).any():
                self._select_with_few_samples(group, costs, coefficients, noise)
            else:
                self._select_and_reweigh(
                    group, costs, None if start is None else start[group.members], coefficients, noise
                )
        return coefficients, noise

    def refit(self, group: Group, regression: Regression, support: Mask, coefficients: Floats) -> Floats:
        """Set a group's `coefficients` to the best on `support`, and return its equations' noise."""
        coefficients[group.members] = regression.solve(support)
        own = (coefficients[self._layout.equations[row].free.coefficient] for row in group.equations)
        lengths = [self._parts[row].residual_length(part) for row, part in zip(group.equations, own, strict=True)]
        spare = max(self.count - support.sum() / len(group.equations), 1)
        return np.maximum(lengths / np.sqrt(spare), self.floor[group.equations])

    @cached_property
    def _independent(self) -> list[bool]:
        found = []
        for block, triangle in zip(self._layout.blocks, self._factors, strict=True):
            features = triangle[:, : len(block.nodes)]
            tall = len(features) >= len(block.nodes)
            found.append(tall and bool((np.abs(features.diagonal()) > INDEPENDENT * column_norms(features)).all()))
        return found

    def _select_and_reweigh(
        self, group: Group, costs: Floats, support: Mask | None, coefficients: Floats, noise: Floats
    ) -> None:
        for _ in range(_NOISE_ROUNDS):
            regression, before = self.regression(group, noise), noise[group.equations]
            support = (
                select_support(regression, costs) if support is None else improve_support(regression, costs, support)
            )
            noise[group.equations] = self.refit(group, regression, support, coefficients)
            if np.abs(noise[group.equations] / before - 1).max() < _NOISE_SETTLED:
                break

    def _select_with_few_samples(self, group: Group, costs: Floats, coefficients: Floats, noise: Floats) -> None:
        """Select at several assumed noise levels, and judge each model by the noise that it implies."""
        rows, best = self.count * len(group.equations), np.inf
        trial = coefficients.copy()
        for share in (np.sqrt(rows), *_NOISE_LADDER):
            regression = self.regression(group, share * self.rate_scale)
            support = select_support(regression, costs)
            levels = self.refit(group, regression, support, trial)
            spare = rows - support.sum()
            # The fewer samples are spare, the likelier it is that some set of terms fits them by chance.
            criterion = 2 * self.count * np.log(levels).sum() + costs[support].sum() * rows / max(spare - 1, 0.1)
            if criterion < best:
                best, noise[group.equations], coefficients[group.members] = criterion, levels, trial[group.members]
            if 2 * spare < rows or (share * self.rate_scale <= self.floor)[group.equations].all():
                break
