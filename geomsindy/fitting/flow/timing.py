"""Find out what measured inputs did between their samples, which the samples alone do not say."""

from dataclasses import replace

import numpy as np

from geomsindy.fitting.flow.estimate import Estimate
from geomsindy.fitting.flow.pricing import evidence
from geomsindy.fitting.flow.search import best_stage, search
from geomsindy.fitting.flow.shooting import Shooting
from geomsindy.fitting.flow.smoothing import Sketch
from geomsindy.fitting.flow.track import Track

# A gain in χ² of three standard errors.
_CLEARLY_BETTER = 9.0
# A level must last this many samples to show its effect without the moments of switching.
_SHORTEST_LEVEL = 8


def best_timing(stages: list[Estimate], shooting: Shooting, sketch: Sketch, measured: list[bool]) -> list[Estimate]:
    """`stages`, or those of a new search if the `measured` drives fit clearly better with another timing."""
    first = best_stage(stages)
    if not any(measured) or (first.noise.level <= first.noise.floor).all():
        return stages
    tracks, other = [], _retimed(shooting.track, measured)
    rival = replace(first, shooting=replace(first.shooting, track=other)).refit(first.point.coefficients, first.support)
    if rival and rival.point.misfit < first.point.misfit - _CLEARLY_BETTER:
        tracks.append(other)
    if (broken := _broken_at_switches(shooting.track, measured)) is not None:
        tracks.append(broken)
    best, library = 0.0, shooting.flow.library
    driven = np.array([term.has(*library.graph.symbols[library.dimension :]) for term, _ in library.candidates])
    for track in tracks:
        found = search(replace(shooting, track=track), sketch, lambda amount: None)
        # Without its switches a short pulse leaves no trace, and a model with no drive would fit.
        if not (found and driven[: library.size][best_stage(found).support].any()):
            continue
        if (gain := evidence(best_stage(found), first) - _CLEARLY_BETTER * (track is broken)) > best:
            best, stages = gain, found
    return stages


def _retimed(track: Track, measured: list[bool]) -> Track:
    """The track in which drives that were held move linearly, and the others are held."""
    drives, moving = track.drives.copy(), np.flatnonzero(track.steps)
    for column in np.flatnonzero(measured):
        drives[:, column, 1:] = 0.0
        if not track.drives[:, column, 1:].any():
            drives[moving, column, 1] = np.diff(drives[:, column, 0])[moving] / track.steps[moving]
    return replace(track, drives=drives)


def _broken_at_switches(track: Track, measured: list[bool]) -> Track | None:
    """The track without the steps in which a held drive switches, at an unknown moment. None if that loses too much."""
    held = [column for column in np.flatnonzero(measured) if not track.drives[:, column, 1:].any()]
    switches = np.append(False, np.diff(track.drives[:, held, 0], axis=0).any(axis=1) & (track.steps[:-1] > 0))
    if not switches.any() or switches.sum() * _SHORTEST_LEVEL > len(switches):
        return None
    broken = replace(track, labels=track.labels + np.cumsum(switches))
    return broken if len(broken.stretches.first) else None
