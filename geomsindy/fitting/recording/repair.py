"""Fit the sizes of some faults together with the terms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.recording.curve import ModelCurve
from geomsindy.fitting.recording.faults import Fault
from geomsindy.fitting.recording.screening import Proposal, fault_price, probed
from geomsindy.fitting.shooting.estimate import Estimate, settle
from geomsindy.fitting.shooting.record import Record
from geomsindy.regression.selection import improve_support

_ROUNDS = 10
_ITERATIONS = 4
# Near a true fault, each round takes at least this share off the excess of the criterion.
_PROGRESS = 0.5
# A fault may have cancelled a true term, so in a library up to this size any term can enter at each step.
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
        """The misfit and all prices, which can be compared while the weights stay the same."""
        return self.estimate.point.misfit + float(self.estimate.costs[self.estimate.support].sum()) + self.price


def tried(repair: Repair, proposal: Proposal) -> Repair | None:
    """`repair` with a further fault, fitted. None as soon as it is clear that this does not lower the criterion."""
    members = repair.estimate.point.members
    latest = _stepped(
        repair._replace(sizes=repair.sizes | {proposal.fault: repair.sizes.get(proposal.fault, 0.0)}), members, proposal
    )
    for _ in range(_ROUNDS):
        if latest is None or proposal.fault not in latest.sizes:
            break
        if (excess := latest.criterion - repair.criterion) < 0:
            return refined(latest)
        latest = _stepped(latest, members)
        if latest and latest.criterion - repair.criterion > _PROGRESS * excess:
            break
    return None


def refined(repair: Repair) -> Repair:
    """`repair` with the best sizes and terms, and the noise that is then left."""
    for _ in range(_ROUNDS):
        repair = repair._replace(estimate=settle(repair.estimate))
        better = _stepped(repair, repair.estimate.point.members) if repair.sizes else None
        if better is None or (better.criterion > repair.criterion - 1 and len(better.sizes) == len(repair.sizes)):
            break
        repair = better
    return repair


def undone(record: Record, sizes: dict[Fault, float], curve: ModelCurve) -> Record:
    """`record` without the faults of these `sizes`."""
    for fault, size in sizes.items():
        record = fault.undone(record, size, curve)
    return record


def _stepped(repair: Repair, members: Indices, proposal: Proposal | None = None) -> Repair | None:
    """A Gauss–Newton step in the sizes and the terms, in which `members` may come back. A `proposal` dictates it."""
    estimate, faults, curve = repair.estimate, list(repair.sizes), ModelCurve(repair.estimate)
    if proposal is None:
        small = len(estimate.support) <= _SMALL_LIBRARY
        members = np.flatnonzero(estimate.support | small | np.isin(np.arange(len(estimate.support)), members))
    if (point := probed(estimate, faults, curve, members)) is None:
        return None
    # The columns are the constants, which are always free, then the members, and last the faults.
    first, last = len(point.parameters.constants), point.joint.size - len(faults)
    present = np.concatenate([np.zeros(first), point.coefficients[members], list(repair.sizes.values())])
    free, dictated = (present != 0) | (np.arange(len(present)) < first), np.zeros(len(present))
    for place, fault in enumerate(faults, last):
        if proposal and fault == proposal.fault:
            free[place], dictated[place] = False, present[place] + proposal.change
        elif fault.certain:
            free[place], dictated[place] = False, fault.low
    regression = point.joint.shifted(present - dictated)
    if proposal:
        free[first:last] = ~proposal.replaced
    else:
        prices = [np.inf if fault.certain else fault_price(estimate) for fault in faults]
        costs = np.concatenate([np.full(first, -1.0), estimate.costs[members], np.minimum(prices, 1e300)])
        free = improve_support(regression, costs, free)
    values = regression.solve(free) + dictated
    sizes = {
        fault: float(np.clip(size, fault.low, fault.high)) for fault, size in zip(faults, values[last:], strict=True)
    }
    sizes = {fault: size for fault, size in sizes.items() if size}
    coefficients, states = np.zeros(len(estimate.support)), point.states.copy()
    coefficients[members] = values[first:last]
    states[estimate.shooting.segments.first] += estimate.shooting.scale * (
        point.start_changes @ np.append(1.0, present - values)
    )
    moved = _refitted(estimate, undone(repair.original, sizes, curve), coefficients, states)
    return None if moved is None else Repair(repair.original, moved, sizes)


def _refitted(estimate: Estimate, record: Record, coefficients: Floats, states: Floats) -> Estimate | None:
    if not record.observed.any(axis=0).all():
        return None
    noise = replace(estimate.noise, outliers=record.spikes | estimate.noise.outliers & record.observed)
    shooting = noise.weigh(replace(estimate.shooting, record=record))
    point = shooting.linearise(estimate.point.parameters.with_terms(coefficients, coefficients != 0), states)
    if point is None:
        return None
    point, converged = shooting.minimise(point, 0.5, _ITERATIONS)
    return replace(estimate, shooting=shooting, point=point, noise=noise, converged=converged)
