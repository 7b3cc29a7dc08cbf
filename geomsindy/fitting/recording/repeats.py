"""Find readings that were never measured: sentinels, and repeats of an earlier reading. No model is needed."""

from copy import copy
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.data import TrajectoryData
from geomsindy.fitting.doubts import Doubts

# Fewer equal readings than this may be chance, and do no more harm than single outliers.
_FEWEST = 5
# A step this many times the larger ones around it is a jump, and no motion.
_JUMP, _LARGER, _AROUND = 4.0, 0.8, 12
# A state that comes to rest leaves it gently. A stale reading ends with a step of at least this share of the usual one.
_ABRUPT = 0.5
# A state that settles gets there by steps under this share of the usual one.
_SETTLING = 0.01
# A resolution makes steps of one level about as common as repeats, if not more.
_BEYOND_ROUNDING = 3.0
_EVEN_GRID = 0.01


class _Levels(NamedTuple):
    """One column as its levels: the `rows` of its readings, and for each level of equal ones its `first` and `length`.

    `steps` has the size of the step into each level and, last, out of the last one. It is NaN at the ends of a run.
    """

    rows: Indices
    first: Indices
    length: Indices
    values: Floats
    steps: Floats

    @classmethod
    def of(cls, column: Floats, runs: Indices) -> "_Levels":
        rows = np.flatnonzero(~np.isnan(column))
        steps = np.append(np.nan, np.where(np.diff(runs[rows]) == 0, np.abs(np.diff(column[rows])), np.nan))
        first = np.flatnonzero(steps[: len(rows)] != 0)
        return cls(rows, first, np.diff(first, append=len(rows)), column[rows[first]], np.append(steps[first], np.nan))

    def readings(self, levels: Mask) -> Indices:
        """The rows of some levels."""
        return self.rows[np.repeat(levels, self.length)]


def measured_only(
    data: TrajectoryData, names: tuple[str, ...], inputs: tuple[str, ...], doubts: Doubts
) -> TrajectoryData:
    """`data` with NaN for such readings of its columns `names`, and for all at a sentinel of one of the `inputs`."""
    runs = np.repeat(np.arange(len(data.run_starts) - 1), np.diff(data.run_starts))
    sound = copy(data)
    sound.states, sound.inputs = data.states.copy(), dict(data.inputs)
    for column, name in zip(sound.states.T, names, strict=True):
        if len(rows := _sentinels(column, runs)):
            doubts.add(_block_message(name, column[rows[0]], rows, "Those readings were left out"))
            column[rows] = np.nan
        if len(rows := stale_readings(column, runs)):
            doubts.add(
                f"{name} repeats its last reading exactly in {len(rows):,} samples, as a column does that was filled "
                "forward or was stuck. The repeats were left out. Mark them NaN, and pass only what was measured."
            )
            column[rows] = np.nan
    for name in set(inputs) & set(data.inputs):
        drive = data.inputs[name]
        if len(rows := _outlying_levels(drive, runs)):
            doubts.add(_block_message(f"The input {name}", drive[rows[0]], rows, "Those samples were left out"))
            known = np.delete(np.arange(len(drive)), rows)
            sound.inputs[name] = np.interp(np.arange(len(drive)), known, drive[known])
            sound.states[rows] = np.nan
    return sound


def stale_readings(column: Floats, runs: Indices) -> Indices:
    """The rows that repeat the reading before them, if neither a resolution nor a state at rest explains that."""
    if np.count_nonzero(column[1:] == column[:-1]) < _FEWEST:
        return np.empty(0, dtype=np.intp)
    levels = _Levels.of(column, runs)
    distinct, ranks = np.unique(levels.values, return_inverse=True)
    # A state may rest at zero, at a stop or where it settles, and a sensor may saturate.
    usual, inside = (
        np.nanmedian(np.append(levels.steps, np.inf)),
        (ranks > 0) & (ranks < len(distinct) - 1) & (levels.values != 0),
    )
    held = (levels.length > 1) & inside & (levels.steps[:-1] > _SETTLING * usual) & ~np.isnan(levels.steps[1:])
    if (repeats := (levels.length[held] - 1).sum()) < _FEWEST:
        return np.empty(0, dtype=np.intp)
    gaps, lower = np.diff(distinct), np.minimum(ranks[1:], ranks[:-1]).clip(max=len(distinct) - 2)
    beside = np.abs(np.diff(gaps, prepend=np.inf, append=np.inf))
    on_grid = np.minimum(beside[1:], beside[:-1]) < _EVEN_GRID * gaps
    single = (np.abs(np.diff(ranks)) == 1) & on_grid[lower]
    abrupt = np.median(levels.steps[1:][held]) > _ABRUPT * usual
    if not abrupt or single.mean() > 0.5 or repeats < _BEYOND_ROUNDING * single.sum():
        return np.empty(0, dtype=np.intp)
    return np.setdiff1d(levels.readings(levels.length > 1), levels.rows[levels.first])


def _sentinels(column: Floats, runs: Indices) -> Indices:
    """The rows of levels that are far outside all others, or that last and are entered by a jump."""
    outlying = _outlying_levels(column, runs)
    if np.count_nonzero(column[1:] == column[:-1]) < _FEWEST - 1:
        return outlying
    levels = _Levels.of(column, runs)
    lasting = np.flatnonzero(levels.length >= _FEWEST)
    if len(levels.first) < 2 * _AROUND or not len(lasting):
        return outlying
    steps = np.pad(np.nan_to_num(levels.steps), _AROUND, mode="reflect")
    around = np.sort(steps[lasting[:, None] + np.arange(2 * _AROUND + 2)])[:, int(_LARGER * 2 * _AROUND)]
    entry = np.where(np.isnan(levels.steps[lasting]), levels.steps[lasting + 1], levels.steps[lasting])
    jumped = np.zeros(len(levels.first), dtype=bool)
    jumped[lasting] = (entry > _JUMP * around) & (around > 0)
    return np.union1d(outlying, levels.readings(jumped))


def _outlying_levels(column: Floats, runs: Indices) -> Indices:
    """The rows at an extreme that recurs, and lies further from the other values than those span."""
    found = np.zeros(len(column), dtype=bool)
    for extreme in (np.nanmin(column), np.nanmax(column)):
        if np.count_nonzero(at := column == extreme) >= _FEWEST:
            others = np.unique(column[~at & ~np.isnan(column)])
            jumps = (at[1:] != at[:-1]) & (runs[1:] == runs[:-1])
            if len(others) > 2 * _AROUND and jumps.any():
                found |= at & (np.abs(others - extreme).min() > _JUMP * np.subtract(*np.quantile(others, [0.99, 0.01])))
    return np.flatnonzero(found)


def _block_message(name: str, value: float, rows: Indices, action: str) -> str:
    return (
        f"{name} jumps to exactly {value:g} and repeats it, in {len(rows):,} samples from sample {rows[0]:,} on, as a "
        f"sentinel for missing values does. {action}. Mark missing values NaN."
    )
