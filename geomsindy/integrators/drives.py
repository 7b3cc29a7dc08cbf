"""The inputs that drive a model, as piecewise polynomials in time."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from geomsindy.arrays import Floats, finite_array, float_array

# What an input does between its samples. "steps" is constant too, but was seen only in samples that are steps.
Hold = Literal["constant", "steps", "linear", "spline"]
# Samples whose slope changes by less than this share of itself, as in 12 to a period, are of a smooth signal.
_SMOOTH = 0.5


class Drive(NamedTuple):
    """What the user gave for the input `name`: a function of time, samples or a constant. It acts after `delay`."""

    name: str
    signal: Any
    delay: float = 0.0
    hold: Hold | None = None  # What a fit found it to do between samples.

    @property
    def label(self) -> str:
        return f"Input {self.name!r}"

    def at(self, times: Floats) -> Floats:
        """The values that act at `times`, at which any samples were taken."""
        if not self.delay or callable(self.signal) or np.size(self.signal) == 1:
            return input_samples(self.signal, self.label, times - self.delay)
        samples = finite_array(input_samples(self.signal, self.label, times), self.label)
        if times.ndim != 1 or (np.diff(times) <= 0).any():
            raise ValueError(
                f"{self.label} is delayed, so its samples need their times. Pass increasing t=, or a function of time."
            )
        return values_between(times, samples, times - self.delay, self.hold)


def values_between(times: Floats, samples: Floats, moments: Floats, found: Hold | None = None) -> Floats:
    """The drive with `samples` at increasing `times`, at other `moments`. Beyond its ends it keeps its end values."""
    pieces = held_pieces(times, samples, found)
    # A moment that misses a sample by rounding alone must not fall before a jump there.
    index = times.searchsorted(moments + 4 * np.spacing(abs(times).max()), "right")
    return polynomial.polyval(moments - times[np.maximum(index - 1, 0)], pieces[index].T, tensor=False)


def held_pieces(times: Floats, samples: Floats, found: Hold | None = None) -> Floats:
    """`drive_pieces`, between a constant piece before the first sample and one after the last."""
    return np.vstack(([samples[0], 0, 0, 0], drive_pieces(times, samples, found), [samples[-1], 0, 0, 0]))


def choose_hold(samples: Floats, found: Hold | None = None) -> Hold:
    """The hold that a fit `found`, or else the one that the samples suggest. A spline never goes through steps."""
    if found in ("constant", "linear"):
        return found
    if found == "steps" and np.abs(np.diff(samples, 2)).sum() > _SMOOTH * np.abs(np.diff(samples)).sum():
        return "constant"
    return "constant" if _is_piecewise_constant(samples) else "spline"


def hold_of(pieces: Floats) -> Hold:
    """The hold that the (n, 4) `pieces` follow. A level input shows none, and gets the default."""
    if pieces[:, 2:].any() or not np.ptp(pieces[:, 0]):
        return "spline"
    if pieces[:, 1].any():
        return "linear"
    return "steps" if _is_piecewise_constant(pieces[:, 0]) else "constant"


def drive_pieces(times: Floats, samples: Floats, found: Hold | None = None) -> Floats:
    """The cubic for each interval between increasing `times`, of shape (n − 1, 4), lowest power first.

    The variable is ``t − times[i]``. The cubics follow `choose_hold`; a spline is not-a-knot.
    """
    samples = np.asarray(samples, dtype=np.float64)
    pieces, hold = np.zeros((len(samples) - 1, 4)), choose_hold(samples, found)
    if hold != "spline":
        pieces[:, 0] = samples[:-1]
        if hold == "linear":
            pieces[:, 1] = np.diff(samples) / np.diff(times)
        return pieces
    from scipy.interpolate import CubicSpline

    # The spline's equations mix powers of the step, so they are solved in units of it.
    unit = (times[-1] - times[0]) / len(pieces)
    pieces[:] = CubicSpline((times - times[0]) / unit, samples).c[::-1].T
    return pieces / unit ** np.arange(4.0)


def _is_piecewise_constant(samples: Floats) -> bool:
    """Whether it switches between two values, or is mostly level and mostly changes by jumps rather than ramps."""
    changes = np.diff(samples) != 0
    if len(samples) > 3 and ((samples == samples.min()) | (samples == samples.max())).all():
        return True
    in_ramps = np.count_nonzero(changes[1:] & changes[:-1])
    return bool(2 * changes.sum() <= len(changes) and 2 * in_ramps <= changes.sum())


def named_drives(inputs: Any, names: Sequence[str], known: Sequence[str]) -> dict[str, Any]:
    """The user's `inputs`, a dict or a frame, in the order of the `names` needed. Other `known` ones are ignored."""
    if inputs is not None and not hasattr(inputs, "keys") and not hasattr(inputs, "columns"):
        raise TypeError(f'inputs must map names to drives, as in {{"u": samples}}, not be a {type(inputs).__name__}.')
    keys = () if inputs is None else inputs.columns if hasattr(inputs, "columns") else inputs.keys()
    given = {str(key): inputs[key] for key in keys}
    if not set(names) <= given.keys() <= set(known):
        raise ValueError(
            f"The model has the inputs {list(names)}, but was given {list(given)}. "
            "Pass inputs={name: drive} with a function of time or samples for each of its inputs, and no others."
        )
    return {name: given[name] for name in names}


def input_samples(drive: Any, label: str, times: Floats) -> Floats:
    """A function of time, samples or a constant, as an array like `times`."""
    if callable(drive):
        samples = float_array([drive(time) for time in times.ravel().tolist()], label)
        if samples.size != times.size:
            raise ValueError(f"{label} returns shape {samples.shape[1:]}, but must return one number for a time.")
        return samples.reshape(times.shape)
    samples = float_array(drive, label)
    if samples.ndim and samples.shape != times.shape[-samples.ndim :] and not samples.size == times.size == 1:
        raise ValueError(f"{label} has shape {samples.shape}, but needs one value for each time, {times.shape}.")
    return np.broadcast_to(samples.reshape(()) if samples.size == 1 else samples, times.shape)
