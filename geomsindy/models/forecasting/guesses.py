"""First guesses of the state at the beginning of a lead."""

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.models.forecasting.comparison import Comparison
from geomsindy.models.forecasting.leads import Leads

# A fit begins on so few samples that it cannot slip by a period.
FIRST_SAMPLES = 6
_HIDDEN_GUESSES = 8
_TRIAL_SIZES = 10 ** np.arange(-40, 40, 0.25)


def samples_needed(comparison: Comparison) -> int:
    """The fewest complete samples that can determine a start."""
    return -(-len(comparison.model.names) // len(comparison.columns))


class Guesses:
    """Where fits begin: at the first readings, and for hidden states at places that a free run of the model visits."""

    def __init__(self, comparison: Comparison, first: int, last: int) -> None:
        self.needed, columns, dimension = samples_needed(comparison), comparison.columns, len(comparison.model.names)
        self._direct = np.flatnonzero(columns >= 0)
        self._states = columns[self._direct]
        self._velocities = comparison.data.second_order and (columns == np.arange(len(columns))).all()
        self.count = 1 if len(set(self._states)) * (1 + self._velocities) >= dimension else _HIDDEN_GUESSES
        self._path, self._sizes = np.zeros((1, dimension)), np.ones(dimension)
        if self.count > 1:
            self._run_freely(comparison, Leads(comparison, np.array([first]), np.array([last + 1 - first])))

    def of(self, leads: Leads, number: int) -> tuple[Floats, Floats]:
        """The guess with this `number` for each window, and the size of its components."""
        count, rows = len(leads.first), len(self._path)
        # Early and late states in turn, since a transient passes quickly.
        row = int((rows - 1) * (number / self.count) ** (1 + 2 * (number % 2)))
        states = self._path[np.minimum(leads.first, rows - 1) if number == 0 else np.full(count, row)]
        sizes = np.tile(self._sizes, (count, 1))
        # A first reading that is far from all the others is an outlier.
        reach = 5 * leads.spread[:, None]
        values = np.clip(leads.values, leads.centre[:, None] - reach, leads.centre[:, None] + reach)
        seen = np.argsort(np.isnan(values), axis=1, kind="stable")[:, :2]
        readings = np.take_along_axis(values, seen, axis=1)
        known = np.where(np.isnan(readings[:, 0, self._direct]), states[:, self._states], readings[:, 0, self._direct])
        states[:, self._states], sizes[:, self._states] = known, leads.spread[:, self._direct]
        if self._velocities and self.count == 1:
            clock, columns = leads.comparison.clock, slice(len(self._states), None)
            times = clock[np.minimum(leads.first[:, None, None] + seen, len(clock) - 1)]
            slopes = np.nan_to_num(np.diff(readings, axis=1) / np.diff(times, axis=1))[:, 0]
            duration = clock[leads.first + np.minimum(leads.length, FIRST_SAMPLES) - 1] - clock[leads.first]
            states[:, columns], sizes[:, columns] = slopes, leads.spread / np.where(duration, duration, 1.0)[:, None]
        return states, sizes

    def _run_freely(self, comparison: Comparison, opening: Leads) -> None:
        model, bounds, hidden = comparison.model, comparison.bounds, np.ones(len(self._sizes), dtype=bool)
        state, sizes = (each[0] for each in self.of(opening, 0))
        hidden[self._states] = False
        sizes = _hidden_sizes(opening, state, np.where(hidden, np.nan, sizes))
        if model.starts:
            fitted = np.nan_to_num(np.column_stack([model.starts[name] for name in model.names]))
            seeds = fitted[comparison.runs[bounds[:-1]] % len(fitted)]
        else:
            seeds = np.tile(np.where(hidden, sizes, state), (len(bounds) - 1, 1))
        path = comparison.follow(bounds[:-1], np.diff(bounds), seeds)
        self._path = np.where(np.isfinite(path).all(axis=1, keepdims=True), path, np.repeat(seeds, np.diff(bounds), 0))
        visited = np.maximum(np.quantile(abs(self._path), 0.75, axis=0), abs(seeds).max(axis=0))
        self._sizes = np.where(visited > 0, visited, sizes)


def _hidden_sizes(opening: Leads, state: Floats, sizes: Floats) -> Floats:
    """`sizes`, with one for each NaN, whatever its unit.

    That is the least value at which a state changes a reading by its spread, or moves a state of known size by that
    size within the lead. One that nothing sees gets the size to which it grows there.
    """
    comparison, first, state = opening.comparison, opening.first[0], state.copy()
    duration = comparison.clock[first + max(opening.length[0] - 1, 1)] - comparison.clock[first]
    for _ in range(len(sizes)):
        for hidden in np.flatnonzero(np.isnan(sizes)):
            trials = np.tile(state, (1 + len(_TRIAL_SIZES), 1))
            trials[1:, hidden] = _TRIAL_SIZES
            readings = comparison.read(trials, np.full(len(trials), comparison.clock[first])) / opening.spread
            effects = np.hstack([readings, comparison.rates(trials, first) * duration / sizes])
            if (seen := (abs(effects[1:] - effects[0]) >= 1).any(axis=1)).any():
                state[hidden] = sizes[hidden] = _TRIAL_SIZES[seen.argmax()]
    grown = np.nan_to_num(abs(comparison.rates(state[None], first)[0])) * duration
    return np.where(np.isnan(sizes), np.where(grown > 0, grown, opening.spread.max()), sizes)
