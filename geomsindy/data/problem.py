"""What all data objects share: their size and the names of their variables."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from geomsindy.console import Printable
from geomsindy.data.names import default_names, require_distinct
from geomsindy.data.units import full_turn


class IdentificationProblem(Printable, ABC):
    """Base class of the data that `identify` takes: `TrainingData`, `TrajectoryData` and `GridData`.

    Attributes
    ----------
    names
        The names of the measured variables, or None if the method picks them.
    inputs
        The samples of each measured drive, by name.
    units
        The known units, by the name of a variable or an input, and ``"t"``.
    """

    names: tuple[str, ...] | None
    inputs: Mapping[str, Any]
    units: dict[str, str]

    @property
    @abstractmethod
    def nsamples(self) -> int:
        """The number of snapshots, or of pairs of consecutive states."""

    @property
    @abstractmethod
    def dimension(self) -> int:
        """The number of components of a full state."""

    def state_names(self, hamiltonian: bool = False) -> tuple[str, ...]:
        """The names of the full state. The defaults are ``x0, x1, …``, or ``q0, …, p0, …`` if `hamiltonian`."""
        if hamiltonian and self.dimension % 2:
            raise ValueError(
                f"A phase-space state is (q, p) and needs an even dimension, but the data has the odd dimension "
                f"{self.dimension}. Add the momenta, pass second_order=True to TrajectoryData.from_series if only "
                "positions were measured, or use SINDy."
            )
        names = self._state_names(hamiltonian)
        if self.inputs:
            require_distinct((*names, *self.inputs))
        return names

    @property
    def turns(self) -> dict[str, float]:
        """One full turn, such as 360, for each variable or input whose unit is an angle other than the radian."""
        turns = {name: full_turn(unit) for name, unit in self.units.items()}
        return {name: turn for name, turn in turns.items() if turn and turn != 2 * math.pi}

    def _spellings(self) -> list[tuple[str, ...]]:
        """Each way of naming the state. Until a method is chosen, an unnamed variable answers to both its defaults."""
        return [self._state_names(hamiltonian) for hamiltonian in ([False] if self.dimension % 2 else [False, True])]

    def _state_names(self, hamiltonian: bool) -> tuple[str, ...]:
        return self.names or default_names(self.dimension, hamiltonian)

    def _describe_variables(self) -> str:
        text = f"variables {list(self.state_names())}" if self.names else f"dimension {self.dimension}"
        return f"{text}, inputs {list(self.inputs)}" if self.inputs else text
