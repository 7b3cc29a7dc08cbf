"""Bound the work on a long, exact record of many states, such as an ephemeris.

Such data holds far more than a fit needs, and the start for a mass matrix then finds even its weakest terms. So it is
thinned, and its segments are not linked. Noisy data is always used in full.
"""

import numpy as np

from geomsindy.fitting.equation_error.system import NOISE_FLOOR
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.shooting.record import Record
from geomsindy.fitting.shooting.smoothing import FirstGuess

# A linearisation with this many derivatives of the states takes about half a second.
_MOST_DERIVATIVES = 3e7
# So many samples to a time scale still follow the motion well.
_FEWEST_SAMPLES = 4.5


def is_large(family: ModelFamily, record: Record) -> bool:
    """Whether there is a mass matrix, and each linearisation is slow."""
    return family.mass is not None and _derivatives(family, record) > _MOST_DERIVATIVES


def thinned(family: ModelFamily, record: Record, guess: FirstGuess) -> tuple[Record, FirstGuess]:
    """Every few samples of a large record, if it is complete, has no noise and has no measured input."""
    stride = int(
        min(_derivatives(family, record) / _MOST_DERIVATIVES / 2, guess.samples_per_time_scale / _FEWEST_SAMPLES)
    )
    if stride < 2 or set(family.drive_names) - {"t"} or not record.observed.all() or record.spikes.any():
        return record, guess
    if not (is_large(family, record) and (record.white_noise <= NOISE_FLOOR * record.spread).all()):
        return record, guess
    if record.stretches.length.min() < stride * guess.samples_per_time_scale:
        return record, guess
    kept = (np.arange(len(record.times)) - record.labels.searchsorted(record.labels)) % stride == 0
    samples = guess.samples_per_time_scale / stride
    return record.take(kept), guess._replace(
        states=guess.states[kept], readings=guess.readings[kept], samples_per_time_scale=samples
    )


def _derivatives(family: ModelFamily, record: Record) -> int:
    return len(record.times) * record.dimension * (record.dimension + family.size)
