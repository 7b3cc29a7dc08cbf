"""Try the normal form of a fitted polynomial H against the polynomial's own orbits."""

from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet.birkhoff import highest_order
from geomsindy.busynet.coupling import Coupling
from geomsindy.busynet.oscillators import Oscillators
from geomsindy.busynet.tori import HORIZON_PERIODS, spread_evenly

# Uniform rotation serves for forecasts if it adds a tenth of the noise's MSE/variance, kept within these bounds.
_UNIFORM = 3e-6, 1e-3
# Over four horizons a displacement from a regular orbit grows a few hundred times.
_DISPLACEMENT, _CHAOTIC_GROWTH = 1e-10, 1e5
_MOST_TRIALS, _TRIAL_POINTS = 32, 24


class Trial(NamedTuple):
    """The best normal form, the MSE/variance of its uniform rotation, and what the orbits of the polynomial do.

    `exchange` is the share by which the actions vary, and `leak` that by which Σ ω I does.
    """

    oscillators: Oscillators
    error: float
    exchange: float
    leak: float
    chaotic: tuple[int, ...] = ()


def try_normal_form(coupling: Coupling, groups: Floats) -> Trial | None:
    """Compare each order of the normal form with orbits of the polynomial. None if that has no stable equilibrium."""
    oscillators = coupling.oscillators
    if oscillators.series is None:
        return None
    # Runs with other groups follow other polynomials.
    runs = np.flatnonzero((groups == groups[0]).all(axis=1))
    runs = runs[np.argsort(-oscillators.energy(coupling.starts[:, runs]))[:_MOST_TRIALS]]
    starts, degrees = coupling.starts[:, runs], len(coupling.starts) // 2
    rates = oscillators.frequencies(np.zeros((degrees, 1)), 0)
    times = 2 * np.pi * HORIZON_PERIODS / rates.max() * np.sort(spread_evenly(_TRIAL_POINTS))
    truth = oscillators.integrate(starts, times)
    trials = []
    for order in range(2, highest_order(degrees) + 1, 2):
        candidate = oscillators.truncated(order, True)
        squares = ((candidate.advance(starts, times) - truth) / oscillators.scales[:, None, None]) ** 2
        errors = squares.mean(axis=(0, 2)) / (truth / oscillators.scales[:, None, None]).var(axis=2).mean(axis=0)
        actions = candidate.encode(truth.reshape(len(truth), -1)).actions.reshape(degrees, len(runs), -1)
        totals = np.tensordot(rates[:, 0], actions, 1)
        exchange = np.ptp(actions, axis=2).max(axis=0) / actions.sum(axis=0).mean(axis=1)
        figures = errors.max(), exchange.max(), np.max(np.ptp(totals, axis=1) / totals.mean(axis=1))
        trials.append(Trial(candidate, *np.nan_to_num(figures, nan=np.inf).tolist()))
    best = min(trials, key=lambda trial: trial.error)
    if best.error < np.clip((2 * np.pi * HORIZON_PERIODS * coupling.error) ** 2 / 30, *_UNIFORM):
        return best
    best = min(trials, key=lambda trial: trial.leak)
    twins = np.hstack([starts, starts + _DISPLACEMENT * oscillators.scales[:, None]])
    ends = oscillators.integrate(twins, 4 * times[-1:])[:, :, 0] / oscillators.scales[:, None]
    growth = np.abs(np.subtract(*np.hsplit(ends, 2))).max(axis=0) / _DISPLACEMENT
    stepping = best.oscillators.truncated(best.oscillators.order, False)
    return best._replace(oscillators=stepping, chaotic=tuple(sorted(runs[growth > _CHAOTIC_GROWTH].tolist())))
