"""The fields at the first time of a grid, with their noise smoothed away."""

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.data import GridData
from geomsindy.fitting.fields.axes import Axis, along_axes, projection
from geomsindy.fitting.fields.boxes import Box, complete_boxes
from geomsindy.fitting.fields.resolution import resolve

_FIRST_TIMES = 32


def smoothed_start(data: GridData) -> dict[str, Floats]:
    """Each field, and its rate as ``<name>_dot``."""
    values = np.stack([np.asarray(field[:_FIRST_TIMES]) for field in data.fields.values()], dtype=float)
    coordinates = [data.times[:_FIRST_TIMES], *data.space.values()]
    block = Box(values, coordinates, [False, *(name in data.periodic for name in data.space)])
    boxes = complete_boxes(block, values.shape[1:])
    if not boxes:
        raise ValueError("The first snapshots have gaps too wide to interpolate, so no run can start. Pass run=.")
    found = resolve(boxes[0].values, list(map(Axis.of, coordinates)), block.periodic)
    (time, size), *space = zip(found.axes, found.sizes, strict=True)
    basis, combine = projection(time, size)
    first = np.vstack([time.functions(size, np.zeros(1), k) / np.ptp(coordinates[0]) ** k for k in (0, 1)])
    start = along_axes(boxes[0].values, [first @ combine @ basis.T, *(projection(*axis)[0].T for axis in space)])
    start = along_axes(start, [projection(*axis)[0] for axis in space])
    return {
        name + end: own[k] for name, own in zip(data.fields, start, strict=True) for k, end in enumerate(("", "_dot"))
    }
