"""The first choice of a derivative fit's terms, by their significance or by a threshold."""

from functools import partial
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.equation_error.reduction import Snapshots, reduce_snapshots, reduce_snapshots_roughly
from geomsindy.fitting.equation_error.sample import examined
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.noise import spread
from geomsindy.fitting.settings import Settings
from geomsindy.regression.dense import column_lengths
from geomsindy.regression.dependence import unrepeated
from geomsindy.regression.problem import Regression
from geomsindy.regression.thresholding import threshold_steps

# A generous bound on the rounding of an inner product of two unit columns.
_GRAM_ROUNDING = 2e-15
# The coefficients that are returned keep nine digits.
_MOST_ERROR = 1e-9


class Choice(NamedTuple):
    """The `coefficients`, each equation's residual, and whether thresholding settled.

    It is `sure` if the rounding of a rough factor cannot have changed it.
    """

    coefficients: Floats
    residuals: Floats
    converged: bool
    sure: bool


def reduce_and_choose(family: ModelFamily, snapshots: Snapshots, settings: Settings) -> tuple[ReducedProblem, Choice]:
    """The problem and its choice. The few chosen terms of an ill-conditioned library seldom need an exact factor."""

    def problem(factors: list[Floats]) -> ReducedProblem:
        return ReducedProblem(family, factors, snapshots.size, lambda: spread(examined(snapshots).x.T))

    if family.bounds is None and not snapshots.is_lazy():
        factors, rough = reduce_snapshots_roughly(family, snapshots)
        if (choice := choose(system := problem(factors), settings, rough)).sure:
            return system, choice
    return (system := problem(reduce_snapshots(family, snapshots))), choose(system, settings)


def choose(system: ReducedProblem, settings: Settings, rough: bool = False) -> Choice:
    """The automatic choice, or that of the threshold."""
    if settings.threshold is None:
        choice = Choice(*system.select(), converged=True, sure=True)
    else:
        choice = _threshold(system, settings, rough)
    if not rough:
        return choice
    chosen, problems = choice.coefficients != 0, system.regressions(np.maximum(choice.residuals, system.floor))
    inverses = (regression.inverse_factor(chosen[group.members]) for group, regression in problems)
    return choice._replace(sure=choice.sure and all(_GRAM_ROUNDING * np.vdot(x, x) < _MOST_ERROR for x in inverses))


def _threshold(system: ReducedProblem, settings: Settings, rough: bool) -> Choice:
    """Sequentially thresholded least squares on every group."""
    assert settings.threshold is not None
    coefficients, converged, sure = np.zeros(system.family.size), True, True
    # Bounds trade one equation against another, which must not depend on their units.
    noise = None if system.family.bounds is None else np.fmax(system.least_residuals, system.floor)
    if noise is not None and np.isnan(system.least_residuals).any():
        noise = system.rate_scale
    for group, regression in system.regressions(noise):
        independent = system.is_well_conditioned(group)
        refit = partial(regression.solve_shortest, solver=settings.solver, independent=independent)
        # A coefficient that was shared among repeats of one column could fall below the threshold in each.
        candidates = np.ones(regression.size, bool) if independent else unrepeated(regression, system.costs(group))
        fits, settled = threshold_steps(refit, candidates, settings.threshold, settings.nloops, regression.bounds)
        coefficients[group.members], converged = fits[-1], converged and settled
        sure = sure and (not rough or _are_clear_of(settings.threshold, regression, candidates, np.array(fits)))
    return Choice(coefficients, system.residuals(coefficients), converged, sure)


def _are_clear_of(threshold: float, regression: Regression, candidates: Mask, fits: Floats) -> bool:
    """Whether each coefficient of the `fits` is further from the threshold than a Gram matrix's rounding moves it."""
    inverse = regression.inverse_factor(candidates)
    sizes = column_lengths((fits * regression.scale).T) + column_lengths(regression.target[:, None])
    # No subset of the candidates is more sensitive than all of them.
    errors = _GRAM_ROUNDING * np.linalg.norm(inverse) * np.outer(sizes, regression.standard_errors(candidates))
    return bool((np.abs(np.abs(fits) - threshold) >= errors).all())
