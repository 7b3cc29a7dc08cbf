"""The size of errors and R², with angles taken on the circle."""

from typing import Any

import numpy as np

from geomsindy.arrays import Floats


def wrapped(angles: Floats, periods: Any) -> Floats:
    """`angles` within half a period of 0, and unchanged where the period is 0."""
    with np.errstate(all="ignore"):
        return np.where(periods > 0, angles - periods * np.rint(angles / periods), angles)


def circular_mean(angles: Floats, period: float) -> float:
    """The mean direction of `angles`."""
    return float(np.angle(np.exp(2j * np.pi / period * angles).sum())) * period / (2 * np.pi)


def root_mean_square(errors: Floats) -> float:
    """NaN for no errors at all, and infinite if one is undefined."""
    if not len(errors):
        return np.nan
    return float(np.hypot.reduce(errors, initial=0.0) / np.sqrt(len(errors))) if np.isfinite(errors).all() else np.inf


def deviation(readings: Floats, period: float) -> float:
    """An angle's is taken on the circle, or it would grow with every turn."""
    if not len(readings) or not np.ptp(readings):
        return np.nan
    if not period:
        return root_mean_square(readings - readings.mean())
    return root_mean_square(wrapped(readings - circular_mean(readings, period), period))


def explained(errors: list[float], deviations: list[float]) -> float:
    """A variable that does not vary has no R², and is left out."""
    shares = np.divide(errors, deviations)
    with np.errstate(over="ignore"):
        return float(1 - np.mean(shares[~np.isnan(shares)] ** 2)) if not np.isnan(shares).all() else np.nan
