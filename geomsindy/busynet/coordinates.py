"""What every kind of action-angle coordinates can do."""

from abc import ABC, abstractmethod
from dataclasses import fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from geomsindy.arrays import Floats, Indices

_BATCH = 256


class Encoded(NamedTuple):
    """The (n, N) actions and angles of some states, and the chart of each, or −1 if no orbit of the data was in it."""

    actions: Floats
    angles: Floats
    charts: Indices


def batches(columns: np.ndarray) -> list[np.ndarray]:
    """`columns` in parts whose working arrays stay small."""
    return np.array_split(columns, 1 + columns.shape[1] // _BATCH, axis=1)


class Coordinates(ABC):
    """A canonical map to actions and angles. Arrays have a row for each variable, in SI units.

    Attributes
    ----------
    name
        The ``encoder`` of the diagnostics.
    groups
        The scaled dimensionless groups of the parameters at which it is evaluated. Empty if it depends on none.
    compiles
        Whether `locate` has machine code of its own, which pays only if it is called often.
    uniform
        Whether forecasts may keep the actions and advance the angles uniformly.
    """

    name: ClassVar[str]
    compiles: ClassVar[bool] = False
    groups: tuple[float, ...] = ()
    uniform: bool = True

    @abstractmethod
    def encode(self, states: Floats) -> Encoded:
        """The actions and angles of (2n, N) `states`. They are NaN where the motion is unbounded."""

    @abstractmethod
    def decode(self, actions: Floats, angles: Floats, chart: int) -> Floats:
        """The inverse of `encode`."""

    @abstractmethod
    def frequencies(self, actions: Floats, chart: int) -> Floats:
        """∂H/∂I."""

    @abstractmethod
    def energy(self, states: Any) -> Any:
        """H at `states` of numbers or of `Node`."""

    def advance(self, states: Floats, times: Floats) -> Floats:
        """The (2n, N, T) states after each of `times`."""
        actions, angles, _ = self.encode(states)
        angles = angles[:, :, None] + self.frequencies(actions, 0)[:, :, None] * times
        moved = self.decode(np.repeat(actions, len(times), axis=1), angles.reshape(len(angles), -1), 0)
        return moved.reshape(*states.shape, len(times))

    def locate(self, states: Floats) -> tuple[Floats, Indices]:
        """The actions and charts alone, well enough to tell whether the data covers them, at each call of ``rhs``."""
        actions, _, charts = self.encode(states)
        return actions, charts

    def at(self, groups: tuple[float, ...]) -> Self:
        """The coordinates at other `groups`, if they depend on any."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone, without machine code."""
        return {part.name: getattr(self, part.name) for part in fields(self)}  # type: ignore[arg-type]
