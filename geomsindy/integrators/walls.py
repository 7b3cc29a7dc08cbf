"""A jump in a Hamiltonian is a wall, but its force is infinite at one point and zero elsewhere, so no step feels it."""

from functools import lru_cache

import numpy as np
import sympy
from sympy import Expr

from geomsindy.arrays import Floats
from geomsindy.errors import IntegrationError
from geomsindy.integrators.field import HamiltonField, VectorField

# Enough to bring two states within round-off of each other.
_HALVINGS = 60
# A change of this share of the energy's terms between such states is no round-off.
_JUMP = 1e-6
_WALL = (
    "the state meets a jump of the Hamiltonian, where the force is infinite. Give the wall a width ε, by writing "
    "tanh(g/ε) for sign(g), or (1 + tanh(g/ε))/2 for Heaviside(g)."
)


def require_no_wall(field: VectorField, times: Floats, states: Floats) -> None:
    """Raise if the (…, n, d) `states` cross a jump of the Hamiltonian, whose force no equation holds."""
    if not isinstance(field.source, HamiltonField) or field.inputs or not (switches := _switches(field.source.energy)):
        return
    paths = states.reshape(-1, len(times), field.dimension)
    points = np.concatenate([np.moveaxis(paths, -1, 0), np.broadcast_to(times, (1, *paths.shape[:2]))])

    def values(columns: Floats, expressions: tuple[Expr, ...]) -> Floats:
        flat = columns.reshape(len(columns), -1)
        return field.evaluate(flat[:-1], [flat[-1]], expressions).reshape(-1, *columns.shape[1:])

    sides, terms = values(points, switches) > 0, sympy.Add.make_args(field.source.energy)
    which, members, rows = np.nonzero(sides[..., 1:] != sides[..., :-1])
    near, far = points[:, members, rows], points[:, members, rows + 1]
    for _ in range(_HALVINGS if len(rows) else 0):
        middle = (near + far) / 2
        same = (values(middle, switches)[which, np.arange(len(rows))] > 0) == sides[which, members, rows]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    if len(rows):
        # A jump in time alone is a change of the system, and no wall.
        far[-1] = near[-1]
        jumps = abs(values(far, terms).sum(axis=0) - values(near, terms).sum(axis=0))
        sizes = np.maximum(*(abs(values(points[:, members, end], terms)).sum(axis=0) for end in (rows, rows + 1)))
        if len(walls := rows[jumps > _JUMP * sizes]):
            raise IntegrationError(float(times[walls.min()]), _WALL, states[..., : walls.min() + 1, :])


@lru_cache(maxsize=64)
def _switches(energy: Expr) -> tuple[Expr, ...]:
    """The quantities at whose zeros `energy` may jump."""
    return tuple(jump.args[0] for jump in energy.atoms(sympy.sign, sympy.Heaviside))
