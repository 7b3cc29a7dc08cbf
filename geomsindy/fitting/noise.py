"""Tell noise from signal: its level, its correlation, and whether a residual depends on the state."""

import math
from collections import defaultdict
from functools import reduce

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.regression.dense import column_lengths, column_norms

MEDIAN_TO_DEVIATION = 1.4826
# Enough differences to fix a noise level to a percent.
_MOST_DIFFERENCES = 20_000
# An outlier spoils seven differences, so they are trimmed against a quantile that 2% of outliers do not reach.
_CLEAN_QUANTILE = 0.8
_TRIM_FACTOR = 3.5
_FEWEST_LEVELS = 4
_PROBES, _LAGS = 200, 8
# The variance of a second difference grows by more than this with twice the lag only if something smooth is in it.
_SMOOTH_GROWTH = 4.0
_CLIP_DEVIATIONS = 3.0
# Chance correlations stay below this many standard errors.
_SIGNIFICANT = 4.5


def root_mean_square(values: Floats) -> Floats:
    """Of each column, without overflow; 0 for a zero column."""
    return column_lengths(values) / np.sqrt(max(len(values), 1))


def spread(values: Floats) -> Floats:
    """A positive size for each column: its standard deviation, or if it is constant its magnitude, or else 1."""
    centred = np.array(values, order="F")
    missing = np.isnan(centred)
    centred[missing] = 0.0
    count = np.maximum(len(values) - missing.sum(axis=0), 1)
    centred -= (mean := centred.sum(axis=0) / count)
    centred[missing] = 0.0
    deviation = column_lengths(centred) / np.sqrt(count)
    varies = deviation > 1e3 * np.finfo(float).eps * np.abs(mean)
    return np.where(varies, deviation, np.where(mean != 0, np.abs(mean), 1.0))


def alike_columns(mask: Mask) -> list[Indices]:
    """The groups of columns in which `mask` is the same."""
    groups = defaultdict(list)
    for number, column in enumerate(np.packbits(mask, axis=0).T):
        groups[column.tobytes()].append(number)
    return [np.array(group) for group in groups.values()]


def difference_noise(values: Floats, times: Floats, runs: Indices, order: int = 6) -> Floats:
    """The level of white noise in each column, from divided differences within `runs`, which labels each sample.

    Signal leaks into it if the sampling is coarse. NaN if no run is long enough.
    """
    levels, present = np.full(values.shape[1], np.nan), ~np.isnan(values)
    for columns in alike_columns(present):
        rows = np.flatnonzero(present[:, columns[0]])
        first = np.flatnonzero(runs[rows[order:]] == runs[rows[: max(len(rows) - order, 0)]])
        if len(first):
            rows = rows[first[:: 1 + len(first) // _MOST_DIFFERENCES] + np.arange(order + 1)[:, None]]
            stencil = difference_stencils(times[rows])
            stencil /= np.sqrt(np.einsum("ij,ij->j", stencil, stencil))
            windows = values.T[columns].take(rows, axis=1)
            levels[columns] = _trimmed_level(np.abs(np.einsum("cij,ij->cj", windows - windows[:, :1], stencil)).T)
    return levels


def difference_stencils(nodes: Floats) -> Floats:
    """The weights of the divided difference at each column of times in `nodes`, scaled as if it spanned 1."""
    nodes = (nodes - nodes[0]) / (nodes[-1] - nodes[0])
    return 1 / reduce(np.multiply, (nodes - np.roll(nodes, shift, axis=0) for shift in range(1, len(nodes))))


def even_difference_noise(values: Floats, order: int = 6) -> Floats:
    """`difference_noise` of each column of one run, at even steps and with no gaps."""
    return _trimmed_level(np.abs(np.diff(values, order, axis=0))) / math.sqrt(math.comb(2 * order, order))


def _trimmed_level(sizes: Floats) -> Floats:
    typical = np.partition(sizes, rank := int(_CLEAN_QUANTILE * len(sizes)), axis=0)[rank]
    # Readings so coarse that most neighbours are equal have a typical difference of zero.
    kept = (sizes <= _TRIM_FACTOR * typical) | (typical == 0)
    return column_lengths(np.where(kept, sizes, 0.0)) / np.sqrt(np.maximum(kept.sum(axis=0), 1))


def rounding_noise(values: Floats) -> float:
    """The noise of rounding one variable to its resolution; 0 unless most of its readings repeat earlier ones."""
    levels = np.unique(values[~np.isnan(values)])
    if not _FEWEST_LEVELS <= len(levels) < np.count_nonzero(~np.isnan(values)) / 2:
        return 0.0
    gaps = np.diff(levels)
    # An orbit whose period is a whole number of steps repeats too, but not on an even grid.
    return float(gaps.min() / np.sqrt(12)) if np.median(gaps) < 1.01 * gaps.min() else 0.0


def serial_correlation(residuals: Floats, longest: int) -> tuple[Floats, Floats]:
    """Each column's correlation at lag 1, and by what factor correlation inflates the variance of its mean.

    Zero marks a gap. The factor is Geyer's initial positive sequence, summed to lag `longest` at most.
    """
    count, residuals = len(residuals), np.divide(residuals, column_norms(residuals), order="F")
    products = residuals[1:] * residuals[:-1]
    first = products.sum(axis=0)
    correlated = first > _SIGNIFICANT / 2 * column_lengths(products)
    factors = np.ones(residuals.shape[1])
    if correlated.any():
        size = 1 << (count + longest).bit_length()
        spectrum = np.fft.rfft(residuals[:, correlated], size, axis=0)
        correlations = np.fft.irfft(np.abs(spectrum) ** 2, size, axis=0)[: 2 * max(longest // 2, 1)]
        pairs = correlations[::2] + correlations[1::2]
        factors[correlated] = np.maximum(2 * (pairs * np.minimum.accumulate(pairs > 0)).sum(axis=0) - 1, 1.0)
    return first * correlated, factors


def is_white(values: Floats) -> Mask:
    """Whether the first autocorrelations of each column are within chance, by the test of Box and Pierce."""
    values = values / column_norms(values)
    squares = sum(np.einsum("ij,ij->j", values[lag:], values[:-lag]) ** 2 for lag in range(1, _LAGS + 1))
    return np.asarray(len(values) * squares < _LAGS + 3 * np.sqrt(2 * _LAGS))


def is_coloured(residuals: Floats, pieces: Indices) -> bool:
    """Whether the second differences of `residuals` grow with their lag, but more slowly than those of a smooth curve.

    From one lag to its double, their variance grows by 1 for white noise, 2 for a random walk and 16 for a curve.
    `pieces` labels the samples that belong together, and NaN marks a gap.
    """
    variances = []
    for lag in (1, 2, 4):
        differences = residuals[2 * lag :] - 2 * residuals[lag:-lag] + residuals[: -2 * lag]
        differences = differences[(pieces[2 * lag :] == pieces[: -2 * lag]) & ~np.isnan(differences)]
        if len(differences) > _PROBES:
            variances.append(root_mean_square(differences[:, None])[0])
    growth = (np.array(variances[1:]) / np.array(variances[:-1])) ** 2
    return bool(len(growth) and growth[0] > 1 + 4 / np.sqrt(len(residuals)) and growth.max() < _SMOOTH_GROWTH)


def systematic_share(states: Floats, residuals: Floats, apart: int = 0) -> Floats:
    """The share of each residual's variance that its nearest neighbour in state space has too; 0 if it could be chance.

    Both arrays have a row for each sample. Noise differs between neighbours, and a missing term does not.
    Rows up to `apart` from each other may share their noise, and do not count as neighbours.
    """
    count, stride = len(states), 1 + len(states) // _PROBES
    centred = np.array(states, order="F")
    centred -= centred.sum(axis=0) / count
    # One product gives the squared distances, less the probe's own squared length.
    points = np.empty((centred.shape[1] + 1, count), dtype=np.float32)
    points[:-1] = (centred / column_norms(centred)).T
    points[-1] = np.einsum("ij,ij->j", points[:-1], points[:-1])
    probes, places = -2 * points[:, ::stride].T, np.arange(0, count, stride)
    probes[:, -1] = 1.0
    distances, rows = probes @ points, np.arange(len(places))
    for shift in range(-apart, apart + 1):
        distances[rows, (places + shift) % count] = np.inf
    near = distances.argmin(axis=1)
    own, others = residuals[::stride], residuals[near]
    # A repeated sample repeats its noise.
    if (same := own == others).any():
        others[(states[::stride] == states[near]).all(axis=1) & same.all(axis=1)] = 0.0
    limit = _CLIP_DEVIATIONS * MEDIAN_TO_DEVIATION * np.sort(np.abs(own), axis=0)[len(own) // 2]
    own, others = (np.minimum(np.maximum(part, -limit), limit) for part in (own, others))
    shares = np.einsum("ij,ij->j", own / column_norms(own), others / column_norms(others))
    return np.where(shares > _SIGNIFICANT / math.sqrt(len(own)), shares, 0.0)
