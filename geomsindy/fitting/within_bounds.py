"""A constrained fit's last steps: bring it within its bounds, and name those that hold it back."""

from dataclasses import replace

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.doubts import Doubts, listed
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.outcome import CovarianceBlock, Fit
from geomsindy.regression.bounds import Bounds
from geomsindy.regression.dense import column_lengths, column_norms
from geomsindy.regression.elimination import difference, product
from geomsindy.regression.problem import Regression

# True equalities move a fit by the root of their number of standard errors, and hardly ever by this many more.
_CHANCE = 3.0


def check_bounds(
    family: ModelFamily, members: Indices, regression: Regression, costs: Floats, coefficients: Floats, doubts: Doubts
) -> None:
    """Name each inequality that the `coefficients` of the candidates `members` end on.

    A term that was left out is at a bound of 0 too, which is of note only if the data would pay for it beyond that.
    """
    if (bounds := regression.bounds) is None:
        return
    support, stopped = coefficients != 0, []
    misfit = regression.residual_length(regression.solve(support)) ** 2
    for row in np.flatnonzero(~np.isnan(bounds.reached(coefficients))):
        own = bounds.matrix[row] != 0
        if not (own & support).any():
            others = bounds.without(np.arange(len(bounds.low)) == row)
            partners = bounds.matrix[bounds.matrix[:, own].any(axis=1) & (bounds.low == bounds.high)].any(axis=0)
            freed = replace(regression, bounds=others).solve(support | own | partners)
            if not bounds.excess(freed)[row] or misfit - regression.residual_length(freed) ** 2 < costs[own].max():
                continue
        stopped.append(members[own])
    if stopped:
        doubts.add(_message(family, stopped))


def _message(family: ModelFamily, stopped: list[Indices]) -> str:
    sums = listed(["{" + listed(list(map(family.label, own.tolist()))) + "}" for own in stopped])
    return (
        f"The fit ends on the bound of a constraint, for {sums}. The data asks for a value beyond it, and the "
        "standard errors take it as known. Check the bound, and the model."
    )


def within_bounds(family: ModelFamily, fit: Fit) -> Fit:
    """`fit` and its alternatives, with coefficients and a covariance that keep the family's bounds."""
    if (bounds := family.bounds) is None:
        return fit
    others = fit.alternatives
    fit = replace(fit, alternatives=lambda: [within_bounds(family, other) for other in others()])
    errors = np.append(fit.standard_errors, fit.constant_errors)
    if bounds.excess(fit.coefficients).any():
        return _conditioned(family, bounds, fit, errors)
    # Errors that were widened one by one would no longer describe models that keep the equalities.
    tied = np.flatnonzero(bounds.matrix[bounds.low == bounds.high].any(axis=0))
    for members, root in fit.covariance:
        lengths = column_lengths(root.T)
        if (own := np.isin(members, tied) & (lengths > 0)).any():
            errors[members[own]] = lengths[own] * (errors[members[own]] / lengths[own]).max()
    return replace(fit, standard_errors=errors[: family.size])


def _conditioned(family: ModelFamily, bounds: Bounds, fit: Fit, errors: Floats) -> Fit:
    """The nearest model within the bounds, by the fit's own covariance, for a last step that did not know them."""
    from scipy.linalg import block_diag

    values = np.append(fit.coefficients, fit.constants)
    blocks = [(members, root) for members, root in fit.covariance if len(members) and np.isfinite(root).all()]
    members = np.concatenate([np.zeros(0, dtype=np.intp), *(own for own, _ in blocks)])
    root = block_diag(*(root / column_norms(root.T)[:, None] for _, root in blocks)) * errors[members, None]
    # The unknowns are independent standard deviates, which move the numbers by `root`.
    weights = np.pad(bounds.matrix, [(0, 0), (0, len(fit.constants))])
    sums, count = product(weights, values), root.shape[1]
    shifted = Bounds(product(weights[:, members], root), difference(bounds.low, sums), difference(bounds.high, sums))
    found = shifted.minimise(np.eye(count), np.ones(count), np.zeros(count), np.ones(count, dtype=bool))
    if found is None:
        raise ValueError("No model with the terms that were found keeps the constraints. Fix the terms that they need.")
    values[members] = difference(values[members], -root @ found.coefficients)
    root = root @ np.linalg.qr(found.directions)[0]
    errors[members] = column_lengths(root.T) * (values[members] != 0)
    doubts, broken = list(fit.diagnostics.warnings), bounds.excess(fit.coefficients) != 0
    if len(reached := np.flatnonzero(~np.isnan(bounds.reached(values[: family.size])) & broken)):
        doubts.append(_message(family, [np.flatnonzero(bounds.matrix[row]) for row in reached]))
    elif (distance := float(np.linalg.norm(found.coefficients))) > _CHANCE + np.sqrt(broken.sum()):
        doubts.append(
            f"The data contradicts the constraints: keeping them moved the fit by {distance:.2g} standard errors, "
            "which its residual does not show. Check the constraints, and the terms."
        )
    return replace(
        fit,
        coefficients=values[: family.size],
        standard_errors=errors[: family.size],
        constants=values[family.size :],
        constant_errors=errors[family.size :],
        covariance=(CovarianceBlock(members, root),),
        diagnostics=replace(fit.diagnostics, warnings=tuple(dict.fromkeys(doubts))),
    )
