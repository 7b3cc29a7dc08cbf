"""The linear problem of multiple shooting at one model, with the starts of the segments projected out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.objective import Point
from geomsindy.fitting.shooting.forcing import Forcing
from geomsindy.fitting.shooting.links import Links, Whitened

# Keeps a start that the measurements do not determine within about a hundred times its variable's size.
_START_RIDGE = 1e-4
# With more rows than this for each component of a start, it hardly matters which variables the start draws on.
_SHORT_SEGMENT = 8


@dataclass(frozen=True, eq=False)
class Linearisation(Point):
    """A model's fit to the segments. The best change of the starts is already allowed for in its `factor`.

    Attributes
    ----------
    states
        (N, d) the model's states; those at the segments' first samples are the starts.
    own_changes
        (segments, d, constants + members + 1) the best change of each segment's start by itself: the last column, less
        the others times the change of the unknowns.
    leverage
        The degrees of freedom that the starts take from each measured variable, each segment by itself.
    unlinked_factor, links, jumps
        The factor of the readings alone, and if there is a forcing, the links between the segments and their rows.
    """

    states: Floats
    own_changes: Floats
    leverage: Floats
    unlinked_factor: Floats
    links: Links | None = None
    jumps: Whitened | None = None
    # It is kept when only the assumed forcing changes.
    find_forcing: Callable[[], Forcing | None] = lambda: None

    @property
    def forcing(self) -> Forcing | None:
        """The likeliest random forcing of the model, which need not be the one that was assumed. None with no links."""
        return self.find_forcing()

    def start_change(self, change: Floats) -> Floats:
        """The (segments, d) best change of the starts, in units of their scale, for a `change` of the unknowns."""
        return self._start_changes(np.append(-change, 1.0)[:, None])[:, :, 0]

    @property
    def start_slopes(self) -> Floats:
        """(segments, d, constants + members) how the best starts move with each unknown."""
        return self._start_changes(-np.eye(self.factor.shape[1])[:, :-1])

    def _start_changes(self, mixtures: Floats) -> Floats:
        changes = self.own_changes @ mixtures
        if self.links is None or self.jumps is None:
            return changes
        return changes + self.links.pulled_starts(self.jumps, self.jumps.rows @ mixtures)


class Projection:
    """Gathers, batch by batch, what `count` segments say of the `nfree` components of their starts.

    Each of the `width` columns that are left is that of an unknown, but for the last, which is the residual's.
    """

    def __init__(self, count: int, nfree: int, width: int, measured: int) -> None:
        self.misfits, self.leverages = np.empty(count), np.full((count, measured), nfree / measured)
        self.changes, self.covariances = np.empty((count, nfree, width)), np.empty((count, nfree, nfree))

    def rows(self, part: slice, tangents: Floats, with_leverage: bool, with_ridge: bool) -> Floats:
        """What the starts leave of the (segments, rows, [residual | start | unknowns]) `tangents` of a `part`.

        A linked segment may be too short to fix its start, and then the ridge's own rows matter.
        """
        (count, length, _), (_, nfree, width) = tangents.shape, self.changes.shape
        residuals, by_start, by_unknowns = tangents[:, :, 0], tangents[:, :, 1 : 1 + nfree], tangents[:, :, 1 + nfree :]
        self.misfits[part] = misfits = np.einsum("sr,sr->s", residuals, residuals)
        if not np.isfinite(misfits.sum()):
            raise FloatingPointError
        products, identity = by_start.transpose(0, 2, 1) @ tangents, np.eye(nfree)
        inverse = np.linalg.inv(products[:, :, 1 : 1 + nfree] * (1 + 1e-14 * identity) + _START_RIDGE * identity)
        changes = inverse @ products[:, :, np.r_[1 + nfree : nfree + width, 0]]
        self.covariances[part], self.changes[part] = inverse, changes
        if with_leverage and length < _SHORT_SEGMENT * nfree:
            shape = (count, -1, self.leverages.shape[1], nfree)
            self.leverages[part] = np.einsum(
                "slmd,slmd->sm", (by_start @ inverse).reshape(shape), by_start.reshape(shape)
            )
        rows = np.empty((count, length + nfree * with_ridge, width))
        left = np.matmul(by_start, changes, out=rows[:, :length])
        np.subtract(by_unknowns, left[:, :, :-1], out=left[:, :, :-1])
        np.subtract(residuals, left[:, :, -1], out=left[:, :, -1])
        if with_ridge:
            rows[:, length:] = np.sqrt(_START_RIDGE) * changes
        return rows.reshape(-1, width)
