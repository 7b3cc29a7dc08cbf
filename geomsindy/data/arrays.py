"""Units, vectors and missing values in measured arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomsindy.arrays import is_lazy

# The finite check looks at this many values at a time, so its scratch space stays in cache.
_CHECK_BLOCK = 1 << 17


def split_unit(value: Any) -> tuple[Any, Any]:
    """The numbers and the unit of a Pint quantity, or of a list of them in the unit of the first."""
    if hasattr(type(value), "m_as"):
        return value.magnitude, value.units
    if isinstance(value, list | tuple) and value and hasattr(type(value[0]), "m_as"):
        return [(0 * value[0].units + item).magnitude for item in value], split_unit(value[0])[1]
    return value, None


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
