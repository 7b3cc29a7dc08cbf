"""The actions that the training orbits cover, beyond which a forecast is a guess."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.busynet.coordinates import Coordinates
from geomsindy.busynet.encoder import LinearMap
from geomsindy.busynet.runs import Run

# What the orbits vouch for: their neighbourhood, the box around them, any multiple of that box, all that has no more
# action in all, or everything.
NEAR, BOX, RATIOS, TOTAL, ALL = REGIONS = ("near", "box", "ratios", "total", "all")
# The margin round the trained range, as a share of that range and of the unit of length.
_RANGE_MARGIN, _LEAST_MARGIN = 0.02, 0.01
# The network's features vary over a distance of 1, so it cannot bridge a gap of more than twice this.
_REACH = 0.5
# A polynomial H holds a little beyond the largest orbit, whose energy the modes may also share in other ways.
_TOTAL_MARGIN = 1.25
_SAMPLES = 30
_REMEDY = "The model may be far off there. Add orbits that surround this one to the data."


@dataclass(frozen=True, eq=False)
class Coverage:
    """The (orbits, n) `actions` of the training orbits, and the (n,) `scatter` of their samples' radii.

    A radius is √(2I/unit) for a `librating` pair, and I/unit for another, with one of the `units` for each.
    """

    actions: Floats
    scatter: Floats
    librating: Mask
    units: Floats
    region: str

    @classmethod
    def of(cls, actions: Floats, librating: Mask, region: str) -> Self:
        sizes = np.abs(actions).mean(axis=0)
        units = np.ones(len(sizes)) if region == RATIOS else np.where(sizes > 0, sizes, sizes.max())
        return cls(actions, np.zeros(len(sizes)), librating, units, region)

    @classmethod
    def of_network(cls, actions: Floats, frame: LinearMap, region: str) -> Self:
        units = np.where(frame.librating, frame.action, frame.scales[len(frame.kinds) :])
        return cls(actions, np.zeros(len(units)), frame.librating, units, region)

    def with_scatter(self, coordinates: Coordinates, runs: Sequence[Run], chart: int) -> Self:
        """With the scatter of the `runs`, one for each orbit. It takes in both the noise and the map's own error."""
        samples = [states[:: 1 + len(states) // _SAMPLES] for _, states in map(Run.complete, runs)]
        actions, _, charts = coordinates.encode(np.vstack(samples).T)
        errors = self._radii(actions.T) - np.repeat(self._radii(self.actions), list(map(len, samples)), axis=0)
        errors = errors[(charts == chart) & np.isfinite(errors).all(axis=1)]
        return replace(self, scatter=np.sqrt(np.sum(errors**2, axis=0) / max(len(errors), 1)))

    def doubt(self, actions: Floats, labels: Sequence[str], unit: float) -> str | None:
        """Why the model at the (m, n) `actions` may be wrong, if there is a reason. `unit` turns them into J s."""
        if self.region == ALL or not len(actions):
            return None
        if self.region == TOTAL:
            largest, known = actions.sum(axis=1).max(), self.actions.sum(axis=1).max()
            if largest <= _TOTAL_MARGIN * known:
                return None
            return (
                f"A state lies outside the trained actions: their sum is {largest * unit:.4g} J s, and the orbits "
                f"reach {known * unit:.4g}. {_REMEDY}"
            )
        known, starts = self._radii(self.actions), self._radii(actions)
        margin = _RANGE_MARGIN * np.ptp(known, axis=0) + _LEAST_MARGIN + 4 * self.scatter
        for start, pair in np.argwhere((starts < known.min(axis=0) - margin) | (starts > known.max(axis=0) + margin)):
            own, trained = (self._compared(each)[:, pair] for each in (actions, self.actions))
            name, size, suffix = labels[pair], unit, " J s"
            if self.region == RATIOS:
                name, size, suffix = f"the dimensionless share of {name} in their sum", 1.0, ""
            return (
                f"A state lies outside the trained actions: {name} is {own[start] * size:.4g}{suffix}, and the orbits "
                f"span {trained.min() * size:.4g} to {trained.max() * size:.4g}. {_REMEDY}"
            )
        if self.region == NEAR and (_nearest(known, starts) > _REACH).any():
            return f"A state lies in a gap outside the trained actions, far from every orbit of the data. {_REMEDY}"
        return None

    def _compared(self, actions: Floats) -> Floats:
        if self.region != RATIOS:
            return actions
        totals = np.abs(actions).sum(axis=1, keepdims=True)
        return actions / np.where(totals > 0, totals, np.nan)

    def _radii(self, actions: Floats) -> Floats:
        sizes = self._compared(actions) / self.units
        return np.where(self.librating, np.sqrt(2 * np.abs(sizes)), sizes)


def _nearest(known: Floats, points: Floats) -> Floats:
    """The distance from each of `points` to the nearest of `known`."""
    squares = (known**2).sum(axis=1) - 2 * points @ known.T
    return np.sqrt(abs(squares.min(axis=1) + (points**2).sum(axis=1)))
