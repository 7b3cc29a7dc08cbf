"""Measurements as laboratories make them. Each fault turns a case and a random generator into data at 1% noise."""

from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import geomsindy as gs
from benchmarks.recovery.cases import Case, noisy

NOISE = 0.01
Fault = Callable[[Case, np.random.Generator], gs.TrajectoryData]


def _sampled(case: Case, rng: np.random.Generator, times: np.ndarray | None = None) -> np.ndarray:
    return noisy(case.solution()(case.times if times is None else times), NOISE, rng)


def _series(case: Case, states, times, **options) -> gs.TrajectoryData:
    return gs.TrajectoryData.from_series(states, times, names=case.names, axis=0, **options)


def uneven_times(case, rng):
    times = np.sort(rng.uniform(0, case.span, len(case.times)))
    return _series(case, _sampled(case, rng, times), times)


def dropped_frames(case, rng):
    times = case.times[rng.random(len(case.times)) > 0.7]
    return _series(case, _sampled(case, rng, times), times)


def long_gaps(case, rng):
    centres = rng.uniform(0.1, 0.9, 3) * case.span
    times = case.times[(np.abs(case.times[:, None] - centres) > 0.06 * case.span).all(axis=1)]
    return _series(case, _sampled(case, rng, times), times)


def missing_entries(case, rng):
    states = _sampled(case, rng)
    return _series(case, np.where(rng.random(states.shape) < 0.15, np.nan, states), case.times)


def _runs(case, rng, lengths):
    """Runs from scattered starts along the trajectory, whose order is lost."""
    starts = [rng.uniform(0, case.span - case.step * length) for length in lengths]
    times = [case.step * np.arange(length) for length in lengths]
    states = _sampled(case, rng, np.concatenate([start + own for start, own in zip(starts, times, strict=True)]))
    return _series(case, np.split(states, np.cumsum(lengths)[:-1]), times)


def short_runs(case, rng):
    return _runs(case, rng, [12] * 300)


def unequal_runs(case, rng):
    return _runs(case, rng, [5, 17, 60, 150, 300, 600])


def large_stamps(case, rng):
    return _series(case, _sampled(case, rng), 1.7e9 + case.times)


def wrapped_angles(case, rng):
    states = _sampled(case, rng)
    states[:, case.angles] = (states[:, case.angles] + np.pi) % (2 * np.pi) - np.pi
    return _series(case, states, case.times, angles=case.angles)


def outliers(case, rng):
    states = _sampled(case, rng)
    sizes = rng.choice([-1, 1], states.shape) * 10 ** rng.uniform(-1, 1, states.shape) * states.std(axis=0)
    return _series(case, states + sizes * (rng.random(states.shape) < 0.01), case.times)


def correlated_noise(case, rng, correlation=0.9):
    states = case.solution()(case.times)
    noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.standard_normal(states.shape), axis=0)
    return _series(case, states + NOISE * states.std(axis=0) * noise, case.times)


def quantised(case, rng):
    states = _sampled(case, rng)
    quantum = np.ptp(states, axis=0) / 64
    return _series(case, np.round(states / quantum) * quantum, case.times)


def default_solver(case, rng, noise=NOISE):
    start = np.array(case.start) * (1 + 0.02 * rng.standard_normal(len(case.start)))
    states = solve_ivp(case.field, (0, case.times[-1]), start, t_eval=case.times).y.T
    return _series(case, noisy(states, noise, rng), case.times)


def default_solver_clean(case, rng):
    return default_solver(case, rng, noise=0.0)


def positions_only(case, rng):
    half = len(case.names) // 2
    positions = _sampled(case, rng)[:, :half]
    return gs.TrajectoryData.from_series(positions, case.times, names=case.names[:half], second_order=True)


def coarse_sampling(case, rng, noise=NOISE):
    times = case.coarse_step * np.arange(201)
    return _series(case, noisy(case.solution(span=times[-1])(times), noise, rng), times)


# Those that suit any system whose second half of variables are the velocities of the first.
ALL = (
    uneven_times,
    dropped_frames,
    long_gaps,
    missing_entries,
    short_runs,
    unequal_runs,
    large_stamps,
    outliers,
    correlated_noise,
    quantised,
    default_solver,
    default_solver_clean,
    positions_only,
    coarse_sampling,
)
