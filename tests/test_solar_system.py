import numpy as np

from examples import solar_system


def test_newtons_law_is_found_in_the_ephemeris():
    result, truth, energy_errors = solar_system.main()
    assert result.nterms == 15
    np.testing.assert_allclose(result.coefficients, truth, rtol=1e-3)
    early, late = (np.abs(half).max() for half in np.array_split(energy_errors, 2))
    assert late < 2 * early < 1e-9
