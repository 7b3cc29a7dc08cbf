"""The states and times that users hand to a model."""

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from geomsindy.arrays import Floats, finite_array, float_array, lists_states, require_axis, snapshot_axis


def read_starts(value: Any, names: Sequence[str], label: str) -> Floats:
    """A copy of one start, of shape (d,), or of an ensemble, of shape (m, d)."""
    starts = np.atleast_1d(finite_array(_by_name(value, names, label), label))
    if starts.ndim == 2 and _component_axis(value, starts.shape, len(names), label, None, usual=0) == 0:
        starts = starts.T
    if starts.ndim > 2 or starts.shape[-1] != len(names) or not starts.size:
        raise ValueError(
            f"{label} has shape {np.shape(value)}, but needs a value for each of {list(names)}: "
            f"shape ({len(names)},) for one start, or (m, {len(names)}) for m of them."
        )
    return starts.copy()


def read_states(value: Any, names: Sequence[str], axis: int | None = None) -> tuple[Floats, int | None]:
    """`value` in float64, and the axis of its components. That is None for bare samples of a single variable.

    `axis` is the user's: 0 if rows are states, and 1 if columns are.
    """
    require_axis(axis)
    if axis == 1 and _labels(value):
        raise ValueError("x has labels, which say where its variables are, but axis=1. Leave axis out.")
    states, dimension = float_array(_by_name(value, names, "x"), "x"), len(names)
    if dimension == 1 and states.ndim <= 1 and states.shape != (1,):
        return states, None
    if states.ndim == 2:
        components = _component_axis(value, states.shape, dimension, "x", axis)
    else:
        components = 0 if axis == 1 else -1
    if components is not None and states.ndim and states.shape[components] == dimension:
        return states, components
    raise ValueError(
        f"x has shape {states.shape}{f' and axis={axis}' * (axis is not None)}, but the model has the {dimension} "
        f"variables {list(names)}. "
        f"Pass one state, an array of shape ({dimension}, n) or (n, {dimension}), or a list of states."
    )


def laid_out_like(value: Any, names: Sequence[str], rates: Floats) -> Floats:
    """`rates`, whose last axis follows `names`, in the order of the labels of `value` if it has them."""
    labels = _labels(value)
    return (
        rates[..., [names.index(label) for label in labels if label in names]] if set(names) <= set(labels) else rates
    )


def _by_name(value: Any, names: Sequence[str], label: str) -> Any:
    """The entries `names` of a frame, a series or a dict, as rows of states. Other labels say nothing of the order."""
    labels = _labels(value)
    if set(names) <= set(labels):
        columns = np.broadcast_arrays(*(float_array(value[name], f"{label}[{name!r}]") for name in names))
        return np.stack(columns, axis=-1)
    if isinstance(value, Mapping) or any(a != b and a in names for a, b in zip(labels, names, strict=False)):
        raise ValueError(f"{label} has the labels {labels}, but needs {list(names)}. Rename them, or pass an array.")
    return value


def _labels(value: Any) -> list[Any]:
    if hasattr(value, "columns"):
        return list(value.columns)
    labels = value.keys() if hasattr(value, "keys") else ()
    # A long series is samples of one variable, and its index names nothing.
    return list(labels) if len(labels) and isinstance(next(iter(labels)), str) else []


def _component_axis(
    value: Any, shape: tuple[int, ...], dimension: int, label: str, axis: int | None, usual: int | None = None
) -> int | None:
    """The axis of a 2-D array that has the `dimension` components of a state, if one does."""
    fitting = [along for along in (0, 1) if shape[1 - along] == dimension]
    along = snapshot_axis(shape, label, 0 if axis is None and lists_states(value) else axis, fitting, usual)
    return None if along is None else (-1, 0)[along]


def allocate_states(members: int, times: int, dimension: int, remedy: str) -> Floats:
    """An empty (members, times, dimension) array, refused if it and its times do not fit in this machine's memory."""
    size = 8 * times * (members * dimension + 1)
    # Linux promises memory that it cannot back. Windows has no sysconf, and refuses the allocation itself.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else sys.maxsize
    if size <= memory:
        with contextlib.suppress(MemoryError):
            return np.empty((members, times, dimension))
    raise SolutionTooLarge(
        f"The solution would have {members * times:,} states and take {size / 1e9:,.1f} GB, "
        f"which is more memory than this machine has. {remedy}"
    )


class SolutionTooLarge(MemoryError, ValueError):
    """The arguments ask for more states than memory holds."""
