"""First coefficients from a linear fit: over a short window, the change of the state is the integral of the field."""

from collections.abc import Iterable, Iterator

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.equation_error.layout import EquationBlock, layout_of
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.smoothing import FirstGuess
from geomsindy.regression.factor import reduce_rows
from geomsindy.regression.moves import Neighbourhood

# The start needs no more samples than this, or than a few windows for each feature.
_MOST_SAMPLES = 20_000
_WINDOWS_PER_FEATURE = 4
_NARROWEST = 4
# Windows overlap by half, so they carry less evidence than their number.
_OVERLAP_INFLATION = 1.5
# The quadrature is no better than this, so smaller terms are left for the shooting to find.
_QUADRATURE_ERROR = 0.003


def first_models(shooting: Shooting, guess: FirstGuess, widths: Iterable[int]) -> Iterator[Parameters]:
    """Sparse models from the smoothed states, with windows of each of the `widths` in steps.

    The guess's own model comes first, with the terms of the first width in the equations where it has none.
    """
    family, given = shooting.flow.family, guess.model
    constants = shooting.constants.guess if given is None else given.constants
    for width in widths:
        system = weak_system(shooting, guess.states, constants, width)
        error = _QUADRATURE_ERROR * np.sqrt(max(system.count / np.log(system.count + 2) / 3, 1))
        system.floor = error * system.rate_scale
        coefficients = system.select(_OVERLAP_INFLATION if width > 1 else 1.0)[0]
        if given is not None and given.support.any():
            groups = layout_of(family).group_of_coefficient
            merged = np.where(np.isin(groups, groups[given.support]), given.coefficients, coefficients)
            yield given.with_terms(merged)
            given = None
        yield Parameters(coefficients, coefficients != 0, constants)


def shortlist(shooting: Shooting, states: Floats, width: int, parameters: Parameters, size: int) -> Indices:
    """The candidates that are in `parameters`, and the `size` others that promise most in the weak form."""
    system, coefficients = weak_system(shooting, states, parameters.constants, width), parameters.coefficients
    changes = np.zeros(len(coefficients))
    for group, regression in system.regressions(np.maximum(system.residuals(coefficients), system.floor)):
        support = np.zeros(regression.size, dtype=bool)
        support[regression.design.independent(np.flatnonzero(coefficients[group.members]))] = True
        changes[group.members] = Neighbourhood(regression, support, system.costs(group)).entry_changes()
    return np.union1d(np.flatnonzero(coefficients), np.argsort(changes, kind="stable")[:size])


def weak_system(shooting: Shooting, states: Floats, constants: Floats, width: int) -> ReducedProblem:
    """Hann windows with the trapezoidal rule, narrowed if there would be fewer than twice as many as features."""
    family, record = shooting.flow.family, shooting.record
    blocks, (first, length) = layout_of(family).blocks, record.stretches
    features = max(block.width for block in blocks)
    width = max(min(width, int(length.sum()) // features), min(width, _NARROWEST))
    counts = np.maximum((length - 1 - width) // max(width // 2, 1), 0) + 1
    owner = np.repeat(np.arange(len(counts)), counts)
    starts = first[owner] + (np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]) * max(width // 2, 1)
    most = max(_MOST_SAMPLES // (width + 1), _WINDOWS_PER_FEATURE * features)
    kept = slice(None, None, -(-len(starts) // most))
    rows = np.minimum(starts[kept, None] + np.arange(width + 1), (first + length - 1)[owner[kept], None])

    times = record.times[rows] - record.times[rows[:, :1]]
    steps = np.diff(times)
    window = np.sin(np.pi * (times[:, :-1] + steps / 2) / times[:, -1:]) ** 2
    window /= (window * steps).sum(axis=1, keepdims=True)
    rates = np.einsum("ws,wsd->dw", window, np.diff(states[rows], axis=1))
    shares = np.pad(window * steps / 2, ((0, 0), (1, 1)))
    quadrature = shares[:, 1:] + shares[:, :-1]
    arguments = shooting.flow.arguments(record, states, shooting.constants.by_run(constants))

    def factor(block: EquationBlock) -> Floats:
        def read(part: slice, out: Floats) -> None:
            features = block.features(arguments[:, rows[part].ravel()]).reshape(len(block.nodes), *rows[part].shape)
            out[: len(block.nodes)] = np.einsum("fws,ws->fw", features, quadrature[part])
            out[len(block.nodes) :] = rates[block.equations, part]

        return reduce_rows(read, len(rows), block.width, len(block.equations))

    return ReducedProblem(family, [factor(block) for block in blocks], len(rows), lambda: shooting.scale)
