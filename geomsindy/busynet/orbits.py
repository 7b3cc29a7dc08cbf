"""The runs of a data set, each with the kind of motion of every degree of freedom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geomsindy.busynet.runs import Run
from geomsindy.busynet.series import detrended, fit_series, strongest_frequency

_FEWEST_SAMPLES = 12
# More samples than this improve a torus too little for their cost, with noise and without.
_MOST_SAMPLES, _MOST_SMOOTH_SAMPLES = 20_000, 2_000
# A straight line explains at most 61% of the variance of a whole period of a sine, and 75% of a sawtooth's rise.
_TREND_SHARE = 0.85
# A relative variation below this is an integrator's error or round-off, not motion.
_STILL = 1e-7


@dataclass(frozen=True)
class Orbit:
    """One run, in SI units.

    Attributes
    ----------
    times : (N,)
        Centred on the middle of the run.
    states : (N, 2n)
        NaN marks a missing value.
    rotating : (n,) bool
        The angle goes round.
    guesses : dict
        A first frequency for each pair (q, p) that has an oscillation of its own. The others are at rest or, if
        they rotate, cyclic.
    """

    times: np.ndarray
    states: np.ndarray
    rotating: np.ndarray
    guesses: dict[int, float]

    def samples(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The times and values of the rows in which all of `columns` were measured."""
        values = self.states[:, columns]
        complete = ~np.isnan(values).any(axis=1)
        return self.times[complete], values[complete]


def open_orbit_error(run: int, name: str, evidence: str) -> ValueError:
    """The error for a run that does not close. The data cannot tell a short record from an escape."""
    return ValueError(
        f"In run {run}, {name} {evidence}: the run holds less than one period, or the motion is unbounded. "
        "BuSyNet needs bounded motion over at least one full period, and better three. "
        f"Record for longer or, if {name} is an angle that goes round, name it in angles=."
    )


def read_orbits(
    runs: Sequence[tuple[np.ndarray, np.ndarray]], angles: Sequence[int], names: Sequence[str]
) -> list[Orbit]:
    """Classify each of the (times, states) `runs`, whose `angles` columns are unwrapped."""
    orbits = [_read_orbit(run, times, states, angles, names) for run, (times, states) in enumerate(runs)]
    for run, orbit in enumerate(orbits):
        if not orbit.guesses and not orbit.rotating.any():
            raise ValueError(
                f"Nothing oscillates or rotates in run {run}: it is at rest, or only noise. "
                "BuSyNet needs at least one period of motion in every run."
            )
    for angle in angles:
        swinging = [orbit.states[:, angle] for orbit in orbits if not orbit.rotating[angle]]
        for values in swinging[1:]:
            values -= 2 * np.pi * np.rint((np.nanmean(values) - np.nanmean(swinging[0])) / (2 * np.pi))
    return orbits


def require_one_side(orbits: Sequence[Orbit], names: Sequence[str]) -> None:
    """Raise if an angle swings in some of the `orbits` and goes round in others."""
    for run, orbit in enumerate(orbits):
        for pair in np.flatnonzero(orbit.rotating != orbits[0].rotating).tolist():
            raise ValueError(
                f"{names[pair]} goes round in only one of runs 0 and {run}. The network cannot cover both sides of a "
                "separatrix, and the motion is not that of a potential in one dimension, which can. "
                "Fit the rotating and the swinging runs separately."
            )


def require_samples(runs: Sequence[Run]) -> None:
    """Raise if a run is too short for any fit."""
    for number, run in enumerate(runs):
        if (count := len(run.complete().times)) < _FEWEST_SAMPLES:
            raise ValueError(
                f"Run {number} has {count} complete samples. BuSyNet needs each run to follow an orbit for at least "
                f"one period, in at least {_FEWEST_SAMPLES} samples. "
                "Pass whole trajectories to TrajectoryData.from_series."
            )


def _read_orbit(run: int, times: np.ndarray, states: np.ndarray, angles: Sequence[int], names: Sequence[str]) -> Orbit:
    degrees = states.shape[1] // 2
    complete = ~np.isnan(states).any(axis=1)
    rotating = np.array([i in angles and np.ptp(states[complete, i]) > 2 * np.pi for i in range(degrees)])
    orbit = Orbit(times - (times[0] + times[-1]) / 2, states, rotating, {})
    spreads, sizes = np.nanstd(states, axis=0), np.sqrt(np.nanmean(states**2, axis=0))
    action = np.max(np.where(rotating, 1.0, spreads[:degrees]) * sizes[degrees:])
    for pair in range(degrees):
        t, values = orbit.samples([pair, degrees + pair])
        guess = None
        if rotating[pair] and not sizes[degrees + pair]:
            raise ValueError(
                f"In run {run}, {names[pair]} goes round while {names[degrees + pair]} is zero. "
                "The state must list the positions and then their momenta."
            )
        if rotating[pair]:
            guess = _modulation_frequency(t, values)
        elif spreads[pair] > 1e-14 * sizes[pair] and spreads[pair] * sizes[degrees + pair] >= _STILL**2 * action:
            if detrended(t, values, True)[:, 0].var() < (1 - _TREND_SHARE) * values[:, 0].var():
                raise open_orbit_error(run, names[pair], "moves one way and does not come back")
            guess = strongest_frequency(t, detrended(t, values[:, :1], False))
            if guess is not None and spreads[degrees + pair] <= 1e-12 * sizes[degrees + pair]:
                raise ValueError(
                    f"In run {run}, {names[pair]} repeats while {names[degrees + pair]} is constant. If {names[pair]} "
                    "is an angle, name it in angles=. The state must list the positions and then their momenta."
                )
        if guess is not None:
            orbit.guesses[pair] = guess
    return _thinned(orbit, np.diff(states[complete], 4, axis=0).std(axis=0) <= 1e-4 * spreads + 1e-12 * sizes)


def _thinned(orbit: Orbit, smooth: np.ndarray) -> Orbit:
    """A random subset of a long run, which unlike a stride aliases nothing. `smooth` marks the noise-free columns."""
    periods = max(orbit.guesses.values(), default=0) * np.ptp(orbit.times) / (2 * np.pi)
    count = min(_MOST_SAMPLES, max(_MOST_SMOOTH_SAMPLES, int(100 * periods))) if smooth.all() else _MOST_SAMPLES
    kept = np.sort(np.random.default_rng(0).permutation(len(orbit.times))[:count])
    return replace(orbit, times=orbit.times[kept], states=orbit.states[kept])


def _modulation_frequency(times: np.ndarray, values: np.ndarray) -> float | None:
    """The rate of a rotating angle whose momentum varies as it turns, or None if the angle is cyclic."""
    angle, momentum = values[:, 0], values[:, 1:]
    variation = detrended(times, momentum, False)
    if variation.std() <= _STILL * np.abs(momentum).mean() or strongest_frequency(times, variation) is None:
        return None
    rate = abs(np.polyfit(times / np.ptp(times), angle, 1)[0]) / np.ptp(times)
    # A small variation that does not repeat with the angle is an outside disturbance, as of one planet by another.
    repeats = fit_series(times, momentum, np.array([rate]), refine=False).misfit[0] < 0.3 * variation.std()
    return rate if repeats or variation.std() > 0.01 * np.abs(momentum).mean() else None
