"""The inputs that drive a model, as piecewise polynomials in time."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from geomsindy.arrays import Floats, float_array

# What an input does between its samples.
Hold = Literal["constant", "linear", "spline"]


class Sampled(NamedTuple):
    """An input's samples, with the hold that a fit found for it."""

    samples: Any
    hold: Hold | None


def choose_hold(samples: Floats, found: Hold | None = None) -> Hold:
    """The hold that a fit `found`, or else the one that the samples suggest. A spline never goes through steps."""
    if found in ("constant", "linear"):
        return found
    return "constant" if _is_piecewise_constant(samples) else "spline"


def hold_of(pieces: Floats) -> Hold:
    """The hold that the (n, 4) `pieces` follow. A level input shows none, and gets the default."""
    if pieces[:, 2:].any() or not np.ptp(pieces[:, 0]):
        return "spline"
    return "linear" if pieces[:, 1].any() else "constant"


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
