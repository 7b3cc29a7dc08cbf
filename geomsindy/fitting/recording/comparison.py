"""Let other readings of the data compete with the plain one, on the criterion that chooses the terms."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import numpy as np
from sympy import Symbol

from geomsindy.fitting.doubts import TOLERANCE, Doubts
from geomsindy.fitting.recording.averaging import is_filtered_noise
from geomsindy.fitting.recording.coverage import check_coverage
from geomsindy.fitting.recording.curve import ModelCurve
from geomsindy.fitting.recording.faults import Fault, InputLag, LateColumn, Smoothing, certain_faults, possible_faults
from geomsindy.fitting.recording.holds import Reading, other_readings
from geomsindy.fitting.recording.long_lags import long_lags
from geomsindy.fitting.recording.repair import Repair, refined, tried, undone
from geomsindy.fitting.recording.runs import odd_runs, report_runs
from geomsindy.fitting.recording.screening import excerpt, fault_price, proposals
from geomsindy.fitting.shooting.account import Account
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.pricing import evidence, parsimonious_cost
from geomsindy.fitting.shooting.record import Record
from geomsindy.fitting.shooting.search import reselect

_MOST_ROUNDS, _MOST_TRIED = 4, 3
# A fault that leaves more than this share of the model's error is only soaking some of it up.
_EXPLAINED = 0.15
# Two errors within this ratio are the same.
_AS_LARGE = 1.3
# A fit whose residual is this share of the spread, and is not the noise, confirms no fault.
_POOR = 0.1
# Readings that neither their neighbours nor the model foretell to this share of their spread show no fault.
_ALIASED = 0.5
# A record of _LONG excerpts or more is repaired only if its first excerpt can be. Most trials come to nothing.
_EXCERPT, _LONG = 1200, 6
# An error that is well above the noise shows in so many time scales, which must be a third of the record at most.
_TIME_SCALES, _THIRD = 40, 3

Search = Callable[[Record], Estimate | None]


def best_reading(chosen: Estimate, search: Search, input_names: Collection[str], doubts: Doubts) -> Estimate:
    """`chosen`, or what `search` gives for the record with its faults undone, each of which adds a doubt."""
    inputs = [i for i, name in enumerate(chosen.shooting.flow.family.drive_names) if name in input_names]
    plain, message = chosen, None
    if inputs and (chosen.noise.level > chosen.noise.floor).any():
        chosen, message = _best_hold(plain, other_readings(plain, inputs), search)
    filtered = is_filtered_noise(Account(chosen))
    repair = _best_repair(chosen, inputs, search, filtered)
    if chosen is not plain:
        # A hold acts like a lag of half a step, and breaks at the switches hide one. Either may have won for that.
        rival = _best_repair(plain, inputs, search, filtered)
        if rival.sizes and _gain(repair.estimate, rival.estimate) - repair.price + rival.price < fault_price(plain):
            repair, message = rival, None
    if message:
        doubts.add(message)
    if repair.sizes:
        for fault, size in repair.sizes.items():
            doubts.add(fault.message(size, repair.original))
        again = search(repair.estimate.shooting.record)
        chosen = again if again and _gain(again, repair.estimate) > -fault_price(chosen) else repair.estimate
    if filtered and not any(isinstance(fault, Smoothing) for fault in repair.sizes) and Account(chosen).shares.any():
        doubts.add(
            "The noise is smooth, so the data seems to have been smoothed. That biases the fit, and looks like an "
            "error of the model. Pass the readings as they were measured."
        )
    report_runs(odd_runs(chosen), doubts)
    check_coverage(chosen, doubts)
    return chosen


def _best_hold(plain: Estimate, readings: Iterable[Reading], search: Search) -> tuple[Estimate, str | None]:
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
    return chosen, message


def _best_repair(estimate: Estimate, inputs: list[int], search: Search, filtered: bool) -> Repair:
    """Undo one fault after another for as long as that pays, and keep them if they account for what was wrong."""
    record, faults = estimate.shooting.record, possible_faults(estimate, inputs)
    plain = Repair(record, estimate, {})
    if sizes := certain_faults(record, estimate.shooting.flow.family.output_names):
        plain = _searched(plain, sizes, search) or plain._replace(sizes=sizes)
        faults = [fault for fault in faults if not isinstance(fault, Smoothing)]
    elif estimate.is_hopeless and not inputs and (estimate.shares * estimate.imperfect).max() > TOLERANCE:
        # So many terms would have absorbed a lag or an offset of a column.
        return plain
    elif (np.minimum(record.white_noise, estimate.noise.level) > _ALIASED * record.spread).all():
        return plain
    elif filtered:
        # Smooth noise is taken for a forcing, beside which a wrong fault of a column can seem significant.
        faults = [fault for fault in faults if isinstance(fault, Smoothing | InputLag)]
    offered = proposals(plain.estimate, faults, plain.sizes)
    head = None if plain.sizes else _telling_excerpt(estimate, bool(offered), bool(inputs))
    if head and not _best_repair(head, inputs, search, filtered).sizes:
        return plain
    best = plain
    for number in range(_MOST_ROUNDS):
        offered = proposals(best.estimate, faults, best.sizes) if number else offered
        rivals = [tried(best, proposal) for proposal in offered[:_MOST_TRIED]]
        solved = number or any(rival and _accounts_for(rival, plain) for rival in rivals)
        if not solved and (lag := long_lags(best.estimate, faults)):
            rivals.append(_searched(best, best.sizes | lag, search))
        gains = [(_gain(r.estimate, best.estimate) - r.price + best.price, r) for r in rivals if r]
        gain, rival = max(gains, key=lambda pair: pair[0], default=(0.0, best))
        if gain <= 0:
            break
        best = refined(rival._replace(estimate=reselect(rival.estimate, parsimonious_cost)))
    if _accounts_for(best, plain):
        return best
    # On exact data the way to a lag is a narrow curved valley, and its likeliest end is a whole number of samples.
    step, lags = record.typical_step, [fault for fault in best.sizes if isinstance(fault, InputLag | LateColumn)]
    whole = {fault: step * np.sign(best.sizes[fault]) * np.ceil(abs(best.sizes[fault]) / step) for fault in lags}
    helped = whole and Account(best.estimate).shares.max() * _AS_LARGE < Account(plain.estimate).shares.max()
    last = _searched(best, plain.sizes | whole, search) if helped else None
    better = last and _gain(last.estimate, plain.estimate) > last.price and _accounts_for(last, plain)
    return last if last and better else plain


def _telling_excerpt(estimate: Estimate, has_proposals: bool, has_inputs: bool) -> Estimate | None:
    """A much shorter fit that would show the same faults, if there is one. An input may not move in a short one."""
    count, samples = len(estimate.used), round(_TIME_SCALES * estimate.shooting.samples_per_time_scale)
    if has_inputs or count <= _THIRD * samples or Account(estimate).shares.max() <= _POOR / 2:
        samples = _EXCERPT if has_proposals and count > _LONG * _EXCERPT else count
    head = excerpt(estimate, samples)
    return head if len(head.used) < count * 2 / _THIRD else None


def _searched(repair: Repair, sizes: dict[Fault, float], search: Search) -> Repair | None:
    """The repair with other `sizes`, from a new search."""
    found = search(undone(repair.original, sizes, ModelCurve(repair.estimate)))
    return refined(Repair(repair.original, found, sizes)) if found else None


def _gain(one: Estimate, other: Estimate) -> float:
    """The `evidence` for `one`, which is not charged for the readings that a shift moved off the ends of its runs."""
    both = one.shooting.record.observed & other.shooting.record.observed
    one, other = (
        replace(each, shooting=each.shooting.reweighted(each.shooting.weights * both)) for each in (one, other)
    )
    return evidence(one, other)


def _accounts_for(repair: Repair, plain: Repair) -> bool:
    """Whether the new faults agree with the noise, and replace several terms or most of the model's error."""
    if repair is plain:
        return True
    new = [fault for fault in repair.sizes if fault not in plain.sizes]
    if not all(fault.low < repair.sizes[fault] < fault.high and fault.fits_noise(repair.estimate) for fault in new):
        return False
    if odd_runs(repair.estimate):  # A fault can bend any compromise a little further.
        return False
    noise, white = repair.estimate.noise, repair.original.white_noise
    if ((repair.estimate.shares > _POOR) & ~(noise.level < _AS_LARGE * white)).any():
        return False
    after, before = (Account(each.estimate).shares.max() for each in (repair, plain))
    if plain.estimate.support.sum() - repair.estimate.support.sum() > len(new):
        return bool(after <= _AS_LARGE * before)
    # On nearly exact data, any further freedom takes most of a small error away.
    telling = before > TOLERANCE / 2 or ((noise.level > noise.floor).all() and not repair.estimate.imperfect.any())
    return bool(telling and after <= _EXPLAINED * before)
