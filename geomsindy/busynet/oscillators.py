"""Action-angle coordinates of coupled oscillators, from the normal form of a fitted polynomial H."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from sympy import Symbol

from geomsindy.arrays import Floats, Indices
from geomsindy.busynet.birkhoff import BirkhoffSeries, highest_order, normal_form
from geomsindy.busynet.coordinates import Coordinates, Encoded, batches
from geomsindy.busynet.groups import at_groups
from geomsindy.busynet.nodes import Node, field_nodes, input_nodes
from geomsindy.busynet.polynomials import Monomials, polynomial_slopes, polynomial_value
from geomsindy.integrators.adaptive.simulation import simulate
from geomsindy.integrators.field import VectorField
from geomsindy.symbolic.graph import Graph

_NEWTON_STEPS = 25


@dataclass(frozen=True, eq=False)
class Oscillators(Coordinates):
    """H = action × Σ coefficient × x^powers in x = (z − `centre`)/`scales`, with its normal form up to `order`.

    The two scales of each pair multiply to the action. `coefficients` has a column for each monomial of the groups.
    Unless the motion is `uniform`, as at a resonance it is not, a forecast integrates H.
    """

    centre: Floats
    scales: Floats
    powers: Indices
    coefficients: Floats
    order: int = 2
    uniform: bool = True
    groups: tuple[float, ...] = ()

    name: ClassVar[str] = "normal form"

    def at(self, groups: tuple[float, ...]) -> Self:
        # Other groups may bring a resonance, so only a linear system is sure to stay uniform.
        return replace(self, groups=groups, uniform=self.linear)

    @property
    def linear(self) -> bool:
        return bool(self.powers.sum(axis=1).max() == 2)

    def truncated(self, order: int, uniform: bool) -> Self:
        """The same series, cut off elsewhere."""
        other = replace(self, order=order, uniform=uniform)
        vars(other)["series"] = self.series
        return other

    @cached_property
    def series(self) -> BirkhoffSeries | None:
        """The normal form in x, or None if H has no minimum."""
        return normal_form(self.powers, self._weights, highest_order(len(self.scales) // 2))

    @property
    def action(self) -> float:
        return float(self.scales[0] * self.scales[len(self.scales) // 2])

    def energy(self, states: Any) -> Any:
        lowest = polynomial_value(self.powers, self._weights, self._map[1][:, :1].real)[0]
        return (polynomial_value(self.powers, self._weights, self._scaled(states)) - lowest) * self.action

    def encode(self, states: Floats) -> Encoded:
        with np.errstate(all="ignore"):
            amplitudes = np.hstack([self._amplitudes(batch) for batch in batches(self._scaled(states))])
        return Encoded(self.action * np.abs(amplitudes) ** 2, -np.angle(amplitudes), np.zeros(states.shape[1], np.intp))

    def decode(self, actions: Floats, angles: Floats, chart: int) -> Floats:
        (monomials, states, _), amplitudes = self._map, np.sqrt(actions / self.action) * np.exp(-1j * angles)
        scaled = [(states @ monomials.values(np.vstack([a, a.conj()]))).real for a in batches(amplitudes)]
        return self.centre[:, None] + self.scales[:, None] * np.hstack(scaled)

    def frequencies(self, actions: Floats, chart: int) -> Floats:
        monomials, energy, _ = self._series()
        own, conjugate = np.hsplit(monomials.powers, 2)
        kept = (own == conjugate).all(axis=1) & (monomials.degrees <= self.order)
        slopes = (polynomial_slopes(own[kept], actions / self.action, mode) for mode in range(len(actions)))
        return np.array([energy[kept].real @ each for each in slopes])

    def advance(self, states: Floats, times: Floats) -> Floats:
        return super().advance(states, times) if self.uniform else self.integrate(states, times)

    def integrate(self, states: Floats, times: Floats) -> Floats:
        """Like `advance`, by time steps on the polynomial. The times may be in any order."""
        moved = np.repeat(self._scaled(states)[:, :, None], len(times), axis=2)
        for sign in (1, -1):
            if (chosen := sign * times > 0).any():
                spans, places = np.unique(sign * times[chosen], return_inverse=True)
                starts = np.ascontiguousarray(self._scaled(states).T)
                paths = simulate(self._field, starts, sign * np.append(0, spans), [], 1e-11, 1e-13, False)
                moved[:, :, chosen] = paths.transpose(2, 0, 1)[:, :, 1 + places]
        return self.centre[:, None, None] + self.scales[:, None, None] * moved

    def _scaled(self, states: Any) -> Any:
        return (states - self.centre[:, None]) / self.scales[:, None]

    def _amplitudes(self, points: Floats) -> np.ndarray:
        """Invert the series by Newton's method. NaN where that fails, far from the equilibrium."""
        (monomials, states, slopes), size = self._map, len(points)
        found = np.linalg.solve(states[:, 1 : size + 1], points - states[:, :1])[: size // 2]
        for _ in range(_NEWTON_STEPS):
            values = monomials.values(np.vstack([found, found.conj()]))
            misses, jacobians = points - (states @ values).real, (slopes @ values).transpose(2, 1, 0)
            sound = np.abs(np.linalg.det(jacobians)) > 1e-6
            jacobians[~sound] = np.eye(size)
            steps = np.where(sound, np.linalg.solve(jacobians, misses.T[:, :, None])[:, : size // 2, 0].T, np.nan)
            found = found + steps
            if not (moving := np.abs(steps).max(axis=0) > 1e-9).any():
                break
        return np.where(moving, np.nan, found)

    def _series(self) -> BirkhoffSeries:
        if self.series is None:
            raise ValueError(
                "The fitted H has no stable equilibrium at these constants. Use ones nearer to the data's."
            )
        return self.series

    @cached_property
    def _weights(self) -> Floats:
        return at_groups(self.coefficients, self.groups)

    @cached_property
    def _map(self) -> tuple[Monomials, np.ndarray, np.ndarray]:
        """The monomials below the order, the states as polynomials in them, and their derivatives."""
        monomials = Monomials(len(self.scales), self.order - 1)
        states = self._series().states[:, : len(monomials)]
        return monomials, states, np.array([(slope @ states.T).T for slope in monomials.slopes])

    @property
    def _field(self) -> VectorField:
        return _polynomial_field(tuple(map(tuple, self.powers.tolist()))).bound(tuple(self._weights.tolist()))


@lru_cache(maxsize=8)
def _polynomial_field(powers: tuple[tuple[int, ...], ...]) -> VectorField:
    """The field in x, compiled once for any coefficients."""
    size, names = len(powers[0]), tuple(f"c{term}" for term in range(len(powers)))

    def source(graph: Graph) -> list[int]:
        coefficients = np.array([Node(graph, graph.node(Symbol(name))) for name in names])
        energy = polynomial_value(np.array(powers), coefficients, input_nodes(graph, size)[:, 0])
        return field_nodes(graph, energy, np.ones(size // 2))

    return VectorField(tuple(f"x{i}" for i in range(size)), (), source, names)
