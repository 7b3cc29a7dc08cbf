"""The paper's three baselines: a plain network, a Hamiltonian neural network with leapfrog, and a SympNet.

To be fair to them, each learns a change rather than a whole state, is told which variables are angles, takes the
test's step so that errors do not pile up over many small ones, and is polished with L-BFGS after Adam.
Each function takes a `Setup`, and returns a map of (n, d) states over one step and its own Hamiltonian, if any.
"""

import numpy as np
import torch
from scipy.interpolate import CubicSpline

from geomsindy.busynet.encoder import LIBRATING, ROTOR, LinearMap, shear
from geomsindy.busynet.training import initial_weights

POINTS, WIDTH, ADAM_STEPS, LBFGS_STEPS = 300, 32, 500, 1500


def training_pairs(setup, step):
    """States of the training run, their successors and their derivatives."""
    times, states = setup.training_run()
    spline, starts = CubicSpline(times, states), np.linspace(0, times[-1] - step, POINTS)
    return map(torch.asarray, (spline(starts), spline(starts + step), spline(starts, 1)))


def network(setup, outputs):
    """Two tanh layers on the centred state, with each angle as its sine and cosine."""
    torch.manual_seed(0)
    angles = torch.asarray(np.isin(setup.system.names, setup.system.angles))
    centre = torch.asarray(setup.training_run()[1].mean(axis=0))
    inputs, linear, tanh = len(angles) + int(angles.sum()), torch.nn.Linear, torch.nn.Tanh
    layers = torch.nn.Sequential(linear(inputs, WIDTH), tanh(), linear(WIDTH, WIDTH), tanh(), linear(WIDTH, outputs))
    layers.double()

    def evaluate(z):
        return layers(torch.cat([(z - centre)[:, ~angles], z[:, angles].sin(), z[:, angles].cos()], dim=1))

    return evaluate, list(layers.parameters())


def minimise(loss, parameters):
    def closure():
        adam.zero_grad()
        # The logarithm keeps L-BFGS's absolute tolerances from stopping it early.
        value = loss().log()
        value.backward()
        return value

    adam = torch.optim.Adam(parameters, lr=3e-3)
    for _ in range(ADAM_STEPS):
        adam.step(closure)
    torch.optim.LBFGS(parameters, max_iter=LBFGS_STEPS, history_size=30, line_search_fn="strong_wolfe").step(closure)


def plain_network(setup, step):
    states, successors, _ = training_pairs(setup, step)
    change, parameters = network(setup, states.shape[1])
    minimise(lambda: (states + step * change(states) - successors).square().mean(), parameters)
    return (lambda z: z + step * change(z)), None


def hamiltonian_network(setup, step, substeps=8):
    states, _, derivatives = training_pairs(setup, step)
    energy, parameters = network(setup, 1)

    def field(q, p, training=False):
        z = torch.cat([q, p], dim=1).requires_grad_()
        by_q, by_p = torch.autograd.grad(energy(z).sum(), z, create_graph=training)[0].chunk(2, dim=1)
        return by_p, -by_q

    def leapfrog(z):
        """The implicit form, since H need not be separable."""
        (q, p), half = z.chunk(2, dim=1), step / substeps / 2
        for _ in range(substeps):
            middle = p
            for _ in range(3):
                middle = p + half * field(q, middle)[1]
            end, velocity = q, field(q, middle)[0]
            for _ in range(3):
                end = q + half * (velocity + field(end, middle)[0])
            q, p = end, middle + half * field(end, middle)[1]
        return torch.cat([q, p], dim=1)

    minimise(lambda: (torch.cat(field(*states.chunk(2, dim=1), True), dim=1) - derivatives).square().mean(), parameters)
    return leapfrog, lambda z: energy(torch.asarray(z)).detach().numpy()[:, 0]


def symplectic_network(setup, step, layers=6):
    states, successors, _ = training_pairs(setup, step)
    size = states.shape[1]
    kinds = tuple(ROTOR if np.ptp(q) > 2 * np.pi else LIBRATING for q in states.numpy().T[: size // 2])
    frame = LinearMap(kinds, np.zeros(size), np.ones(size), np.eye(size))
    turns = np.pi / 2 * np.outer(np.arange(layers) % 2, np.ones(size // 2))
    weights = torch.tensor(initial_weights(np.random.default_rng(0), frame, layers, WIDTH, 0.01), requires_grad=True)

    def advance(z):
        return shear(frame, turns, weights, z.T, xp=torch).T

    minimise(lambda: (advance(states) - successors).square().mean(), [weights])
    return advance, None


BASELINES = {"Plain network": plain_network, "HNN": hamiltonian_network, "SympNet": symplectic_network}


def rollout(advance, start, steps):
    states = [torch.tensor([start], dtype=torch.float64)]
    for _ in range(steps):
        states.append(advance(states[-1]).detach())
    return torch.cat(states).numpy()
