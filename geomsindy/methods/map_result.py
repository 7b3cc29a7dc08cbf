"""A map that was found from data."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from sympy import Expr, Symbol

from geomsindy.arrays import Floats, finite_array
from geomsindy.checks import whole_number
from geomsindy.errors import IntegrationError
from geomsindy.methods.result import Result
from geomsindy.structures import Line, Variables
from geomsindy.structures.discrete import lagged_names
from geomsindy.symbolic.graph import Graph


class MapResult(Result):
    """The map that `DiscreteSINDy` found. `coefficients` has shape (terms, d)."""

    @classmethod
    def of(cls, method: Any, structure: Any, fit: Any, constants: Any = None, **extras: Any) -> "MapResult":
        result = super().of(method, structure, fit, constants, **extras)
        # The lags are states and inputs of the fit only.
        result.names, result.symbolic_outputs = tuple(structure.variables.measured), {}
        result.input_names = result.input_names[: len(result.input_names) // method.lags]
        return result

    @classmethod
    def required_lines(cls, names: tuple[str, ...]) -> list[list[Line]]:
        return [[Line("next", name) for name in names]]

    @cached_property
    def equations(self) -> dict[str, Expr]:
        """The next value of each variable, in SymPy symbols such as ``x`` and ``x_1``, at full precision."""
        return self.expressions("next")

    @cached_property
    def variables(self) -> Variables:
        """The names that the terms may hold."""
        states, inputs = (lagged_names(own, self.method.lags) for own in (self.names, self.input_names))
        return Variables(states, inputs + ("t",) * ("t" not in states + inputs), tuple(self.constants))

    def iterate(self, x0: Any, steps: int, inputs: Mapping[str, Any] | None = None, *, t: Any = None) -> Floats:
        """Run the map. Angles are not wrapped.

        Parameters
        ----------
        x0
            The start, of shape (d,). With lags it is the first samples, oldest first, of shape (lags, d).
        steps
            How many more samples to give.
        inputs
            For each drive, a constant, or its samples from the first row of `x0` on.
        t
            The times of those samples, if the equations use them.

        Returns
        -------
        numpy.ndarray
            Of shape (lags + steps, d): the rows of `x0`, and then the new ones.

        Raises
        ------
        IntegrationError
            If the orbit blows up. Its `partial` holds the rows that were reached.
        """
        lags, count, steps = self.method.lags, len(self.names), whole_number(steps, "steps")
        start = finite_array(x0, "x0")
        if start.size != lags * count or (min(lags, count) > 1 and start.shape != (lags, count)):
            needed = (
                f"{(count,)}: a value" if lags == 1 else f"{(lags, count)}: the first {lags} samples, oldest first,"
            )
            raise ValueError(f"x0 has shape {start.shape}, but needs shape {needed} for each of {list(self.names)}.")
        drives = self._drives({**(inputs or {}), **({} if t is None else {"t": t})}, lags + steps)
        rows = np.zeros((lags + steps, count + drives.shape[1]))
        rows[:lags, :count], rows[:, count:] = start.reshape(lags, count), drives
        self._kernel(rows, steps)
        if not (finite := np.isfinite(rows).all(axis=1)).all():
            reached = int(finite.argmin())
            cause = "the orbit of the map blew up. Start it within the range of the data that was fitted."
            raise IntegrationError(reached - 1, cause, rows[:reached, :count])
        return rows[:, :count].copy()

    @cached_property
    def _columns(self) -> tuple[str, ...]:
        """The variables, and the drives that are used at any lag."""
        used, lags = {s.name for side in self.equations.values() for s in side.free_symbols}, self.method.lags
        if own := [name for name in self.constants if name in used]:
            raise ValueError(f"Each run has its own {own[0]}. Choose one with for_run, or a value with with_constants.")
        drives = (*self.input_names, *{"t"} - {*self.names, *self.input_names})
        return (*self.names, *(name for name in drives if used & set(lagged_names([name], lags))))

    @cached_property
    def _kernel(self) -> Any:
        """``kernel(rows, steps)`` fills in the variables of (samples, columns) `rows`, after the first lags."""
        from geomsindy.jit import FLOATS, INT, Kernel, inline

        lags, width = self.method.lags, len(self._columns)
        graph, kernel = Graph(list(map(Symbol, lagged_names(self._columns, lags)))), Kernel(FLOATS, INT)
        rows, steps = kernel.arguments
        with kernel.loop(0, steps) as step:
            window = rows.at(step * width)
            known = [window[(lags - 1 - lag) * width + column] for lag in range(lags) for column in range(width)]
            for column, value in enumerate(inline(kernel, graph, [*map(graph.node, self.equations.values())], known)):
                window[lags * width + column] = value
        return kernel.compile()

    def _drives(self, given: Mapping[str, Any], length: int) -> Floats:
        """(length, drives) the samples of those that are used. The last row moves nothing, and may be left out."""
        if stray := [name for name in given if name not in (*self.input_names, "t")]:
            raise ValueError(
                f"inputs names {stray[0]!r}, but the inputs are {list(self.input_names)}. Use one of them."
            )
        drives = np.zeros((length, len(self._columns) - len(self.names)))
        for column, name in enumerate(self._columns[len(self.names) :]):
            if name not in given:
                raise ValueError(f"The map uses {name!r}. Give its samples in {'t' if name == 't' else 'inputs'}=.")
            samples = finite_array(given[name], f"The input {name!r}")
            if samples.ndim > 1 or (samples.ndim and len(samples) < length - 1):
                raise ValueError(
                    f"The input {name!r} has shape {samples.shape}, but needs {length - 1} samples or more, from the "
                    "first row of x0 on. Give those, or take fewer steps."
                )
            drives[:-1, column] = samples[: length - 1] if samples.ndim else samples
        return drives
