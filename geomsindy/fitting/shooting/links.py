"""Links between consecutive segments, whose jumps a random forcing of the states must explain.

Each segment alone fixes its start to within some covariance. The jumps between those best starts then have a
block-tridiagonal covariance, to which the forcing adds. Its banded Cholesky factor turns them into further rows of the
least-squares problem, and its determinant completes the marginal likelihood. States are in units of their scale.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.regression.banded import block_columns, forward_solve
from geomsindy.regression.dense import lapack
from geomsindy.regression.factor import merge_factors, reduce_matrix

# Rounding can spoil the covariance where a model is very unstable, or some starts are far less certain than others.
# Its diagonal is raised by the first of these shares that keeps it definite.
_JITTERS = np.geomspace(1e-13, 1e2, 6)
# One segment says little of a hidden state, but a chain of them says nearly as much as of the measured ones.
_MOST_UNEVEN = 100.0


class Whitened(NamedTuple):
    """The jumps as `rows` of [derivatives | residual] with unit noise, and the banded `root` of their covariance."""

    rows: Floats
    root: Floats

    @property
    def log_determinant(self) -> float:
        """Of the jumps' covariance."""
        return float(2 * np.log(self.root[0]).sum())

    def merged(self, factor: Floats) -> Floats:
        """The factor of these rows together with those of `factor`."""
        return merge_factors([factor, reduce_matrix(self.rows)])


class Links:
    """L links, each from the segment `before` to the next, over so long a `duration`.

    Parameters
    ----------
    ends
        (L, d, 1 + d + unknowns) the gap from the segment's end to the next start, and the end's derivatives by its own
        start and by the unknowns.
    changes
        (segments, d, unknowns + 1) each segment's best change of its start: the last column, less the others times
        the change of the unknowns.
    covariances
        (segments, d, d) the uncertainty of that start.
    forced
        The states whose equations can be wrong. The others only say that one state is the rate of another.
    """

    def __init__(
        self, before: Indices, duration: Floats, ends: Floats, changes: Floats, covariances: Floats, forced: Mask
    ) -> None:
        dimension = ends.shape[1]
        self.before, self.duration, self.gaps, self.forced = before, duration, ends[:, :, 0].copy(), forced
        self._transition, self._covariances = ends[:, :, 1 : 1 + dimension].copy(), covariances
        self._jumps = changes[before + 1]
        self._jumps -= self._transition @ changes[before]
        self._jumps[:, :, -1] += self.gaps
        self._jumps[:, :, :-1] += ends[:, :, 1 + dimension :]

    def misfit(self, forcing: Floats) -> float:
        """The price of the present gaps. `forcing` is the variance that each state gains in unit time."""
        with np.errstate(all="ignore"):
            return float((self.gaps**2 / (self.duration[:, None] * forcing)).sum())

    def whiten(self, forcing: Floats) -> Whitened:
        """The rows that the links add to the problem. `forcing` may be zero, which closes the gaps."""
        for jitter in _JITTERS:
            bands = self._bands.copy(order="F")
            bands[0] = np.abs(bands[0]) * (1 + jitter) + (self.duration[:, None] * forcing).ravel()
            root, failed = lapack().dpbtrf(bands, lower=1, overwrite_ab=1)
            if not failed and np.isfinite(root[0]).all():
                return Whitened(forward_solve(root, self._jumps), root)
        raise FloatingPointError("The covariance of the jumps overflows.")

    def whitened(self, whitened: Whitened, jumps: Floats) -> Floats:
        """Further (L, d, k) `jumps`, as k columns of rows like those of `whitened`."""
        return forward_solve(whitened.root, jumps)

    def pulls(self, whitened: Whitened, rows: Floats) -> Floats:
        """The (L, d, k) jumps over their covariance, for k columns of whitened `rows`."""
        return lapack().dtbtrs(whitened.root, rows, "L", "T")[0].reshape(*self.gaps.shape, -1)

    def pulled_starts(self, whitened: Whitened, rows: Floats) -> Floats:
        """(segments, d, k) how far the links move the starts from each one's own best, for k columns of `rows`."""
        pulls = self.pulls(whitened, rows)
        total = np.zeros((len(self._covariances), *pulls.shape[1:]))
        total[self.before] = self._transition.transpose(0, 2, 1) @ pulls
        total[self.before + 1] -= pulls
        return self._covariances @ total

    @cached_property
    def noise(self) -> Floats:
        """(d,) the forcing that would add as much to a typical jump as the uncertainty of the starts does."""
        own = np.median(self._bands[0].reshape(self.gaps.shape) / self.duration[:, None], axis=0)
        return np.minimum(own, _MOST_UNEVEN * own.min())

    @cached_property
    def _bands(self) -> Floats:
        """The covariance of the jumps with no forcing, in LAPACK's lower banded form."""
        count, dimension = self.gaps.shape
        carried = self._transition @ self._covariances[self.before]
        own = carried @ self._transition.transpose(0, 2, 1) + self._covariances[self.before + 1]
        bands = np.zeros((2 * dimension, count * dimension), order="F")
        blocks = block_columns(bands)
        blocks[:, :dimension] = np.tril(own)
        blocks[:-1, dimension:] = -carried[1:] * (np.diff(self.before) == 1)[:, None, None]
        return bands
