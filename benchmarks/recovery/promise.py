"""The judge of the promise that a result with no warning makes. It knows the true motion, and asks the fit nothing.

Rates
    On the noise-free states of the record, each equation's error is at most 1% of its true rate, both as root mean
    squares. A larger error is excused only if the noise hides it: the model's own runs, each as long as the free run
    below and with its start fitted, come so near the noise-free motion that they add under three standard deviations
    to the χ² of the readings.
Free run
    From the true start, each measured variable's root-mean-square error is at most 10% of its spread. The run lasts as
    long as the true system stays within 10% of itself from a start that is moved by the noise, or by 1% if that is
    more. The spread of an angle counts one turn at most.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import geomsindy as gs

RATE_ERROR, RUN_ERROR, LEAST_MOVE = 0.01, 0.1, 0.01
ONE_TURN = 2 * np.pi / np.sqrt(12)


@dataclass(frozen=True, eq=False)
class Motion:
    """A true trajectory. A model has only the first `modelled` components of its state."""

    field: Callable
    start: np.ndarray
    times: np.ndarray
    modelled: int
    angles: tuple[int, ...] = ()

    def run(self, start: np.ndarray, tolerance: float) -> np.ndarray:
        """The (n, d) states from `start`, NaN once they pass a million."""

        def escapes(t, z):
            return np.abs(z).max() - 1e6

        escapes.terminal = True
        span, states = self.times[[0, -1]], np.full((len(self.times), len(start)), np.nan)
        found = solve_ivp(self.field, span, start, "DOP853", self.times, rtol=tolerance, atol=tolerance, events=escapes)
        states[: len(found.t)] = found.y.T
        return states

    @cached_property
    def whole_states(self) -> np.ndarray:
        return self.run(self.start, 1e-12)

    @property
    def states(self) -> np.ndarray:
        return self.whole_states[:, : self.modelled]

    @cached_property
    def rates(self) -> np.ndarray:
        pairs = zip(self.times, self.whole_states, strict=True)
        return np.array([self.field(t, z) for t, z in pairs], dtype=float)[:, : self.modelled]

    @cached_property
    def spread(self) -> np.ndarray:
        spread = self.states.std(axis=0)
        spread[list(self.angles)] = np.minimum(spread[list(self.angles)], ONE_TURN)
        return spread

    @cache  # noqa: B019  # The motions live as long as the program.
    def predictable(self, move: float) -> int:
        """For how many samples a start that is off by `move` spreads stays within 10%: the median of three."""
        counts = []
        for direction in np.random.default_rng(0).standard_normal((3, self.modelled)):
            start = self.start.copy()
            start[: self.modelled] += move * self.spread * direction / np.linalg.norm(direction)
            near = (np.abs(self.run(start, 1e-7)[:, : self.modelled] - self.states) < RUN_ERROR * self.spread).all(1)
            counts.append(np.append(near, False).argmin())
        return max(int(np.median(counts)), 2)


class Judgement(NamedTuple):
    """The largest errors of the rates and of the free run, as shares, and whether they keep the promise."""

    rate_error: float
    run_error: float
    kept: bool


def judge_promise(model: gs.Model, motion: Motion, measured: int, noise: float) -> Judgement:
    """Judge a `model` of data that held the first `measured` components, with `noise` times their spreads."""
    missed = model.predict(motion.states) - motion.rates
    rate_error = float(np.sqrt((missed**2).mean(axis=0) / (motion.rates**2).mean(axis=0)).max())
    rows = slice(motion.predictable(max(noise, LEAST_MOVE)))
    run_error = float(np.sqrt((_misses(model, motion, measured, rows, motion.states[0]) ** 2).mean(axis=0)).max())
    kept = run_error <= RUN_ERROR and (rate_error <= RATE_ERROR or _noise_hides(model, motion, measured, noise))
    return Judgement(rate_error, run_error, kept)


def _misses(model: gs.Model, motion: Motion, measured: int, rows: slice, start: np.ndarray) -> np.ndarray:
    """The model's run less the true one, in spreads."""
    try:
        run = model.simulate(start, motion.times[rows])
    except gs.IntegrationError:
        run = motion.states[rows] + 1e3 * motion.spread
    return ((run - motion.states[rows]) / motion.spread)[:, :measured]


def _noise_hides(model: gs.Model, motion: Motion, measured: int, noise: float) -> bool:
    count = len(motion.times)
    allowed = 3 * np.sqrt(2 * count * measured) * noise**2
    for piece in np.array_split(np.arange(count), -(-count // max(motion.predictable(LEAST_MOVE), 4))):
        rows = slice(piece[0], piece[-1] + 1)
        if allowed <= 0:
            break

        def misses(start, rows=rows):
            return _misses(model, motion, measured, rows, start).ravel()

        allowed -= 2 * least_squares(misses, motion.states[piece[0]], x_scale=motion.spread, max_nfev=20).cost
    return bool(allowed > 0)
