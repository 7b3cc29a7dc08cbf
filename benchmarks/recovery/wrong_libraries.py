"""How often a fit with a wrong library breaks the promise of `benchmarks.recovery.promise` with no warning.

Run ``python -m benchmarks.recovery.wrong_libraries [ODEBENCH_JSON]``. Each system of the recovery study gets a flaw
that its library cannot express, with a strength drawn from 0.3% to 30% of a rate. ODEBench is from d'Ascoli, Becker,
Mathis, Schwaller and Kilbertus, arXiv:2310.05573, published at github.com/sdascoli/odeformer. The script needs it as
a list of objects with an "id", "equations" by variable, and "starts", and fits it with a cubic library.
"""

import argparse
import json
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sympy

import geomsindy as gs
from benchmarks.recovery.cases import OTHERS, ROTATING, SIX, Case
from benchmarks.recovery.promise import Judgement, Motion, judge_promise
from benchmarks.speed.timing import print_table

LEVELS = (0.0, 0.01, 0.05)
SPRINGS = (
    Case("Oscillator", ("q", "p"), "p**2/2 + q**2", (1, 0.3), 0.05, 75, gs.hamiltonian_basis(3)),
    Case(
        "Two springs",
        ("a", "b", "u", "v"),
        "(u**2 + v**2)/2 + a**2 + 3*b**2/4 - a*b",
        (1, 0.5, 0, 0.3),
        0.05,
        40,
        gs.hamiltonian_basis(3),
    ),
)
SYSTEMS = SIX + OTHERS + ROTATING + SPRINGS
# The words of a warning that name each flaw.
CAUSES = {
    "Missing term": "a term that the library lacks",
    "Damping": "damping",
    "Drive": "a drive",
    "Hidden variable": "a variable that was not measured",
    "Unequal masses": "unequal masses",
}


class Trial(NamedTuple):
    """Data of the first `measured` components of `motion`, and the method to fit it with."""

    flaw: str
    title: str
    motion: Motion
    measured: int
    noise: float
    data: gs.TrajectoryData
    method: gs.SparsificationMethod


class Outcome(NamedTuple):
    trial: Trial
    diagnostics: gs.Diagnostics
    judgement: Judgement


def flaws_of(case: Case) -> list[str]:
    """Only a Hamiltonian library lacks damping and masses."""
    masses = ["Unequal masses"] * (len(case.names) > 2)
    return ["Missing term", "Drive", "Hidden variable", *(["Damping", *masses] if case.hamiltonian else [])]


def flawed(case: Case, flaw: str, rng: np.random.Generator) -> Motion:
    """The motion of `case` with a flaw in its last equation."""
    size, sound = len(case.names), case.solution()(case.times)
    rates = np.array([case.field(0, state) for state in sound])
    source = size // 2 - 1 if case.hamiltonian else 0
    centre, width = sound[:, source].mean(), min(sound[:, source].std(), 1.0 if case.angles else np.inf)
    strength, pace = 10 ** rng.uniform(-2.5, -0.5), rates[:, -1].std() / sound[:, -1].std()
    force, frequency = strength * np.sqrt(2 * (rates[:, -1] ** 2).mean()), pace * 3 ** rng.uniform(-1, 1)
    phase, waves = rng.uniform(0, 2 * np.pi), 3 if case.angles else rng.uniform(1.5, 3)
    sensed = np.sin if source in case.angles else lambda value: (value - centre) / width

    def field(t, z):
        rate = list(case.field(t, z[:size]))
        if flaw == "Missing term":
            rate[-1] += force * np.sin(waves * (z[source] - centre) / width + phase)
        elif flaw == "Drive":
            rate[-1] += force * np.sin(frequency * t + phase)
        elif flaw == "Damping":
            rate[-1] -= strength * pace / 3 * z[size - 1]
        elif flaw == "Unequal masses":
            rate[-1] /= 1 + 3 * strength
        else:
            rate[-1] += force * np.tanh(z[size])
            rate += [frequency * z[-1], frequency * (sensed(z[source]) - z[size] - 0.2 * z[-1])]
        return rate

    start = np.array([*case.start, *[1.0, 0.0] * (flaw == "Hidden variable")], dtype=float)
    return Motion(field, start, case.times, size, case.angles)


def _trials(flaw: str, title: str, motion: Motion, names: tuple, method: gs.SparsificationMethod, rng) -> Iterator:
    half = motion.modelled // 2
    second_order = motion.modelled % 2 == 0 and np.allclose(motion.rates[:, :half], motion.states[:, half:])
    for noise, measured in product(LEVELS, (motion.modelled, half)[: 1 + second_order]):
        states = (motion.states + noise * motion.spread * rng.standard_normal(motion.states.shape))[:, :measured]
        own = {"names": names[:measured], "angles": motion.angles, "second_order": measured < motion.modelled}
        data = gs.TrajectoryData.from_series(states, motion.times, **own)
        yield Trial(flaw, title, motion, measured, noise, data, method)


def flawed_trials(cases: Iterable[Case], seeds: Iterable[int]) -> Iterator[Trial]:
    """Each case with each of its flaws. A flaw that throws the system out of its well is drawn again."""
    for case, seed in product(cases, seeds):
        for flaw in flaws_of(case):
            rng, reach = np.random.default_rng([seed, zlib.crc32((case.title + flaw).encode())]), np.inf
            while not reach < 5 * np.abs(case.solution()(case.times)).max():
                reach = np.abs((motion := flawed(case, flaw, rng)).states).max()
            yield from _trials(flaw, case.title, motion, case.names, case.method(), rng)


def odebench_trials(systems: Iterable[dict], seed: int) -> Iterator[Trial]:
    """150 samples on [0, 10] from each system's first start."""
    for system in systems:
        names = tuple(system["equations"])
        function = sympy.lambdify(sympy.symbols(names), list(map(sympy.sympify, system["equations"].values())))

        def field(t, z, function=function):
            return function(*z)

        motion = Motion(field, np.array(system["starts"][0], dtype=float), np.linspace(0, 10, 150), len(names))
        method, rng = gs.SINDy(gs.CompoundBasis(polyorder=3)), np.random.default_rng([seed, system["id"]])
        yield from _trials("ODEBench", f"ODEBench {system['id']}", motion, names, method, rng)


def outcome_of(trial: Trial) -> Outcome:
    """The default fit, judged."""
    with warnings.catch_warnings(action="ignore"):
        result = gs.identify(trial.data, trial.method, verbose=False)
        return Outcome(trial, result.diagnostics, judge_promise(result, trial.motion, trial.measured, trial.noise))


def summary(title: str, outcomes: list[Outcome]) -> list[object]:
    """A row of the table."""
    warned = [outcome for outcome in outcomes if outcome.diagnostics.warnings]
    broken = sum(not (outcome.judgement.kept or outcome.diagnostics.warnings) for outcome in outcomes)
    known = [outcome for outcome in warned if outcome.trial.flaw in CAUSES and not outcome.judgement.kept]
    named = sum(CAUSES[outcome.trial.flaw] in " ".join(outcome.diagnostics.warnings) for outcome in known)
    counts = [len(outcomes), sum(not outcome.judgement.kept for outcome in outcomes), len(warned)]
    return [title, *counts, f"{named} of {len(known)}" if known else "", f"{broken} ({broken / len(outcomes):.1%})"]


def report(title: str, outcomes: list[Outcome]) -> None:
    groups: dict[str, Callable[[Trial], bool]] = {
        **{flaw: lambda trial, flaw=flaw: trial.flaw == flaw for flaw in (*CAUSES, "ODEBench")},
        "Positions only": lambda trial: trial.data.second_order,
        **{f"Noise of {level:.0%}": lambda trial, level=level: trial.noise == level for level in LEVELS},
        "All": lambda trial: True,
    }
    parts = {name: [outcome for outcome in outcomes if holds(outcome.trial)] for name, holds in groups.items()}
    header = ["", "Fits", "Outside the promise", "Warned", "Cause named", "Outside, with no warning"]
    print_table(title, header, (summary(name, part) for name, part in parts.items() if part))


def development_trials(odebench: list[dict]) -> Iterator[Trial]:
    """Two thirds of the systems, which were in view when the method's constants were set."""
    yield from flawed_trials([case for i, case in enumerate(SYSTEMS) if i % 3 != 2], seeds=[0])
    yield from odebench_trials([system for i, system in enumerate(odebench) if i % 3 != 2], seed=0)


def held_out_trials(odebench: list[dict]) -> Iterator[Trial]:
    """The other third, with other seeds."""
    yield from flawed_trials(SYSTEMS[2::3], seeds=[1, 2])
    yield from odebench_trials(odebench[2::3], seed=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("odebench", nargs="?", type=Path)
    path = parser.parse_args().odebench
    systems = json.loads(path.read_text()) if path else []
    report("Systems used in development", list(map(outcome_of, development_trials(systems))))
    report("Systems held out", list(map(outcome_of, held_out_trials(systems))))
