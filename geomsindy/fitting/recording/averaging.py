"""Recognise a filter by what it does to the noise."""

import numpy as np

from geomsindy.fitting.doubts import TOLERANCE
from geomsindy.fitting.shooting.account import Account
from geomsindy.fitting.shooting.linking import on_independent_segments
from geomsindy.fitting.shooting.record import Record

_SAMPLES, _FEWEST = 4000, 150
# Differences of this order leave little of a well-sampled motion.
_ORDER = 4
_NARROWEST, _WIDEST = 3, 200
# Noise leaves a window as it entered, which correlates the differences by −1/2 at that lag, and not at twice it.
_ECHO, _SLACK = -0.5, 0.15
# The correlation of these differences has a standard error of 1.6 / √n.
_CHANCE = 7.0
# Less than this share of smooth noise seems to recur, and on long segments it grows by less than this factor.
_RECURRING, _GROWTH = 0.5, 4.0
_LARGEST = 0.1
# Readings that change by more than this share of their spread were not averaged. Their echo is that of aliasing.
_ROUGHEST = 0.25


def window_width(record: Record, column: int) -> int:
    """The number of samples over which a column was averaged evenly; 1 if there is no sign of that."""
    values, labels = record.values[:_SAMPLES, column] / record.spread[column], record.labels[:_SAMPLES]
    if len(values) < _FEWEST or record.white_noise[column] > _ROUGHEST * record.spread[column]:
        return 1
    differences = np.where(labels[_ORDER:] == labels[:-_ORDER], np.diff(values, _ORDER), np.nan)
    if len(present := np.abs(differences[~np.isnan(differences)])) < _FEWEST:
        return 1
    limit = 2 * np.partition(present, rank := 9 * len(present) // 10)[rank]
    power = np.abs(np.fft.rfft(np.nan_to_num(differences).clip(-limit, limit), 2 * len(values))) ** 2
    products = np.fft.irfft(power)
    if not products[1] < _ECHO * products[0]:  # The motion outweighs the noise.
        return 1
    correlations = products / products[0]
    width = _NARROWEST + int(correlations[_NARROWEST : min(_WIDEST, len(present) // 4)].argmin())
    chance, repeats = _CHANCE / np.sqrt(len(present)), np.abs(correlations[2 * width : 3 * width]).max()
    echoes = abs(correlations[width] - _ECHO) < _SLACK and correlations[width] < -chance
    return width if echoes and repeats < -0.7 * correlations[width] else 1


def is_filtered_noise(account: Account) -> bool:
    """Whether a model's error is only smooth noise. That soon passes, where an error adds up or comes back."""
    estimate = account.estimate
    if account.bounds.max() < TOLERANCE / 2 or account.recurrence > _RECURRING or not estimate.imperfect.any():
        return False
    # Differences of the readings see little of smooth noise, and a poor fit leaves more than noise.
    smooth = estimate.shooting.record.white_noise < estimate.noise.level / _GROWTH
    if not smooth.any() or estimate.shares.max() > _LARGEST or (longer := on_independent_segments(estimate)) is None:
        return False
    brief = longer.noise.inflation.max() < estimate.shooting.samples_per_time_scale
    return bool(brief and (longer.shares < _GROWTH * estimate.shares).all())
