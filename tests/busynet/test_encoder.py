"""For any weights, the encoder is symplectic, its inverse is exact, and the training's Jacobian is its derivative."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

from geomsindy.busynet.encoder import KINDS, Encoder, LinearMap, symplectic_form
from geomsindy.busynet.framing import fit_frame
from geomsindy.busynet.orbits import read_orbits
from geomsindy.busynet.supervision import Supervision
from geomsindy.busynet.tori import fit_tori
from geomsindy.busynet.training import initial_weights


@st.composite
def encoders(draw):
    """A random encoder, and a state."""
    kinds = tuple(draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=3)))
    rng, degrees = np.random.default_rng(draw(st.integers(0, 2**32))), len(kinds)
    layers, width, gain = draw(st.integers(0, 6)), draw(st.integers(1, 5)), draw(st.floats(0, 0.7))
    librating = np.tile(np.array(kinds) == "librating", 2)
    quadratic = 0.3 * rng.normal(size=(2 * degrees, 2 * degrees)) * np.outer(librating, librating)
    lengths = rng.uniform(0.5, 2, degrees)
    frame = LinearMap(
        kinds,
        centre=rng.normal(size=2 * degrees) * np.concatenate([librating[:degrees], np.ones(degrees)]),
        scales=np.concatenate([lengths, rng.uniform(0.5, 2) / lengths]),
        mixing=expm(symplectic_form(degrees) @ (quadratic + quadratic.T)),
    )
    encoder = Encoder(frame, rng.uniform(0, 7, (layers, degrees)), initial_weights(rng, frame, layers, width, gain))
    return encoder, rng.normal(size=(2 * degrees, 1))


PROPERTY = settings(derandomize=True, max_examples=60, deadline=None)


@PROPERTY
@given(encoders())
def test_the_encoder_is_symplectic(case):
    encoder, state = case
    step, form = 1e-6 * np.eye(len(state)), symplectic_form(len(state) // 2)
    ahead, behind = (np.vstack(encoder.encode(state + sign * step)[::-1]) for sign in (1, -1))
    jacobian = (ahead - behind) / 2e-6
    assert jacobian.T @ form @ jacobian == pytest.approx(form, abs=1e-7 * np.sum(jacobian**2))


@PROPERTY
@given(encoders())
def test_the_inverse_is_exact(case):
    encoder, state = case
    assert encoder.decode(*encoder.encode(state)) == pytest.approx(state, abs=1e-11)


@PROPERTY
@given(encoders())
def test_a_whole_turn_of_a_rotating_angle_changes_only_its_own_angle(case):
    encoder, state = case
    turn = 2 * np.pi * ~encoder.frame.librating[:, None]
    (actions, angles), (later_actions, later_angles) = map(encoder.encode, (state, state + np.vstack([turn, 0 * turn])))
    assert later_actions == pytest.approx(actions, abs=1e-10)
    assert later_angles == pytest.approx(angles + turn, abs=1e-9)


@pytest.mark.parametrize(
    ("rhs", "starts", "angles"),
    [
        (lambda r, _, p, m: [p, m / r**2, m**2 / r**3 - r**-2, 0], [[0.99, 0, 0, 1], [1.2, 0, 0, 1.1]], [1]),
        (lambda q, p: [p, -np.sin(q)], [[0, 6], [0, 7]], [0]),
    ],
    ids=["cyclic", "rotor"],
)
def test_the_jacobian_matches_finite_differences(solve, rhs, starts, angles):
    times, names, rng = np.linspace(0, 15, 300), "abcd", np.random.default_rng(0)
    tori = fit_tori(read_orbits([(times, solve(rhs, z, times)) for z in starts], angles, names), names)
    frame, degrees = fit_frame(tori), len(starts[0]) // 2
    problem = Supervision(frame, tori, np.zeros((2, degrees, degrees)), 8)
    turns, weights = rng.uniform(0, 3, (4, degrees)), initial_weights(rng, frame, 4, 2, 0.02)
    steps = 1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)
    slopes = [
        (problem.residuals(turns, weights + s, 0) - problem.residuals(turns, weights - s, 0)) / 2e-6 for s in steps
    ]
    # The Jacobian leaves out how the best phases move, which has no effect on the gradient.
    residuals = problem.residuals(turns, weights, 0)
    gradient = np.array(slopes) @ residuals
    assert problem.jacobian(turns, weights, 0) @ residuals == pytest.approx(gradient, abs=1e-6 * np.abs(gradient).max())
