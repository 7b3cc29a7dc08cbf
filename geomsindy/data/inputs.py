"""Measured drives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomsindy.arrays import Floats, Indices, real_array
from geomsindy.data.arrays import is_vector, split_unit
from geomsindy.data.names import checked_name
from geomsindy.data.tables import column_labels, is_frame


def named_inputs(inputs: Any) -> dict[str, Any]:
    """The `inputs` argument, a dict or a frame, as a dict with checked names."""
    if inputs is None:
        return {}
    if not is_frame(inputs):
        raise TypeError(f'inputs must map names to samples, as in {{"u": samples}}, not be a {type(inputs).__name__}.')
    return {checked_name(label): inputs[label] for label in column_labels(inputs)}


def read_input(value: Any, name: str, length: int) -> tuple[Any, Any]:
    """The (length,) samples of one input, and their unit. One number stands for a constant."""
    magnitude, unit = split_unit(value)
    samples = real_array(magnitude, f"Input {name!r}")
    if samples.ndim == 0:
        return np.broadcast_to(samples, length), unit
    if is_vector(samples) and samples.size == length:
        return samples.reshape(length), unit
    if samples.shape != (length,):
        raise ValueError(
            f"Input {name!r} has shape {samples.shape}, but there are {length} snapshots. "
            f"Give it one value for each, with shape ({length},)."
        )
    return samples, unit


def without_gaps(inputs: Mapping[str, NDArray[Any]], elapsed: Floats, run_starts: Indices) -> dict[str, Floats]:
    """Float64 copies of `inputs`, with NaN interpolated linearly within each run and held level at its ends."""
    filled = {name: np.array(samples, dtype=np.float64) for name, samples in inputs.items()}
    for name, samples in filled.items():
        missing = np.isnan(samples)
        for run in np.flatnonzero(np.logical_or.reduceat(missing, run_starts[:-1])):
            span = slice(run_starts[run], run_starts[run + 1])
            times, values, gaps = elapsed[span], samples[span], missing[span]
            if gaps.all():
                raise ValueError(f"Input {name!r} is NaN throughout run {run}. Give its values, or leave the run out.")
            values[gaps] = np.interp(times[gaps], times[~gaps], values[~gaps])
    return filled
