"""Find a conserved total or angular momentum in the runs, and give the runs of the smaller system that is left."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, permutations, product
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet.nodes import wrapped
from geomsindy.busynet.reduction import PlaneRotation, Reduction, SpaceRotation, SphereRotation, Translation
from geomsindy.busynet.runs import Run, smooth

# A momentum is conserved if it varies smoothly by less than this share of its parts. The planets' vary by less.
_CONSERVED = 2e-3
# Beyond this share, a variation is not taken for noise, however rough it is.
_NOISIEST = 0.3
# Shares that count as none: of an angular momentum, an inclination, a motion of the centre, a difference of masses.
_SLIGHT = 0.03


class Reduced(NamedTuple):
    """The `runs` of the core that a `reduction` leaves, and the share by which the momentum varied beyond noise."""

    reduction: Reduction
    runs: list[Run]
    variation: float


def without_translation(runs: Sequence[Run]) -> Reduced | None:
    """The relative motion of bodies that keep their total momentum along each of up to three axes."""
    runs = [run.complete() for run in runs]
    momenta = [np.hsplit(run.states, 2)[1] for run in runs]
    for bodies in _layouts(momenta[0].shape[1]):
        variation = max(_variation(p[:, bodies].sum(axis=1), np.sqrt(p.var(axis=0).sum())) for p in momenta)
        if variation > _CONSERVED or (masses := inertias(runs)) is None:
            continue
        units = np.eye(bodies.size)
        totals = masses[bodies].sum(axis=0)
        relative = [
            units[b] - units[a] for before, after in pairwise(bodies) for a, b in zip(before, after, strict=True)
        ]
        centres = [masses[axis] @ units[axis] / total for axis, total in zip(bodies.T, totals, strict=True)]
        reduction = Translation(np.array([*relative, *centres]), totals)
        cores, rests = zip(*(reduction.split(run.states.T) for run in runs), strict=True)
        margins = _SLIGHT * np.repeat(np.hstack(cores).std(axis=1).reshape(2, -1).max(axis=1), len(totals))
        means = np.array([part.mean(axis=1) for rest in rests for part in np.array_split(rest, 2, axis=1)])
        if (np.ptp(means, axis=0) < margins).all():
            reduction = replace(reduction, resting=np.column_stack([means.mean(axis=0), 4 * margins]))
        return Reduced(reduction, [Run(run.times, core.T) for run, core in zip(runs, cores, strict=True)], variation)
    return None


def without_rotation(runs: Sequence[Run], angles: Sequence[int]) -> Reduced | None:
    """The motion in polar coordinates of each orbit's plane, if the whole angular momentum about the origin is kept."""
    runs = [run.complete() for run in runs]
    for reduction, states in _spatial_readings(runs, angles):
        variation, moments = 0.0, []
        for q, p in (np.hsplit(each, 2) for each in states):
            size, own = np.sqrt(np.mean(np.sum(q**2, axis=1) * np.sum(p**2, axis=1))), np.cross(q, p)
            moments.append(own.mean(axis=0))
            variation = max(variation, _variation(own, size))
            if not variation <= _CONSERVED or np.linalg.norm(moments[-1]) <= _SLIGHT * size:
                break
        else:
            if isinstance(reduction, SphereRotation):
                # Orbits in the equator would fit any system with an axis of symmetry.
                if all(np.hypot(*moment[:2]) < _SLIGHT * abs(moment[2]) for moment in moments):
                    continue
                reduction = replace(reduction, retrograde=any(moment[2] < 0 for moment in moments))
            polar = [_polar(run.times, *each) for run, *each in zip(runs, states, moments, strict=True)]
            return Reduced(reduction, polar, variation)
    return None


def _variation(values: Floats, size: float) -> float:
    """How much the (N, k) `values` vary beyond white noise, over `size`. Neighbouring samples share no noise."""
    if not size > 0:
        return np.inf
    changes = (values - values.mean(axis=0)) / size
    total, shared = np.mean(changes**2, axis=0).sum(), np.mean(changes[1:] * changes[:-1], axis=0).sum()
    return np.inf if total > _NOISIEST**2 else float(np.sqrt(max(abs(shared) - 6 * total / np.sqrt(len(values)), 0)))


def _layouts(degrees: int) -> Iterator[np.ndarray]:
    """The (bodies, axes) columns of the positions, listed body by body or axis by axis."""
    for axes in (3, 2, 1):
        if degrees % axes == 0 and degrees > axes:
            yield np.arange(degrees).reshape(-1, axes)
            yield np.arange(degrees).reshape(axes, -1).T


def inertias(runs: Sequence[Run]) -> Floats | None:
    """Each position's momentum over its velocity, if that is one constant in all the runs."""
    sums = []
    for curve in map(smooth, runs):
        times = curve.times[len(curve.times) // 20 : -1 - len(curve.times) // 20]
        velocities, momenta = np.hsplit(curve.spline(times, 1), 2)[0], np.hsplit(curve.spline(times), 2)[1]
        sums.append([np.sum(momenta**2, axis=0), np.sum(momenta * velocities, axis=0)])
    squares, products = np.array(sums).transpose(1, 0, 2)
    if not (products.sum(axis=0) > 0).all():
        return None
    masses = squares.sum(axis=0) / products.sum(axis=0)
    return masses if (np.abs(masses * products - squares).sum(axis=0) < _SLIGHT * squares.sum(axis=0)).all() else None


def _spatial_readings(runs: Sequence[Run], angles: Sequence[int]) -> Iterator[tuple[Reduction, list[Floats]]]:
    """Each way to read the runs as (N, 6) Cartesian states."""
    degrees = runs[0].states.shape[1] // 2
    if not angles and degrees == 2:
        yield PlaneRotation(), [np.insert(run.states, [2, 4], 0.0, axis=1) for run in runs]
    elif not angles and degrees == 3:
        yield SpaceRotation(), [run.states for run in runs]
    elif degrees == 3:
        for columns, latitude in product(permutations(range(3)), (False, True)):
            spans = np.array([np.ptp(run.states[:, columns], axis=0) for run in runs])
            if columns[0] not in angles and columns[2] in angles and spans[:, 1].max() < np.pi < spans[:, 2].min():
                sphere = SphereRotation(columns, latitude, False)
                with np.errstate(all="ignore"):
                    states = [sphere.cartesian(run.states.T).T for run in runs]
                if all(np.isfinite(each).all() for each in states):
                    yield sphere, states


def _polar(times: Floats, states: Floats, moment: Floats) -> Run:
    """The run in the plane across its mean angular momentum, which is far less noisy than that of one sample."""
    size = np.linalg.norm(moment)
    across = np.cross(moment / size, states[0, :3])
    across /= np.linalg.norm(across)
    q, p = (part @ (np.cross(across, moment / size) + 1j * across) for part in np.hsplit(states, 2))
    radius, steps = np.abs(q), np.diff(np.angle(q))
    # The law of areas tells the whole turns in a gap.
    swept = np.diff(times) / (radius[1:] * radius[:-1])
    rate = np.median(wrapped(steps, np.pi / 2) / swept)
    usual = np.diff(times) * np.average(radius**-2.0)
    long = np.diff(times) > 3 * np.median(np.diff(times))
    expected = rate * np.where(long & (rate * usual > 2 * np.pi), usual, swept)
    angle = np.append(0, np.cumsum(wrapped(steps, expected)))
    # In another order, the angular momenta keep their mean and scatter, and no slight variation looks like a motion.
    moments = np.random.default_rng(0).permutation((p * q.conj()).imag)
    return Run(times, np.column_stack([radius, angle, (p * q.conj()).real / radius, moments]))
