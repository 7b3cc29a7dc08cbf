"""Fixed points, by Newton's method from starts all over a box."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats, finite_array
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.states import read_starts
from geomsindy.models.analysis.arguments import timeless_drives
from geomsindy.models.analysis.roots import Box
from geomsindy.models.model import Model
from geomsindy.threads import serial_blas

# Batches of starts are tried until one finds nothing new.
_STARTS, _MOST_BATCHES = 512, 24
# So many points whose Jacobian is singular are samples of a curve or a surface.
_FAMILY = 10


class FixedPoints(NamedTuple):
    """The `states`, of shape (n, d), and the `eigenvalues` of the Jacobian at each, by falling real part, (n, d)."""

    states: Floats
    eigenvalues: np.ndarray


def fixed_points(model: Model, low: Any, high: Any, *, inputs: Any = None) -> FixedPoints:
    """The states in a box at which the model rests, in ascending order. One is stable if all real parts are negative.

    Parameters
    ----------
    model
        An identified result or a written system, whose equations do not hold the time.
    low, high
        The corners of the box: a number for all variables, or one for each. Its faces belong to it.
    inputs
        A constant value for each drive.

    Warns
    -----
    UserWarning
        If the points form a curve or a surface, of which a few are returned, or if more may remain.
    """
    drives, field = timeless_drives(model, inputs), model._field
    if field.uses_time or any(callable(drive.signal) for drive in drives):
        raise ValueError(
            "The equations change with time, so they have no fixed points. Give each input a constant value, "
            "or use poincare_section for a periodic drive."
        )
    low, high = _corner(low, field, "low"), _corner(high, field, "high")
    if not (low < high).all():
        name = field.names[int(np.argmin(low < high))]
        raise ValueError(f"low must be below high for every variable, but is not for {name}. Widen the box.")
    from scipy.stats import qmc

    box = Box(field, low, high, [finite_array(drive.signal, drive.label).item() for drive in drives])
    starts, points = qmc.Sobol(field.dimension, seed=0), np.empty((0, 2, field.dimension))
    with np.errstate(all="ignore"), serial_blas():
        for _ in range(_MOST_BATCHES):
            known, spread = len(points), low + (high - low) * starts.random(_STARTS)
            points = _distinct(np.vstack((points, box.roots(np.vstack((np.clip(0.0, low, high), spread))))))
            states = points[:, 0]
            singular = np.flatnonzero(box.is_singular(states))
            if len(singular) > _FAMILY:
                states = np.delete(states, singular[_FAMILY:], axis=0)
                message = f"The fixed points are not isolated, as when a quantity is conserved. {_FAMILY} of that kind"
                warnings.warn(f"{message} are returned. To fix the others, eliminate a variable.", stacklevel=2)
                break
            if len(points) == known:
                break
        else:
            warnings.warn("The search was still finding new fixed points. Search smaller boxes.", stacklevel=2)
        # Round-off must not decide the order.
        states = states[np.lexsort(np.round((states - low) / (high - low), 9).T[::-1])]
        jacobians = box.jacobians(states)
    eigenvalues = np.full(states.shape, np.nan, dtype=complex)
    finite = np.isfinite(jacobians).all(axis=(1, 2))
    eigenvalues[finite] = np.sort_complex(np.linalg.eigvals(jacobians[finite]))[:, ::-1]
    return FixedPoints(states, eigenvalues)


def _distinct(points: Floats) -> Floats:
    """The first of each group of `points` that agree within their errors."""
    kept = []
    while len(points):
        kept.append(first := points[0])
        points = points[(abs(points[:, 0] - first[0]) > points[:, 1] + first[1]).any(axis=1)]
    return np.reshape(kept, (-1, *points.shape[1:]))


def _corner(value: Any, field: VectorField, label: str) -> Floats:
    corner = read_starts([value] * field.dimension if np.isscalar(value) else value, field.names, label)
    if corner.ndim > 1:
        raise ValueError(f"{label} has shape {corner.shape}. Give one number, or one for each of {list(field.names)}.")
    return corner
