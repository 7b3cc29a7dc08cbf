"""Lyapunov exponents, by repeated QR decomposition of the flow's derivative.

The path is cut into windows. Their derivatives do not depend on each other, so they are found side by side.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.checks import finite_number
from geomsindy.errors import IntegrationError
from geomsindy.integrators.adaptive.schedule import make_schedule
from geomsindy.integrators.adaptive.simulation import simulate
from geomsindy.integrators.adaptive.windows import RTOL, follow_windows
from geomsindy.integrators.drives import Drive
from geomsindy.integrators.extensions import with_tangent
from geomsindy.integrators.features import jumps_with_state
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.states import read_starts
from geomsindy.jit import FLOATS, INT, CompiledKernel, Kernel
from geomsindy.models.analysis.arguments import timeless_drives
from geomsindy.models.model import Model
from geomsindy.progress import progress

# A window is too long if orthogonalising leaves less than this share of a vector, whose error is about RTOL.
_LEAST_SHARE = 1e-5
# Windows are doubled while they would still leave this much.
_AMPLE_SHARE = 1e-4
# The windows of one batch hold about this many numbers. A batch on trial has so many windows.
_BATCH_NUMBERS, _TRIAL_WINDOWS = 200_000, 16
# So many windows take many minutes.
_MOST_WINDOWS = 1e8
_TRANSIENT_SHARE = 0.1
_BAR_LENGTH = 1000


def lyapunov_exponents(
    model: Model,
    x0: Any,
    time: float,
    *,
    transient: float | None = None,
    inputs: Any = None,
    verbose: bool | None = None,
) -> Floats:
    """The mean rates at which displacements from the path grow, largest first, per unit of time.

    Parameters
    ----------
    model
        An identified result or a written system, whose equations do not jump with the state.
    x0
        One start of shape (d,), or several of shape (m, d). The result has the same shape.
    time
        How long to follow the path from t = 0. On a chaotic one, the error falls as 1/√time.
    transient
        How much of that time to leave out of the mean, while the path and the directions settle. By default a tenth.
    inputs
        For each drive, a function of time or a constant.
    verbose
        Whether to show a progress bar. By default a long run shows one in a terminal or notebook.
    """
    drives, field = timeless_drives(model, inputs), model._field
    starts, time = read_starts(x0, model.names, "x0"), finite_number(time, "time")
    skipped = _TRANSIENT_SHARE * time if transient is None else finite_number(transient, "transient")
    if not 0 <= skipped < time:
        raise ValueError(f"time must be positive, and transient from 0 up to it, not {time:g} and {skipped:g}.")
    if field.built(jumps_with_state):
        raise ValueError(
            "The equations jump with the state, so their derivative misses what a crossing does to a displacement. "
            "Smooth the jump, by writing tanh(g/ε) for sign(g)."
        )
    spectra = []
    with progress("Following displacements", _BAR_LENGTH * (starts.size // field.dimension), verbose) as report:
        for start in np.atleast_2d(starts):
            frame = _Frame(field, drives, start, time)
            for end in (skipped, time):
                frame.growth[:] = 0.0
                while (before := frame.time) < end:
                    frame.advance(end)
                    report(int(_BAR_LENGTH * frame.time / time) - int(_BAR_LENGTH * before / time))
            spectra.append(-np.sort(-frame.growth) / (time - skipped))
    return np.reshape(spectra, starts.shape)


class _Frame:
    """Orthonormal displacements, in units of each variable's range, and the logarithms of their `growth`."""

    def __init__(self, field: VectorField, drives: Sequence[Drive], start: Floats, end: float) -> None:
        self._field, self._drives, self._state, self._end = field, drives, start, end
        self.time, self.growth, self._vectors = 0.0, np.zeros(len(start)), np.eye(len(start))
        self._window, self._count = end / 1000, _TRIAL_WINDOWS
        self._scale: Floats | None = None
        # Oblique axes: a displacement with a component of exactly 0 makes the first steps of every window tiny.
        self._axes = np.linalg.qr(np.random.default_rng(0).normal(size=self._vectors.shape))[0]

    def advance(self, end: float) -> None:
        """Take a batch of windows towards `end`, or else shorten them."""
        stop = min(self.time + self._count * self._window, end)
        times = np.linspace(self.time, stop, math.ceil((stop - self.time) / self._window) + 1)
        path = simulate(self._field, self._state, times, self._drives, 1e-12, 0.0, False)
        scale = _scale(path) if self._scale is None else self._scale
        vectors, (lengths, shares) = self._vectors.copy(), np.empty((2, len(times) - 1, len(scale)))
        _orthogonaliser()(*lengths.shape, self._derivatives(times, path, scale), vectors, lengths, shares, scale.copy())
        with np.errstate(invalid="ignore"):
            share = np.nan_to_num(shares.min())
        if share < _LEAST_SHARE or not (lengths > 1e-100).all():
            self._window, self._count = self._window / 4, _TRIAL_WINDOWS
            if self._end - self.time > _MOST_WINDOWS * self._window:
                raise IntegrationError(self.time, _TOO_FAST)
            return
        self.time, self._state, self._vectors, self._scale = stop, path[-1], vectors, scale
        self.growth += np.log(lengths).sum(axis=0)
        self._count = min(4 * self._count, max(_BATCH_NUMBERS // len(scale) ** 2, _TRIAL_WINDOWS))
        if min(share, lengths.min(), 1 / lengths.max()) ** 2 > _AMPLE_SHARE:
            self._window *= 2

    def _derivatives(self, times: Floats, path: Floats, scale: Floats) -> Floats:
        """For each window, a row for each axis: where a unit displacement along it ends up."""
        count, dimension = len(times) - 1, len(scale)
        starts = np.hstack((np.repeat(path[:-1], dimension, axis=0), np.tile(self._axes * scale, (count, 1))))
        schedule = make_schedule(times, self._drives, self._field.uses_time, 100 * RTOL)
        first = np.repeat(np.arange(count), dimension)
        ends = follow_windows(
            with_tangent(self._field), schedule, times - times[0], first, np.full_like(first, 2), starts
        )
        return ends[1::2, dimension:] / scale @ self._axes.T


_TOO_FAST = (
    "displacements grow or shrink too fast to follow over so long a time. The equations are very stiff or singular "
    "here. Use a shorter time."
)


def _scale(path: Floats) -> Floats:
    """The size of each variable, so that the exponents of a finite time do not depend on the units."""
    sizes = np.where(np.ptp(path, axis=0) > 1e-9 * abs(path).max(axis=0), np.ptp(path, axis=0), abs(path).max(axis=0))
    return np.where(sizes > 0, sizes, sizes.max() or 1.0)


@cache
def _orthogonaliser() -> CompiledKernel:
    """Carry the rows of `vectors` through each map in turn, with Gram–Schmidt after each.

    `lengths` gets the length of what is new in each vector, and `shares` that over the length of the terms it sums.
    """
    kernel = Kernel(INT, INT, FLOATS, FLOATS, FLOATS, FLOATS, FLOATS)
    count, size, maps, vectors, lengths, shares, new = kernel.arguments

    def dot(a: Any, b: Any) -> Any:
        total = kernel.variable(0.0)
        with kernel.loop(0, size) as j:
            total.value += a[j] * b[j]
        return total.value

    def add(factor: Any, row: Any) -> None:
        with kernel.loop(0, size) as j:
            new[j] += factor * row[j]

    with kernel.loop(0, count) as window, kernel.loop(0, size) as i:
        vector, bulk = vectors.at(i * size), kernel.variable(0.0)
        with kernel.loop(0, size) as j:
            new[j] = 0.0
        with kernel.loop(0, size) as k:
            row = maps.at((window * size + k) * size)
            add(vector[k], row)
            bulk.value += vector[k] * vector[k] * dot(row, row)
        with kernel.loop(0, i) as k:
            add(-dot(new, vectors.at(k * size)), vectors.at(k * size))
        lengths[window * size + i] = length = dot(new, new).sqrt()
        shares[window * size + i] = length / bulk.value.sqrt()
        with kernel.loop(0, size) as j:
            vector[j] = new[j] / length
    return kernel.compile()
