"""Action-angle coordinates of a fitted potential, with a chart for each well and for the orbits around them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sympy import Dummy

from geomsindy.arrays import Floats, Indices
from geomsindy.busynet.coordinates import Coordinates, Encoded, batches
from geomsindy.busynet.nodes import input_nodes, wrapped
from geomsindy.busynet.profiles import Profile
from geomsindy.busynet.quadrature import Landscape, Loops
from geomsindy.busynet.roots import bisect, solve_increasing
from geomsindy.jit import compile_evaluator
from geomsindy.symbolic.graph import Graph

# The barriers of an orbit that goes round.
ALL_BARRIERS = -1
# Turning points are sought on a grid that is fine where the data was, and then grows to this many times its size.
_FINE_POINTS, _COARSE_POINTS, _FARTHEST = 384, 64, 1e12
# At this share of the well's size, rounding in E − U and the error of a parabola are both about 1e-8.
_NARROW = 3e-4
# States whose energy and cyclic momentum agree to this share are covered by the data alike.
_SAME_ORBIT = 1e-3
# No two wells lie within so many points of the grid.
_STRETCH = 8


class Basin(NamedTuple):
    """A family of orbits: a position that they pass, and how many barriers they cross."""

    position: float
    barriers: int


class _Orbits(NamedTuple):
    """The `loops` through some states, with their turning points, the barriers that they cross, and their charts."""

    loops: Loops
    low: Floats
    high: Floats
    barriers: Indices
    charts: Indices


@dataclass(frozen=True, eq=False)
class Wells(Coordinates):
    """H = g(q) p²/2 + V(q) + B(q) L² + `offset`, for the moving `pair` (q, p) and perhaps a cyclic momentum L.

    `profiles` holds g, V and B. The data had positions within `extent`, and orbits in each of the `basins`.
    If H is `scalable`, it has no length of its own.
    """

    pair: int
    angle: bool
    profiles: tuple[Profile, ...]
    extent: tuple[float, float]
    scalable: bool
    basins: tuple[Basin, ...] = ()
    offset: float = 0.0
    groups: tuple[float, ...] = ()

    name: ClassVar[str] = "quadrature"

    def at(self, groups: tuple[float, ...]) -> Self:
        return replace(self, groups=groups)

    def with_basins_of(self, states: Floats) -> Self:
        """These coordinates with a chart for each family of orbits among `states`."""
        q, p, _, momentum = self._split(states)
        found = self
        with np.errstate(all="ignore"):
            charts = (orbits := self._orbits(q, p, momentum)).charts
            for run in np.argsort(orbits.high - orbits.low):
                if np.isfinite(orbits.loops.action[run]) and charts[run] < 0:
                    middle = (orbits.low[run] + orbits.high[run]) / 2
                    found = replace(found, basins=(*found.basins, Basin(float(middle), int(orbits.barriers[run]))))
                    charts = found._orbits(q, p, momentum).charts
        order = sorted(found.basins, key=lambda basin: (basin.barriers < 0, basin.barriers, basin.position))
        return replace(self, basins=tuple(order))

    def energy(self, states: Any) -> Any:
        q, p, _, momentum = self._split(states)
        return self.profiles[0](q, self.groups) * p * p * 0.5 + self._height(q, momentum) + self.offset

    def encode(self, states: Floats) -> Encoded:
        parts = []
        with np.errstate(all="ignore"):
            for batch in batches(states):
                q, p, cyclic, momentum = self._split(batch)
                loops, _, _, barriers, charts = self._orbits(q, p, momentum)
                phases, rounds = loops.phase_of(q, p), barriers == ALL_BARRIERS
                angles = loops.angle(phases)[:, 0]
                angles = np.where(rounds, angles + batch[self.pair] - q, wrapped(angles, 0.0))
                rows = self._pairs(loops.action, momentum), self._pairs(angles, cyclic - loops.lead(phases)[:, 0])
                parts.append((*rows, charts))
        return Encoded(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))

    def locate(self, states: Floats) -> tuple[Floats, Indices]:
        q, p, _, momentum = self._split(states)
        with np.errstate(all="ignore"):
            here = self._landscape(q, momentum)
            invariants = np.concatenate([here.height + here.mobility * p**2 / 2, momentum])
            if len(q) > 1:
                # The samples of a run lie on one orbit, and one of them in each stretch of q stands for the rest.
                digits, exponents = np.frexp(invariants.reshape(2, -1))
                places = np.searchsorted(self._grid, q) // _STRETCH
                keys = np.vstack([np.rint(digits / _SAME_ORBIT), exponents, places, np.sign(p)])
                _, first, others = np.unique(np.nan_to_num(keys), axis=1, return_index=True, return_inverse=True)
                actions, charts = super().locate(states[:, first])
                return actions[:, others.ravel()], charts[others.ravel()]
            # An integrator asks about one orbit again and again.
            for known, margins, low, high, found in self._latest[:1]:
                if (np.abs(invariants - known) <= margins).all() and low <= q[0] <= high:
                    return found
            loops, low, high, barriers, charts = self._orbits(q, p, momentum)
        found, beyond = (self._pairs(loops.action, momentum), charts), _SAME_ORBIT * (high - low)[0]
        beyond = np.inf if barriers[0] == ALL_BARRIERS else beyond
        margins = _SAME_ORBIT * np.abs([(loops.action * loops.frequency)[0], momentum[0]])
        self._latest[:] = [(invariants, margins, low[0] - beyond, high[0] + beyond, found)]
        return found

    def decode(self, actions: Floats, angles: Floats, chart: int) -> Floats:
        parts = []
        with np.errstate(all="ignore"):
            for batch in batches(np.vstack([angles, actions])):
                degrees = len(actions)
                angle, action, cyclic, momentum = self._pick(batch[:degrees], batch[degrees:])
                loops = self._loops_of(action, momentum, chart)
                parts.append(self._states(loops, angle[:, None], cyclic[:, None], momentum)[:, :, 0])
        return np.hstack(parts)

    def frequencies(self, actions: Floats, chart: int) -> Floats:
        with np.errstate(all="ignore"):
            found = [self._loops_of(*self._pick(batch, batch)[1::2], chart) for batch in batches(actions)]
        return np.hstack([self._pairs(loops.frequency, loops.drift) for loops in found])

    def advance(self, states: Floats, times: Floats) -> Floats:
        """Each state may have a row of `times` of its own."""
        parts, table = [], np.broadcast_to(times, (states.shape[1], times.shape[-1])).T
        with np.errstate(all="ignore"):
            for batch, own in zip(batches(states), batches(table), strict=True):
                q, p, cyclic, momentum = self._split(batch)
                loops = self._orbits(q, p, momentum).loops
                phases = loops.phase_of(q, p)
                angles = loops.angle(phases) + loops.frequency[:, None] * own.T
                cyclic = cyclic[:, None] - loops.lead(phases) + loops.drift[:, None] * own.T
                parts.append(self._states(loops, angles, cyclic, momentum))
                parts[-1][self.pair] += (batch[self.pair] - q)[:, None]
        return np.concatenate(parts, axis=1)

    def _states(self, loops: Loops, angles: Floats, cyclic: Floats, momentum: Floats) -> Floats:
        phases = loops.phase_at(angles)
        q, p = loops.state(phases)
        return np.concatenate([self._pairs(q, cyclic + loops.lead(phases)), self._pairs(p, momentum[:, None] + 0 * p)])

    def _orbits(self, q: Floats, p: Floats, momentum: Floats) -> _Orbits:
        here, grid, rows = self._landscape(q, momentum), self._grid, np.arange(len(q))
        energy = here.height + here.mobility * p**2 / 2
        heights, well_numbers = self._survey(momentum)
        blocked, place = heights > energy[:, None], np.searchsorted(grid, q)[:, None]
        right, left = blocked & (np.arange(len(grid)) >= place), blocked & (np.arange(len(grid)) < place)
        bounded = right.any(axis=1) & left.any(axis=1)
        last, first = len(grid) - 1 - left[:, ::-1].argmax(axis=1), right.argmax(axis=1)
        ends = bisect(
            lambda x: self._landscape(x, momentum[:, None]).height > energy[:, None],
            np.column_stack([np.minimum(q, grid[(last + 1) % len(grid)]), np.maximum(q, grid[first - 1])]),
            np.column_stack([grid[last], grid[first]]),
        )
        rounds = ~bounded & self._periodic
        low, high = np.where(bounded, ends.T, np.where(rounds, [[-np.pi], [np.pi]], np.nan))
        inner = well_numbers[rows[:, None], np.minimum(np.searchsorted(grid, ends), len(grid) - 1)]
        barriers = np.where(rounds, ALL_BARRIERS, inner[:, 1] - inner[:, 0])
        charts = np.full(len(q), -1)
        for chart, basin in enumerate(self.basins):
            copies = basin.position + 2 * np.pi * self._periodic * np.arange(-1, 2)
            own = well_numbers[:, np.searchsorted(grid, copies)]
            passes = ((inner[:, :1] <= own) & (own <= inner[:, 1:])).any(axis=1)
            charts[(barriers == basin.barriers) & (rounds | (passes & bounded))] = chart
        narrow = _NARROW * (np.abs(low + high) / 2 if self.scalable else np.full(len(q), np.ptp(self.extent)))
        loops = Loops(lambda x: self._landscape(x, momentum[:, None]), energy, low, high, np.sign(p) * rounds, narrow)
        return _Orbits(loops, low, high, barriers, charts)

    def _loops_of(self, actions: Floats, momentum: Floats, chart: int) -> Loops:
        """The orbits with these actions, found by their kinetic energy at the bottom of the well."""
        basin, grid = self.basins[chart], self._grid
        heights, well_numbers = self._survey(momentum)
        own = well_numbers == well_numbers[:, np.searchsorted(grid, basin.position), None]
        lowest = np.clip(np.where(own & np.isfinite(heights), heights, np.inf).argmin(axis=1), 1, len(grid) - 2)
        q = bisect(lambda x: self._landscape(x, momentum).slope > 0, grid[lowest - 1], grid[lowest + 1])
        bottom, wanted = self._landscape(q, momentum), np.abs(actions)

        def orbits(kinetic: Floats) -> _Orbits:
            return self._orbits(
                q, np.copysign(np.sqrt(2 * np.maximum(kinetic, 0) / bottom.mobility), actions), momentum
            )

        def excess(kinetic: Floats) -> tuple[Floats, Floats]:
            loops, _, _, barriers, _ = orbits(kinetic)
            # At the separatrix of a pendulum the action falls by half.
            side = (barriers == ALL_BARRIERS).astype(int) - (basin.barriers == ALL_BARRIERS)
            return np.where(side, side * np.inf, np.abs(loops.action) - wanted), 1 / np.abs(loops.frequency)

        start = bottom.mobility * (wanted / np.ptp(self.extent)) ** 2
        depth = 1e-6 * (np.abs(bottom.height) if self.scalable else self._depth)
        return orbits(solve_increasing(excess, start, 0 * start, start + np.inf, lambda x: x + depth)).loops

    def _survey(self, momentum: Floats) -> tuple[Floats, Indices]:
        """U on the grid for each cyclic momentum, and the number of barriers to the left of each point."""
        heights = self._landscape(self._grid, momentum[:, None]).height
        peaks = (heights[:, 1:-1] > heights[:, :-2]) & (heights[:, 1:-1] >= heights[:, 2:])
        return heights, np.pad(peaks, ((0, 0), (2, 0))).cumsum(axis=1)

    def _split(self, states: Any) -> tuple[Any, Any, Any, Any]:
        """q within half a turn of the data, p, the cyclic angle and its momentum."""
        q, *others = self._pick(*np.split(states, 2))
        return wrapped(q, 0.0 if self._periodic else sum(self.extent) / 2) if self.angle else q, *others

    def _pick(self, positions: Any, momenta: Any) -> tuple[Any, Any, Any, Any]:
        cyclic = [half[1 - self.pair] if len(half) == 2 else np.zeros(half.shape[1]) for half in (positions, momenta)]
        return positions[self.pair], momenta[self.pair], cyclic[0], cyclic[1]

    def _pairs(self, moving: Floats, cyclic: Floats) -> Floats:
        """A row for each degree of freedom."""
        return np.array([cyclic, moving] if self.pair else [moving, cyclic][: len(self.profiles) - 1])

    def _height(self, q: Any, momentum: Any) -> Any:
        _, potential, *barrier = self.profiles
        return sum((each(q, self.groups) * momentum * momentum for each in barrier), potential(q, self.groups))

    def _landscape(self, q: Floats, momentum: Floats) -> Landscape:
        shape = np.broadcast(q, momentum).shape
        arguments = np.empty((2, *shape))
        arguments[0], arguments[1] = q, momentum
        return Landscape(*self._compiled(arguments.reshape(2, -1)).reshape(4, *shape))

    @cached_property
    def _compiled(self) -> Callable[[Floats], Floats]:
        graph = Graph([Dummy(), Dummy()])
        q, momentum = input_nodes(graph, 2)
        height, mobility = self._height(q, momentum)[0].index, self.profiles[0](q, self.groups)[0].index
        slopes = graph.gradient(height)
        return compile_evaluator(graph, [height, slopes.get(0, graph.zero), slopes.get(1, graph.zero), mobility])

    @cached_property
    def _periodic(self) -> bool:
        return self.angle and all(profile.periodic for profile in self.profiles)

    @cached_property
    def _depth(self) -> float:
        """The size of the potential, which sets its rounding."""
        return float(np.abs(self.profiles[1].coefficients).sum())

    @cached_property
    def _grid(self) -> Floats:
        if self._periodic:
            return np.linspace(-4 * np.pi, 4 * np.pi, 2 * _FINE_POINTS + 1)
        positive = any(profile.singular for profile in self.profiles)
        low, high = np.log(self.extent) if positive else self.extent
        fine = np.linspace(-1.5, 1.5, _FINE_POINTS)
        coarse = np.geomspace(1.55, 2 * np.log(_FARTHEST) / (high - low) + 2 if positive else _FARTHEST, _COARSE_POINTS)
        grid = (low + high) / 2 + (high - low) / 2 * np.concatenate([-coarse[::-1], fine, coarse])
        return np.exp(grid) if positive else grid

    @cached_property
    def _latest(self) -> list[Any]:
        return []
