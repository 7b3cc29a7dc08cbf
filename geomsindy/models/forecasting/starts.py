"""The state at the beginning of each lead, with whatever was not measured."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.models.forecasting.comparison import Comparison
from geomsindy.models.forecasting.guesses import FIRST_SAMPLES, Guesses
from geomsindy.models.forecasting.leads import Leads, deviation, minimise, quantile

# A fit is extended by this factor at a time.
_GROWTH = 3
# Until the residual shows the noise, it is taken to be at least this share of the motion, and always the second.
_ASSUMED_NOISE, _LEAST_NOISE = 0.03, 1e-4
# A residual this many times its own scatter from sample to sample is a misfit.
_SYSTEMATIC = 2.0
# A misfit of this share of the motion means that the path has lost the data.
_LOST = 0.3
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
    with np.errstate(all="ignore"):
        pending, guesses = np.arange(count), Guesses(comparison, first[0], last[0])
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


def _batches(windows: Indices, length: Indices, dimension: int) -> Iterator[Indices]:
    """Windows of similar length, few enough to hold their paths."""
    windows = windows[np.argsort(-length[windows], kind="stable")]
    while len(windows):
        count = max(_BATCH_SIZE // (length[windows[0]] * dimension * (dimension + 1)), 1)
        yield windows[:count]
        windows = windows[count:]


def _fit_batch(comparison: Comparison, batch: Indices, length: Indices, guesses: Guesses, found: Starts) -> Mask:
    """Try the guesses in turn until one leaves only noise, and keep the best. Returns the windows that are lost."""
    least, lost, unsettled = np.full(len(batch), np.inf), np.ones(len(batch), dtype=bool), np.arange(len(batch))
    for number in range(guesses.count):
        leads = Leads(comparison, found.first[batch[unsettled]], length[unsettled])
        states, sizes = guesses.of(leads, number)
        states, residuals = _fit(leads, states, sizes, guesses.needed)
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


def _fit(leads: Leads, states: Floats, sizes: Floats, needed: int) -> tuple[Floats, Floats]:
    """The best starts near `states`, and their residuals."""
    noise, seen = np.maximum(leads.white, _ASSUMED_NOISE * leads.spread), ~np.isnan(leads.values).all(axis=2)
    length = np.minimum((np.cumsum(seen, axis=1) < max(FIRST_SAMPLES, 2 * needed)).sum(axis=1) + 1, leads.length)
    growing = np.ones(len(states), dtype=bool)
    while growing.any():
        states = minimise(leads, length, states, sizes, noise, 1.0, growing)
        growing, length = length < leads.length, np.minimum(_GROWTH * length, leads.length)
    noise = _weighing_noise(leads, deviation(leads.residuals(states)))
    states = minimise(leads, length, states, sizes, noise, 0.01, np.isfinite(noise.sum(axis=1)))
    return states, leads.residuals(states)


def _weighing_noise(leads: Leads, noise: Floats) -> Floats:
    """A short lead can fit one column far closer than its noise, which must not take the weight from the others."""
    return np.maximum(np.maximum(noise, leads.white), _LEAST_NOISE * leads.spread)
