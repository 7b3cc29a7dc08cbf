"""Array types, and users' arrays and columns as real NumPy arrays, without copying where that can be avoided."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def is_lazy(array: Any) -> bool:
    """Whether `array` is a Dask array."""
    return hasattr(type(array), "__dask_graph__") and hasattr(array, "chunks")


def plain_array(value: Any, label: str) -> NDArray[Any]:
    """`value` as a NumPy array of its own dtype, with NaN where it is masked or null."""
    if isinstance(value, np.ma.MaskedArray):
        return np.where(value.mask, np.nan, value.data) if np.ma.is_masked(value) else value.data
    if isinstance(value, np.memmap):
        return value
    if isinstance(value, list | tuple) and any(isinstance(item, np.ma.MaskedArray) for item in value):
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


def real_array(value: Any, label: str) -> Any:
    """`value` as an array of some real dtype. A memory-mapped or Dask array stays what it is."""
    array = value if is_lazy(value) else plain_array(value, label)
    kind = array.dtype.kind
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
    refusal = ValueError(f"{label} has dtype {array.dtype}, but must hold real numbers. Convert it, or leave it out.")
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
