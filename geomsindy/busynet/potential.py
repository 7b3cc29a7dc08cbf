"""The fit of H = g(q) p²/2 + V(q) + B(q) L² to the tori of one moving pair (q, p) and at most one cyclic momentum L.

Each of Hamilton's equations is linear in one of the three functions. All orbits share them, so that noise averages
over the whole data, and so that they hold between the orbits and on both sides of a separatrix.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet.groups import group_counts, group_monomials
from geomsindy.busynet.nested import Truncation, best_truncation
from geomsindy.busynet.profiles import POWER, Profile, power_law, series_kinds
from geomsindy.busynet.tori import Torus

_POINTS, _MOST_HARMONICS, _MOST_FUNCTIONS = 256, 60, 40
# No torus is known better than this share of its size.
_FINEST = 1e-10
# An equation holds if its residual is within this many times the errors of the tori, or this share of its size.
_WITHIN_ERRORS, _NEGLIGIBLE = 10.0, 1e-6
# The power that the units give is kept unless a series is this many times better, and the errors can tell.
_CLEARLY_BETTER = 2.0


class Potential(NamedTuple):
    """The `profiles` g, V and perhaps B of the moving `pair`, which was seen within `extent`.

    `scalable` says that all are the powers that the units give. `error` is the relative error of the equations.
    """

    pair: int
    profiles: tuple[Profile, ...]
    extent: tuple[float, float]
    scalable: bool
    error: float


class _Periods:
    """One period of each torus, as (variables, orbits, points) states and rates, with the errors of the rates."""

    def __init__(self, tori: Sequence[Torus], pair: int, groups: Floats) -> None:
        degrees, self.groups = len(tori[0].actions), groups
        order = [pair, degrees + pair, *([1 - pair, degrees + 1 - pair] if degrees == 2 else [])]
        rate = np.array([abs(torus.frequencies[pair]) for torus in tori])
        times = 2 * np.pi * (np.arange(_POINTS) / _POINTS - 0.5) / rate[:, None]
        motions = np.array([(torus(t), torus.velocity(t)) for torus, t in zip(tori, times, strict=True)])
        self.states, self.rates = (own[order] for own in motions.transpose(1, 3, 0, 2))
        errors = np.array([torus.by_variable("pointwise_error") for torus in tori]).T[order]
        sizes, speeds = np.sqrt(np.mean(self.states**2, axis=2)), np.sqrt(np.mean(self.rates**2, axis=2))
        inertia = sizes[1] / speeds[0]
        speed_error = np.hypot(rate * errors[0], errors[1] / inertia) + _FINEST * speeds[0]
        self.errors = [speed_error, speed_error * rate * inertia]
        if degrees == 2:
            shares = 2 * speed_error / (rate * sizes[0]) + errors[3] / sizes[3] + _FINEST
            self.errors.append(np.hypot(rate * errors[2], speeds[2] * shares))
        highest = [max(np.abs(part.series.waves).max(initial=1) for part in torus.parts) for torus in tori]
        self._kept = np.arange(_MOST_HARMONICS + 1) <= np.array(highest)[:, None]

    def rows(self, values: Floats, equation: int) -> Floats:
        """The harmonics that the tori hold of (orbits, points, columns) `values`, in units of their errors."""
        harmonics = np.fft.rfft(values, axis=1)[:, : _MOST_HARMONICS + 1] / _POINTS
        # The error of a rate grows with its harmonic.
        weights = np.sqrt(2 * self._kept.sum(axis=1))[:, None] / np.hypot(1, np.arange(_MOST_HARMONICS + 1))
        rows = (harmonics * (weights / self.errors[equation][:, None])[:, :, None])[self._kept]
        return np.vstack([rows.real, rows.imag])

    def slope(self, profile: Profile) -> Floats:
        """The derivative of `profile` along the orbits."""
        weights = group_monomials(self.groups, profile.coefficients.shape[1]) @ profile.coefficients.T
        return np.einsum("opk,ok->op", profile.table(self.states[0], weights.shape[1], True), weights)


def moving_pair(tori: Sequence[Torus]) -> int | None:
    """The one pair that oscillates, if any other is a single cyclic angle."""
    moving, degrees = {pair for torus in tori for pair in torus.orbit.guesses}, len(tori[0].actions)
    if len(moving) != 1 or degrees > 2:
        return None
    pair = moving.pop()
    return pair if degrees == 1 or all(torus.orbit.rotating[1 - pair] for torus in tori) else None


def fit_potential(
    tori: Sequence[Torus], pair: int, angle: bool, groups: Floats, degree: Fraction | None, stretch: Fraction
) -> Potential | None:
    """The potential of `tori`, whose runs have the (runs, g) `groups`, or None if H is not of this form.

    If the units fix its `degree` in the actions, the position grows as an action to the power `stretch`.
    """
    moving = [run for run, torus in enumerate(tori) if pair in torus.orbit.guesses]
    periods = _Periods([tori[run] for run in moving], pair, groups[moving])
    (q, p, *cyclic), rates = periods.states, periods.rates
    powers: Sequence[float | None] = [None] * 3
    if degree is not None and stretch:
        powers = [float(power / stretch) for power in (degree - 2 + 2 * stretch, degree, degree - 2)]
    fits = {0: _fit_profile(periods, 0, p, rates[0], angle, powers[0])}
    if cyclic:
        fits[2] = _fit_profile(periods, 2, 2 * cyclic[1], rates[2], angle, powers[2])
    known = {equation: fit for equation, fit in fits.items() if fit}
    if len(known) < len(fits):
        return None
    force = rates[1] + p**2 / 2 * periods.slope(known[0][0])
    force += cyclic[1] ** 2 * periods.slope(known[2][0]) if cyclic else 0.0
    if not (potential := _fit_profile(periods, 1, -np.ones_like(q), force, angle, powers[1])):
        return None
    profiles, errors = zip(*(fit for _, fit in sorted({**known, 1: potential}.items())), strict=True)
    scalable = all(each.kind == POWER and each.power == power for each, power in zip(profiles, powers, strict=False))
    return Potential(pair, profiles, (float(q.min()), float(q.max())), scalable, max(errors))


def _fit_profile(
    periods: _Periods, equation: int, factor: Floats, rates: Floats, angle: bool, power: float | None
) -> tuple[Profile, float] | None:
    """The f for which `rates` = `factor` × f, or × f′ in the equation of the force, and its relative error."""
    q, slopes = periods.states[0], equation == 1
    low, high, target = float(q.min()), float(q.max()), periods.rows(rates[:, :, None], equation)[:, 0]

    def fit(profile: Profile, count: int) -> list[tuple[Truncation, Profile]]:
        first = int(slopes and profile.kind != POWER)  # A constant gives no force.
        table = profile.table(q, count, slopes)[:, :, first:] * factor[:, :, None]
        found = []
        for width in group_counts(periods.groups):
            products = table[:, :, :, None] * group_monomials(periods.groups, width)[:, None, None]
            columns = periods.rows(products.reshape(*q.shape, -1), equation)
            if best := best_truncation(columns, target, range(width, columns.shape[1] + 1, width)):
                coefficients = np.vstack([np.zeros((first, width)), best.coefficients.reshape(-1, width)])
                found.append((best, profile.with_coefficients(coefficients)))
        return found

    def shortest(found: list[tuple[Truncation, Profile]]) -> tuple[Truncation, Profile] | None:
        return min(found, key=lambda each: each[0].score, default=None)

    # A constant mass and the centrifugal barrier are worth a try of their own.
    usual = [] if slopes else [0.0, -2.0] if low > 0 and not angle else [0.0]
    found = [each for guess in usual for each in fit(power_law(guess, low, high), 1)]
    found += [each for kind in series_kinds(low, high, angle) for each in fit(kind, _MOST_FUNCTIONS)]
    best = shortest(found)
    if power is not None and (power >= 0 or low > 0):
        similar = shortest(fit(power_law(power, low, high), 2 if low < 0 < power else 1))
        if similar and (not best or similar[0].residual < _CLEARLY_BETTER * max(best[0].residual, 1)):
            best = similar
    size = np.sqrt(np.mean(target**2))
    # The points of a period place a corner of the potential, as that of |q|, only to within their spacing.
    cornered = best and best[1].kind == POWER and low < 0 < best[1].power < 2
    if not best or best[0].residual > max(_WITHIN_ERRORS, (4 / _POINTS if cornered else _NEGLIGIBLE) * size):
        return None
    return best[1], float(best[0].residual / size * np.sqrt(len(best[0].coefficients) / len(target)))
