"""One variable of a forecast on its two axes: readings, curves, band and residuals."""

from typing import Any

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.models import Forecast
from geomsindy.models.forecasting.curves import Curves
from geomsindy.models.forecasting.scores import circular_mean, wrapped
from geomsindy.plotting.axes import dots
from geomsindy.plotting.panels import Panel
from geomsindy.plotting.selection import MOST_DOTS

# A forecast that leaves the data's range by this many times its width runs off the plot.
_FARTHEST = 1.0
# A curve with more swings than the first number is a blur, so only the second are in view.
_MOST_SWINGS, _SWINGS_IN_VIEW = 150, 40


class Paths:
    """The runs `numbers` of `forecast`, with `shifts` taken from their times."""

    def __init__(self, forecast: Forecast, curves: Curves, numbers: list[int], shifts: Floats) -> None:
        self.forecast, self.curves, self.numbers, self.shifts = forecast, curves, numbers, shifts
        self.legend: dict[str, Any] = {}
        self.view: tuple[float, float] | None = None

    def variable(self, name: str) -> tuple[Floats, Floats, Floats, float]:
        """The readings, the curve, its band, and the period if it is an angle."""
        forecast, curves = self.forecast, self.curves
        if name not in forecast.names:
            place = forecast.model.names.index(name)
            return np.full(len(forecast.data.times), np.nan), curves.values[:, place], curves.band[:, place], 0.0
        column = forecast.names.index(name)
        place = len(forecast.model.names) + column
        readings = forecast.data.states[:, column]
        return readings, curves.values[:, place], curves.band[:, place], forecast.periods[column]

    def legible_view(self, names: list[str]) -> tuple[float, float] | None:
        """The times of the first swings of the forecast, if it has too many to tell apart."""
        views = []
        for name in names:
            readings, curve, _, period = self.variable(name)
            if np.isnan(readings).all():
                continue
            low, high = np.nanquantile(wrapped(readings, period), [0.3, 0.7])
            for run in self.numbers:
                own = (self.curves.run == run) & ~self.curves.leading
                times, values = self.curves.times[own] - self.shifts[run], wrapped(curve[own], period)
                outer = np.flatnonzero((values < low) | (values > high))
                if len(swings := outer[1:][np.diff(values[outer] > high)]) > _MOST_SWINGS:
                    span = times[swings[_SWINGS_IN_VIEW]] - times[0]
                    start = self.curves.times[self.curves.run == run][0] - self.shifts[run]
                    views.append((max(times[0] - span / 10, start), span))
        return next(((begin, begin + span) for begin, span in sorted(views)), None)

    def draw(self, panel: Panel, name: str) -> Floats:
        """Draw one variable, and return the readings as they are shown."""
        data, curves, shown = self.forecast.data, self.curves, []
        readings, curve, band, period = self.variable(name)
        # An angle that stays within a turn is left as it was measured.
        turn = period if period and np.nanmax(readings) - np.nanmin(readings) > period else 0.0
        centre = (
            period / 2 * np.rint(2 * circular_mean(readings[~np.isnan(readings)], period) / period) if turn else 0.0
        )
        for number, run in enumerate(self.numbers):
            colour, rows = panel.colour or f"C{number}", np.arange(*data.run_starts[run : run + 2])
            times = data.times[rows] - self.shifts[run]
            shown.append(values := wrapped(readings[rows] - centre, turn) + centre)
            kept = np.union1d(self._thinned(np.ones(len(rows), dtype=bool)), self._thinned(self._in_view(times)))
            self.legend.setdefault("data", dots(panel.main, times[kept], values[kept], colour))
            own = np.flatnonzero(curves.run == run)
            at_sample = own[curves.sample[own] >= 0]
            # A restart's own sample belongs to the window that it ends.
            samples, first = np.unique(curves.sample[at_sample], return_index=True)
            residuals = wrapped(readings[samples] - curve[at_sample[first]], period)
            kept = _extremes(residuals)
            dots(panel.side, data.times[samples[kept]] - self.shifts[run], residuals[kept], colour)
            line = colour if panel.colour or len(self.numbers) > 1 else "black"
            self._draw_curve(panel.main, own, wrapped(curve[own] - centre, turn) + centre, band[own], turn, line)
        return np.concatenate(shown)

    def _draw_curve(self, axes: Any, own: Indices, values: Floats, band: Floats, turn: float, colour: str) -> None:
        curves = self.curves
        times, window = curves.times[own] - self.shifts[curves.run[own]], curves.window[own]
        breaks = np.flatnonzero((np.diff(window) > 0) | (abs(np.diff(values)) > (turn / 2 or np.inf))) + 1
        failed = np.isnan(values) & ~np.isnan(np.roll(values, 1))
        failures = times[failed]
        times, values, band = (np.insert(array, breaks, np.nan, axis=0) for array in (times, values, band))
        leading = np.insert(curves.leading[own], breaks, curves.leading[own][breaks])
        ahead = ~(leading & np.append(leading[1:], True))
        for label, style, part in (("forecast", "-", ahead), ("start fitted", ":", leading)):
            if (part[1:] & part[:-1] & ~np.isnan(times[1:] + times[:-1])).any():
                span = slice(part.argmax(), len(part) - part[::-1].argmax())
                (line,) = axes.plot(times[span], np.where(part, values, np.nan)[span], style, color=colour, lw=1.0)
                self.legend.setdefault(label, line)
        if (abs(band) > 0).any():
            kept = np.union1d(self._thinned(self._in_view(times)), np.flatnonzero(np.isnan(times)))
            edges = np.where(ahead, values, np.nan)[kept] + band[kept].T
            self.legend.setdefault("95% band", axes.fill_between(times[kept], *edges, color=colour, alpha=0.2, lw=0))
        for time in failures[: MOST_DOTS // 100]:
            self.legend.setdefault("blow-up", axes.axvline(time, color="red", ls="--", lw=1))

    def _in_view(self, times: Floats) -> Mask:
        begin, end = self.view or (-np.inf, np.inf)
        return (times >= begin) & (times <= end)

    @staticmethod
    def _thinned(among: Mask) -> Indices:
        return np.flatnonzero(among)[:: 1 + (among.sum() - 1) // MOST_DOTS or 1]


def _extremes(values: Floats) -> Indices:
    """Few enough of `values` to draw: an even selection, and the largest of each stretch, so that no outlier hides."""
    if len(values) <= MOST_DOTS:
        return np.arange(len(values))
    width = 10 * len(values) // MOST_DOTS
    sizes = np.pad(np.nan_to_num(abs(values)), (0, -len(values) % width)).reshape(-1, width)
    return np.union1d(
        np.arange(0, len(values), 1 + len(values) // MOST_DOTS), sizes.argmax(axis=1) + width * np.arange(len(sizes))
    )


def keep_data_in_view(panel: Panel, readings: Floats) -> None:
    """Limit the axes of `panel` to the neighbourhood of the `readings`."""
    low, high = np.fmin.reduce(readings, axis=None), np.fmax.reduce(readings, axis=None)
    reach = _FARTHEST * (high - low)
    for axes, least, most in ((panel.main, low - reach, high + reach), (panel.side, -2 * reach, 2 * reach)):
        drawn = axes.dataLim.intervaly
        if reach > 0 and (drawn[0] < least or drawn[1] > most):
            axes.set_ylim(np.clip(drawn, least, most) + 0.05 * reach * np.array([-1, 1]))
