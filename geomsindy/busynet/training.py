"""The training of the network: Levenberg–Marquardt with geodesic acceleration, on a network that deepens in stages."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.encoder import CYCLIC, Encoder, LinearMap
from geomsindy.busynet.framing import fit_frame
from geomsindy.busynet.head import HeadFit, Spectrum, fit_head
from geomsindy.busynet.supervision import Supervision
from geomsindy.busynet.tori import Torus
from geomsindy.progress import progress

if TYPE_CHECKING:
    from geomsindy.busynet.method import BuSyNet

# The default steps for one or two degrees of freedom and for more, and the paper's epochs.
_STEPS, _MORE_STEPS, _EPOCHS = 240, 300, 1000
# The share of the layers in each stage, and of the iterations spent by its end. Shallow stages are cheap.
_STAGES = ((0.5, 0.25), (0.75, 0.55), (1.0, 1.0))
# The drift of phase counts only once the circles are round to this loss, since before that it hides the way to them.
_ROUND = 1e-3
_FIRST_EMPHASIS, _EMPHASIS_GROWTH = 0.02, 1.2
_RESIDUALS_PER_WEIGHT = 4
# More orbits than this improve the network too little for their cost. All of them go into H.
_MOST_ORBITS = 128
# An acceleration above this share of the step means that the quadratic model does not hold.
_LARGEST_ACCELERATION = 0.75
# Each orbit shows one value of a cyclic momentum, so the network must start smooth in it to bridge the gaps.
_CYCLIC_SLOPE = 0.35
# Near the floor that the noise sets, a loss that falls by less than this in so many steps is learning the noise.
_NEAR_FLOOR, _STALL, _STALL_STEPS = 3.0, 0.04, 6


class _Regime(NamedTuple):
    """The share of the drift of phase that counts, the size of the first slopes, and the fewest points an orbit."""

    emphasis: float
    slope: float
    points: int


# Counting all of the drift makes the problem stiff, and with noise it makes the actions follow the noise.
# These values gave the best forecasts of held-out orbits for the time spent.
_CLEAN, _NOISY = _Regime(0.1, 1.0, 24), _Regime(0.01, 0.6, 36)
# Tori are noisy if their errors alone would cause this MSE/variance in a forecast.
_NOISY_FLOOR = 1e-5
_CHECK_POINTS = 37


class Training(NamedTuple):
    """A trained encoder. `error` is the MSE/variance expected of a forecast, and `floor` what noise alone causes."""

    encoder: Encoder
    iterations: int
    error: float
    floor: float


def initial_weights(
    rng: np.random.Generator, frame: LinearMap, layers: int, width: int, gain: float, slope: float = 1.0
) -> np.ndarray:
    """Random weights, whose output weights have the size `gain`. Exact zeros there can be a stationary point."""
    features = len(frame.kinds) + len(frame.rotors)
    sizes = np.array([*[slope / np.sqrt(features)] * features, 0.9, gain])
    sizes[np.flatnonzero(np.array(frame.kinds) == CYCLIC)] *= _CYCLIC_SLOPE
    return rng.standard_normal((layers, width, features + 2)) * sizes


def _assess(encoder: Encoder, tori: Sequence[Torus], curvatures: np.ndarray, iterations: int) -> Training:
    """Judge an encoder on points of the tori."""
    return _judge(encoder, Supervision(encoder.frame, tori, curvatures, _CHECK_POINTS, 0.5), iterations)


def assess_linear_map(tori: Sequence[Torus]) -> Training:
    """Judge the linear map alone, as the encoder of a linear system."""
    frame, degrees = fit_frame(tori), len(tori[0].actions)
    encoder = Encoder(frame, np.empty((0, degrees)), np.empty((0, 1, degrees + 2)))
    return _assess(encoder, tori, np.zeros((len(tori), degrees, degrees)), 0)


def train_network(
    method: "BuSyNet", tori: list[Torus], units: UnitConstraint, regular: bool, verbose: bool | None
) -> tuple[HeadFit, Training]:
    """Fit H to the actions and frequencies of `tori`, and then the encoder, in the way that `method` asks for."""
    frame, spectrum, published = fit_frame(tori), Spectrum.of(tori), method.training == "paper"
    # A series would bend to whatever irregular motion gives it.
    form = "general" if method.form == "auto" and (published or not regular) else method.form
    steps = method.iterations or (_EPOCHS if published else _STEPS if len(frame.kinds) <= 2 else _MORE_STEPS)
    with _one_thread(), progress("Training BuSyNet", steps, verbose) as advance:
        from geomsindy.busynet.paper import learn_degree, train_as_published

        head = fit_head(spectrum, learn_degree(units) if published else units.exponents["I"], form)
        curvatures = head.curvatures * spectrum.rate / spectrum.action
        if published:
            encoder, head = train_as_published(method, frame, tori, head, steps, advance)
            return head, _assess(encoder, tori, curvatures, steps)
        # Motion that is not regular has no tori to learn in detail.
        steps = steps if regular else steps // 10
        return head, _train(method, frame, tori, curvatures, steps, advance)


@contextmanager
def _one_thread() -> Iterator[None]:
    """The arrays are too small to gain from threads, and one thread gives the same result on any number of cores."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


def _train(
    method: "BuSyNet",
    frame: LinearMap,
    tori: Sequence[Torus],
    curvatures: np.ndarray,
    iterations: int,
    advance: Callable[[int], object],
) -> Training:
    """Train until the expected error of a forecast is below the tolerance, or the fit is as good as the tori are."""
    layers, width, tolerance, rng = method.layers, method.width, method.tolerance, np.random.default_rng(method.seed)
    chosen = np.sort(rng.permutation(len(tori))[:_MOST_ORBITS])
    tori, curvatures, degrees = [tori[i] for i in chosen], curvatures[chosen], len(frame.kinds)
    # Irrational steps give every layer new directions to shear in, and each pair other ones.
    turns = np.pi * np.outer(np.arange(layers), 0.382 * 0.7236 ** np.arange(degrees))
    weights = initial_weights(rng, frame, 0, width, 0.0)
    check = Supervision(frame, tori, curvatures, _CHECK_POINTS, 0.5)
    best = _judge(Encoder(frame, turns[:0], weights), check, 0)
    if best.error < max(tolerance * 1e-3, _NEAR_FLOOR * best.floor):
        return best

    regime = _NOISY if best.floor > _NOISY_FLOOR else _CLEAN
    fewest = regime.points * (1 if all(torus.closed for torus in tori) else 2)
    mixed = regime is _CLEAN and all(sum(bool(part.modes) for part in torus.parts) > 1 for torus in tori)
    losses: list[float] = []
    damping, emphasis = 1e-2, 0.0
    for layer_share, iteration_share in _STAGES:
        depth, before = max(1, round(layer_share * layers)), best.error
        added = initial_weights(rng, frame, depth - len(weights), width, 1e-6 if losses else 0.1, regime.slope)
        weights = np.concatenate([weights, added])
        points = max(fewest, _RESIDUALS_PER_WEIGHT * weights.size // (len(tori) * (degrees + 1)))
        problem = Supervision(frame, tori, curvatures, points * 3 // 4 if mixed else points, mixed=mixed)
        while len(losses) < round(iteration_share * iterations):
            if emphasis or (losses and losses[-1] < _ROUND + _NEAR_FLOOR * problem.floor(0)):
                emphasis = min(regime.emphasis, max(_FIRST_EMPHASIS, emphasis * _EMPHASIS_GROWTH))
            weights, damping, loss = _step(problem, turns[:depth], weights, emphasis, damping)
            losses.append(loss)
            advance(1)
            latest = _judge(Encoder(frame, turns[:depth], weights), check, len(losses))
            best = min(best, latest, key=attrgetter("error"))
            stalled = len(losses) > _STALL_STEPS and loss > (1 - _STALL) * losses[-1 - _STALL_STEPS]
            if best.error < tolerance or (stalled and loss < _NEAR_FLOOR * problem.floor(emphasis)):
                return best._replace(iterations=len(losses))
        if not emphasis and best.error > before / 2 and layer_share > _STAGES[0][0]:
            break  # No such map exists, or none that this network can reach.
        damping *= 10
    return best._replace(iterations=len(losses))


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
