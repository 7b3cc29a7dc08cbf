"""The scale of a Lagrangian, which moves nothing. Each part of a model that is independent of the rest has its own.

While a model is fitted, a further row holds the mean trace of its mass matrix, which favours no term.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.implicit.terms import Sampled, inverse_root, terms_of
from geomsindy.fitting.outcome import CovarianceBlock, Fit
from geomsindy.regression.dense import column_lengths, column_norms
from geomsindy.regression.factor import merge_factors

# Letting the scale go must cost far more than all the terms' prices, even if they have no effect.
_LEAST_WEIGHT = 1e3
_LOOSELY = 1e-4


class Part(NamedTuple):
    """Some `coordinates`, and the `members` that are in their equations and no others."""

    coordinates: Mask
    members: Mask


def independent_parts(family: ModelFamily, support: Mask) -> list[Part]:
    """The finest split of the coordinates that no term of `support` joins."""
    incidence = terms_of(family).incidence & support
    joined = incidence @ incidence.T | np.eye(len(incidence), dtype=bool)
    for _ in range(len(incidence).bit_length()):
        joined = joined @ joined
    return [Part(joined[first], joined[first] @ incidence) for first in np.unique(joined.argmax(axis=1))]


def unit_of(family: ModelFamily, part: Part) -> Floats:
    """Weights whose sum with the coefficients is made ±1: the anchor, or else the mass of the first coordinate.

    If that mass has no constant term, its first term stands in.
    """
    weights, mass = np.zeros(family.size), family.mass
    assert mass is not None
    if family.structure.anchor is not None and part.members[-1]:
        weights[-1] = 1.0
        return weights
    own = mass.take(mass.row == part.coordinates.argmax() * (len(part.coordinates) + 1))
    own = own.take(part.members[own.coefficient])
    constant = own.node == family.graph.one
    own = own.take(constant if constant.any() else np.arange(len(constant)) == 0)
    weights[own.coefficient] = own.scale
    return weights


def normalised(family: ModelFamily, parameters: Parameters) -> Parameters:
    """The same model on its final scale. Its parts keep their ratios, which matter as soon as a term joins them."""
    whole = Part(np.ones(family.dimension // 2, dtype=bool), parameters.support)
    size = abs(unit_of(family, whole) @ parameters.coefficients)
    return parameters._replace(coefficients=parameters.coefficients / (size or 1.0))


def with_scale_held(
    factor: Floats, sampled: Sampled, parameters: Parameters, members: Indices, joining: Mask | None = None
) -> Floats:
    """The `factor` of a `Point`, with a row that holds the scale of each part that `members`, or `joining`, leave.

    Raises
    ------
    FloatingPointError
        Unless the mass matrix is positive definite at the `sampled` states.
    """
    terms, coefficients, first = sampled.terms, parameters.coefficients, len(parameters.constants)
    columns = slice(first, first + len(members))
    if (root := inverse_root(sampled.mass(coefficients))) is None:
        raise FloatingPointError
    inverse, mass = (root.transpose(0, 2, 1) @ root).reshape(sampled.size, -1), terms.mass
    traces = mass.scale * np.einsum("se,es->e", inverse[:, mass.row], sampled.features[mass.node])
    effects = column_lengths(factor[:, columns]) * np.abs(coefficients[members])
    joining = np.isin(np.arange(terms.family.size), members) if joining is None else joining
    parts = [(part, 1.0) for part in independent_parts(terms.family, joining)]
    # Parts that only a further term would join are held just enough to keep their columns independent.
    if len(loose := independent_parts(terms.family, parameters.support)) > len(parts):
        parts += [(part, _LOOSELY) for part in loose]
    rows = np.zeros((len(parts), factor.shape[1]))
    for row, ((coordinates, _), share) in zip(rows, parts, strict=True):
        trace = np.bincount(mass.coefficient, traces * coordinates[mass.row // terms.count], len(joining))[members]
        # A row as large as the masses' own effects neither gives way nor spoils the conditioning.
        weight = max(np.median(effects[trace * coefficients[members] != 0]), _LEAST_WEIGHT)
        row[columns] = share * weight * trace / (sampled.size * coordinates.sum())
    return merge_factors([factor, rows])


def as_written(family: ModelFamily, fit: Fit) -> Fit:
    """A `fit` and its alternatives without the anchor, with each part and its errors on its final scale."""
    coefficients, ((members, root),) = fit.coefficients.copy(), fit.covariance
    if not _has_scale(family, fit):
        raise ValueError(
            "The fixed terms set the scale of L, but the data "
            + ("gives them the opposite sign" if coefficients[-1] else "shows no trace of them")
            + ". Check their signs and ratios, or fix a mass as well, as in "
            f'fixed={{"{family.names[family.dimension // 2]}**2": 0.5}}.'
        )
    size, root = family.size, root.copy()
    values = np.append(coefficients, fit.constants)[members]
    for part in independent_parts(family, coefficients != 0):
        unit = np.pad(unit_of(family, part), (0, len(fit.constants)))[members]
        own = np.isin(members, np.flatnonzero(part.members))
        root -= np.outer(values * own / (unit @ values), unit @ root)
        root[own] /= abs(unit @ values)
        coefficients[part.members] /= abs(unit @ values)
        if np.count_nonzero(unit) == 1:
            root[unit != 0] = 0.0
    # The errors may have been widened beyond the covariance.
    given, errors = np.append(fit.standard_errors, fit.constant_errors), np.zeros(size + len(fit.constants))
    errors[members] = column_lengths(root.T) * given[members] / column_norms(fit.covariance[0].root.T)
    free = size - (family.structure.anchor is not None)
    kept = (members < free) | (members >= size)
    return replace(
        fit,
        coefficients=coefficients[:free],
        standard_errors=errors[:free],
        covariance=(CovarianceBlock((members - (size - free) * (members >= size))[kept], root[kept]),),
        alternatives=lambda: [as_written(family, other) for other in fit.alternatives() if _has_scale(family, other)],
    )


def _has_scale(family: ModelFamily, fit: Fit) -> bool:
    return family.structure.anchor is None or fit.coefficients[-1] > 0
