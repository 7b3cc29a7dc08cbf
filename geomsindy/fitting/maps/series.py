"""A map's samples, made ready to follow: lagged, with angles on their right branch, and with a first model."""

from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.data import TrajectoryData
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.maps.branches import on_branches
from geomsindy.fitting.maps.pairs import Pairs, outlier_limits
from geomsindy.fitting.noise import spread
from geomsindy.fitting.settings import Prior
from geomsindy.fitting.shooting.record import Record

# A chaotic map loses its way over more missing samples in a row than this.
_LONGEST_GAP = 3
# In units of the error that makes an outlier.
_JUMP = 1.5


class Series(NamedTuple):
    """A `record` with steps of 1 and no `outliers`, first estimates of its (N, d) `states`, and some first `models`.

    `misses` is the size of the last one's error in one step, and `sizes` that of each measured variable.
    """

    record: Record
    states: Floats
    models: list[Parameters]
    misses: Floats
    sizes: Floats
    outliers: int


def prepare(family: ModelFamily, data: TrajectoryData, prior: Prior) -> Series:
    """Put the angles on their branches, leave out the outliers, and bridge short gaps with a first model."""
    pairs, angles = Pairs(family, data, prior), list(data.angles)
    values = on_branches(data, pairs.runs, pairs.misfits)
    sizes = spread(values)
    sizes[angles] = np.minimum(sizes[angles], np.array(data.periods) / 4)
    model = pairs.robust_model(values, sizes)
    limits, filled = outlier_limits(pairs.misses(values, model), sizes), values.copy()
    # Across a gap in an angle, its whole turns are not known.
    bridged = ~np.isnan(values[:, angles]).any(axis=1, keepdims=True)
    for gap in range(_LONGEST_GAP + 1):
        # A prediction across a gap is less sure, and so is allowed a larger error.
        wrong = pairs.outliers(filled, model, limits * (1 + gap / 2)) & ~np.isnan(values)
        values[wrong] = filled[wrong] = np.nan
        if not np.isnan(filled).any():
            break
        filled = np.where(np.isnan(filled) & bridged, pairs.predicted(filled, model), filled)
    if outliers := int(np.isnan(values).sum() - np.isnan(data.states).sum()):
        model = pairs.regress(values, pairs.steps(values))
    complete = pairs.complete(filled)
    # A step that is still far off may start from an outlier, or be a jump that the map does not make.
    jumps = (np.abs(filled - pairs.predicted(filled, model)) > _JUMP * limits).any(axis=1)
    labels = np.cumsum(~(complete & np.roll(complete, 1)) | (pairs.places == 0) | jumps) - 1
    pieces = np.ascontiguousarray(np.nan_to_num(pairs.drives)[:, :, None] * [1.0, 0.0, 0.0, 0.0])
    record = Record(values, pairs.places.astype(float), labels, pairs.runs, pieces, family.dimension)
    states = np.ascontiguousarray(np.nan_to_num(pairs.lagged(filled)))
    models = [*pairs.with_fewer_lags(values, model), model]
    return Series(record, states, models, pairs.misses(values, model), sizes, outliers)
