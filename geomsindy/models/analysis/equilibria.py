"""Fixed points, by Newton's method from starts all over a box."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from geomsindy.arrays import Floats, finite_array
from geomsindy.integrators.blocks import EPSILON, TINY
from geomsindy.integrators.field import VectorField
from geomsindy.integrators.states import read_starts
from geomsindy.jit import compile_evaluator
from geomsindy.models.analysis.arguments import timeless_drives
from geomsindy.models.model import Model
from geomsindy.threads import serial_blas

# Batches of starts are tried until one finds nothing new.
_STARTS, _MOST_BATCHES = 512, 24
# Enough for the slow approach to a triple root. No step is longer than this share of the box.
_ITERATIONS, _LONGEST_STEP = 120, 0.25
# As a share of the box: points closer than this are one.
_RESOLUTION = 1e-12
_ROUNDOFF = 16 * EPSILON
# So many points whose Jacobian is this close to singular are samples of a curve or a surface.
_FAMILY, _SINGULAR = 10, 1e-9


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

    box = _Box(field, low, high, [finite_array(drive.signal, drive.label).item() for drive in drives])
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
        jacobians = box.evaluate(states)[2]
    eigenvalues = np.full(states.shape, np.nan, dtype=complex)
    finite = np.isfinite(jacobians).all(axis=(1, 2))
    eigenvalues[finite] = np.sort_complex(np.linalg.eigvals(jacobians[finite]))[:, ::-1]
    return FixedPoints(states, eigenvalues)


class _Box:
    """Newton's method on many states at once, in units of the box's widths."""

    def __init__(self, field: VectorField, low: Floats, high: Floats, inputs: list[float]) -> None:
        self._field, self._low, self._high, self._width, self._inputs = field, low, high, high - low, inputs

    def evaluate(self, states: Floats) -> tuple[Floats, Floats, Floats]:
        """The rates at the (n, d) `states`, their round-off, and the Jacobians."""
        field, (count, dimension) = self._field, states.shape
        arguments = np.vstack((states.T, np.outer([*self._inputs, 0.0], np.ones(count))))
        values = field.built(_evaluator)(arguments, None, field.deferred).T.reshape(count, dimension + 2, dimension)
        return values[:, 0], _ROUNDOFF * np.nan_to_num(values[:, 1], posinf=0.0), values[:, 2:]

    def roots(self, states: Floats) -> Floats:
        """The roots that `states` lead to, each with how far off it may be, of shape (n, 2, d)."""
        found, earlier = [], states.copy()
        for _ in range(_ITERATIONS):
            rates, roundoff, jacobians = self.evaluate(states)
            matrices, sizes = self._balanced(jacobians)
            inverses = _inverses(matrices)
            steps = np.nan_to_num(np.einsum("nij,nj->ni", inverses, rates / sizes))
            # The second part is what a move far below the resolution does to the rates.
            slack = roundoff + 1e-3 * _RESOLUTION * sizes * abs(matrices).sum(axis=2)
            done = (abs(rates) <= slack).all(axis=1) & np.isfinite(rates).all(axis=1)
            blur = 4 * np.einsum("nij,nj->ni", abs(inverses), slack / sizes) + _RESOLUTION
            last = np.where((abs(steps) < _RESOLUTION).all(axis=1, keepdims=True), steps, 0.0)
            polished = np.clip(states - last * self._width, self._low, self._high)
            found.append(np.stack((polished, np.minimum(blur, 1e-4) * self._width), axis=1)[done])
            steps *= np.minimum(1.0, _LONGEST_STEP / abs(steps).max(axis=1, keepdims=True))
            # A state that has left the domain of the equations goes half the way back.
            lost = ~np.isfinite(rates).all(axis=1, keepdims=True)
            moved = np.where(lost, (earlier + states) / 2, np.clip(states - steps * self._width, self._low, self._high))
            active = ~done & (moved != states).any(axis=1)
            states, earlier = moved[active], np.where(lost, earlier, states)[active]
            if not len(states):
                break
        return np.vstack(found)

    def is_singular(self, states: Floats) -> Any:
        values = np.linalg.svd(self._balanced(self.evaluate(states)[2])[0], compute_uv=False)
        return values[:, -1] <= _SINGULAR

    def _balanced(self, jacobians: Floats) -> tuple[Floats, Floats]:
        """The Jacobians with rows of size 1, and the sizes that they had."""
        matrices = np.nan_to_num(jacobians * self._width, posinf=0.0, neginf=0.0)
        sizes = np.maximum(abs(matrices).max(axis=2), TINY)
        return matrices / sizes[..., None], sizes


def _inverses(matrices: Floats) -> Floats:
    """The pseudo-inverses. Plain inversion is ten times faster where it is safe."""
    inverses, regular = np.full_like(matrices, np.inf), np.linalg.slogdet(matrices).sign != 0
    inverses[regular] = np.linalg.inv(matrices[regular])
    singular = ~(abs(inverses).max(axis=(1, 2)) < 1 / _SINGULAR)
    inverses[singular] = np.linalg.pinv(matrices[singular])
    return inverses


def _evaluator(field: VectorField) -> Callable[..., Floats]:
    graph = field.graph
    slopes = [row.get(j, graph.zero) for row in map(graph.gradient, field.nodes) for j in range(field.dimension)]
    return compile_evaluator(graph, [*field.nodes, *graph.magnitudes(field.nodes), *slopes])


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
