"""Where a trajectory fit with constants begins."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from geomsindy.arrays import Indices
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.forms.named import NamedSearch
from geomsindy.fitting.forms.series import series_of
from geomsindy.fitting.forms.weak_rows import WeakForm
from geomsindy.fitting.shooting.record import Record
from geomsindy.fitting.shooting.smoothing import FirstGuess
from geomsindy.structures import Variables
from geomsindy.symbolic.interpreter import Interpreter

# A drive may be faster than the state that it moves, and needs so many windows.
_DRIVEN_WINDOWS = 300
_BY_SAMPLE = ("values", "times", "labels", "runs", "drives")


def first_values(family: ModelFamily, record: Record, guess: FirstGuess, constants: Constants) -> Parameters:
    """The constants, and the terms of the equations that hold them, that best fit the weak form.

    A guess may be several times off, or absent. Where each run has constants of its own, no terms are given.
    """
    if (constants.run < 0).all():
        return _shared_values(family, record, guess, constants)
    table = np.full((len(constants.applies), constants.size), np.nan)
    for run in np.unique(record.runs[record.stretches.first]):
        own = record.runs == run
        part = replace(record, **{name: getattr(record, name)[own] for name in _BY_SAMPLE})
        found = _shared_values(family, part, guess._replace(states=guess.states[own]), constants)
        table[run] = found.constants
    values = np.where(constants.run < 0, np.nan, table[constants.run, np.arange(constants.size)])
    values = np.where(np.isnan(values), np.nanmedian(table, axis=0), values)
    return Parameters(np.zeros(family.size), np.zeros(family.size, dtype=bool), values)


def _shared_values(family: ModelFamily, record: Record, guess: FirstGuess, constants: Constants) -> Parameters:
    driven = "t" in family.drive_names
    variables = family.structure.variables
    if variables.hidden:  # The guess holds a stand-in for each, which is taken as measured.
        record, variables = replace(record, values=guess.states), Variables(variables.names)
    series = series_of(record, guess, variables, unbroken=driven)
    others = [*np.zeros(2 * len(family.delayed)), *constants.by_run(constants.guess)[0]]
    weak = WeakForm(series, others, _DRIVEN_WINDOWS) if driven or family.delayed else WeakForm(series, others)
    delay = _delayed_inputs(family, record, series.samples) if family.delayed else None
    duration = float(np.median(record.stretches.length)) * record.typical_step
    with np.errstate(all="ignore"):
        search = NamedSearch(family, constants, weak.arguments, weak.rate_scale, weak.windows, duration)
        return search.parameters(search.search(lambda equations: replace(weak.rows(equations), delay=delay)))


def _delayed_inputs(family: ModelFamily, record: Record, samples: Indices) -> Callable[[list[Any]], list[Any]]:
    """A function that fills in each delayed input's two symbols: it is linear in its delay near the present one."""
    delays = Interpreter(family.graph, [family.graph.node(call.args[1]) for call in family.delayed])
    signals = [record.drives[:, family.drive_names.index(call.args[0].name), 0] for call in family.delayed]
    step, first = record.typical_step, family.dimension + len(family.drive_names)
    clock = record.times + record.runs * (record.times.max() + step)
    begun = clock[record.runs.searchsorted(record.runs[samples])]

    def fill(inputs: list[Any]) -> list[Any]:
        now, start = (array.reshape(np.shape(inputs[0])) for array in (clock[samples], begun))
        for number, (signal, delay) in enumerate(zip(signals, delays(inputs), strict=True)):
            moments = np.maximum(now - delay + step * np.array([-0.5, 0.0, 0.5]).reshape(3, *[1] * now.ndim), start)
            earlier, value, later = np.interp(moments, clock, signal)
            slope = (earlier - later) / step
            inputs[first + 2 * number : first + 2 * number + 2] = value - slope * delay, slope
        return inputs

    return fill
