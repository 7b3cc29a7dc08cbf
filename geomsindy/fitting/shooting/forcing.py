"""A model's error, as the random forcing of each state that makes the jumps between its segments most likely.

The coefficients and constants are integrated out, so that their own uncertainty is not blamed on the model.
States are in units of their scale.
"""

from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from geomsindy.arrays import Floats
from geomsindy.fitting.objective import STEP_TOLERANCE
from geomsindy.fitting.shooting.links import Links
from geomsindy.regression.dense import column_norms, triangular_factor, triangular_inverse
from geomsindy.regression.solvers import RANK_TOLERANCE

# Forcings are first tried at these shares of the jumps' own noise. The least is assumed in every fit: it lets a state
# be forgotten after some fifty segments, over which the integrator's error would add up.
LEAST, _FIRST_TRIALS = 3e-4, (1e-2, 0.3)
# So many simulated sets of residuals tell how large the jumps would be if the forcing were right.
_SIMULATIONS = 16
_ROUNDS = 20
# Chance never gives a forcing this much evidence.
_SUPPORTED = 100.0
# Deviances that differ by less than this are the same.
SAME_DEVIANCE = 1.0


class Forcing:
    """A random forcing, and how well it accounts for the jumps at `links`.

    Parameters
    ----------
    factor
        That of the readings, with each segment by itself.
    variance
        (d,) what the forcing adds to each state's variance in unit time.
    least
        The least forcing on the same links, unless this is it.

    Attributes
    ----------
    residual
        What the best unknowns leave of the whitened jumps, and after them of the readings.
    flexibility
        The price of the freedom that the forcing gives the states, beyond that of the least.
    deviance
        The best misfit, plus the flexibility: −2 ln of the marginal likelihood, up to a constant.
    pulls
        (links, d) the derivative of half the misfit by each jump.
    expected
        (d,) the mean of ``duration @ pulls**2``, if the forcing is right.
    """

    def __init__(self, links: Links, factor: Floats, variance: Floats, least: "Forcing | None" = None) -> None:
        self.links, self.variance, self._least = links, variance, least
        self._whitened = jumps = links.whiten(variance)
        self._columns = (jumps.rows[:, :-1], factor[:, :-1])
        whole = jumps.merged(factor)[:, :-1]
        scale = column_norms(whole)
        root = triangular_factor(np.vstack([whole / scale, STEP_TOLERANCE * np.eye(len(scale))]))
        self._to_span = triangular_inverse(root) / scale[:, None]
        residuals = np.vstack([np.append(jumps.rows[:, -1], factor[:, -1]), _signs(len(jumps.rows) + len(factor))]).T
        residuals = self._unexplained(residuals)
        pulls = links.pulls(jumps, residuals[: len(jumps.rows)])
        self.residual, self.pulls = residuals[:, 0].copy(), pulls[:, :, 0].copy()
        self.expected: Floats = links.duration @ np.einsum("lds,lds->ld", pulls[..., 1:], pulls[..., 1:]) / _SIMULATIONS
        self.flexibility: float = jumps.log_determinant - self.least._whitened.log_determinant
        self.deviance = float(self.residual @ self.residual) + self.flexibility

    @property
    def least(self) -> "Forcing":
        """The least forcing on the same links."""
        return self._least or self

    @property
    def evidence(self) -> float:
        """How much lower the deviance is than with the least forcing."""
        return self.least.deviance - self.deviance

    @property
    def freedom(self) -> Floats:
        """The degrees of freedom that the forcing of each state takes from the readings."""
        return self.variance * self.expected

    @property
    def excess(self) -> Floats:
        """The share of each state's forcing that is beyond the least."""
        return 1 - self.least.variance / self.variance

    @property
    def error(self) -> float:
        """The degrees of freedom that the model's error takes from the readings."""
        return float(self.freedom @ self.excess)

    @property
    def rates(self) -> Floats:
        """(links, d) the likeliest rate of the forcing at each link, which noise shrinks towards zero."""
        return self.pulls * self.variance * self.excess

    @property
    def whitened_jumps(self) -> Floats:
        """(links, d) what each jump holds that the earlier ones do not foretell. White, if the forcing is."""
        return self.residual[: self.pulls.size].reshape(self.pulls.shape)

    @cached_property
    def growth(self) -> Floats:
        """The factor on each state's variance that leads towards the greatest likelihood, after MacKay."""
        found = self.links.duration @ self.pulls**2
        return np.where(self.links.forced, found / np.maximum(self.expected, np.finfo(float).tiny), 0.0)

    def explained_by(self, rates: Floats) -> tuple[float, Floats]:
        """How far the misfit falls if (links, d, k) further `rates` may act on the states, and their coefficients."""
        columns = np.zeros((len(self.residual), rates.shape[2]))
        columns[: self.pulls.size] = self.links.whitened(self._whitened, rates * self.links.duration[:, None, None])
        sizes = column_norms(columns)
        columns = self._unexplained(columns / sizes)
        coefficients = np.linalg.lstsq(columns, self.residual, rcond=np.sqrt(RANK_TOLERANCE))[0]
        return float(np.sum((columns @ coefficients) ** 2)), coefficients / sizes

    def _unexplained(self, columns: Floats) -> Floats:
        (jumps, readings), count = self._columns, len(self._columns[0])
        best = self._to_span @ (self._to_span.T @ (jumps.T @ columns[:count] + readings.T @ columns[count:]))
        return columns - np.vstack([jumps @ best, readings @ best])


@lru_cache(maxsize=2)
def _signs(rows: int) -> NDArray[np.int8]:
    """Simulated residuals, which are the same for every forcing, so that two can be compared."""
    return np.random.default_rng(0).integers(0, 2, (1 + _SIMULATIONS, rows), bool)[1:] * np.int8(2) - np.int8(1)


def likeliest_forcing(links: Links, factor: Floats, expected: Floats | None = None) -> Forcing:
    """The forcing with the greatest marginal likelihood. `factor` is that of the readings, without the links.

    The search begins at an `expected` one, if that is large and the data supports it.
    """
    least = Forcing(links, factor, LEAST * links.noise)
    if least.deviance < SAME_DEVIANCE:  # Nothing is left to explain.
        return least

    def trial(variance: Floats) -> Forcing:
        return Forcing(links, factor, np.maximum(variance * links.forced, least.variance), least)

    def hope(forcing: Forcing) -> float:
        """The evidence, if one state's variance were e times as large and the deviance kept its slope."""
        return forcing.evidence + float(((forcing.growth - 1) * forcing.freedom).max(initial=0.0))

    best = trial(expected) if expected is not None and (expected > _FIRST_TRIALS[0] * links.noise).any() else least
    if best.evidence < _SUPPORTED:
        best = max([best, *(trial(share * links.noise) for share in _FIRST_TRIALS)], key=hope)
    latest = best
    if hope(best) < SAME_DEVIANCE:
        return least
    for _ in range(_ROUNDS):
        before, latest = latest, trial(latest.variance * latest.growth)
        best = min(best, latest, key=lambda forcing: forcing.deviance)
        if abs(before.deviance - latest.deviance) < SAME_DEVIANCE / 4:
            break
    return best if best.evidence > SAME_DEVIANCE else least
