"""Time stamps and steps as users have them: numbers, quantities, datetimes and timedeltas."""

import datetime
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomsindy.arrays import Floats, Indices, first_text, plain_array, real_array
from geomsindy.data.arrays import split_unit
from geomsindy.data.even_times import regular_elapsed

_SECOND = np.timedelta64(1, "s")
_NANOSECOND_RANGE = 2**63
_CLOCK_TYPES = (datetime.date, datetime.time, datetime.timedelta)
# Clocks round to a microsecond, or came through float64 seconds, which is a little finer.
_CLOCK_ROUNDING = 1e-6
# On a faster clock, only this share of a step is put down to rounding.
_CLOCK_ROUNDING_SHARE = 1e-3


class Stamps(NamedTuple):
    """An array of times or, if it is 0-D, one step."""

    values: NDArray[Any]  # of a real, datetime64 or timedelta64 dtype
    unit: Any  # of Pint, "s" for a clock, or None


def read_stamps(value: Any, label: str) -> Stamps:
    """Read times or a step, keeping the dtype, which tells how they were rounded."""
    if value is None:
        raise TypeError(f"{label} is None. Give an array of times, or one step.")
    value, unit = split_unit(value)
    if getattr(getattr(value, "dtype", None), "tz", None) is not None:  # pandas would give one object per stamp
        value = value.to_numpy(dtype=f"datetime64[{value.dtype.unit}]")
    if str(getattr(value, "dtype", "")).startswith("period"):
        value = getattr(value, "array", value).to_timestamp()
    array = plain_array(value, label)
    if array.dtype == object and array.size and _is_clock_time(array.flat[0]):
        array = np.array([_numpy_time(item, label) for item in array.flat]).reshape(array.shape)
    if array.dtype.kind in "mM":
        calendar = array.dtype.kind == "M" and np.datetime_data(array.dtype)[0] in "YM"
        return Stamps(array.astype("datetime64[D]") if calendar else array, "s")
    if array.dtype.kind in "US" or (array.size and isinstance(array.flat[0], str)):
        raise ValueError(
            f"{label} holds text, {first_text(array)}, but must hold times. Convert it to numbers or datetimes first."
        )
    return Stamps(real_array(array, label), unit)


def read_step(stamps: Stamps, label: str) -> float:
    """The one step that `stamps` holds, which must be positive."""
    values = stamps.values
    if values.ndim or values.dtype.kind in "Mb":
        raise TypeError(f"{label} must be one time step, not {values!r}. For an array of times, use from_series.")
    step = float(values / _SECOND if values.dtype.kind == "m" else values)
    if not 0 < step < np.inf:
        raise ValueError(f"{label} is {step}, but a time step must be positive and finite.")
    return step


def stepped_times(step: float, run_starts: Indices) -> Floats:
    """Times from 0 in each run, `step` apart."""
    return step * (np.arange(run_starts[-1]) - np.repeat(run_starts[:-1], np.diff(run_starts)))


def stamped_times(stamps: NDArray[Any], run_starts: Indices, locate: Callable[[int], str]) -> tuple[Floats, Floats]:
    """Check the stamps of all runs, and return their times and the time elapsed in each run, both (N,).

    `locate` says where a sample is in the user's data.
    """
    _require_increasing(stamps, run_starts, locate)
    kind = stamps.dtype.kind
    elapsed = _since(np.repeat(stamps[run_starts[:-1]], np.diff(run_starts)), stamps)
    if kind in "mM":
        times = _since(stamps.min(keepdims=True), stamps) if kind == "M" else stamps / _SECOND
        gaps = np.diff(elapsed)
        rounding = min(_CLOCK_ROUNDING, _CLOCK_ROUNDING_SHARE * gaps.min(where=gaps > 0, initial=np.inf))
    else:
        times = stamps.astype(np.float64)
        rounding = float(np.spacing(np.abs(stamps).max())) if kind == "f" else 0.0
    return times, regular_elapsed(elapsed, run_starts, rounding)


def joined_stamps(runs: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The stamps of `runs` end to end, in the finest of their units that can hold them all."""
    if runs[0].dtype.kind == "M" and len({run.dtype for run in runs}) > 1:
        coarse = np.concatenate([run.astype("datetime64[us]") for run in runs])
        if (abs(coarse.view(np.int64)) > _NANOSECOND_RANGE // 1000).any():
            return coarse
    return np.concatenate(runs)


def _since(earlier: NDArray[Any], stamps: NDArray[Any]) -> Floats:
    """``stamps - earlier``, in seconds for a clock."""
    if stamps.dtype.kind in "fb":
        return np.subtract(stamps, earlier, dtype=np.promote_types(stamps.dtype, np.float64)).astype(np.float64)
    # Floats cannot hold nanoseconds since 1970, and signed integers cannot hold a difference of over 292 years.
    ticks = (stamps.astype(np.uint64) - earlier.astype(np.uint64)).astype(np.float64)
    if stamps.dtype.kind in "iu":
        return ticks
    tick = np.ones((), (stamps[:0] - stamps[:0]).dtype)
    return ticks / (_SECOND / tick) if tick < _SECOND else ticks * (tick / _SECOND)


def _require_increasing(stamps: NDArray[Any], run_starts: Indices, locate: Callable[[int], str]) -> None:
    finite = np.isfinite(stamps)
    if not finite.all():
        sample = int(finite.argmin())
        raise ValueError(
            f"The time at {locate(sample)} is {stamps[sample]}, but times must be finite. Drop that sample."
        )
    wrong = stamps[1:] <= stamps[:-1]
    wrong[run_starts[1:-1] - 1] = False
    if wrong.any():
        sample = int(wrong.argmax()) + 1
        now, before = stamps[sample], stamps[sample - 1]
        if now == before:
            fault = f"The time {now} is repeated at {locate(sample)}"
            remedy = "Drop or average the repeated samples"
        else:
            fault = f"Times are out of order at {locate(sample)}, where {now} follows {before}"
            remedy = "Sort the samples by time"
        raise ValueError(f"{fault}. Times must be strictly increasing. {remedy}, or give separate runs as such.")


def _is_clock_time(item: Any) -> bool:
    return isinstance(item, _CLOCK_TYPES) or hasattr(item, "start_time")


def _numpy_time(item: Any, label: str) -> Any:
    item = getattr(item, "start_time", item)  # a pandas Period
    if hasattr(item, "to_numpy"):  # pandas' scalars, which may hold nanoseconds
        return item.to_numpy()
    if isinstance(item, datetime.time):
        item = datetime.datetime.combine(datetime.date(1970, 1, 1), item)
    if isinstance(item, datetime.timedelta):
        return np.timedelta64(item)
    if isinstance(item, datetime.datetime) and item.tzinfo is not None:
        return np.datetime64(item.astimezone(datetime.UTC).replace(tzinfo=None))
    if isinstance(item, datetime.date):
        return np.datetime64(item)
    raise ValueError(f"{label} has {item!r} among its times. Drop that sample.")
