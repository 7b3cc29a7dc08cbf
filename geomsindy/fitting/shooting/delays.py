"""Delayed inputs as the tangent loop reads them: a cubic on each step of the record."""

from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre, polynomial

from geomsindy.arrays import Floats
from geomsindy.fitting.shooting.record import Record

_NODES, _WEIGHTS = legendre.leggauss(4)
# From the integrals of a function times 1, s, s² and s³ on [0, 1] to the nearest cubic: Hilbert's matrix, inverted.
_TO_CUBIC = np.linalg.inv(1 / (1.0 + np.add.outer(np.arange(4), np.arange(4))))
# The derivative by the delay is a difference over this share of a step.
_NUDGE = 1e-4


def delayed_drive(record: Record, column: int, delays: Floats) -> Floats:
    """(N, 2, 4) the drive `column` after each run's delay τ, as the cubics a and b with u(t − τ) = a + b τ.

    So b is the derivative by τ. Each cubic is the nearest one on its step, which moves smoothly with τ even if the
    input jumps. Before a run's first sample, the input keeps its first value.
    """
    cubics, nudge = np.zeros((len(record.times), 2, 4)), _NUDGE * record.typical_step
    for (start, stop), delay in zip(
        pairwise(record.runs.searchsorted(np.arange(len(delays) + 1))), delays, strict=True
    ):
        times, pieces = record.times[start:stop], record.drives[start:stop, column]
        early, late = (_shifted(times, pieces, delay + sign * nudge) for sign in (-1, 1))
        slope = (late - early) / (2 * nudge)
        cubics[start:stop, 0], cubics[start:stop, 1] = (early + late) / 2 - delay * slope, slope
    return cubics


def _shifted(times: Floats, pieces: Floats, delay: float) -> Floats:
    edges = np.union1d(times, np.clip(times + delay, times[0], times[-1]))
    widths, steps = np.diff(edges), np.diff(times)
    nodes, middles = edges[:-1, None] + widths[:, None] * (_NODES + 1) / 2, edges[:-1] + widths / 2
    source = (times.searchsorted(middles - delay) - 1).clip(0)
    offsets = np.clip(nodes - delay, times[0], times[-1]) - times[source, None]
    values = polynomial.polyval(offsets, pieces[source].T[..., None], tensor=False)
    target = times.searchsorted(edges[:-1], "right") - 1
    powers = polynomial.polyvander((nodes - times[target, None]) / steps[target, None], 3)
    moments = np.einsum("en,enp->ep", values * _WEIGHTS * (widths / steps[target] / 2)[:, None], powers)
    cubics = np.add.reduceat(moments, target.searchsorted(np.arange(len(steps)))) @ _TO_CUBIC
    return np.vstack([cubics / steps[:, None] ** np.arange(4), [cubics[-1].sum(), 0, 0, 0]])
