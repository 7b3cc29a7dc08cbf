"""Fit one set of terms while its noise and its forcing are measured, until all three agree."""

from dataclasses import replace

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Parameters
from geomsindy.fitting.shooting.estimate import NOISE_SETTLED, Estimate, with_integrator
from geomsindy.fitting.shooting.noise_model import Noise
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.resolution import LOST, within_reach

_NOISE_ROUNDS = 12
# A change of the noise under this share needs no new weights.
_SAME_WEIGHTS = 0.04
# Weights that stand for a model's error and not for noise need be only this many times less exact.
_ROUGHLY = 3.0


def start_estimate(
    shooting: Shooting,
    noise: Noise,
    integrator: int | None,
    parameters: Parameters,
    states: Floats,
    reach: float = LOST,
) -> Estimate | None:
    """Fit one set of terms, from the given values, until the noise settles. None if they blow up.

    Segments that start more than `reach` spreads off are cut shorter, and at worst left out.
    """
    shooting, integrator = with_integrator(noise.weigh(shooting), noise, integrator, parameters, states)
    if not shooting.pinned:
        shooting = within_reach(shooting, parameters, states, reach)
    point = shooting.linearise(parameters, states) if len(shooting.segments.first) else None
    return None if point is None else settle(Estimate(shooting, point, noise, integrator))


def settle(estimate: Estimate) -> Estimate:
    """Alternate between fitting and measuring the noise and the forcing."""
    last_moved, stalled = np.inf, 0
    for _ in range(_NOISE_ROUNDS):
        estimate = estimate.minimised()
        before, noise = estimate.noise, estimate.measure_noise()
        changes, moved = np.log(noise.effective / before.effective), (noise.outliers != before.outliers).sum()
        rough = noise.correlated_misfit(estimate.used.sum(axis=0)).any()
        by_noise = np.sqrt(np.mean(changes**2)) if rough else np.abs(changes).max()
        by_noise += np.abs(np.log(noise.profile / before.profile)).mean() / 2
        leeway = _ROUGHLY if rough else 1.0
        by_noise /= leeway
        change = max(by_noise, _forcing_change(estimate) / leeway)
        if by_noise >= _SAME_WEIGHTS or moved:
            reweighted = estimate.reweighted(noise)
        elif change >= _SAME_WEIGHTS:
            reweighted = replace(estimate.with_likeliest_forcing(), noise=noise)
        else:
            return replace(estimate, noise=noise)
        if reweighted is None:
            break
        estimate = reweighted
        # A model that does not converge, and whose residual has stopped falling, will get no better.
        stalled += not estimate.converged and changes.min() > -NOISE_SETTLED
        if stalled > 1:
            break
        # Borderline outliers may come and go without end.
        if change < NOISE_SETTLED and not 0.02 * noise.outliers.sum() < moved <= last_moved / 2:
            break
        last_moved = moved or np.inf
    return estimate


def _forcing_change(estimate: Estimate) -> float:
    """How far the likeliest forcing is from the assumed one, like a logarithmic change of the noise."""
    if (forcing := estimate.forcing) is None or estimate.shooting.forcing is None:
        return 0.0
    # A forcing with few degrees of freedom is known only roughly, and matters as little.
    ratios = forcing.variance * estimate.shooting.scale**2 / estimate.shooting.forcing
    known = np.sqrt(np.clip(forcing.freedom, 1, None)) * _SAME_WEIGHTS
    return float((np.abs(np.log(ratios)) * np.minimum(known, 0.5)).max())
