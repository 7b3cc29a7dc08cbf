"""A pandas or Polars frame as runs of samples. Neither library is imported."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomsindy.arrays import Indices, Mask, plain_array
from geomsindy.checks import one_or_many
from geomsindy.data.inputs import named_inputs, read_input
from geomsindy.data.recording import Recording, offsets
from geomsindy.data.stamps import read_stamps
from geomsindy.data.tables import column_labels, is_frame, read_columns

# What pandas and Polars call a column without a header, which is usually the row numbers that to_csv wrote.
_NO_HEADER = re.compile(r"Unnamed: \d+|\s*")


def read_frame(frame: Any, time: Any, columns: Any, run: Any, inputs: Any) -> Recording:
    """Read the arguments of `TrajectoryData.from_frame`."""
    if hasattr(type(frame), "collect"):
        raise TypeError("frame is a lazy frame. Call its collect() first.")
    if not is_frame(frame):
        raise TypeError(f"frame must be a pandas or Polars DataFrame, not {type(frame).__name__}. Use from_series.")
    reader = _ColumnReader(frame)
    stamps = read_stamps(reader.take(time, "time"), f"The time column {time!r}" if isinstance(time, str) else "time")
    run_labels = [plain_array(reader.take(source, "run"), "run") for source in reader.sources(run)]
    sources = inputs if inputs is None or is_frame(inputs) else {str(label): label for label in one_or_many(inputs)}
    drives = {name: reader.take(source, "inputs") for name, source in named_inputs(sources).items()}
    table = read_columns(frame, reader.rest() if columns is None else reader.checked(one_or_many(columns)))

    count = table.values.shape[1]
    times = [stamps.values] if stamps.values.ndim else []
    for label, values in (*(("time", values) for values in times), *(("run", values) for values in run_labels)):
        if values.shape != (count,):
            raise ValueError(f"{label} has shape {values.shape}, but the frame has {count} rows. Name a column.")
    rows = np.arange(count)
    if times:  # spreadsheets leave blank rows, which have neither a time nor a value
        rows = rows[~(np.isnan(stamps.values) & np.isnan(table.values).all(axis=0))]
    runs = _run_numbers(run_labels, rows)
    rows = rows[np.argsort(runs, kind="stable")]
    samples = {name: read_input(values, name, count) for name, values in drives.items()}
    return Recording(
        table._replace(values=np.asarray(table.values)[:, rows]),
        stamps._replace(values=stamps.values[rows]) if stamps.values.ndim else stamps,
        offsets(np.bincount(runs, minlength=1)),
        {name: (np.asarray(values)[rows], unit) for name, (values, unit) in samples.items()},
        lambda sample: f"row {rows[sample]}",
    )


class _ColumnReader:
    """Hands out columns, and remembers which are left to be variables."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.labels = column_labels(frame)
        self.levels = list(getattr(getattr(frame, "index", None), "names", ()))
        self.taken: list[Any] = []

    def take(self, source: Any, keyword: str) -> Any:
        """The column or index level that `source` names, or else `source` itself as values."""
        is_label = isinstance(source, str | int | tuple | np.integer)
        if is_label and source in self.labels:
            self.taken.append(source)
            return self.frame[source]
        if not isinstance(source, str):
            if hasattr(source, "to_frame") and isinstance(name := getattr(source, "name", None), Hashable):
                self.taken.append(name)  # a column of the frame, passed as a series
            return source
        if source in self.levels:
            return self.frame.index.get_level_values(source)
        if source == "index" and self.levels:
            if len(self.levels) > 1 and keyword != "run":
                raise ValueError(f"{keyword} is the index, which has the levels {self.levels}. Name one of them.")
            return self.frame.index
        raise self.missing(source, keyword)

    def sources(self, run: Any) -> list[Any]:
        """`run` as a list of columns and index levels. Any other list is itself the label of each row."""
        if run is None:
            return []
        if not isinstance(run, list | tuple) or (isinstance(run, tuple) and run in self.labels):
            return [run]
        known = (*self.labels, *self.levels)
        if len(run) == len(self.frame[self.labels[0]]):
            return list(run) if all(isinstance(item, str) and item in known for item in run) else [run]
        return list(run) if len(run) <= len(known) else [run]

    def checked(self, labels: list[Any]) -> list[Any]:
        for label in labels:
            if label not in self.labels:
                raise self.missing(label, "columns")
        return labels

    def rest(self) -> list[Any]:
        labels = [label for label in self.labels if label not in self.taken]
        headless = [label for label in labels if _NO_HEADER.fullmatch(str(label))]
        for label in headless:  # an empty one comes from a separator at the end of each line
            if not _missing(plain_array(self.frame[label], f"Column {label!r}")).all():
                raise ValueError(
                    f"The column {label!r} has no header, so it may be row numbers and no variable. "
                    "Drop it, or list the variables in columns=."
                )
        return [label for label in labels if label not in headless]

    def missing(self, label: Any, keyword: str) -> ValueError:
        levels = f" and its index has the levels {self.levels}" * (any(self.levels) and keyword != "columns")
        return ValueError(
            f"{keyword} names {label!r}, but the frame's columns are {self.labels}{levels}. Use one of those."
        )


def _missing(column: NDArray[Any]) -> Mask:
    nan = column != column
    return nan | np.equal(column, np.array(None)) if column.dtype == object else nan


def _run_numbers(columns: list[NDArray[Any]], rows: Indices) -> Indices:
    """The run of each of `rows`, numbered from 0 in the order in which their labels first appear."""
    if not columns:
        return np.zeros_like(rows)
    columns = [column[rows] for column in columns]
    for labels in columns:
        missing = _missing(labels)
        if missing.any():
            raise ValueError(f"The run label is missing at row {rows[missing.argmax()]}. Label that row, or drop it.")
    numbers: dict[Any, int] = {}
    keys = zip(*(labels.tolist() for labels in columns), strict=True)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)
