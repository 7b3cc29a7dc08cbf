"""The linear frame in which the tori are nearest to circles: centres, scales and normal modes."""

from collections.abc import Sequence

import numpy as np

from geomsindy.busynet.encoder import CYCLIC, LIBRATING, ROTOR, LinearMap, symplectic_form
from geomsindy.busynet.tori import Torus

# The network's inputs resolve a rotating pair's momentum no more finely than this share of its size.
_FINEST_MOMENTUM = 0.05
# The momenta must vary by this share of their size before the centre is taken to follow them.
_VARIED_MOMENTUM = 0.01


def fit_frame(tori: Sequence[Torus]) -> LinearMap:
    """The frame for `tori`. It is the whole action-angle map of a linear system, up to the polar layer."""
    rotating = tori[0].orbit.rotating
    degrees = len(rotating)
    modulated = {pair for torus in tori for pair in torus.orbit.guesses}
    kinds = tuple((ROTOR if i in modulated else CYCLIC) if rotating[i] else LIBRATING for i in range(degrees))
    actions = np.abs([torus.actions for torus in tori])
    swinging = np.flatnonzero(~rotating & actions.any(axis=0)).tolist()
    action = actions[:, swinging].mean() if swinging else actions.max(axis=1).mean()

    means = np.array([torus.by_variable("mean") for torus in tori])
    centre = means.mean(axis=0) * np.concatenate([~rotating, np.ones(degrees)])
    lengths = np.full(degrees, np.nan)
    for pair in range(degrees):
        moving = [torus for torus in tori if pair in torus.orbit.guesses] or tori
        spreads = np.sqrt(np.mean([torus.by_variable("spread") ** 2 for torus in moving], axis=0))
        if rotating[pair]:
            variation = np.hypot(means[:, degrees + pair].std(), spreads[degrees + pair] * (pair in modulated))
            lengths[pair] = action / max(2 * variation, _FINEST_MOMENTUM * actions[:, pair].mean())
        elif pair in modulated:
            lengths[pair] = np.sqrt(action * spreads[pair] / spreads[degrees + pair])
        elif abs(centre[pair]) > 10 * spreads[pair]:
            lengths[pair] = abs(centre[pair])
    # A pair that rests at zero shows no scale of its own.
    known = lengths[~rotating & np.isfinite(lengths)]
    lengths = np.nan_to_num(lengths, nan=np.median(known) if len(known) else 1.0)
    scales = np.concatenate([lengths, action / lengths])

    shapes = np.array([torus.shapes for torus in tori]) / scales * np.tile(~rotating, 2)
    cyclic = degrees + np.flatnonzero(np.array(kinds) == CYCLIC)
    varied = cyclic[means[:, cyclic].std(axis=0) > _VARIED_MOMENTUM * np.abs(means[:, cyclic]).mean(axis=0)]
    following = _follow_momenta((means - centre) / scales, np.flatnonzero(~rotating), varied)
    return LinearMap(kinds, centre, scales, _normal_modes(shapes, swinging) @ following)


def _follow_momenta(centres: np.ndarray, positions: np.ndarray, momenta: np.ndarray) -> np.ndarray:
    """The symplectic shear that takes the trend in the cyclic `momenta` out of the (orbits, 2n) `centres`."""
    size = centres.shape[1]
    coupling = np.zeros((size, size))
    coupling[np.ix_(momenta, size // 2 + positions)] = -np.linalg.lstsq(centres[:, momenta], centres[:, positions])[0]
    return np.eye(size) + symplectic_form(size // 2) @ (coupling + coupling.T)


def _normal_modes(shapes: np.ndarray, swinging: Sequence[int]) -> np.ndarray:
    """The symplectic matrix that maps the mean of each mode's (orbits, n, 2n) `shapes` to a circle in its own pair."""
    degrees = shapes.shape[1]
    form = symplectic_form(degrees)
    basis = np.eye(2 * degrees)
    done: list[int] = []
    for mode in [*swinging, *(pair for pair in range(degrees) if pair not in swinging)]:
        plane = basis[:, [mode, degrees + mode]]
        if mode in swinging:
            # The leading singular vector averages the orbits' shapes, whatever their phases.
            shape = np.linalg.svd(shapes[:, mode], full_matrices=False)[2][0]
            largest = shape[np.argmax(np.abs(shape[:degrees]))]
            shape = shape * np.exp(-1j * np.angle(largest))
            plane = np.column_stack([shape.real, shape.imag])
        # Symplectic Gram–Schmidt.
        for q, p in (basis[:, [other, degrees + other]].T for other in done):
            plane = plane + np.outer(q, p @ form @ plane) - np.outer(p, q @ form @ plane)
        area = plane[:, 0] @ form @ plane[:, 1]
        if not abs(area) > 1e-6:
            return np.eye(2 * degrees)  # The modes are not those of a Hamiltonian system, which the fit will show.
        basis[:, [mode, degrees + mode]] = plane * [1, np.sign(area)] / np.sqrt(abs(area))
        done.append(mode)
    return form.T @ basis.T @ form
