"""The fit of a potential to whole noisy orbits, which also uses how well each run fixes its frequency.

Hamilton's equations give a first estimate, but they see a run one period at a time.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet.gauss_newton import Linearised, minimise
from geomsindy.busynet.tori import HORIZON_PERIODS, Torus, spread_evenly
from geomsindy.busynet.wells import Wells

# Each torus stands for its run at so many times. A few more, within the horizon, tell the error of a forecast.
_POINTS, _FORECAST_POINTS = 72, 8
# Forward differences at this share of each size are good to about as much, which only sets the rate of convergence.
_STEP = 1e-6
_TOLERANCE, _ITERATIONS = 0.3, 5


class _Shooting:
    """The misfit of the orbits as a function of the coefficients, with each run's start projected out."""

    def __init__(self, core: Wells, tori: Sequence[Torus]) -> None:
        self.core, self._tables = core, [profile.coefficients for profile in core.profiles]
        # The constant of a series for V has no effect.
        self._free = np.flatnonzero(np.concatenate(self._tables))
        spans = np.array([np.ptp(torus.orbit.times) for torus in tori])
        periods = 2 * np.pi / np.abs([torus.frequencies[core.pair] for torus in tori])
        inside = np.outer(spans, spread_evenly(_POINTS) - 0.5)
        # Starts all round the orbits, since a forecast is more sensitive at some places than at others.
        origins = (periods * (spread_evenly(len(tori)) - 0.5))[:, None]
        self._times = np.hstack(
            [inside - origins, np.outer(HORIZON_PERIODS * periods, spread_evenly(_FORECAST_POINTS))]
        )
        self._targets = np.array([torus(t).T for torus, t in zip(tori, inside, strict=True)])
        self._starts = np.array([torus(origin)[0] for torus, origin in zip(tori, origins, strict=True)])
        noise, misfit, self._spreads = (
            np.array([torus.gather(attrgetter(name)) for torus in tori]) for name in ("noise", "misfit", "spread")
        )
        counts = np.array([[len(torus.orbit.times)] for torus in tori])
        self._sizes = np.maximum(self._spreads, 1e-3 * np.abs(self._starts))
        self._errors = np.sqrt(_POINTS * (noise**2 / counts + misfit**2 + (1e-9 * self._sizes) ** 2))[:, :, None]
        self.first = self._numbers = np.concatenate(self._tables)[self._free, 0]
        self._steps = _STEP * np.concatenate([np.full(len(t), np.abs(t).max()) for t in self._tables])[self._free]
        self._following = np.zeros((*self._starts.shape, len(self._free)))

    def linearise(self, numbers: Floats) -> Linearised | None:
        starts = self._starts + self._following @ (numbers - self._numbers)
        core, shifts = self._with(numbers), _STEP * self._sizes
        paths = self._paths(core, starts)
        by_start = [(self._paths(core, starts + shifts * unit) - paths) / _STEP for unit in np.eye(starts.shape[1])]
        moved = (self._paths(self._with(numbers + step), starts) for step in np.diag(self._steps))
        slopes = np.stack(
            [*by_start, *((each - paths) / step for each, step in zip(moved, self._steps, strict=True))], -1
        )
        table = np.concatenate([slopes[:, :, :_POINTS], (self._targets - paths[:, :, :_POINTS])[..., None]], axis=-1)
        table = (table / self._errors[..., None]).reshape(len(starts), -1, table.shape[-1])
        if not np.isfinite(table).all():
            return None
        own, shared = np.split(table, [starts.shape[1]], axis=2)
        absorbed = np.linalg.pinv(own) @ shared
        rest = (shared - own @ absorbed).reshape(-1, shared.shape[2])
        self._starts, self._numbers = starts + absorbed[:, :, -1] * self._sizes, numbers
        self._following = -absorbed[:, :, :-1] * self._sizes[:, :, None]
        rows = [core.pair, starts.shape[1] // 2 + core.pair]
        forecasts = slopes[:, rows, _POINTS:, starts.shape[1] :] / self._spreads[:, rows, None, None]
        return rest[:, :-1], rest[:, -1], (core, rest[:, :-1], forecasts)

    def _with(self, numbers: Floats) -> Wells:
        whole = np.concatenate(self._tables)
        whole[self._free, 0] = numbers
        tables = np.split(whole, np.cumsum([len(table) for table in self._tables[:-1]]))
        profiles = (each.with_coefficients(table) for each, table in zip(self.core.profiles, tables, strict=True))
        return replace(self.core, profiles=tuple(profiles))

    def _paths(self, core: Wells, starts: Floats) -> Floats:
        return core.advance(starts.T, self._times).transpose(1, 0, 2)


def refined(core: Wells, tori: Sequence[Torus]) -> tuple[Wells, float] | None:
    """The coordinates whose orbits follow `tori` best, and the relative error of their frequencies."""
    problem = _Shooting(core, [torus for torus in tori if core.pair in torus.orbit.guesses])
    if not (found := minimise(problem.linearise, problem.first, _TOLERANCE, _ITERATIONS)):
        return None
    best, columns, forecasts = found
    norms = np.linalg.norm(columns, axis=0)
    root = np.linalg.pinv(np.linalg.qr(columns / norms, mode="r")) / norms[:, None]
    error = np.mean(np.sum((forecasts @ root) ** 2, axis=-1))
    return best, float(np.sqrt(3 * error) / (2 * np.pi * HORIZON_PERIODS))
