"""First coefficients from a linear fit: over a short window, the change of the state is the integral of the field."""

from collections.abc import Iterable, Iterator

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.equation_error.layout import EquationBlock, layout_of
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.fitting.shooting.mass_start import mass_starts
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.smoothing import FirstGuess
from geomsindy.fitting.shooting.windows import OVERLAP_INFLATION, QUADRATURE_ERROR, hann_windows
from geomsindy.regression.factor import reduce_rows
from geomsindy.regression.moves import Neighbourhood

_MOST_SAMPLES = 20_000
# A shortlist holds twice as many candidates as seem worth their price, within these limits.
_SHORTLIST = (100, 400)
# On coarse samples the trapezoidal rule is off by h²/12 of a time scale, which is trusted up to this share.
_COARSEST = 0.1
# That error is mostly in the high harmonics, which long terms can imitate, so they cost this much more for it.
_IMITATION = 3.0


def first_models(shooting: Shooting, guess: FirstGuess, widths: Iterable[int]) -> Iterator[Parameters]:
    """Sparse models from the smoothed states, with windows of each of the `widths` in steps.

    The guess's own model comes first, with the terms of the first width in the equations where it has none.
    """
    family, given = shooting.flow.family, guess.model
    if family.mass:
        yield from mass_starts(shooting, guess.states, widths)
        return
    constants = shooting.constants.guess if given is None else given.constants
    quadrature = np.clip(1 / 12 / shooting.samples_per_time_scale**2, QUADRATURE_ERROR, _COARSEST)
    inflation = 1 + _IMITATION * (quadrature - QUADRATURE_ERROR) * family.operations**2
    for width in widths:
        try:
            system = weak_system(shooting, guess.states, constants, width)
        except FloatingPointError:
            arguments = shooting.flow.arguments(shooting.record, guess.states, shooting.constants.by_run(constants))
            for block in layout_of(family).blocks:
                family.require_finite(block.nodes, block.features(arguments))
            raise
        error = quadrature * np.sqrt(max(system.count / np.log(system.count + 2) / 3, 1))
        system.floor = error * system.rate_scale
        coefficients = system.select(inflation * (OVERLAP_INFLATION if width > 1 else 1.0))[0]
        if given is not None and given.support.any():
            groups = layout_of(family).group_of_coefficient
            merged = np.where(np.isin(groups, groups[given.support]), given.coefficients, coefficients)
            yield given.with_terms(merged)
            given = None
        yield Parameters(coefficients, coefficients != 0, constants)


def full_model(shooting: Shooting, guess: FirstGuess, constants: Floats, width: int) -> Parameters:
    """All terms at once. Where a state is only a stand-in, none of them may seem to be worth its price."""
    system, coefficients = weak_system(shooting, guess.states, constants, width), np.zeros(shooting.flow.family.size)
    for group, regression in system.regressions(system.rate_scale):
        coefficients[group.members] = regression.solve(np.ones(regression.size, dtype=bool))
    return Parameters(coefficients, np.ones(len(coefficients), dtype=bool), constants)


def shortlist(shooting: Shooting, states: Floats, width: int, parameters: Parameters) -> Indices:
    """The candidates that are in `parameters`, and the others that promise most in the weak form."""
    system, coefficients = weak_system(shooting, states, parameters.constants, width), parameters.coefficients
    changes = np.zeros(len(coefficients))
    for group, regression in system.regressions(np.maximum(system.residuals(coefficients), system.floor)):
        support = np.zeros(regression.size, dtype=bool)
        support[regression.design.independent(np.flatnonzero(coefficients[group.members]))] = True
        changes[group.members] = Neighbourhood(regression, support, system.costs(group)).entry_changes()
    size = np.clip(2 * (changes < 0).sum(), *_SHORTLIST)
    return np.union1d(
        np.flatnonzero(parameters.support | (coefficients != 0)), np.argsort(changes, kind="stable")[:size]
    )


def weak_system(shooting: Shooting, states: Floats, constants: Floats, width: int) -> ReducedProblem:
    """The linear problem on windows of about `width` steps."""
    family, record = shooting.flow.family, shooting.record
    blocks = layout_of(family).blocks
    rows, quadrature, window = hann_windows(record, width, max(block.width for block in blocks), _MOST_SAMPLES)
    rates = np.einsum("ws,wsd->dw", window, np.diff(states[rows], axis=1))
    arguments = shooting.flow.arguments(record, states, shooting.constants.by_run(constants))

    def factor(block: EquationBlock) -> Floats:
        def read(part: slice, out: Floats) -> None:
            features = block.features(arguments[:, rows[part].ravel()]).reshape(len(block.nodes), *rows[part].shape)
            if family.structure.variables.hidden:  # A term may be singular at a stand-in, and not at the state.
                features = np.where(np.isfinite(features), features, 0.0)
            out[: len(block.nodes)] = np.einsum("fws,ws->fw", features, quadrature[part])
            out[len(block.nodes) :] = rates[block.equations, part]

        return reduce_rows(read, len(rows), block.width, len(block.equations))

    return ReducedProblem(family, [factor(block) for block in blocks], len(rows), lambda: shooting.scale)
