"""A column that was read too seldom to be smoothed is best fitted as a hidden state, which its readings then pin."""

from dataclasses import replace

import numpy as np

from geomsindy.fitting.shooting.account import Account
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.pricing import evidence
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.search import search
from geomsindy.fitting.shooting.smoothing import FirstGuess

# A column is sparse if under this share of the samples lie between readings at most so many time scales apart.
_COVERED, _TIME_SCALES = 0.35, 3


def with_sparse_columns(plain: Estimate | None, shooting: Shooting, guess: FirstGuess) -> Estimate | None:
    """`plain`, or if it fits poorly and that is better, the result of a search that takes sparse columns for hidden."""
    if not (problem := _as_hidden(shooting, guess)):
        return plain
    explained = plain and not (plain.imperfect.any() or Account(plain).shares.any())
    if plain and explained and plain.shooting.covered[shooting.covered].all() and plain.support.any():
        return plain
    other = search(*problem, lambda amount: None)
    return other if other and (not plain or evidence(other, plain) > 0) else plain


def _as_hidden(shooting: Shooting, guess: FirstGuess) -> tuple[Shooting, FirstGuess] | None:
    """The problem with each sparse column's state guessed from its first reading alone. None if there is none."""
    record, outputs = shooting.record, shooting.flow.family.outputs
    seen, sparse = record.observed.any(axis=1), np.zeros(record.measured, dtype=bool)
    for column in np.flatnonzero(record.observed.sum(axis=0) < _COVERED * seen.sum()):
        gaps = np.diff(np.flatnonzero(record.observed[:, column]))
        sparse[column] = gaps[gaps <= _TIME_SCALES * guess.samples_per_time_scale].sum() < _COVERED * len(record.times)
    if sparse.all() or not (sparse := sparse & (outputs < record.dimension)).any():
        return None
    states, scale, readings, starts = (
        part.copy() for part in (guess.states, guess.scale, guess.readings, shooting.starts.guess)
    )
    first, hidden = record.runs.searchsorted(np.arange(len(starts))), outputs[sparse]
    starts[:, hidden] = np.where(np.isnan(starts[:, hidden]), states[first][:, hidden], starts[:, hidden])
    states[:, hidden] = scale[hidden] = np.nan
    # A hidden state is first made from the readings of the others.
    readings[:, sparse] = readings[:, sparse.argmin(), None]
    shooting = replace(shooting, starts=shooting.starts._replace(guess=starts))
    return shooting, guess._replace(states=states, scale=scale, readings=readings)
