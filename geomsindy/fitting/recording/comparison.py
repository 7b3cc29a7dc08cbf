"""Let other readings of the data compete with the plain one, on the criterion that chooses the terms."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import numpy as np
from sympy import Symbol

from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.recording.coverage import check_coverage
from geomsindy.fitting.recording.curve import ModelCurve
from geomsindy.fitting.recording.faults import Fault, Smoothing, certain_faults, possible_faults
from geomsindy.fitting.recording.holds import Reading, other_readings
from geomsindy.fitting.recording.long_lags import long_lags
from geomsindy.fitting.recording.repair import Repair, refined, tried, undone
from geomsindy.fitting.recording.runs import check_runs
from geomsindy.fitting.recording.screening import fault_price, proposals
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.linking import link, on_long_segments
from geomsindy.fitting.shooting.pricing import evidence
from geomsindy.fitting.shooting.record import Record
from geomsindy.fitting.shooting.search import reselect

_MOST_ROUNDS, _MOST_TRIED = 4, 3
# A fault that leaves more than this share of a systematic residual is only soaking up the model's error.
_EXPLAINED = 0.4

Search = Callable[[Record], Estimate | None]


def best_reading(chosen: Estimate, search: Search, input_names: Collection[str], doubts: Doubts) -> Estimate:
    """`chosen`, or what `search` gives for the record with its faults undone, each of which adds a doubt."""
    plain = chosen
    inputs = [i for i, name in enumerate(plain.shooting.flow.family.drive_names) if name in input_names]
    if inputs and (plain.noise.level > plain.noise.floor).any():
        chosen = _best_hold(chosen, other_readings(plain, inputs), search, doubts)
    repair = _best_repair(chosen, inputs, search)
    if repair.sizes:
        for fault, size in repair.sizes.items():
            doubts.add(fault.message(size, repair.original))
        again = search(repair.estimate.shooting.record)
        repaired = link(repair.estimate)
        chosen = again if again and _gain(again, repaired) > -fault_price(plain) else repaired
    check_runs(chosen, doubts)
    check_coverage(chosen, doubts)
    return chosen


def _best_hold(plain: Estimate, readings: Iterable[Reading], search: Search, doubts: Doubts) -> Estimate:
    chosen, best, message = plain, 0.0, None
    family = plain.shooting.flow.family
    drives = [Symbol(name) for name in family.drive_names]
    for reading in readings:
        if rival := search(reading.record):
            kept = np.flatnonzero(family.with_fixed(rival.point.coefficients))
            # Without its switches a short pulse leaves no trace, and a model with no drive would fit.
            driven = any(family.candidates[index].term.has(*drives) for index in kept) or family.delayed
            if driven and (gain := _gain(rival, plain) - reading.price) > best:
                best, chosen, message = gain, rival, reading.message
    if message:
        doubts.add(message)
    return chosen


def _best_repair(estimate: Estimate, inputs: list[int], search: Search) -> Repair:
    """Undo one fault after another for as long as that pays, and keep them if they account for what was wrong."""
    estimate = _independent(estimate)
    record, faults = estimate.shooting.record, possible_faults(estimate, inputs)
    plain = Repair(record, estimate, {})
    if sizes := certain_faults(record, estimate.shooting.flow.family.output_names):
        plain = _searched(plain, sizes, search) or plain._replace(sizes=sizes)
        faults = [fault for fault in faults if not isinstance(fault, Smoothing)]
    best = plain
    for number in range(_MOST_ROUNDS):
        rivals = [tried(best, proposal) for proposal in proposals(best.estimate, faults, best.sizes)[:_MOST_TRIED]]
        solved = number or any(rival and _accounts_for(rival, plain) for rival in rivals)
        if not solved and (lag := long_lags(best.estimate, faults)):
            rivals.append(_searched(best, best.sizes | lag, search))
        gains = [(_gain(r.estimate, best.estimate) - r.price + best.price, r) for r in rivals if r]
        gain, rival = max(gains, key=lambda pair: pair[0], default=(0.0, best))
        if gain <= 0:
            break
        best = refined(rival._replace(estimate=reselect(rival.estimate)))
    return best if _accounts_for(best, plain) else plain


def _searched(repair: Repair, sizes: dict[Fault, float], search: Search) -> Repair | None:
    """The repair with other `sizes`, from a new search."""
    found = search(undone(repair.original, sizes, ModelCurve(repair.estimate)))
    return refined(Repair(repair.original, _independent(found), sizes)) if found else None


def _independent(estimate: Estimate) -> Estimate:
    """The same terms on segments that are long enough to show a fault, and not linked."""
    return on_long_segments(estimate) or replace(estimate, shooting=replace(estimate.shooting, forcing=None))


def _gain(one: Estimate, other: Estimate) -> float:
    """The `evidence` for `one`, which is not charged for the readings that a shift moved off the ends of its runs."""
    both = one.shooting.record.observed & other.shooting.record.observed
    one, other = (
        replace(each, shooting=each.shooting.reweighted(each.shooting.weights * both)) for each in (one, other)
    )
    return evidence(one, other)


def _accounts_for(repair: Repair, plain: Repair) -> bool:
    """Whether the new faults leave little of a systematic residual, or else explain the noise that is left."""
    new = [(fault, size) for fault, size in repair.sizes.items() if fault not in plain.sizes]
    if all(fault.shows_in_noise(size, repair.estimate) for fault, size in new):
        return True
    after, before = (e.shares * np.sqrt(e.noise.correlation) * e.imperfect for e in (repair.estimate, plain.estimate))
    return bool(after.max() <= _EXPLAINED * before.max())
