"""Users' arrays, columns and quantities as real NumPy arrays, without copying where that can be avoided."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The finite check looks at this many values at a time, so its scratch space stays in cache.
_CHECK_BLOCK = 1 << 17


def is_lazy(array: Any) -> bool:
    """Whether `array` is a Dask array."""
    return hasattr(type(array), "__dask_graph__") and hasattr(array, "chunks")


def split_unit(value: Any) -> tuple[Any, str | None]:
    """The numbers and the unit of a Pint quantity, or of a list of them in the unit of the first."""
    if hasattr(type(value), "m_as"):
        return value.magnitude, format(value.units, "D")
    if isinstance(value, list | tuple) and value and hasattr(type(value[0]), "m_as"):
        return [(0 * value[0].units + item).magnitude for item in value], split_unit(value[0])[1]
    return value, None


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
    if kind == "O" and array.ndim == 0:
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


def is_vector(array: Any) -> bool:
    """Whether `array` is a 2-D array of one row or one column, which is how MATLAB files hold vectors."""
    shape = getattr(array, "shape", ())
    return len(shape) == 2 and 1 in shape


def require_complete(values: Any, label: str) -> Any:
    """Return the (n,) or (d, n) `values`, or raise at the first NaN or inf. A Dask array raises when it is computed."""
    if values.dtype.kind != "f":
        return values
    if is_lazy(values):
        return values.map_blocks(_checked_block, label, meta=np.empty((0,) * values.ndim, values.dtype))
    _check_finite(values, label, 0)
    return values


def _checked_block(block: NDArray[Any], label: str, block_info: Any = None) -> NDArray[Any]:
    _check_finite(block, label, block_info[0]["array-location"][-1][0])
    return block


def _check_finite(values: NDArray[Any], label: str, first_sample: int) -> None:
    width = max(1, _CHECK_BLOCK // max(1, len(values))) if values.ndim == 2 else _CHECK_BLOCK
    for start in range(0, values.shape[-1], width):
        block = values[..., start : start + width]
        if not np.isfinite(block).all():
            by_sample = np.atleast_2d(block).T
            sample, variable = np.argwhere(~np.isfinite(by_sample))[0]
            raise ValueError(
                f"{label} is not finite: it has {by_sample[sample, variable]} at sample {first_sample + start + sample}"
                ". Remove that sample, or use TrajectoryData.from_series, where NaN marks a missing measurement."
            )
