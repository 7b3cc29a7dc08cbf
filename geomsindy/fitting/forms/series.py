"""As much of a record as a search needs: its states, their noise, and the drives."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import maximum_filter1d

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.forms.stencils import local_polynomials
from geomsindy.fitting.noise import MEDIAN_TO_DEVIATION
from geomsindy.fitting.shooting.record import Record, Segments
from geomsindy.fitting.shooting.smoothing import FirstGuess
from geomsindy.structures import Variables

# A longer record is thinned to about the second number of samples in a time scale, and then cut to the first.
_MOST_SAMPLES, _ENOUGH_PER_TIME_SCALE = 1500, 6
_MOST_PIECES, _FEWEST_PIECES = 150, 4
# The polynomials pass through this many samples. Their difference from those with two fewer measures their error.
_POINTS = 10
# A deviation of more than this many times the noise is signal.
_SIGNAL = 3.0
# The error of a rule is not white, and a term would soak it up if it were weighed as if it were.
_TRUNCATION_MARGIN = 10.0
# The first and last step of a piece may be off by this share of the second difference there.
_END_SHARE = 0.3
# The shares of the noise's variance that may be in proportion to the reading, and the evidence that one needs.
_RELATIVE_SHARES, _RELATIVE_PRICE = (0.0, 0.7, 0.95, 0.995, 0.9999), 20.0
# What passes for noise under this share of the spread is the signal's own roughness, or a solver's.
EXACT = 1e-5
# The noise of runs that are too short to measure it, as a share of the spread.
_ASSUMED_NOISE = 1e-3


class Series(NamedTuple):
    """The n `samples` of a record, in pieces that `labels` numbers.

    Attributes
    ----------
    raw, states
        (d, n) the states as measured, where a velocity is its position's slope, and smoothed.
    columns, noise
        For each state its column of the data, and the (n, n) matrix that gives its errors from unit white noise.
    integrals
        (n, n) from a rate to its integral over the step after each sample.
    truncation
        (d, n) the error of those integrals that comes from the sampling.
    time_scales
        How many times over the fastest state changes by its own size.
    """

    samples: Indices
    times: Floats
    labels: Indices
    raw: Floats
    states: Floats
    drives: Floats
    columns: tuple[int, ...]
    noise: tuple[Any, ...]
    integrals: Any
    truncation: Floats
    time_scales: float


def series_of(record: Record, guess: FirstGuess, variables: Variables, unbroken: bool = False) -> Series:
    """The series of a `record` that has no hidden state. Of a long one it takes pieces, or its `unbroken` start."""
    stride = max(min(len(record.times) // _MOST_SAMPLES, int(guess.samples_per_time_scale / _ENOUGH_PER_TIME_SCALE)), 1)
    stride = min(stride, max(int(np.median(record.stretches.length)) // _POINTS, 1))
    samples, labels = _choose_samples(record.stretches, stride, unbroken)
    times = record.times[samples]
    (slopes, integrals), (rougher, coarser) = (local_polynomials(times, labels, n) for n in (_POINTS, _POINTS - 2))
    steps = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=slopes.shape)
    inner = np.append(np.diff(labels) == 0, False)
    found, velocities = {}, dict(variables.velocities)
    for column, name in enumerate(map(str, variables.measured.values())):
        if name not in variables.names:
            continue
        smoothed = guess.states[:, variables.names.index(name)]
        deviations = np.where(
            _lone(record.spikes[:, column], record.labels), np.nan, record.values[:, column] - smoothed
        )
        readings = smoothed[samples] + _block_means(deviations, samples, stride)
        level = _noise_level(readings, smoothed[samples], slopes - rougher, _ASSUMED_NOISE * record.spread[column])
        level = sparse.diags_array(np.maximum(level, record.rounding[column] / np.sqrt(stride)))
        error = (integrals - coarser) @ slopes
        found[name] = (column, readings, level.tocsr(), _beyond_noise(error, readings, level))
        if name in velocities:
            error = error @ slopes + sparse.diags_array(inner * 1.0) @ steps @ (slopes - rougher)
            found[velocities[name]] = (column, slopes @ readings, slopes @ level, _beyond_noise(error, readings, level))
    columns, raw, noise, truncation = zip(*(found[name] for name in variables.names), strict=True)
    errors = np.hypot(truncation, _end_errors(np.array(raw), labels))
    reach = _SIGNAL * np.sqrt([own.power(2).sum(axis=1) for own in noise])
    states = np.clip(guess.states[samples].T, raw - reach, raw + reach)
    scales = len(samples) * stride / guess.samples_per_time_scale
    drives = _drives(record, samples)
    return Series(samples, times, labels, np.array(raw), states, drives, columns, noise, integrals, errors, scales)


def _choose_samples(stretches: Segments, stride: int, unbroken: bool) -> tuple[Indices, Indices]:
    most = 4 * _MOST_SAMPLES // 3 * stride
    pieces = stretches.take(stretches.length > stride)
    if pieces.length.sum() > most and not unbroken:
        pieces = pieces.divide(-(-pieces.length * _FEWEST_PIECES // most))
    count = min(max(int(most / pieces.length.mean()), 1 if unbroken else _FEWEST_PIECES), _MOST_PIECES)
    pieces = pieces.take(np.unique(np.linspace(0, len(pieces.first) - 1, count).round().astype(np.intp)))
    ranges = [np.arange(first, first + min(length, most), stride) for first, length in zip(*pieces, strict=True)]
    return np.concatenate(ranges), np.repeat(np.arange(len(ranges)), list(map(len, ranges)))


def _lone(spikes: Mask, labels: Indices) -> Mask:
    """The `spikes` between two sound readings. Others may as well be a peak or a start that is sampled coarsely."""
    lone = np.zeros_like(spikes)
    lone[1:-1] = spikes[1:-1] & ~spikes[2:] & ~spikes[:-2] & (labels[2:] == labels[:-2])
    return lone


def _block_means(values: Floats, samples: Indices, width: int) -> Floats:
    """The mean of `values` in a block around each of `samples`; 0 if all are missing."""
    blocks = values[np.clip(samples[:, None] + np.arange(width) - width // 2, 0, len(values) - 1)]
    return np.nansum(blocks, axis=1) / np.maximum((~np.isnan(blocks)).sum(axis=1), 1)


def _noise_level(readings: Floats, smoothed: Floats, differences: Any, assumed: float) -> Floats:
    """The noise at each sample, part even and part in proportion to the reading, from high `differences`."""
    squares, weights = (differences @ readings) ** 2, differences.power(2)
    usable = weights.sum(axis=1) > 0
    if usable.sum() < len(readings) / 2:
        return np.full(len(readings), assumed)
    relative, trials = smoothed**2 / (np.mean(smoothed**2) or 1.0), []
    for share in _RELATIVE_SHARES:
        profile = 1 - share + share * relative
        variances = (weights @ profile)[usable]
        sizes = squares[usable] / variances
        variance = np.minimum(sizes, (_SIGNAL * MEDIAN_TO_DEVIATION) ** 2 * np.median(sizes)).mean() + 1e-300
        trials.append((np.log(variances * variance).sum() + _RELATIVE_PRICE * (share > 0), np.sqrt(variance * profile)))
    return min(trials, key=lambda trial: trial[0])[1]


def _beyond_noise(operator: Any, readings: Floats, noise: Any) -> Floats:
    """The size of ``operator @ readings`` near each sample, as far as it is not `noise`."""
    excess = (operator @ readings) ** 2
    if noise.diagonal().mean() > EXACT * readings.std():
        excess -= _SIGNAL**2 * (operator @ noise).power(2).sum(axis=1)
    return _TRUNCATION_MARGIN * np.sqrt(maximum_filter1d(np.maximum(excess, 0.0), 3))


def _end_errors(states: Floats, labels: Indices) -> Floats:
    """The polynomials are least sure at the ends of a piece, where a run often begins with a change too fast to see."""
    errors, inner = np.zeros(states.shape), np.flatnonzero(labels[2:] == labels[:-2])
    bends = _END_SHARE * np.abs(np.diff(states, 2))
    first, last = inner[~np.isin(inner - 1, inner)], inner[~np.isin(inner + 1, inner)]
    errors[:, first], errors[:, last + 1] = bends[:, first], bends[:, last]
    return errors


def _drives(record: Record, samples: Indices) -> Floats:
    """The drives at `samples`. Where one jumps, it is the mean of both sides, as the integrals need."""
    before = np.maximum(samples - 1, 0)
    steps = record.steps[before] * (samples > 0)
    ends = np.polynomial.polynomial.polyval(steps, record.drives[before].T, tensor=False)
    own = record.drives[samples, :, 0].T
    return np.where(steps > 0, (ends + own) / 2, own)
