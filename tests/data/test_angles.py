import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geomsindy as gs

from_series = gs.TrajectoryData.from_series
T = 0.02 * np.arange(2000)
MOTIONS = {
    "swing across the cut": np.pi + np.cos(3 * T),
    "wide swing": np.pi + 2.8 * np.cos(1.6 * T),
    "uneven rotation": 6 * T + 0.4 * np.sin(6 * T),
    "fast rotation": -40 * T,
}


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


@pytest.mark.parametrize("faults", ["", "dropped", "outliers", "gap", "nan", "dropped outliers"])
@pytest.mark.parametrize("motion", MOTIONS)
def test_noisy_wrapped_angles_regain_their_turns(motion, faults):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        angle = MOTIONS[motion] + rng.normal(0, 0.05, len(T))
        outlier = rng.random(len(T)) < 0.01 * ("outliers" in faults)
        missing = rng.random(len(T)) < 0.2 * ("nan" in faults)
        kept = rng.random(len(T)) >= 0.7 * ("dropped" in faults)
        kept[700:900] &= "gap" not in faults
        readings = np.where(outlier, rng.uniform(-np.pi, np.pi, len(T)), wrapped(angle))
        readings[missing] = np.nan

        states = from_series(readings[kept], T[kept], angles=[0]).states[:, 0]
        assert_array_equal(np.isnan(states), missing[kept])
        assert np.ptp((states - angle[kept])[~(outlier | missing)[kept]]) < 1e-9


def test_each_run_starts_on_its_own_branch():
    data = from_series([wrapped(5 * T), wrapped(1 - 5 * T)], [T, T], names=["θ"], angles="θ")
    assert_allclose(data.states[:, 0], np.concatenate([5 * T, 1 - 5 * T]), atol=1e-12)


def test_an_unwrapped_angle_and_other_variables_are_left_alone():
    kept = np.r_[0:500, 900:2000]
    z = np.column_stack([0.3 * T**2, wrapped(5 * T)])[kept]
    assert_array_equal(from_series(z, T[kept], angles=[0]).states, z)


def test_degrees_unwrap_if_declared_and_are_refused_if_not():
    degrees = 7.0 * np.arange(200)
    data = from_series(degrees % 360, 0.1, names=["θ"], angles=["θ"], units={"θ": "deg"})
    assert_allclose(data.states[:, 0], degrees)
    with pytest.raises(ValueError, match=r"'θ' jumps by about 360.*radians"):
        from_series(degrees % 360, 0.1, names=["θ"], angles=["θ"])


def test_slowly_turning_degrees_are_refused_too():
    with pytest.raises(ValueError, match="degrees"):
        from_series((0.5 * np.arange(2000)) % 360, 0.1, angles=[0])
