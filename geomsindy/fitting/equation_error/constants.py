"""Fit states and their derivatives with terms that hold constants."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.equation_error.reduction import Snapshots
from geomsindy.fitting.equation_error.residual import ResidualCheck
from geomsindy.fitting.equation_error.system import NOISE_FLOOR
from geomsindy.fitting.equation_error.uneven import sandwich_factors
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.forms.named import NamedSearch
from geomsindy.fitting.forms.rates import SEARCHED, RateRows, first_rate_values, with_constants
from geomsindy.fitting.identifiability import check_constants
from geomsindy.fitting.objective import Point
from geomsindy.fitting.outcome import CovarianceBlock, Fit
from geomsindy.fitting.settings import Prior
from geomsindy.regression.dense import column_norms
from geomsindy.regression.problem import Regression

# The constants are refined on as many samples as give this many derivatives.
_MOST_VALUES = 20_000_000
_ROUNDS = 5
# Terms and constants agree once a round moves no constant by this share of its standard error.
_SETTLED = 0.05


def fit_constants(
    family: ModelFamily, snapshots: Snapshots, prior: Prior, fit_terms: Callable[[Snapshots], tuple[Fit, ResidualCheck]]
) -> Fit:
    """Search a sample for the constants. Then, on all the data, choose the terms and refine the constants in turn."""
    constants = prior.constants

    held_at = partial(with_constants, snapshots, constants)
    if not constants.size:
        return fit_terms(held_at(constants.guess))[0]
    search, first = first_rate_values(family, snapshots, constants, prior.model)
    values = first.constants
    with np.errstate(all="ignore"):
        most = max(_MOST_VALUES // (family.dimension * (constants.size + family.dimension)), SEARCHED)
        for _ in range(_ROUNDS):
            frozen, check = fit_terms(held_at(values))
            rows = RateRows(check.cleaned(most))
            fit = _refined(search, frozen, values, rows)
            moves, values = np.abs(fit.constants - values), fit.constants
            if settled := (moves <= np.maximum(_SETTLED * fit.constant_errors, 1e-9 * np.abs(values))).all():
                break
    doubts, before = Doubts(family), fit.diagnostics
    check_constants(family, constants, _point(fit), max(before.error, NOISE_FLOOR), doubts)
    if not settled:
        doubts.add_unconverged("Give the constants guesses or bounds, or use a smaller basis.")
    diagnostics = replace(
        before,
        converged=before.converged and bool(settled),
        unidentifiable=before.unidentifiable + doubts.unidentifiable,
        warnings=doubts.warnings + before.warnings,
    )

    def alternatives() -> list[Fit]:
        with np.errstate(all="ignore"):
            return [_refined(search, other, values, rows) for other in frozen.alternatives()]

    return replace(fit, diagnostics=diagnostics, alternatives=alternatives)


def _point(fit: Fit) -> Point:
    """The minimum of a fit, with the factor that its covariance implies."""
    size, members = len(fit.coefficients), np.flatnonzero(fit.coefficients)
    order = np.append(size + np.arange(len(fit.constants)), members).tolist()
    factor = np.zeros((len(order), len(order) + 1))
    for own, root in fit.covariance:
        places = [order.index(member) for member in own.tolist()]
        lengths = column_norms(root.T)
        factor[np.ix_(places, places)] = np.linalg.pinv(root / lengths[:, None]) / lengths
    return Point(Parameters(fit.coefficients, fit.coefficients != 0, fit.constants), members, 0.0, factor)


def _refined(search: NamedSearch, frozen: Fit, values: Floats, rows: RateRows) -> Fit:
    """The fit whose constants were held at `values`, with those set free."""
    size, diagnostics = len(frozen.coefficients), frozen.diagnostics
    rows.weigh(np.array(list(diagnostics.residuals.values())))
    before = Parameters(frozen.coefficients, frozen.coefficients != 0, values)
    forms = search.refine(before, rows.rows)
    errors, blocks = np.append(frozen.standard_errors, np.full(len(values), np.inf)), list(frozen.covariance)
    for block, form in zip(search.blocks, forms, strict=True):
        if form is None or not form.size:
            continue
        members, regression = np.array(search.numbers(block, form)), Regression.of(form.jacobian, form.residual)
        root = regression.covariance_root(np.ones(form.size, dtype=bool))
        variance = form.misfit / (len(form.residual) - form.size)
        factors = sandwich_factors(form.jacobian.T, root @ root.T, form.residual / (np.sqrt(variance) or 1.0))
        errors[members] = np.linalg.norm(root, axis=1) * np.sqrt(variance * factors)
        blocks = [own for own in blocks if not np.isin(own.members, members).any()]
        blocks.append(CovarianceBlock(members, root))
    coefficients, _, constants = search.parameters(forms, before)
    return replace(
        frozen,
        coefficients=coefficients,
        standard_errors=errors[:size],
        covariance=tuple(blocks),
        constants=constants,
        constant_errors=errors[size:],
    )
