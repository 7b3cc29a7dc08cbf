"""Sampled trajectories."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.checks import either_spelling, one_or_many
from geomsindy.data.angles import require_not_degrees, unwrap
from geomsindy.data.even_times import even_step
from geomsindy.data.frames import read_frame
from geomsindy.data.inputs import without_gaps
from geomsindy.data.names import checked_names, column_of, default_names, require_distinct
from geomsindy.data.pairs import read_pairs
from geomsindy.data.problem import IdentificationProblem
from geomsindy.data.recording import Recording, offsets
from geomsindy.data.series import are_runs_of_one_variable, read_series
from geomsindy.data.solutions import is_solution, read_solution
from geomsindy.data.stamps import read_step, stamped_times, stepped_times
from geomsindy.data.tables import is_frame
from geomsindy.data.units import angle_period, collect_units

_Angles = str | int | Sequence[str | int]


class TrajectoryData(IdentificationProblem):
    """Sampled trajectories, for fitting a flow map without derivatives.

    The constructor takes pairs of states or a `Solution`. For measurements, see `from_series` and `from_frame`.
    The data is copied, and the arrays below are read-only.

    Parameters
    ----------
    x, y
        States, and the states a time `dt` later: (d, n) arrays, or lists of n states. Pairs that chain, with
        ``y[j] == x[j + 1]``, form one run. A `Solution` alone gives a run for each of its starts.
    dt
        The time step. Also spelled ``Δt``.
    axis, names, angles, units
        As in `from_series`.

    Attributes
    ----------
    states
        (N, d) float64 samples of the measured variables, run after run, with angles unwrapped. NaN is missing.
    times
        (N,) times as given. Datetimes become seconds from the earliest.
    elapsed
        (N,) time since the start of the run, free of the rounding of large stamps if they lie on a grid.
    run_starts
        (R + 1,) offsets: run r is ``states[run_starts[r]:run_starts[r + 1]]``, and has at least two samples.
    inputs
        (N,) samples of each drive, with gaps interpolated.
    timestep
        The step between all consecutive samples, or None if it varies.
    angles, periods
        The columns that are angles, and one turn of each in its own unit.
    second_order
        Whether the state also has the velocities, which were not measured.
    """

    inputs: dict[str, Floats]

    def __init__(
        self,
        x: Any,
        y: Any = None,
        dt: Any = None,
        *,
        axis: int | None = None,
        names: Sequence[str] | None = None,
        angles: _Angles = (),
        units: Mapping[str, Any] | None = None,
        Δt: Any = None,
    ) -> None:
        dt = either_spelling(dt=dt, Δt=Δt)
        if y is None and dt is None and is_solution(x):
            recording = read_solution(x)
        elif y is None or dt is None:
            raise TypeError(
                "TrajectoryData needs states x, their successors y and the step dt, or a Solution alone. "
                "For a series and its times, use TrajectoryData.from_series(x, t)."
            )
        else:
            recording = read_pairs(x, y, dt, axis)
        self._load(recording, names, angles, False, units)

    @classmethod
    def from_series(
        cls,
        x: Any,
        t: Any,
        *,
        axis: int | None = None,
        names: Sequence[str] | None = None,
        angles: _Angles = (),
        second_order: bool = False,
        inputs: Any = None,
        units: Mapping[str, Any] | None = None,
    ) -> Self:
        """Data from one series of measurements, or several.

        Parameters
        ----------
        x
            A 2-D array, a list of states, a frame, or a 1-D array of one variable. Several runs are a list of 2-D
            arrays or frames, or a 3-D array. NaN or a mask marks a missing measurement.
        t
            Increasing times, even or not, or one step: numbers, datetimes, timedeltas or a Pint quantity.
            Several runs share it, or have a list of time arrays.
        axis
            0 if the rows of an array are snapshots, 1 if its columns are. Needed when it has more rows than
            columns and `t` is a step.
        names
            The names of the variables. By default, a frame's columns, or else the method picks them.
        angles
            The names or indices of variables that are defined modulo one turn. They are unwrapped.
        second_order
            Only positions were measured. The state gains ``<name>_dot`` for each.
        inputs
            The samples of each measured drive, by name: an array like `t`, or a list of them for several runs.
        units
            Units by name, such as ``{"q": "cm", "t": "ms"}``. Pint quantities bring their own.
        """
        if is_frame(x) and axis in (None, 0):
            step_or_times = float(t) if isinstance(t, int | np.integer) else t  # never a numbered column
            recording = read_frame(x, step_or_times, None, None, inputs)
        else:
            if axis is None and are_runs_of_one_variable(x, names):
                x, axis = [run.reshape(-1, 1) for run in x], 0
            recording = read_series(x, t, axis, inputs)
        return cls.__new__(cls)._load(recording, names, angles, second_order, units)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        time: Any,
        columns: Sequence[Any] | None = None,
        run: Any = None,
        axis: int | None = None,
        names: Sequence[str] | None = None,
        angles: _Angles = (),
        second_order: bool = False,
        inputs: Any = None,
        units: Mapping[str, Any] | None = None,
    ) -> Self:
        """Data from a pandas or Polars frame with a row for each sample.

        Parameters
        ----------
        time
            The name of a column or of an index level, ``"index"``, an array of times, or one step.
        columns
            The columns that are variables, in the state's order. By default, all but `time`, `run` and `inputs`.
        run
            The column or index level that labels each row's run, or a list of them. Runs may be interleaved.
        inputs
            The columns that are measured drives, or a dict from names to columns or samples.
        axis, names, angles, second_order, units
            As in `from_series`.
        """
        if axis not in (None, 0):
            raise ValueError(f"The rows of a frame are snapshots, but axis={axis!r}. Leave axis out.")
        recording = read_frame(frame, time, columns, run, inputs)
        return cls.__new__(cls)._load(recording, names, angles, second_order, units)

    @property
    def runs(self) -> list[tuple[Floats, Floats]]:
        """The (n,) times and (n, d) states of each run, as views."""
        return [(self.times[a:b], self.states[a:b]) for a, b in pairwise(self.run_starts.tolist())]

    @property
    def nsamples(self) -> int:
        """The number of pairs of consecutive samples."""
        return len(self.states) - (len(self.run_starts) - 1)

    @property
    def dimension(self) -> int:
        """The number of components of a full state, with the velocities if `second_order`."""
        return self.states.shape[1] * (2 if self.second_order else 1)

    def __repr__(self) -> str:
        runs, missing = len(self.run_starts) - 1, np.isnan(self.states).sum()
        parts = [f"{len(self.states)} states in {runs} run{'s' * (runs > 1)}", self._describe_variables()]
        parts.append("uneven times" if self.timestep is None else f"step {self.timestep:g}")
        return f"TrajectoryData({', '.join(parts)}{f', {missing} missing' if missing else ''})"

    def _state_names(self, hamiltonian: bool) -> tuple[str, ...]:
        if not self.second_order:
            return super()._state_names(hamiltonian)
        positions = self.names or default_names(self.dimension, hamiltonian)[: self.states.shape[1]]
        return (*positions, *(f"{name}_dot" for name in positions))

    def _load(self, recording: Recording, names: Any, angles: Any, second_order: bool, units: Any) -> Self:
        self.second_order = bool(second_order)
        width = len(recording.table.values)
        self.names = checked_names(recording.table.names if names is None else names, width)
        self._load_samples(recording, recording.usable_runs(self.names or default_names(width, hamiltonian=False)))

        require_distinct((*self._state_names(hamiltonian=False), *self.inputs))
        spellings = [spelling[:width] for spelling in self._spellings()]
        others = {"t": recording.stamps.unit} | {name: unit for name, (_, unit) in recording.inputs.items()}
        self.units = collect_units(recording.table.units, others, units, spellings)
        columns = {column_of(angle, spellings, "angles") for angle in one_or_many(angles) if angle is not None}
        self.angles = tuple(sorted(columns))
        self.periods = tuple(angle_period(self.units.get(spellings[0][j]), spellings[0][j]) for j in self.angles)
        for column, period in zip(self.angles, self.periods, strict=True):
            name = spellings[0][column]
            if name not in self.units:
                require_not_degrees(self.states[:, column], self.run_starts, name)
            self.states[:, column] = unwrap(self.states[:, column], self.elapsed, self.run_starts, period)
        for array in (self.states, self.times, self.elapsed, self.run_starts, *self.inputs.values()):
            array.flags.writeable = False
        return self

    def _load_samples(self, recording: Recording, usable: Mask) -> None:
        stamps, lengths = recording.stamps, np.diff(recording.run_starts)
        if stamps.values.ndim:
            times, elapsed = stamped_times(stamps.values, recording.run_starts, recording.locate)
        else:
            times = elapsed = stepped_times(read_step(stamps, "The step t"), recording.run_starts)
        kept = slice(None) if usable.all() else np.repeat(usable, lengths)
        self.run_starts = offsets(lengths[usable])
        self.states = np.array(recording.table.values.T[kept], dtype=np.float64, order="C")
        self.times, self.elapsed = times[kept], elapsed[kept]
        self.timestep = even_step(self.elapsed, self.run_starts) if stamps.values.ndim else float(self.elapsed[1])
        drives = {name: samples[kept] for name, (samples, _) in recording.inputs.items()}
        self.inputs = without_gaps(drives, self.elapsed, self.run_starts)
