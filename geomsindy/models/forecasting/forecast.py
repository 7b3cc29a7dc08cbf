"""A forecast of data, and how good it is."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from sympy import Symbol

from geomsindy.arrays import Floats, Mask, frame_of, ranges
from geomsindy.console import Printable
from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.integrators.states import read_starts
from geomsindy.models.forecasting.comparison import Comparison, measured_outputs
from geomsindy.models.forecasting.starts import fit_starts
from geomsindy.models.forecasting.windows import plan_windows
from geomsindy.symbolic.printing import format_term

if TYPE_CHECKING:
    import pandas

    from geomsindy.models.model import Model


class Forecast(Printable):
    """A model's prediction of data that its starts were not fitted to. Get one from ``model.forecast(data)``.

    Arrays have a row for each of the data's N samples, which is NaN where nothing was predicted: in the first lead
    of a run, and after a blow-up.

    Attributes
    ----------
    model, data
        What was compared.
    names
        The measured variables.
    values
        (N, measured) the predicted readings.
    states
        (N, d) the predicted states, with those that were not measured.
    ahead
        (N,) the time since the last reading that the prediction knew.
    restarts
        The number of starts.
    """

    def __init__(
        self,
        model: "Model",
        data: TrajectoryData,
        horizon: float | None = None,
        lead: float | None = None,
        x0: Any = None,
        runs: Sequence[int] | None = None,
    ) -> None:
        if not isinstance(data, TrajectoryData):
            raise TypeError(f"data is a {type(data).__name__}, but a forecast follows runs. Pass TrajectoryData.")
        self.model, self.data = model, data
        comparison = self._comparison
        self.names = tuple(comparison.outputs)
        runs = range(len(data.run_starts) - 1) if runs is None else runs
        first, origin, last = plan_windows(comparison, runs, horizon, lead, x0 is not None)
        self._origin, self._last = origin, last
        self._starts = starts = fit_starts(comparison, first, origin)
        if x0 is not None:
            given = np.atleast_2d(read_starts(x0, model.names, "x0"))
            if len(given) not in (1, len(runs)):
                raise ValueError(f"x0 has {len(given)} starts, for {len(runs)} runs. Give one, or one for each.")
            opening = data.elapsed[origin] == 0
            by_run = dict(zip(runs, itertools.cycle(given), strict=False))
            starts.states[opening], starts.noise[opening] = (
                [by_run[run] for run in comparison.runs[origin[opening]]],
                0.0,
            )
        model._check_states(starts.states.T)

        length, rows = last + 1 - starts.first, ranges(origin + 1, last - origin)
        paths = comparison.follow(starts.first, length, starts.states)
        self.states, self.ahead = np.full((len(data.times), len(model.names)), np.nan), np.full(len(data.times), np.nan)
        self.states[rows] = paths[ranges(starts.first, length) > np.repeat(origin, length)]
        self.ahead[rows] = data.elapsed[rows] - np.repeat(data.elapsed[origin], last - origin)
        self.values, self.restarts = np.full(data.states.shape, np.nan), len(origin)
        self.values[rows] = comparison.read(self.states[rows], comparison.clock[rows])

    @cached_property
    def residuals(self) -> Floats:
        """(N, measured) the data less the forecast. That of a declared angle is within half a turn."""
        return wrapped(self.data.states - self.values, self.periods)

    @cached_property
    def periods(self) -> Floats:
        """One turn of each measured variable that is a declared angle, and 0 for the others."""
        periods = np.zeros(len(self.names))
        periods[list(self.data.angles)] = self.data.periods
        return periods

    @cached_property
    def rms(self) -> dict[str, float]:
        """The root-mean-square error by measured variable, in its units. It is infinite if the model blew up."""
        return {name: _rms(self.residuals[self._scored[:, i], i]) for i, name in enumerate(self.names)}

    @cached_property
    def score(self) -> float:
        """R²: the mean over the measured variables of 1 − (rms / standard deviation)²."""
        readings = [column[scored] for column, scored in zip(self.data.states.T, self._scored.T, strict=True)]
        return _explained(list(self.rms.values()), list(map(_deviation, readings, self.periods)))

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each scored reading.

        The columns are ``run``, ``time``, ``ahead``, ``variable``, ``measured``, ``forecast`` and ``residual``.
        """
        cells = rows, columns = np.nonzero(self._scored)
        return frame_of(
            {
                "run": self.data.run_starts.searchsorted(rows, "right") - 1,
                "time": self.data.times[rows],
                "ahead": self.ahead[rows],
                "variable": np.array(self.names, dtype=object)[columns],
                "measured": self.data.states[cells],
                "forecast": self.values[cells],
                "residual": self.residuals[cells],
            }
        )

    def __repr__(self) -> str:
        errors = ", ".join(f"{format_term(Symbol(name))} {error:.3g}" for name, error in self.rms.items())
        starts = f"{self.restarts:,} start{'s' * (self.restarts > 1)}"
        return (
            f"Forecast of {self._scored.any(axis=1).sum():,} samples from {starts}, up to "
            f"{np.nanmax(self.ahead):.3g} ahead. R² = {self.score:.5g}; rms error: {errors}."
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_comparison"}

    @cached_property
    def _comparison(self) -> Comparison:
        return Comparison(self.model, self.data)

    @cached_property
    def _scored(self) -> Mask:
        return ~np.isnan(self.data.states) & ~np.isnan(self.ahead)[:, None]


def wrapped(angles: Floats, periods: Any) -> Floats:
    """`angles` within half a period of 0, and unchanged where the period is 0."""
    with np.errstate(all="ignore"):
        return np.where(periods > 0, angles - periods * np.rint(angles / periods), angles)


def circular_mean(angles: Floats, period: float) -> float:
    """The mean direction of `angles`."""
    return float(np.angle(np.exp(2j * np.pi / period * angles).sum())) * period / (2 * np.pi)


def measured_rates(model: "Model", data: TrainingData, rows: slice = slice(None)) -> tuple[Floats, Floats, Floats]:
    """The (n, d) states, measured rates and model's rates at some `rows` of `data`, in the model's order."""
    names = list(measured_outputs(model, data))
    if set(names) != set(model.names):
        raise ValueError(f"The data has only {list(data.state_names())} of the model's {list(model.names)}. Give all.")
    order = [names.index(name) for name in model.names]
    states, rates = (np.asarray(array[:, rows], dtype=float)[order].T for array in (data.x, data.xdot))
    inputs = {name: np.asarray(drive[rows], dtype=float) for name, drive in data.inputs.items()}
    drives = {name: inputs[name] for name in model.input_names if name in inputs}
    predicted = model.predict(dict(zip(model.names, states.T, strict=True)), t=inputs.get("t"), inputs=drives)
    return states, rates, np.asarray(predicted)


def rate_score(model: "Model", data: TrainingData) -> float:
    """The R² of the model's rates."""
    _, rates, predicted = measured_rates(model, data)
    return _explained(list(map(_rms, (rates - predicted).T)), [_deviation(column, 0.0) for column in rates.T])


def _rms(errors: Floats) -> float:
    """NaN for no errors at all, and infinite if one is undefined."""
    if not len(errors):
        return np.nan
    return float(np.hypot.reduce(errors, initial=0.0) / np.sqrt(len(errors))) if np.isfinite(errors).all() else np.inf


def _deviation(readings: Floats, period: float) -> float:
    """An angle's is taken on the circle, or it would grow with every turn."""
    if not len(readings) or not np.ptp(readings):
        return np.nan
    if not period:
        return _rms(readings - readings.mean())
    return _rms(wrapped(readings - circular_mean(readings, period), period))


def _explained(errors: list[float], deviations: list[float]) -> float:
    """A variable that does not vary has no R², and is left out."""
    shares = np.divide(errors, deviations)
    with np.errstate(over="ignore"):
        return float(1 - np.mean(shares[~np.isnan(shares)] ** 2)) if not np.isnan(shares).all() else np.nan
