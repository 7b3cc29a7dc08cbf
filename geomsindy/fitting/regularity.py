"""Guesses at which a model is infinite or undefined."""

from collections.abc import Mapping

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Constants
from geomsindy.fitting.family import ModelFamily
from geomsindy.symbolic.interpreter import Interpreter

_TRIALS = 200
# What was not measured is tried at sizes of up to so many powers of ten, either way.
_DECADES = 12


def require_regular(family: ModelFamily, constants: Constants, measured: Mapping[str, Floats]) -> None:
    """Raise if the constants' guesses make a term or an output infinite or undefined.

    It must be so at most samples of the `measured` variables, or if it holds any others, at every value that is tried.
    """
    if not constants.names:
        return
    graph, guesses, rng = family.graph, constants.by_run(constants.guess)[0], np.random.default_rng(0)
    first = len(graph.symbols) - len(guesses)
    shape, samples = (first, _TRIALS), rng.random(_TRIALS)
    trials = rng.choice([-1, 1], shape) * 10 ** (rng.uniform(-_DECADES, _DECADES, shape) * rng.random(_TRIALS))
    free = set(range(first))
    for place, name in enumerate(family.names + family.drive_names):
        if name in measured:
            trials[place] = measured[name][(samples * len(measured[name])).astype(int)]
            free.remove(place)
    nodes = [*family.entries.node.tolist(), *family.outputs.tolist()]
    labels = [f"the rate of {family.names[row]}" for row in family.entries.row]
    labels += [f"the output {name}" for name in family.output_names]
    inputs = [*trials, *guesses]
    with np.errstate(all="ignore"):
        values = Interpreter(graph, nodes)(inputs)
    for node, label, value in zip(nodes, labels, values, strict=True):
        if np.isfinite(value).all():
            continue
        used, tried = graph.inputs_of([node]), np.ones(_TRIALS, dtype=bool)
        for place in used:
            tried &= ~np.isnan(inputs[place])
        finite = np.broadcast_to(np.isfinite(value), _TRIALS)[tried]
        named = ", ".join(f"{name} = {guesses[i]:g}" for i, name in enumerate(constants.names) if first + i in used)
        if len(finite) and (named or not family.size) and not (finite.any() if used & free else finite.mean() >= 0.5):
            raise ValueError(
                f"The system is singular at {named or 'the data'}: {label} is infinite or undefined there. "
                "Give another guess, and bounds that keep the fit away from it."
            )
