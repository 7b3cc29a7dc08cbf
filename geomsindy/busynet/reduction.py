"""Canonical changes of variables that split off a conserved total or angular momentum.

Each takes states to those of a smaller `core` system and to a `rest`, which stays or drifts. The actions and angles
of the whole follow from the core's and the rest. Arrays have a row for each variable.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sympy import Abs, Expr

from geomsindy.arrays import Floats
from geomsindy.busynet.nodes import wrapped

Pair = tuple[Floats, Floats]


class Reduction(ABC):
    """One such change. `free` counts the last pairs, which drift, and have a momentum and a position as variables."""

    name: ClassVar[str]
    free: int = 0

    @abstractmethod
    def split(self, states: Floats) -> Pair:
        """The core's states and the rest."""

    @abstractmethod
    def join(self, core: Floats, rest: Floats) -> Floats:
        """The inverse of `split`."""

    @abstractmethod
    def lift(self, actions: Floats, angles: Floats, rest: Floats) -> Pair:
        """The actions and angles of the whole, from the core's."""

    @abstractmethod
    def lower(self, actions: Floats, angles: Floats) -> tuple[Floats, Floats, Floats]:
        """The inverse of `lift`."""

    @abstractmethod
    def frequencies(self, core: Floats, rest: Floats) -> Floats:
        """Those of the whole, from the core's."""

    @abstractmethod
    def energy_parts(self, states: Any) -> tuple[Any, Any]:
        """Core states with the same energy, and the energy of the rest, for numbers or nodes."""

    def drift(self, rest: Floats, times: Floats) -> Floats:
        """The (rest, N, T) rest after each of `times`."""
        return rest[:, :, None] + 0 * times

    def core_actions(self, actions: list[Expr]) -> list[Expr]:
        """The core's actions in the symbols of the whole's."""
        return actions[: len(actions) - self.free]

    def doubt(self, rest: Floats) -> str | None:
        """Why the data does not show that the model holds for this `rest`, if there is a reason."""
        return None


@dataclass(frozen=True, eq=False)
class Translation(Reduction):
    """Relative positions and then the centre of mass, as `matrix` times q. Each axis has one of the total `masses`.

    If the centre never moved in the data, `resting` has the rest, and how far that may be off, as its two columns.
    """

    matrix: Floats
    masses: Floats
    resting: Floats | None = None

    name: ClassVar[str] = "translation"

    @property
    def free(self) -> int:  # type: ignore[override]
        return len(self.masses)

    def split(self, states: Any) -> Pair:
        q, p = np.split(states, 2)
        q, p = self.matrix @ q, np.linalg.inv(self.matrix).T @ p
        return np.vstack([q[: -self.free], p[: -self.free]]), np.vstack([q[-self.free :], p[-self.free :]])

    def join(self, core: Floats, rest: Floats) -> Floats:
        q, p = map(np.concatenate, zip(np.split(core, 2), np.split(rest, 2), strict=True))
        return np.concatenate([np.tensordot(np.linalg.inv(self.matrix), q, 1), np.tensordot(self.matrix.T, p, 1)])

    def lift(self, actions: Floats, angles: Floats, rest: Floats) -> Pair:
        return np.vstack([actions, rest[self.free :]]), np.vstack([angles, rest[: self.free]])

    def lower(self, actions: Floats, angles: Floats) -> tuple[Floats, Floats, Floats]:
        return actions[: -self.free], angles[: -self.free], np.vstack([angles[-self.free :], actions[-self.free :]])

    def frequencies(self, core: Floats, rest: Floats) -> Floats:
        return np.vstack([core, rest[self.free :] / self.masses[:, None]])

    def energy_parts(self, states: Any) -> tuple[Any, Any]:
        core, rest = self.split(states)
        return core, (0.5 / self.masses) @ (rest[self.free :] * rest[self.free :])

    def drift(self, rest: Floats, times: Floats) -> Floats:
        rates = np.vstack([rest[self.free :] / self.masses[:, None], 0 * rest[self.free :]])
        return rest[:, :, None] + rates[:, :, None] * times

    def doubt(self, rest: Floats) -> str | None:
        if self.resting is None or (np.abs(rest - self.resting[:, :1]) <= self.resting[:, 1:]).all():
            return None
        return (
            "A state lies outside the trained actions: the centre of mass rested at one place in every run, so the "
            "data does not show that it is free, as the model takes it to be. Add a run in which it moves."
        )


@dataclass(frozen=True)
class PlaneRotation(Reduction):
    """From (x, y) to the radius and an angle that counts in the sense of the motion. The rest is that sense."""

    name: ClassVar[str] = "plane"

    def split(self, states: Floats) -> Pair:
        x, y, p_x, p_y = states
        radius, moment = np.hypot(x, y), x * p_y - y * p_x
        sense = np.where(moment < 0, -1.0, 1.0)
        return np.array([radius, sense * np.arctan2(y, x), (x * p_x + y * p_y) / radius, sense * moment]), sense[None]

    def join(self, core: Floats, rest: Floats) -> Floats:
        radius, angle, radial, moment = core
        direction = np.exp(1j * rest[0] * angle)
        q, p = radius * direction, (radial + 1j * rest[0] * moment / radius) * direction
        return np.array([q.real, q.imag, p.real, p.imag])

    def lift(self, actions: Floats, angles: Floats, rest: Floats) -> Pair:
        return self.frequencies(actions, rest), self.frequencies(angles, rest)

    def lower(self, actions: Floats, angles: Floats) -> tuple[Floats, Floats, Floats]:
        sense = np.where(actions[1:] < 0, -1.0, 1.0)
        return *self.lift(actions, angles, sense), sense

    def frequencies(self, core: Floats, rest: Floats) -> Floats:
        return np.vstack([core[:1], core[1:] * rest])

    def energy_parts(self, states: Any) -> tuple[Any, Any]:
        x, y, p_x, p_y = states
        return _radial([x, y], [p_x, p_y], [x * p_y - y * p_x]), 0.0

    def core_actions(self, actions: list[Expr]) -> list[Expr]:
        return [actions[0], Abs(actions[1])]


@dataclass(frozen=True)
class SpaceRotation(Reduction):
    """From (x, y, z) to the radius and the angle from the ascending node, in the plane of the orbit.

    The rest is the longitude of the node, and the cosine and sine of the inclination. The actions are those of
    spherical coordinates: the radial one, L − |L_z| and L_z.
    """

    name: ClassVar[str] = "space"

    def split(self, states: Floats) -> Pair:
        q, p = np.split(states, 2)
        moments, radius = np.cross(q, p, axis=0), np.linalg.norm(q, axis=0)
        tilt = np.arctan2(np.hypot(*moments[:2]), moments[2])
        rest = np.array([np.arctan2(moments[0], 0.0 - moments[1]), np.cos(tilt), np.sin(tilt)])
        node, across = _plane(rest)
        angle = np.arctan2(np.sum(q * across, axis=0), np.sum(q * node, axis=0))
        return np.array([radius, angle, np.sum(q * p, axis=0) / radius, np.linalg.norm(moments, axis=0)]), rest

    def join(self, core: Floats, rest: Floats) -> Floats:
        (node, across), (x, y, p_x, p_y) = _plane(rest), PlaneRotation().join(core, np.ones(1))
        return np.concatenate([x * node + y * across, p_x * node + p_y * across])

    def lift(self, actions: Floats, angles: Floats, rest: Floats) -> Pair:
        longitude, cosine, sine = rest
        polar, vertical = actions[1] * sine**2 / (1 + np.abs(cosine)), actions[1] * cosine
        return np.array([actions[0], polar, vertical]), np.vstack([angles, longitude + _sense(rest) * angles[1]])

    def lower(self, actions: Floats, angles: Floats) -> tuple[Floats, Floats, Floats]:
        radial, polar, vertical = actions
        moment = polar + np.abs(vertical)
        rest = np.array([angles[2], vertical / moment, np.sqrt(polar * (moment + np.abs(vertical))) / moment])
        rest[0] -= _sense(rest) * angles[1]
        return np.array([radial, moment]), angles[:2], rest

    def frequencies(self, core: Floats, rest: Floats) -> Floats:
        return np.vstack([core, _sense(rest) * core[1]])

    def energy_parts(self, states: Any) -> tuple[Any, Any]:
        x, y, z, p_x, p_y, p_z = states
        return _radial([x, y, z], [p_x, p_y, p_z], [y * p_z - z * p_y, z * p_x - x * p_z, x * p_y - y * p_x]), 0.0

    def core_actions(self, actions: list[Expr]) -> list[Expr]:
        return [actions[0], actions[1] + Abs(actions[2])]


@dataclass(frozen=True)
class SphereRotation(SpaceRotation):
    """The same from spherical coordinates, which stand in the `columns` of the radius, polar angle and longitude.

    The polar angle counts from the pole or, as a `latitude`, from the equator. H is written for L_z > 0 unless some
    orbit was `retrograde`.
    """

    columns: tuple[int, ...]
    latitude: bool
    retrograde: bool

    name: ClassVar[str] = "sphere"

    def cartesian(self, states: Floats) -> Floats:
        """The states in (x, y, z)."""
        radius, polar, longitude, radial, tilting, vertical = self._ordered(states)
        outward, south, east = _directions(polar, longitude)
        return np.vstack(
            [radius * outward, radial * outward + (tilting * south + vertical / np.sin(polar) * east) / radius]
        )

    def split(self, states: Floats) -> Pair:
        core, rest = super().split(self.cartesian(states))
        # The node takes up the whole turns of the longitude, which is within a quarter turn of this mean.
        rest[0] = wrapped(rest[0], states[self.columns[2]] - _sense(rest) * core[1])
        return core, rest

    def join(self, core: Floats, rest: Floats) -> Floats:
        q, p = np.split(super().join(core, rest), 2)
        polar = np.arctan2(np.hypot(*q[:2]), q[2])
        longitude = wrapped(np.arctan2(q[1], q[0]), rest[0] + _sense(rest) * core[1])
        tilting = core[0] * np.sum(p * _directions(polar, longitude)[1], axis=0)
        polar, tilting = (np.pi / 2 - polar, -tilting) if self.latitude else (polar, tilting)
        order = np.argsort(self.columns)
        return np.array([core[0], polar, longitude, core[2], tilting, core[3] * rest[1]])[[*order, *(3 + order)]]

    def energy_parts(self, states: Any) -> tuple[Any, Any]:
        radius, polar, _, radial, tilting, vertical = self._ordered(states)
        sideways = vertical / np.sin(polar)
        return np.array([radius, radius * 0.0, radial, (tilting * tilting + sideways * sideways) ** 0.5]), 0.0

    def lift(self, actions: Floats, angles: Floats, rest: Floats) -> Pair:
        actions, angles = super().lift(actions, angles, rest)
        return actions[np.argsort(self.columns)], angles[np.argsort(self.columns)]

    def lower(self, actions: Floats, angles: Floats) -> tuple[Floats, Floats, Floats]:
        return super().lower(actions[list(self.columns)], angles[list(self.columns)])

    def frequencies(self, core: Floats, rest: Floats) -> Floats:
        return super().frequencies(core, rest)[np.argsort(self.columns)]

    def core_actions(self, actions: list[Expr]) -> list[Expr]:
        radial, polar, vertical = (actions[column] for column in self.columns)
        return [radial, polar + (Abs(vertical) if self.retrograde else vertical)]

    def _ordered(self, states: Any) -> list[Any]:
        rows = [states[half + column] for half in (0, 3) for column in self.columns]
        if self.latitude:
            rows[1], rows[4] = rows[1] * -1.0 + np.pi / 2, rows[4] * -1.0
        return rows


def _radial(q: list[Any], p: list[Any], moments: list[Any]) -> Any:
    """Polar states at the angle 0."""
    radius, outward, moment = (
        sum(a * b for a, b in zip(*both, strict=True)) for both in ((q, q), (q, p), (moments, moments))
    )
    return np.array([radius**0.5, radius * 0.0, outward * radius**-0.5, moment**0.5])


def _sense(rest: Floats) -> Floats:
    return np.where(rest[1] < 0, -1.0, 1.0)


def _plane(rest: Floats) -> Pair:
    """The direction of the ascending node, and that a quarter turn further along the orbit."""
    longitude, cosine, sine = rest
    node = np.array([np.cos(longitude), np.sin(longitude), 0 * longitude])
    return node, np.array([-node[1] * cosine, node[0] * cosine, sine])


def _directions(polar: Floats, longitude: Floats) -> tuple[Floats, Floats, Floats]:
    """Outward, south and east."""
    level = np.array([np.cos(longitude), np.sin(longitude)])
    outward, south = [*np.sin(polar) * level, np.cos(polar)], [*np.cos(polar) * level, -np.sin(polar)]
    return np.array(outward), np.array(south), np.array([-level[1], level[0], 0 * polar])
