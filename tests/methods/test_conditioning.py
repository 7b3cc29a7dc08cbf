"""A derivative fit to an ill-conditioned library has the accuracy of QR, however its rows were reduced."""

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
