"""States with their time derivatives."""

from collections.abc import Sequence
from typing import Any

from geomsindy.checks import either_spelling
from geomsindy.data.arrays import require_complete
from geomsindy.data.inputs import named_inputs, read_input
from geomsindy.data.names import checked_names, require_distinct
from geomsindy.data.problem import IdentificationProblem
from geomsindy.data.solutions import is_solution, solution_derivatives
from geomsindy.data.tables import read_paired
from geomsindy.data.units import collect_units, matching_rates


class TrainingData(IdentificationProblem):
    """States and their time derivatives, for fitting a vector field.

    The arrays are neither copied nor converted, so they may be memory-mapped or Dask arrays of any real dtype.
    Do not change them while the data is in use.

    Parameters
    ----------
    x
        The states: a (d, n) array, a list of n states, a frame with a row for each, or a 1-D array of one variable.
        A `Solution` alone gives its states and its model's vector field there.
    xdot
        The derivatives, laid out like `x`. Also spelled ``ẋ``. If both are Pint quantities, it is converted to the
        units of `x` over its own unit of time.
    axis
        0 if the rows of an array are snapshots, 1 if its columns are. Needed when it has more rows than columns.
    names
        The names of the variables. By default, a frame's columns, or else the method picks them.
    inputs
        The (n,) samples of each measured drive, by name. Pass the times as ``"t"`` for terms in explicit time.

    Attributes
    ----------
    x, xdot
        (d, n) views of the data.
    """

    def __init__(
        self,
        x: Any,
        xdot: Any = None,
        *,
        axis: int | None = None,
        names: Sequence[str] | None = None,
        inputs: Any = None,
        ẋ: Any = None,
    ) -> None:
        xdot = either_spelling(xdot=xdot, ẋ=ẋ)
        drives = named_inputs(inputs)
        if xdot is not None:
            states, rates = read_paired(x, xdot, ("x", "xdot"), axis)
        elif is_solution(x):
            states, rates, own_drives = solution_derivatives(x)
            drives = own_drives | drives
        else:
            raise TypeError(
                "TrainingData needs the derivatives xdot beside x, or a Solution alone. "
                "For states without derivatives, use TrajectoryData.from_series(x, t)."
            )
        self.x = require_complete(states.values, "x")
        self.names = checked_names(states.names if names is None else names, self.dimension)
        self.xdot = require_complete(matching_rates(states, rates, self._state_names(False)), "xdot")
        read = {name: read_input(samples, name, self.nsamples) for name, samples in drives.items()}
        self.inputs = {name: require_complete(samples, f"Input {name!r}") for name, (samples, _) in read.items()}
        others = {name: unit for name, (_, unit) in read.items()}
        self.units = collect_units(states.units, others, None, self._spellings())
        require_distinct((*(self.names or ()), *self.inputs))

    @property
    def nsamples(self) -> int:
        """The number of snapshots."""
        return int(self.x.shape[1])

    @property
    def dimension(self) -> int:
        """The number of components of a state."""
        return int(self.x.shape[0])

    def __repr__(self) -> str:
        return f"TrainingData({self.nsamples} samples, {self._describe_variables()})"
