"""The marginal likelihood of linked segments, against the dense Gaussian that it stands for."""

import numpy as np
import pytest
from scipy.optimize import minimize

from geomsindy.fitting.shooting.forcing import Forcing, likeliest_forcing
from geomsindy.fitting.shooting.links import Links

COUNT, DURATION, NOISE = 60, 0.5, np.array([0.02, 0.05])
TURN = 0.99 * np.array([[np.cos(0.5), np.sin(0.5)], [-np.sin(0.5), np.cos(0.5)]])
NO_ROWS = np.zeros((1, 2))


def chain(variance, push=0.0, seed=0):
    """Links between noisy readings of z ← TURN z + a u + forcing, about a = 0, and the readings and u themselves."""
    rng, states = np.random.default_rng(seed), [np.ones(2)]
    drive = rng.standard_normal((COUNT, 2))
    for step, kick in enumerate(rng.standard_normal((COUNT, 2)) * np.sqrt(DURATION * np.array(variance))):
        states.append(TURN @ states[-1] + 0.3 * drive[step] + kick + [0, push * DURATION])
    readings = states + NOISE * rng.standard_normal((COUNT + 1, 2))
    ends = np.dstack([readings[1:] - readings[:-1] @ TURN.T, np.tile(TURN, (COUNT, 1, 1)), drive])
    covariances, changes = np.tile(np.diag(NOISE**2), (COUNT + 1, 1, 1)), np.zeros((COUNT + 1, 2, 2))
    return (
        Links(np.arange(COUNT), np.full(COUNT, DURATION), ends, changes, covariances, np.ones(2, bool)),
        readings,
        drive,
    )


def dense_deviance(readings, drive, variance, restricted=False):
    """−2 ln L of the readings themselves, with the first state integrated out, and a at its best or integrated out."""
    powers = [np.linalg.matrix_power(TURN, n) for n in range(COUNT + 1)]
    carry = np.block([[powers[i - j] * (i >= j) for j in range(COUNT + 1)] for i in range(COUNT + 1)])
    start, later = carry[:, :2], carry[:, 2:]
    covariance = np.diag(np.tile(NOISE**2, COUNT + 1)) + later * np.tile(DURATION * variance, COUNT) @ later.T
    root = np.linalg.cholesky(covariance)
    design, target = np.linalg.solve(root, np.c_[start, later @ drive.ravel()]), np.linalg.solve(root, readings.ravel())
    integrated = design[:, : 2 + restricted]
    misfit = np.linalg.lstsq(design, target)[1][0]
    return misfit + np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(integrated.T @ integrated)[1]


def test_deviances_differ_as_those_of_the_readings_do():
    links, readings, drive = chain([0.0, 0.01])
    low, high = np.array([1e-6, 1e-5]), np.array([3e-3, 2e-2])
    found = Forcing(links, NO_ROWS, high, Forcing(links, NO_ROWS, low)).evidence
    assert found == pytest.approx(dense_deviance(readings, drive, low) - dense_deviance(readings, drive, high))


def test_the_likeliest_forcing_is_near_the_dense_optimum():
    links, readings, drive = chain([0.002, 0.03])
    best = minimize(
        lambda logs: dense_deviance(readings, drive, np.exp(logs), True), [-5, -5], method="Powell", tol=0.01
    )
    found = likeliest_forcing(links, NO_ROWS)
    assert dense_deviance(readings, drive, found.variance, True) < best.fun + 1
    np.testing.assert_allclose(found.variance, [0.002, 0.03], rtol=0.6)


def test_noise_and_a_wrong_coefficient_are_not_taken_for_a_forcing():
    assert max(likeliest_forcing(chain([0, 0], seed=seed)[0], NO_ROWS).evidence for seed in range(30)) < 10


def test_a_cause_gets_its_size():
    forcing = likeliest_forcing(chain([0, 0], push=0.2)[0], NO_ROWS)
    gain, sizes = forcing.explained_by(np.tile(np.eye(2), (COUNT, 1, 1)))
    np.testing.assert_allclose(sizes, [0, 0.2], atol=0.02)
    assert gain > forcing.freedom.sum() / 2
