"""The paper's recipe: L-BFGS on the unit loss of Eq. 9, then Adam on the losses of Eqs. 11 to 13."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.autograd.functional import jvp

from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.encoder import Encoder, LinearMap, latent_actions, shear
from geomsindy.busynet.head import HeadFit
from geomsindy.busynet.tori import Torus
from geomsindy.busynet.training import initial_weights

if TYPE_CHECKING:
    from geomsindy.busynet.method import BuSyNet

_UNIT_EPOCHS = 100


def learn_degree(units: UnitConstraint) -> Fraction:
    """The exponent of the actions that minimises ‖D_in Ψ − D_out‖², as the fraction within a thousandth of it."""
    inputs, output = (torch.asarray(np.array(matrix, float)) for matrix in (units.inputs, units.output))
    exponents = torch.zeros(inputs.shape[1], 1, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([exponents], line_search_fn="strong_wolfe", tolerance_change=1e-20)

    def unit_loss() -> torch.Tensor:
        optimiser.zero_grad()
        loss = (inputs @ exponents - output).square().sum()
        loss.backward()
        return loss

    for _ in range(_UNIT_EPOCHS):
        optimiser.step(unit_loss)
    # The paper keeps the rounded number, but 1.333 for 4/3 would not give an energy.
    learnt = round(exponents[0].item(), 3)
    fractions = (Fraction(round(learnt * denominator), denominator) for denominator in range(1, 1001))
    return next(fraction for fraction in fractions if abs(fraction - learnt) <= 5e-4)


def train_as_published(
    method: "BuSyNet",
    frame: LinearMap,
    tori: Sequence[Torus],
    head: HeadFit,
    epochs: int,
    advance: Callable[[int], object],
) -> tuple[Encoder, HeadFit]:
    """Train the network and the coefficients of H together, on all the samples and their numerical derivatives."""
    spectrum, degrees = head.spectrum, len(frame.kinds)
    runs = [torus.orbit.samples(range(2 * degrees)) for torus in tori]
    points = [frame.enter(states.T) for _, states in runs]
    rates = [
        np.gradient(w, times * spectrum.rate, axis=1, edge_order=2) for w, (times, _) in zip(points, runs, strict=True)
    ]
    inputs, velocities = torch.asarray(np.hstack(points)), torch.asarray(np.hstack(rates))
    actions, signs, moving = (
        torch.asarray(np.repeat(values, [len(times) for times, _ in runs], axis=0).T)
        for values in (spectrum.actions, spectrum.signs, spectrum.measured)
    )

    layers, rng = method.layers, np.random.default_rng(method.seed)
    # Quarter turns make the layers read positions and momenta in turn, as in the published G-SympNet.
    turns = np.pi / 2 * np.outer(np.arange(layers) % 2, np.ones(degrees))
    weights = torch.tensor(initial_weights(rng, frame, layers, method.width, 0.01), requires_grad=True)
    start = head.coefficients
    if not method.warm_start:
        # Zeros would make 1/H vanish, so the coefficients start as those of a linear layer do, but positive.
        start = rng.uniform(0, 1, len(start)) / np.sqrt(len(start))
    coefficients = torch.tensor(start, requires_grad=True)
    loss_weights = torch.tensor(method.loss_weights, dtype=torch.float64)

    def encode(w: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        w = shear(frame, turns, weights, w, xp=torch)
        angles = [
            torch.atan2(w[pair], w[degrees + pair]) if frame.librating[pair] else w[pair] * frame.scales[pair]
            for pair in range(degrees)
        ]
        return torch.stack(latent_actions(frame, w)) * signs * (frame.action / spectrum.action), torch.stack(angles)

    optimiser = torch.optim.Adam([weights, coefficients], lr=method.learning_rate)
    for _ in range(epochs):
        (learnt, _), (action_rates, angle_rates) = jvp(encode, inputs, velocities, create_graph=True)
        frequencies = torch.stack(head.form.frequencies(coefficients, head.sign, list(learnt.abs()))) * signs
        # A pair at rest has no angle. H holds no angles, so the third loss is the rate of the actions alone.
        errors = (learnt - actions, (frequencies - angle_rates) * moving, action_rates)
        optimiser.zero_grad()
        (loss_weights @ torch.stack([error.square().sum(dim=0).mean() for error in errors])).backward()
        optimiser.step()
        advance(1)
    return Encoder(frame, turns, weights.detach().numpy()), replace(head, coefficients=coefficients.detach().numpy())
