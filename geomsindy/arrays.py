"""Array types, and users' arrays and columns as real NumPy arrays, without copying where that can be avoided."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

# So many windows at a time stay in the cache.
_SORTED_WINDOWS = 2048
_AXIS_ADVICE = "Pass axis=0 if rows are snapshots, or axis=1 if columns are."


def ranges(first: Indices, length: Indices) -> Indices:
    """So many consecutive numbers from each of `first`, end to end."""
    return np.arange(length.sum()) + np.repeat(first - (np.cumsum(length) - length), length)


def running_median(values: Floats, reach: int, at: Indices | None = None) -> Floats:
    """The median of each of `values`, or of those `at` some places, and `reach` neighbours on either side.

    The values are mirrored at their ends.
    """
    # Importing SciPy's filter would add a tenth to the time of a process's first fit.
    windows = sliding_window_view(np.pad(values, reach, "reflect"), 2 * reach + 1)
    medians = np.empty(len(values if at is None else at), values.dtype)
    for start in range(0, len(medians), _SORTED_WINDOWS):
        part = slice(start, start + _SORTED_WINDOWS)
        medians[part] = np.sort(windows[part if at is None else at[part]])[:, reach]
    return medians


def frame_of(content: Any, **options: Any) -> Any:
    """A pandas frame."""
    try:
        import pandas
    except ImportError:
        raise ImportError('to_frame needs pandas. Install it with pip install "geomsindy[frames]".') from None
    return pandas.DataFrame(content, **options)


def is_lazy(array: Any) -> bool:
    """Whether `array` is a Dask array."""
    return type(array) is not np.ndarray and hasattr(type(array), "__dask_graph__") and hasattr(array, "numblocks")


def plain_array(value: Any, label: str) -> NDArray[Any]:
    """`value` as a NumPy array of its own dtype, with NaN where it is masked or null."""
    if is_lazy(value):
        value = value.compute()
    if isinstance(value, np.ma.MaskedArray):
        missing = value.dtype.type("NaT") if value.dtype.kind in "mM" else np.nan
        return np.where(value.mask, missing, value.data) if np.ma.is_masked(value) else value.data
    if isinstance(value, np.memmap):
        return value
    if isinstance(value, list | tuple) and any(map(_may_be_masked, set(map(type, value)))):
        value = [plain_array(item, label) for item in value]
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(
            f"{label} is ragged: its items differ in length. Every state needs the same number of components, "
            "and several runs are a list of 2-D arrays or come with a list of time arrays."
        ) from None
    if array.dtype == object and hasattr(value, "isna"):
        return np.where(np.asarray(value.isna()), np.nan, array)
    return array


def _may_be_masked(kind: type) -> bool:
    return issubclass(kind, np.ma.MaskedArray) or hasattr(kind, "__dask_graph__")


def _unmasked(block: NDArray[Any], dtype_out: Any) -> NDArray[Any]:
    return np.ma.filled(block.astype(dtype_out, copy=False), np.nan)


def real_array(value: Any, label: str) -> Any:
    """`value` as an array of some real dtype. A memory-mapped or Dask array stays what it is."""
    array: Any = value if is_lazy(value) else plain_array(value, label)
    kind = array.dtype.kind
    if kind in "fiub" and is_lazy(array):
        # Only a computed block tells whether it has a mask.
        dtype = array.dtype if kind == "f" else np.dtype(np.float64)
        return array.map_blocks(_unmasked, dtype, meta=np.empty((0,) * array.ndim, dtype))
    if kind in "fiub":
        return array
    if kind == "c":
        raise ValueError(f"{label} is complex, but must be real. Pass the real and imaginary parts as two variables.")
    if kind == "O" and array.ndim == 0 and not hasattr(array.item(), "__float__"):
        raise TypeError(f"{label} must be an array of numbers, not {type(value).__name__}.")
    if kind in "US" or (kind == "O" and any(isinstance(item, str | bytes) for item in array.flat)):
        raise ValueError(
            f"{label} holds text, {first_text(array)}, but must hold numbers. Convert it to numbers, or leave it out."
        )
    dtype = getattr(value, "dtype", array.dtype)  # pandas knows that its objects are periods or intervals
    refusal = ValueError(f"{label} has dtype {dtype}, but must hold real numbers. Convert it, or leave it out.")
    if kind != "O":
        raise refusal
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        raise refusal from None


def first_text(array: NDArray[Any]) -> str:
    """The first entry of `array` that reads as no number, or else its first text, and where it is."""
    texts = [(index, item) for index, item in enumerate(array.ravel().tolist()) if isinstance(item, str | bytes)]
    for index, item in texts:
        try:
            float(item)
        except ValueError:
            return f"such as {item!r} in row {np.unravel_index(index, array.shape or (1,))[0]}"
    return f"such as {texts[0][1]!r}" if texts else "and is empty"


def float_array(value: Any, label: str) -> Floats:
    """`value` in float64, with NaN where it is masked."""
    if hasattr(type(value), "m_as"):
        raise TypeError(f"{label} is a Pint quantity. Pass plain numbers, in the units of the model's equations.")
    return np.asarray(real_array(value, label), dtype=np.float64)


def finite_array(value: Any, label: str) -> Floats:
    """`value` in float64, refused if it holds NaN or inf."""
    array = float_array(value, label)
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        where = f" at index {index}" if array.ndim else ""
        raise ValueError(f"{label} must be finite, but has {np.atleast_1d(array)[tuple(index)]}{where}.")
    return array


def lists_states(value: Any) -> bool:
    """Whether `value` has a row for each state by its nature, as a list of states and a frame do."""
    return isinstance(value, list | tuple | Mapping) or hasattr(value, "columns")


def snapshot_axis(
    shape: tuple[int, ...], label: str, axis: int | None, fitting: Sequence[int] = (0, 1), usual: int | None = None
) -> int | None:
    """The axis along which the snapshots of a 2-D array run, or None if it fits neither way.

    That is the user's `axis`; or else the only one of the axes that is `fitting` for a known number of variables or of
    snapshots; or else the `usual` one. Without that, the array is refused as ambiguous.
    """
    require_axis(axis)
    if axis is not None:
        return axis if axis in fitting else None
    if len(fitting) < 2 or shape == (1, 1):
        return fitting[0] if fitting else None
    if usual is None:
        form = "it is square" if shape[0] == shape[1] else "more rows than columns"
        raise ValueError(f"{label} has shape {shape}: {form}. {_AXIS_ADVICE}")
    return usual


def require_axis(axis: Any) -> None:
    """Raise unless `axis` is None, 0 or 1."""
    if axis not in (None, 0, 1):
        raise ValueError(f"axis is {axis!r}. {_AXIS_ADVICE}")
