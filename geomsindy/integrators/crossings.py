"""Surfaces that a path must not cross unnoticed: the jumps of a Hamiltonian, and the poles of a field."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import sympy
from sympy import Expr

from geomsindy.arrays import Floats, Indices
from geomsindy.errors import IntegrationError
from geomsindy.integrators.features import denominators
from geomsindy.integrators.field import HamiltonField, VectorField
from geomsindy.jit.evaluator import Evaluator

# Enough to bring two states within round-off of each other.
_HALVINGS = 60
# A change of this share of the energy's terms between such states is no round-off.
_JUMP = 1e-6
# At a pole the field grows by over this factor between two distances from it, which are shares of the path's stride.
_POLE_GROWTH, _DISTANCES = 10.0, (1e-2, 1e-5)
_POLE = "a step crosses a pole, where the equations are infinite. No fixed step can follow that; use model.simulate."
_WALL = (
    "the state meets a jump of the Hamiltonian, where the force is infinite. Give the wall a width ε, by writing "
    "tanh(g/ε) for sign(g), or (1 + tanh(g/ε))/2 for Heaviside(g)."
)


def require_no_wall(field: VectorField, times: Floats, states: Floats) -> None:
    """Raise if the (…, n, d) `states` cross a jump of the Hamiltonian. No step feels its force, which has no width."""
    if not isinstance(field.source, HamiltonField) or field.inputs or not (switches := _switches(field.source.energy)):
        return
    rows, ends, (near, far) = _crossings(lambda points: _values(field, points, switches), times, states)
    far[-1] = near[-1]  # A jump in time alone is a change of the system, and no wall.
    terms = sympy.Add.make_args(field.source.energy)
    jumps = abs(_values(field, far, terms).sum(axis=0) - _values(field, near, terms).sum(axis=0))
    sizes = np.maximum(*(abs(_values(field, end, terms)).sum(axis=0) for end in ends))
    _raise_at_first(rows[jumps > _JUMP * sizes], _WALL, times, states)


def may_have_wall(field: VectorField) -> bool:
    """Whether `field` comes from a Hamiltonian that may jump."""
    return isinstance(field.source, HamiltonField) and bool(_switches(field.source.energy))


def require_finite_field(field: VectorField, times: Floats, states: Floats) -> None:
    """Raise if the (…, n, d) `states` cross a pole of a `field` without inputs, even one that leaves them finite."""
    evaluate = field.built(_denominators)
    rows, (start, end), (zero, _) = _crossings(lambda points: evaluate(points, None, field.deferred), times, states)
    outer, inner = (
        np.fmax(*(abs(_values(field, zero + side * distance * (end - start))) for side in (-1, 1)))
        for distance in _DISTANCES
    )
    _raise_at_first(rows[(inner > _POLE_GROWTH * outer).any(axis=0)], _POLE, times, states)


def _crossings(
    quantities: Callable[[Floats], Floats], times: Floats, states: Floats
) -> tuple[Indices, tuple[Floats, Floats], tuple[Floats, Floats]]:
    """The rows after which one of `quantities` changes sign, the points around each, and points just beside the zero.

    A point is a column that holds a state and its time.
    """
    paths = states.reshape(-1, *states.shape[-2:])
    points = np.concatenate([np.moveaxis(paths, -1, 0), np.broadcast_to(times, (1, *paths.shape[:2]))])
    sides = quantities(points.reshape(len(points), -1)).reshape(-1, *paths.shape[:2]) > 0
    which, members, rows = np.nonzero(sides[..., 1:] != sides[..., :-1])
    near, far = ends = points[:, members, rows], points[:, members, rows + 1]
    for _ in range(_HALVINGS if len(rows) else 0):
        middle = (near + far) / 2
        same = (quantities(middle)[which, np.arange(len(rows))] > 0) == sides[which, members, rows]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    return rows, ends, (near, far)


def _values(field: VectorField, points: Floats, expressions: tuple[Expr, ...] | None = None) -> Floats:
    return field.evaluate(points[:-1], [points[-1]], expressions)


def _raise_at_first(rows: Indices, cause: str, times: Floats, states: Floats) -> None:
    if len(rows):
        raise IntegrationError(float(times[rows.min()]), cause, states[..., : rows.min() + 1, :])


def _denominators(field: VectorField) -> Evaluator:
    return Evaluator(*field.built(denominators), len(field.graph.symbols))


@lru_cache(maxsize=64)
def _switches(energy: Expr) -> tuple[Expr, ...]:
    """The quantities at whose zeros `energy` may jump."""
    return tuple(jump.args[0] for jump in energy.atoms(sympy.sign, sympy.Heaviside))
