"""Data lined up with a model: what each column measures, and the model's path through any window of it."""

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from sympy import Expr, Symbol

from geomsindy.arrays import Floats, Indices, ranges
from geomsindy.data import IdentificationProblem, TrajectoryData
from geomsindy.data.gaps import long_steps
from geomsindy.integrators.adaptive.windows import follow_windows, record_schedule
from geomsindy.integrators.drives import Hold, held_pieces
from geomsindy.integrators.field import VectorField, cached_field
from geomsindy.symbolic.delays import delays_in

if TYPE_CHECKING:
    from geomsindy.models.model import Model


def measured_outputs(model: "Model", data: IdentificationProblem) -> dict[str, Expr]:
    """What each column of `data` measures, under the model's name for it.

    Columns are matched by name, or by position if the data and the model have no name in common.
    """
    known = {name: Symbol(name) for name in model.names} | dict(model.outputs)
    names, width = data.names or (), data.states.shape[1] if isinstance(data, TrajectoryData) else data.dimension
    if not (names and known.keys() >= set(names)):
        fitted_alike = len(model.outputs) == width
        if known.keys() & set(names) or not (fitted_alike or data.dimension == len(model.names)):
            raise ValueError(
                f"The data has the variables {list(data.state_names())}, but the model has {list(known)}. "
                "Give the data the model's names."
            )
        names = tuple(model.outputs) if fitted_alike else model.names[:width]
    return {name: known[name] for name in names}


class Comparison:
    """The runs of `data`, end to end on one `clock`, for `model` to follow.

    Attributes
    ----------
    outputs
        What each column measures.
    columns
        The state that each column is, or −1 if it is some other function of the state.
    runs
        (N,) the run of each sample.
    bounds
        The offsets of the stretches that a path can follow: runs, broken where the model's inputs have a gap.
    """

    def __init__(self, model: "Model", data: TrajectoryData) -> None:
        self.model, self.data, self.outputs = model, data, measured_outputs(model, data)
        models = model._for_runs(len(data.run_starts) - 1)
        places = {Symbol(name): place for place, name in enumerate(model.names)}
        self.columns = np.array([places.get(output, -1) for output in self.outputs.values()], dtype=np.intp)
        self.runs = np.repeat(np.arange(len(data.run_starts) - 1), np.diff(data.run_starts))
        steps, joints = np.diff(data.elapsed), data.run_starts[1:-1] - 1
        steps[joints] = steps[joints + 1]
        self.clock = np.append(0.0, np.cumsum(steps)) if len(joints) else data.elapsed

        self._followed = followed = [_Followed.of(each, tuple(self.outputs)) for each in models]
        driven = any(name in data.inputs for name in followed[0].field.input_names)
        self.bounds: Indices = np.union1d(data.run_starts, np.flatnonzero(long_steps(steps) & driven) + 1)
        pieces = [
            followed[self.runs[begin] % len(followed)].drives(data, slice(begin, end), self.clock[begin:end])
            for begin, end in (pairwise(self.bounds) if followed[0].field.inputs else ())
        ]
        breaks, cubics = zip(*pieces or [(self.clock[[0, -1]], np.zeros((2, 0, 4)))], strict=True)
        self._cubics = np.concatenate(cubics)
        self._schedule = record_schedule(np.concatenate(breaks), self._cubics[:-1])

    def follow(self, first: Indices, length: Indices, starts: Floats, clock: Floats | None = None) -> Floats:
        """The states from each of `starts` at `length` samples, or times of another `clock`, from `first` on."""
        times = self.clock if clock is None else clock
        states = np.empty((length.sum(), starts.shape[1]))
        for followed, own in self._by_run(times[first]):
            rows = own if isinstance(own, slice) else np.repeat(own, length)
            states[rows] = follow_windows(followed.field, self._schedule, times, first[own], length[own], starts[own])
        return states

    def read(self, states: Floats, clock: Floats) -> Floats:
        """What the data's columns would show for the (n, d) `states`, at these times on the `clock`."""
        if (self.columns >= 0).all():
            return states[:, self.columns]
        breaks, readings = self._schedule.breaks, np.empty((len(states), len(self.columns)))
        piece = breaks.searchsorted(clock, "right") - 1
        drives = polynomial.polyval(clock - breaks[piece], self._cubics[piece].T, tensor=False)
        for (field, outputs, _), own in self._by_run(clock):
            readings[own] = field.evaluate(states[own].T, [*drives[:, own], 0.0], outputs).T
        return readings

    def rates(self, states: Floats, sample: int) -> Floats:
        """The field at the (n, d) `states`, under the drives of one `sample`."""
        piece = self._schedule.breaks.searchsorted(self.clock[sample], "right") - 1
        field = self._followed[self.runs[sample] % len(self._followed)].field
        return field.evaluate(states.T, [*self._cubics[piece, :, 0], 0.0]).T

    def readings(self, first: Indices, length: Indices, starts: Floats) -> Floats:
        """What the data's columns would show along the paths of `follow`."""
        return self.read(self.follow(first, length, starts), self.clock[ranges(first, length)])

    def _by_run(self, clock: Floats) -> list[tuple["_Followed", Any]]:
        """Each model, and those of the times that it covers."""
        if len(self._followed) == 1:
            return [(self._followed[0], slice(None))]
        runs = self.clock[self.data.run_starts[:-1]].searchsorted(clock, "right") - 1
        return [(self._followed[run], runs == run) for run in np.unique(runs)]


class _Followed(NamedTuple):
    """A model's field, with the outputs' inputs too. Runs have clocks of their own, so the time is one more input."""

    field: VectorField
    outputs: tuple[Expr, ...]
    holds: Mapping[str, Hold]

    @classmethod
    def of(cls, model: "Model", names: tuple[str, ...]) -> "_Followed":
        field, outputs = model._field, tuple(model.outputs.get(name, Symbol(name)) for name in names)
        read = [u for u in map(Symbol, (*model.input_names, "t")) if any(output.has(u) for output in outputs)]
        wanted = dict.fromkeys([*field.inputs, *read, *delays_in(outputs), *[Symbol("t")] * field.uses_time])
        inputs = tuple(u for u in wanted if str(u) not in model.names)
        if inputs != field.inputs:
            field = cached_field(field.names, inputs, field.source, field.constant_names).bound(field.constant_values)
        return cls(field, outputs, model.holds)

    def drives(self, data: TrajectoryData, rows: slice, clock: Floats) -> tuple[Floats, Floats]:
        """The times on one stretch's `clock` at which a drive changes its cubic, and the (times, inputs, 4) cubics."""
        if missing := [name for name in self.field.input_names if name not in (*data.inputs, "t")]:
            raise ValueError(f"The model is driven by {missing}, which the data lacks. Give the data inputs=.")
        delays = [0.0 if u.is_Symbol else self.field.number(u.args[1]) for u in self.field.inputs]
        breaks = np.unique(np.clip([clock + delay for delay in {0.0, *delays}], clock[0], clock[-1]))
        middles, cubics = breaks + np.diff(breaks, append=breaks[-1]) / 2, np.zeros((len(breaks), len(delays), 4))
        for column, (u, delay) in enumerate(zip(self.field.inputs, delays, strict=True)):
            name = (u if u.is_Symbol else u.args[0]).name
            if name not in data.inputs:
                cubics[:, column, 0], cubics[:, column, 1] = data.times[rows][0] + (breaks - clock[0]), 1.0
                continue
            index = clock.searchsorted(middles - delay, "right")
            pieces = held_pieces(data.elapsed[rows], data.inputs[name][rows], self.holds.get(name))[index].T
            offsets = breaks - delay - clock[np.maximum(index - 1, 0)]
            for power in range(4):
                cubics[:, column, power] = polynomial.polyval(offsets, pieces, tensor=False)
                pieces = polynomial.polyder(pieces) / (power + 1)
        return breaks, cubics
