"""One equation on a reduced grid. Its terms are noisy too, so the variance of a row depends on the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.fitting.fields.columns import Columns
from geomsindy.fitting.fields.reduction import Example, Reduction
from geomsindy.fitting.objective import Objective, Point
from geomsindy.regression.dense import column_norms, orthonormal_factors, triangular_factor
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import column_costs

# The share of a term that is taken to be signal, however noisy it is.
_LEAST_SIGNAL = 0.1
_RIDGE = 1e-14
_TOLERANCE, _ITERATIONS = 1e-2, 10
# The rows of a band are not independent and their noise is only sampled, so noise alone can give them this misfit
# for each row, and this many standard deviations more.
_NOISE_MISFIT, _NOISE_DEVIATIONS = 1.5, 6.0


@dataclass(frozen=True, eq=False)
class Weighed(Point):
    """A model, with the `variances` that noise gives its residual in each band, and the `misfits` in units of those."""

    variances: Floats
    misfits: Floats

    @cached_property
    def support(self) -> Mask:
        return self.parameters.support


class Equation(Objective[Weighed]):
    """The sum over bands of the squared residual, divided by its own variance. Its minimum is free of bias.

    Attributes
    ----------
    members
        The equation's free candidates, in the order of its coefficients.
    terms
        The column of each of those, and then if it is `probing`, those of all the terms that it was not offered.
    """

    constants = Constants((), {}, {})

    def __init__(self, columns: Columns, reduction: Reduction, number: int, probing: bool = False) -> None:
        family, rate = columns.family, len(columns.terms) + number
        places, name = {term: i for i, term in enumerate(columns.terms)}, family.names[columns.equations[number]]
        self.members = np.flatnonzero([each.line.name == name for each in family.structure.free])
        free = [places[family.candidates[member].term] for member in self.members]
        fixed = {places[each.term]: value for each, value in family.structure.fixed.items() if each.line.name == name}
        self.terms = np.array([*free, *sorted(set(places.values()) - {*free, *fixed}) * probing], dtype=np.intp)
        # This turns the shared columns into the equation's own terms, and last its rate less the fixed terms.
        self._mix = np.eye(columns.width)[:, [*self.terms, rate]]
        self._mix[list(fixed), -1] = np.negative(list(fixed.values()))

        self._labels = np.array(sorted(reduction.bands))
        factors, noise, counts, noise_counts = zip(*map(reduction.bands.get, self._labels.tolist()), strict=True)
        self.counts, self._draws = np.array(counts), sum(noise_counts) / sum(counts)
        self._band, self._noise_band = (np.repeat(np.arange(len(counts)), [*map(len, own)]) for own in (factors, noise))
        self._data = self._own(np.vstack(factors))
        self._noise = self._own(np.vstack(noise)) / np.sqrt(noise_counts)[self._noise_band, None]
        self._noise_starts = np.searchsorted(self._noise_band, np.arange(len(counts)))
        self.rates = np.bincount(self._band, np.vstack(factors)[:, rate] ** 2)
        self.costs = column_costs(self.rows, columns.operations[self.terms])

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    def at(self, coefficients: Floats, support: Mask, members: Indices | None = None) -> Weighed:
        """The model with those terms, linearised in `members`, which by default are its own."""
        members = np.flatnonzero(support) if members is None else members
        weights = np.append(-coefficients * support, 1.0)
        residual, (variances, slopes) = self._data @ weights, self._noise_of(weights, members)
        # Each term loses the part of its noise that the residual reveals, which would otherwise bias the fit.
        matrix = np.column_stack([self._data[:, members] - residual[:, None] * slopes[self._band], residual])
        matrix /= np.sqrt(variances)[self._band, None]
        misfits = np.bincount(self._band, matrix[:, -1] ** 2).astype(float)
        parameters = Parameters(-weights[:-1], support, np.zeros(0))
        return Weighed(parameters, members, float(misfits.sum()), triangular_factor(matrix), variances, misfits)

    def moved(self, here: Weighed, parameters: Parameters, change: Floats, share: float) -> Weighed:
        return self.at(parameters.coefficients, parameters.support)

    def refit(self, coefficients: Floats, support: Mask) -> Weighed:
        """The best model on `support` near `coefficients`."""
        start = self.at(coefficients, support)
        end = self.minimise(start, _TOLERANCE, _ITERATIONS)[0]
        # Any term that is mostly noise fits if its coefficient is so large that the rate is lost in that noise.
        lost = (end.misfits * end.variances - self.rates) @ (1 / start.variances) > start.misfit
        return start if lost else end

    def with_weights(self, variances: Floats) -> Regression:
        """The problem with fixed weights, less most of what noise adds to its sums of squares. It needs no start."""
        data = triangular_factor(self._data / np.sqrt(variances)[self._band, None])
        noise = triangular_factor(self._noise * np.sqrt(self.counts / variances)[self._noise_band, None])
        # In these directions, the data's sums of squares are `shares` and those of the noise are 1 − shares.
        span, triangle = orthonormal_factors(np.vstack([data, noise, _RIDGE * np.diag(column_norms(data))]))
        shares, directions = np.linalg.eigh(span[: len(data)].T @ span[: len(data)])
        signal = np.maximum(2 * shares - 1, _LEAST_SIGNAL * np.abs(shares))
        factor = (directions * np.sqrt(signal)).T @ triangle
        return Regression.of(factor[:, :-1], factor[:, -1])

    def linearised(self, model: Weighed, scatter: float) -> Regression:
        """The problem for the coefficients of all terms near `model`, with the noise's variance times `scatter`."""
        whole = self.at(model.coefficients, model.support, np.arange(len(self.terms))).regression
        return whole.in_units_of(np.sqrt(scatter)).shifted(model.coefficients)

    def scatter(self, model: Weighed) -> float:
        """By what factor the misfit exceeds that of noise."""
        return max(model.misfit / max(self.rows - model.support.sum(), 1), 1.0)

    def systematic(self, model: Weighed) -> Floats:
        """The misfit of each band beyond that of noise, or 0 where it could be chance."""
        limits = _NOISE_MISFIT * (self.counts + _NOISE_DEVIATIONS * np.sqrt(2 * self.counts))
        return np.where(model.misfits > limits, model.misfits - self.counts, 0.0)

    def rate_size(self, model: Weighed) -> float:
        """The sum of the squared rates, or that of the residual's noise if that is more."""
        return max(float(self.rates.sum()), float(self.counts @ model.variances))

    def missed_share(self, model: Weighed) -> float:
        """The share of the rate that `model` misses, beyond noise."""
        missed = self.systematic(model) @ model.variances
        return float(np.sqrt(missed / self.rate_size(model)))

    def covariance(self, model: Weighed, example: Example) -> tuple[Floats, Floats]:
        """The root of the coefficients' covariance, and by what factor each variance exceeds that of independent rows.

        The factors are those of the `example`, and are taken to hold for the other boxes.
        """
        if not len(model.members):
            return np.zeros((0, 0)), np.zeros(0)
        root = model.regression.covariance_root(np.ones(len(model.members), dtype=bool))
        weights, bands = np.append(-model.coefficients, 1.0), np.searchsorted(self._labels, example.labels)
        slopes, variances = self._noise_of(weights, model.members)[1], model.variances[bands]
        rows = self._own(example.rows.T).T
        influences = root.T @ (rows[model.members] - weights @ rows * slopes[bands].T) / variances
        nominal = np.linalg.cholesky((influences * variances) @ influences.T + 1e-9 * np.eye(len(root)))
        traced = example.form.covariance(self._mix @ weights, np.linalg.solve(nominal, influences))
        # What is left of the terms' noise adds to the scatter of the fit, but not to what the data tells about it.
        noise = self._noise[:, model.members] - (self._noise @ weights)[:, None] * slopes[self._noise_band]
        noise = noise @ root * np.sqrt(self.counts / model.variances)[self._noise_band, None]
        shares, axes = np.linalg.eigh(noise.T @ noise)
        sizes, directions = np.linalg.eigh(axes.T @ traced @ axes + np.diag(shares / self._draws))
        true = root @ (axes / np.maximum(1 - shares, _LEAST_SIGNAL)) @ directions * np.sqrt(np.maximum(sizes, 0))
        # An error that is not random does not average out. As much of it may hide in the coefficients as is left.
        variance = self.scatter(model) + self.systematic(model).sum() / len(root)
        return true * np.sqrt(variance), (true**2).sum(axis=1) / (root**2).sum(axis=1)

    def _own(self, columns: Floats) -> Floats:
        """``columns @ self._mix``, which is mostly a selection."""
        return np.column_stack([columns[:, self.terms], columns @ self._mix[:, -1]])

    def _noise_of(self, weights: Floats, members: Indices) -> tuple[Floats, Floats]:
        """In each band, the residual's variance, and the slope of each member's noise on the residual's."""
        noise = self._noise @ weights
        variances = np.bincount(self._noise_band, noise**2) + np.finfo(float).tiny
        products = np.add.reduceat(self._noise[:, members] * noise[:, None], self._noise_starts)
        return variances, products / variances[:, None]
