"""A derivative fit to an ill-conditioned library finds its terms, and with the accuracy of QR."""

import numpy as np
import pytest

import geomsindy as gs

pytestmark = pytest.mark.filterwarnings("ignore::geomsindy.errors.IdentificationWarning")

RNG = np.random.default_rng(0)
X, NOISE = RNG.uniform(1, 3, 6000), RNG.standard_normal(6000)
POWERS = np.vander(X, 7, increasing=True)  # Its unit columns have a condition number of about 10⁶.


def fit(rates, **options):
    return gs.identify(gs.TrainingData(X, rates), gs.SINDy(gs.CompoundBasis(polyorder=6), **options))


def least_squares(columns, rates):
    scale = np.linalg.norm(columns, axis=0)
    return np.linalg.lstsq(columns / scale, rates)[0] / scale


@pytest.mark.parametrize("threshold", [None, 0.1])
@pytest.mark.parametrize("rates", [X - X**3 + 1e-3 * NOISE, 100 * (X - 2) ** 6 + 1e-2 * NOISE], ids=["few", "all"])
def test_the_coefficients_are_the_least_squares_ones_of_their_terms(rates, threshold):
    found = fit(rates, threshold=threshold).coefficients[:, 0]
    np.testing.assert_allclose(found[found != 0], least_squares(POWERS[:, found != 0], rates), rtol=1e-9)
    assert np.count_nonzero(found) in (2, 7)


def test_a_threshold_that_is_within_a_hair_of_a_coefficient_falls_on_the_right_side():
    rates = X - X**3 + 0.1 * NOISE
    full = least_squares(POWERS, rates)
    for size in np.abs(full)[np.abs(full) > np.abs(full).min()]:
        for threshold in size * (1 + np.array([-1e-7, 1e-7])):
            found = fit(rates, threshold=threshold, nloops=1).coefficients[:, 0]
            np.testing.assert_array_equal(found != 0, np.abs(full) > threshold)


def test_exact_rates_leave_only_rounding():
    assert fit(X - X**3).error < 1e-13


@pytest.mark.parametrize("seed", [2, 4])
def test_squares_of_momenta_beat_the_products_that_a_zero_total_makes_alike(seed):
    rng, toda = np.random.default_rng(seed), gs.systems.toda(6)
    start = rng.normal(0, 0.6, 12)
    start[6:] -= start[6:].mean()
    rates = toda.predict(x := toda.simulate(start, 0.05 * np.arange(1000)))
    x, rates = x + 0.02 * rng.standard_normal(x.shape), rates + 0.05 * rates.std(0) * rng.standard_normal(x.shape)
    basis = gs.hamiltonian_basis(2) + gs.ExponentialBasis(gs.Differences(range(6)), rates=(1, -1))
    assert gs.identify(gs.TrainingData(x, rates, axis=0), gs.HamiltonianSINDy(basis)).nterms == 12
