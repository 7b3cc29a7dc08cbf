"""All the drives of a simulation as one table of polynomials, which compiled code reads without calling Python."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from geomsindy.arrays import Floats, finite_array
from geomsindy.integrators.drives import Drive, held_pieces, input_samples

DEGREE = 8
# Where a function of time acts, no step is longer than about this share of the run, so that short pulses are seen.
_LEAST_PIECES = 256
# A function that needs more pieces at once is noise, not a signal.
_MOST_PIECES = 500_000
# A drive is followed in relative terms down to this share of its peak. Below that it may be round-off.
_SMALL = 1e-2
# The two highest Chebyshev coefficients of a jump are above this share of its height.
_SHAPELESS = 1e-2
# Halving a piece of a smooth function gains far more than this. An error that stays, and is this small a share of the
# function's range, is its own noise, as in single precision.
_SMOOTH_GAIN, _NOISE = 8.0, 1e-6

_NODES = chebyshev.chebpts2(DEGREE + 1)
_TO_POWERS = np.linalg.inv(polynomial.polyvander(_NODES, DEGREE)).T
_TO_TAIL = np.linalg.inv(chebyshev.chebvander(_NODES, DEGREE))[-2:].T

_Readers = Sequence[tuple[str, Callable[[Floats], Floats]]]  # Each drive's label, and its values.


class Schedule(NamedTuple):
    """Time is counted as `elapsed` since `origin`, along `direction`, so it is positive and keeps its digits.

    Attributes
    ----------
    breaks
        The ends of the pieces, in elapsed time. No step crosses one.
    coefficients
        Of shape (pieces, inputs, DEGREE + 1), lowest power first, in a variable that runs from −1 to 1 on a piece.
    """

    origin: float
    direction: float
    breaks: Floats
    coefficients: Floats

    def piece_at(self, elapsed: float) -> int:
        return min(int(self.breaks.searchsorted(elapsed, "right")), len(self.breaks) - 1) - 1

    def arguments(self, elapsed: float, state: Floats) -> Floats:
        """The state, the inputs and the time, as a field takes them."""
        time = [self.origin + self.direction * elapsed]
        if not self.coefficients.size:
            return np.concatenate((state, time))
        piece = self.piece_at(elapsed)
        start, end = self.breaks[piece : piece + 2]
        powers = (2 * (elapsed - start) / (end - start) - 1) ** np.arange(DEGREE + 1)
        return np.concatenate((state, self.coefficients[piece] @ powers, time))


def make_schedule(times: Floats, drives: Sequence[Drive], uses_time: bool, tolerance: float) -> Schedule:
    """Tabulate `drives` over `times`. A function is bisected until it is met to `tolerance`, which finds its jumps."""
    origin, direction = float(times[0]), float(np.sign(times[-1] - times[0]))
    breaks = abs(times - origin) if drives else np.array([0.0, abs(times[-1] - origin)])
    for delay in {drive.delay for drive in drives if drive.delay and not callable(drive.signal)}:
        breaks = _joined(breaks, abs(times - origin) + direction * delay, 4 * np.spacing(abs(times).max()))
    any_function = any(callable(drive.signal) for drive in drives)
    if uses_time or any_function:
        parts = -(-_LEAST_PIECES // (len(breaks) - 1))
        inner = breaks[:-1, None] + np.diff(breaks)[:, None] * (np.arange(parts) / parts)
        breaks = np.unique(np.append(inner, breaks[-1]))
    schedule = Schedule(origin, direction, breaks, np.empty((len(breaks) - 1, 0, DEGREE + 1)))
    if not drives:
        return schedule
    readers = [(drive.label, _reader(drive, times, schedule)) for drive in drives]
    # A function sees the user's clock, and with it the rounding of large time stamps.
    clock = abs(origin) + max(abs(drive.delay) for drive in drives) if any_function else 0.0
    starts, coefficients = _bisect(readers, breaks, clock, tolerance)
    order = np.argsort(starts)
    return schedule._replace(breaks=np.append(starts[order], breaks[-1]), coefficients=coefficients[order])


def _joined(breaks: Floats, others: Floats, rounding: float) -> Floats:
    """`breaks`, and those `others` that lie between two of them by more than `rounding`."""
    after = np.clip(breaks.searchsorted(others), 1, len(breaks) - 1)
    return np.union1d(breaks, others[np.minimum(others - breaks[after - 1], breaks[after] - others) > rounding])


def _reader(drive: Drive, times: Floats, schedule: Schedule) -> Callable[[Floats], Floats]:
    """The drive as a function of the elapsed times, of shape (pieces, nodes)."""
    label = drive.label

    def call(elapsed: Floats) -> Floats:
        moments = schedule.origin + schedule.direction * elapsed - drive.delay
        values = input_samples(drive.signal, label, moments)
        if not np.isfinite(values).all():
            raise ValueError(f"{label} is not finite at t = {moments[~np.isfinite(values)][0]:.10g}.")
        return values

    if callable(drive.signal):
        return call
    forwards = slice(None, None, int(schedule.direction))
    knots = (times - schedule.origin)[forwards]
    cubics = held_pieces(knots, finite_array(input_samples(drive.signal, label, times), label)[forwards], drive.hold)

    def interpolate(elapsed: Floats) -> Floats:
        offsets = schedule.direction * elapsed - drive.delay
        piece = knots.searchsorted(offsets.mean(axis=1))
        offsets -= knots[np.maximum(piece - 1, 0), None]
        return polynomial.polyval(offsets, cubics[piece].T[..., None], tensor=False)

    return interpolate


def _bisect(readers: _Readers, breaks: Floats, clock: float, tolerance: float) -> tuple[Floats, Floats]:
    """The start and the coefficients of each piece, in no order. `clock` is the offset of the drives' own time."""
    starts, ends = breaks[:-1], breaks[1:]
    lowest, highest = np.full(len(readers), np.inf), np.full(len(readers), -np.inf)
    parent_tails = np.full((len(starts), len(readers)), np.inf)
    accepted = []
    while len(starts):
        widths, blur = ends - starts, 4 * np.spacing(clock + ends)
        values = _sample(readers, starts, ends, blur)
        low, high = values.min(axis=2), values.max(axis=2)
        lowest, highest = np.minimum(lowest, low.min(axis=0)), np.maximum(highest, high.max(axis=0))
        sizes = np.maximum(np.maximum(high, -low), _SMALL * np.maximum(highest, -lowest))
        changes = values - values[..., :1]
        tails = abs(changes @ _TO_TAIL).max(axis=2)
        met = tails <= tolerance * sizes + (high - low) * (blur / widths)[:, None]
        met |= (tails < _NOISE * (highest - lowest)) & (_SMOOTH_GAIN * tails > parent_tails)
        rough = ~met.all(axis=1)
        if rough.sum() > _MOST_PIECES:
            raise ValueError(
                f"{readers[met.sum(axis=0).argmin()][0]} is random, noisy or too fast to follow as a "
                "function of time. Pass its samples at t instead, or raise rtol."
            )
        # What no polynomial fits, and yet is accepted, is round-off or a jump within a few ticks of the clock.
        changes[tails > _SHAPELESS * (high - low)] = 0.0
        coefficients = changes[~rough] @ _TO_POWERS
        coefficients[..., 0] += values[~rough, :, 0]
        accepted.append((starts[~rough], coefficients))
        middles = (starts + widths / 2)[rough]
        starts, ends = np.append(starts[rough], middles), np.append(middles, ends[rough])
        parent_tails = np.tile(tails[rough], (2, 1))
    return np.concatenate([start for start, _ in accepted]), np.concatenate([table for _, table in accepted])


def _sample(readers: _Readers, starts: Floats, ends: Floats, blur: Floats) -> Floats:
    """The drives at the nodes, of shape (pieces, inputs, nodes). These keep `blur` away from any jump at an end."""
    widths = ends - starts
    nodes, margins = starts[:, None] + widths[:, None] * (_NODES + 1) / 2, np.minimum(blur, widths / 2)
    nodes = np.clip(nodes, (starts + margins)[:, None], (ends - margins)[:, None])
    return np.stack([read(nodes) for _, read in readers], axis=1)
