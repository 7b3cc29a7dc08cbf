"""How often `SINDy` finds the exact terms of a partial differential equation on a noisy grid."""

import argparse
import time
from pathlib import Path

import numpy as np

import geomsindy as gs
from benchmarks.fields import cases
from benchmarks.fields.scoring import judge


def study(name, case, noise, seeds):
    """Print a row of the table."""
    start, rows = time.process_time(), []
    for seed in seeds if noise else seeds[:1]:
        result, *scores = judge(case.data(noise, seed), gs.SINDy(case.basis), case.equations)
        rows.append([*scores, bool(result.diagnostics.warnings)])
    exact, errors, _, warned = np.array(rows).T
    found = errors[exact > 0] if exact.any() else [np.nan]
    cells = [name, f"{noise:.0%}", f"{exact.sum():.0f}/{len(rows)}", f"{np.median(found):.2g}", f"{np.max(found):.2g}"]
    print(
        "|",
        " | ".join(cells),
        f"| {warned.sum():.0f} | {(time.process_time() - start) / len(rows):.2f} s |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--public", type=Path, help="a folder with burgers.mat and kdv.mat from PySINDy's examples")
    parser.add_argument("--seed", type=int, default=1000, help="the first of ten")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + 10)
    print("| Equation | Noise | Exact terms | Median error | Largest | Warned | Time |\n" + "|---" * 7 + "|")
    for name in ("burgers", "kdv") if options.public else ():
        for noise in (0, 0.2, 0.5):
            study(name, cases.public(options.public, name), noise, seeds)
    for case in (*cases.CASES, *cases.HELD_OUT):
        study(case.__name__, case(), 0.1, seeds)
