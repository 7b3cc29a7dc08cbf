"""How often `DiscreteSINDy` finds the exact terms of a map: python -m benchmarks.fields.maps [noise] [first seed]."""

import sys
import time

import numpy as np

import geomsindy as gs
from benchmarks.fields.scoring import judge

CUBIC = gs.CompoundBasis(polyorder=3)


def orbit(step, start, count, skip=0):
    states = [np.array(start, dtype=float)]
    for n in range(count + skip - 1):
        states.append(np.array(step(*states[-1], n)))
    return np.array(states[skip:])


def measured(x, noise, random, names, **options):
    """With Gaussian noise of that share of each variable's standard deviation."""
    x = x + noise * x.std(axis=-2, keepdims=True) * random.normal(size=x.shape)
    return gs.TrajectoryData.from_series(x, 1, axis=0, names=names, **options)


def logistic(noise, random):
    x = orbit(lambda x, n: [3.9 * x * (1 - x)], [random.uniform(0.1, 0.9)], 1000)
    return measured(x, noise, random, ["x"]), gs.DiscreteSINDy(CUBIC), {"x": {"x": 3.9, "x**2": -3.9}}


def _henon(random):
    return orbit(lambda x, y, n: [1 - 1.4 * x * x + y, 0.3 * x], 0.1 * random.random(2), 1000, 20)


def henon(noise, random):
    equations = {"x": {"1": 1, "x**2": -1.4, "y": 1}, "y": {"x": 0.3}}
    return measured(_henon(random), noise, random, ["x", "y"]), gs.DiscreteSINDy(CUBIC), equations


def henon_from_x(noise, random):
    data = measured(_henon(random)[:, :1], noise, random, ["x"])
    return data, gs.DiscreteSINDy(CUBIC, lags=2), {"x": {"1": 1, "x**2": -1.4, "x_1": 0.3}}


def standard(noise, random, kick=1.2):
    """Five runs on the torus, with both variables wrapped."""

    def step(q, p, n):
        return np.array([q + p + kick * np.sin(q), p + kick * np.sin(q)]) % (2 * np.pi)

    x = np.array([orbit(step, random.uniform(0, 2 * np.pi, 2), 200) for _ in range(5)])
    data = measured(x, noise, random, ["q", "p"], angles=["q", "p"])
    method = gs.DiscreteSINDy(gs.CompoundBasis(polyorder=1, trigonometric=2))
    return data, method, {"q": {"q": 1, "p": 1, "sin(q)": kick}, "p": {"p": 1, "sin(q)": kick}}


def islands(noise, random):
    """The standard map about its stable point, with nothing declared an angle."""

    def step(q, p, n):
        return [q + p - 0.9 * np.sin(q), p - 0.9 * np.sin(q)]

    x = np.array([orbit(step, [q, 0], 200) for q in random.uniform(0.5, 2.0, 5)])
    method = gs.DiscreteSINDy(gs.CompoundBasis(polyorder=2, trigonometric=1))
    equations = {"q": {"q": 1, "p": 1, "sin(q)": -0.9}, "p": {"p": 1, "sin(q)": -0.9}}
    return measured(x, noise, random, ["q", "p"]), method, equations


def driven_filter(noise, random):
    u = random.normal(size=10_000)
    x = orbit(lambda x, before, n: [1.5 * x - 0.7 * before + u[n] + 0.5 * u[n - 1], x], [0, 0], len(u))[:, :1]
    method = gs.DiscreteSINDy(gs.CompoundBasis(polyorder=2) + gs.CustomBasis(["u", "u_1", "u*x", "u**2"]), lags=2)
    equations = {"x": {"x": 1.5, "x_1": -0.7, "u": 1, "u_1": 0.5}}
    return measured(x, noise, random, ["x"], inputs={"u": u}), method, equations


def autoregression(noise, random):
    """Driven by a random forcing that was not measured."""
    x = orbit(lambda x, before, n: [1.2 * x - 0.6 * before + random.normal(), x], [0, 0], 4000)[:, :1]
    return measured(x, noise, random, ["x"]), gs.DiscreteSINDy(CUBIC, lags=2), {"x": {"x": 1.2, "x_1": -0.6}}


CASES = [logistic, henon, henon_from_x, standard, islands, driven_filter, autoregression]


def study(cases, noise, seeds):
    for case in cases:
        start, rows = time.process_time(), []
        for seed in seeds:
            result, *scores = judge(*case(noise, np.random.default_rng(seed)))
            rows.append([*scores, bool(result.diagnostics.warnings)])
        exact, error, deviations, warned = np.array(rows).T
        print(
            f"{case.__name__:16} exact {exact.sum():.0f}/{len(rows)}, within 1% {np.sum(error < 0.01)}, "
            f"median error {np.nanmedian(error):.2%} ({np.nanmedian(deviations):.1f} standard errors), "
            f"warned {warned.sum():.0f}, {(time.process_time() - start) / len(rows):.2f} s each"
        )


if __name__ == "__main__":
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    study(CASES, float(sys.argv[1]) if len(sys.argv) > 1 else 0.05, range(first, first + 10))
