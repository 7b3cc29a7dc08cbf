"""Slopes and integrals of the local polynomials through a series, as sparse matrices."""

from typing import Any

import numpy as np
from scipy import sparse

from geomsindy.arrays import Floats, Indices


def local_polynomials(times: Floats, labels: Indices, points: int) -> tuple[Any, Any]:
    """Two (n, n) matrices: the slope at each sample, and the integral from it to the next, or zero if it is the last.

    The polynomials pass through so many `points`, or as many as there are with the same one of `labels`.
    """
    first, stop = labels.searchsorted(labels), labels.searchsorted(labels, "right")
    counts, entries = np.minimum(stop - first, points), []
    for count in np.unique(counts):
        own, degrees = np.flatnonzero(counts == count), np.arange(count)
        columns = np.clip(own - (count - 1) // 2, first[own], stop[own] - count)[:, None] + degrees
        width = (times[columns[:, -1]] - times[columns[:, 0]])[:, None]
        nodes = (times[columns] - times[own, None]) / width
        step = (times[np.minimum(own + 1, stop[own] - 1)] - times[own])[:, None] / width
        moments = np.stack([(degrees == 1) / width, width * step ** (degrees + 1) / (degrees + 1)], axis=2)
        powers = np.vander(nodes.ravel(), count, increasing=True).reshape(-1, count, count)
        weights = np.linalg.solve(powers.transpose(0, 2, 1), moments)
        entries.append((np.repeat(own, count), columns.ravel(), *weights.reshape(-1, 2).T))
    rows, places, *values = map(np.concatenate, zip(*entries, strict=True))
    slopes, integrals = (sparse.csr_array((own, (rows, places)), shape=(len(times),) * 2) for own in values)
    return slopes, integrals
