"""Rows from a trajectory: the change of a state, summed against smooth windows, equals the field's integral."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.linalg import cholesky

from geomsindy.arrays import Floats
from geomsindy.fitting.forms.projection import Form
from geomsindy.fitting.forms.rows import Rows
from geomsindy.fitting.forms.series import EXACT, Series
from geomsindy.fitting.noise import spread
from geomsindy.regression.dense import triangular_inverse

# There are about so many windows in each time scale and in each piece, within these limits on their number.
_PER_TIME_SCALE, _PER_PIECE, _FEWEST_WINDOWS, _MOST_WINDOWS = 1.5, 24, 150, 300
# Windows that are narrower than this share's inverse, in steps, would hardly be independent.
_DENSEST = 0.7
# No rate is taken to be more exact than this share of its size.
_RATE_FLOOR = 3e-7
# An error of the model is smooth, and holds about this many independent values however many rows there are.
INDEPENDENT_ERRORS = 30
# The noise's variance may be as little as this share of its estimate.
LEAST_NOISE = 0.7
# The slopes of a first model are taken to be off by this share of a typical one.
_SLOPE_ERROR = 0.2
# Slopes are differences over this share of a state's spread.
_SHIFT = 1e-3
# Up to this many entries, a dense product is faster than a sparse one.
_DENSE_ENTRIES = 50_000


class WeakForm:
    """The windows on a `series`. The `arguments` of its rows are the states, the drives and then any `others`."""

    def __init__(self, series: Series, others: Sequence[Any] = (), fewest: int = _FEWEST_WINDOWS) -> None:
        self.series, self.arguments = series, [*series.states, *series.drives, *others]
        self._scale = spread(series.states.T)
        self._windows = _windows(series, self._scale, fewest)
        self.windows, self.readings = self._windows.shape[0], len(series.times) * len(set(series.columns))
        count = len(series.times)
        self._changes = self._windows @ sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(count, count))
        self._sums = self._windows @ series.integrals
        self._operator = self._sums.toarray() if np.prod(self._sums.shape) <= _DENSE_ENTRIES else self._sums
        self._steps = series.integrals.sum(axis=1)
        self.durations = self._windows @ self._steps
        rates = (self._changes @ series.states.T) / self.durations[:, None]
        sizes = np.sqrt(self.durations @ rates**2 / self.durations.sum())
        self.rate_scale = np.maximum(sizes, _RATE_FLOOR * self._scale / self.durations.sum())
        effects = (_outer(self._sums @ noise) / size**2 for noise, size in zip(series.noise, self._scale, strict=True))
        self._typical_effect = sum(effects) / max(len(self._scale) / 2, 1)

    def rows(self, equations: Sequence[int], slopes: Floats | None = None) -> Rows:
        """The rows of some `equations`, whitened for the noise that enters both sides.

        `slopes` are the (equations, d, n) derivatives of a first model by the states. Without them, typical ones serve.
        """
        whiteners, targets = [], []
        for place, equation in enumerate(equations):
            covariance, target = self._one(equation, None if slopes is None else slopes[place])
            root = cholesky(covariance + 1e-12 * np.diag(covariance.diagonal()), check_finite=False)
            whiteners.append(np.ascontiguousarray(triangular_inverse(root).T))
            targets.append(whiteners[-1] @ target)
        target = np.concatenate(targets)
        independent = min(INDEPENDENT_ERRORS * len(equations), len(target))
        return Rows(self.arguments, self._operator, whiteners, target, independent, LEAST_NOISE)

    def better_rows(self, equations: Sequence[int], form: Form) -> Rows | None:
        """The rows for the slopes of a first model. None if the data has too little noise for those to matter."""
        states = self.series.states
        if (np.abs(self.series.raw - states).mean(axis=1) < EXACT * self._scale).all():
            return None
        field, slopes = form.field(self.arguments), []
        for state, shift in enumerate(_SHIFT * self._scale):
            moved = [own + shift if place == state else own for place, own in enumerate(self.arguments)]
            slopes.append((form.field(moved) - field) / shift)
        return self.rows(equations, np.nan_to_num(np.stack(slopes, axis=1), posinf=0.0, neginf=0.0))

    def _one(self, equation: int, slopes: Floats | None) -> tuple[Floats, Floats]:
        series, size = self.series, self.rate_scale[equation]
        target = self._changes @ series.raw[equation]
        by_column = {series.columns[equation]: self._changes @ series.noise[equation]}
        for state, slope in enumerate(() if slopes is None else slopes):
            if slope.any():
                # The field is known at the smoothed states, and this carries it to the measured ones.
                target = target - self._sums @ (slope * (series.raw[state] - series.states[state]))
                effect, column = self._sums @ sparse.diags_array(slope) @ series.noise[state], series.columns[state]
                by_column[column] = by_column[column] - effect if column in by_column else -effect
        errors = np.hypot(series.truncation[equation], _RATE_FLOOR * size * self._steps)
        covariance = _outer(sparse.hstack([*by_column.values(), self._windows @ sparse.diags_array(errors)]))
        return covariance + self._typical_effect * (size * (1.0 if slopes is None else _SLOPE_ERROR)) ** 2, target


def _outer(matrix: Any) -> Floats:
    return (matrix @ matrix.T).toarray()


def _windows(series: Series, scale: Floats, fewest: int) -> Any:
    """The (m, n) weights of the step after each sample: cubic splines, narrower where the state moves fast."""
    count, pieces = len(series.times), series.labels[-1] + 1
    steps = np.flatnonzero(np.diff(series.labels) == 0)
    wanted = max(min(max(_PER_TIME_SCALE * series.time_scales, _PER_PIECE * pieces), _MOST_WINDOWS), fewest)
    speeds = np.linalg.norm(np.diff(series.states)[:, steps].T / scale, axis=1)
    densities = np.minimum(wanted / len(steps) * (1 + speeds / (speeds.mean() or 1.0)) / 2, _DENSEST)
    blocks = []
    for own in np.split(densities, np.flatnonzero(np.diff(series.labels[steps])) + 1):
        if len(steps) <= wanted:
            blocks.append(sparse.eye_array(len(own)))
            continue
        number = max(int(own.sum()), 1)
        degree = min(number - 1, 3)
        knots = np.pad(np.linspace(0, own.sum(), number - degree + 1), degree, mode="edge")
        blocks.append(BSpline.design_matrix(own.cumsum() - own / 2, knots, degree).T)
    spread_out = sparse.csr_array((np.ones(len(steps)), (np.arange(len(steps)), steps)), shape=(len(steps), count))
    return sparse.csr_array(sparse.block_diag(blocks) @ spread_out)
