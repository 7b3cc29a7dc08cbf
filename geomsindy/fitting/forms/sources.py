"""Either kind of data as the rows of an open search."""

from collections.abc import Mapping

import numpy as np

from geomsindy.data import TrainingData, TrajectoryData
from geomsindy.fitting.constants import Constants, Unknown
from geomsindy.fitting.equation_error.reduction import Snapshots
from geomsindy.fitting.equation_error.sample import examined
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.forms.first_values import first_values
from geomsindy.fitting.forms.open_sum import Source
from geomsindy.fitting.forms.rates import SEARCHED, RateRows, first_rate_values
from geomsindy.fitting.forms.series import series_of
from geomsindy.fitting.forms.weak_rows import WeakForm
from geomsindy.fitting.shooting.record import Record
from geomsindy.fitting.shooting.smoothing import smooth


def source_of(family: ModelFamily, data: TrainingData | TrajectoryData, unknowns: Mapping[str, Unknown]) -> Source:
    """The rows of `data`, in the states and all drives. The user's own `unknowns` are held at their first values."""
    variables = family.structure.variables
    if family.delayed:
        raise ValueError(
            "OpenBasis cannot be joined to a delayed input. Shift the input's samples by the delay instead."
        )
    constants = Constants(
        family.constant_names,
        {name: Unknown(own.guess, low=own.low, high=own.high) for name, own in unknowns.items()},
        {},
    )
    if isinstance(data, TrainingData):
        values = constants.guess
        if constants.size:
            own = Snapshots(data.x, data.xdot, [data.inputs[name] for name in family.drive_names])
            values = first_rate_values(family, own, constants)[1].constants
        sample = examined(Snapshots(data.x, data.xdot, [data.inputs[name] for name in variables.drives]), SEARCHED)
        return RateRows(sample._replace(drives=[*sample.drives, *(np.full(sample.size, value) for value in values)]))
    record = Record.of(data, variables.drives, family.dimension)
    if not len(record.stretches.first):
        raise ValueError("No run is long enough to say anything about the motion. Give longer runs.")
    guess, values = smooth(record, variables), constants.guess
    if constants.size:
        values = first_values(family, Record.of(data, family.drive_names, family.dimension), guess, constants).constants
    return WeakForm(series_of(record, guess, variables), list(values))
