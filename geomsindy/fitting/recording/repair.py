"""Fit the sizes of some faults together with the terms."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.recording.curve import ModelCurve
from geomsindy.fitting.recording.faults import Fault
from geomsindy.fitting.recording.screening import Proposal, fault_price, probed
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.pricing import evidence, parsimonious_cost
from geomsindy.fitting.shooting.record import Record
from geomsindy.fitting.shooting.settling import settle
from geomsindy.regression.selection import improve_support

_ROUNDS = 12
_TOLERANCE, _ITERATIONS = 0.5, 4
# Near a true fault, a step leaves less than this share of the criterion's excess.
_STALLED = 0.75
_BARRED = 1e300
_SMALL_LIBRARY = 150


class Repair(NamedTuple):
    """An `estimate` on the record `original` with faults of `sizes` undone."""

    original: Record
    estimate: Estimate
    sizes: dict[Fault, float]

    @property
    def price(self) -> float:
        """What the faults add to the criterion."""
        return fault_price(self.estimate) * sum(not fault.certain for fault in self.sizes)

    @property
    def criterion(self) -> float:
        """The deviance and all prices, which can be compared while the weights stay the same."""
        return self.estimate.deviance + float(self.estimate.costs[self.estimate.support].sum()) + self.price


def tried(repair: Repair, proposal: Proposal) -> Repair | None:
    """`repair` with a further fault, fitted. None as soon as it is clear that this does not lower the criterion."""
    members, fault = repair.estimate.point.members, proposal.fault
    sizes = repair.sizes | {fault: repair.sizes.get(fault, 0.0) + proposal.change}
    latest, stalled = _stepped(repair, members[~proposal.replaced], sizes), 0
    # Left free together, the terms would imitate the fault again. So the sizes move until they stall, then the terms.
    for _ in range(_ROUNDS):
        if latest is None or fault not in latest.sizes or stalled > 1:
            break
        if (excess := latest.criterion - repair.criterion) < 0:
            return refined(latest)
        if stalled:
            better = _stepped(latest, _candidates(latest.estimate, members), latest.sizes)
        else:
            better = _stepped(latest, latest.estimate.point.members)
        left = better.criterion - repair.criterion if better and fault in better.sizes else np.inf
        latest, stalled = better if left < excess else latest, 0 if left < _STALLED * excess else stalled + 1
    return None


def _candidates(estimate: Estimate, former: Indices) -> Indices:
    """The terms that may enter: all of a small library, since a fault may have cancelled any, or else the `former`."""
    size = len(estimate.support)
    return np.arange(size) if size <= _SMALL_LIBRARY else np.union1d(former, estimate.point.members)


def refined(repair: Repair) -> Repair:
    """`repair` with the best sizes and terms, and the noise that is then left."""
    before = None
    for _ in range(_ROUNDS):
        repair = repair._replace(estimate=settle(repair.estimate))
        # Steps that only soak up some of a model's error lose their gain to the new weights.
        if before and not any(fault.certain for fault in repair.sizes) and evidence(repair.estimate, before) < 0:
            break
        before = repair.estimate
        gains = (
            step
            for step in _steps(repair)
            if step and (step.criterion < repair.criterion - 1 or len(step.sizes) < len(repair.sizes))
        )
        if (better := next(gains, None)) is None:
            break
        repair = better
    return repair


def _steps(repair: Repair) -> Iterator[Repair | None]:
    """A step in the sizes, and then one in the terms, of which a proposal may have dropped a true one."""
    if repair.sizes:
        members = repair.estimate.point.members
        yield _stepped(repair, members)
        if not any(fault.certain for fault in repair.sizes):
            yield _stepped(repair, _candidates(repair.estimate, members), repair.sizes)


def undone(record: Record, sizes: dict[Fault, float], curve: ModelCurve) -> Record:
    """`record` without the faults of these `sizes`."""
    for fault, size in sizes.items():
        record = fault.undone(record, size, curve)
    return record


def _stepped(repair: Repair, allowed: Indices, held: dict[Fault, float] | None = None) -> Repair | None:
    """A Gauss–Newton step that chooses among the `allowed` terms. The sizes are fitted, or else set to those `held`."""
    estimate, faults, curve = repair.estimate, list(held or repair.sizes), ModelCurve(repair.estimate)
    members = np.union1d(allowed, estimate.point.members)
    if (point := probed(estimate, faults, curve, members)) is None:
        return None
    # The columns are the constants, which are always free, then the members, and last the faults.
    first, last = len(point.parameters.constants), point.joint.size - len(faults)
    present = np.concatenate([np.zeros(first), point.coefficients[members], [repair.sizes.get(f, 0.0) for f in faults]])
    dictated, prices = np.zeros(len(present)), np.full(len(present), -1.0)
    # A new term must do more than soak up some of the model's error.
    costs = (
        estimate.costs
        if estimate.support[members].all()
        else np.where(estimate.support, estimate.costs, parsimonious_cost(estimate))
    )
    prices[first:last] = np.where(np.isin(members, allowed), costs[members], _BARRED)
    for place, fault in enumerate(faults, last):
        prices[place] = _BARRED if held or fault.certain else fault_price(estimate)
        dictated[place] = held[fault] if held else fault.low * fault.certain
    regression = point.joint.shifted(present - dictated)
    free = improve_support(regression, prices, ((present != 0) | (prices < 0)) & (prices < _BARRED))
    values = regression.solve(free) + dictated
    sizes = {
        fault: float(np.clip(size, fault.low, fault.high)) for fault, size in zip(faults, values[last:], strict=True)
    }
    sizes = {fault: size for fault, size in sizes.items() if size}
    coefficients, states = np.zeros(len(estimate.support)), point.states.copy()
    coefficients[members] = values[first:last]
    states[estimate.shooting.segments.first] += estimate.shooting.scale * point.start_change(values - present)
    moved = _refitted(estimate, undone(repair.original, sizes, curve), coefficients, states)
    return None if moved is None else Repair(repair.original, moved, sizes)


def _refitted(estimate: Estimate, record: Record, coefficients: Floats, states: Floats) -> Estimate | None:
    if not record.observed.any(axis=0).all():
        return None
    noise = replace(estimate.noise, outliers=record.spikes | estimate.noise.outliers & record.observed)
    shooting = noise.weigh(replace(estimate.shooting, record=record))
    # The noise was measured after the weights were set, and misfits compare only at the same weights.
    shooting = shooting.reweighted(
        shooting.weights * estimate.shooting.weights.max(axis=0) / shooting.weights.max(axis=0)
    )
    point = shooting.linearise(estimate.point.parameters.with_terms(coefficients, coefficients != 0), states)
    if point is None:
        return None
    point, converged = shooting.minimise(point, _TOLERANCE, _ITERATIONS)
    return replace(estimate, shooting=shooting, point=point, noise=noise, converged=converged)
