"""Rows from states and their measured rates."""

from collections.abc import Sequence

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.fitting.equation_error.reduction import Snapshots
from geomsindy.fitting.equation_error.sample import examined
from geomsindy.fitting.equation_error.system import NOISE_FLOOR
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.forms.named import NamedSearch
from geomsindy.fitting.forms.projection import Form
from geomsindy.fitting.forms.rows import Rows
from geomsindy.fitting.noise import MEDIAN_TO_DEVIATION, root_mean_square

# A search looks at this many samples.
SEARCHED = 600
# A residual of more than this many deviations counts as if it were that large.
_OUTLIER = 5.0
# Weights that change by less than this factor lead to the same terms.
_SAME_WEIGHTS = 2.0


class RateRows:
    """A row for each rate of `snapshots`, which are in memory. At first each equation is weighed by its `scale`."""

    def __init__(self, snapshots: Snapshots) -> None:
        self.arguments = [*snapshots.x, *(np.asarray(drive, dtype=float) for drive in snapshots.drives)]
        self.rates: Floats = snapshots.rates
        sizes = root_mean_square(self.rates.T)
        self.scale = np.where(sizes > 0, sizes, sizes.max() or 1.0)
        self.windows, self.readings = snapshots.size // 2, self.rates.size
        self.weigh(self.scale)

    def weigh(self, levels: Floats) -> None:
        """Take the noise of the equations to have these `levels`."""
        self._weights = np.ones(self.rates.shape) / np.maximum(levels, NOISE_FLOOR * self.scale)[:, None]

    def better_rows(self, equations: Sequence[int], form: Form) -> Rows | None:
        """Weigh the rows of some `equations` by the residual of their `form`. None if that hardly changes them."""
        before = self._weights[equations]
        sizes = np.abs(form.residual).reshape(before.shape) / before
        typical = MEDIAN_TO_DEVIATION * np.median(sizes, axis=1, keepdims=True)
        levels = np.maximum(typical, NOISE_FLOOR * self.scale[equations, None])
        self._weights[equations] = 1 / levels / np.maximum(sizes / levels / _OUTLIER, 1.0) ** 2
        changed = np.ptp(np.log(self._weights[equations] / before)) > np.log(_SAME_WEIGHTS)
        return self.rows(equations) if changed else None

    def rows(self, equations: Sequence[int]) -> Rows:
        """The rows of some `equations`. Their noise is not known, so any residual above rounding may be noise."""
        weights = self._weights[equations]
        floor = float(np.min(NOISE_FLOOR * self.scale[equations] * weights.max(axis=1)) ** 2)
        return Rows(self.arguments, None, list(weights), (self.rates[equations] * weights).ravel(), weights.size, floor)


def with_constants(snapshots: Snapshots, constants: Constants, values: Floats) -> Snapshots:
    """`snapshots` with each of the `constants` as a further drive, given the `values` of those that are sought."""
    columns = (np.broadcast_to(value, snapshots.size) for value in constants.by_run(values)[0])
    return snapshots._replace(drives=[*snapshots.drives, *columns])


def first_rate_values(
    family: ModelFamily, snapshots: Snapshots, constants: Constants, given: Parameters | None = None
) -> tuple[NamedSearch, Parameters]:
    """The search for the `constants` on a sample of the `snapshots`, and its best model unless one is `given`."""
    sample = RateRows(examined(with_constants(snapshots, constants, constants.guess), SEARCHED))
    with np.errstate(all="ignore"):
        search = NamedSearch(family, constants, sample.arguments, sample.scale, sample.windows, np.nan)
        if given is not None:
            return search, given
        forms = search.search(sample.rows)
        # The first models may show that the equations' noise differs, or that there are outliers.
        pairs = zip(search.blocks, forms, strict=True)
        changed = [sample.better_rows(block.equations, form) for block, form in pairs if form]
        return search, search.parameters(search.search(sample.rows) if any(changed) else forms)
