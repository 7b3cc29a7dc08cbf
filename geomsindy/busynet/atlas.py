"""The whole map at the reference constants: the reductions, the coordinates of the core, and what its charts cover."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sympy import Expr

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.busynet.coordinates import Coordinates, Encoded
from geomsindy.busynet.coverage import Coverage
from geomsindy.busynet.formula import action_symbols
from geomsindy.busynet.reduction import Reduction, SpaceRotation


@dataclass(frozen=True, eq=False)
class Atlas:
    """The `reductions` lead, in turn, from the states to those of the `core`, which has a coverage for each chart."""

    reductions: tuple[Reduction, ...]
    core: Coordinates
    coverages: tuple[Coverage, ...]

    @property
    def free(self) -> int:
        """How many of the last pairs are a centre of mass and its momentum."""
        return sum(reduction.free for reduction in self.reductions)

    @property
    def degrees(self) -> int:
        spatial = sum(isinstance(reduction, SpaceRotation) for reduction in self.reductions)
        return len(self.coverages[0].librating) + spatial + self.free

    @cached_property
    def core_actions(self) -> list[Expr]:
        """The actions of the core, in the symbols of the whole's."""
        actions: list[Expr] = list(action_symbols(self.degrees))
        for reduction in self.reductions:
            actions = reduction.core_actions(actions)
        return actions

    def librating(self, chart: int) -> Mask:
        """Which actions are areas, and cannot be negative."""
        pairs = zip(self.core_actions, self.coverages[chart].librating, strict=True)
        areas = {term for action, swings in pairs if swings for term in action.free_symbols}
        areas |= {term for action in self.core_actions for term in action.args if action.is_Add and term.is_Symbol}
        return np.array([symbol in areas for symbol in action_symbols(self.degrees)])

    def encode(self, states: Floats) -> Encoded:
        core, rests = self._split(states)
        actions, angles, charts = self.core.encode(core)
        return Encoded(*self._lift(actions, angles, rests), charts)

    def with_rest_of(self, states: Floats, actions: Floats) -> Floats:
        """The actions of the whole on an orbit with the samples `states`, given those of its core."""
        own = np.repeat(actions[:, None], states.shape[1], axis=1)
        return np.median(self._lift(own, own, self._split(states)[1])[0], axis=1)

    def decode(self, actions: Floats, angles: Floats, chart: int) -> Floats:
        actions, angles, rests = self._lower(actions, angles)
        return self._join(self.core.decode(actions, angles, chart), rests)

    def frequencies(self, actions: Floats, chart: int) -> Floats:
        actions, _, rests = self._lower(actions, actions)
        rates = self.core.frequencies(actions, chart)
        for reduction, rest in zip(self.reductions[::-1], rests[::-1], strict=True):
            rates = reduction.frequencies(rates, rest)
        return rates

    def energy(self, states: Any) -> Any:
        """H at numbers or nodes."""
        parts = []
        for reduction in self.reductions:
            states, part = reduction.energy_parts(states)
            parts.append(part)
        return sum(parts, self.core.energy(states))

    def advance(self, states: Floats, times: Floats) -> Floats:
        """The (2n, N, T) states after each of `times`."""
        core, rests = self._split(states)
        moved = [reduction.drift(rest, times) for reduction, rest in zip(self.reductions, rests, strict=True)]
        return self._join(self.core.advance(core, times), moved)

    def doubt_of_states(self, states: Floats, unit: float, often: bool) -> str | None:
        """Why the model may be wrong at `states`. A check that is made `often` may first compile."""
        core, rests = self._split(states[:, np.isfinite(states).all(axis=0)])
        if not core.size:
            return None
        actions, charts = self.core.locate(core) if often or not self.core.compiles else self.core.encode(core)[::2]
        return self._doubt(actions, charts, rests, unit)

    def doubt_of_actions(self, actions: Floats, chart: int, unit: float) -> str | None:
        """Why the model may be wrong at `actions`."""
        actions = self._lower(actions, actions)[0]
        actions = actions[:, np.isfinite(actions).all(axis=0)]
        return self._doubt(actions, np.full(actions.shape[1], chart), [], unit)

    def _doubt(self, actions: Floats, charts: Indices, rests: list[Floats], unit: float) -> str | None:
        if not np.isfinite(actions).all():
            return (
                "A state lies outside the trained actions, so far that the model has no closed orbit through it, and "
                "its actions are NaN. If the motion is bounded there, add such orbits to the data."
            )
        if (charts < 0).any():
            return (
                "A state lies outside the trained actions, in a well or beyond a separatrix where the data has no "
                "orbit. The model may be far off there. Add such orbits to the data."
            )
        labels = [str(action) for action in self.core_actions]
        doubts = [each.doubt(actions[:, charts == chart].T, labels, unit) for chart, each in enumerate(self.coverages)]
        doubts += [reduction.doubt(rest) for reduction, rest in zip(self.reductions, rests, strict=False)]
        return next(filter(None, doubts), None)

    def _split(self, states: Floats) -> tuple[Floats, list[Floats]]:
        rests = []
        for reduction in self.reductions:
            with np.errstate(invalid="ignore"):
                states, rest = reduction.split(states)
            rests.append(rest)
        return states, rests

    def _join(self, core: Floats, rests: list[Floats]) -> Floats:
        for reduction, rest in zip(self.reductions[::-1], rests[::-1], strict=True):
            with np.errstate(invalid="ignore"):
                core = reduction.join(core, rest)
        return core

    def _lift(self, actions: Floats, angles: Floats, rests: list[Floats]) -> tuple[Floats, Floats]:
        for reduction, rest in zip(self.reductions[::-1], rests[::-1], strict=True):
            actions, angles = reduction.lift(actions, angles, rest)
        return actions, angles

    def _lower(self, actions: Floats, angles: Floats) -> tuple[Floats, Floats, list[Floats]]:
        rests = []
        for reduction in self.reductions:
            actions, angles, rest = reduction.lower(actions, angles)
            rests.append(rest)
        return actions, angles, rests
