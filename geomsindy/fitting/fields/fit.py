"""Fit a library to fields on a grid."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.data.grids import GridData
from geomsindy.fitting.doubts import Doubts, listed
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.fields.columns import Columns, columns_of
from geomsindy.fitting.fields.equation import Equation
from geomsindy.fitting.fields.reduction import Example, Reduction, reduce_grid
from geomsindy.fitting.fields.search import Choice, choose, probe
from geomsindy.fitting.outcome import CovarianceBlock, Diagnostics, Fit
from geomsindy.fitting.settings import ALTERNATIVE_REACH, Settings
from geomsindy.progress import progress
from geomsindy.regression.selection import neighbouring_supports
from geomsindy.regression.thresholding import sequential_threshold
from geomsindy.symbolic.printing import expression_text

# The error of a solver, or of a grid that resolves its field, stays under this share of a rate.
_NOTABLE = 0.02
# Fields change by less than the first share of their spread between samples, beyond a polynomial, if the grid resolves
# them. From the second on, the grid is too coarse even if the model happens to fit.
_ROUGH, _ALIASED = 0.003, 0.1
_FEW_SPARE_ROWS = 12
# Noise is taken not to be white if that leaves no more than this share of the unexplained part.
_EXPLAINED_BY_NOISE = 0.2


class _Attempt(NamedTuple):
    """The choice of terms under one account of the noise, and the largest share of a rate that is `missed`."""

    reduction: Reduction
    example: Example
    equations: list[Equation]
    choices: list[Choice]
    missed: float


def fit_fields(family: ModelFamily, data: GridData, settings: Settings) -> tuple[Fit, list[str]]:
    """The sparse coefficients that `data` satisfies best in weak form, and the axes that end on their first point."""
    columns, doubts = columns_of(family), Doubts(family)
    attempt = _attempt(columns, data, settings, white=True)
    if attempt.missed > _NOTABLE:
        # Noise that neighbours share looks like detail of the fields, which no equation explains.
        other = _attempt(columns, data, settings, white=False)
        if other.missed < _EXPLAINED_BY_NOISE * attempt.missed:
            attempt = other
            doubts.add(
                "The library cannot explain the finest detail of the fields, so that was taken for noise which is not "
                "white, as filtering or rounding leave. The terms and their errors are less sure than usual. "
                "If the detail is real, add terms or sample more finely."
            )
    reduction, example, equations, choices, _ = attempt
    _review(columns, reduction, equations, choices, doubts, settings.threshold is None)
    for number, choice in enumerate(choices):
        _check_probes(columns, Equation(columns, reduction, number, probing=True), number, choice, example, doubts)
    if settings.threshold is not None:
        choices = [_threshold(*pair, example, settings, doubts) for pair in zip(equations, choices, strict=True)]
    fit = _describe(columns, reduction, equations, choices, doubts)
    fit = replace(fit, alternatives=partial(_alternatives, columns, reduction, equations, choices, example))
    return fit, [columns.axes[place] for place in np.flatnonzero(reduction.closed)]


def _attempt(columns: Columns, data: GridData, settings: Settings, white: bool) -> _Attempt:
    with progress("Reading the grid", data.nsamples, settings.verbose) as advance:
        reduction, example = reduce_grid(columns.family, data, white, advance)
    equations = [Equation(columns, reduction, number) for number in range(len(columns.equations))]
    choices = [choose(equation, example) for equation in equations]
    missed = max(equation.missed_share(choice.model) for equation, choice in zip(equations, choices, strict=True))
    return _Attempt(reduction, example, equations, choices, missed)


def _review(
    columns: Columns,
    reduction: Reduction,
    equations: list[Equation],
    choices: list[Choice],
    doubts: Doubts,
    automatic: bool,
) -> None:
    missed = np.zeros(columns.family.dimension)
    for row, equation, (model, _, regression, prices, _) in zip(columns.equations, equations, choices, strict=True):
        missed[row] = equation.missed_share(model)
        if regression.size:
            doubts.check_dependence(equation.members, regression, prices, model.coefficients)
            # Linear terms cancel by nature wherever a pattern keeps its wavelength.
            nonlinear = columns.operations[equation.terms] > 1
            amplification = regression.standard_errors(model.support) * regression.scale
            doubts.check_cancellation(equation.members, amplification * nonlinear)
        if automatic and missed[row] <= _NOTABLE:
            doubts.check_margin(equation.members, regression, prices, model.support)
    unexplained = missed > _NOTABLE
    coarse = reduction.roughness > (_ROUGH if unexplained.any() else _ALIASED)
    if coarse.any():
        doubts.add(
            f"The grid is too coarse along {listed([columns.axes[i] for i in np.flatnonzero(coarse)])}: the fields "
            "have detail as fine as its step, or are lost in noise, so the terms may be wrong. Sample it more finely, "
            "or mask any jumps with NaN."
        )
    if unexplained.any():
        doubts.add_unexplained(unexplained, missed, "is systematic, and not noise", "check that the noise is white")
    if (aperiodic := reduction.seams > _NOTABLE).any():
        doubts.add(
            f"The fields do not repeat along {listed([columns.axes[i] for i in np.flatnonzero(aperiodic)])}, "
            "so the fit did not take them to be periodic. Leave the axis out of periodic, or give exactly one period."
        )
    if any(equation.rows < len(equation.members) + _FEW_SPARE_ROWS for equation in equations):
        doubts.add_too_few(reduction.points)
    if not all(choice.converged for choice in choices):
        doubts.add_unconverged("Try a smaller basis or a finer grid.")


def _check_probes(
    columns: Columns, wider: Equation, number: int, choice: Choice, example: Example, doubts: Doubts
) -> None:
    """Look for terms outside the library that explain the data better, and so were imitated or left out."""
    offered = len(wider.members)
    model = probe(wider, choice, example) if len(wider.terms) > offered else None
    if model is not None and wider.missed_share(model) <= _NOTABLE:
        names, lacking = columns.family.names, wider.terms[offered:][model.support[offered:]]
        terms = [expression_text(columns.terms[place]) for place in lacking]
        doubts.add(
            f"The library may be missing a term: the equation of {names[columns.equations[number]]} fits the data "
            f"better with {listed(terms)}, for which other terms may now stand in. Add CustomBasis({terms})."
        )


def _with_support(equation: Equation, choice: Choice, support: Mask, example: Example) -> Choice:
    model = equation.refit(choice.regression.solve(support), support)
    return choice._replace(model=model, root=equation.covariance(model, example)[0])


def _threshold(equation: Equation, automatic: Choice, example: Example, settings: Settings, doubts: Doubts) -> Choice:
    """Sequential thresholding of the problem that is linearised at the automatic choice, and so free of its bias."""
    assert settings.threshold is not None
    everything, solve = np.ones(len(equation.members), dtype=bool), automatic.regression.solve
    coefficients, settled = sequential_threshold(solve, everything, settings.threshold, settings.nloops)
    doubts.check_threshold(equation.members, automatic.model.coefficients, coefficients, settled, settings.nloops)
    return _with_support(equation, automatic, coefficients != 0, example)


def _describe(
    columns: Columns,
    reduction: Reduction,
    equations: list[Equation],
    choices: list[Choice],
    doubts: Doubts | None = None,
) -> Fit:
    coefficients, errors = np.zeros((2, columns.family.size))
    blocks, residuals, noise, shares, missed = [], {}, {}, [], []
    for equation, (model, root, *_), field in zip(equations, choices, columns.measured, strict=True):
        coefficients[equation.members] = model.coefficients
        blocks.append(CovarianceBlock(equation.members[model.members], root))
        errors[blocks[-1].members] = np.linalg.norm(root, axis=1)
        left: Floats = model.misfits @ model.variances
        residuals[field] = float(np.sqrt(left / reduction.points))
        noise[field] = float(np.sqrt(reduction.variances[columns.fields.index(field)] / reduction.points))
        shares.append(left / equation.rate_size(model))
        missed.append(equation.missed_share(model))
    diagnostics = Diagnostics(
        converged=all(choice.converged for choice in choices),
        error=float(np.sqrt(np.mean(shares))),
        residuals=residuals,
        noise=noise,
        samples_used=reduction.points,
        outliers=reduction.outliers,
        unidentifiable=doubts.unidentifiable if doubts else (),
        warnings=doubts.warnings if doubts else (),
        model_error=max(missed),
    )
    return Fit(coefficients, errors, diagnostics, covariance=tuple(blocks))


def _alternatives(
    columns: Columns, reduction: Reduction, equations: list[Equation], choices: list[Choice], example: Example
) -> list[Fit]:
    """For each number of terms fewer and more, the model that loses least or gains most by changing one equation."""
    best: dict[int, tuple[float, int, Mask]] = {}
    for number, (model, _, regression, prices, _) in enumerate(choices):
        misfit = regression.residual_length(model.coefficients) ** 2
        for support in neighbouring_supports(regression, prices, model.support, ALTERNATIVE_REACH):
            growth = int(support.sum() - model.support.sum())
            loss = regression.residual_length(regression.solve(support)) ** 2 - misfit
            if growth not in best or loss < best[growth][0]:
                best[growth] = loss, number, support
    found = []
    for _, number, support in best.values():
        changed = _with_support(equations[number], choices[number], support, example)
        found.append(_describe(columns, reduction, equations, [*choices[:number], changed, *choices[number + 1 :]]))
    return found
