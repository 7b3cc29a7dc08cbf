"""Whether 95% intervals hold the truth when the errors are not independent noise on the readings.

Run ``python -m benchmarks.recovery.intervals``. The library always holds the true terms.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.integrate import solve_ivp
from scipy.ndimage import uniform_filter1d

import geomsindy as gs
from benchmarks.recovery.cases import DUFFING, HENON_HEILES, LORENZ, VAN_DER_POL, Case, Verdict, judge, noisy
from benchmarks.speed.timing import print_table

NOISE, SEEDS = 0.01, range(10)
SUBSTEPS = 4
RIG = replace(
    VAN_DER_POL, title="Damped Duffing", truth=("y", "-x - 3*y/10 - x**3/2"), start=(1, 0), step=0.05, span=100
)


def _verdict(case: Case, data: gs.TrajectoryData, method: gs.SparsificationMethod) -> Verdict:
    with warnings.catch_warnings(action="ignore"):
        result = gs.identify(data, method, verbose=False)
    truth = case.true_coefficients(result.terms, result.names)
    return judge(result.coefficients, truth, bool(result.diagnostics.warnings), result.standard_errors)


def moving_average(case: Case, rng: np.random.Generator, size: int) -> Verdict:
    """Noisy readings, averaged over `size` samples."""
    states = uniform_filter1d(noisy(case.solution()(case.times), NOISE, rng), size, axis=0)
    data = gs.TrajectoryData.from_series(states[size:-size], case.times[size:-size], names=case.names)
    return _verdict(case, data, case.method())


def _drive(t):
    return np.sin(np.multiply.outer(t, [0.31, 0.73, 1.19, 1.87, 2.53]) + np.arange(5) ** 2).sum(axis=-1) / 2


@cache
def _driven(case: Case) -> np.ndarray:
    def field(t, z):
        *others, last = case.field(t, z)
        return [*others, last + _drive(t)]

    return solve_ivp(field, (0, case.times[-1]), case.start, "DOP853", case.times, rtol=1e-11, atol=1e-11).y.T


def noisy_input(case: Case, rng: np.random.Generator, size: float) -> Verdict:
    """The last equation is driven by an input, which is logged with noise of `size` times its spread."""
    inputs = {"u": noisy(_drive(case.times), size, rng)}
    data = gs.TrajectoryData.from_series(noisy(_driven(case), NOISE, rng), case.times, names=case.names, inputs=inputs)
    driven = replace(case, truth=(*case.truth[:-1], case.truth[-1] + " + u"))
    return _verdict(driven, data, gs.SINDy(case.basis + gs.CustomBasis(["u"])))


def random_forcing(case: Case, rng: np.random.Generator, size: float) -> Verdict:
    """White forcing moves the last variable by `size` times its spread in a radian of its motion."""
    sound, step = case.solution()(case.times), case.step / SUBSTEPS
    spread, rate = sound[:, -1].std(), np.gradient(sound[:, -1], case.step).std()
    kicks = np.zeros((SUBSTEPS * len(sound), len(case.start)))
    kicks[:, -1] = size * np.sqrt(spread * rate * step) * rng.standard_normal(len(kicks))

    def slope(z):
        return np.array(case.field(0, z))

    states = [np.array(case.start, dtype=float)]
    for kick in kicks[1:]:
        first = slope(z := states[-1] + kick / 2)
        third = slope(z + step / 2 * (second := slope(z + step / 2 * first)))
        states.append(z + step / 6 * (first + 2 * second + 2 * third + slope(z + step * third)) + kick / 2)
    readings = noisy(np.array(states[::SUBSTEPS]), NOISE, rng)
    return _verdict(case, gs.TrajectoryData.from_series(readings, case.times, names=case.names), case.method())


ERRORS: tuple[tuple[Callable[..., Verdict], Sequence[float], Sequence[Case]], ...] = (
    (moving_average, (3, 9), (LORENZ, VAN_DER_POL, DUFFING, HENON_HEILES)),
    (noisy_input, (0.02, 0.1), (RIG, VAN_DER_POL)),
    (random_forcing, (0.002, 0.01, 0.05), (LORENZ, VAN_DER_POL, DUFFING, HENON_HEILES)),
)


def _coverage(verdicts: Sequence[Verdict]) -> str:
    hits = [hit for verdict in verdicts for hit in verdict.covered]
    return f"{np.mean(hits):.0%}" if hits else ""


def rows(seeds: Sequence[int] = SEEDS) -> Iterator[list[object]]:
    for error, sizes, cases in ERRORS:
        for size in sizes:
            fit = partial(error, size=size)
            verdicts = [fit(case, np.random.default_rng(seed)) for case in cases for seed in seeds]
            silent = [verdict for verdict in verdicts if not verdict.warned]
            counts = [len(verdicts), sum(verdict.exact for verdict in verdicts), len(verdicts) - len(silent)]
            title = error.__name__.replace("_", " ").capitalize()
            yield [title, size, *counts, _coverage(silent), _coverage(verdicts)]


HEADER = ["Error", "Size", "Fits", "Exact", "Warned", "Covered, with no warning", "Covered, of all"]

if __name__ == "__main__":
    print_table("Intervals at 1% noise", HEADER, rows())
