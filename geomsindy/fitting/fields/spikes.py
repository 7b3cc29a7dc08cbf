"""Find the single values of a field that are far off, such as hot pixels and false vectors."""

import numpy as np

from geomsindy.arrays import Floats, Indices

# A spike stands out from its neighbours by this many typical steps between samples, near it and on the whole.
_STEPS, _NEAR = 8.0, np.array([-6, -5, -4, -3, -2, 1, 2, 3, 4, 5])
_SCREENED = 20_000


def spikes(field: Floats) -> Indices:
    """The flat indices of the spikes in a (time, *space) `field`. A sample tells whether it is worth searching."""
    lines = field.reshape(-1, field.shape[-1])
    sample = lines[:: 1 + field.size // _SCREENED]
    whole, seen = (np.fmax.reduce(own, axis=None) - np.fmin.reduce(own, axis=None) for own in (field, sample))
    if whole <= 2 * seen and not len(_along(sample)):
        return np.zeros(0, dtype=np.intp)
    # Each search misses the ends of its lines and pairs along them, which the other finds.
    points, times = np.divmod(_along(field.reshape(len(field), -1).T), len(field))
    return np.union1d(_along(lines), times * field[0].size + points)


def _along(lines: Floats) -> Indices:
    """The flat indices of the values that rise and fall again far more than the others along their line."""
    steps = np.diff(lines, append=np.nan).ravel(order="C")
    sizes = np.abs(steps)
    some = sizes[:: 1 + len(sizes) // _SCREENED]
    if not len(some := some[some > 0]):
        return np.zeros(0, dtype=np.intp)
    large = sizes > _STEPS * np.median(some)
    found = 1 + np.flatnonzero(large[1:] & large[:-1])
    found = found[np.sign(steps[found]) != np.sign(steps[found - 1])]
    near = np.sort(sizes.take(found[:, None] + _NEAR, mode="wrap"), axis=1)[:, len(_NEAR) * 3 // 4]
    return found[np.minimum(sizes[found], sizes[found - 1]) > _STEPS / 2 * near]
