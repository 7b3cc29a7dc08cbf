"""Tables of snapshots: which way round an array is, and the columns of a frame."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import is_lazy, real_array, require_axis, snapshot_axis
from geomsindy.data.arrays import split_unit
from geomsindy.data.names import require_distinct


class Table(NamedTuple):
    """Snapshots as columns, with whatever their container knew about the variables."""

    values: Any  # (d, n), of any real dtype
    names: tuple[str, ...] | None = None
    units: tuple[Any, ...] = ()  # of Pint, or None


def is_frame(value: Any) -> bool:
    """Whether `value` is a pandas or Polars frame, a structured array, or a dict of columns."""
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    return isinstance(value, Mapping) or hasattr(value, "columns")


def column_labels(frame: Any) -> list[Any]:
    """The labels of a frame's columns, which must be distinct."""
    if isinstance(frame, np.ndarray):
        return list(frame.dtype.names or ())
    labels = list(frame if isinstance(frame, Mapping) else frame.columns)
    require_distinct([str(label) for label in labels])
    return labels


def read_columns(frame: Any, labels: Sequence[Any]) -> Table:
    """The columns `labels` of a frame. Numbered columns, as in ``DataFrame(array)``, leave the variables unnamed."""
    if not labels:
        raise ValueError("The data is empty: there is no column to use as a variable. Give at least one.")
    magnitudes, units = zip(*(split_unit(frame[label]) for label in labels), strict=True)
    columns = [real_array(column, f"Column {label!r}") for column, label in zip(magnitudes, labels, strict=True)]
    shapes = {label: column.shape for label, column in zip(labels, columns, strict=True)}
    if len(set(shapes.values())) > 1 or columns[0].ndim != 1:
        raise ValueError(f"The columns have shapes {shapes}, but must be 1-D and equally long.")
    if not columns[0].size:
        raise ValueError("The data is empty: the frame has no rows. Check how it was read or filtered.")
    numbered = all(isinstance(label, numbers.Integral) for label in labels)
    return Table(np.stack(columns), None if numbered else tuple(map(str, labels)), units)


def read_table(value: Any, label: str, axis: int | None, length: int | None = None) -> Table:
    """Read an array, a list of states or a frame.

    Parameters
    ----------
    label
        What to call `value` in an error.
    axis
        The axis along which snapshots run, if the user said so.
    length
        The number of snapshots, if a time array fixes it.
    """
    require_axis(axis)
    if is_frame(value):
        if axis == 1:
            raise ValueError(f"{label} is a frame, whose rows are snapshots, but axis=1. Leave axis out.")
        return read_columns(value, column_labels(value))
    is_list = isinstance(value, list | tuple)
    if is_list and value and np.ndim(split_unit(value[0])[0]) == 1:
        items = [split_unit(item) for item in value]
        magnitude, units = [item[0] for item in items], [item[1] for item in items]
    else:
        magnitude, unit = split_unit(value)
        units = [unit]
    array = real_array(magnitude, label)
    _require_samples(array, label)
    if array.ndim == 1:
        name = getattr(value, "name", None) if hasattr(value, "to_frame") else None
        return Table(array[None], (name,) if name and isinstance(name, str) else None, (units[0],))
    if _snapshot_axis(array.shape, label, axis, length, is_list) == 1:
        return Table(array, None, tuple(units if len(units) > 1 else units * len(array)))
    if len(set(units)) > 1:
        raise ValueError(f"The states in {label} have different units, {set(map(str, units))}. Convert them to one.")
    return Table(array.T, None, (units[0],) * array.shape[1])


def read_paired(first: Any, second: Any, labels: tuple[str, str], axis: int | None) -> tuple[Table, Table]:
    """Read two tables that hold the same variables at the same samples."""
    a, b = read_table(first, labels[0], axis), read_table(second, labels[1], axis)
    if a.values.shape != b.values.shape:
        sizes = [f"{table.values.shape[1]} snapshots of dimension {len(table.values)}" for table in (a, b)]
        raise ValueError(
            f"{labels[0]} has {sizes[0]}, but {labels[1]} has {sizes[1]}. Their shapes must match: "
            "give both at the same samples, laid out the same way."
        )
    return a, reordered(b, a.names)


def reordered(table: Table, names: tuple[str, ...] | None) -> Table:
    """`table` with its variables in the order of `names`, if it has the same ones in another order."""
    if not names or not table.names or table.names == names or set(table.names) != set(names):
        return table
    order = [table.names.index(name) for name in names]
    return Table(table.values[order], names, tuple(table.units[j] for j in order if table.units))


def _require_samples(array: Any, label: str) -> None:
    if is_lazy(array) and np.isnan(array.size):
        raise ValueError(f"{label} is a Dask array of unknown shape. Call its compute_chunk_sizes() first.")
    if array.size == 0:
        raise ValueError(f"{label} is empty, with shape {array.shape}. Give at least one variable and one sample.")
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{label} has shape {array.shape}, but must be a 2-D array of snapshots, a list of states, "
            "or a 1-D array of one variable. For several runs, use TrajectoryData.from_series."
        )


def _snapshot_axis(shape: tuple[int, ...], label: str, axis: int | None, length: int | None, is_list: bool) -> int:
    fitting = [candidate for candidate in (0, 1) if length in (None, shape[candidate])]
    found = snapshot_axis(shape, label, axis, fitting, 0 if is_list else 1 if shape[0] <= shape[1] else None)
    if found is None:
        along = "either axis" if axis is None else f"axis={axis}"
        raise ValueError(
            f"{label} has shape {shape}, but there are {length} times, which does not match its length along {along}. "
            "Give one time for each snapshot."
        )
    return found
