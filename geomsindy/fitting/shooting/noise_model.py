"""What a trajectory's residuals say about its noise, and the weights that follow."""

from dataclasses import dataclass, replace

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.equation_error.system import NOISE_FLOOR
from geomsindy.fitting.noise import root_mean_square, serial_correlation
from geomsindy.fitting.shooting.outliers import stray_residuals
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.record import Record

# The first residuals are mostly the error of the start, which is about this share of the spread.
_START_ERROR = 0.01
# The local noise is measured over this many readings, to about 11%.
_WINDOW = 41
# Even noise gives the local variance a mean square of 1.05 times its squared mean.
_UNEVEN = 1.5
# No reading counts for more than a thousand typical ones.
_QUIETEST = 0.03
# A residual that is more correlated than this is the model's error, which weights must not hide.
_WHITE = 0.3
# Once the terms are chosen, exact data is fitted this much closer than the noise floor.
_POLISH = 1e-5


@dataclass(frozen=True)
class Noise:
    """The noise of each measured variable.

    Attributes
    ----------
    level, floor
        The standard deviation of the residual, and the least that the weights assume.
    correlation, inflation
        The residual's lag-1 correlation, and the factor by which correlation inflates variances.
    profile
        (N, measured) the local noise as a multiple of `level`; one row of ones if it is even.
    ceiling
        The most that the weights assume, so that a model's error cannot pass for noise.
    """

    level: Floats
    floor: Floats
    correlation: Floats
    inflation: Floats
    profile: Floats
    outliers: Mask
    ceiling: Floats | float = np.inf

    @classmethod
    def initial(cls, record: Record, outliers: Mask) -> "Noise":
        """The noise to assume for a first fit."""
        level, ones = np.fmax(record.white_noise, _START_ERROR * record.spread), np.ones(record.measured)
        return cls(level, NOISE_FLOOR * record.spread, 0 * ones, ones, ones[None], outliers)

    @property
    def effective(self) -> Floats:
        """The white noise that would leave the coefficients as uncertain."""
        own = np.minimum(self.level * np.sqrt(self.inflation), self.ceiling)
        return np.maximum(own, self.floor)

    def correlated_misfit(self, counts: Indices) -> Floats:
        """For each variable, the part of the misfit of so many readings that is not white noise."""
        return counts * (self.level / self.effective) ** 2 * self.correlation * (self.level > self.floor)

    def below_the_floor(self, share: float = _POLISH) -> "Noise":
        """The noise whose weights follow the true residual of an exact fit."""
        return replace(self, floor=share * self.floor)

    def weigh(self, shooting: Shooting) -> Shooting:
        """`shooting` with the weights for this noise."""
        return shooting.reweighted((shooting.record.observed & ~self.outliers) / (self.effective * self.profile))

    def measured(self, shooting: Shooting, residuals: Floats, fitted: Floats) -> "Noise":
        """The noise in (N, measured) `residuals`, from which the fit took `fitted` degrees of freedom by variable."""
        record, outliers = shooting.record, self.outliers
        if not shooting.pinned:
            outliers = record.plausible(
                stray_residuals(residuals, np.maximum(NOISE_FLOOR * record.spread, record.rounding))
            )
        kept = record.observed & ~outliers & shooting.covered[:, None]
        residuals = np.where(kept, residuals, 0.0)
        level = root_mean_square(residuals) * np.sqrt(len(residuals) / np.maximum(kept.sum(axis=0) - fitted, 1.0))
        profile = np.ones((1, record.measured))
        for column in np.flatnonzero(level > self.floor):
            if (local := _local_noise(residuals[kept[:, column], column] / level[column])) is not None:
                profile = profile * np.ones((len(residuals), 1))
                profile[:, column] = np.interp(np.arange(len(residuals)), np.flatnonzero(kept[:, column]), local)
        correlation, inflation = serial_correlation(residuals / profile, max(int(shooting.segments.length.max()), 2))
        return Noise(level, self.floor, correlation, inflation, profile, outliers, self.ceiling)


def _local_noise(residuals: Floats) -> Floats | None:
    """The size of white `residuals` around each, as a multiple of their overall size. None if that hardly varies."""
    if len(residuals) < 2 * _WINDOW:
        return None
    squares, reach = residuals**2, _WINDOW // 2
    sums = np.concatenate([[0.0], squares[reach - 1 :: -1], squares, squares[: -reach - 1 : -1]]).cumsum()
    variances = sums[_WINDOW:] - sums[:-_WINDOW]
    variances /= variances.mean()
    if variances @ variances < _UNEVEN * len(variances):
        return None
    local = np.sqrt(np.maximum(variances, _QUIETEST**2))
    scaled = residuals / local
    return local if scaled[1:] @ scaled[:-1] < _WHITE * (scaled @ scaled) else None
