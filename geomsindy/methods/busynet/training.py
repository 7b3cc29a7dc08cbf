"""The default training: Levenberg–Marquardt with geodesic acceleration, on a network that deepens in stages."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from geomsindy.methods.busynet.encoder import Encoder, Frame
from geomsindy.methods.busynet.supervision import Supervision
from geomsindy.methods.busynet.tori import Torus

# The share of the layers in each stage, and of the iterations spent by its end. Shallow stages are cheap.
_STAGES = ((0.5, 0.25), (0.75, 0.55), (1.0, 1.0))
# Counting all of the drift of phase makes the problem stiff. A tenth of it gave the best forecasts for the time.
_EMPHASIS, _EMPHASIS_GROWTH = 0.1, 1.2
# The drift counts only once the circles are round to this loss, since before that it hides the way to them.
_ROUND = 1e-3
_RESIDUALS_PER_WEIGHT = 4
_FEWEST_POINTS = 24
# More orbits than this improve the network too little for their cost. All of them go into H.
_MOST_ORBITS = 128
# An acceleration above this share of the step means that the quadratic model does not hold.
_LARGEST_ACCELERATION = 0.75
_CHECK_EVERY = 5


class Training(NamedTuple):
    """A trained encoder. `error` is the MSE/variance expected of a forecast, and `floor` what noise alone causes."""

    encoder: Encoder
    iterations: int
    error: float
    floor: float


def initial_weights(rng: np.random.Generator, frame: Frame, layers: int, width: int, gain: float) -> np.ndarray:
    """Random weights, whose output weights have the size `gain`. Exact zeros there can be a stationary point."""
    features = len(frame.kinds) + len(frame.rotors)
    return rng.standard_normal((layers, width, features + 2)) * [*[features**-0.5] * features, 0.9, gain]


def assess(encoder: Encoder, tori: Sequence[Torus], curvatures: np.ndarray, iterations: int) -> Training:
    """Judge an encoder on points of the tori."""
    return _judge(encoder, Supervision(encoder.frame, tori, curvatures, 2 * _FEWEST_POINTS, 0.5), iterations)


def train(
    frame: Frame,
    tori: Sequence[Torus],
    curvatures: np.ndarray,
    *,
    layers: int,
    width: int,
    iterations: int,
    tolerance: float,
    rng: np.random.Generator,
    advance: Callable[[int], object],
) -> Training:
    """Train until the expected error of a forecast is below `tolerance`, or the fit is as good as the tori are."""
    chosen = np.sort(rng.permutation(len(tori))[:_MOST_ORBITS])
    tori, curvatures = [tori[i] for i in chosen], curvatures[chosen]
    degrees = len(frame.kinds)
    # Irrational steps give every layer new directions to shear in, and each pair other ones.
    turns = np.pi * np.outer(np.arange(layers), 0.382 * 0.7236 ** np.arange(degrees) % 1)
    weights = initial_weights(rng, frame, 0, width, 0.0)
    fewest = _FEWEST_POINTS * (1 if all(torus.closed for torus in tori) else 2)
    check = Supervision(frame, tori, curvatures, fewest + 7, 0.5)
    best = _judge(Encoder(frame, turns[:0], weights), check, 0)
    if best.error < max(tolerance * 1e-3, 2 * best.floor):
        return best

    done, damping, emphasis = 0, 1e-2, 0.0
    for layer_share, iteration_share in _STAGES:
        depth, before = max(1, round(layer_share * layers)), best.error
        weights = np.concatenate(
            [weights, initial_weights(rng, frame, depth - len(weights), width, 1e-6 if done else 0.1)]
        )
        points = max(fewest, _RESIDUALS_PER_WEIGHT * weights.size // (len(tori) * (degrees + 1)))
        problem = Supervision(frame, tori, curvatures, points)
        while done < round(iteration_share * iterations):
            if emphasis or np.sum(problem.residuals(turns[:depth], weights, 0) ** 2) < _ROUND + 2 * problem.floor(0):
                emphasis = min(_EMPHASIS, max(0.02, emphasis * _EMPHASIS_GROWTH))
            weights, damping, loss = _step(problem, turns[:depth], weights, emphasis, damping)
            done += 1
            advance(1)
            # Beyond this the network would learn the noise.
            exhausted = emphasis == _EMPHASIS and loss < NOISE * problem.floor(emphasis)
            if exhausted or done % _CHECK_EVERY == 0 or done == iterations:
                best = min(best, _judge(Encoder(frame, turns[:depth], weights), check, done), key=lambda t: t.error)
            if exhausted or best.error < tolerance:
                return best._replace(iterations=done)
        if not emphasis and best.error > before / 2 and layer_share > _STAGES[0][0]:
            break  # No such map exists, or none that this network can reach.
        damping *= 10
    return best._replace(iterations=done)


NOISE = 1.0


def _judge(encoder: Encoder, check: Supervision, iterations: int) -> Training:
    error = float(np.sum(check.residuals(encoder.turns, encoder.weights, 1.0) ** 2))
    return Training(encoder, iterations, error, check.floor(1.0))


def _step(
    problem: Supervision, turns: np.ndarray, weights: np.ndarray, emphasis: float, damping: float
) -> tuple[np.ndarray, float, float]:
    """The next weights, damping and loss. The weights stay if no step lowers the loss."""

    def residuals(step: np.ndarray) -> np.ndarray:
        return problem.residuals(turns, weights + step.reshape(weights.shape), emphasis)

    residual = residuals(np.zeros(weights.size))
    jacobian = problem.jacobian(turns, weights, emphasis)
    # NumPy forms this symmetric product in half the time that torch takes.
    gram, gradient, loss = jacobian @ jacobian.T, jacobian @ residual, float(residual @ residual)
    for trial in damping * 2.0 ** np.arange(20):
        damped = gram.copy()
        damped.flat[:: len(gram) + 1] += trial
        try:
            factor = cho_factor(damped.T, overwrite_a=True, check_finite=False)
        except LinAlgError:
            continue
        step = -cho_solve(factor, gradient, check_finite=False)
        if emphasis:
            bend = (residuals(0.1 * step) + residuals(-0.1 * step) - 2 * residual) / 0.1**2
            acceleration = -cho_solve(factor, jacobian @ bend, check_finite=False)
            if np.linalg.norm(acceleration) > _LARGEST_ACCELERATION * np.linalg.norm(step):
                continue
            step += acceleration / 2
        lower = float(np.sum(residuals(step) ** 2))
        if lower < loss:
            return weights + step.reshape(weights.shape), trial / 3, lower
    return weights, damping, loss
