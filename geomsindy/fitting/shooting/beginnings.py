"""Where attempts at a fit from guesses begin: the constants, the coefficients, and the unmeasured states."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.noise import root_mean_square
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.sensors import matched_sensors, sensor_numbers, shown_states
from geomsindy.fitting.shooting.smoothing import FirstGuess
from geomsindy.fitting.shooting.stepping import stiff_stepping
from geomsindy.fitting.shooting.weak_form import first_models, full_model

# A state that varies by less than this share of its size is at rest. Changes of that share measure responses.
_NUDGE = 1e-6
# Further attempts scatter the guesses by up to this factor.
_SCATTER = 4.0
# A guessed model has blown up if it takes a measured state this many scales away, or a hidden one to this size.
_RUNAWAY, _HUGE = 100.0, 1e100
_ROUGHLY = 1e-3
# A sought equation's hidden state is first taken for a running mean of a reading, over so many time scales.
_MEMORIES = (np.inf, 1.0, 0.2, 5.0)
# With up to so many candidates, a fit with such a state begins with all of them.
_FEW_TERMS = 20


class Beginning(NamedTuple):
    """A model, and (N, d) states to follow it from."""

    parameters: Parameters
    states: Floats


def beginnings(shooting: Shooting, guess: FirstGuess) -> Iterator[Beginning]:
    """The guesses themselves, and then ever more others. `shooting` has short segments."""
    constants, hidden, rng = shooting.constants, np.isnan(guess.scale), np.random.default_rng(0)
    guesses = np.where(np.isnan(constants.guess), np.clip(1.0, constants.low, constants.high), constants.guess)
    nothing = np.zeros(shooting.flow.family.size)
    if guess.model is not None:
        guesses = guess.model.constants
    for attempt in count():
        factors = _SCATTER ** rng.uniform(-1, 1, len(guesses)) if attempt > 1 + hidden.any() else 1.0
        parameters = Parameters(nothing, nothing != 0, np.clip(guesses * factors, constants.low, constants.high))
        if len(nothing):
            yield _with_terms(shooting, guess, parameters, attempt)
            continue
        states = guess.states
        if hidden.any():
            states = _with_hidden(shooting, parameters, states, attempt % 2 == 1)
        # An output that is not monotonic may mislead, so some attempts do without it.
        if hidden.any() and shooting.flow.has_outputs and attempt % 4 != 3:
            parameters, shown = _from_outputs(shooting, guess, parameters, states, attempt)
            states = _with_hidden(shooting, parameters, shown, attempt % 2 == 1) if np.isnan(shown).any() else shown
        if attempt - hidden.any() in (1, 3) and constants.size:
            from geomsindy.fitting.forms.first_values import first_values

            # No descent finds a frequency or a long delay from afar, but a scan of the weak form does.
            filled = guess._replace(states=states, scale=state_scale(shooting, parameters, states, guess.scale))
            bounds = constants.of_signs(guesses) if attempt < 3 else constants
            scanned, own = first_values(shooting.flow.family, shooting.record, filled, bounds), sensor_numbers(shooting)
            scanned.constants[own] = parameters.constants[own]
            parameters = scanned
        yield Beginning(parameters, states)


def _from_outputs(
    shooting: Shooting, guess: FirstGuess, parameters: Parameters, states: Floats, attempt: int
) -> Beginning:
    """Sensors that suit the stand-ins `states`, and then the states that they show, with NaN for the others."""
    numbers = sensor_numbers(shooting)
    numbers = numbers if attempt else numbers[np.isnan(shooting.constants.guess[numbers])]
    parameters = matched_sensors(shooting, guess, parameters, states, numbers, flipped=attempt % 3 == 1)
    return Beginning(parameters, shown_states(shooting, guess, parameters, states))


def _with_hidden(shooting: Shooting, parameters: Parameters, smoothed: Floats, away_from_zero: bool) -> Floats:
    """Hidden states start at their guesses, or else at zero or `away_from_zero`."""
    given = shooting.starts.guess
    states = _driven(shooting, parameters, smoothed, np.nan_to_num(given))
    # Nothing sets a state in motion that is born of itself, such as a population, so zero is no guess for it.
    moved = np.isnan(given) & np.isnan(smoothed[0]) & (~states.any(axis=0) | away_from_zero)
    if not moved.any():
        return states
    sizes = _telling_changes(shooting, parameters, states, np.flatnonzero(moved.any(axis=0)))
    return _driven(shooting, parameters, smoothed, np.where(moved, sizes, np.nan_to_num(given)))


def state_scale(shooting: Shooting, parameters: Parameters, states: Floats, known: Floats) -> Floats:
    """The `known` scales, and for NaN the state's own spread, or if it is at rest a change that the readings tell."""
    if not np.isnan(known).any():
        return known
    sizes, spreads = root_mean_square(states), root_mean_square(states - states.mean(axis=0))
    resting = np.flatnonzero(np.isnan(known) & ~(spreads > _NUDGE * sizes))
    spreads[resting] = _telling_changes(shooting, parameters, states, resting)[resting]
    return np.where(np.isnan(known), spreads, known)


def _telling_changes(shooting: Shooting, parameters: Parameters, states: Floats, columns: Indices) -> Floats:
    """For each state in `columns`, the change that would move the readings by their spread within a segment."""
    changes, free = root_mean_square(states), replace(shooting, forcing=None)
    changes[changes == 0] = 1.0
    for column in columns:
        nudge = _NUDGE * changes * (np.arange(len(changes)) == column)
        with np.errstate(all="ignore"):
            one, other = (free.readings(parameters, free.trace(parameters, each)) for each in (states, states + nudge))
            response = np.sqrt(np.mean(np.nan_to_num((other - one) / shooting.record.spread) ** 2))
        if 0 < response < np.inf:
            changes[column] = nudge[column] / response
    return changes


def _driven(shooting: Shooting, parameters: Parameters, smoothed: Floats, starts: Floats) -> Floats:
    """`smoothed`, with its NaN columns carried by the model from segment to segment, from the (runs, d) `starts`.

    Where that blows up, they keep their starting values.
    """
    states, runs, hidden = smoothed.copy(), shooting.record.runs, np.isnan(smoothed[0])
    first = shooting.segments.first
    opening = first[np.diff(runs[first], prepend=-1) > 0]
    states[opening] = np.where(hidden, starts[runs[opening]], states[opening])
    for stepping in (shooting.stepping, stiff_stepping(_ROUGHLY)):
        traced = replace(shooting, forcing=np.zeros(len(hidden)), stepping=stepping).trace(parameters, states)
        limits = np.where(hidden, _HUGE, _RUNAWAY * shooting.scale)
        if (sound := (np.abs(traced - np.nan_to_num(smoothed)) < limits).all(axis=1, keepdims=True)).all():
            break
    return np.where(hidden, np.where(sound, traced, starts[runs]), smoothed)


def _with_terms(shooting: Shooting, guess: FirstGuess, parameters: Parameters, attempt: int) -> Beginning:
    """Terms from the weak form. With no equations yet to carry them, hidden states are made from the readings."""
    from scipy.signal import lfilter

    record, outputs, states = shooting.record, shooting.flow.family.outputs, guess.states.copy()
    readings = list(guess.readings[:, outputs < record.dimension].T)
    unexplained = list(guess.readings[:, outputs >= record.dimension].T)
    sign, starts = (-1) ** (attempt + 1), np.nan_to_num(shooting.starts.guess)[record.runs]
    memory, first = _MEMORIES[attempt // 2 % len(_MEMORIES)], record.runs.searchsorted(record.runs)
    names, pairs = shooting.flow.family.names, shooting.flow.family.structure.variables.velocities
    positions = {velocity: names.index(position) for position, velocity in pairs}
    hidden = np.isnan(guess.scale)
    moving = [column for column in np.flatnonzero(hidden) if names[column] in positions]
    states[:, moving], stand_ins = 0.0, hidden.sum() > len(moving) + len(unexplained)
    for number, column in enumerate(np.setdiff1d(np.flatnonzero(hidden), moving)):
        if unexplained:  # An output mostly shows one state, if through a gain or an offset.
            states[:, column] = (reading := unexplained.pop(0)) - attempt % 2 * reading.mean()
        else:
            decay = np.exp(-1 / (memory * guess.samples_per_time_scale))
            mean = lfilter([1.0], [1.0, -decay], readings[number])
            mean -= mean[first]
            size = np.abs(starts[:, column]).max() / 2 or np.ptp(readings[number])
            # With no start, a state that adds up a reading is taken for an amount, which stays positive.
            start = starts[:, column] if starts[:, column].any() or np.isfinite(memory) else 2 * size
            states[:, column] = start + sign * size * mean / (np.ptp(mean) or 1.0)
        readings.append(states[:, column])
    if shooting.flow.has_outputs:
        parameters, shown = _from_outputs(shooting, guess, parameters, states, attempt)
        states = np.where(np.isnan(shown), states, shown)
    for column in moving:
        slopes = np.diff(states[:, positions[names[column]]], append=0.0)
        slopes /= np.where(record.steps > 0, record.steps, np.nan)
        states[:, column] = np.nan_to_num(np.where(record.steps > 0, slopes, np.roll(slopes, 1)))
    scale, width = state_scale(shooting, parameters, states, guess.scale), max(round(guess.samples_per_time_scale), 1)
    filled = guess._replace(states=states, scale=scale, model=parameters)
    shooting, family = replace(shooting, scale=scale), shooting.flow.family
    if stand_ins and family.size <= _FEW_TERMS and not family.mass:
        return Beginning(full_model(shooting, filled, parameters.constants, width), states)
    return Beginning(next(first_models(shooting, filled, [width])), states)
