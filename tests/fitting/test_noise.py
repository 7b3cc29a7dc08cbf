import numpy as np
import pytest
from scipy.signal import lfilter

from geomsindy.fitting.noise import difference_noise, serial_correlation, systematic_share


def test_noise_is_measured_through_uneven_times_gaps_and_outliers():
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 50, 8000))
    values = np.sin(times) + 0.02 * rng.standard_normal(8000)
    values[::150] += 3.0
    values[5::11] = np.nan
    assert difference_noise(values[:, None], times, np.zeros(8000, dtype=int)) == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize("rho", [0.0, 0.5, 0.9])
def test_inflation_matches_the_closed_form_of_an_autoregression(rho):
    noise = lfilter([1], [1, -rho], np.random.default_rng(1).standard_normal((100_000, 1)), axis=0)
    correlation, inflation = serial_correlation(noise, 500)
    assert correlation[0] == pytest.approx(rho, abs=0.01)
    assert inflation[0] == pytest.approx((1 + rho) / (1 - rho), rel=0.1)


def test_a_function_of_the_state_is_told_from_noise():
    rng = np.random.default_rng(2)
    states, noise = rng.uniform(-1, 1, (1000, 2)), rng.standard_normal(1000)
    shares = systematic_share(states, np.column_stack([noise, np.sin(3 * states[:, 0])]))
    assert shares[0] == 0
    assert shares[1] > 0.95
