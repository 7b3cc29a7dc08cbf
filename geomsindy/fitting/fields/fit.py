"""Fit a library to fields on a grid."""

from dataclasses import replace
from functools import partial

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.data.grids import GridData
from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.fields.attempt import Attempt
from geomsindy.fitting.fields.columns import columns_of
from geomsindy.fitting.fields.review import NOTABLE, review
from geomsindy.fitting.outcome import CovarianceBlock, Diagnostics, Fit
from geomsindy.fitting.settings import ALTERNATIVE_REACH, Settings
from geomsindy.regression.selection import neighbouring_supports
from geomsindy.regression.thresholding import sequential_threshold

# Noise is taken not to be white if that leaves no more than this share of the unexplained part.
_EXPLAINED_BY_NOISE = 0.2


def fit_fields(family: ModelFamily, data: GridData, settings: Settings) -> tuple[Fit, list[str]]:
    """The sparse coefficients that `data` satisfies best in weak form, and the axes that end on their first point."""
    columns, doubts = columns_of(family), Doubts(family)
    attempt = Attempt.of(columns, data, white=True, verbose=settings.verbose)
    if max(attempt.missed) > NOTABLE:
        # Noise that neighbours share looks like detail of the fields, which no equation explains.
        other = Attempt.of(columns, data, white=False, verbose=settings.verbose)
        if max(other.missed) < _EXPLAINED_BY_NOISE * max(attempt.missed):
            attempt = other
            doubts.add(
                "The library cannot explain the finest detail of the fields, so that was taken for noise which is not "
                "white, as filtering or rounding leave. The terms and their errors are less sure than usual. "
                "If the detail is real, add terms or sample more finely."
            )
    review(attempt, settings.threshold is None, doubts)
    if settings.threshold is not None:
        for number in range(len(attempt.choices)):
            attempt = attempt.with_support(number, _thresholded(attempt, number, settings, doubts))
    fit = replace(_describe(attempt, doubts), alternatives=partial(_alternatives, attempt))
    return fit, [columns.axes[place] for place in np.flatnonzero(attempt.reduction.closed)]


def _thresholded(attempt: Attempt, number: int, settings: Settings, doubts: Doubts) -> Mask:
    """Sequential thresholding of the problem that is linearised at the automatic choice, and so free of its bias."""
    assert settings.threshold is not None
    members, automatic = attempt.equations[number].members, attempt.choices[number]
    everything, solve = np.ones(len(members), dtype=bool), automatic.regression.solve
    coefficients, settled = sequential_threshold(solve, everything, settings.threshold, settings.nloops)
    doubts.check_threshold(members, automatic.model.coefficients, coefficients, settled, settings.nloops)
    return coefficients != 0


def _describe(attempt: Attempt, doubts: Doubts | None = None) -> Fit:
    columns, reduction, _, equations, choices = attempt
    coefficients, errors = np.zeros((2, columns.family.size))
    blocks, residuals, noise, shares = [], {}, {}, []
    for equation, (model, root, *_), field in zip(equations, choices, columns.measured, strict=True):
        coefficients[equation.members] = model.coefficients
        blocks.append(CovarianceBlock(equation.members[model.members], root))
        errors[blocks[-1].members] = np.linalg.norm(root, axis=1)
        left: Floats = model.misfits @ model.variances
        residuals[field] = float(np.sqrt(left / reduction.points))
        noise[field] = float(np.sqrt(reduction.variances[columns.fields.index(field)] / reduction.points))
        shares.append(left / equation.rate_size(model))
    diagnostics = Diagnostics(
        converged=all(choice.converged for choice in choices),
        error=float(np.sqrt(np.mean(shares))),
        residuals=residuals,
        noise=noise,
        samples_used=reduction.points,
        outliers=reduction.outliers,
        unidentifiable=doubts.unidentifiable if doubts else (),
        warnings=doubts.warnings if doubts else (),
        model_error=max(attempt.missed),
    )
    return Fit(coefficients, errors, diagnostics, covariance=tuple(blocks))


def _alternatives(attempt: Attempt) -> list[Fit]:
    """For each number of terms fewer and more, the model that loses least or gains most by changing one equation."""
    best: dict[int, tuple[float, int, Mask]] = {}
    for number, (model, _, regression, prices, _) in enumerate(attempt.choices):
        misfit = regression.residual_length(model.coefficients) ** 2
        for support in neighbouring_supports(regression, prices, model.support, ALTERNATIVE_REACH):
            growth = int(support.sum() - model.support.sum())
            loss = regression.residual_length(regression.solve(support)) ** 2 - misfit
            if growth not in best or loss < best[growth][0]:
                best[growth] = loss, number, support
    return [_describe(attempt.with_support(number, support)) for _, number, support in best.values()]
