"""How often ``SINDy()`` finds the form of a system's equations, beside a cubic library and Operon.

Each test is run on the twenty unseen systems, and on ODEBench if its file is given.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

import geomsindy as gs
from benchmarks.forms.systems import CHAOTIC, UNSEEN, System, field_of, read_odebench
from benchmarks.speed.timing import print_table


class Outcome(NamedTuple):
    passed: bool
    figure: float
    warned: bool
    seconds: float


def fit_with(method: gs.SparsificationMethod) -> Callable:
    def fit(system: System, runs: list[np.ndarray]) -> tuple[Sequence, bool]:
        data = gs.TrajectoryData.from_series(runs, system.times, axis=0, names=system.names)
        with warnings.catch_warnings(action="ignore", category=gs.IdentificationWarning):
            result = gs.identify(data, method, verbose=False)
        return list(result.equations.values()), bool(result.diagnostics.warnings)

    return fit


def trial(test: str, system: System, fit: Callable, seed: int = 0) -> tuple[Outcome, Sequence]:
    """One test of one system, and the equations that were found. Noise is in proportion to each value."""
    rng = np.random.default_rng([seed, *system.title.encode()])
    runs = system.more_orbits(8, rng) if test == "eight" else system.orbits[:1]
    level = {"exact": 0.0, "five": 0.05}.get(test, 0.01)
    sizes = [run.std(axis=0) if test == "chaotic" else run for run in runs]
    noisy = [run + level * size * rng.standard_normal(run.shape) for run, size in zip(runs, sizes, strict=True)]
    begun = time.process_time()
    try:
        sides, warned = fit(system, noisy)
    except ValueError:
        return Outcome(False, np.nan, True, time.process_time() - begun), ()
    seconds, field = time.process_time() - begun, field_of(system.names, sides)
    if test in ("one", "five"):
        return Outcome((score := system.score(field)) > 0.9, score, warned, seconds), sides
    error = system.field_error(field, np.vstack(system.orbits) if test == "chaotic" else None)
    return Outcome(error < (1e-4 if test == "exact" else 0.03), error, warned, seconds), sides


TESTS = {
    "exact": "One exact orbit: the field within 1e-4",
    "one": "One orbit at 1% noise: R² > 0.9 from the other start",
    "five": "The same at 5% noise",
    "eight": "Eight orbits at 1% noise: the field within 3%",
    "chaotic": "1,000 samples at 1% noise: the field within 3%",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--odebench", help="a JSON file; see read_odebench")
    parser.add_argument("--tests", nargs="+", default=list(TESTS), choices=TESTS)
    parser.add_argument("--method", default="open", choices=["open", "cubic", "operon"])
    parser.add_argument("--seconds", type=float, default=10.0, help="Operon's time for each system")
    options = parser.parse_args()
    if options.method == "operon":
        from benchmarks.forms.operon import fit_operon

        fit = fit_operon(options.seconds)
    else:
        fit = fit_with(gs.SINDy() if options.method == "open" else gs.SINDy(gs.CompoundBasis(polyorder=3)))
    sets = {"Unseen": UNSEEN} | ({"ODEBench": read_odebench(options.odebench)} if options.odebench else {})

    def rows():
        for test in options.tests:
            for name, systems in ({"Chaotic": CHAOTIC} if test == "chaotic" else sets).items():
                outcomes = {system.title: trial(test, system, fit)[0] for system in systems}
                missed = {title: outcome for title, outcome in outcomes.items() if not outcome.passed}
                seconds = [outcome.seconds for outcome in outcomes.values()]
                counts = f"{len(systems) - len(missed)}/{len(systems)}", sum(not own.warned for own in missed.values())
                yield TESTS[test], name, *counts, f"{np.median(seconds):.1f}", f"{max(seconds):.1f}", ", ".join(missed)

    header = ["Test", "Systems", "Passed", "Missed with no warning", "Median s", "Worst s", "Missed"]
    print_table(f"Finding the form: {options.method}", header, rows())


if __name__ == "__main__":
    main()
