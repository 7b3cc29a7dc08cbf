"""Fourier series with unknown base frequencies, fitted to samples at any times."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from geomsindy.busynet.gauss_newton import Linearised, minimise
from geomsindy.fitting.noise import even_difference_noise, root_mean_square

# A residual this small, relative to a column's spread, is far below what the network can use.
_FLOOR = 1e-10
# Enough for Kepler orbits up to an eccentricity of about 0.8.
_MOST_LINES = 128
_MOST_CANDIDATES = 160
# One round adds lines down to this share of its strongest. Weaker ones may be artefacts of an unrefined frequency.
_ROUND_DEPTH = 1e-4
# A smooth residual has few independent values, so a line must explain this share of it to count.
_SMOOTH_SHARE = 0.02
# Of two lines that the record cannot tell apart, the one of lower order is the likelier.
_ORDER_PREFERENCE = 0.9
# The peak of white noise's periodogram is about 15 times its median.
_PEAK_OVER_MEDIAN = 50.0
_LONGEST_GRID = 2**20
_REWEIGHTINGS = 8
# Harmonics fall geometrically, so this many times as many leave a bias far below the noise.
_TAIL = 1.6


@dataclass(frozen=True)
class Series:
    """``mean + drift t + Re Σ amplitudes[k] exp(i (waves[k] · base) t)`` for each of C columns.

    Attributes
    ----------
    base : (d,)
    waves : (K, d) integers
    amplitudes : (K, C) complex
    mean, drift, spread : (C,)
        `spread` is the standard deviation of the samples about their trend.
    times : (N,)
    residual : (N, C)
    """

    base: np.ndarray
    waves: np.ndarray
    amplitudes: np.ndarray
    mean: np.ndarray
    drift: np.ndarray
    spread: np.ndarray
    times: np.ndarray
    residual: np.ndarray

    def __call__(self, times: np.ndarray) -> np.ndarray:
        return self.mean + np.outer(times, self.drift) + self.oscillation(times)

    def rate(self, times: np.ndarray) -> np.ndarray:
        spins = 1j * self.waves @ self.base
        return self.drift + (spins * np.exp(np.outer(times, spins)) @ self.amplitudes).real

    def oscillation(self, times: np.ndarray) -> np.ndarray:
        return (np.exp(1j * np.outer(times, self.waves @ self.base)) @ self.amplitudes).real

    @cached_property
    def noise(self) -> np.ndarray:
        """(C,) deviation of the residual's white part."""
        return _white_part(self.residual)

    @cached_property
    def misfit(self) -> np.ndarray:
        """(C,) deviation of the residual's smooth part, which noise does not explain."""
        chance = 1 + 4 / np.sqrt(len(self.times))
        return np.sqrt(np.maximum(np.mean(self.residual**2, axis=0) - chance * self.noise**2, 0))

    @property
    def uncertainty(self) -> np.ndarray:
        """(C,) standard error of an average over the record. The misfit does not average out."""
        return np.sqrt(self.noise**2 / len(self.times) + self.misfit**2 + (_FLOOR * self.spread) ** 2)

    @property
    def pointwise_error(self) -> np.ndarray:
        """(C,) typical error of the series at one time."""
        return np.sqrt(self.noise**2 * (1 + 2 * len(self.waves)) / len(self.times) + self.misfit**2)

    @property
    def extrapolation_error(self) -> np.ndarray:
        """(C,) rms error, beyond noise, over the last quarter of the record when the rest sets the amplitudes.

        Enough lines fit any short record. Only those of a quasi-periodic motion also predict it.
        """
        known = len(self.times) * 3 // 4
        whole = _Projection(self.times, self.residual, self.base, self.waves, bool(self.drift.any()))
        change = np.linalg.lstsq(whole.design[:known], self.residual[:known], rcond=1e-7)[0]
        errors = self.residual[known:] - whole.design[known:] @ change
        return np.sqrt(np.maximum(np.mean(errors**2, axis=0) - 25 * self.noise**2, 0))

    @property
    def criterion(self) -> float:
        """The Bayesian information criterion."""
        count = len(self.times)
        variances = np.mean(self.residual**2, axis=0) + (10 * _FLOOR * self.spread) ** 2
        return float(count * np.log(variances).sum() + 2 * self.amplitudes.size * np.log(count))


def detrended(times: np.ndarray, values: np.ndarray, drifting: bool) -> np.ndarray:
    """Remove each column's mean and, if `drifting`, its slope."""
    values = values - values.mean(axis=0)
    centred = times - times.mean()
    return values - np.outer(centred, centred @ values / (centred @ centred)) if drifting else values


def strongest_frequency(times: np.ndarray, values: np.ndarray) -> float | None:
    """The angular frequency at the peak of the columns' summed periodogram, or None if they look like noise."""
    elapsed = times - times[0]
    step = max(float(np.median(np.diff(times))), elapsed[-1] / _LONGEST_GRID)
    bins = np.rint(elapsed / step).astype(int)
    windowed = values * np.sin(np.pi * elapsed / elapsed[-1])[:, None] ** 2
    size = 8 << int(bins[-1]).bit_length()
    power = sum(np.abs(np.fft.rfft(np.bincount(bins, column), size)) ** 2 for column in windowed.T)
    # Gaps spread a true line over the whole periodogram, so a short record is also judged by its smoothness.
    smooth = np.sum(_white_part(values) ** 2) < 0.25 * np.sum(values.var(axis=0))
    if not smooth and np.max(power) <= _PEAK_OVER_MEDIAN * np.median(power):
        return None
    return max(2 * np.pi * int(np.argmax(power)) / (size * step), np.pi / elapsed[-1])


def fit_series(
    times: np.ndarray,
    values: np.ndarray,
    base: np.ndarray,
    *,
    drifting: bool = False,
    refine: bool = True,
    grow: bool = True,
) -> Series:
    """Fit (N, C) `values` at `times`, which are centred near zero, from a guess of the `base` frequencies.

    `refine` improves the guess by variable projection. `grow` adds harmonics and combination lines while they are
    significant; without it the series has one line for each base frequency.
    """
    spread = np.maximum(detrended(times, values, drifting).std(axis=0), 1e-5 * np.abs(values).max(axis=0))
    spread = np.where(spread > 0, spread, 1.0)
    offset = values.mean(axis=0)
    scaled = (values - offset) / spread
    waves = np.eye(len(base), dtype=int)
    while True:
        fit = _Projection(times, scaled, base, waves, drifting)
        if refine:
            fit = fit.refined()
        base = fit.base
        added = _significant_lines(fit) if grow and len(base) else []
        if not added:
            break
        waves = np.vstack([waves, added])
    if grow and len(tail := _hidden_tail(fit)):
        waves = np.vstack([waves, tail])
        fit = _Projection(times, scaled, base, waves, drifting)
    drift = fit.trend[1] / np.ptp(times) if drifting else np.zeros(len(spread))
    mean = offset + fit.trend[0] * spread
    return Series(base, waves, fit.amplitudes * spread, mean, drift * spread, spread, times, fit.residual * spread)


def _white_part(residual: np.ndarray) -> np.ndarray:
    return np.minimum(even_difference_noise(residual, 1), root_mean_square(residual))


class _Projection:
    """The linear least-squares fit at fixed frequencies."""

    def __init__(
        self, times: np.ndarray, values: np.ndarray, base: np.ndarray, waves: np.ndarray, drifting: bool
    ) -> None:
        from scipy.linalg import cho_factor

        self.times, self.values, self.base, self.waves, self.drifting = times, values, base, waves, drifting
        self.lines = np.exp(1j * np.outer(times, waves @ base))
        trend = np.vander(times / np.ptp(times), 1 + drifting, increasing=True)
        self.design = np.hstack([trend, self.lines.view(float)])
        gram = self.design.T @ self.design
        self.factor = cho_factor(gram + 1e-13 * len(times) * np.eye(len(gram)), check_finite=False)
        # One step of refinement wins back the digits that the normal equations lose.
        solution = self.solve(values)
        solution += self.solve(values - self.design @ solution)
        self.residual = values - self.design @ solution
        self.trend, pairs = np.split(solution, [1 + drifting])
        self.amplitudes = pairs[0::2] - 1j * pairs[1::2]
        self.deviations = np.sqrt(np.mean(self.residual**2, axis=0) + _FLOOR**2)

    def solve(self, columns: np.ndarray) -> np.ndarray:
        from scipy.linalg import cho_solve

        return cho_solve(self.factor, self.design.T @ columns, check_finite=False)

    def unexplained(self, columns: np.ndarray) -> np.ndarray:
        return columns - self.design @ self.solve(columns)

    def refined(self) -> "_Projection":
        """Gauss-Newton on the base frequencies, with the amplitudes projected out."""
        span, latest = np.ptp(self.times), [self]

        def linearise(turns: np.ndarray) -> Linearised | None:
            base = self.base + turns / span
            # A step of more than a radian or so over the record could land on another peak.
            if np.abs(base - latest[0].base).max() * span > 2:
                return None
            fit = latest[0] = (
                _Projection(self.times, self.values, base, self.waves, self.drifting) if turns.any() else self
            )
            slopes = [-fit.times[:, None] / span * (fit.lines * k @ fit.amplitudes).imag for k in fit.waves.T]
            columns = np.column_stack([(fit.unexplained(slope) / weights).ravel() for slope in slopes])
            return columns, (fit.residual / weights).ravel(), fit

        fit = self
        # The errors are those that remain, so the search starts again whenever it has changed them much.
        for _ in range(_REWEIGHTINGS if len(self.base) else 0):
            weights = fit.deviations
            fit = minimise(linearise, (fit.base - self.base) * span, 0.1, 15) or fit
            if (fit.deviations > 0.9 * weights).all():
                break
        return fit


def _candidates(waves: np.ndarray) -> np.ndarray:
    """Wave vectors near those in use, lowest order first, one of each pair ±k."""
    rank = waves.shape[1]
    reach = 2 + len(waves) if rank == 1 else 2
    steps = np.array([s for s in product(range(-reach, reach + 1), repeat=rank) if sum(map(abs, s)) <= reach])
    near = (waves[:, None] + steps).reshape(-1, rank)
    leading = near[np.arange(len(near)), np.argmax(near != 0, axis=1)]
    fresh = set(map(tuple, (near * np.sign(leading)[:, None]).tolist())) - set(map(tuple, waves.tolist()))
    ordered = sorted(fresh - {(0,) * rank}, key=lambda k: (sum(map(abs, k)), k))
    return np.array(ordered[:_MOST_CANDIDATES])


def _significant_lines(fit: _Projection) -> list[np.ndarray]:
    """Forward selection among the candidate lines, on their Gram matrix."""
    count, width = fit.residual.shape
    room = min(_MOST_LINES, count // 4) - len(fit.waves)
    if room <= 0 or fit.deviations.max() < 2 * _FLOOR:
        return []
    candidates = _candidates(fit.waves)
    lines = fit.unexplained(np.exp(1j * np.outer(fit.times, candidates @ fit.base)).view(float))
    residual = fit.residual / fit.deviations
    gram, overlap = lines.T @ lines, lines.T @ residual
    smooth = np.sum(_white_part(residual) ** 2) < 0.5 * np.sum(residual**2) / count
    needed = max(2 * width + 2 * np.log(count), smooth * _SMOOTH_SHARE * count)
    # A line that nearly repeats the others would amplify the residual into large amplitudes that cancel.
    distinct = np.clip(10 * fit.deviations.max(), 1e-6, 0.05) * count / 2
    preference = _ORDER_PREFERENCE ** np.abs(candidates).sum(axis=1)
    chosen: list[np.ndarray] = []
    while len(chosen) < room:
        cc, ss, cs = gram.diagonal()[0::2], gram.diagonal()[1::2], gram.diagonal(1)[0::2]
        usable = (cc + ss) / 2 - np.hypot((cc - ss) / 2, cs) > distinct
        c, s = overlap[0::2].T, overlap[1::2].T
        gains = usable * (ss * c**2 - 2 * cs * c * s + cc * s**2).sum(axis=0) / np.where(usable, cc * ss - cs**2, 1)
        best = int(np.argmax((gains > needed) * gains * preference))
        if gains[best] <= needed:
            break
        needed = max(needed, _ROUND_DEPTH * gains[best])
        chosen.append(candidates[best])
        pair = slice(2 * best, 2 * best + 2)
        weights = np.linalg.solve(gram[pair, pair], gram[pair]).T
        overlap, gram = overlap - weights @ overlap[pair], gram - weights @ gram[pair]
    return chosen


def _hidden_tail(fit: _Projection) -> np.ndarray:
    """The harmonics that follow the last significant one, where noise has ended the series.

    Each is below the noise, but they add up at the sharpest point of every orbit alike. The network averages noise
    over the orbits, and would keep that bias.
    """
    orders = fit.waves.ravel()
    noisy = np.sum(_white_part(fit.residual) ** 2) > 0.8 * np.sum(fit.deviations**2)
    if fit.waves.shape[1] != 1 or not noisy:
        return np.empty((0, fit.waves.shape[1]), int)
    step, span = 1 + (orders % 2).all(), np.ptp(fit.times) * abs(fit.base[0]) / (2 * np.pi)
    resolved = len(fit.times) / max(span, 1) / 4
    return np.arange(orders.max() + step, int(min(_TAIL * orders.max(), resolved)) + 1, step)[:, None]
