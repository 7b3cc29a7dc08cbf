"""Where each forecast begins and ends, and the lead before it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.checks import finite_number
from geomsindy.models.forecasting.comparison import Comparison
from geomsindy.models.forecasting.guesses import FIRST_SAMPLES, samples_needed

# The default lead, as a share of the run and of the horizon, leaves most of the data to be predicted.
_RUN_SHARE, _HORIZON_SHARE = 0.1, 0.25
# More samples than this hardly improve a start.
_LONGEST_DEFAULT = 2000
# A sample this near a restart, as a share of a step, is at it but for rounding.
_ON_TIME = 1e-6


class Windows(NamedTuple):
    """Numbers of samples. A start is fitted to those from `first` to `origin`, and scored after that, up to `last`."""

    first: Indices
    origin: Indices
    last: Indices


def plan_windows(
    comparison: Comparison, runs: Sequence[int], horizon: float | None, lead: float | None, given: bool
) -> Windows:
    """The windows of the `runs`, in order. If the starts are `given`, each run's first window has no lead."""
    data, clock = comparison.data, comparison.clock
    shortest = float(np.diff(clock).min())
    if horizon is not None and finite_number(horizon, "horizon") < (1 - _ON_TIME) * shortest:
        raise ValueError(f"horizon is {horizon}, too short for this data. Use its step, {shortest:.3g}, or more.")
    if lead is not None and finite_number(lead, "lead") < 0:
        raise ValueError(f"lead is {lead}, but is a length of time and cannot be negative.")
    needed, found = samples_needed(comparison), []
    measured = np.flatnonzero(~np.isnan(data.states).all(axis=1))
    stretches = np.array(list(pairwise(comparison.bounds)))
    for begin, end in stretches[np.isin(comparison.runs[stretches[:, 0]], runs)]:
        rows = measured[slice(*measured.searchsorted([begin, end]))]
        known = given and data.elapsed[begin] == 0
        if known:
            rows = np.union1d(begin, rows)
        if len(rows) > (1 if known else needed):
            first, origin = _leads(data.elapsed[rows], horizon, lead, needed, known, _ON_TIME * shortest)
            found.append(np.array([rows[first], rows[origin], np.append(rows[origin], end - 1)[1:]]))
    if not found or not (windows := np.hstack(found)).size:
        raise ValueError(
            f"No measurement is left to forecast: each start takes the lead, and at least {needed} "
            f"sample{'s' * (needed > 1)}. Give longer runs, or a shorter lead."
        )
    return Windows(*windows)


def _leads(
    times: Floats, horizon: float | None, lead: float | None, needed: int, known: bool, slack: float
) -> tuple[Indices, Indices]:
    """The first and last sample of each lead, among those that were measured at `times`."""
    fewest = needed
    if lead is None:
        lead = min(_RUN_SHARE * (times[-1] - times[0]), _HORIZON_SHARE * (horizon or np.inf))
        lead = min(lead, times[:_LONGEST_DEFAULT][-1] - times[0])
        fewest = max(needed, min(FIRST_SAMPLES * needed, len(times) // 2))
    opening = times[0] if known else max(times[0] + lead, times[fewest - 1])
    # A lead ends at the last sample before a multiple of the horizon.
    periods = np.ceil((times - opening - slack) / horizon).clip(0) if horizon else times > opening + slack
    origin = np.flatnonzero(np.diff(periods))
    first = np.minimum(times.searchsorted(times[origin] - lead - slack), np.maximum(origin + 1 - fewest, 0))
    return first, origin
