"""One series or several, with their times and inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geomsindy.arrays import plain_array
from geomsindy.data.arrays import is_vector, split_unit
from geomsindy.data.inputs import named_inputs, read_input
from geomsindy.data.recording import Recording, offsets
from geomsindy.data.stamps import Stamps, joined_stamps, read_stamps
from geomsindy.data.tables import Table, is_frame, read_table, reordered


def read_series(x: Any, t: Any, axis: int | None, inputs: Any) -> Recording:
    """Read the arguments of `TrajectoryData.from_series`."""
    if isinstance(t, np.ndarray) and is_vector(t):
        t = np.ravel(t)
    several = _depth(x) == 3 or (_depth(t) == 2 and _depth(x) == 2 and not is_frame(x))
    runs = list(x) if several else [x]
    if not runs:
        raise ValueError("x is empty. Give at least one run.")
    labels = [f"x[{run}]" for run in range(len(runs))] if several else ["x"]
    if several and _depth(t) == 2:
        clocks = [read_stamps(times, f"t[{run}]") for run, times in enumerate(_per_run(t, len(runs), "t"))]
    else:
        clocks = [read_stamps(t, "t")] * len(runs)
    for clock in clocks:
        if clock.values.ndim > 1:
            raise ValueError(f"t has shape {clock.values.shape}, but must be a 1-D array of times or one step.")

    lengths = [len(clock.values) if clock.values.ndim else None for clock in clocks]
    if axis is None and several:
        axis = _common_axis(runs, lengths)
    tables = [read_table(run, label, axis, n) for run, label, n in zip(runs, labels, lengths, strict=True)]
    counts = [table.values.shape[1] for table in tables]
    for label, count, length in zip(labels, counts, lengths, strict=True):
        if length not in (None, count):
            raise ValueError(f"{label} has {count} snapshots, but there are {length} times. Their lengths must match.")

    drives = {}
    for name, value in named_inputs(inputs).items():
        constants = _depth(value) == 1 and len(value) == len(runs) != counts[0]
        per_run = several and (constants or (_depth(value) > 1 and not (is_vector(value) and len(value) != len(runs))))
        parts = _per_run(value, len(runs), f"Input {name!r}") if per_run else [value] * len(runs)
        samples, units = zip(*(read_input(part, name, n) for part, n in zip(parts, counts, strict=True)), strict=True)
        drives[name] = np.asarray(np.concatenate(samples)), _same(units, f"units of input {name!r}")
    return Recording(_join_tables(tables), _join_clocks(clocks), offsets(counts), drives)


def are_runs_of_one_variable(x: Any, names: Any) -> bool:
    """Whether `x` is a list of 1-D arrays that can be neither states nor variables, since there is only one name."""
    one_name = isinstance(names, str) or (isinstance(names, list | tuple) and len(names) == 1)
    vectors = isinstance(x, list | tuple) and all(hasattr(run, "reshape") and run.ndim == 1 for run in x)
    return one_name and vectors and any(len(run) > 1 for run in x)


def _depth(value: Any) -> int:
    """The number of dimensions, also of a ragged list, judged by its first item."""
    if isinstance(value, list | tuple):
        return 1 + _depth(value[0]) if value else 1
    return 2 if is_frame(value) else len(getattr(value, "shape", ()))


def _per_run(values: Any, count: int, label: str) -> list[Any]:
    if len(values) != count:
        raise ValueError(f"x has {count} runs, but {label} has {len(values)}. Give one 1-D array for each run.")
    return list(values)


def _common_axis(runs: Sequence[Any], lengths: Sequence[int | None]) -> int | None:
    """0 if every run has its snapshots in rows, so that one that happens to be square is read like the others."""
    if any(is_frame(run) or _depth(run) != 2 for run in runs):
        return None
    shapes = [plain_array(split_unit(run)[0], "x").shape if isinstance(run, list) else np.shape(run) for run in runs]
    by_rows = all(shape[0] == length for shape, length in zip(shapes, lengths, strict=True))
    return 0 if by_rows and any(shape[0] != shape[1] for shape in shapes) else None


def _same(values: Sequence[Any], what: str) -> Any:
    for run, value in enumerate(values):
        if value != values[0]:
            raise ValueError(
                f"The runs differ in their {what}: {values[0]} in run 0, {value} in run {run}. Match them."
            )
    return values[0]


def _join_tables(tables: list[Table]) -> Table:
    tables = [reordered(table, tables[0].names) for table in tables]
    _same([len(table.values) for table in tables], "number of variables (check axis)")
    names = _same([table.names for table in tables], "columns")
    units = _same([table.units for table in tables], "units")
    return Table(np.concatenate([np.asarray(table.values).T for table in tables]).T, names, units)


def _join_clocks(clocks: list[Stamps]) -> Stamps:
    if clocks[0].values.ndim == 0:
        return clocks[0]
    kinds = {"M": "datetimes", "m": "timedeltas"}
    _same([kinds.get(clock.values.dtype.kind, "numbers") for clock in clocks], "kind of times")
    unit = _same([clock.unit for clock in clocks], "unit of time")
    return Stamps(joined_stamps([np.ravel(clock.values) for clock in clocks]), unit)
