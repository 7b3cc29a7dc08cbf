"""The least-squares problem of the network: points of each torus must map to uniform motion on a circle."""

from collections.abc import Sequence

import numpy as np

from geomsindy.busynet.encoder import CYCLIC, LinearMap, Trace, shear
from geomsindy.busynet.tori import GOLDEN, HORIZON_PERIODS, Torus

# Orbits smaller than this, in units of the typical one, are not fitted more finely on that account.
_SMALLEST_RADIUS = 0.1


class Supervision:
    """Weighted residuals of a network, whose sum of squares estimates a forecast's MSE over the variance.

    Each pair has a residual along its circle and one across it, in arrays of shape (rows, orbits, points).
    The phase of each pair on each orbit is free, and is projected out.

    Parameters
    ----------
    curvatures : (orbits, n, n)
        ∂²H/∂I² at each torus, which turns an error of action into a drift of phase.
    points
        How many points to take from each torus.
    shift
        Moves the points along the orbits, by this share of their spacing.
    mixed
        Add half as many points at which each pair is at another place on a curve of its own. They cover a torus of
        which a resonant orbit visits one line, but tell only the actions there, and not the angles.
    """

    def __init__(
        self,
        frame: LinearMap,
        tori: Sequence[Torus],
        curvatures: np.ndarray,
        points: int,
        shift: float = 0.0,
        mixed: bool = False,
    ) -> None:
        self._frame, degrees = frame, len(frame.kinds)
        times = np.array([_sample_times(frame, torus, points, shift + i * GOLDEN) for i, torus in enumerate(tori)])
        times = np.hstack([times, times[:, ::2]]) if mixed else times
        self._points, self._timed = points, np.arange(times.shape[1]) < points
        states = [_sample_states(torus, t, points, i) for i, (torus, t) in enumerate(zip(tori, times, strict=True))]
        self._inputs = frame.enter(np.vstack(states).T)
        # A cyclic momentum passes through the network unchanged, so it has no residual.
        self._rows = np.flatnonzero([True] * degrees + [kind != CYCLIC for kind in frame.kinds])

        frequencies = np.array([torus.frequencies for torus in tori]).T[:, :, None]
        actions = np.array([torus.actions for torus in tori]).T[:, :, None]
        self._librating = librating = frame.librating[:, None, None]
        self._moving = np.isfinite(frequencies)
        lengths, phases = frame.scales[:degrees, None, None], np.nan_to_num(frequencies) * times
        radii = np.sqrt(2 * np.abs(actions) / frame.action) * librating
        momenta = (actions - frame.centre[degrees:, None, None]) * lengths / frame.action
        # As complex numbers p + iq, the spins carry a librating pair's points back to its orbit's start.
        self._spins = np.exp(-1j * phases * librating)
        self._targets = np.where(librating, radii, momenta + 1j * phases / lengths)

        sizes = np.maximum(np.linalg.norm(radii, axis=0), _SMALLEST_RADIUS)
        horizons = HORIZON_PERIODS * 2 * np.pi / np.nanmax(np.abs(frequencies), axis=0)
        drifts = np.linalg.norm(curvatures, axis=1).T[:, :, None] * horizons / np.sqrt(3 * degrees)
        drifts *= frame.action * np.where(librating, radii, 1 / lengths)
        along = np.where(librating, 1 / sizes, lengths) * self._timed
        across = np.broadcast_to(np.where(librating, 1 / sizes, 1.0), along.shape)
        self._plain = np.concatenate([along, across])[self._rows] / np.sqrt(times.size)
        self._drifts = np.concatenate([0 * drifts, drifts])[self._rows] / np.sqrt(times.size)

        errors = np.array([torus.by_variable("pointwise_error") for torus in tori]).T / frame.scales[:, None]
        variances = (frame.mixing**2 @ errors**2)[:, :, None]
        mixed = (variances + np.roll(variances, degrees, axis=0)) / 2
        self._variances = np.where(np.concatenate([librating] * 2), mixed, variances)[self._rows]

    def floor(self, emphasis: float) -> float:
        """The sum of squares that the errors of the tori alone would cause."""
        return float(np.sum(self._row_weights(emphasis) ** 2 * self._variances))

    def residuals(self, turns: np.ndarray, weights: np.ndarray, emphasis: float) -> np.ndarray:
        """The flattened residuals. `emphasis` is the share of the drift of phase that counts."""
        errors = self._compare(shear(self._frame, turns, weights, self._inputs))[0]
        return (errors * self._row_weights(emphasis)).ravel()

    def jacobian(self, turns: np.ndarray, weights: np.ndarray, emphasis: float) -> np.ndarray:
        """The (weights, residuals) derivatives.

        The points are independent, so one backward pass for each row gives every point's own adjoints. A layer's
        derivatives are products of those with its traced values.
        """
        import torch

        tape: list[Trace] = []
        layers, inputs = torch.asarray(weights), torch.tensor(self._inputs, requires_grad=True)
        outputs = shear(self._frame, turns, layers, inputs, xp=torch, tape=tape)
        spins = self._compare(outputs.detach().numpy())[1]
        degrees, count = len(spins), outputs.shape[1]
        traced = [value for trace in tape for value in (trace.arguments, trace.forces)]
        passes = []
        for scale, row in zip(self._row_weights(emphasis), self._rows, strict=True):
            spin = (scale * spins[row % degrees] * (-1j if row < degrees else 1)).ravel()
            seed = np.zeros(outputs.shape)
            seed[row % degrees], seed[degrees + row % degrees] = -spin.imag, spin.real
            passes.append(torch.autograd.grad(outputs, traced, torch.asarray(seed), retain_graph=True))

        jacobian = np.empty((*weights.shape, len(self._rows), count))
        moving = torch.asarray(self._moving)
        with torch.no_grad():
            for index, (layer, trace, block) in enumerate(zip(layers, tape, torch.asarray(jacobian), strict=True)):
                by_argument = torch.stack([adjoints[2 * index] for adjoints in passes], dim=1)
                by_force = torch.stack([adjoints[2 * index + 1] for adjoints in passes], dim=1)
                torch.mul(by_argument[:, None], trace.features[:, None], out=block[:, :-2])
                block[:, :-2].addcmul_((trace.activations * layer[:, -1:])[:, None, None], by_force)
                block[:, -2] = by_argument
                torch.mul(trace.activations[:, None], torch.tensordot(layer[:, :-2], by_force, 1), out=block[:, -1])
                along = block.view(-1, len(self._rows), *spins.shape[1:])[:, :degrees, :, : self._points]
                along -= along.mean(dim=-1, keepdim=True) * moving
        return jacobian.reshape(weights.size, -1)

    def _row_weights(self, emphasis: float) -> np.ndarray:
        return np.hypot(self._plain, emphasis * self._drifts)

    def _compare(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors, and the spins that include each orbit's best phase."""
        q, p = outputs.reshape(2, *self._spins.shape)
        points = p + 1j * q
        starts = np.angle(np.mean(points * self._spins, axis=-1, keepdims=True, where=self._timed))
        circling = self._librating & self._moving
        spins = self._spins * np.exp(-1j * starts * circling)
        spins = np.where(circling & ~self._timed, np.exp(-1j * np.angle(points)), spins)
        errors = points * spins - self._targets
        along = errors.imag - errors.imag.mean(axis=-1, keepdims=True, where=self._timed) * self._moving
        return np.concatenate([along, errors.real])[self._rows], spins


def _sample_states(torus: Torus, times: np.ndarray, timed: int, seed: int) -> np.ndarray:
    """The states at `times`. After the first `timed`, each part of the torus takes the times in its own order."""
    rng = np.random.default_rng(seed)
    return torus.gather(lambda series: series(np.concatenate([times[:timed], rng.permutation(times[timed:])])))


def _sample_times(frame: LinearMap, torus: Torus, count: int, shift: float) -> np.ndarray:
    """`count` times within the run whose states spread over the torus."""
    span, steps = np.ptp(torus.orbit.times), np.arange(count) + shift % 1
    if not torus.closed:
        return (steps * GOLDEN % 1 - 0.5) * span
    # On a closed curve, even steps in time would leave the fast stretches, such as a pericentre, thinly covered.
    grid = np.linspace(-0.5, 0.5, 129) * min(2 * np.pi / torus.rates.min(), span)
    visible = np.array(frame.kinds * 2) != CYCLIC
    lengths = np.linalg.norm(np.diff(frame.enter(torus(grid).T)[visible]), axis=0) + 1e-9
    distance = np.cumsum([0, *(lengths + 0.4 * lengths.mean())])
    return np.interp(steps / count * distance[-1], distance, grid)
