"""Reduce a grid, block by block and wherever it lives, to two small factors for each band of frequencies."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask, is_lazy
from geomsindy.data.grids import GridData
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.fields.boxes import Box, Slices, complete_boxes
from geomsindy.fitting.fields.columns import Columns, columns_of
from geomsindy.fitting.fields.rows import WeakForm
from geomsindy.fitting.fields.spikes import spikes
from geomsindy.regression.factor import merge_factors, reduce_matrix
from geomsindy.threads import serial_blas

# A block holds at most this many points. The matrices of an axis are dense, so its length is limited too.
_BLOCK_POINTS, _LONGEST_AXIS = 1 << 21, 512
_MERGE_FAN_IN = 8
# An axis needs this many points more than twice the order of its derivatives.
_SPARE_POINTS = 4


class Band(NamedTuple):
    """The factors of so many `rows`, and of `noise_rows` samples of their noise."""

    factor: Floats
    noise_factor: Floats
    rows: int
    noise_rows: int


class Example(NamedTuple):
    """One box in full: its `form`, its (width, n) `rows`, and the label of each one's band."""

    form: WeakForm
    rows: Floats
    labels: Indices


class Reduction(NamedTuple):
    """What a fit needs to know of a grid.

    Attributes
    ----------
    bands
        By label.
    points
        How many were used.
    variances
        The sum over those of each field's variance from noise.
    roughness, seams, closed
        For each axis, the most in any box: see `Resolution`, and whether the last sample is a period after the first.
    liveliest
        The sum of the squared rates in the box where it is largest, and the number of that box's block.
    outliers
        How many values were taken for missing.
    """

    bands: dict[int, Band]
    points: int
    variances: Floats
    roughness: Floats
    seams: Floats
    closed: Mask
    liveliest: tuple[float, int]
    outliers: int = 0


class _Block(NamedTuple):
    """Where a block lies: all of it but its values. `steps` are the mean steps of the whole grid."""

    number: int
    coordinates: list[Floats]
    periodic: list[bool]
    steps: list[float]
    white: bool


def reduce_grid(
    family: ModelFamily, data: GridData, white: bool, advance: Callable[[int], object]
) -> tuple[Reduction, Example]:
    """The reduction of all of `data`, and its liveliest box. `advance` is told each number of points that is done."""
    columns = columns_of(family)
    _require_enough_points(columns, data.shape)
    arrays, edges = [(data.fields | data.inputs)[name] for name in columns.fields], _block_edges(data.shape)
    places = [tuple(slice(*ends) for ends in place) for place in product(*map(pairwise, edges))]
    blocks = [_locate(data, number, place, white) for number, place in enumerate(places)]
    total = example = None
    if any(map(is_lazy, arrays)):
        total = _reduce_where_it_lives(family, arrays, edges, blocks)
    else:
        for block, place in zip(blocks, places, strict=True):
            part, own = _reduce_block(columns, block, [array[place] for array in arrays])
            total = _merge([total, part])
            example = own if total and total.liveliest[1] == block.number else example
            advance(math.prod(map(len, block.coordinates)))
    if total is None:
        raise ValueError(
            "So many values are missing that no part of the grid is complete, even with its thin gaps interpolated. "
            "Give a region that is at least a dozen points wide along every axis, or leave out the emptiest field."
        )
    liveliest = total.liveliest[1]
    example = example or _reduce_block(columns, blocks[liveliest], [array[places[liveliest]] for array in arrays])[1]
    assert example is not None
    return total, example


def _fewest_points(columns: Columns) -> list[int]:
    return [2 * order + _SPARE_POINTS for order in columns.orders]


def _require_enough_points(columns: Columns, shape: Sequence[int]) -> None:
    for name, size, order, fewest in zip(columns.axes, shape, columns.orders, _fewest_points(columns), strict=True):
        if size < fewest:
            raise ValueError(
                f"The axis {name!r} has too few points, {size}, for derivatives of order {order}, which need at least "
                f"{fewest}. Give more points along it{', or lower the order of the basis' * (name != 't')}."
            )


def _block_edges(shape: Sequence[int]) -> list[list[int]]:
    """Along each axis, the bounds of blocks that are about equal, and as near to cubes as they can be."""
    sizes = np.array(shape)
    counts = -(-sizes // _LONGEST_AXIS)
    while (lengths := -(-sizes // counts)).prod() > _BLOCK_POINTS:
        counts[lengths.argmax()] += 1
    return [[size * i // count for i in range(count + 1)] for size, count in zip(shape, counts.tolist(), strict=True)]


def _locate(data: GridData, number: int, place: Slices, white: bool) -> _Block:
    axes = {"t": data.times, **data.space}
    coordinates = [own[part] for own, part in zip(axes.values(), place, strict=True)]
    periodic = [
        name in data.periodic and len(own) == len(axes[name]) for name, own in zip(axes, coordinates, strict=True)
    ]
    return _Block(number, coordinates, periodic, [np.ptp(own) / (len(own) - 1) for own in axes.values()], white)


def _reduce_block(columns: Columns, block: _Block, arrays: Sequence[Any]) -> tuple[Reduction | None, Example | None]:
    values = np.stack([np.asarray(array) for array in arrays], dtype=float)
    if (infinite := np.isinf(values)).any():
        field, *point = np.unravel_index(infinite.argmax(), values.shape)
        where = ", ".join(
            f"{name} = {x[i]:g}" for name, x, i in zip(columns.axes, block.coordinates, point, strict=True)
        )
        raise ValueError(f"The field {columns.fields[field]!r} is infinite at {where}. Mark a missing value with NaN.")
    total, example, outliers = None, None, 0
    for layer in values:
        layer.flat[far := spikes(layer)] = np.nan
        outliers += len(far)
    boxes = complete_boxes(Box(values, block.coordinates, block.periodic), _fewest_points(columns))
    for count, box in enumerate(boxes):
        form = WeakForm(columns, box, block.white)
        (rows, noise), labels = form.rows([block.number, count]), form.bands(block.steps)
        columns.require_finite(rows)
        bands = {}
        for label in np.unique(labels).tolist():
            own = np.flatnonzero(labels == label)
            parts = (each[..., own].reshape(columns.width, -1).T for each in (rows, noise))
            factor, noise_factor = (reduce_matrix(part, len(columns.equations)) for part in parts)
            bands[label] = Band(factor, noise_factor, len(own), len(own) * noise.shape[1])
        points, found = box.values[0].size, form.resolution
        axes = found.roughness, found.seams, np.array([axis.period == 1 for axis in found.axes])
        liveliness = (float(np.sum(rows[len(columns.terms) :] ** 2)), block.number)
        total = _merge([total, Reduction(bands, points, points * form.noise**2, *axes, liveliness)])
        example = Example(form, rows, labels) if total and total.liveliest == liveliness else example
    return total._replace(outliers=outliers) if total else None, example


def _merge(reductions: Iterable[Reduction | None]) -> Reduction | None:
    parts = [part for part in reductions if part]
    if len(parts) < 2:
        return parts[0] if parts else None
    bands, points, variances, roughness, seams, closed, liveliest, outliers = zip(*parts, strict=True)
    merged = {}
    for label in {label for own in bands for label in own}:
        factors, noise, counts, noise_counts = zip(*(own[label] for own in bands if label in own), strict=True)
        merged[label] = Band(merge_factors(factors), merge_factors(noise), sum(counts), sum(noise_counts))
    axes = np.max(roughness, axis=0), np.max(seams, axis=0), np.max(closed, axis=0)
    return Reduction(merged, sum(points), np.sum(variances, axis=0), *axes, max(liveliest), sum(outliers))


def _reduce_where_it_lives(
    family: ModelFamily, arrays: Sequence[Any], edges: list[list[int]], blocks: list[_Block]
) -> Reduction | None:
    import dask
    import dask.array as da

    lengths = tuple(tuple(np.diff(own).tolist()) for own in edges)
    chunks = [da.asarray(array).rechunk(lengths).to_delayed().ravel() for array in arrays]
    shared = dask.delayed(family, traverse=False)
    tasks = [
        dask.delayed(_reduce_chunk)(shared, dask.delayed(block, traverse=False), *parts)
        for block, *parts in zip(blocks, *chunks, strict=True)
    ]
    while len(tasks) > 1:
        tasks = [dask.delayed(_merge)(tasks[i : i + _MERGE_FAN_IN]) for i in range(0, len(tasks), _MERGE_FAN_IN)]
    return tasks[0].compute()


def _reduce_chunk(family: ModelFamily, block: _Block, *arrays: Floats) -> Reduction | None:
    with serial_blas():
        return _reduce_block(columns_of(family), block, arrays)[0]
