"""The paper's Tables 1 and 2 and Figures 2 to 4: ``python -m benchmarks.busynet.tables [folder for the figures]``."""

import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import geomsindy as gs
from benchmarks.busynet import figures
from benchmarks.busynet.baselines import BASELINES, rollout
from benchmarks.busynet.published import SETUPS, quiet_fit
from benchmarks.speed.timing import print_table


class Outcome(NamedTuple):
    """A method's forecast of the test run, and its own Ĥ on the true states if it has one."""

    forecast: np.ndarray
    own_energy: np.ndarray | None
    seconds: float
    result: Any = None


def compare(setup):
    (times, truth), outcomes = setup.test_run(), {}
    for name, train in BASELINES.items():
        start = time.process_time()
        advance, energy = train(setup, times[1])
        seconds = time.process_time() - start
        outcomes[name] = Outcome(rollout(advance, setup.start, len(times) - 1), energy and energy(truth), seconds)
    for name, training in (("BuSyNet, paper's recipe", "paper"), ("BuSyNet", "default")):
        method, start = gs.BuSyNet(setup.system.parameters, training=training), time.process_time()
        result = quiet_fit(setup.data(), method)
        seconds = time.process_time() - start
        outcomes[name] = Outcome(result.simulate(setup.start, times), result.energy(truth), seconds, result)
    return outcomes


def print_comparison(setup, outcomes):
    times, truth = setup.test_run()
    early, rows = times <= 2 * setup.period, []
    for name, outcome in outcomes.items():
        squares = (outcome.forecast - truth) ** 2
        errors = squares[early].mean(), squares[~early].mean(), squares.mean(), setup.energy(*outcome.forecast.T).var()
        own = "" if outcome.own_energy is None else f"{outcome.own_energy.var():.1e}"
        rows.append([name, *(f"{error:.1e}" for error in errors), own, f"{outcome.seconds:.1f} s"])
    header = [
        "Method",
        "MSE, 0 to 2T",
        f"2T to {setup.periods}T",
        "All",
        "Var H, forecast",
        "Var Ĥ, true states",
        "Fit",
    ]
    print_table(setup.title, header, rows)


def main(folder):
    torch.set_num_threads(1)
    studies = []
    for setup in SETUPS:
        studies.append((setup, compare(setup)))
        print_comparison(*studies[-1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, draw in (("energy", figures.energies), ("forecasts", figures.forecasts), ("latent", figures.latent)):
        draw(studies[:2]).savefig(folder / f"busynet-{name}.png", dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
