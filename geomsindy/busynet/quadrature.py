"""Periodic motion in one dimension by quadrature: turning points, the action, and the angle along the orbit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet.roots import solve_increasing

# The rule converges geometrically for a smooth potential, so the larger counts serve kinks and the separatrix.
_NODES = (64, 256, 1024, 4096)
_RESOLVED = 1e-11


class Landscape(NamedTuple):
    """At some positions: the potential U with the centrifugal part, ∂U/∂q, ∂U/∂L, and the inverse mass."""

    height: Floats
    slope: Floats
    turning: Floats
    mobility: Floats


class Loops:
    """N closed orbits, each followed by a phase v that advances by 2π in a period, though not uniformly.

    An orbit that swings has q = middle + reach × cos v. One that goes round, in the direction `sense`, has q = v.

    Parameters
    ----------
    landscape
        Takes (N, points) positions.
    energy, low, high, sense : (N,)
        `sense` is 0 for an orbit that swings between the turning points `low` and `high`.
    narrow : (N,)
        Below this reach, E − U has lost its digits, and the curvature of U is used.

    Attributes
    ----------
    action, frequency, drift : (N,)
        `drift` is the mean rate of the cyclic angle.
    """

    def __init__(
        self,
        landscape: Callable[[Floats], Landscape],
        energy: Floats,
        low: Floats,
        high: Floats,
        sense: Floats,
        narrow: Floats,
    ) -> None:
        self._landscape, self._sense, self._swings = landscape, sense[:, None], (sense == 0)[:, None]
        self._middle, self._reach = ((high + low) / 2)[:, None], ((high - low) / 2)[:, None]
        unresolved, before = np.ones(len(energy), bool), np.full(len(energy), np.inf)
        for count in _NODES:
            phases = 2 * np.pi * (np.arange(count) + 0.5) / count
            here = landscape(self._positions(phases))
            time_slope = self._time_slope(phases, here, energy[:, None], narrow[:, None])
            shift = np.exp(-1j * phases[0] * np.arange(count // 2)) / count
            series = np.fft.rfft([time_slope, time_slope * here.turning])[:, :, : count // 2] * shift
            sizes = np.abs(series[0]) / np.abs(series[0, :, :1])
            tail = sizes[:, count // 3 :].max(axis=1)
            # A tail that has stopped falling is rounding.
            unresolved &= (tail > _RESOLVED) & (tail < before / 2)
            if not unresolved.any():
                break
            before = tail
        self.action = np.mean(self._position_slope(phases) ** 2 / (here.mobility * time_slope), axis=1)
        period = series[0, :, 0].real
        self.frequency, self.drift = 1 / period, series[1, :, 0].real / period
        used = 2 + np.flatnonzero((sizes > 1e-16).any(axis=0)).max(initial=0)
        # The series of dθ/dv − 1, and of the cyclic angle's rate about its mean.
        self._uneven = 2 * series[0, :, 1:used] / period[:, None]
        self._wobble = 2 * (series[1] - self.drift[:, None] * series[0])[:, 1:used]

    def phase_of(self, q: Floats, p: Floats) -> Floats:
        """The (N, 1) phases of one state on each orbit."""
        q, p = q[:, None], p[:, None]
        # The cosine alone loses half its digits near a turning point, where the momentum has them.
        rough = np.arccos(np.clip(np.nan_to_num((q - self._middle) / self._reach), -1, 1))
        sine = -p * self._landscape(q).mobility * self._angle_slope(rough) / self.frequency[:, None]
        return np.where(self._swings, np.arctan2(sine, q - self._middle), q)

    def angle(self, phases: Floats) -> Floats:
        """The angle variable, which passes π/2 at the upper turning point."""
        return phases + np.pi / 2 * self._swings + _integral(self._uneven, phases)

    def lead(self, phases: Floats) -> Floats:
        """How far the cyclic angle is ahead of its angle variable."""
        return _integral(self._wobble, phases)

    def phase_at(self, angles: Floats) -> Floats:
        """The inverse of `angle`."""
        start = angles - np.pi / 2 * self._swings
        return solve_increasing(
            lambda v: (self.angle(v) - angles, self._angle_slope(v)),
            start,
            start - 2 * np.pi,
            start + 2 * np.pi,
            np.ones_like,
        )

    def state(self, phases: Floats) -> tuple[Floats, Floats]:
        """The positions and momenta."""
        q = self._positions(phases)
        speed = self._position_slope(phases) * self.frequency[:, None] / self._angle_slope(phases)
        return q, speed / self._landscape(q).mobility

    def _positions(self, phases: Floats) -> Floats:
        return np.where(self._swings, self._middle + self._reach * np.cos(phases), phases)

    def _position_slope(self, phases: Floats) -> Floats:
        """dq/dv."""
        return np.where(self._swings, -self._reach * np.sin(phases), 1.0)

    def _angle_slope(self, phases: Floats) -> Floats:
        return 1 + _sum(self._uneven, phases)

    def _time_slope(self, phases: Floats, here: Landscape, energy: Floats, narrow: Floats) -> Floats:
        """dt/dv, which is smooth even at the turning points."""
        stiffness = (energy - here.height) / self._position_slope(phases) ** 2
        if (small := self._swings & (self._reach < narrow)).any():
            centre, step = (2 * self._middle + self._positions(phases)) / 3, narrow / 30
            curved = (self._landscape(centre + step).slope - self._landscape(centre - step).slope) / (4 * step)
            stiffness = np.where(small, curved, stiffness)
        return np.where(self._swings, 1.0, self._sense) / np.sqrt(2 * here.mobility * stiffness)


def _sum(series: np.ndarray, phases: Floats) -> Floats:
    """Re Σ series[:, k] exp(i (k + 1) v), for (N, T) phases v."""
    turn = np.exp(1j * phases)
    if turn.shape[1] == 1:
        return np.einsum("ntk,nk->nt", turn[:, :, None] ** np.arange(1, series.shape[1] + 1), series).real
    total = np.zeros_like(turn)
    for coefficient in series.T[::-1]:
        total = (total + coefficient[:, None]) * turn
    return total.real


def _integral(series: np.ndarray, phases: Floats) -> Floats:
    """The integral of `_sum` from 0."""
    series = series / (1j * np.arange(1, series.shape[1] + 1))
    return _sum(series, phases) - series.sum(axis=1).real[:, None]
