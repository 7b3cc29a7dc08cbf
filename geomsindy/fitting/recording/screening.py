"""Tell from one linearisation which faults could replace some terms, or explain some of the misfit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Indices, Mask
from geomsindy.fitting.recording.curve import ModelCurve
from geomsindy.fitting.recording.faults import Fault
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.linearisation import Linearisation
from geomsindy.fitting.shooting.problem import Probes
from geomsindy.fitting.shooting.record import Segments
from geomsindy.regression.dense import column_lengths

# A fault costs this much more than the dearest term, so that it never just takes one term's place.
_PREMIUM = 3.0
# The effect of a fault is linear in its size only to this share, and less so as the size nears its reach.
_NONLINEAR = 0.25
# Terms that stand in for a fault leave no more than this share of its effect.
_UNIMITATED = 0.12
_STANDARD_ERRORS = 3.0
# Any further column soaks up a little of a model's error. A fault must promise this share of it.
_LEAST_SHARE = 0.1
# The screening reads at most so many samples, and so many derivatives by faults.
_MOST_SAMPLES, _MOST_VALUES = 5000, 2_000_000


class Proposal(NamedTuple):
    """A `change` in the size of `fault`, with which the members `replaced` vanish and the criterion falls by `gain`."""

    gain: float
    fault: Fault
    change: float
    replaced: Mask


def fault_price(estimate: Estimate) -> float:
    """What a fault adds to the criterion."""
    return float(estimate.costs.max(initial=2 * np.log(estimate.shooting.rows))) + _PREMIUM


def probed(
    estimate: Estimate, faults: list[Fault], curve: ModelCurve, members: Indices | None = None
) -> Linearisation | None:
    """The linearisation of `estimate`, with a last column for each of `faults`. None if it overflows."""
    shooting, effects = estimate.shooting, [fault.effect(estimate, curve) for fault in faults]
    shape = (len(shooting.segments.first), shooting.record.dimension)
    readings = np.stack([effect.readings for effect in effects], axis=2)
    ends = np.stack([np.broadcast_to(effect.ends, shape) for effect in effects], axis=2)
    return shooting.linearise(estimate.point.parameters, estimate.point.states, members, probes=Probes(readings, ends))


def proposals(estimate: Estimate, faults: list[Fault], sizes: dict[Fault, float]) -> list[Proposal]:
    """The faults that promise to lower the criterion, best first. Those in `sizes` are undone and paid for already."""
    if not faults:
        return []
    head = excerpt(estimate, min(_MOST_SAMPLES, _MOST_VALUES // (len(faults) * estimate.shooting.record.measured)))
    point = probed(head, faults, ModelCurve(head))
    if point is None or len(point.factor) < point.factor.shape[1]:
        return []
    # The leading block holds the constants and members, and the rest what they leave of the faults and the residual.
    known, count = point.factor.shape[1] - 1 - len(faults), len(point.members)
    root = point.joint.covariance_root(np.arange(point.joint.size) < known)
    imitations = (root @ (root.T @ (point.factor[:known, :known].T @ point.factor[:known, known:-1])))[known - count :]
    left, residual = point.factor[known:, known:-1], point.factor[known:, -1]
    coefficients, errors = point.coefficients[point.members], column_lengths(root.T)[known - count :]
    costs, price = estimate.costs[point.members], fault_price(estimate)
    forcing = head.forcing
    systematic = point.misfit * estimate.noise.correlation.max() + (forcing.error if forcing else 0.0)
    found = []
    for fault, imitation, own, whole in zip(
        faults, imitations.T, left.T, column_lengths(point.factor[:, known:-1]), strict=True
    ):
        # The sizes to try are the best for these terms, and those at which each term vanishes.
        with np.errstate(all="ignore"):
            changes = np.nan_to_num(np.append(own @ residual / (own @ own), coefficients / imitation))
        size = sizes.get(fault, 0.0)
        changes = changes.clip(-fault.reach, fault.reach).clip(fault.low - size, fault.high - size)
        slack = _NONLINEAR * (1 + np.abs(changes[:, None]) / fault.reach) * np.abs(coefficients)
        slack = np.minimum(slack + _STANDARD_ERRORS * errors, np.abs(coefficients) / 2)
        # A term in the square of the size has twice the slope that would make it vanish.
        linear, square = (np.abs(coefficients - changes[:, None] * imitation / power) < slack for power in (1, 2))
        replaced = linear | square & (linear.sum(axis=1) > 1)[:, None]
        gains = changes * (2 * own @ residual - changes * (own @ own))
        gains = np.where(
            gains > 0,
            gains * (gains > _LEAST_SHARE * systematic),
            np.minimum(gains + (_UNIMITATED * changes * whole) ** 2, 0),
        )
        gains += replaced @ costs - (_PREMIUM if fault in sizes else price)
        if gains[best := gains.argmax()] > 0:
            found.append(Proposal(float(gains[best]), fault, float(changes[best]), replaced[best]))
    return sorted(found, key=lambda proposal: -proposal.gain)


def excerpt(estimate: Estimate, samples: int) -> Estimate:
    """The estimate on its first segments, which reach so many `samples` and at most twice as many."""
    shooting, record = estimate.shooting, estimate.shooting.record
    first, length = shooting.segments.take(shooting.segments.first < shooting.segments.first[0] + samples)
    segments = Segments(first, np.minimum(length, first[0] + 2 * samples - first))
    if segments.length.sum() == shooting.segments.length.sum():
        return estimate
    rows = slice(segments.first[-1] + segments.length[-1])
    forcing = shooting.forcing[rows] if shooting.forcing is not None and shooting.forcing.ndim > 1 else shooting.forcing
    shooting = replace(
        shooting, record=record.take(rows), segments=segments, weights=shooting.weights[rows], forcing=forcing
    )
    point = shooting.linearise(estimate.point.parameters, estimate.point.states[rows])
    noise = replace(estimate.noise, outliers=estimate.noise.outliers[rows], profile=estimate.noise.profile[rows])
    return estimate if point is None else replace(estimate, shooting=shooting, point=point, noise=noise)
