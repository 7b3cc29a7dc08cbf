"""Fields sampled on a grid in time and space."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from geomsindy.arrays import Floats, real_array
from geomsindy.checks import one_or_many
from geomsindy.data.arrays import split_unit
from geomsindy.data.names import checked_name, require_distinct
from geomsindy.data.problem import IdentificationProblem
from geomsindy.data.stamps import read_stamps, read_step, stamped_times
from geomsindy.data.units import collect_units

_MOST_AXES = 3
_Names = str | Sequence[str]


class GridData(IdentificationProblem):
    """Fields on a grid, for finding a partial differential equation with ``SINDy(DerivativeBasis())``.

    The arrays are not copied. One that is memory-mapped or backed by Dask is read a block at a time.

    Parameters
    ----------
    fields
        An array of shape (time, *space) for each field, by name. NaN or a mask marks a missing value.
    t
        Increasing times, even or not, or one step.
    space
        For each of one to three axes, in the arrays' order, its increasing coordinates, even or not, or one step.
    periodic
        The names of the axes along which the fields repeat.
    inputs
        Measured fields that need no equation, by name. A steady one may have the shape of space alone.
    second_order
        Find equations for the second derivative in time. The state gains ``<name>_dot`` for each field.

    Attributes
    ----------
    fields, inputs
        The arrays by name, each of the grid's `shape`.
    times, space
        The times, and the coordinates by the name of their axis.
    """

    names: tuple[str, ...]
    inputs: dict[str, Any]

    def __init__(
        self,
        fields: Mapping[str, Any],
        t: Any,
        *,
        space: Mapping[str, Any],
        periodic: _Names = (),
        inputs: Mapping[str, Any] | None = None,
        second_order: bool = False,
    ) -> None:
        given, axes = _named(fields, "fields", '{"u": array}'), _named(space, "space", '{"x": x}')
        drives = _named(inputs, "inputs", '{"v": array}') if inputs is not None else {}
        if not given or not 1 <= len(axes) <= _MOST_AXES:
            raise ValueError(
                f"GridData has {len(given)} fields and {len(axes)} axes of space, but needs a field and one to "
                f'{_MOST_AXES} axes, as in GridData({{"u": u}}, t, space={{"x": x}}). Or use TrajectoryData.'
            )
        self.names, self.second_order, self.periodic = tuple(given), bool(second_order), _listed(periodic, "periodic")
        require_distinct((*self._state_names(False), *drives, *axes, "t"))
        if stray := [name for name in self.periodic if name not in axes]:
            raise ValueError(f"periodic names {stray[0]!r}, but the axes of space are {list(axes)}. Use one of them.")
        quantities = {name: split_unit(value) for name, value in (given | drives).items()}
        arrays = {name: real_array(value, f"The field {name!r}") for name, (value, _) in quantities.items()}
        stamps = {name: read_stamps(value, f"The axis {name!r}") for name, value in {"t": t, **axes}.items()}
        sizes = {name: axis.values.size if axis.values.ndim else None for name, axis in stamps.items()}
        self.shape: tuple[int, ...] = arrays[self.names[0]].shape
        for name, array in arrays.items():
            if name in drives and array.shape == self.shape[1:]:
                arrays[name] = array = np.broadcast_to(array, self.shape)
            _require_shape(name, array.shape, sizes)
            sizes = dict(zip(sizes, array.shape, strict=True))
        self.fields, self.inputs = ({name: arrays[name] for name in own} for own in (given, drives))
        self.space = {name: _coordinates(name, stamps[name], n) for name, n in zip(stamps, self.shape, strict=True)}
        self.times = self.space.pop("t")
        others = {name: axis.unit for name, axis in stamps.items()} | {name: quantities[name][1] for name in drives}
        self.units = collect_units([quantities[name][1] for name in given], others, None, [self.names])

    @classmethod
    def from_xarray(
        cls,
        dataset: Any,
        time: str = "t",
        *,
        fields: _Names | None = None,
        periodic: _Names = (),
        inputs: _Names = (),
        second_order: bool = False,
    ) -> Self:
        """Data from an xarray ``Dataset`` or ``DataArray``. Its dimensions and coordinates may be in any order.

        Parameters
        ----------
        time
            The dimension that is time. The fields' other dimensions are space.
        fields, inputs
            The names of variables. By default the fields are all that vary in time and are no inputs.
        periodic, second_order
            As in `GridData`.
        """
        if hasattr(dataset, "to_dataset"):
            dataset = dataset.to_dataset(name=dataset.name or "u")
        if not hasattr(dataset, "data_vars"):
            raise TypeError(
                f"from_xarray takes a Dataset or a DataArray, not {type(dataset).__name__}. Use GridData()."
            )
        if time not in dataset.dims:
            raise ValueError(f"time is {time!r}, but the dimensions are {list(dataset.dims)}. Pass time= one of them.")
        drives = _listed(inputs, "inputs")
        varying = [name for name, array in dataset.data_vars.items() if time in array.dims and name not in drives]
        names = varying if fields is None else _listed(fields, "fields")
        if not names or not {*names, *drives} <= set(dataset.variables):
            raise ValueError(
                f"The fields are {list(names)} and the inputs {list(drives)}, but the dataset holds "
                f"{list(dataset.data_vars)}. Name at least one field, and only those variables."
            )
        dims = [time, *(dim for dim in dataset[names[0]].dims if dim != time)]
        for name in (*names, *drives):
            if not (own := set(dataset[name].dims)) <= set(dims) or (name in names and own != set(dims)):
                raise ValueError(
                    f"{name!r} has the dimensions {list(dataset[name].dims)}, but {names[0]!r} has {dims}. "
                    "Choose variables on one grid with fields=, or interpolate them to one."
                )
        if bare := [dim for dim in dims if dim not in dataset.coords]:
            raise ValueError(f"The dimension {bare[0]!r} has no coordinates. Give it some with assign_coords.")
        dataset = dataset.sortby([dim for dim in dims if not dataset.indexes[dim].is_monotonic_increasing] or [])
        sizes = {dim: dataset.sizes[dim] for dim in dims}
        arrays = [{name: dataset[name].variable.set_dims(sizes).data for name in own} for own in (names, drives)]
        space = {dim: dataset[dim].values for dim in dims[1:]}
        times = dataset[time].values
        return cls(arrays[0], times, space=space, periodic=periodic, inputs=arrays[1], second_order=second_order)

    @property
    def nsamples(self) -> int:
        """The number of points in the grid."""
        return math.prod(self.shape)

    @property
    def dimension(self) -> int:
        """The number of fields, with their rates if `second_order`."""
        return len(self._state_names(False))

    def __repr__(self) -> str:
        axes = (f"{name}{' (periodic)' * (name in self.periodic)}" for name in ("t", *self.space))
        return f"GridData({' × '.join(map(str, self.shape))} points in {', '.join(axes)}; {self._describe_variables()})"

    def _state_names(self, hamiltonian: bool) -> tuple[str, ...]:
        return (*self.names, *(f"{name}_dot" for name in self.names if self.second_order))


def _named(items: Any, label: str, example: str) -> dict[str, Any]:
    if not isinstance(items, Mapping):
        raise TypeError(f"{label} must be a dict by name, such as {example}, not {type(items).__name__}.")
    return {checked_name(name): value for name, value in items.items()}


def _listed(names: Any, label: str) -> tuple[str, ...]:
    if isinstance(names, bool):
        raise TypeError(f'{label} must be a list of names, such as ["x"], not {names}.')
    return tuple(map(checked_name, one_or_many(names)))


def _require_shape(name: str, shape: tuple[int, ...], sizes: Mapping[str, int | None]) -> None:
    """`sizes` has the length of each axis, or None for one that was given as a step."""
    wanted = tuple(sizes.values())
    if len(shape) == len(wanted) and all(size in (None, own) for size, own in zip(wanted, shape, strict=True)):
        return
    remedy = "Give one coordinate for each point along each axis, and an entry in space for each axis after time"
    if len(shape) == len(wanted) and all(wanted.count(size) <= shape.count(size) for size in wanted if size):
        remedy = "Its axes are out of order. Transpose it so that time is first, and space follows in that order"
    needed = ", ".join(f"{axis}: {'any' if size is None else size}" for axis, size in sizes.items())
    raise ValueError(f"The field {name!r} has shape {shape}, which does not match the axes ({needed}). {remedy}.")


def _coordinates(name: str, stamps: Any, count: int) -> Floats:
    """The checked coordinates of one axis, free of the rounding of their storage if they lie on an even grid."""
    if count < 2:
        raise ValueError(f"The axis {name!r} has too few points: {count}. Give more, or leave the axis out.")
    if not stamps.values.ndim:
        return read_step(stamps, f"The step of {name!r}") * np.arange(count, dtype=float)
    values = stamps.values.ravel()
    if max(stamps.values.shape) != count:
        raise ValueError(f"The axis {name!r} has shape {stamps.values.shape}. Give its 1-D coordinates, not a mesh.")
    if not (rises := np.isfinite(values[1:]) & np.isfinite(values[:-1]) & (values[1:] > values[:-1])).all():
        at = int(rises.argmin()) + 1
        raise ValueError(
            f"The axis {name!r} is out of order at point {at}, where {values[at]} follows {values[at - 1]}. "
            "Coordinates must be finite and strictly increasing. Sort or flip them, and the fields with them."
        )
    given, elapsed = stamped_times(values, np.array([0, count]), str)
    return given[0] + elapsed
