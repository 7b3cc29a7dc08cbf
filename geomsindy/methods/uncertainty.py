"""The covariance of a result's numbers, kept as standard errors and independent blocks of correlations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.constants import Constants
from geomsindy.fitting.outcome import CovarianceBlock, Fit
from geomsindy.regression.dense import column_lengths, triangular_factor
from geomsindy.structures import Structure

# Each root is lower triangular, with rows of length 1. A number that is in no block is independent of all others.
Blocks = tuple[CovarianceBlock, ...]
# A covariance of this many rows takes 3 GB.
_MOST_ROWS = 20_000


def correlations_of(structure: Structure, fit: Fit, constants: Constants | None, named: Mapping[str, Any]) -> Blocks:
    """The blocks of `fit`, with their members renumbered as the rows of `to_frame`."""
    size, fixed = len(fit.coefficients), np.full(len(structure.fixed), -1.0)
    labels = structure.arrays(np.concatenate([(1 + np.arange(size)) * (fit.coefficients != 0), fixed]))
    owners = [np.zeros(0), *(array.T[array.T != 0] for array in labels)]
    if constants and named:
        sought = constants.named(1 + size + np.arange(constants.size, dtype=float))
        owners += [np.ravel(sought.get(name, -1)) for name in named]
    owner: Indices = np.concatenate(owners).astype(np.intp) - 1
    places = np.full(size + len(fit.constants), -1)
    places[owner[owner >= 0]] = np.flatnonzero(owner >= 0)
    return renumbered(fit.covariance, places)


def renumbered(blocks: Blocks, places: Indices) -> Blocks:
    """The correlations in `blocks`, with the member i numbered ``places[i]``, or left out if that is negative."""
    found = []
    for members, root in blocks:
        lengths = column_lengths(root.T)
        kept = np.flatnonzero((places[members] >= 0) & (lengths > 0) & np.isfinite(lengths))
        if len(kept) > 1:
            factor = triangular_factor((root[kept] / lengths[kept, None]).T).T
            found.append(
                CovarianceBlock(places[members[kept]], np.pad(factor, [(0, 0), (0, len(kept) - factor.shape[1])]))
            )
    return tuple(found)


def covariance(blocks: Blocks, errors: Floats) -> Floats:
    """The dense matrix."""
    if len(errors) > _MOST_ROWS:
        raise ValueError(
            f"The model has {len(errors):,} numbers, and a covariance may have {_MOST_ROWS:,} rows. "
            "Use standard_errors, or sample(n)."
        )
    matrix = np.diag(errors**2)
    with np.errstate(invalid="ignore"):
        for members, root in blocks:
            matrix[np.ix_(members, members)] = root @ root.T * np.outer(errors[members], errors[members])
    return matrix


def draw(blocks: Blocks, errors: Floats, count: int, random: np.random.Generator) -> Floats:
    """(count, numbers) normal deviations."""
    if not np.isfinite(errors).all():
        raise ValueError(
            "The data does not bound some of this model's numbers: their standard errors are not finite. "
            "Fix them, or fit more data."
        )
    deviations = random.normal(size=(count, len(errors)))
    for members, root in blocks:
        deviations[:, members] = deviations[:, members] @ root.T
    return deviations * errors
