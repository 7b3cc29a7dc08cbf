"""What the readings of outputs tell before any fit: the constants of the sensors, and the states that they show."""

from collections import defaultdict

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.smoothing import FirstGuess
from geomsindy.symbolic.interpreter import Interpreter

_NEWTON_STEPS = 60
# A state is found once a step would move its readings by less than this share of their spread.
_FOUND = 1e-3
_EVALUATIONS = 30


def sensor_numbers(shooting: Shooting) -> Indices:
    """The places of the sought constants that only outputs hold."""
    family, constants = shooting.flow.family, shooting.constants
    first, graph = len(family.graph.symbols) - len(constants.names), family.graph
    own = graph.inputs_of(family.outputs.tolist()) - graph.inputs_of(family.entries.node.tolist())
    return np.flatnonzero(np.isin(first + constants.owner, list(own)))


def matched_sensors(
    shooting: Shooting, guess: FirstGuess, parameters: Parameters, states: Floats, numbers: Indices, flipped: bool
) -> Parameters:
    """`parameters` with the constants `numbers` set so that `states` give readings of the right level and size.

    A guessed model is out of phase with the data, so each run's readings are paired by rank and not by time. They rise
    with the model's, unless a given start puts the two on opposite sides of their means. `flipped` reverses that.
    """
    if not len(numbers):
        return parameters
    from scipy.optimize import least_squares

    record, constants, values = shooting.record, shooting.constants, parameters.constants.copy()

    def readings(own: Floats) -> Floats:
        values[numbers] = own
        return shooting.readings(parameters._replace(constants=values), states)

    start, targets = values[numbers], guess.readings.copy()
    first = record.runs.searchsorted(np.flatnonzero(~np.isnan(shooting.starts.guess).all(axis=1)))
    with np.errstate(all="ignore"):
        if not np.isfinite(modelled := readings(start)).all():
            return parameters
        for model, read, target in zip(modelled.T, guess.readings.T, targets.T, strict=True):
            falls = ((model[first] - model.mean()) @ (read[first] - read.mean()) < 0) != flipped
            target[np.lexsort((-model if falls else model, record.runs))] = read[np.lexsort((read, record.runs))]
        values[numbers] = least_squares(
            lambda own: ((readings(own) - targets) / record.spread).ravel(),
            start,
            bounds=(constants.low[numbers], constants.high[numbers]),
            x_scale="jac",
            max_nfev=_EVALUATIONS,
        ).x
    return parameters._replace(constants=values)


def shown_states(shooting: Shooting, guess: FirstGuess, parameters: Parameters, states: Floats) -> Floats:
    """The smoothed states, and those hidden ones that are alone in an output. These are solved for from `states`."""
    family, hidden, columns = shooting.flow.family, set(np.flatnonzero(np.isnan(guess.scale))), defaultdict(list)
    for column, node in enumerate(family.outputs.tolist()):
        if len(own := family.graph.inputs_of([node]) & hidden) == 1:
            columns[own.pop()].append(column)
    shown = guess.states.copy()
    for state, own_columns in columns.items():
        shown[:, state] = _solved(shooting, guess, parameters, states, state, own_columns)
    return shown


def _solved(
    shooting: Shooting, guess: FirstGuess, parameters: Parameters, states: Floats, state: int, columns: list[int]
) -> Floats:
    """The values of one `state` that give the readings in `columns`, by a damped Newton's method at each sample."""
    graph, record, nodes = shooting.flow.family.graph, shooting.record, shooting.flow.family.outputs[columns].tolist()
    evaluate = Interpreter(graph, [*nodes, *(graph.gradient(node).get(state, graph.zero) for node in nodes)])
    arguments = list(shooting.flow.arguments(record, states, shooting.constants.by_run(parameters.constants)))
    spread = record.spread[columns, None]

    def misses_and_slopes(values: Floats) -> Floats:
        arguments[state] = values
        readings, slopes = np.reshape(np.broadcast_arrays(values, *evaluate(arguments))[1:], (2, len(nodes), -1))
        return np.array([guess.readings.T[columns] - readings, slopes]) / spread

    with np.errstate(all="ignore"):
        values, shares = states[:, state], np.ones(len(states))
        # A logarithm or a root is not defined wherever a guessed model may go.
        values = np.where(np.isfinite(misses_and_slopes(values)).all(axis=(0, 1)), values, 1.0)
        here = misses_and_slopes(values)
        for _ in range(_NEWTON_STEPS):
            squares = (here[1] ** 2).sum(axis=0)
            steps = shares * np.nan_to_num((here[0] * here[1]).sum(axis=0) / squares, posinf=0.0, neginf=0.0)
            if not (steps**2 * squares > _FOUND**2).any():
                break
            there = misses_and_slopes(values + steps)
            better = (there[0] ** 2).sum(axis=0) < (here[0] ** 2).sum(axis=0)
            values, here = values + steps * better, np.where(better, there, here)
            shares = np.where(better, np.minimum(2 * shares, 1.0), shares / 4)
        half, whole = (np.allclose(misses_and_slopes(values + k * np.pi)[0], here[0], atol=_FOUND) for k in (1, 2))
    if half or not whole:  # It is no angle.
        return values
    wrapped = (values + np.pi) % (2 * np.pi) - np.pi
    return np.concatenate([np.unwrap(run) for run in np.split(wrapped, np.flatnonzero(np.diff(record.runs)) + 1)])
