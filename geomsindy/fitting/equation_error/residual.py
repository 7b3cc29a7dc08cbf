"""Examine a sample of a derivative fit's residual for errors that are not noise in the derivatives."""

from collections.abc import Callable
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.fitting.doubts import TOLERANCE, Doubts, listed
from geomsindy.fitting.equation_error.lack_of_fit import smooth_shares
from geomsindy.fitting.equation_error.layout import layout_of
from geomsindy.fitting.equation_error.reduction import Snapshots
from geomsindy.fitting.equation_error.sample import EXAMINED, Sample, examined
from geomsindy.fitting.equation_error.state_noise import StateNoise, difference_error, noise_in_order, noise_in_scatter
from geomsindy.fitting.equation_error.system import ReducedProblem
from geomsindy.fitting.equation_error.uneven import variance_factors
from geomsindy.fitting.noise import systematic_share

# Comparing neighbours finds an error of half the residual. Smooth functions find one of 8 / √n of it.
_NEIGHBOUR_REACH, _SMOOTH_REACH = 0.5, 8.0
_THOROUGH_VALUES, _MOST_SMOOTH = 5_000_000, 20_000
# Central differences of noisy states leave a residual of this share of the rate, and the noise then hides terms.
_NOISY_DIFFERENCES = 0.3
# Noise in a time series biases the rates by this share before the fit is off by the tolerance.
_NOISY_STATES = 0.016
_USE_SERIES = "use TrajectoryData.from_series(x, t), which needs no derivatives and allows for noise in x"


class Findings(NamedTuple):
    """What the tests of a `ResidualCheck` gave, by equation. `unevenness` is the largest variance factor."""

    systematic: Floats
    smooth: Floats | float = 0.0
    state_noise: StateNoise | None = None
    unevenness: float = 1.0


class ResidualCheck:
    """Tests of the residual of `system`, which was reduced from the `snapshots` after `clean`."""

    def __init__(
        self, system: ReducedProblem, snapshots: Snapshots, clean: Callable[[Snapshots], Snapshots] = lambda part: part
    ) -> None:
        self.system, self._snapshots, self._clean = system, snapshots, clean
        self._samples: dict[int, Sample] = {}
        width = sum(block.width for block in layout_of(system.family).blocks)
        self._most = min(max(_THOROUGH_VALUES // width, EXAMINED), snapshots.size)

    def sample(self, most: int = EXAMINED) -> Sample:
        """At `most` so many evenly spaced samples, or as many as memory allows."""
        most = min(most, self._most)
        if most not in self._samples:
            self._samples[most] = Sample(self.system.family, self.cleaned(most))
        return self._samples[most]

    def cleaned(self, most: int) -> Snapshots:
        """At `most` so many evenly spaced snapshots, without their outliers."""
        return self._clean(examined(self._snapshots, most))

    def systematic(self, coefficients: Floats, suspect: Mask) -> Floats:
        """The share of each suspect equation's residual variance that is a function of the state, if it is large."""
        if not suspect.any():
            return np.zeros(len(suspect))
        return systematic_share(self.sample().arguments.T, self.sample().residuals(coefficients).T) * suspect

    def state_noise(self, coefficients: Floats, residuals: Floats, systematic: Floats) -> StateNoise:
        """What noise in the states does to each equation."""
        found, inexact = noise_in_order(self.sample(), self._head, coefficients), residuals > self.system.floor
        if found is None:
            # Misfit is also largest where the model is steep.
            suspect = (residuals > _NOISY_STATES * self.system.rate_scale) & (systematic == 0)
            found = noise_in_scatter(self.sample(), coefficients, suspect)
        return StateNoise(found.systematic * inexact, found.bias * inexact)

    def variance_factors(self, coefficients: Floats, noise: Floats, thorough: bool) -> Floats:
        """See `variance_factors`. A weak term may rest on a few extreme samples, so it needs a `thorough` look."""
        sample = self.sample(self._snapshots.size if thorough else EXAMINED)
        return variance_factors(self.system, sample, coefficients, noise)

    def smooth_shares(self, coefficients: Floats, residuals: Floats) -> Floats:
        """The share of each residual's variance that is a function of the state, where noise could hide it."""
        relative = residuals / self.system.rate_scale
        hidden = _NEIGHBOUR_REACH * relative > TOLERANCE
        if not hidden.any():
            return np.zeros(len(relative))
        needed = np.clip((_SMOOTH_REACH * relative.max() / TOLERANCE) ** 2, EXAMINED, _MOST_SMOOTH)
        return smooth_shares(self.sample(int(needed)), coefficients, hidden)

    def report(self, coefficients: Floats, residuals: Floats, findings: Findings, doubts: Doubts) -> float:
        """Add the doubts that a fit's `residuals` give, and return the largest share of a rate that it misses."""
        system, named = self.system, self._named
        relative = residuals / system.rate_scale
        truncation = difference_error(system.family, self._snapshots, self._head, coefficients)
        differenced, truncation = ~np.isnan(truncation), np.fmax(truncation, 0.0)
        systematic = findings.systematic
        moves, bias = (part / system.rate_scale for part in findings.state_noise or (0.0, 0.0))
        shares = np.maximum(
            np.maximum(systematic, findings.smooth), system.improvable_shares(residuals, findings.unevenness)
        )
        # Noise in the states also leaves a residual that depends on them.
        missed = np.sqrt(np.maximum(shares * relative**2 - moves**2, 0.0))
        # An error is worth a warning at any size if it is most of the residual, but differences always have one.
        dominant = (systematic > 0) & ~differenced & (2 * moves < relative)
        unexplained = dominant | (missed > np.maximum(TOLERANCE / 2, 2 * truncation))
        noisy = (bias > _NOISY_STATES) | (differenced & (relative > _NOISY_DIFFERENCES))
        if noisy.any():
            doubts.add(
                f"Noise in x spoils the rate of {named(noisy)}, which can hide terms and bias the "
                f"rest. If x is a time series, {_USE_SERIES}. Otherwise average repeated readings of x."
            )
        elif (coarse := truncation > TOLERANCE).any():
            doubts.add(
                f"The rate of {named(coarse)} is a finite difference of x, and the sampling is so "
                f"coarse that it is off by {truncation.max():.1%}, as the model will be. Instead, {_USE_SERIES}."
            )
        elif unexplained.any():
            also = f"remove any outliers. If x is noisy or xdot was estimated from it, {_USE_SERIES}"
            doubts.add_unexplained(unexplained, missed, "is a function of the state, and not noise", also)
        return float(np.maximum(missed, truncation).max())

    def _named(self, rows: Mask) -> str:
        return listed(list(compress(self.system.family.names, rows)))

    @cached_property
    def _head(self) -> Snapshots:
        return self._snapshots.take(slice(EXAMINED // 4))
