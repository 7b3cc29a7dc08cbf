"""Find a missing term that is well below the noise, from the share of a residual that smooth functions explain."""

from functools import lru_cache

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.equation_error.layout import layout_of
from geomsindy.fitting.equation_error.sample import Sample
from geomsindy.regression.dense import column_norms, lapack, orthonormal_factors

# More waves resolve more functions of several variables, but each adds to the score of chance.
_FEWEST, _MOST, _SAMPLES_PER_WAVE = 48, 144, 30
# Radians for each standard deviation of an argument: from about a cubic's to those of a sharp step.
_LOWEST, _HIGHEST = 1.0, 8.0
# The score of noise is χ², and goes this many standard deviations above its mean once in 20,000 tests.
_SIGNIFICANT = 5.0
_RIDGE = 1e-5


def smooth_shares(sample: Sample, coefficients: Floats, suspect: Mask) -> Floats:
    """The share of each suspect residual's variance that plane waves in the state explain; 0 if it could be chance.

    This is a score test with each sample's own variance, so uneven noise does not pass it.
    """
    points, residuals = sample.arguments / sample.scale[:, None], sample.residuals(coefficients)
    residuals = residuals / column_norms(residuals.T)[:, None]
    # A repeated sample repeats its noise.
    distinct = np.unique(points.sum(axis=0) + residuals.sum(axis=0), return_index=True)[1]
    kept = slice(None) if len(distinct) == points.shape[1] else distinct
    count = int(np.clip(len(distinct) // _SAMPLES_PER_WAVE, _FEWEST, _MOST))
    directions, phases = _waves(len(points), count)
    angles = directions @ (points[:, kept] - points.mean(axis=1)[:, None]).astype(np.float32) + phases
    waves, excess = np.cos(angles), np.zeros(len(residuals))
    for row in np.flatnonzero(suspect):
        block, _, free, _, _ = layout_of(sample.family).equations[row]
        chosen = sample.features[block][free.node[coefficients[free.coefficient] != 0]][:, kept]
        # The chosen terms' own errors are no lack of fit.
        span = orthonormal_factors(chosen.T[:, : len(distinct)])[0].astype(np.float32)
        weighted = waves - (waves @ span) @ span.T
        weighted *= residuals[row, kept].astype(np.float32)
        sums = weighted.sum(axis=1)
        excess[row] = sums @ lapack().dposv(weighted @ weighted.T + _RIDGE * np.eye(count), sums)[1] - count
    return np.where(excess > _SIGNIFICANT * np.sqrt(2 * count), excess / len(distinct), 0.0)


@lru_cache(maxsize=16)
def _waves(dimension: int, count: int) -> tuple[Floats, Floats]:
    """Each wave runs in one to three arguments, since a missing term seldom has more."""
    rng = np.random.default_rng(0)
    used = rng.random((count, dimension)).argsort(axis=1) <= np.arange(count)[:, None] % 3
    directions = rng.standard_normal((count, dimension)) * used
    lengths = np.geomspace(_LOWEST, _HIGHEST, count) / np.linalg.norm(directions, axis=1)
    phases = rng.uniform(0, 2 * np.pi, (count, 1))
    return (directions * lengths[:, None]).astype(np.float32), phases.astype(np.float32)
