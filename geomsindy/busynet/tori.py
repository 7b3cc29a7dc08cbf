"""Invariant tori through the orbits: actions, frequencies and noise-free points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from geomsindy.busynet.orbits import Orbit, open_orbit_error
from geomsindy.busynet.series import Series, detrended, fit_series, strongest_frequency

# A fit is judged by the error that it causes in a forecast of this many periods.
HORIZON_PERIODS = 25
GOLDEN = (np.sqrt(5) - 1) / 2
# Two frequencies that part by less than this many radians over a run are one.
_RESOLVED = 0.1
# A mode belongs to one pair (q, p) if that pair holds this share of its area.
_LOCALISED = 0.9


@dataclass(frozen=True)
class ModeGroup:
    """A series for some `columns` of the state. Its base frequencies are those of the degrees of freedom `modes`."""

    columns: list[int]
    modes: list[int]
    series: Series


@dataclass(frozen=True)
class Torus:
    """The torus of one orbit, in SI units.

    Attributes
    ----------
    actions, action_errors : (n,)
        The action of a rotating angle has the sign of its momentum.
    frequencies, frequency_errors : (n,)
        NaN for a degree of freedom that is at rest.
    shapes : (n, 2n) complex
        The amplitudes of each mode's fundamental line.
    """

    orbit: Orbit
    parts: list[ModeGroup]
    actions: np.ndarray
    action_errors: np.ndarray
    frequencies: np.ndarray
    frequency_errors: np.ndarray
    shapes: np.ndarray

    def __call__(self, times: np.ndarray) -> np.ndarray:
        """The (len(times), 2n) states on the fitted orbit."""
        return self.gather(lambda series: series(times))

    def velocity(self, times: np.ndarray) -> np.ndarray:
        """The time derivatives of those states."""
        return self.gather(lambda series: series.rate(times))

    @property
    def rates(self) -> np.ndarray:
        """The unsigned frequencies at which the shape of the orbit repeats. Cyclic angles count only if alone."""
        own = [mode for part in self.parts for mode in part.modes]
        return np.abs(self.frequencies[own or self.orbit.rotating])

    @property
    def closed(self) -> bool:
        """Whether the run retraces one curve, apart from its cyclic angles."""
        return bool(np.ptp(self.rates) * np.ptp(self.orbit.times) < 1)

    @property
    def harmonic(self) -> bool:
        """Whether each mode is a pure sine, as in a linear system."""
        return all(
            (np.abs(b.series.amplitudes[len(b.modes) :]) < 1e-4 * b.series.spread + 6 * b.series.uncertainty).all()
            for b in self.parts
        )

    def by_variable(self, name: str) -> np.ndarray:
        """(2n,) one attribute of the parts' series, such as ``"noise"``."""
        return self.gather(attrgetter(name))

    def gather(self, read: Callable[[Series], np.ndarray]) -> np.ndarray:
        """Join what `read` gives for each part's columns, in the order of the state."""
        order = np.argsort(np.concatenate([part.columns for part in self.parts]))
        return np.concatenate([read(part.series) for part in self.parts], axis=-1)[..., order]


def spread_evenly(count: int) -> np.ndarray:
    """Numbers between 0 and 1, by the golden ratio, which fall in step with no period."""
    return np.arange(1, count + 1) * GOLDEN % 1


def mode_order(shapes: np.ndarray, rates: np.ndarray, pairs: list[int]) -> np.ndarray:
    """The order of the (modes, 2n) `shapes`: that of the `pairs` if each has one, or else that of the `rates`."""
    areas = np.abs(_areas(shapes))
    homes = areas.argmax(axis=1)
    localised = sorted(homes) == pairs and (areas.max(axis=1) > _LOCALISED * areas.sum(axis=1)).all()
    return np.argsort(homes if localised else rates)


def fit_tori(orbits: Sequence[Orbit], names: Sequence[str]) -> list[Torus]:
    """Fit each pair (q, p) with a frequency of its own or, where that explains the data better, all pairs together."""
    separate = [[_fit_pair(orbit, pair) for pair in orbit.guesses] for orbit in orbits]
    moving = _fit_coupled(orbits, separate) or separate
    for run, (orbit, parts) in enumerate(zip(orbits, moving, strict=True)):
        for part in parts:
            _require_period(run, orbit, part, names)
    return [_torus(orbit, parts) for orbit, parts in zip(orbits, moving, strict=True)]


def _columns(orbit: Orbit, pairs: Sequence[int]) -> list[int]:
    return [*pairs, *(len(orbit.rotating) + pair for pair in pairs)]


def _fit_pair(orbit: Orbit, pair: int) -> ModeGroup:
    columns = _columns(orbit, [pair])
    base = np.array([orbit.guesses[pair]])
    return ModeGroup(columns, [pair], fit_series(*orbit.samples(columns), base, drifting=bool(orbit.rotating[pair])))


def _fit_coupled(orbits: Sequence[Orbit], separate: list[list[ModeGroup]]) -> list[list[ModeGroup]] | None:
    """One part for all the moving pairs of each orbit, or None if separate pairs serve as well."""
    coupled, advantage = [], 0.0
    for orbit, parts in zip(orbits, separate, strict=True):
        if len(parts) < 2:
            coupled.append(parts)
            continue
        columns = _columns(orbit, list(orbit.guesses))
        times, values = orbit.samples(columns)
        drifting = bool(orbit.rotating[list(orbit.guesses)].any())
        base = _mode_frequencies(orbit, times, values, drifting)
        # Closed curves need no combination lines, but may still be normal modes in resonance.
        closed = all((part.series.misfit < 1e-6 * part.series.spread).all() for part in parts)
        series = fit_series(times, values, base, drifting=drifting, grow=not closed)
        if np.any(np.diff(np.sort(np.abs(series.base))) * np.ptp(times) < _RESOLVED):
            return None
        advantage += sum(b.series.criterion / len(b.series.times) for b in parts) - series.criterion / len(times)
        coupled.append([ModeGroup(columns, list(orbit.guesses)[: len(base)], series)])
    moving = {pair for orbit in orbits for pair in orbit.guesses}
    complete = [i for i, parts in enumerate(coupled) if parts and len(parts[0].modes) == len(moving)]
    if complete and advantage > 0:
        reference = _label_by_pair(orbits[complete[0]], coupled[complete[0]][0])
    elif not complete and len(shapes := _modes_seen_apart(orbits, coupled)) == len(moving) > 0:
        reference = sorted(moving), shapes
    else:
        return None
    return [
        [_label_like(orbit, part, reference) for part in parts] for orbit, parts in zip(orbits, coupled, strict=True)
    ]


def _mode_frequencies(orbit: Orbit, times: np.ndarray, values: np.ndarray, drifting: bool) -> np.ndarray:
    """Rotation rates, then one peak after another, each with the planes of the earlier modes taken out."""
    base = [guess for pair, guess in orbit.guesses.items() if orbit.rotating[pair]]
    rest = detrended(times, values, drifting)[:, np.tile(~orbit.rotating[list(orbit.guesses)], 2)]
    rest = rest / np.where(np.ptp(rest, axis=0) > 0, rest.std(axis=0), 1.0)
    while len(base) < len(orbit.guesses) and rest.std(axis=0).max() > 1e-7:
        guess = strongest_frequency(times, rest)
        if guess is None:
            break
        line = fit_series(times, rest, np.array([guess]), grow=False)
        plane = np.linalg.qr(np.column_stack([line.amplitudes[0].real, line.amplitudes[0].imag]))[0]
        rest = rest - rest @ plane @ plane.T
        base.append(line.base[0])
    return np.array(base or list(orbit.guesses.values())[:1])


def _areas(amplitudes: np.ndarray) -> np.ndarray:
    """∮ p dq / 2π of each line in each pair, from (..., 2m) amplitudes."""
    q, p = np.split(amplitudes, 2, axis=-1)
    return (p * q.conj()).imag / 2


def _shapes(orbit: Orbit, part: ModeGroup) -> np.ndarray:
    """The (modes, 2n) fundamental amplitudes, each turned so that its area is positive."""
    shapes = np.zeros((len(part.modes), orbit.states.shape[1]), complex)
    shapes[:, part.columns] = part.series.amplitudes[: len(part.modes)]
    return np.where(_areas(shapes).sum(axis=1, keepdims=True) < 0, shapes.conj(), shapes)


def _label_by_pair(orbit: Orbit, part: ModeGroup) -> tuple[list[int], np.ndarray]:
    """The librating pairs of `part`, and the shapes of their modes."""
    turning = int(orbit.rotating[part.modes].sum())
    pairs = [pair for pair in part.modes if not orbit.rotating[pair]]
    shapes = _shapes(orbit, part)[turning:]
    return pairs, shapes[mode_order(shapes, np.abs(part.series.base[turning:]), pairs)]


def _modes_seen_apart(orbits: Sequence[Orbit], coupled: list[list[ModeGroup]]) -> np.ndarray:
    """The shapes, by rising frequency, of the normal modes of a linear system whose runs each excite only some."""
    found = [(orbit, part) for orbit, parts in zip(orbits, coupled, strict=True) for part in parts]
    linear = all(len(part.series.waves) == len(part.modes) and not orbit.rotating.any() for orbit, part in found)
    if not linear or all(len(part.columns) == 2 for _, part in found):
        return np.empty(0)
    rates = np.abs(np.concatenate([part.series.base for _, part in found]))
    order = np.argsort(rates)
    new = np.diff(rates[order], prepend=0) * min(np.ptp(orbit.times) for orbit in orbits) > _RESOLVED
    return np.vstack([_shapes(orbit, part) for orbit, part in found])[order[new]]


def _label_like(orbit: Orbit, part: ModeGroup, reference: tuple[list[int], np.ndarray]) -> ModeGroup:
    """Match the librating modes with the reference's by their symplectic overlap."""
    from scipy.optimize import linear_sum_assignment

    pairs, known = reference
    turning = [pair for pair in orbit.guesses if orbit.rotating[pair]]
    q, p = np.split(_shapes(orbit, part)[len(turning) :], 2, axis=1)
    known_q, known_p = np.split(known.conj(), 2, axis=1)
    overlap = np.log(np.abs(q @ known_p.T - p @ known_q.T) + np.finfo(float).tiny)
    return replace(part, modes=turning + [pairs[i] for i in linear_sum_assignment(overlap, maximize=True)[1]])


def _require_period(run: int, orbit: Orbit, part: ModeGroup, names: Sequence[str]) -> None:
    series = part.series
    periods = np.abs(series.base) * (np.ptp(series.times) + np.median(np.diff(series.times))) / (2 * np.pi)
    for mode in np.array(part.modes)[periods < 0.999]:
        momentum = orbit.samples([len(orbit.rotating) + mode])[1][:, 0]
        momentum = momentum - momentum.mean()
        sides = np.sign(momentum[np.abs(momentum) > 0.5 * momentum.std()])
        # Irregular motion can have its strongest line at a very low frequency. That gets a warning later.
        if np.count_nonzero(np.diff(sides)) < 4:
            raise open_orbit_error(run, names[mode], "does not complete a cycle")


def _torus(orbit: Orbit, moving: list[ModeGroup]) -> Torus:
    degrees = len(orbit.rotating)
    actions, action_errors = np.zeros(degrees), np.zeros(degrees)
    frequencies, frequency_errors = np.full(degrees, np.nan), np.full(degrees, np.nan)
    shapes = np.zeros((degrees, 2 * degrees), complex)
    for part in moving:
        series = part.series
        # I_j = <p · ∂q/∂θ_j>, which is ∮ p dq / 2π when the pair is on its own.
        areas = series.waves.T @ _areas(series.amplitudes).sum(axis=1)
        slopes = series.waves.T**2 @ np.abs(series.amplitudes) ** 2 / 2
        partners = np.roll(series.uncertainty, len(part.columns) // 2)
        actions[part.modes], action_errors[part.modes] = np.abs(areas), np.sqrt(slopes @ partners**2)
        frequencies[part.modes] = np.where(areas < 0, -series.base, series.base)
        frequency_errors[part.modes] = (slopes @ series.uncertainty**-2.0 * series.times.var()) ** -0.5
        shapes[part.modes] = _shapes(orbit, part)
    parts = moving + _dependent_parts(orbit, frequencies, frequency_errors)
    torus = Torus(orbit, parts, actions, action_errors, frequencies, frequency_errors, shapes)
    mean, drift, uncertainty = (torus.by_variable(name) for name in ("mean", "drift", "uncertainty"))
    for pair in np.flatnonzero(orbit.rotating):
        # The area of a rotating pair counts in the direction in which its angle advances.
        actions[pair] = mean[degrees + pair] + actions[pair] * (-1 if frequencies[pair] * drift[pair] < 0 else 1)
        action_errors[pair] = np.hypot(action_errors[pair], uncertainty[degrees + pair])
        frequencies[pair], frequency_errors[pair] = drift[pair], uncertainty[pair] / orbit.times.std()
    return torus


def _dependent_parts(orbit: Orbit, frequencies: np.ndarray, errors: np.ndarray) -> list[ModeGroup]:
    """Constants for the columns at rest, and for each cyclic angle a drift and a series in the other frequencies."""
    degrees = len(orbit.rotating)
    distinct: list[int] = []
    for mode in np.argsort(errors)[: np.isfinite(errors).sum()]:
        if all(abs(abs(frequencies[mode]) - abs(frequencies[other])) > 10 * errors[mode] for other in distinct):
            distinct.append(mode)
    parts = []
    for column in _columns(orbit, [pair for pair in range(degrees) if pair not in orbit.guesses]):
        cyclic = column < degrees and bool(orbit.rotating[column])
        base = frequencies[distinct if cyclic else []]
        parts.append(ModeGroup([column], [], fit_series(*orbit.samples([column]), base, drifting=cyclic, refine=False)))
    return parts
