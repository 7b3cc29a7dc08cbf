"""Poincaré sections beside heyoka's event detection, and Lyapunov exponents."""

import time

import heyoka as hy
import numpy as np

import geomsindy as gs
from benchmarks.speed.heyoka_runs import Equations, forget_code
from benchmarks.speed.timing import format_ratio, format_time, print_table

COUNT, ERROR = 1000, 1e-9
TOLERANCES = 10.0 ** -np.arange(9, 19)
DOUBLE_PENDULUM = "a_dot**2 + b_dot**2/2 + a_dot*b_dot*cos(a - b) + 2*cos(a) + cos(b)"
# Regular orbits, since no method keeps the times of a chaotic one.
CASES = {
    "Pendulum": (gs.systems.pendulum(), [2.0, 0.0], "q"),
    "Hénon–Heiles": (gs.systems.henon_heiles(), [0.05, 0.1, 0.35, 0.05], "q0"),
    "Kepler, e = 0.5": (gs.systems.kepler(), [-1.5, 0.1, 0.0, -0.57], "q1"),
    "Van der Pol": (gs.systems.van_der_pol(), [2.0, 0.0], "x"),
    "Lorenz, ρ = 160": (gs.systems.lorenz(rho=160), [-17.0, -48.0, 110.0], "z - 159"),
    "Double pendulum": (gs.LagrangianSystem(DOUBLE_PENDULUM, ["a", "b"]), [0.3, 0.5, 0.0, 0.0], "a"),
}


def heyoka_run(model, start, surface, end, tolerance, number=np.float64):
    """A function that gives the times and states of the crossings until `end`, and compiles at its first call."""
    compiled, found = [], []

    def record(integrator, moment, sign):
        found.append((moment, *integrator.update_d_output(moment)))

    def run():
        if not compiled:
            level = hy.from_sympy(gs.basis_functions(gs.CustomBasis([surface]), model.names)[0])
            event = hy.nt_event(level, record, direction=hy.event_direction.positive, fp_type=number)
            settings = {"tol": number(tolerance), "fast_math": number is np.float64, "fp_type": number}
            compiled.append(
                hy.taylor_adaptive(Equations(model).system, np.array(start, number), nt_events=[event], **settings)
            )
        found.clear()
        compiled[0].time, compiled[0].state[:] = number(0), start
        compiled[0].propagate_until(number(end))
        return np.array(found)[:COUNT, 0]

    return run


def cpu_time(function):
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def loosest(runs, truth):
    """The first call's time, the warm time and the error of the first of `runs` that is accurate, or of the last."""
    first = None
    for run in runs:
        elapsed, times = cpu_time(run)
        first, error = first or elapsed, float(abs(times - truth).max())
        if error < ERROR:
            break
    return first, min(cpu_time(run)[0] for _ in range(10)), error


def section_row(name, model, start, surface):
    def ours(rtol):
        return lambda: gs.poincare_section(model, start, surface, COUNT, rtol=rtol).times

    first, times = cpu_time(ours(1e-15))
    end = times[-1] + 1e-3
    truth = heyoka_run(model, start, surface, end, 1e-19, np.longdouble)()
    _, warm, error = loosest(map(ours, TOLERANCES[TOLERANCES > 9e-16].clip(1e-15)), truth)
    forget_code()
    their_first, theirs, their_error = loosest(
        (heyoka_run(model, start, surface, end, tol) for tol in TOLERANCES), truth
    )
    default = format_time(min(cpu_time(ours(1e-15))[0] for _ in range(10)))
    cells = [*map(format_time, (first, warm)), f"{error:.0e}", default, f"{float(abs(times - truth).max()):.0e}"]
    return [name, *cells, *map(format_time, (their_first, theirs)), f"{their_error:.0e}", format_ratio(theirs, warm)]


def exponent_row(name, model, start, duration):
    first, exponents = cpu_time(lambda: gs.lyapunov_exponents(model, start, duration))
    warm, _ = cpu_time(lambda: gs.lyapunov_exponents(model, start, duration))
    return (
        name,
        f"{duration:,}",
        ", ".join(f"{value:.3f}" for value in exponents[:3]),
        format_time(first),
        format_time(warm),
    )


def run():
    header = [
        "System",
        "First call",
        "Warm",
        "Error",
        "Default",
        "Error",
        "heyoka, first call",
        "Warm",
        "Error",
        "Ratio",
    ]
    print_table(f"{COUNT:,} crossings, in CPU time", header, (section_row(name, *case) for name, case in CASES.items()))
    chaotic = [
        ("Lorenz", gs.systems.lorenz(), [1, 1, 1], 10_000),
        ("Lorenz-96, 40 variables", gs.systems.lorenz96(), 8 + np.eye(40)[0], 500),
    ]
    print_table(
        "Lyapunov exponents",
        ["System", "Time", "Largest three", "First call", "Warm"],
        (exponent_row(*case) for case in chaotic),
    )
