"""The states and times that users hand to a model."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from geomsindy.arrays import Floats, finite_array, float_array


def read_starts(value: Any, names: Sequence[str], label: str) -> Floats:
    """A copy of one start, of shape (d,), or of an ensemble, of shape (m, d)."""
    starts = np.atleast_1d(finite_array(_by_name(value, names, label), label))
    if starts.ndim == 2 and starts.shape[1] != len(names) == len(starts) and not _has_states_in_rows(value):
        starts = starts.T
    if starts.ndim > 2 or starts.shape[-1] != len(names) or not starts.size:
        raise ValueError(
            f"{label} has shape {np.shape(value)}, but needs a value for each of {list(names)}: "
            f"shape ({len(names)},) for one start, or (m, {len(names)}) for m of them."
        )
    return starts.copy()


def read_states(value: Any, names: Sequence[str]) -> tuple[Floats, int | None]:
    """`value` in float64, and the axis of its components. That is None for bare samples of a single variable."""
    states, dimension = float_array(_by_name(value, names, "x"), "x"), len(names)
    if dimension == 1 and states.ndim <= 1 and states.shape != (1,):
        return states, None
    for axis in (0, -1) if states.ndim == 2 and not _has_states_in_rows(value) else (-1,):
        if states.ndim and states.shape[axis] == dimension:
            return states, axis
    raise ValueError(
        f"x has shape {states.shape}, but the model has the {dimension} variables {list(names)}. "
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


def _has_states_in_rows(value: Any) -> bool:
    return isinstance(value, list | tuple | Mapping) or hasattr(value, "columns")


def allocate_states(members: int, times: int, dimension: int, remedy: str) -> Floats:
    """An empty (members, times, dimension) array, refused if it and its times do not fit in this machine's memory."""
    size = 8 * times * (members * dimension + 1)
    # Windows has no sysconf, and needs none: it refuses an allocation that it cannot back.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    if size > memory:
        raise SolutionTooLarge(
            f"The solution would have {members * times:,} states and take {size / 1e9:,.1f} GB, "
            f"but this machine has {memory / 1e9:.1f} GB of memory. {remedy}"
        )
    return np.empty((members, times, dimension))


class SolutionTooLarge(MemoryError, ValueError):
    """The arguments ask for more states than memory holds."""
