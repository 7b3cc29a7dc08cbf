"""Find out what measured inputs did between their samples, which the samples alone do not say."""

from dataclasses import replace

import numpy as np

from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.pricing import evidence
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.record import Record
from geomsindy.fitting.shooting.search import best_stage, search
from geomsindy.fitting.shooting.smoothing import FirstGuess
from geomsindy.integrators.drives import hold_of

# A gain in χ² of three standard errors.
_CLEARLY_BETTER = 9.0
# A level must last this many samples to show its effect without the moments of switching.
_SHORTEST_LEVEL = 8


def best_timing(stages: list[Estimate], shooting: Shooting, guess: FirstGuess, measured: list[bool]) -> list[Estimate]:
    """`stages`, or those of a new search if the `measured` drives fit clearly better with another timing."""
    first = best_stage(stages)
    if not any(measured) or (first.noise.level <= first.noise.floor).all():
        return stages
    records, other = [], _retimed(shooting.record, measured)
    rival = replace(first, shooting=replace(first.shooting, record=other)).refit(
        first.point.coefficients, first.support
    )
    if rival and rival.point.misfit < first.point.misfit - _CLEARLY_BETTER:
        records.append(other)
    if (broken := _broken_at_switches(shooting.record, measured)) is not None:
        records.append(broken)
    best, family = 0.0, shooting.flow.family
    driven = np.array([term.has(*family.graph.symbols[family.dimension :]) for term, _ in family.candidates])
    for record in records:
        found = search(replace(shooting, record=record), guess, lambda amount: None)
        # Without its switches a short pulse leaves no trace, and a model with no drive would fit.
        if not (found and driven[: family.size][best_stage(found).support].any()):
            continue
        if (gain := evidence(best_stage(found), first) - _CLEARLY_BETTER * (record is broken)) > best:
            best, stages = gain, found
    return stages


def _retimed(record: Record, measured: list[bool]) -> Record:
    """The record in which drives that were held move linearly, and the others are held."""
    drives, moving = record.drives.copy(), np.flatnonzero(record.steps)
    for column in np.flatnonzero(measured):
        drives[:, column, 1:] = 0.0
        if not record.drives[:, column, 1:].any():
            drives[moving, column, 1] = np.diff(drives[:, column, 0])[moving] / record.steps[moving]
    return replace(record, drives=drives, holds=tuple(map(hold_of, drives.swapaxes(0, 1))))


def _broken_at_switches(record: Record, measured: list[bool]) -> Record | None:
    """The record without the steps in which a held drive switches, at an unknown moment. None if too much is lost."""
    held = [column for column in np.flatnonzero(measured) if not record.drives[:, column, 1:].any()]
    switches = np.append(False, np.diff(record.drives[:, held, 0], axis=0).any(axis=1) & (record.steps[:-1] > 0))
    if not switches.any() or switches.sum() * _SHORTEST_LEVEL > len(switches):
        return None
    broken = replace(record, labels=record.labels + np.cumsum(switches))
    return broken if len(broken.stretches.first) else None
