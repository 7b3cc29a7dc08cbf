"""What a delayed input did before it was recorded."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.record import Record

# The first fit's delay is biased by the readings that are in question.
_MARGIN = 1.2


def after_unknown_inputs(estimate: Estimate, search: Callable[[Record], Estimate | None]) -> Estimate:
    """`estimate`, or if it leaves more than noise, the fit without the readings that unrecorded inputs drove.

    At first an input is taken to have had its first value before then, which is true of a rig that starts from rest.
    """
    shooting, record = estimate.shooting, estimate.shooting.record
    doubtful = estimate.imperfect.any() or (estimate.forcing and estimate.forcing.evidence)
    if not (shooting.flow.family.delayed and (doubtful or estimate.used.sum() < record.observed.sum())):
        return estimate
    delays = shooting.flow.delays(shooting.constants.by_run(estimate.point.parameters.constants)).max(axis=0)
    since = record.times - record.times[record.labels.searchsorted(record.labels)]
    early = since < _MARGIN * delays[record.runs]
    if not 0 < early.mean() < 0.5:
        return estimate
    labels = np.cumsum((np.diff(record.labels, prepend=0) > 0) | (np.diff(early, prepend=early[0])))
    found = search(replace(record, values=np.where(early[:, None], np.nan, record.values), labels=labels))
    if found is None:
        return estimate
    # The runs still began where the user says, or else where they were read.
    fitted = np.isnan(shooting.starts.known)[record.runs].all(axis=1)
    begun = shooting.with_readings(estimate.point.states, record.observed & np.reshape(fitted, (-1, 1)))
    states = np.where(early[:, None], begun, found.point.states)
    return replace(found, point=replace(found.point, states=states))
