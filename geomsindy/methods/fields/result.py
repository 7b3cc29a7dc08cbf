"""Partial differential equations that were found from a grid."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from sympy import Expr

from geomsindy.arrays import Floats, finite_array
from geomsindy.methods.report import Sum
from geomsindy.methods.result import Result
from geomsindy.structures import Line
from geomsindy.structures.field import FieldVariables

if TYPE_CHECKING:
    import pde

# Steps that differ by less than this share are even, but for their rounding.
_EVEN = 1e-3


class FieldResult(Result):
    """The equations that `SINDy` found on `GridData`. `coefficients` has shape (terms, fields).

    Attributes
    ----------
    space, periodic
        Those of the data.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        grid, flag = self.extras.get("space"), self.extras.get("second_order")
        axes = isinstance(grid, Mapping) and all(isinstance(a, str) and np.ndim(x) == 1 for a, x in grid.items())
        listed = (self.extras.get(key) for key in ("periodic", "closed"))
        if not (axes and isinstance(flag, bool) and all(isinstance(own, tuple) for own in listed)):
            raise ValueError("The extras must hold the coordinates of space, periodic, closed and second_order.")
        self.space: dict[str, Floats] = dict(self.extras["space"])
        self.periodic: tuple[str, ...] = self.extras["periodic"]

    @classmethod
    def required_lines(cls, names: tuple[str, ...]) -> list[list[Line]]:
        return [[Line("rate", name) for name in names]]

    @cached_property
    def equations(self) -> dict[str, Expr]:
        """For each field its derivative in time, in SymPy symbols such as ``u`` and ``u_xx``, at full precision."""
        return self.expressions("field")

    def simulate(
        self,
        u0: Any,
        t: Any,
        *,
        space: Mapping[str, Any] | None = None,
        inputs: Mapping[str, Any] | None = None,
        rtol: float = 1e-7,
        verbose: bool | None = None,
    ) -> Any:
        """The fields from `u0` at ``t[0]``, on an even periodic grid. Stiff equations need no setting.

        For other boundaries, see `to_pde`.

        Parameters
        ----------
        u0
            The start: an array of the shape of space for one field, a dict of those, or one of shape (fields, *space).
        t
            The increasing times to return. They do not limit the accuracy.
        space
            The coordinates of another grid, which is taken to be periodic and to end one step short of its period.
        inputs
            For each input, a steady array, its samples at `t`, or a function of time that gives an array.
        rtol
            The error allowed in one step, relative to each field's own size.
        verbose
            Whether to show a progress bar. By default a long run shows one in a terminal or notebook.

        Returns
        -------
        numpy.ndarray or dict
            `u0` with a first axis of time: an array, or a dict of them.

        Raises
        ------
        IntegrationError
            If the fields blow up.
        """
        from geomsindy.methods.fields.periodic import PeriodicGrid, simulate_periodic

        grid = PeriodicGrid(self._even_axes(space), self.extras["closed"] if space is None else ())
        start, alone = self._read_start(u0, grid.shape)
        run = simulate_periodic(self.variables, self.equations, grid, start, t, inputs or {}, rtol, verbose)
        if isinstance(u0, Mapping):
            return dict(zip(self.names, run.swapaxes(0, 1), strict=True))
        return run[:, 0] if alone else run

    def to_pde(self, bc: Any = "auto_periodic_neumann", *, inputs: Mapping[str, Any] | None = None) -> "pde.PDE":
        """The equations as a ``PDE`` of py-pde, whose x, y and z are the axes of `space` in order.

        Parameters
        ----------
        bc
            The boundary conditions, in py-pde's terms. They apply to every derivative that it takes.
        inputs
            For each input that the equations use, a number or a steady ``pde.ScalarField``.
        """
        from geomsindy.methods.fields.conversion import as_pde

        return as_pde(self.variables, self.equations, bc, inputs or {})

    @cached_property
    def variables(self) -> FieldVariables:
        """The names that the terms may hold, and what each derivative stands for."""
        second_order = self.extras["second_order"]
        fields = self.names[: len(self.names) // (1 + second_order)]
        return FieldVariables.of(fields, self.input_names, list(self.space), second_order)

    @cached_property
    def sums(self) -> list[Sum]:
        return [line._replace(kind="field") for line in super().sums]

    def _even_axes(self, space: Mapping[str, Any] | None) -> list[tuple[str, Floats]]:
        if space is None and (bounded := [name for name in self.space if name not in self.periodic]):
            raise ValueError(
                f"simulate needs a periodic grid, but the data was not periodic along {bounded}. If the fields do "
                "repeat, fit with periodic=, or pass space=result.space. For other boundaries, use result.to_pde()."
            )
        space = self.space if space is None else space
        if not isinstance(space, Mapping) or set(space) != set(self.space):
            raise ValueError(f"space must be a dict with the coordinates of each of the axes {list(self.space)}.")
        axes = [(name, finite_array(space[name], f"The axis {name!r}")) for name in self.space]
        for name, x in axes:
            if x.ndim != 1 or len(x) < 4 or not np.ptp(np.diff(x)) < _EVEN * (x[1] - x[0]):
                raise ValueError(f"simulate needs at least 4 points at even steps along {name!r}. Pass such a space=.")
        return axes

    def _read_start(self, u0: Any, shape: tuple[int, ...]) -> tuple[Floats, bool]:
        """The (fields, *space) start, and whether it was given as the one field alone."""
        if isinstance(u0, Mapping) and set(u0) != set(self.names):
            raise ValueError(f"u0 has the fields {list(u0)}, but needs {list(self.names)}. Give a start for each.")
        start = finite_array([u0[name] for name in self.names] if isinstance(u0, Mapping) else u0, "u0")
        alone = len(self.names) == 1 and start.shape == shape
        if not alone and start.shape != (len(self.names), *shape):
            raise ValueError(
                f"u0 has shape {start.shape}, but needs an array of shape {shape} for each of {list(self.names)}. "
                "For another grid, pass its coordinates as space=."
            )
        return start.reshape(-1, *shape), alone
