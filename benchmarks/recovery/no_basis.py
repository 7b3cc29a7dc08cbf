"""How often the systems of the noise study come out exactly with no basis, at 5% noise."""

import time
import warnings

import numpy as np
import sympy

import geomsindy as gs
from benchmarks.recovery.cases import OTHERS, SIX, Case, noisy
from benchmarks.speed.timing import print_table


def terms_of(side: sympy.Expr) -> set[sympy.Expr]:
    """The terms without their coefficients. A constant inside one counts as whole if it is within 2% of that."""
    whole = {c: round(c) for c in side.atoms(sympy.Float) if abs(c - round(c)) < 0.02 * abs(c)}
    return set(sympy.expand(side.xreplace({c: sympy.Integer(n) for c, n in whole.items()})).as_coefficients_dict())


def row(case: Case) -> list[str]:
    method = gs.HamiltonianSINDy(gs.OpenBasis()) if case.hamiltonian else gs.SINDy()
    exact, silent, seconds = 0, 0, []
    for seed in range(100, 110):
        states = noisy(case.solution()(case.times), 0.05, np.random.default_rng(seed))
        begun = time.process_time()
        result = gs.identify(gs.TrajectoryData.from_series(states, case.times, names=case.names), method, verbose=False)
        seconds.append(time.process_time() - begun)
        right = list(map(terms_of, result.equations.values())) == list(map(terms_of, case.equations))
        exact, silent = exact + right, silent + (not right and not result.diagnostics.warnings)
    return [case.title, str(exact), str(silent), f"{np.median(seconds):.1f} s"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", gs.IdentificationWarning)
    header = ["System", "Exact of 10", "Wrong with no warning", "Median CPU time"]
    print_table("No basis, 5% noise", header, map(row, (*SIX, *OTHERS)))
