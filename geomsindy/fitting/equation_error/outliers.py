"""Set aside single rates that are so far off that they outweigh all the others' residuals."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.doubts import TOLERANCE, listed
from geomsindy.fitting.equation_error.layout import field_values
from geomsindy.fitting.equation_error.reduction import Snapshots, merge_reductions, reduce_snapshots
from geomsindy.fitting.equation_error.residual import ResidualCheck
from geomsindy.fitting.equation_error.sample import Sample
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.fitting.noise import MEDIAN_TO_DEVIATION

# Normal noise goes this far once in two million readings.
_DEVIATIONS = 5.0
# Misfit and uneven noise are as large at the nearest states. The median of so few is rough, hence the wide margin.
_NEIGHBOURS, _ISOLATED = 9, 12.0
# Outliers matter once they are half of the squared residual, and above the tolerance.
_GROSS = np.sqrt(2)
_ROUNDS = 8
_CHUNK = 20_000


class OutlierRule:
    """Tells the rates that are far from a model, where those of `sample` at the nearest states are not."""

    def __init__(self, sample: Sample, coefficients: Floats, floor: Floats) -> None:
        self._sample, self._coefficients = sample, coefficients
        residuals = sample.residuals(coefficients)
        # Outliers on one side shift the model, and with it every other residual.
        self._centre = _median(residuals)[:, None]
        self._sizes = np.abs(residuals - self._centre)
        self.noise = np.maximum(MEDIAN_TO_DEVIATION * _median(self._sizes), floor)

    def find(self, snapshots: Snapshots) -> tuple[Mask, Floats]:
        """Which of the (d, n) rates are outliers, and the model's rates."""
        arguments = snapshots.arguments(slice(None))
        field = field_values(self._sample.family, self._coefficients, arguments)
        sizes = np.abs(snapshots.rates - field - self._centre)
        found = sizes > _DEVIATIONS * self.noise[:, None]
        rows, columns = found.nonzero()
        if len(rows):
            found[rows, columns] = sizes[rows, columns] > _ISOLATED * self._nearby(
                self._sound_sizes, rows, arguments[:, columns]
            )
        return found, field

    def replace(self, snapshots: Snapshots) -> Snapshots:
        """The snapshots with the model's rate for each outlier, which keeps the other rates of that sample."""
        found, field = self.find(snapshots)
        return snapshots._replace(rates=np.where(found, field, snapshots.rates))

    @cached_property
    def _sound_sizes(self) -> Floats:
        """The sample's residuals without its own outliers, which would shield others that chance put beside them."""
        sizes = self._sizes.copy()
        rows, columns = (sizes > _DEVIATIONS * self.noise[:, None]).nonzero()
        nearby = self._nearby(sizes, rows, self._sample.arguments[:, columns])
        sizes[rows, columns] *= sizes[rows, columns] <= _ISOLATED * nearby
        return sizes

    def _nearby(self, sizes: Floats, rows: Indices, arguments: Floats) -> Floats:
        """The median of `sizes` in each of the equations `rows`, around the state in that column of `arguments`."""
        from scipy.spatial import KDTree

        tree = KDTree(self._sample.arguments.T / self._sample.scale)
        return _median(sizes[rows[:, None], tree.query(arguments.T / self._sample.scale, _NEIGHBOURS)[1]])


class Cleaned(NamedTuple):
    """The `system` once `rule` has replaced `counts` rates of each equation, the earliest in the sample `first`."""

    system: ReducedProblem
    rule: OutlierRule
    counts: Floats
    first: int

    def message(self) -> str:
        """The warning about them."""
        names = [
            f"{name} ({count:.0f})" for name, count in zip(self.system.family.names, self.counts, strict=True) if count
        ]
        return (
            f"Some rates were left out as outliers: those of {listed(names)}, first in sample {self.first}. They are "
            "far from the model, where the rates at nearby states are not. Check xdot and x in those samples."
        )


def without_outliers(
    check: ResidualCheck, snapshots: Snapshots, coefficients: Floats, residuals: Floats
) -> Cleaned | None:
    """The problem without its gross outliers, given a model that was fitted with them. None if it has none."""
    system, family = check.system, check.system.family
    large = residuals > _GROSS * TOLERANCE * system.rate_scale
    if not large.any() or snapshots.size <= 2 * _NEIGHBOURS:
        return None
    sample = check.sample()
    rule = OutlierRule(sample, coefficients, system.floor)
    if (residuals < _GROSS * rule.noise)[large].all():
        return None
    kept = snapshots.size
    for _ in range(_ROUNDS):
        # Samples are left out whole at first, since a spoilt model has no good rate to put in an outlier's place.
        parts = [(reduce_snapshots(family, part), part.size) for part in _sound_parts(snapshots, rule)]
        before, kept = kept, sum(size for _, size in parts)
        if kept == snapshots.size or 2 * kept < snapshots.size:
            return None
        trial = system.with_factors(merge_reductions([factors for factors, _ in parts]), kept)
        coefficients = trial.select()[0]
        rule = OutlierRule(sample, coefficients, trial.floor)
        if kept == before:
            break
    factors, counts, first = [], np.zeros(family.dimension), snapshots.size
    for chunk in _chunks(snapshots):
        found, field = rule.find(chunk)
        factors.append(reduce_snapshots(family, chunk._replace(rates=np.where(found, field, chunk.rates))))
        counts, first = counts + found.sum(axis=1), min([first, *(chunk.first + np.flatnonzero(found.any(axis=0))[:1])])
    cleaned = system.with_factors(merge_reductions(factors), snapshots.size)
    gross = residuals > _GROSS * np.maximum(cleaned.residuals(coefficients), cleaned.floor)
    return Cleaned(cleaned, rule, counts, int(first)) if (large & gross & (counts > 0)).any() else None


def _median(values: Floats) -> Floats:
    return np.partition(values, middle := values.shape[1] // 2, axis=1)[:, middle]


def _chunks(snapshots: Snapshots) -> Iterator[Snapshots]:
    for start in range(0, snapshots.size, _CHUNK):
        yield snapshots.take(slice(start, start + _CHUNK))._replace(first=start)


def _sound_parts(snapshots: Snapshots, rule: OutlierRule) -> Iterator[Snapshots]:
    for chunk in _chunks(snapshots):
        if (sound := np.flatnonzero(~rule.find(chunk)[0].any(axis=0))).size:
            yield chunk.take(sound)
