"""The fit of an H to whole noisy orbits, which also uses how well each run fixes its frequencies.

Hamilton's equations give a first estimate, but they see a run one period at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.busynet.gauss_newton import Linearised, minimise
from geomsindy.busynet.nested import best_truncation
from geomsindy.busynet.oscillators import Oscillators
from geomsindy.busynet.polynomials import degree_ends
from geomsindy.busynet.runs import Curve
from geomsindy.busynet.tori import HORIZON_PERIODS, Torus, spread_evenly
from geomsindy.busynet.wells import Wells
from geomsindy.errors import IntegrationError
from geomsindy.regression.dense import column_norms

# An H that is known better than this gains nothing that a forecast would show.
ROUGH = 1e-6
# A torus stands for its run at so many times, and a spline at so many. A few more tell the error of a forecast.
_TORUS_POINTS, _SPLINE_POINTS, _FORECAST_POINTS = 72, 160, 8
# Forward differences at this share of each size are good to about as much, which only sets the rate of convergence.
_STEP = 1e-6
_TOLERANCE, _ITERATIONS = 0.3, 5


class _Linear(NamedTuple):
    """The fit linearised at some `numbers`, and the derivatives of forecasts over the spread of the motion."""

    numbers: Floats
    columns: Floats
    residual: Floats
    forecasts: Floats

    def rate_error(self, count: int) -> float:
        """The relative error of frequency that would spoil forecasts as much as that of the first `count` numbers."""
        norms = column_norms(columns := self.columns[:, :count])
        root = np.linalg.pinv(np.linalg.qr(columns / norms, mode="r")) / norms[:, None]
        error = np.mean(np.sum((self.forecasts[..., :count] @ root) ** 2, axis=-1))
        return float(np.sqrt(3 * error) / (2 * np.pi * HORIZON_PERIODS))


@dataclass
class _OrbitFit:
    """The misfit of whole orbits as a function of some numbers, with each run's start projected out.

    `paths` gives (runs, d, times) states from the numbers and the (runs, d) starts: first at the times of the
    `targets`, and then at those of a forecast. `sizes` is (runs, d). Forecasts are judged in the `moving` variables.
    """

    paths: Callable[[Floats, Floats], Floats]
    numbers: Floats
    steps: Floats
    starts: Floats
    sizes: Floats
    targets: Floats
    errors: Floats
    moving: Indices

    def solve(self) -> _Linear | None:
        self._following = np.zeros((*self.starts.shape, len(self.numbers)))
        found: _Linear | None = minimise(self._linearise, self.numbers, _TOLERANCE, _ITERATIONS)
        return found

    def _linearise(self, numbers: Floats) -> Linearised | None:
        starts, size = self.starts + self._following @ (numbers - self.numbers), self.starts.shape[1]
        try:
            paths = self.paths(numbers, starts)
            moved = [self.paths(numbers, starts + _STEP * self.sizes * unit) for unit in np.eye(size)]
            moved += [self.paths(numbers + step, starts) for step in np.diag(self.steps)]
        except IntegrationError:
            return None
        slopes = np.stack([each - paths for each in moved], -1) / [*[_STEP] * size, *self.steps]
        count = self.targets.shape[2]
        table = np.concatenate([slopes[:, :, :count], (self.targets - paths[:, :, :count])[..., None]], axis=-1)
        table = (table / self.errors[..., None]).reshape(len(starts), -1, table.shape[-1])
        if not np.isfinite(table).all():
            return None
        own, shared = np.split(table, [size], axis=2)
        absorbed = np.linalg.pinv(own) @ shared
        rest = (shared - own @ absorbed).reshape(-1, shared.shape[2])
        self.starts, self.numbers = starts + absorbed[:, :, -1] * self.sizes, numbers
        self._following = -absorbed[:, :, :-1] * self.sizes[:, :, None]
        forecasts = (slopes[:, :, count:, size:] / self.sizes[:, :, None, None])[:, self.moving]
        return rest[:, :-1], rest[:, -1], _Linear(numbers, rest[:, :-1], rest[:, -1], forecasts)


def refined_wells(core: Wells, tori: Sequence[Torus]) -> tuple[Wells, float] | None:
    """The potential whose orbits follow `tori` best, and the relative error of its frequencies."""
    tori = [torus for torus in tori if core.pair in torus.orbit.guesses]
    tables = [profile.coefficients for profile in core.profiles]
    # The constant of a series for V has no effect, and is zero.
    free = np.flatnonzero(first := np.concatenate(tables))
    periods = 2 * np.pi / np.abs([[torus.frequencies[core.pair]] for torus in tori])
    inside = np.outer([np.ptp(torus.orbit.times) for torus in tori], spread_evenly(_TORUS_POINTS) - 0.5)
    # Starts all round the orbits, since a forecast is more sensitive at some places than at others.
    origins = periods * (spread_evenly(len(tori))[:, None] - 0.5)
    times = np.hstack([inside - origins, HORIZON_PERIODS * periods * spread_evenly(_FORECAST_POINTS)])
    starts = np.array([torus(origin)[0] for torus, origin in zip(tori, origins, strict=True)])
    noise, misfit, spreads = (
        np.array([torus.by_variable(name) for torus in tori]) for name in ("noise", "misfit", "spread")
    )
    sizes, counts = np.maximum(spreads, 1e-3 * np.abs(starts)), np.array([[len(t.orbit.times)] for t in tori])

    def with_numbers(numbers: Floats) -> Wells:
        whole = first.copy()
        whole[free, 0] = numbers
        parts = np.split(whole, np.cumsum([len(table) for table in tables[:-1]]))
        return replace(core, profiles=tuple(p.with_coefficients(c) for p, c in zip(core.profiles, parts, strict=True)))

    found = _OrbitFit(
        lambda numbers, starts: with_numbers(numbers).advance(starts.T, times).transpose(1, 0, 2),
        first[free, 0],
        _STEP * np.concatenate([np.full(len(table), np.abs(table).max()) for table in tables])[free],
        starts,
        sizes,
        np.array([torus(t).T for torus, t in zip(tori, inside, strict=True)]),
        np.sqrt(_TORUS_POINTS * (noise**2 / counts + misfit**2 + (1e-9 * sizes) ** 2))[:, :, None],
        core.pair + np.array([0, starts.shape[1] // 2]),
    ).solve()
    return found and (with_numbers(found.numbers), found.rate_error(len(free)))


def refined_oscillators(
    core: Oscillators, powers: Indices, curves: Sequence[Curve], period: float
) -> tuple[Oscillators, float, float] | None:
    """The polynomial whose orbits follow `curves` best, in some first degrees of `powers`.

    Also its relative error from noise, and its misfit over the noise. `period` is that of the fastest motion.
    """
    span = min(HORIZON_PERIODS * period, *(0.96 * np.ptp(curve.times) for curve in curves))
    inside = span * np.linspace(-0.5, 0.5, _SPLINE_POINTS)
    times = np.concatenate([inside, HORIZON_PERIODS * period * spread_evenly(_FORECAST_POINTS)])
    # A spline is poor within a gap, so the runs start from a sample and gaps have no weight.
    middles = [curve.times[np.abs(curve.times - curve.times[[0, -1]].mean()).argmin()] for curve in curves]
    targets, errors = [], []
    for curve, middle in zip(curves, middles, strict=True):
        sound = curve.covers(middle + inside, period / 10)
        targets.append(curve.spline(middle + inside).T * sound)
        repeats = np.sqrt(max(1.0, _SPLINE_POINTS / len(curve.spline.c) * np.ptp(curve.times) / span))
        errors.append(np.where(sound, repeats * (curve.error + 1e-9 * core.scales)[:, None], np.inf))
    first = np.pad(core.coefficients[:, 0], (0, len(powers) - len(core.powers)))

    def with_numbers(numbers: Floats) -> Oscillators:
        return replace(core, powers=powers[: len(numbers)], coefficients=numbers[:, None])

    found = _OrbitFit(
        lambda numbers, starts: with_numbers(numbers).integrate(starts.T, times).transpose(1, 0, 2),
        first,
        np.full(len(first), _STEP * np.abs(first).max()),
        np.array([curve.spline(middle) for curve, middle in zip(curves, middles, strict=True)]),
        np.array([curve.spline(curve.times).std(axis=0) + 1e-3 * core.scales for curve in curves]),
        np.array(targets),
        np.array(errors),
        np.arange(len(core.scales)),
    ).solve()
    best = found and best_truncation(found.columns, found.residual + found.columns @ found.numbers, degree_ends(powers))
    if not found or not best:
        return None
    return with_numbers(best.coefficients), found.rate_error(len(best.coefficients)), best.residual
