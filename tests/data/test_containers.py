"""Masks, calendars and indices keep their meaning, whatever holds them."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geomsindy as gs

from_series, from_frame = gs.TrajectoryData.from_series, gs.TrajectoryData.from_frame


@pytest.mark.parametrize("dtype", [float, np.float32, int])
def test_the_mask_of_a_dask_array_marks_missing_values(dtype):
    plain = np.arange(20).astype(dtype)
    masked = dask.array.ma.masked_equal(dask.array.from_array(plain, chunks=7), 9)
    expected = np.where(plain == 9, np.nan, plain)
    for x in (masked, masked[None], [masked], {"x": masked}):
        assert_array_equal(from_series(x, np.arange(20)).states[:, 0], expected)
    assert_array_equal(from_series(plain, 1.0, inputs={"u": masked * 2}).inputs["u"], 2 * plain)
    with pytest.raises(ValueError, match="time at sample 9"):
        from_series(plain, masked)
    with pytest.raises(ValueError, match="sample 9"):
        gs.identify(gs.TrainingData(masked, plain), gs.SINDy(gs.PolynomialBasis(1)))
    with pytest.raises(ValueError, match="sample 9"):
        gs.evaluate(masked[None], gs.PolynomialBasis(1))
    assert np.isnan(gs.ODESystem({"x": "-x"}).predict(masked)[9])


def test_a_masked_datetime_is_a_missing_time():
    with pytest.raises(ValueError, match="time at sample 1 is NaT"):
        from_series(np.ones(3), np.ma.array(np.arange(3).astype("datetime64[s]"), mask=[0, 1, 0]))


def test_nanosecond_stamps_may_span_centuries():
    days = np.arange("1700", "2250", 10, dtype="datetime64[Y]").astype("datetime64[D]")
    seconds, fine = 86400.0 * (days - days[0]).astype(int), days.astype("datetime64[ns]")
    for stamps in (fine, pd.DatetimeIndex(fine, tz="UTC"), list(pd.DatetimeIndex(fine))):
        data = from_series(seconds, stamps)
        assert_allclose([data.times, data.elapsed], [seconds, seconds], rtol=1e-15)
    assert_allclose(from_series(seconds, fine.view(np.int64)).elapsed, 1e9 * seconds, rtol=1e-15)
    early = days - np.timedelta64(100_000, "D")
    assert_allclose(from_series([seconds, seconds], [early, fine]).times, np.r_[seconds, seconds + 8.64e9], rtol=1e-15)


def test_periods_count_from_their_starts():
    periods = pd.period_range("2024-01", periods=4, freq="M")
    frame = pd.DataFrame({"month": periods, "x": [1.0, 2, 3, 4]})
    for data in (
        from_frame(frame, time="month"),
        from_frame(frame.set_index("month"), time="index"),
        from_series(frame["x"], list(periods)),
    ):
        assert_array_equal(data.times / 86400, [0, 31, 60, 91])
    with pytest.raises(ValueError, match="'month' has dtype period"):
        from_frame(frame, time=1.0)


def test_runs_are_named_by_any_mix_of_index_levels_and_columns():
    index = pd.MultiIndex.from_product([["a", "b"], [1, 2], [0.0, 0.1, 0.2]], names=["rig", "trial", "t"])
    frame = pd.DataFrame({"x": np.arange(12.0)}, index)
    for table in (frame, frame.reset_index("trial")):
        for run in (["rig", "trial"], ("rig", "trial")):
            data = from_frame(table, time="t", run=run)
            assert (data.run_starts.tolist(), data.names) == ([0, 3, 6, 9, 12], ("x",))
    with pytest.raises(ValueError, match=r"run names 'trail'.*levels \['rig', 'trial', 't'\]"):
        from_frame(frame, time="t", run=["rig", "trail"])
    with pytest.raises(ValueError, match="Name one of them"):
        from_frame(frame, time="index")
