"""Solve the equations of fields on a periodic grid, with exact derivatives of their Fourier series."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline
from sympy import Expr, Symbol

from geomsindy.arrays import Floats, finite_array
from geomsindy.errors import IntegrationError
from geomsindy.integrators.exponential import Waves, exponential_steps
from geomsindy.jit import compile_evaluator
from geomsindy.progress import progress
from geomsindy.structures.field import FieldVariables
from geomsindy.symbolic.graph import Graph

# Terms are evaluated on a grid this much finer, on which a product of two fields has no aliases.
_PADDING = 1.5
# A run is not resolved once its finest fifth of waves gains this share of its spread.
_FINEST, _UNRESOLVED = 0.8, 0.02


class PeriodicGrid:
    """Even `axes`, as (name, coordinates). Those that are `closed` repeat their first point at their end."""

    def __init__(self, axes: Sequence[tuple[str, Floats]], closed: Sequence[str]) -> None:
        self.shape = tuple(len(x) for _, x in axes)
        self._sizes = [len(x) - (name in closed) for name, x in axes]
        self._period: Any = (..., *map(slice, self._sizes))
        self._wrapped: Any = (..., *np.ix_(*map(np.mod, map(np.arange, self.shape), self._sizes)))
        self.fine = tuple(fft.next_fast_len(math.ceil(_PADDING * size), real=True) for size in self._sizes)
        periods = [np.ptp(x) / (len(x) - 1) * size for (_, x), size in zip(axes, self._sizes, strict=True)]
        lines = (x[0] + period * np.arange(n) / n for (_, x), period, n in zip(axes, periods, self.fine, strict=True))
        self.coordinates = dict(zip(dict(axes), np.ix_(*lines), strict=True))
        # A wave of two points has no slope, and is left out.
        highest = [(size - 1) // 2 for size in self._sizes]
        self._numbers: Any = np.ix_(*(np.arange(-n, n + 1) for n in highest[:-1]), np.arange(highest[-1] + 1))
        self._slopes = [2j * np.pi * own / period for own, period in zip(self._numbers, periods, strict=True)]
        # Each wave's number, as a share of the highest.
        self.height = reduce(np.maximum, (abs(own) / n for own, n in zip(self._numbers, highest, strict=True)))

    def derivative(self, orders: Sequence[int]) -> Waves:
        """What a derivative multiplies each wave by."""
        return math.prod(slope**order for slope, order in zip(self._slopes, orders, strict=True))  # type: ignore[return-value]

    def waves(self, values: Floats) -> Waves:
        """The amplitudes of (…, *space) `values` on this grid or on the fine one."""
        if values.shape[-len(self.shape) :] == self.shape:
            values = values[self._period]
        return fft.rfftn(values, axes=range(-len(self.shape), 0), norm="forward")[..., *self._numbers]

    def values(self, waves: Waves, fine: bool = False) -> Floats:
        """The inverse of `waves`."""
        sizes = self.fine if fine else self._sizes
        padded = np.zeros((*waves.shape[: -len(sizes)], *sizes[:-1], sizes[-1] // 2 + 1), dtype=complex)
        padded[..., *self._numbers] = waves
        values = fft.irfftn(padded, sizes, norm="forward", overwrite_x=True)
        return values if fine else values[self._wrapped]


class _Rates:
    """The rates of the fields' waves."""

    def __init__(
        self, variables: FieldVariables, equations: Mapping[str, Expr], grid: PeriodicGrid, inputs: Mapping[str, Any]
    ) -> None:
        used = set().union(*(side.free_symbols for side in equations.values()))
        self._names = [name for name in variables.all_names if Symbol(name) in used or name in variables.names]
        self._graph, self._grid, self._inputs = Graph(list(map(Symbol, self._names))), grid, inputs
        self._nodes = [self._graph.node(equations[name]) for name in variables.names]
        self._evaluate = compile_evaluator(self._graph, self._nodes)
        self._fields, self._factors = variables.names, {}
        for row, name in enumerate(self._names):
            if name in variables.derivatives:
                field, orders = variables.in_space(name)
                self._factors[row] = field, grid.derivative(orders)
        if missing := {field for field, _ in self._factors.values()} - {*variables.names, *inputs}:
            raise ValueError(f"The equations use the inputs {sorted(missing)}. Give each in inputs=.")

    def __call__(self, time: float, waves: Waves) -> Waves:
        return self._grid.waves(self._evaluate(self._arguments(time, waves)).reshape(-1, *self._grid.fine))

    def linear_part(self, time: float, waves: Waves) -> Waves:
        """The (fields, fields, *waves) Jacobian, with each coefficient that varies replaced by its mean."""
        entries = [
            (equation, self._factors[row], slope)
            for equation, node in enumerate(self._nodes)
            for row, slope in self._graph.gradient(node).items()
            if row in self._factors and self._factors[row][0] in self._fields
        ]
        slopes = compile_evaluator(self._graph, [slope for *_, slope in entries])(self._arguments(time, waves))
        matrix = np.zeros((len(waves), *waves.shape), dtype=complex)
        for (equation, (field, factor), _), mean in zip(entries, slopes.mean(axis=1), strict=True):
            matrix[equation, self._fields.index(field)] += factor * (mean if np.isfinite(mean) else 0.0)
        return matrix

    def _arguments(self, time: float, waves: Waves) -> Floats:
        sources = dict(zip(self._fields, waves, strict=True)) | {name: u(time) for name, u in self._inputs.items()}
        arguments = np.empty((len(self._names), *self._grid.fine))
        derivatives = np.array([sources[field] * factor for field, factor in self._factors.values()])
        arguments[list(self._factors)] = self._grid.values(derivatives, fine=True)
        for row, name in enumerate(self._names):
            if row not in self._factors:
                arguments[row] = self._grid.coordinates.get(name, time)
        return arguments.reshape(len(arguments), -1)


def simulate_periodic(
    variables: FieldVariables,
    equations: Mapping[str, Expr],
    grid: PeriodicGrid,
    start: Floats,
    t: Any,
    inputs: Mapping[str, Any],
    rtol: float,
    verbose: bool | None,
) -> Floats:
    """The (times, fields, *space) run from the (fields, *space) `start`."""
    times = finite_array(t, "t")
    if times.ndim != 1 or not len(times) or (np.diff(times) <= 0).any():
        raise ValueError("t must be a list of strictly increasing times. The first is that of the start.")
    if not 1e-13 <= rtol < 1:
        raise ValueError(f"rtol is {rtol}, but must be from 1e-13 to 1. Leave it out for about six digits.")
    if stray := [name for name in inputs if name not in variables.inputs]:
        raise ValueError(f"inputs names {stray[0]!r}, but the inputs are {list(variables.inputs)}. Use one of them.")
    rates = _Rates(variables, equations, grid, {name: _signal(name, u, grid, times) for name, u in inputs.items()})
    run, first = np.empty((len(times), *start.shape)), grid.waves(start)
    run[0], waves, done = start, first, 1
    try:
        with progress("Simulating", len(times) - 1, verbose) as advance:
            for waves in exponential_steps(rates, rates.linear_part(times[0], first), first, times, rtol):
                run[done], done = grid.values(waves), done + 1
                advance(1)
    except IntegrationError as error:
        raise IntegrationError(error.time, error.cause, run[:done]) from None
    before, after = (np.linalg.norm(own[:, grid.height > _FINEST], axis=1) for own in (first, waves))
    allowed = _UNRESOLVED * np.linalg.norm(waves[:, grid.height > 0], axis=1) + rtol * np.abs(waves).max()
    if (after - 2 * before > allowed).any():
        warnings.warn(
            "The fields grew detail as fine as the grid, so the run is not to be trusted. Pass a finer space=, or "
            "check that the highest derivative has the sign that damps short waves.",
            stacklevel=3,
        )
    return run


def _signal(name: str, given: Any, grid: PeriodicGrid, times: Floats) -> Callable[[float], Waves]:
    """An input's waves as a function of time."""

    def waves(values: Any, samples: tuple[int, ...] = ()) -> Waves:
        array = finite_array(values, f"The input {name!r}")
        if array.shape not in ((), (*samples, *grid.shape)):
            raise ValueError(
                f"The input {name!r} has shape {array.shape}. Give a number, an array of shape {grid.shape}, "
                "one of those for each time in t, or a function of time."
            )
        return grid.waves(np.broadcast_to(array, (*samples, *grid.shape)))

    if callable(given):
        return lambda time: waves(given(time))
    if np.ndim(given) > len(grid.shape) and len(times) > 1:
        return CubicSpline(times, waves(given, times.shape))
    steady = waves(given)
    return lambda time: steady
