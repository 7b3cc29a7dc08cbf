"""A forecast of data, and how good it is."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from sympy import Symbol

from geomsindy.arrays import Floats, Mask, frame_of, ranges
from geomsindy.console import Printable
from geomsindy.data import TrajectoryData
from geomsindy.integrators.states import read_starts
from geomsindy.models.forecasting.comparison import Comparison
from geomsindy.models.forecasting.scores import deviation, explained, root_mean_square, wrapped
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
            starts.states[opening] = [by_run[run] for run in comparison.runs[origin[opening]]]
            starts.noise[opening] = 0.0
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
        return {name: root_mean_square(self.residuals[self._scored[:, i], i]) for i, name in enumerate(self.names)}

    @cached_property
    def score(self) -> float:
        """R²: the mean over the measured variables of 1 − (rms / standard deviation)²."""
        readings = [column[scored] for column, scored in zip(self.data.states.T, self._scored.T, strict=True)]
        return explained(list(self.rms.values()), list(map(deviation, readings, self.periods)))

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
