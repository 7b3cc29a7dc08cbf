"""Samples of one or more runs laid end to end, which every source of trajectories is first read into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomsindy.arrays import Indices, Mask
from geomsindy.data.stamps import Stamps
from geomsindy.data.tables import Table


@dataclass(frozen=True)
class Recording:
    """Shapes agree here, but values are not yet checked.

    Attributes
    ----------
    table
        The (d, N) samples.
    stamps
        Their (N,) times, or one step.
    run_starts
        (R + 1,) offsets of the runs.
    inputs
        The (N,) samples and the unit of each drive.
    describe
        Says where a sample is in the user's data, if not by its run and position.
    """

    table: Table
    stamps: Stamps
    run_starts: Indices
    inputs: dict[str, tuple[NDArray[Any], Any]] = field(default_factory=dict)
    describe: Callable[[int], str] | None = None

    def locate(self, sample: int) -> str:
        """Where `sample` is in the user's data, for an error message."""
        if self.describe is not None:
            return self.describe(sample)
        run = np.searchsorted(self.run_starts, sample, side="right") - 1
        place = f"sample {sample - self.run_starts[run]}"
        return f"{place} of run {run}" if len(self.run_starts) > 2 else place

    def usable_runs(self, names: Sequence[str]) -> Mask:
        """Which runs have two measured samples. Raises unless the variables, called `names`, describe some motion."""
        lengths = np.diff(self.run_starts)
        if lengths.max() < 2:
            raise ValueError(
                "A trajectory needs at least two samples, but no run has more than one. "
                "Give more, and check axis: 0 if rows are snapshots, 1 if columns are."
            )
        if "t" in self.inputs:
            raise ValueError("An input is named 't', which is the time of a trajectory already. Leave it out.")
        measured = ~np.isnan(self.table.values).all(axis=0)
        usable = np.add.reduceat(measured, self.run_starts[:-1], dtype=np.intp) > 1
        if not usable.any():
            raise ValueError("A trajectory needs at least two measured samples, but all or all but one are NaN.")
        in_motion = np.repeat(usable, lengths)
        drives = ((name, samples) for name, (samples, _) in self.inputs.items())
        for name, samples in (*zip(names, self.table.values, strict=True), *drives):
            infinite = np.isinf(samples)
            if infinite.any():
                raise ValueError(
                    f"{name!r} is not finite: it has {samples[infinite][0]} at {self.locate(int(infinite.argmax()))}. "
                    "Replace that by NaN, which marks a missing measurement."
                )
            if np.isnan(samples).all(where=in_motion):
                raise ValueError(f"{name!r} is NaN at every sample, so it was never measured. Leave it out.")
        return usable


def offsets(lengths: Any) -> Indices:
    """The (R + 1,) offsets of runs with the given lengths."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.intp)
