"""Constants that the data does not determine, or that end on a bound."""

import numpy as np

from geomsindy.arrays import Floats, Indices, Mask
from geomsindy.fitting.constants import Constants
from geomsindy.fitting.doubts import Doubts, listed
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.objective import Point

# A number is undetermined if its standard error is above this share of both its value and its guess.
_UNDETERMINED = 0.5
# One with no guess may well be zero. It must also be this many times less certain than if the others were known.
_ENTANGLED = 10.0
# Exact data fixes even a symmetry through its rounding, so it is judged as if it had this share of noise.
_LEAST_NOISE = 1e-4
_CORRELATED = 0.9
# A constant within this many standard errors of a bound has been stopped by it.
_AT_BOUND = 0.1


@np.errstate(over="ignore", invalid="ignore")
def check_constants(family: ModelFamily, constants: Constants, point: Point, noise: float, doubts: Doubts) -> None:
    """Name the doubtful constants at the minimum `point`, whose weights assume the share `noise` of the data's size.

    With hidden states, coefficients are examined too, since the scale of such a state may be free.
    """
    count, hidden = constants.size, family.structure.variables.hidden
    if not (count or hidden):
        return
    joint = point.joint
    widening = max(_LEAST_NOISE / noise, 1.0)
    root = joint.covariance_root(np.ones(joint.size, dtype=bool)) * widening
    errors = np.linalg.norm(root, axis=1)
    values = np.append(point.parameters.constants, point.coefficients[point.members])
    labels = [*map(constants.label, range(count)), *map(family.label, point.members.tolist())]
    guesses = np.append(np.nan_to_num(constants.guess), values[count:] * bool(hidden))

    idle = idle_constants(family, constants, point.coefficients)
    room = np.minimum(values[:count] - constants.low, constants.high - values[:count])
    stopped = np.flatnonzero((room < _AT_BOUND * np.minimum(errors[:count], 1 / joint.scale[:count])) & ~idle)
    if len(stopped):
        bounds = np.where(values[:count] - constants.low == room, constants.low, constants.high)
        doubts.add(
            f"The fit ends on a bound: {listed([f'{labels[i]} = {bounds[i]:g}' for i in stopped])}. The data asks for "
            "a value beyond it, and the standard error does not allow for the bound. Check the bound, and the model."
        )
    loose = errors > _UNDETERMINED * np.maximum(np.abs(values), np.abs(guesses))
    entangled = errors * joint.scale > _ENTANGLED * widening
    if (slopes := getattr(point, "start_slopes", np.zeros(0))).size:
        # The starts are projected out of the problem. A constant may trade with one, as a gain does.
        entangled |= errors * np.abs(slopes).max(axis=(0, 1)) > 1
    loose &= (guesses != 0) | entangled & (np.arange(len(values)) < count)
    loose[stopped] = loose[np.flatnonzero(idle)] = False
    if loose.any():
        groups = _groups(root / errors[:, None], np.flatnonzero(loose), labels)
        remedy = "give the start of a hidden state in starts=, " * bool(hidden)
        doubts.add_undetermined(
            groups,
            f"The data cannot tell apart, or does not determine, {listed([f'{{{listed(own)}}}' for own in groups])}: "
            f"they are not identifiable, and other values fit as well. "
            f"Fix one of each group, {remedy}or add runs that differ.",
        )


def idle_constants(family: ModelFamily, constants: Constants, coefficients: Floats) -> Mask:
    """Which of the sought numbers stand only in terms that the model has left out."""
    if not (family.size and constants.size):
        return np.zeros(constants.size, dtype=bool)
    kept = family.with_fixed(coefficients) != 0
    nodes = [
        node for part in (family.entries, family.mass) if part for node in part.node[kept[part.coefficient]].tolist()
    ]
    first = len(family.graph.symbols) - len(constants.names)
    return ~np.isin(first + constants.owner, list(family.graph.inputs_of([*nodes, *family.outputs.tolist()])))


def _groups(directions: Floats, loose: Indices, labels: list[str]) -> list[tuple[str, ...]]:
    """Each of the `loose` numbers with those whose errors go with its own."""
    together = np.abs(directions[loose] @ directions.T) > _CORRELATED
    return list(dict.fromkeys(tuple(labels[i] for i in np.flatnonzero(row)) for row in together))
