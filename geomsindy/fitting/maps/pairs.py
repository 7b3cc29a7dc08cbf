"""Plain regression of each sample on those before it. Noise biases it, but it gives a start and finds outliers."""

from collections.abc import Iterator

import numpy as np
from sympy import Symbol

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.fitting.constants import Constants, Parameters, Unknown
from geomsindy.fitting.equation_error.fit import fit_derivatives
from geomsindy.fitting.equation_error.layout import field_values
from geomsindy.fitting.equation_error.reduction import Snapshots, reduce_snapshots
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.noise import MEDIAN_TO_DEVIATION, spread
from geomsindy.fitting.settings import Prior, Settings
from geomsindy.regression.selection import select_support
from geomsindy.structures.discrete import lagged_names

# A reading is an outlier this far from its prediction, whose own error varies with the slope of the map. Half as far,
# it is left out of the regression. It is no outlier within this share of the spread.
_DEVIATIONS, _NEAR = 7.0, 0.01
# A regression without the doubtful steps is preferred while it leaves no more than this share of the typical error.
_BETTER, _ROUNDS = 0.9, 8
# Averaging out the noise seldom lowers a residual by more than this factor.
_NEARLY, _BANNED = 4.0, 1e30


class Pairs:
    """The steps of `data`. Its methods take (N, measured) `values` in place of the data's own.

    Attributes
    ----------
    runs, places, drives
        For each sample its run, its number within that, and the family's drives.
    """

    def __init__(self, family: ModelFamily, data: TrajectoryData, prior: Prior) -> None:
        self._family, self._prior, self._count = family, prior, data.states.shape[1]
        self._lags = family.dimension // self._count
        self.runs = np.arange(len(data.run_starts) - 1).repeat(np.diff(data.run_starts))
        self.places = np.arange(len(self.runs)) - data.run_starts[self.runs]
        inputs = self.lagged(np.array([*data.inputs.values()]).reshape(-1, len(self.runs)).T)
        signals = {"t": data.times} | dict(zip(lagged_names(list(data.inputs), self._lags), inputs.T, strict=True))
        self.drives = np.array([signals[name] for name in family.drive_names]).reshape(-1, len(self.runs)).T

    def lagged(self, values: Floats | Mask) -> Floats:
        """(N, lags × columns) `values` and those before them, with NaN before the start of a run."""
        places = self.places[:, None]
        return np.hstack([np.where(places >= lag, np.roll(values, lag, axis=0), np.nan) for lag in range(self._lags)])

    def complete(self, values: Floats) -> Mask:
        """The samples at which the whole state is known."""
        return np.asarray(np.isfinite(self.lagged(values)).all(axis=1))

    def steps(self, values: Floats) -> Indices:
        """The samples that end a step between two complete states."""
        complete = self.complete(values)
        rows = np.flatnonzero(complete & np.roll(complete, 1) & (self.places > 0))
        if len(rows) < 3:
            raise ValueError(
                f"The data has only {len(rows)} stretches of {self._lags + 1} complete samples in a row, and a map "
                f"with lags={self._lags} needs more. Give longer runs or fewer missing values, or lower lags."
            )
        return rows

    def misfits(self, values: Floats) -> Floats:
        """The residual of each equation with all its terms, and with any constants at their guess or at 1."""
        return self._reduced(values, np.nan_to_num(self._prior.constants.guess, nan=1.0)).least_residuals

    def with_fewer_lags(self, values: Floats, model: Parameters) -> Iterator[Parameters]:
        """The models with fewer lags that predict nearly as well, fewest first. More may only average out noise."""
        family, system = self._family, self._reduced(values, model.constants)
        levels = np.maximum(system.residuals(model.coefficients), system.floor)
        for lags in range(1, self._lags):
            older, coefficients = set(map(Symbol, family.names[lags * self._count :])), np.zeros(family.size)
            banned = np.array([bool(free.term.free_symbols & older) for free in family.structure.free], dtype=bool)
            if not (banned & model.support).any():
                break
            for group, regression in system.regressions(levels):
                support = select_support(regression, system.costs(group) + _BANNED * banned[group.members])
                coefficients[group.members] = regression.solve(support & ~banned[group.members])
            if (system.residuals(coefficients) < _NEARLY * levels).all():
                yield model.with_terms(coefficients)

    def regress(self, values: Floats, rows: Indices) -> Parameters:
        """The sparse model of the steps that end at `rows`. A constant of each run starts from a shared value."""
        family, own = self._family, self._prior.constants
        x, rates, drives, *_ = self._snapshots(values, rows, own.guess)
        pairs = TrainingData(
            x, rates, axis=1, names=family.names, inputs=dict(zip(family.drive_names, drives, strict=False))
        )
        unknowns = {
            own.names[place]: Unknown(None if np.isnan(guess) else guess, low=low, high=high)
            for place, guess, low, high in zip(own.owner, own.guess, own.low, own.high, strict=True)
        }
        fit = fit_derivatives(
            family, pairs, Settings(), self._prior._replace(constants=Constants(own.names, unknowns, {}))
        )
        return Parameters(fit.coefficients, fit.coefficients != 0, fit.constants[own.owner])

    def predicted(self, values: Floats, model: Parameters) -> Floats:
        """Each sample from those before it; NaN where one of those is missing."""
        rows = np.flatnonzero(np.roll(self.complete(values), 1) & (self.places > 0))
        pairs, found = self._snapshots(values, rows, model.constants), np.full(values.shape, np.nan)
        with np.errstate(all="ignore"):
            rates = field_values(self._family, model.coefficients, pairs.arguments(slice(None)))
        found[rows] = (pairs.x + rates)[: self._count].T
        return found

    def misses(self, values: Floats, model: Parameters) -> Floats:
        """The typical error of each variable's prediction."""
        errors = np.abs(values - self.predicted(values, model))[self.steps(values)]
        return MEDIAN_TO_DEVIATION * np.median(np.nan_to_num(errors, nan=np.inf), axis=0)

    def robust_model(self, values: Floats, sizes: Floats) -> Parameters:
        """The regression on all steps, or on fewer for as long as that predicts the typical one better."""
        rows, (low, high) = self.steps(values), np.nanquantile(values, [0.1, 0.9], axis=0)
        best = self.regress(values, rows)
        least = self.misses(values, best)
        # A far reading has the leverage to hide its own error, so the first trial leaves those out.
        doubtful = (np.abs(values - (low + high) / 2) > high - low) & (high > low)
        for attempt in range(_ROUNDS):
            spoilt = np.roll(self.lagged(doubtful), 1, axis=0).any(axis=1) * (not attempt) | doubtful.any(axis=1)
            if len(rows) > len(kept := rows[~spoilt[rows]]) > max(len(rows) // 2, 2):
                misses = self.misses(values, model := self.regress(values, kept))
                if (misses < _BETTER * least).any():
                    best, least = model, misses
                elif attempt:
                    break
            elif attempt:
                break
            doubtful = np.abs(values - self.predicted(values, best)) > np.maximum(
                _DEVIATIONS / 2 * least, _NEAR * sizes
            )
        return best

    def outliers(self, values: Floats, model: Parameters, limits: Floats) -> Mask:
        """The readings that miss their prediction by `limits`, and whose successor fits the prediction better."""
        far = np.abs(values - (predicted := self.predicted(values, model))) > limits
        # An outlier spoils the predictions that follow it, and only the first of such a row is to blame.
        far &= ~np.roll(self.lagged(far) == 1, 1, axis=0).any(axis=1, keepdims=True)
        corrected = self.predicted(np.where(far, predicted, values), model)
        before, after = (np.nansum(((values - each) / limits) ** 2, axis=1) for each in (predicted, corrected))
        return far & (np.roll(after - before, -1) <= 1)[:, None]

    def _reduced(self, values: Floats, constants: Floats) -> ReducedProblem:
        pairs = self._snapshots(values, self.steps(values), constants)
        return ReducedProblem(
            self._family, reduce_snapshots(self._family, pairs), pairs.size, lambda: spread(pairs.x.T)
        )

    def _snapshots(self, values: Floats, rows: Indices, constants: Floats) -> Snapshots:
        states, table = self.lagged(values), self._prior.constants.by_run(constants)[self.runs[rows]]
        return Snapshots(states[rows - 1].T, (states[rows] - states[rows - 1]).T, [*self.drives[rows - 1].T, *table.T])


def outlier_limits(misses: Floats, sizes: Floats) -> Floats:
    """How far a reading may be from its prediction."""
    return np.maximum(_DEVIATIONS * misses, _NEAR * sizes)
