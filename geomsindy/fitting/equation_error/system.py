"""A library's least-squares problems on reduced data, and the choice of their terms."""

from collections.abc import Callable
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
        self._last_residuals: tuple[bytes | None, Floats] = (None, np.zeros(0))
        self._last_regressions: tuple[bytes | None, list[tuple[Group, Regression]]] = (None, [])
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

    def regressions(self, noise: Floats | None = None) -> list[tuple[Group, Regression]]:
        """The problem of each group."""
        key, (known, found) = b"" if noise is None else noise.tobytes(), self._last_regressions
        if key != known:
            found = [(group, self.regression(group, noise)) for group in self.groups]
            self._last_regressions = key, found
        return found

    @cached_property
    def prices(self) -> Floats:
        """The price of each free candidate."""
        prices = np.empty(self.family.size)
        for equations, members, _ in self.groups:
            prices[members] = column_costs(self.count * len(equations), self.family.operations[members])
        return prices

    def costs(self, group: Group) -> Floats:
        """The `prices` of a group's terms."""
        return self.prices[group.members]

    def residuals(self, coefficients: Floats) -> Floats:
        """The standard deviation of each equation's residual."""
        layout, key, (known, found) = self._layout, coefficients.tobytes(), self._last_residuals
        if key != known:
            values = self.family.with_fixed(coefficients)
            lengths = [
                column_lengths(factor[:, : len(block.nodes)] @ block.weights(values).T - factor[:, len(block.nodes) :])
                for block, factor in zip(layout.blocks, self._factors, strict=True)
            ]
            used = np.bincount(layout.group_of_coefficient, coefficients != 0, len(self.groups))
            spare = np.maximum(self.count - used / np.bincount(layout.group_of_equation), 1)
            found = np.concatenate(lengths) / np.sqrt(spare)[layout.group_of_equation]
            self._last_residuals = key, found
        return found.copy()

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
        left = (np.fmin(np.maximum(self.least_residuals, self.floor), residuals) / residuals) ** 2
        chance = noise_gain(max(len(block.nodes) for block in self._layout.blocks))
        # The gain is in units of the noise that is left. In units of the residual, it could never exceed the count.
        return np.where(self.count * (1 - left) > _BEYOND_CHANCE * unevenness * chance * left, 1 - left, 0.0)

    def is_well_conditioned(self, group: Group) -> bool:
        """Whether a group's terms are certainly independent, as they are if they are distinct and its features are."""
        blocks = {self._layout.equations[row].block for row in group.equations.tolist()}
        return group.distinct and blocks <= self._independent_blocks

    def select(self, inflation: Floats | float = 1.0, start: Mask | None = None) -> tuple[Floats, Floats]:
        """The automatic choice of coefficients, and each equation's noise.

        `inflation` multiplies every price, or each its own. With a `start`, only its neighbourhood is searched.
        """
        coefficients, noise = np.zeros(self.family.size), np.maximum(self.least_residuals, self.floor)
        costs, unknown, unsettled = self.prices * inflation, np.isnan(noise).tolist(), []
        for group in self.groups:
            if any(unknown[row] for row in group.equations.tolist()):
                self._select_with_few_samples(group, costs[group.members], coefficients, noise)
            else:
                unsettled.append(group)
        for _ in range(_NOISE_ROUNDS):
            if not unsettled:
                break
            for group in unsettled:
                regression, own = self.regression(group, noise), costs[group.members]
                if start is None:
                    support = select_support(regression, own)
                else:
                    support = improve_support(regression, own, start[group.members])
                coefficients[group.members] = regression.solve(support)
            before, noise = noise, np.maximum(self.residuals(coefficients), self.floor)
            moved = self._layout.group_of_equation[np.abs(noise / before - 1) >= _NOISE_SETTLED]
            start, unsettled = coefficients != 0, [self.groups[number] for number in sorted(set(moved.tolist()))]
        return coefficients, noise

    def refit(self, group: Group, regression: Regression, support: Mask, coefficients: Floats) -> Floats:
        """Set a group's `coefficients` to the best on `support`, and return its equations' noise."""
        coefficients[group.members] = regression.solve(support)
        own = (coefficients[self._layout.equations[row].free.coefficient] for row in group.equations)
        lengths = [self._parts[row].residual_length(part) for row, part in zip(group.equations, own, strict=True)]
        spare = max(self.count - support.sum() / len(group.equations), 1)
        return np.maximum(lengths / np.sqrt(spare), self.floor[group.equations])

    @cached_property
    def _independent_blocks(self) -> set[int]:
        found = set()
        for number, (block, triangle) in enumerate(zip(self._layout.blocks, self._factors, strict=True)):
            features = triangle[:, : len(block.nodes)]
            tall = len(features) >= len(block.nodes)
            if tall and (np.abs(features.diagonal()) > INDEPENDENT * column_norms(features)).all():
                found.add(number)
        return found

    def _unbounded(self, group: Group, noise: Floats | None) -> Regression:
        if len(group.equations) == 1:
            part = self._parts[row := group.equations.item()]
            return part if noise is None else Regression(part.design, part.scale / noise[row], part.target / noise[row])
        noise, stack = np.ones(self.family.dimension) if noise is None else noise, []
        for row in group.equations:
            part = self._parts[row]
            rows = np.zeros((len(part.target), len(group.members) + 1))
            columns = np.searchsorted(group.members, self._layout.equations[row].free.coefficient)
            rows[:, columns], rows[:, -1] = part.matrix * (part.scale / noise[row]), part.target / noise[row]
            stack.append(rows)
        factor = triangular_factor(np.vstack(stack))
        return Regression.of(factor[:, :-1], factor[:, -1])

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
