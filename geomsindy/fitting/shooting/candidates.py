"""The linear problem for terms that a fitted model might hold, from which a search proposes other sets of them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.shooting.linearisation import Linearisation
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.weak_form import shortlist
from geomsindy.regression.problem import Regression

# Derivatives change little in a fifth of the time scale, so samples closer than that are pooled for the selection.
_ROWS_PER_TIME_SCALE = 5
# The cost of linearising grows with the cube of the candidates, so of more than this many a shortlist is taken.
MOST_LINEARISED = 800


class Candidates:
    """The problem for the coefficients of the free candidates `columns`, linearised about the model at `point`."""

    def __init__(self, point: Linearisation, full: Linearisation) -> None:
        self._point, self._full = point, full
        # Bounds may tie a term on the shortlist to any other.
        self.columns: Indices = np.arange(len(point.coefficients)) if point.bounds else full.members

    @classmethod
    def about(cls, shooting: Shooting, point: Linearisation, used: Mask) -> "Candidates | None":
        """Given which readings are `used`. None if the problem overflows."""
        family = shooting.flow.family
        samples, members = min(shooting.samples_per_time_scale, shooting.segments.length.mean()), np.arange(family.size)
        if family.size > MOST_LINEARISED + len(point.members) and not family.mass:
            # The readings carry what the model misses, and its own states stand in where there are none.
            states = shooting.with_readings(point.states, used)
            members = shortlist(shooting, states, round(samples) or 1, point.parameters)
        full = shooting.linearise(point.parameters, point.states, members, max(int(samples / _ROWS_PER_TIME_SCALE), 1))
        return cls(point, full) if full else None

    @cached_property
    def regression(self) -> Regression:
        """With a column for each of `columns`."""
        change = self._full.regression
        if self._point.bounds:
            matrix = np.zeros((len(change.target), len(self.columns)))
            matrix[:, self._full.members] = change.matrix * change.scale
            change = Regression.of(matrix, change.target, self._point.bounds)
        return change.shifted(self._point.coefficients[self.columns])

    def with_forcing(self, variance: Floats) -> "Candidates":
        """The same candidates under another forcing of the links."""
        full = self._full
        assert full.links is not None
        return Candidates(self._point, replace(full, factor=full.links.whiten(variance).merged(full.unlinked_factor)))

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """The `values` of the `columns` among all free candidates, with zero or False for the others."""
        everything = np.zeros(len(self._point.coefficients), dtype=values.dtype)
        everything[self.columns] = values
        return everything

    def solve(self, support: Mask) -> Floats:
        """The best coefficients on `support`. Both are of all free candidates."""
        return self.spread(self.regression.solve(support[self.columns]))
