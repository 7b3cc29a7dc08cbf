"""A forecast as smooth curves, with the band that its uncertainty gives."""

from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask, ranges
from geomsindy.models.forecasting.comparison import Comparison
from geomsindy.models.forecasting.forecast import Forecast
from geomsindy.models.forecasting.starts import redraw_starts

# A run's curve has at least this many points, so that it is smooth across gaps and between coarse samples.
_CURVE_POINTS = 1500
# One more draw falls within the range of this many with a chance of 95%.
_DRAWS = 39


class Curves(NamedTuple):
    """Points on the paths of a forecast, window after window. Only a window that opens a stretch has its lead.

    Attributes
    ----------
    window, run, sample
        For each point, its window, its run, and the sample that it is at, or −1 between samples.
    times
        On the data's own clock.
    leading
        Whether the point is at or before the end of its window's lead.
    values
        The states, and then the data's columns.
    band
        (points, values, 2) the ends of a 95% interval, less the value. They are 0 where not asked for.
    """

    window: Indices
    run: Indices
    sample: Indices
    times: Floats
    leading: Mask
    values: Floats
    band: Floats


def curves_of(forecast: Forecast, runs: list[int], band_until: Floats | None = None) -> Curves:
    """The paths of `forecast` in some `runs`, with a band up to a time in each run.

    For that the forecast is made again with drawn models, each from starts that are fitted to it with drawn noise.
    """
    comparison, data = forecast._comparison, forecast.data
    chosen = np.isin(comparison.runs[forecast._origin], runs)
    starts, origin, last = forecast._starts.take(chosen), forecast._origin[chosen], forecast._last[chosen]
    before, offsets = _refined(comparison, runs)
    clock, times = comparison.clock[before] + offsets, data.times[before] + offsets
    first, origin_point, last_point = (before.searchsorted(rows) for rows in (starts.first, origin, last))
    points, window = ranges(first, length := last_point + 1 - first), np.repeat(np.arange(len(first)), length)

    def follow(own: Comparison, first: Indices, length: Indices, states: Floats) -> Floats:
        states = own.follow(first, length, states, clock)
        return np.hstack([states, own.read(states, clock[ranges(first, length)])])

    values = follow(comparison, first, length, starts.states)
    band, run = np.zeros((*values.shape, 2)), comparison.runs[before[points]]
    if band_until is not None and (banded := times[points] <= band_until[run]).any():
        counts, random = np.bincount(window[banded], minlength=len(first)), np.random.default_rng(0)
        for model in forecast.model._plausible(_DRAWS):
            own, some = comparison if model is forecast.model else Comparison(model, data), counts > 0
            drawn = follow(own, first[some], counts[some], redraw_starts(own, starts.take(some), origin[some], random))
            for end, outer in enumerate((np.fmin, np.fmax)):
                band[banded, :, end] = outer(band[banded, :, end], drawn - values[banded])
    sample, leading = np.where(offsets[points] > 0, -1, before[points]), points <= origin_point[window]
    kept = (points >= origin_point[window]) | (origin != np.append(-1, last[:-1]))[window]
    return Curves(*(part[kept] for part in (window, run, sample, times[points], leading, values, band)))


def _refined(comparison: Comparison, runs: list[int]) -> tuple[Indices, Floats]:
    """The samples, and more times between those of `runs`: each as the sample before it and the time since."""
    data, steps = comparison.data, np.append(np.diff(comparison.clock), 0.0)
    duration = data.elapsed[data.run_starts[1:] - 1][comparison.runs]
    inner = np.isin(comparison.runs, runs) & (data.elapsed < duration)
    counts = np.where(inner, np.ceil(steps * _CURVE_POINTS / duration), 1).astype(np.intp)
    before = np.repeat(np.arange(len(counts)), counts)
    return before, ranges(np.zeros_like(counts), counts) * (steps / counts)[before]
