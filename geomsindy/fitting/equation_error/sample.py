"""A few of a derivative fit's snapshots, on which its residual is examined."""

from functools import cached_property

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.equation_error.layout import field_values, layout_of
from geomsindy.fitting.equation_error.reduction import Snapshots
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.noise import spread

# The residual is examined on this many samples, whatever the size of the data, unless a test needs more.
EXAMINED = 1000


def examined(snapshots: Snapshots, most: int = EXAMINED) -> Snapshots:
    """At `most` so many evenly spaced samples, in memory."""
    return snapshots.take(slice(None, None, -(-snapshots.size // most)))


class Sample:
    """Snapshots in memory, with the (d + drives, n) `arguments` and the `features` of `family` at them."""

    def __init__(self, family: ModelFamily, snapshots: Snapshots) -> None:
        self.family, self.rates = family, snapshots.rates
        self.arguments = snapshots.arguments(slice(None))
        self.features = [block.features(self.arguments) for block in layout_of(family).blocks]
        self._fields: dict[bytes, Floats] = {}

    def field(self, coefficients: Floats) -> Floats:
        """The model's (d, n) rates."""
        if (key := coefficients.tobytes()) not in self._fields:
            self._fields[key] = field_values(self.family, coefficients, self.features)
        return self._fields[key]

    def residuals(self, coefficients: Floats) -> Floats:
        """The (d, n) rates that the model leaves."""
        return self.rates - self.field(coefficients)

    def response(self, coefficients: Floats, shifts: Floats) -> Floats:
        """How the model's rates change when the states move by `shifts`; 0 where a term is then undefined."""
        moved = self.arguments.copy()
        moved[: len(shifts)] += shifts
        change = field_values(self.family, coefficients, moved) - self.field(coefficients)
        return np.where(np.isfinite(change), change, 0.0)

    @cached_property
    def scale(self) -> Floats:
        """The spread of each argument."""
        return spread(self.arguments.T)
