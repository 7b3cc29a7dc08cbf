"""Find a lag that is too long for a linearisation to see, by trying each in the weak form."""

from dataclasses import replace

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.recording.faults import Fault, InputLag, LateColumn
from geomsindy.fitting.recording.screening import excerpt
from geomsindy.fitting.shooting.account import Account
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.smoothing import smooth
from geomsindy.fitting.shooting.weak_form import weak_system

# Such a lag leaves an error of at least this share of a rate, and explains half of the weak form's residual.
_POOR, _EXPLAINED = 0.03, 0.5
_SAMPLES = 1500
_TRIALS_PER_TIME_SCALE = 2
# The scan is of this many lags at most, and is left out for a large library.
_MOST_FAULTS, _MOST_CANDIDATES = 6, 400


def long_lags(estimate: Estimate, faults: list[Fault]) -> dict[Fault, float]:
    """The lag among `faults` that best explains a poor fit, with its size; empty if none does."""
    family, lags = (
        estimate.shooting.flow.family,
        [fault for fault in faults if isinstance(fault, InputLag | LateColumn)],
    )
    poor = lags and Account(estimate).bounds.max() > _POOR
    if not poor or family.mass or family.structure.variables.hidden or family.size > _MOST_CANDIDATES:
        return {}
    shooting = excerpt(estimate, _SAMPLES).shooting
    record, variables = shooting.record, family.structure.variables
    states, samples = smooth(record, variables).states, np.arange(len(record.times))
    first = record.labels.searchsorted(record.labels)
    last = record.labels.searchsorted(record.labels, "right") - 1
    width = int(min(max(shooting.samples_per_time_scale, 2), record.stretches.length.max() - 1))

    def residuals(fault: Fault, shift: int) -> Floats:
        moved, drives = states.copy(), record.drives.copy()
        if isinstance(fault, InputLag):
            drives[:, fault.index] = drives[np.clip(samples - shift, first, last), fault.index]
        else:
            position = str(variables.measured[fault.name])
            own = np.isin(family.names, [position, dict(variables.velocities).get(position, position)])
            moved[:, own] = states[np.clip(samples + shift, first, last)][:, own]
        # The samples within the lag of a stretch's ends have no partner.
        inside = (samples - abs(shift) >= first) & (samples + abs(shift) <= last)
        part = replace(record, drives=drives).take(inside)
        if 2 * inside.sum() < len(inside) or part.stretches.length.max(initial=0) <= width:
            return np.full(family.dimension, np.nan)
        system = weak_system(replace(shooting, record=part), moved[inside], estimate.point.parameters.constants, width)
        return np.maximum(system.least_residuals, system.floor)

    found: dict[Fault, float] = {}
    # The weak form holds the constants at the values that the lag has biased, which hides part of the gain.
    plain, best = residuals(lags[0], 0), np.log(_EXPLAINED) / (2 if shooting.constants.size else 1)
    stride = max(round(shooting.samples_per_time_scale / _TRIALS_PER_TIME_SCALE), 1)
    for fault in lags[:_MOST_FAULTS]:
        low, high = (int(limit / record.typical_step / stride) for limit in (fault.low, fault.high))
        for shift in stride * np.setdiff1d(np.arange(low, high + 1), 0):
            if (change := np.log(residuals(fault, shift) / plain).sum()) < best:
                best, found = change, {fault: shift * record.typical_step}
    return found
