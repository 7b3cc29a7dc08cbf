"""The actions that the training orbits cover, beyond which a forecast is a guess."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geomsindy.busynet.encoder import Encoder, Frame
from geomsindy.busynet.tori import Torus

# The margin round the trained range, as a share of that range and of the network's unit of length.
_RANGE_MARGIN, _LEAST_MARGIN = 0.02, 0.01
# The network's features vary over a distance of 1, so it cannot bridge a gap of more than twice this.
_REACH = 0.5


@dataclass(frozen=True, eq=False)
class Coverage:
    """The (orbits, n) `actions` of the training orbits, and the (n,) `scatter` of their samples' radii."""

    actions: np.ndarray
    scatter: np.ndarray

    def doubt(self, encoder: Encoder, actions: np.ndarray) -> str | None:
        """Why the model at the (m, n) `actions` may be wrong, if there is a reason."""
        known, starts = _radii(encoder.frame, self.actions), _radii(encoder.frame, actions)
        margin = _RANGE_MARGIN * np.ptp(known, axis=0) + _LEAST_MARGIN + 4 * self.scatter
        for start, pair in np.argwhere((starts < known.min(axis=0) - margin) | (starts > known.max(axis=0) + margin)):
            return (
                f"A state lies outside the trained actions: I{pair} is {actions[start, pair]:.4g} J s, and the "
                f"orbits span {self.actions[:, pair].min():.4g} to {self.actions[:, pair].max():.4g}. "
                "The model may be far off there. Add orbits that surround this one to the data."
            )
        if len(encoder.weights) and (_nearest(known, starts) > _REACH).any():
            return (
                "A state lies in a gap outside the trained actions, far from every orbit of the data. "
                "The model may be far off there. Add orbits near this one to the data."
            )
        return None


def measure_coverage(encoder: Encoder, tori: Sequence[Torus]) -> Coverage:
    """The coverage of `tori`. The scatter takes in both the noise and the encoder's own error."""
    frame, actions = encoder.frame, np.array([torus.actions for torus in tori])
    variances = []
    for torus, radii in zip(tori, _radii(frame, actions), strict=True):
        states = torus.orbit.samples(range(len(frame.scales)))[1]
        encoded = encoder.encode(states[:: 1 + len(states) // 100].T)[0]
        variances.append(np.mean((_radii(frame, encoded.T) - radii) ** 2, axis=0))
    return Coverage(actions, np.sqrt(np.mean(variances, axis=0)))


def _nearest(known: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The distance from each of `points` to the nearest of `known`."""
    squares = (known**2).sum(axis=1) - 2 * points @ known.T
    return np.sqrt(abs(squares.min(axis=1) + (points**2).sum(axis=1)))


def _radii(frame: Frame, actions: np.ndarray) -> np.ndarray:
    """The (m, n) `actions` as distances in the network's coordinates."""
    momenta = actions / frame.scales[len(frame.kinds) :]
    return np.where(frame.librating, np.sqrt(2 * np.abs(actions) / frame.action), momenta)
