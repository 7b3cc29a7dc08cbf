"""The states and times that users hand to a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geomsindy.regression.arrays import Floats


def float_array(value: Any, label: str) -> Floats:
    """`value` in float64, with NaN where it is masked."""
    if hasattr(type(value), "m_as"):
        raise TypeError(f"{label} is a Pint quantity. Pass plain numbers, in the units of the model's equations.")
    try:
        array = np.asanyarray(value)
        if array.dtype.kind in "fiubO" and value is not None:
            return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError):
        raise ValueError(f"{label} must be a rectangular array of real numbers.") from None
    if array.dtype.kind == "c":
        raise ValueError(f"{label} is complex, but must be real. Use the real and imaginary parts as two variables.")
    raise TypeError(f"{label} must hold real numbers, not {'None' if value is None else array.dtype}.")


def finite_array(value: Any, label: str) -> Floats:
    """`value` in float64, refused if it holds NaN or inf."""
    array = float_array(value, label)
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        where = f" at index {index}" if array.ndim else ""
        raise ValueError(f"{label} must be finite, but has {np.atleast_1d(array)[tuple(index)]}{where}.")
    return array


def read_starts(value: Any, names: Sequence[str], label: str) -> Floats:
    """A copy of one start, of shape (d,), or of an ensemble, of shape (m, d)."""
    starts = np.atleast_1d(finite_array(value, label))
    if starts.ndim == 2 and starts.shape[1] != len(names) == len(starts) and not _is_list(value):
        starts = starts.T
    if starts.ndim > 2 or starts.shape[-1] != len(names) or not starts.size:
        raise ValueError(
            f"{label} has shape {np.shape(value)}, but needs a value for each of {list(names)}: "
            f"shape ({len(names)},) for one start, or (m, {len(names)}) for m of them."
        )
    return starts.copy()


def read_states(value: Any, names: Sequence[str]) -> tuple[Floats, int | None]:
    """`value` in float64, and the axis of its components. That is None for bare samples of a single variable."""
    states, dimension = float_array(value, "x"), len(names)
    if dimension == 1 and states.ndim <= 1 and states.shape != (1,):
        return states, None
    for axis in (0, -1) if states.ndim == 2 and not _is_list(value) else (-1,):
        if states.ndim and states.shape[axis] == dimension:
            return states, axis
    raise ValueError(
        f"x has shape {states.shape}, but the model has the {dimension} variables {list(names)}. "
        f"Pass one state, an array of shape ({dimension}, n) or (n, {dimension}), or a list of states."
    )


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)
