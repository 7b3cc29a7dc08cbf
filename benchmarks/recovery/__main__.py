"""How often the default fit finds exactly the true terms, beside PySINDy's default.

``--quick`` takes two seeds, and leaves PySINDy out.
"""

import argparse
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import sympy

import geomsindy as gs
from benchmarks.recovery import faults
from benchmarks.recovery.cases import OTHERS, ROTATING, SIX, Case, Verdict, fit_and_judge, judge, noisy
from benchmarks.speed.timing import print_table

SEEDS, QUICK_SEEDS = range(10), range(2)
LEVELS = (0.0, 0.01, 0.05, 0.1, 0.2)


def with_noise(case: Case, rng: np.random.Generator, level: float) -> gs.TrajectoryData:
    return gs.TrajectoryData.from_series(noisy(case.solution()(case.times), level, rng), case.times, names=case.names)


def peer_library(case: Case) -> tuple[list[sympy.Expr], np.ndarray]:
    """The terms that our library can put in an equation, and the true coefficients of those."""
    terms = gs.basis_functions(case.basis, case.symbols)
    if case.hamiltonian:
        slopes = (term.diff(symbol).as_coeff_Mul()[1] for term in terms for symbol in case.symbols)
        terms = list(dict.fromkeys(slopes))
    lines = [equation.as_coefficients_dict() for equation in case.equations]
    return terms, np.array([[float(line.get(term, 0)) for line in lines] for term in terms])


def peer_verdict(case: Case, data: gs.TrajectoryData) -> Verdict | None:
    """PySINDy's default optimiser and finite differences, on the same terms. None if it refuses the data."""
    import pysindy

    terms, truth = peer_library(case)
    function = sympy.lambdify(case.symbols, terms)
    times, states = zip(*data.runs, strict=True)
    with warnings.catch_warnings(record=True, action="always") as raised:
        try:
            difference = pysindy.FiniteDifference()
            rates = [np.asarray(difference(x, t=t)) for x, t in zip(states, times, strict=True)]
            if data.second_order:
                states = [np.hstack(pair) for pair in zip(states, rates, strict=True)]
                rates = [np.asarray(difference(x, t=t)) for x, t in zip(states, times, strict=True)]
            library = np.column_stack(np.broadcast_arrays(*function(*np.vstack(states).T)))
            found = pysindy.STLSQ().fit(library, np.vstack(rates)).coef_.T
        except ValueError:
            return None
    return judge(found, truth, any(warning.category is UserWarning for warning in raised))


class Study:
    """Runs fits, and keeps every verdict for the totals."""

    def __init__(self, quick: bool) -> None:
        self.seeds, self.with_peer = QUICK_SEEDS if quick else SEEDS, not quick
        self.ours: list[Verdict] = []
        self.theirs: list[Verdict | None] = []

    def run(self, case: Case, make: Callable) -> tuple[list[Verdict], int]:
        """Our verdicts, and PySINDy's number of exact supports."""
        data = [make(case, np.random.default_rng(seed)) for seed in self.seeds]
        ours = [fit_and_judge(case, each) for each in data]
        theirs = [peer_verdict(case, each) for each in data if self.with_peer]
        self.ours += ours
        self.theirs += theirs
        return ours, sum(bool(verdict and verdict.exact) for verdict in theirs)

    def noise_row(self, case: Case) -> list[str]:
        ours, theirs = zip(*(self.run(case, partial(with_noise, level=level)) for level in LEVELS), strict=True)
        exact = (sum(verdict.exact for verdict in verdicts) for verdicts in ours)
        errors = (np.median([verdict.error for verdict in ours[LEVELS.index(level)]]) for level in (0.0, 0.05))
        return [
            case.title,
            *self._counts(exact, theirs),
            *(f"{error:.1e}" for error in errors),
        ]

    def fault_row(self, fault: faults.Fault) -> list[str]:
        cases = ROTATING if fault is faults.wrapped_angles else SIX[1:] if fault is faults.positions_only else SIX
        ours, theirs = zip(*(self.run(case, fault) for case in cases), strict=True)
        exact = (sum(verdict.exact for verdict in verdicts) for verdicts in ours)
        right = [verdict for verdicts in ours for verdict in verdicts if verdict.exact]
        counts = self._counts(exact, theirs)
        errors = [f"{100 * max(getattr(verdict, kind) for verdict in right):.1f}%" for kind in ("error", "worst")]
        return [fault.__name__.replace("_", " ").capitalize(), *counts, *errors, f"{100 * _coverage(right):.0f}%"]

    def totals(self) -> Iterator[list[str]]:
        for name, verdicts in (("geomsindy", self.ours), ("PySINDy", self.theirs))[: 1 + self.with_peer]:
            kinds = [(verdict.exact, verdict.warned) if verdict else None for verdict in verdicts]
            order = [(True, False), (True, True), (False, True), (False, False), None]
            coverage = f"{100 * _coverage(self.ours):.1f}%" if verdicts is self.ours else "no intervals"
            yield [
                name,
                f"{len(kinds):,}",
                *(f"{100 * kinds.count(kind) / len(kinds):.1f}%" for kind in order),
                coverage,
            ]

    def _counts(self, ours: Iterable[int], theirs: Iterable[int]) -> list[str]:
        return ["/".join(map(str, counts)) for counts in (ours, theirs)[: 1 + self.with_peer]]


def _coverage(verdicts: Sequence[Verdict]) -> float:
    return float(np.mean([hit for verdict in verdicts if verdict.exact for hit in verdict.covered]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    study = Study(parser.parse_args().quick)
    counts = [f"Exact of {len(study.seeds)}", *["PySINDy"] * study.with_peer]
    header = ["System", *counts, "Error, clean", "Error at 5%"]
    print_table("State noise of 0, 1, 5, 10 and 20%", header, map(study.noise_row, SIX + OTHERS))
    header = ["Fault", *counts, "Largest error", "Worst coefficient", "Covered"]
    print_table("Faults at 1% noise", header, map(study.fault_row, (*faults.ALL, faults.wrapped_angles)))
    header = ["", "Runs", "Right", "Right, warned", "Wrong, warned", "Wrong, no warning", "Refused", "Covered"]
    print_table("All runs", header, study.totals())


if __name__ == "__main__":
    main()
