"""The canonical map between states and action-angle coordinates.

It is a linear frame, then a G-SympNet, then a polar layer. Arrays have a row for each variable. The layers use only
operations that NumPy and torch share, and take the library as `xp`, so that one definition is trained and evaluated.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

# How a pair (q, p) moves. A cyclic angle goes round with constant momentum, and a rotor with a varying one.
LIBRATING, CYCLIC, ROTOR = KINDS = ("librating", "cyclic", "rotor")


def symplectic_form(degrees: int) -> np.ndarray:
    """The matrix J of ż = J∇H."""
    return np.kron([[0.0, 1.0], [-1.0, 0.0]], np.eye(degrees))


@dataclass(frozen=True, eq=False)
class LinearMap:
    """The affine map ``w = mixing @ ((z - centre) / scales)`` to dimensionless canonical coordinates of size one.

    Attributes
    ----------
    kinds : (n,)
        One of `KINDS` for each pair.
    centre, scales : (2n,)
        In SI units. The two scales of each pair multiply to `action`.
    mixing : (2n, 2n)
        Symplectic.
    """

    kinds: tuple[str, ...]
    centre: np.ndarray
    scales: np.ndarray
    mixing: np.ndarray

    @property
    def action(self) -> float:
        """The unit of action of the coordinates w."""
        return float(self.scales[0] * self.scales[len(self.kinds)])

    @cached_property
    def librating(self) -> np.ndarray:
        """(n,) whether each pair has a polar layer."""
        return np.array(self.kinds) == LIBRATING

    @cached_property
    def rotors(self) -> np.ndarray:
        """The (r, 2n) matrix that reads the rotors' angles, in radians, from w."""
        return np.diag(self.scales)[np.flatnonzero(np.array(self.kinds) == ROTOR)]

    def enter(self, states: np.ndarray) -> np.ndarray:
        return self.mixing @ ((states - self.centre[:, None]) / self.scales[:, None])

    def leave(self, w: np.ndarray) -> np.ndarray:
        form = symplectic_form(len(self.kinds))
        return self.centre[:, None] + self.scales[:, None] * (form.T @ self.mixing.T @ form @ w)

    def readers(self, turns: np.ndarray) -> np.ndarray:
        """The (layers, features, 2n + 2r) matrices that give each layer's features from w and the rotors' sin and cos.

        A layer reads ``q cos(turn) + p sin(turn)`` of each librating pair, for the (layers, n) `turns`. Cyclic angles
        are hidden, which conserves their momenta exactly and lets every layer read those. Even layers read a rotor's
        angle, and odd layers its momentum.
        """
        degrees, turning = len(self.kinds), len(self.rotors)
        pairs, extra = np.arange(degrees), np.arange(turning)
        rotors = np.flatnonzero(np.array(self.kinds) == ROTOR)
        readers = np.zeros((len(turns), degrees + turning, 2 * (degrees + turning)))
        readers[:, pairs, pairs] = np.where(self.librating, np.cos(turns), 0)
        readers[:, pairs, degrees + pairs] = np.where(self.librating, np.sin(turns), 1)
        readers[::2, rotors, degrees + rotors] = 0
        readers[::2, rotors, 2 * degrees + extra] = 1
        readers[::2, degrees + extra, 2 * degrees + turning + extra] = 1
        return readers


class Trace(NamedTuple):
    """The intermediate values of one layer."""

    features: Any
    arguments: Any
    activations: Any
    forces: Any


def shear(
    frame: LinearMap,
    turns: np.ndarray,
    weights: Any,
    w: Any,
    *,
    inverse: bool = False,
    xp: Any = np,
    tape: list[Trace] | None = None,
) -> Any:
    """Apply the G-SympNet to (2n, N) points. `weights` is (layers, width, features + 2), with rows (K, b, a).

    A layer is the exact flow of V = Σ a log cosh(K f + b). Its features f commute, so the flow leaves them unchanged,
    and the flow of −V undoes it.
    """
    size, turning = len(w), len(frame.rotors)
    form = symplectic_form(size // 2) * (-1 if inverse else 1)
    readers, rotors = frame.readers(turns), xp.asarray(frame.rotors)
    writers = xp.asarray(form @ readers[:, :, :size].transpose(0, 2, 1))
    slopes, offsets = weights[:, :, :-2], weights[:, :, -2:-1]
    layers = list(zip(xp.asarray(readers), writers, slopes, offsets, slopes * weights[:, :, -1:], strict=True))
    for reader, writer, slope, offset, gain in reversed(layers) if inverse else layers:
        if turning:
            sines, cosines = xp.sin(rotors @ w), xp.cos(rotors @ w)
        features = reader @ (xp.concatenate([w, sines, cosines]) if turning else w)
        arguments = slope @ features + offset
        activations = xp.tanh(arguments)
        forces = gain.T @ activations
        w = w + writer @ forces
        if turning:
            by_sine, by_cosine = reader[:, size:-turning].T @ forces, reader[:, -turning:].T @ forces
            w = w + xp.asarray(form @ frame.rotors.T) @ (cosines * by_sine - sines * by_cosine)
        if tape is not None:
            tape.append(Trace(features, arguments, activations, forces))
    return w


def latent_actions(frame: LinearMap, w: Any) -> list[Any]:
    """The n rows of actions at the network's output `w`, in units of ``frame.action``."""
    degrees = len(frame.kinds)
    actions = []
    for pair, (q, p) in enumerate(zip(w[:degrees], w[degrees:], strict=True)):
        offset = float(frame.centre[degrees + pair] / frame.action)
        actions.append((q * q + p * p) * 0.5 if frame.librating[pair] else p * float(1 / frame.scales[pair]) + offset)
    return actions


@dataclass(frozen=True, eq=False)
class Encoder:
    """A frame and the weights of the network that follows it. States and actions are in SI units."""

    frame: LinearMap
    turns: np.ndarray
    weights: np.ndarray

    def scaled_actions(self, states: np.ndarray) -> list[Any]:
        """The rows of actions at (2n, N) `states`, in units of ``frame.action``."""
        return latent_actions(self.frame, shear(self.frame, self.turns, self.weights, self.frame.enter(states)))

    def encode(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n, N) actions and angles of (2n, N) `states`. The angle of a rotating pair is not wrapped."""
        frame = self.frame
        w = shear(frame, self.turns, self.weights, frame.enter(states))
        q, p = np.split(w, 2)
        angles = np.where(frame.librating[:, None], np.arctan2(q, p), q * frame.scales[: len(q), None])
        return frame.action * np.array(latent_actions(frame, w)), angles

    def decode(self, actions: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """The inverse of `encode`."""
        frame, degrees = self.frame, len(actions)
        librating = frame.librating[:, None]
        radii = np.sqrt(2 * np.where(librating, actions, 0) / frame.action)
        turning = (np.vstack([angles, actions]) - frame.centre[:, None]) / frame.scales[:, None]
        q = np.where(librating, radii * np.sin(angles), turning[:degrees])
        p = np.where(librating, radii * np.cos(angles), turning[degrees:])
        return frame.leave(shear(frame, self.turns, self.weights, np.vstack([q, p]), inverse=True))
