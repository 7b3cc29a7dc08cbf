"""The state at the beginning of each lead, with whatever was not measured."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.models.forecasting.comparison import Comparison
from geomsindy.models.forecasting.leads import Leads, deviation, minimise, quantile

# The fit begins on so few samples that it cannot slip by a period, and is extended by this factor at a time.
FIRST_SAMPLES, _GROWTH = 6, 3
# Until the residual shows the noise, it is taken to be at least this share of the motion, and always the second.
_ASSUMED_NOISE, _LEAST_NOISE = 0.03, 1e-4
# A residual this many times its own scatter from sample to sample is a misfit.
_SYSTEMATIC = 2.0
# A misfit of this share of the motion means that the path has lost the data.
_LOST = 0.3
_HIDDEN_GUESSES = 8
# The paths of one batch of windows hold about this many numbers.
_BATCH_SIZE = 1 << 20


class Starts(NamedTuple):
    """For each window: its `first` sample, the (d,) state there, the size of each component, and the columns' noise."""

    first: Indices
    states: Floats
    sizes: Floats
    noise: Floats

    def take(self, which: Mask) -> "Starts":
        """Some of the windows."""
        return Starts._make(part[which] for part in self)


def fit_starts(comparison: Comparison, first: Indices, last: Indices) -> Starts:
    """The starts that best follow the samples from `first` to `last`. Of a lead too long to follow, the end is used."""
    count, dimension = len(first), len(comparison.model.names)
    states, sizes = np.zeros((2, count, dimension))
    found = Starts(first.copy(), states, sizes, np.zeros((count, len(comparison.columns))))
    pending, guesses = np.arange(count), _Guesses(comparison, first[0], last[0])
    with np.errstate(all="ignore"):
        while len(pending):
            lost, length = np.zeros(count, dtype=bool), last + 1 - found.first
            for batch in _batches(pending, length, dimension):
                lost[batch] = _fit_batch(comparison, batch, length[batch], guesses, found)
            pending = np.flatnonzero(lost & (length >= _GROWTH * max(FIRST_SAMPLES, 2 * guesses.needed)))
            found.first[pending] = last[pending] + 1 - length[pending] // _GROWTH
    return found


def redraw_starts(comparison: Comparison, starts: Starts, last: Indices, random: np.random.Generator) -> Floats:
    """The states for the model of `comparison`, had the noise on the leads been another."""
    states, length = starts.states.copy(), last + 1 - starts.first
    with np.errstate(all="ignore"):
        for batch in _batches(np.flatnonzero(starts.noise.any(axis=1)), length, states.shape[1]):
            leads, noise = Leads(comparison, starts.first[batch], length[batch]), starts.noise[batch]
            leads.values += noise[:, None] * random.normal(size=leads.values.shape)
            weights, everywhere = _weighing_noise(leads, noise), np.ones(len(batch), dtype=bool)
            states[batch] = minimise(leads, leads.length, states[batch], starts.sizes[batch], weights, 0.1, everywhere)
    return states


def samples_needed(comparison: Comparison) -> int:
    """The fewest complete samples that can determine a start."""
    return -(-len(comparison.model.names) // len(comparison.columns))


def _batches(windows: Indices, length: Indices, dimension: int) -> Iterator[Indices]:
    """Windows of similar length, few enough to hold their paths."""
    windows = windows[np.argsort(-length[windows], kind="stable")]
    while len(windows):
        count = max(_BATCH_SIZE // (length[windows[0]] * dimension * (dimension + 1)), 1)
        yield windows[:count]
        windows = windows[count:]


def _fit_batch(comparison: Comparison, batch: Indices, length: Indices, guesses: "_Guesses", found: Starts) -> Mask:
    """Try the guesses in turn until one leaves only noise, and keep the best. Returns the windows that are lost."""
    least, lost, unsettled = np.full(len(batch), np.inf), np.ones(len(batch), dtype=bool), np.arange(len(batch))
    for number in range(guesses.count):
        leads = Leads(comparison, found.first[batch[unsettled]], length[unsettled])
        states, sizes, residuals = _fit(leads, *guesses.of(leads, number), guesses.needed)
        noise = deviation(residuals)
        shares = np.maximum(noise, quantile(abs(residuals), 0.9) / 2) / leads.spread
        scatter = deviation(np.diff(residuals, axis=1, append=np.nan)) / np.sqrt(2) / leads.spread
        misfit = np.where(np.isinf(shares) | (shares > _SYSTEMATIC * scatter), shares, 0.0).max(axis=1)
        better = (shares.sum(axis=1) < least[unsettled]) | (number == 0)
        chosen = unsettled[better]
        least[chosen], lost[chosen] = shares.sum(axis=1)[better], misfit[better] > _LOST
        for kept, new in zip(found[1:], (states, sizes, noise), strict=True):
            kept[batch[chosen]] = new[better]
        if not len(unsettled := unsettled[misfit > _LEAST_NOISE]):
            break
    return lost


def _fit(leads: Leads, states: Floats, sizes: Floats, needed: int) -> tuple[Floats, Floats, Floats]:
    """The best starts near `states`, their sizes, and the residuals."""
    noise, seen = np.maximum(leads.white, _ASSUMED_NOISE * leads.spread), ~np.isnan(leads.values).all(axis=2)
    length = np.minimum((np.cumsum(seen, axis=1) < max(FIRST_SAMPLES, 2 * needed)).sum(axis=1) + 1, leads.length)
    growing, hidden = np.ones(len(states), dtype=bool), ~np.isin(np.arange(states.shape[1]), leads.comparison.columns)
    while growing.any():
        states = minimise(leads, length, states, sizes, noise, 1.0, growing)
        sizes = np.maximum(sizes, hidden * abs(states))
        growing, length = length < leads.length, np.minimum(_GROWTH * length, leads.length)
    noise = _weighing_noise(leads, deviation(leads.residuals(states)))
    states = minimise(leads, length, states, sizes, noise, 0.01, np.isfinite(noise.sum(axis=1)))
    return states, sizes, leads.residuals(states)


def _weighing_noise(leads: Leads, noise: Floats) -> Floats:
    """A short lead can fit one column far closer than its noise, which must not take the weight from the others."""
    return np.maximum(np.maximum(noise, leads.white), _LEAST_NOISE * leads.spread)


class _Guesses:
    """Where fits begin: at the first readings, and for hidden states at places that a free run of the model visits."""

    def __init__(self, comparison: Comparison, first: int, last: int) -> None:
        self.needed, columns, dimension = samples_needed(comparison), comparison.columns, len(comparison.model.names)
        self._direct = np.flatnonzero(columns >= 0)
        self._states = columns[self._direct]
        self._velocities = comparison.data.second_order and (columns == np.arange(len(columns))).all()
        self.count = 1 if len(set(self._states)) * (1 + self._velocities) >= dimension else _HIDDEN_GUESSES
        self._path, self._sizes = np.zeros((1, dimension)), np.ones(dimension)
        if self.count > 1:
            self._run_freely(comparison, Leads(comparison, np.array([first]), np.array([last + 1 - first])))

    def of(self, leads: Leads, number: int) -> tuple[Floats, Floats]:
        """The guess with this `number` for each window, and the size of its components."""
        count, rows = len(leads.first), len(self._path)
        # Early and late states in turn, since a transient passes quickly.
        row = int((rows - 1) * (number / self.count) ** (1 + 2 * (number % 2)))
        states = self._path[np.minimum(leads.first, rows - 1) if number == 0 else np.full(count, row)]
        sizes = np.tile(self._sizes, (count, 1))
        # A first reading that is far from all the others is an outlier.
        reach = 5 * leads.spread[:, None]
        values = np.clip(leads.values, leads.centre[:, None] - reach, leads.centre[:, None] + reach)
        seen = np.argsort(np.isnan(values), axis=1, kind="stable")[:, :2]
        readings = np.take_along_axis(values, seen, axis=1)
        known = np.where(np.isnan(readings[:, 0, self._direct]), states[:, self._states], readings[:, 0, self._direct])
        states[:, self._states], sizes[:, self._states] = known, leads.spread[:, self._direct]
        if self._velocities and self.count == 1:
            clock, columns = leads.comparison.clock, slice(len(self._states), None)
            times = clock[np.minimum(leads.first[:, None, None] + seen, len(clock) - 1)]
            slopes = np.nan_to_num(np.diff(readings, axis=1) / np.diff(times, axis=1))[:, 0]
            duration = clock[leads.first + np.minimum(leads.length, FIRST_SAMPLES) - 1] - clock[leads.first]
            states[:, columns], sizes[:, columns] = slopes, leads.spread / np.where(duration, duration, 1.0)[:, None]
        return states, sizes

    def _run_freely(self, comparison: Comparison, opening: Leads) -> None:
        model, bounds = comparison.model, comparison.bounds
        size = (abs(opening.centre) + opening.spread).max()
        if not model.starts:
            self._path += size
            seeds = np.repeat(self.of(opening, 0)[0], len(bounds) - 1, axis=0)
        else:
            fitted = np.nan_to_num(np.column_stack([model.starts[name] for name in model.names]))
            seeds = fitted[comparison.runs[bounds[:-1]] % len(fitted)]
        path = comparison.follow(bounds[:-1], np.diff(bounds), seeds)
        self._path = np.where(np.isfinite(path).all(axis=1, keepdims=True), path, np.repeat(seeds, np.diff(bounds), 0))
        sizes = np.maximum(np.quantile(abs(self._path), 0.75, axis=0), abs(seeds).max(axis=0))
        self._sizes = np.where(sizes > 0, sizes, size)
