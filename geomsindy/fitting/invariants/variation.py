"""How much each combination of terms varies along the runs, beside what the noise alone would make it vary."""

from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.regression.dense import column_lengths, triangular_factor, triangular_inverse

# Estimates of the noise are rough, and it may differ between runs. The test for a trend is the sharp one.
_MOST_VARIANCE = 4.0
# A trend may make up this share of the variance, and so many standard errors more.
_TREND_SHARE, _TREND_ERRORS = 0.02, 4.0


class Samples(NamedTuple):
    """K terms on n samples of d variables.

    Attributes
    ----------
    values, runs
        (n, K) the terms, and (n,) the number of each sample's run.
    gradients
        (m, d, K) their derivatives at some of the samples, in units of each variable's spread.
    """

    values: Floats
    runs: Indices
    gradients: Floats

    def means(self) -> Floats:
        """The mean of each term on each run."""
        _, first, counts = np.unique(self.runs, return_index=True, return_counts=True)
        return np.add.reduceat(self.values, first) / counts[:, None]

    def noise_factor(self, noise: Floats) -> Floats:
        """R, where ‖R c‖ is the deviation that `noise` in the variables gives the combination c."""
        rows = self.gradients * (noise[:, None] / np.sqrt(len(self.gradients)))
        return triangular_factor(rows.reshape(-1, rows.shape[-1]))


class Variation:
    """The variation of `samples`, whose variables have white `noise` and may drift by `tolerance`, as shares.

    Attributes
    ----------
    own, expected
        Triangles whose products with a combination have the length of its deviation: as found, and from noise alone.
    ratios, directions
        The combinations, as columns, at which the ratio of those two is stationary. The steadiest comes first.
    steady
        Which of them are conserved.
    """

    def __init__(self, samples: Samples, noise: Floats, tolerance: float) -> None:
        self.samples, self.tolerance, self.noise = samples, tolerance, noise
        means = samples.means()
        self.count = len(samples.values) - len(means)
        self._centred = (samples.values - means[np.unique(samples.runs, return_inverse=True)[1]]) / np.sqrt(self.count)
        self.own = triangular_factor(self._centred)
        self.expected = samples.noise_factor(np.maximum(noise, tolerance))
        self._tolerated = samples.noise_factor(np.full_like(noise, tolerance))
        self.ratios, self.directions = self.stationary(np.ones(len(self.own), dtype=bool))
        self.steady = self.is_conserved(self.directions)

    def stationary(self, support: Mask) -> tuple[Floats, Floats]:
        """`ratios` and `directions` among the terms of `support`."""
        inverse = triangular_inverse(triangular_factor(self.expected[:, support]))
        _, ratios, rows = np.linalg.svd(self.own[:, support] @ inverse, full_matrices=False)
        directions = np.zeros((len(support), len(ratios)))
        directions[support] = inverse @ rows[::-1].T
        return ratios[::-1], directions

    def is_conserved(self, combinations: Floats) -> Mask:
        """Whether each column varies like white noise of about the expected size, or within the tolerance."""
        variances = column_lengths(self.own @ combinations) ** 2
        small = variances <= _MOST_VARIANCE * column_lengths(self.expected @ combinations) ** 2
        changes = self._centred @ combinations[:, small]
        products = changes[1:] * changes[:-1]
        allowed = _TREND_SHARE * variances[small] + _TREND_ERRORS * column_lengths(products)
        small[small] = products.sum(axis=0) <= allowed + column_lengths(self._tolerated @ combinations[:, small]) ** 2
        return small

    def excess(self) -> Floats:
        """Rows whose product with a combination of unit noise is its error in standard errors. Noise is taken out."""
        level = np.median(self.ratios[self.steady]) ** 2
        weights = np.maximum(self.ratios**2 - level, 0.0) / np.maximum(self.ratios, np.finfo(float).tiny) * ~self.steady
        return np.sqrt(self.count) * weights[:, None] * ((self.expected @ self.directions).T @ self.expected)
