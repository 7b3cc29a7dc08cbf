"""Calibration beside SciPy's `least_squares` and CasADi, from guesses that are up to 30% off.

The system is a chain of damped oscillators with hardening springs, driven by two tones, with every state measured at 2%
noise. Each link has five constants. The peers use single shooting, which needs the guesses to be this good. Times
are for a second fit, so that none includes compiling or building derivatives.
"""

import time

import casadi
import numpy as np
import sympy
from scipy.integrate import odeint
from scipy.optimize import least_squares

import geomsindy as gs
from benchmarks.speed.timing import print_table

# SciPy's differences are relative, so the starts are moved away from zero.
_SHIFT = 3.0
_LINK = {"k": 2.0, "c": 0.5, "h": 0.4, "A": 1.0, "B": 0.7}


def chain(links: int) -> gs.ODESystem:
    equations = {}
    for i in range(links):
        pull = f" + 0.3*x{i - 1}" * (i > 0)
        equations[f"x{i}"] = f"v{i}"
        equations[f"v{i}"] = f"-k{i}*x{i} - c{i}*v{i} - h{i}*x{i}**3 + A{i}*cos(0.9*t) + B{i}*sin(1.7*t){pull}"
    values = {f"{name}{i}": value * (1 + 0.03 * i) for i in range(links) for name, value in _LINK.items()}
    return gs.ODESystem(equations, constants=values)


def _function(system: gs.ODESystem, module):
    arguments = [sympy.symbols(system.names), sympy.Symbol("t"), sympy.symbols(list(system.constants))]
    return sympy.lambdify(arguments, list(system.symbolic_equations.values()), module)


def ours(system, times, readings):
    def fit(guesses):
        method = gs.Calibration(system, dict(zip(system.constants, guesses, strict=True)))
        result = gs.identify(gs.TrajectoryData.from_series(readings, times, axis=0), method, verbose=False)
        return np.array(list(result.constants.values()))

    return fit


def with_scipy(system, times, readings):
    rates, count, weights = _function(system, "math"), len(system.constants), 1 / readings.std(axis=0)

    def residuals(numbers):
        states = odeint(
            rates, numbers[count:] - _SHIFT, times, (numbers[:count].tolist(),), rtol=1e-7, atol=1e-9, mxstep=5000
        )
        return ((states - readings) * weights).ravel()

    return lambda guesses: least_squares(
        residuals, np.append(guesses, readings[0] + _SHIFT), diff_step=1e-4, ftol=1e-6
    ).x[:count]


def with_casadi(system, times, readings):
    """Runge–Kutta steps in CasADi's virtual machine, with its exact Jacobian, under SciPy's least squares."""
    count, size, step = len(system.constants), len(system.names), times[1] - times[0]
    x, t, constants = casadi.SX.sym("x", size), casadi.SX.sym("t"), casadi.SX.sym("c", count)
    symbolic = _function(system, [{"sin": casadi.sin, "cos": casadi.cos}])
    f = casadi.Function(
        "f", [x, t, constants], [casadi.vertcat(*symbolic(casadi.vertsplit(x), t, casadi.vertsplit(constants)))]
    )
    substeps, end = int(np.ceil(step / 0.15)), x
    for i in range(substeps):
        h, now = step / substeps, t + i * step / substeps
        a = f(end, now, constants)
        b = f(end + h / 2 * a, now + h / 2, constants)
        c = f(end + h / 2 * b, now + h / 2, constants)
        end = end + h / 6 * (a + 2 * b + 2 * c + f(end + h * c, now + h, constants))
    run = casadi.Function("step", [x, t, constants], [end]).mapaccum(len(times) - 1)
    numbers = casadi.MX.sym("numbers", count + size)
    states = casadi.horzcat(numbers[count:], run(numbers[count:], times[None, :-1], numbers[:count]))
    misses = casadi.vec((states - readings.T) / np.tile(readings.std(axis=0)[:, None], len(times)))
    residuals = casadi.Function("residuals", [numbers], [misses])
    slopes = casadi.Function("slopes", [numbers], [casadi.jtimes(misses, numbers, casadi.DM.eye(count + size))])

    def fit(guesses):
        functions = (lambda z: residuals(z).full().ravel()), (lambda z: slopes(z).full())
        return least_squares(functions[0], np.append(guesses, readings[0]), functions[1], ftol=1e-6).x[:count]

    return fit


def row(links: int, samples: int, with_peers: bool = True) -> list[str]:
    system, rng = chain(links), np.random.default_rng(0)
    times = np.linspace(0, 25 if samples < 1000 else 1000, samples)
    exact = system.simulate(np.tile([1.0, 0.0], links), times)
    readings = exact + 0.02 * exact.std(axis=0) * rng.standard_normal(exact.shape)
    truth = np.array(list(system.constants.values()))
    guesses, seconds, errors = truth * 1.3 ** rng.uniform(-1, 1, len(truth)), [], []
    for make in (ours, with_scipy, with_casadi) if with_peers else (ours,):
        fit, taken = make(system, times, readings), []
        while len(taken) < 5 and sum(taken) < 10:
            begun = time.perf_counter()
            found = fit(guesses)
            taken.append(time.perf_counter() - begun)
        seconds.append(min(taken))
        errors.append(np.abs(found / truth - 1).max())
    cells = [f"{time_taken:.3g} s ({error:.1%})" for time_taken, error in zip(seconds, errors, strict=True)]
    gain = [f"{min(seconds[1:]) / seconds[0]:.1f}×"] if with_peers else ["", "", ""]
    return [f"{len(truth)} constants, {samples:,} samples", *cells, *gain]


def run() -> None:
    header = ["Problem", "geomsindy (worst error)", "SciPy", "CasADi", "Speed-up"]
    sizes = [(1, 100), (10, 100), (1, 100_000), (10, 100_000, False)]
    print_table("Calibration", header, (row(*size) for size in sizes))


if __name__ == "__main__":
    run()
