"""What can be wrong with the data for a Lagrangian, and reasons to doubt one."""

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.fitting.doubts import Doubts, listed
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.implicit.balance import Balance, Windows
from geomsindy.fitting.implicit.proposals import MassHold
from geomsindy.fitting.implicit.scale import independent_parts, with_scale_held
from geomsindy.fitting.implicit.terms import Sampled, inverse_root
from geomsindy.fitting.noise import root_mean_square
from geomsindy.regression.problem import Regression
from geomsindy.regression.selection import column_costs

# Coarse samples and noise leave a velocity nearer than this share to its coordinate's rate.
_ANOTHER_QUANTITY = 0.6


def require_velocities(family: ModelFamily, velocities: Floats, rates: Floats) -> None:
    """Raise unless the (W, n) second half of the state is about the `rates` of the first."""
    sizes = np.maximum(root_mean_square(velocities), root_mean_square(rates))
    for row in np.flatnonzero(root_mean_square(velocities - rates) > _ANOTHER_QUANTITY * sizes)[:1]:
        raise ValueError(
            f"LagrangianSINDy reads {list(family.names)} as coordinates and then their velocities, but "
            f"{family.names[rates.shape[1] + row]} is not the rate of {family.names[row]}. If the data holds only "
            "positions, pass second_order=True to TrajectoryData. Otherwise check the order, the units and the "
            "sampling of the velocities, or use HamiltonianSINDy for momenta."
        )


def check_equivalents(
    family: ModelFamily, parameters: Parameters, arguments: Floats, doubts: Doubts
) -> Regression | None:
    """Look for other Lagrangians that move the states in the (symbols, S) `arguments` as this one does.

    One that does so at any state has the same equations, and is no cause for doubt. Returns the effects of
    the candidates at those states.
    """
    parts = independent_parts(family, parameters.support)
    if len(parts) > 1:
        groups = [f"{{{listed([family.names[i] for i in np.flatnonzero(part.coordinates)])}}}" for part in parts]
        doubts.add(
            f"Nothing joins the coordinates {listed(groups)}, so the data cannot tell the ratio of their masses, and "
            "each part of L has a scale of its own. The equations of motion hold anyway. To set the ratio, give a "
            "mass of each part in fixed=."
        )
    few = Sampled.few(family, arguments)
    if (root := inverse_root(few.mass(parameters.coefficients))) is not None:
        doubts.admits = MassHold(few, root).admits
    shuffled = np.random.default_rng(0).permuted(arguments, axis=1)
    on_data, anywhere = (_effects(family, parameters, each) for each in (arguments, shuffled))
    if on_data is not None:
        costs, doubts.anywhere = column_costs(arguments.shape[1], family.operations), anywhere
        doubts.check_dependence(np.arange(family.size), on_data, costs, parameters.coefficients)
    return on_data


def _effects(family: ModelFamily, parameters: Parameters, arguments: Floats) -> Regression | None:
    """How each candidate would change the model's accelerations, with the scale of each part held."""
    with np.errstate(all="ignore"):
        sampled = Sampled(family, arguments)
        masses, forces = sampled.mass(parameters.coefficients), sampled.force(parameters.coefficients)
        if inverse_root(masses) is None:
            return None
        accelerations: Floats = np.linalg.solve(masses, forces[..., None])[..., 0].astype(float)
    windows, held = Windows(lambda _: arguments, accelerations, np.ones((sampled.size, 1))), Constants((), {}, {})
    model, everything = parameters._replace(constants=held.guess), np.arange(family.size)
    if (point := Balance(family, windows, held).linearise(model, everything)) is None:
        return None
    factor = with_scale_held(point.factor, sampled, model, everything, model.support)
    return Regression.of(factor[:, :-1], factor[:, -1])
