"""What a map misses beyond the noise, and the reasons to doubt it."""

from dataclasses import replace

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.equation_error.reduction import Snapshots, reduce_snapshots
from geomsindy.fitting.equation_error.system import NOISE_FLOOR, ReducedProblem
from geomsindy.fitting.maps.estimate import RATIOS, Estimate
from geomsindy.fitting.noise import spread
from geomsindy.regression.dense import column_norms
from geomsindy.regression.selection import noise_gain

# Chance alone seldom lowers the deviance by this much.
_EVIDENT = 12.0
_EXAMINED = 3000
# An error under the first share of a variable's spread draws no warning. No forcing can exceed the second, but turns
# of an angle that are counted wrongly do.
_NOTABLE, _IMPOSSIBLE = 0.01, 2.0
# Chance correlations stay below this many standard errors.
_SIGNIFICANT = 4.5
# The fitted states hold a little of the surprises, which passes for a systematic share of up to this.
_SLIGHT, _NEIGHBOURS = 0.1, 8
_FEW_SPARE_READINGS = 12
# However noisy the data, terms that differ by more than this share are told apart.
_NEARLY_DEPENDENT = 1e-2
# A free run follows the data while it is within this many spreads.
_FOLLOWS, _LONGEST_RUN = 0.1, 20_000


class Account:
    """The error of `estimate`'s model.

    Attributes
    ----------
    forced
        Whether the data calls for a forcing.
    systematic
        The share of the variance of each variable's surprises that is a function of the state, or that lasts.
    shares
        The size of the error in each variable, random or not, as a share of that variable's spread.
    """

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, ratio = estimate, RATIOS[estimate.rung]
        self.forced = estimate.deviances[0] - estimate.deviance > _EVIDENT
        self.systematic = _systematic_shares(estimate) * (estimate.levels > NOISE_FLOOR * estimate.sizes)
        self._variances = (estimate.levels / estimate.sizes) ** 2
        self.shares = np.sqrt(self._variances * np.maximum(self.forced * ratio / (1 + ratio), self.systematic))

    @property
    def systematic_misfit(self) -> float:
        """What a term must explain to be more than an imitation of the error: as much as that, or a notable part."""
        return float(np.minimum(self.systematic, _NOTABLE**2 / self._variances).mean() * self._estimate.steps)

    @property
    def horizon(self) -> int:
        """For how many steps the free run from the start of the longest stretch follows the data."""
        shooting, point = self._estimate.shooting, self._estimate.point
        stretches = shooting.record.stretches
        longest = stretches.take(np.argsort(-stretches.length, kind="stable")[:1])
        if not len(longest.first):
            return 1
        longest = longest._replace(length=np.minimum(longest.length, _LONGEST_RUN))
        run = replace(shooting, segments=longest, forcing=None)
        errors = (run.trace(point.parameters, point.states) - point.states)[run.covered, : len(self.shares)]
        return int(np.minimum.accumulate((np.abs(errors) < _FOLLOWS * self._estimate.sizes).all(axis=1)).sum()) - 1


def _systematic_shares(estimate: Estimate) -> Floats:
    """A surprise is what the readings so far do not predict of the next. Those of a right model are independent."""
    from scipy.spatial import KDTree

    shooting, point = estimate.shooting, estimate.point
    assert point.links is not None
    rows = shooting.segments.first[point.links.before][:_EXAMINED]
    surprises = estimate.jumps.rows[:, -1].reshape(-1, len(shooting.scale))
    surprises = surprises[:_EXAMINED, : shooting.record.measured].clip(-_SIGNIFICANT, _SIGNIFICANT)
    if len(rows) <= 4 * _NEIGHBOURS:
        return np.zeros(surprises.shape[1])
    surprises /= column_norms(surprises)
    # Blurring keeps what is left of the noise in the states from deciding which are neighbours.
    blurred = np.random.default_rng(0).normal(point.states[rows], 2 * np.resize(estimate.noise, len(shooting.scale)))
    where = np.hstack([blurred, shooting.record.drives[rows, :, 0]])
    near = KDTree(where := where / spread(where)).query(where, 1 + _NEIGHBOURS)[1]
    others = near != np.arange(len(rows))[:, None]
    recurring = np.einsum("nm,nkm,nk->m", surprises, surprises[near], others) / _NEIGHBOURS
    lasting = np.max([np.abs((surprises[lag:] * surprises[:-lag]).sum(axis=0)) for lag in (1, 2, 3)], axis=0)
    chance = _SIGNIFICANT / np.sqrt(len(rows))
    return np.maximum(
        recurring * (recurring > max(chance * np.sqrt(2 / _NEIGHBOURS), _SLIGHT)),
        lasting * (lasting > max(chance, _SLIGHT)),
    )


def review(estimate: Estimate, prices: Floats, automatic: bool, doubts: Doubts) -> None:
    """Collect the doubts about the automatic choice `estimate`."""
    account, family, regression = Account(estimate), estimate.shooting.flow.family, estimate.linear_model
    # An input that no term uses would pass for a random forcing.
    ignored = bool(family.unused_inputs) and not set(family.drive_names) - {"t"}
    unexplained = (account.shares > _NOTABLE) & ((account.systematic > 0) | ignored) | (account.shares > _IMPOSSIBLE)
    if unexplained.any():
        doubts.add_unexplained(unexplained, account.shares, "is more than noise in the readings", "raise lags")
    if estimate.steps < estimate.point.joint.size + _FEW_SPARE_READINGS:
        doubts.add_too_few(len(estimate.shooting.record.times))
    if regression is not None and regression.size:
        members = np.arange(family.size)
        _check_orbit(estimate, prices, account.forced, doubts)
        if automatic and not unexplained.any():
            doubts.check_margin(members, regression, prices, estimate.support)


def _check_orbit(estimate: Estimate, prices: Floats, forced: bool, doubts: Doubts) -> None:
    """Look for terms that are dependent along the model's orbits, since noise hides that in the readings."""
    shooting, point, family = estimate.shooting, estimate.point, estimate.shooting.flow.family
    rows = np.flatnonzero(shooting.record.steps > 0)[: _EXAMINED + 4 * family.size]
    states, labels = point.states[rows], shooting.record.labels
    orbit = replace(shooting, segments=shooting.record.stretches, forcing=None).trace(point.parameters, point.states)
    if not forced and (np.abs(orbit[rows] - states) <= 2 * np.ptp(states, axis=0)).all():
        states = _on_cycles(orbit[rows], rows - labels.searchsorted(labels[rows]), shooting.scale, family.size)
    constants = shooting.constants.by_run(point.parameters.constants)
    drives = [*shooting.record.drives[rows, :, 0].T, *constants[shooting.record.runs[rows]].T]
    system = ReducedProblem(
        family, reduce_snapshots(family, Snapshots(states.T, states.T, drives)), len(rows), lambda: shooting.scale
    )
    # The fitted states keep a little of the noise.
    resolution = min(
        float((estimate.noise / estimate.sizes).max()) * np.sqrt(min(RATIOS[estimate.rung], 1) + 10 / len(rows)),
        _NEARLY_DEPENDENT,
    )
    for group, regression in system.regressions():
        if regression.size:
            own = group.members, regression, prices[group.members], point.coefficients[group.members]
            doubts.check_dependence(*own)
            doubts.check_rivals(*own, resolution)
            doubts.check_cancellation(group.members, regression.standard_errors(own[-1] != 0) * regression.scale)


def _on_cycles(states: Floats, ages: Indices, noise: Floats, most: int) -> Floats:
    """`states` moved onto the few points that they settle on, if the data cannot tell them from those.

    An orbit from a noisy start spirals into its cycle, which would pass for a transient that was measured.
    `ages` counts the steps since each one's start.
    """
    moved, squares = states.copy(), np.full(len(states), np.inf)
    for _ in range(most):
        settled = states[np.where(squares > _EVIDENT, ages, -1).argmax()]
        own = (((states - settled) / noise) ** 2).sum(axis=1)
        moved[own < squares], squares = settled, np.minimum(own, squares)
        if squares.max() <= _EVIDENT:
            break
    return moved if squares.sum() < _EVIDENT + noise_gain(states[ages == 0].size) else states
