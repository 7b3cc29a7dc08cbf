"""Take off the bias that a map has when it is both randomly forced and read with noise.

Its states are then random too, and fitting them is not enough: the likelihood also holds the determinant of the jumps'
covariance, which depends on the coefficients.
"""

from dataclasses import replace

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.maps.estimate import RATIOS, Estimate
from geomsindy.fitting.shooting.linearisation import Linearisation

# The step of a difference quotient, in standard errors.
_STEP = 0.1


def likeliest(estimate: Estimate) -> Estimate:
    """The coefficients and the forcing with the greatest marginal likelihood, from the least misfit `estimate`."""
    best, least = _corrected(estimate)
    for direction in (1, -1):
        while 0 <= (rung := best.rung + direction) < len(RATIOS) and (other := best.reweighted(best.levels, rung)):
            other, deviance = _corrected(other)
            if not deviance < least:
                break
            best, least = other, deviance
        if best.rung != estimate.rung:
            break
    return replace(best, converged=estimate.converged)


def _corrected(estimate: Estimate) -> tuple[Estimate, float]:
    """One Newton step from the least misfit, and the deviance that it leads to."""
    shooting, point = estimate.shooting, estimate.point
    root = point.joint.covariance_root(np.ones(point.joint.size, dtype=bool)) * np.sqrt(point.misfit / estimate.steps)

    def moved(change: Floats) -> Linearisation | None:
        coefficients, _, constants = point.parameters
        coefficients, count = coefficients.copy(), len(constants)
        coefficients[point.members] += change[count:]
        values = np.clip(constants + change[:count], shooting.constants.low, shooting.constants.high)
        return shooting.moved(
            point, point.parameters._replace(coefficients=coefficients, constants=values), change, 1.0
        )

    def determinant(at: Linearisation | None) -> float:
        return replace(estimate, point=at).jumps.log_determinant if at else np.nan

    here = determinant(moved(np.zeros(len(root))))
    slopes = np.array([determinant(moved(_STEP * direction)) - here for direction in root.T]) / _STEP
    there = moved(-root @ slopes / 2) if np.isfinite(slopes).all() else None
    there = there or point
    return replace(estimate, point=there), estimate.steps * np.log(there.misfit) + determinant(there)
