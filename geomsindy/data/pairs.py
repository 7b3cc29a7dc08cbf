"""Pairs of consecutive states, joined into runs where they chain."""

from typing import Any

import numpy as np

from geomsindy.data.arrays import require_complete
from geomsindy.data.recording import Recording
from geomsindy.data.stamps import Stamps, read_stamps, read_step
from geomsindy.data.tables import read_paired


def read_pairs(x: Any, y: Any, dt: Any, axis: int | None) -> Recording:
    """Read states `x` and their successors `y`, a step `dt` later."""
    stamps = read_stamps(dt, "dt")
    step = Stamps(np.array(read_step(stamps, "dt")), stamps.unit)
    first, second = read_paired(x, y, ("x", "y"), axis)
    if first.units != second.units:
        units = [list(map(str, table.units)) for table in (first, second)]
        raise ValueError(f"x has the units {units[0]}, but y has {units[1]}. Convert them to the same.")
    before = require_complete(np.asarray(first.values), "x")
    after = require_complete(np.asarray(second.values), "y")
    opens_run = np.concatenate([[True], (before[:, 1:] != after[:, :-1]).any(axis=0)])
    # Every y is a sample. An x is one too, just before its y, only where it opens a run.
    successors = np.arange(len(opens_run)) + np.cumsum(opens_run)
    starts = successors[opens_run] - 1
    states = np.empty((successors[-1] + 1, len(before)))
    states[successors] = after.T
    states[starts] = before.T[opens_run]
    return Recording(first._replace(values=states.T), step, np.append(starts, len(states)))
