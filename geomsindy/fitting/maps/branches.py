"""Count the whole turns of an angle that a map may move by any amount in one step."""

from collections.abc import Callable

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.data import TrajectoryData

# So many of the guesses that predict an angle's steps best are tried. A later one must leave this share of the misfit.
_TRIED, _BETTER = 4, 0.8


def on_branches(data: TrajectoryData, runs: Indices, misfits: Callable[[Floats], Floats]) -> Floats:
    """The readings, with the turns that give each angle the least of the `misfits` of the variables.

    Each step is taken within half a turn of a guess: a constant, or plus or minus another variable before or after the
    step, as a rotor moves by its momentum.
    """
    values, within = data.states.copy(), np.diff(runs) == 0
    # One angle may be predicted by another, which must then have been put right first.
    for column, period in [*zip(data.angles, data.periods, strict=True)] * min(len(data.angles), 2):
        angle, others = values[:, column].copy(), np.delete(values, column, axis=1).T / period
        steps, best, least = np.diff(angle) / period, angle, np.inf
        guesses = np.vstack([0 * steps, others[:, :-1], others[:, 1:], -others[:, :-1], -others[:, 1:]])
        phases = np.nansum(np.exp(2j * np.pi * (steps - guesses))[:, within], axis=1)
        tried = np.argsort(-np.abs(phases))[:_TRIED]
        for guess in (*(guesses[tried] + np.angle(phases[tried, None]) / (2 * np.pi)), 0.0):
            jumps = np.round(guess - steps)
            turns = np.append(0, np.cumsum(np.nan_to_num(jumps) * within))
            values[:, column] = angle + period * (turns - turns[data.run_starts[runs]])
            if (misfit := misfits(values)[column]) < _BETTER * least:
                best, least = values[:, column].copy(), misfit
        values[:, column] = best
    return values
