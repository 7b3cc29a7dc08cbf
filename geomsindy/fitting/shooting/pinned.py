"""The reference's fit with a given integrator: each step starts from a measured state, and no start is fitted."""

from dataclasses import replace

import numpy as np

from geomsindy.fitting.settings import Settings
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.smoothing import FirstGuess
from geomsindy.fitting.shooting.stepping import Stepping

# The reference's loss has one minimiser, which is found to rounding.
PINNED_TOLERANCE = 1e-12


def on_pinned_pairs(shooting: Shooting, guess: FirstGuess, settings: Settings) -> tuple[Shooting, FirstGuess]:
    """The problem on each two consecutive samples, joined by the integrator of `settings`."""
    assert settings.tableau is not None
    if shooting.flow.family.structure.variables.outputs:
        raise ValueError(
            "With an integrator, each step starts from a measured state, but second_order data has no velocities, "
            "and outputs or hidden states are not measured either. Leave out integrator and picard_iterations."
        )
    if not len((pairs := shooting.record.pairs()).times):
        raise ValueError(
            "With an integrator, each step joins two complete samples, but no two consecutive ones are free of "
            "NaN. Leave out integrator and picard_iterations."
        )
    sweeps = None if settings.picard_iterations is None else settings.picard_iterations + 1
    stepping = Stepping(settings.tableau, sweeps)
    pinned = replace(
        shooting, record=pairs, segments=pairs.stretches, weights=pairs.values, stepping=stepping, pinned=True
    )
    return pinned, guess._replace(states=pairs.values)


def unweighted(estimate: Estimate) -> Estimate:
    """`estimate` under the reference's loss, in which all variables weigh the same."""
    level = np.full_like(estimate.noise.level, estimate.noise.effective.max())
    shooting = estimate.shooting.reweighted(estimate.shooting.record.observed / level)
    point = shooting.linearise(estimate.point.parameters, estimate.point.states)
    return replace(estimate, shooting=shooting, point=point or estimate.point)
