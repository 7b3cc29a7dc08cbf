"""The fit of a polynomial H to runs of coupled oscillators.

It needs no torus of any run, so the runs may be shorter than the beats between the modes.
"""

from collections.abc import Sequence
from math import comb
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.busynet.groups import group_counts, group_monomials
from geomsindy.busynet.nested import best_truncation
from geomsindy.busynet.oscillators import Oscillators
from geomsindy.busynet.polynomials import Monomials, degree_ends, polynomial_slopes
from geomsindy.busynet.refinement import ROUGH, refined_oscillators
from geomsindy.busynet.runs import Run, smooth

_MOST_TERMS, _HIGHEST_DEGREE, _MOST_ROWS = 500, 12, 12_000
# The equations are integrated over windows of a radian of the fastest motion, which this many nodes do exactly.
_NODES = 7
# The polynomial holds if its residual is within this many times the noise, or this share of the motion.
_WITHIN_NOISE, _NEGLIGIBLE = 3.0, 1e-4
# Each term of a fit to whole orbits costs an integration of them all.
_MOST_REFINED = 100
# Orbits that miss the runs by more than this many times the noise show that the polynomial lacks something.
_FOLLOWED = 1.3


class Coupling(NamedTuple):
    """A fitted polynomial, with the relative `error` of its rates and one state of each run.

    `friction` is the rate at which the momenta decay, if the runs follow the polynomial only with that.
    """

    oscillators: Oscillators
    error: float
    starts: Floats
    separable: bool
    friction: float


class _Windows:
    """Hamilton's equations integrated over short windows: the `changes` of x, and its values at the `nodes`."""

    def __init__(self, runs: Sequence[Run], centre: Floats, scales: Floats, groups: Floats) -> None:
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        parts, starts, self.curves, self.period = [], [], list(map(smooth, runs)), np.inf
        for curve, own in zip(self.curves, groups, strict=True):
            values, rates = curve.spline(curve.times), curve.spline(curve.times, 1)
            width = np.min(
                values.std(axis=0) / np.maximum(rates.std(axis=0), 1e-300),
                where=values.std(axis=0) > 5 * curve.error,
                initial=np.ptp(curve.times),
            )
            first = curve.windows(width, _MOST_ROWS // (len(runs) * len(scales)))
            inside = (curve.spline(first[:, None] + width * (nodes + 1) / 2) - centre) / scales
            changes = (curve.spline(first + width) - curve.spline(first)) / scales
            error = 2 * np.linalg.norm(curve.error / scales) / np.sqrt(len(scales)) + 1e-10
            shared = (np.tile(each, (len(first), 1)) for each in (weights * width / 2 / error, own))
            parts.append((inside, changes / error, *shared))
            self.period = min(self.period, 2 * np.pi * width)
            starts.append(values[len(values) // 2])
        inside, changes, self._weights, self.groups = (np.concatenate(each) for each in zip(*parts, strict=True))
        self.nodes, self.changes, self.starts = inside.transpose(2, 0, 1), changes.T.ravel(), np.array(starts).T

    def columns(self, powers: Indices) -> Floats:
        """The (equations, windows, terms) change of x that each monomial of H causes."""
        size = len(self.nodes)
        columns = np.zeros((size, len(self._weights), len(powers)))
        for variable in range(size):
            used = np.flatnonzero(powers[:, variable])
            slopes = np.einsum("kwn,wn->wk", polynomial_slopes(powers[used], self.nodes, variable), self._weights)
            columns[(variable + size // 2) % size][:, used] = slopes if variable >= size // 2 else -slopes
        return columns

    def friction(self) -> Floats:
        """The change of x that a unit rate of decay of the momenta causes."""
        changes = -np.sum(self.nodes * self._weights, axis=2)
        changes[: len(changes) // 2] = 0
        return changes.ravel()


def fit_coupling(runs: Sequence[Run], groups: Floats) -> Coupling | None:
    """The polynomial H, quadratic in the momenta, of `runs` with the (runs, g) `groups`, or None if there is none."""
    states = np.vstack([run.states for run in runs])
    degrees, spreads = states.shape[1] // 2, np.nanstd(states, axis=0)
    if not spreads.all():
        return None
    action = np.mean(spreads[:degrees] * spreads[degrees:])
    lengths = 2 * np.sqrt(action * spreads[:degrees] / spreads[degrees:])
    centre = np.concatenate([np.nanmean(states[:, :degrees], axis=0), np.zeros(degrees)])
    scales = np.concatenate([lengths, 4 * action / lengths])
    windows = _Windows(runs, centre, scales, groups)
    target = windows.changes
    candidates: list[tuple[Coupling, float]] = []
    size = np.sqrt(np.mean(target**2)) if len(target) else 0.0
    for powers in (_terms(degrees, constant_masses) for constant_masses in (True, False) if size):
        table, found = windows.columns(powers), []
        ends = degree_ends(powers)
        for width in group_counts(groups):
            kept = table[:, :, : 2 * _MOST_TERMS // width, None] * group_monomials(windows.groups, width)[:, None]
            columns = kept.reshape(len(target), -1)
            if best := best_truncation(columns, target, ends * width):
                found.append((best, width, columns))
        if not found:
            break
        best, width, columns = min(found, key=lambda each: each[0].score)
        coefficients, limit = best.coefficients.reshape(-1, width), max(_WITHIN_NOISE, _NEGLIGIBLE * size)
        kept_powers, columns = powers[: len(coefficients)], columns[:, : coefficients.size]
        coupled = np.repeat(np.count_nonzero(np.add(*np.hsplit(kept_powers, 2)), axis=1) > 1, width)
        separable = np.sqrt(np.mean((columns @ (best.coefficients * coupled)) ** 2)) < max(best.residual, 1e-7 * size)
        oscillators = Oscillators(centre, scales, kept_powers, coefficients, groups=tuple(groups[0].tolist()))
        error = best.residual / size * np.sqrt(coefficients.size / len(target))
        coupling = Coupling(oscillators, float(error), windows.starts, bool(separable), 0.0)
        lossy = best_truncation(np.column_stack([windows.friction(), columns]), target, [1 + coefficients.size])
        # Friction must be far beyond chance, and be all that is missing.
        if lossy and lossy.residual < limit and lossy.score < best.score - 0.01 * len(target) - 25:
            return coupling._replace(friction=float(lossy.coefficients[0]))
        if best.residual < limit:
            candidates.append((coupling, 0.0) if groups.size else _refined(coupling, powers, windows))
            if candidates[-1][1] < _FOLLOWED:
                break
    return min(candidates, key=lambda each: each[1])[0] if candidates else None


def _refined(coupling: Coupling, powers: Indices, windows: _Windows) -> tuple[Coupling, float]:
    """Fitted to whole orbits, which may show two degrees more of `powers`, and with its misfit over the noise."""
    core, degrees = coupling.oscillators, powers.sum(axis=1)
    counts = [np.sum(degrees <= core.powers.sum(axis=1).max() + more) for more in range(3)]
    counts = [count for count in counts if count <= _MOST_REFINED]
    if coupling.error < ROUGH:
        return coupling, 0.0
    if not counts or not (found := refined_oscillators(core, powers[: counts[-1]], windows.curves, windows.period)):
        return coupling, _WITHIN_NOISE
    better, error, misfit = found
    # A misfit beyond the noise does not average out over the orbits.
    error *= 1.0 if misfit < _FOLLOWED else misfit * np.sqrt(len(windows.changes) / len(better.powers))
    # Chaotic orbits cannot be followed, and the attempt would only bend the polynomial.
    return coupling._replace(oscillators=better if misfit < _WITHIN_NOISE else core, error=float(error)), misfit


def _terms(degrees: int, constant_masses: bool) -> Indices:
    """The powers of the terms of the potential and of the kinetic energy, by rising degree."""
    kinetic = comb(degrees + 1, 2)

    def count(degree: int) -> int:
        return comb(degrees + degree, degree) + kinetic * (
            1 if constant_masses else comb(degrees + degree - 2, degrees)
        )

    highest = max(degree for degree in range(2, _HIGHEST_DEGREE + 1) if count(degree) <= _MOST_TERMS + kinetic)
    positions, momenta = Monomials(degrees, highest), Monomials(degrees, 2).powers[-kinetic:]
    factors = positions.powers[positions.degrees <= (0 if constant_masses else highest - 2)]
    powers = np.array([*([*q, *0 * q] for q in positions.powers[1:]), *([*q, *p] for q in factors for p in momenta)])
    return powers[np.argsort(powers.sum(axis=1), kind="stable")]
