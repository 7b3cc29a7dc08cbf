"""The first model of a family with a mass matrix, from the accelerations of the smoothed states."""

from collections.abc import Iterable, Iterator

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.equation_error.system import NOISE_FLOOR
from geomsindy.fitting.implicit.balance import Balance, Windows
from geomsindy.fitting.implicit.review import require_velocities
from geomsindy.fitting.implicit.search import Search
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.windows import OVERLAP_INFLATION, QUADRATURE_ERROR, hann_windows
from geomsindy.fitting.shooting.workload import is_large

# Every trial model is evaluated at each of the windows' samples, which hold at most so many accelerations.
_MOST_VALUES = 15_000


def mass_starts(shooting: Shooting, states: Floats, widths: Iterable[int]) -> Iterator[Parameters]:
    """Sparse models from the (N, d) `states`, with windows of each of the `widths` in steps, until two agree."""
    duration = float(np.median(shooting.record.stretches.length)) * shooting.record.typical_step
    seen: set[bytes] = set()
    for width in widths:
        search = weak_search(shooting, states, width)
        model = (best := search.best(duration)).parameters
        if model.support.tobytes() in seen:
            return
        if not seen and (simpler := search.simpler(best)):
            yield simpler.parameters
        seen.add(model.support.tobytes())
        yield model


def weak_search(shooting: Shooting, states: Floats, width: int) -> Search:
    """The search on windows of `width` steps. It checks that measured velocities are what they should be."""
    from scipy.interpolate import CubicSpline

    family, record, constants = shooting.flow.family, shooting.record, shooting.constants
    count, (first, length), rates = family.dimension // 2, record.stretches, np.zeros_like(states)
    for part in map(slice, first, first + length):
        rates[part] = CubicSpline(record.times[part], states[part])(record.times[part], 1)
    rows, shares, _ = hann_windows(record, width, max(2 * family.size // count, 1), _MOST_VALUES // count)
    if not (family.structure.variables.velocities or family.structure.variables.hidden):
        means = (np.einsum("ws,wsd->wd", shares, each[rows]) for each in (states[:, count:], rates[:, :count]))
        require_velocities(family, *means)

    def arguments(values: Floats) -> Floats:
        return shooting.flow.arguments(record, states, constants.by_run(values))[:, rows.ravel()]

    balance = Balance(family, Windows(arguments, rates[rows.ravel(), count:], shares), constants)
    return Search(balance, NOISE_FLOOR if is_large(family, record) else QUADRATURE_ERROR, OVERLAP_INFLATION)
