"""Suit the integrator and the segments to a model, so that it can be followed."""

from dataclasses import replace

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.stepping import stepping_of, stiff_stepping
from geomsindy.fitting.shooting.switches import switches_of

# Each level of integrator costs about twice the last: (high order?, substeps to a typical step).
_LEVELS = ((False, 1), (False, 2), (True, 1), (True, 2), (True, 4), (True, 8), (True, 16), (True, 32))
# The misfit is a staircase in a constant that places a jump, and its steps must be small wherever the jump goes.
_FOR_SWITCHES = 6
# Further levels are the stiff method at these tolerances.
_TOLERANCES = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11)
# Two integrators that differ by this share of the spread differ by their rounding.
_ROUNDING = 1e-12
# An integrator need not be much better than the model: its error may be this share of the systematic misfit.
_BESIDE_MODEL = 0.01
# A wrong model is often stiff on a few segments, which are better left out.
_STIFF_SHARE = 0.1
# No noise is this many spreads.
_FAR = 0.4
# From this level on, the search for terms on independent segments suits only the typical one.
_COSTLY = 4
# A segment that ends this many spreads from the data is outside the reach of Gauss–Newton.
LOST = 3.0


def _at_level(shooting: Shooting, level: int) -> Shooting:
    if level >= len(_LEVELS):
        return replace(shooting, stepping=stiff_stepping(_TOLERANCES[level - len(_LEVELS)]))
    high_order, substeps = _LEVELS[level]
    longest = min(shooting.record.typical_step / substeps, shooting.substep_cap)
    return replace(shooting, stepping=stepping_of(high_order), longest_substep=longest)


def resolve(
    shooting: Shooting, level: int | None, parameters: Parameters, states: Floats
) -> tuple[Shooting, int | None]:
    """The first integrator from `level` up whose error changes the misfit by less than 1, or hardly shows."""
    if level is None:
        return shooting, None
    if any(constant in shooting.constants.varying for constant, _ in switches_of(shooting.flow.family)):
        level = max(level, _FOR_SWITCHES)
    sample = replace(shooting, segments=shooting.segments.take(slice(None, None, 1 + len(states) // 5000)))
    found, distances = _refine(sample, len(shooting.segments.first), level, parameters, states)
    if level < len(_LEVELS) and np.isfinite(distances).mean() < 1 - _STIFF_SHARE:
        stiff = _distances(sample, _readings(_at_level(sample, len(_LEVELS)), parameters, states))
        if np.isfinite(stiff).mean() > np.isfinite(distances).mean() + _STIFF_SHARE:
            found, distances = _refine(sample, len(shooting.segments.first), len(_LEVELS), parameters, states)
            level = len(_LEVELS)
    # If no integrator follows the data, the model is at fault and not its stiffness.
    level = found if (distances < LOST).mean() > 0.5 else level
    return _at_level(shooting, level), level


def _refine(sample: Shooting, count: int, level: int, parameters: Parameters, states: Floats) -> tuple[int, Floats]:
    """The level, of the same kind as `level`, for `count` segments like those of `sample`, and their distances."""
    harmless = 1 + sample.misfit_at(_ROUNDING)
    last = len(_LEVELS) - 1 + len(_TOLERANCES) * (level >= len(_LEVELS))
    fine = _readings(_at_level(sample, level), parameters, states)
    harmless += _BESIDE_MODEL * _systematic_misfit(sample, fine) * count / len(sample.segments.first)
    for tried in range(level, last):
        coarse, fine = fine, _readings(_at_level(sample, tried + 1), parameters, states)
        with np.errstate(all="ignore"):
            changes = sample.segments.totals((((fine - coarse) * sample.weights) ** 2).sum(axis=1))
        followed = (distances := _distances(sample, fine)) < LOST
        if followed.mean() > 0.5:
            # A wrong model has a few wild segments, which no integrator settles.
            searching = _COSTLY <= tried < len(_LEVELS) and sample.forcing is None and sample.flow.family.size
            average = np.median if searching or np.median(distances[followed]) > _FAR else np.mean
            if average(changes[followed]) * count < harmless:
                return tried, distances
    return last, _distances(sample, fine)


def _systematic_misfit(shooting: Shooting, readings: Floats) -> float:
    """The part of the misfit of the model's `readings` that consecutive samples share, beyond chance."""
    with np.errstate(all="ignore"):
        misses = ((shooting.record.values - readings) * shooting.weights)[shooting.covered]
        products = np.where(np.isfinite(products := misses[1:] * misses[:-1]), products, 0.0)
        # The worst segments may be the integrator's fault, so a few large products must not count.
        products = products.clip(max=np.quantile(products, 0.9, axis=0))
        return float(np.fmax(products.sum(axis=0), 0.0).sum())


def _readings(shooting: Shooting, parameters: Parameters, states: Floats) -> Floats:
    """Those that the model gives along the segments; NaN where any state has blown up."""
    traced = shooting.trace(parameters, states)
    with np.errstate(all="ignore"):
        return shooting.readings(parameters, traced) + 0 * traced.sum(axis=1, keepdims=True)


def _distances(shooting: Shooting, readings: Floats) -> Floats:
    """How far the model's `readings` on each segment are from the data, in spreads."""
    record = shooting.record
    with np.errstate(all="ignore"):
        misses = np.where(shooting.weights > 0, (record.values - readings) / record.spread, 0.0)
        squares = (misses**2).max(axis=1) + 0 * readings[:, 0]
        return np.sqrt(shooting.segments.totals(squares) / shooting.segments.length)


def follows(shooting: Shooting, parameters: Parameters, states: Floats, reach: float) -> bool:
    """Whether the model stays within `reach` spreads of the data on every segment."""
    return bool((_distances(shooting, _readings(shooting, parameters, states)) < reach).all())


def within_reach(shooting: Shooting, parameters: Parameters, states: Floats, reach: float) -> Shooting:
    """Halve the segments that end more than `reach` spreads off, and leave out the shortest that are lost."""
    while len(shooting.segments.first):
        segments = shooting.segments
        distances = _distances(shooting, _readings(shooting, parameters, states))
        halved = ~(distances < reach) & (segments.length >= 2 * shooting.record.shortest)
        kept = halved | (distances < LOST)
        if kept.all() and not halved.any():
            break
        shooting = replace(shooting, segments=shooting.record.informative(segments.take(kept).divide(1 + halved[kept])))
    return shooting
