import datetime

import numpy as np
import pandas as pd
import pint
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geomsindy as gs

from_series = gs.TrajectoryData.from_series
T = 0.01 * np.arange(50)
Z = np.column_stack([np.sin(T), np.cos(T)])


@pytest.mark.parametrize(
    ("x", "t", "axis"),
    [
        (Z, T, None),
        (Z.T, T, None),
        (Z.T, 0.01, None),
        (Z, 0.01, 0),
        (list(Z), 0.01, None),
        (list(Z.T), T.tolist(), None),
        (Z, T[:, None], None),
        (Z.T, T[None], None),
        (Z, T + 1.7e9, None),
        (Z, T.astype(np.float32), None),
        (Z, pd.to_datetime(T + 1.7e9, unit="s"), None),
        (Z, pd.to_timedelta(T, unit="s"), None),
        (Z.T, datetime.timedelta(milliseconds=10), None),
        (Z, [datetime.time(12, 0, 0, 10_000 * k) for k in range(50)], None),
    ],
)
def test_every_layout_and_clock_gives_the_same_series(x, t, axis):
    data = from_series(x, t, axis=axis)
    assert_array_equal(data.states, Z)
    assert_allclose(data.elapsed, T, rtol=1e-14)
    assert (data.timestep, data.nsamples, data.dimension) == (0.01, 49, 2)


def test_the_data_is_copied_and_read_only():
    z = Z.copy()
    data = from_series(z, T)
    z[:] = 0
    assert_array_equal(data.states, Z)
    assert not data.states.flags.writeable


def test_dropped_frames_near_the_unix_epoch_return_to_their_grid():
    frames = np.flatnonzero(np.random.default_rng(0).random(5000) > 0.7)
    data = from_series(frames, 1.7e9 + frames / 30)
    assert data.timestep is None
    assert_allclose(data.elapsed, (frames - frames[0]) / 30, rtol=1e-13)


def test_truly_uneven_times_are_left_alone():
    t = 1.7e9 + np.cumsum(np.random.default_rng(0).uniform(0.009, 0.011, 50))
    assert_array_equal(from_series(Z, t).elapsed, t - t[0])


@pytest.mark.parametrize("t", [np.array([-100, 0, 100], np.int8), 17 * 10**17 + np.array([1, 101, 201])])
def test_whole_stamps_neither_overflow_nor_round(t):
    data = from_series(np.array([250, 3, 255], np.uint8), t)
    assert data.elapsed.tolist() == [0, 100, 200]
    assert np.diff(data.states[:, 0]).tolist() == [-247, 252]


def test_hundreds_of_unequal_runs_some_of_them_square():
    lengths = np.random.default_rng(0).integers(2, 9, 300)
    data = from_series([Z[:n] for n in lengths], [1.7e9 + 7.3 * k + T[:n] for k, n in enumerate(lengths)])
    assert data.timestep == 0.01
    assert_array_equal(np.diff(data.run_starts), lengths)
    assert_array_equal(data.states, np.concatenate([Z[:n] for n in lengths]))


def test_runs_may_share_their_times_and_inputs():
    data = from_series(np.stack([Z, 2 * Z]), T, inputs={"u": T, "v": [T, -T], "w": T[:, None]})
    assert_array_equal(data.runs[1][1], 2 * Z)
    assert_array_equal(data.inputs["u"], np.tile(T, 2))
    assert_array_equal(data.inputs["w"], np.tile(T, 2))
    assert_array_equal(data.inputs["v"], np.concatenate([T, -T]))


def test_runs_without_two_measured_samples_are_dropped():
    data = from_series([Z[:1], Z, Z * np.nan], [T[:1], T, T])
    assert_array_equal(data.states, Z)
    assert data.run_starts.tolist() == [0, 50]


def test_missing_states_stay_missing_and_missing_inputs_are_interpolated():
    hidden = np.zeros(Z.shape, bool)
    hidden[7, 1] = True
    data = from_series(np.ma.array(Z, mask=hidden), T, inputs={"u": np.where(hidden[:, 1], np.nan, 3 * T)})
    assert_array_equal(np.isnan(data.states), hidden)
    assert_allclose(data.inputs["u"], 3 * T)


def test_second_order_adds_velocities():
    data = from_series(Z[:, 0], T, names="θ", second_order=True)
    assert (data.dimension, data.state_names(hamiltonian=True)) == (2, ("θ", "θ_dot"))


def test_units_are_recorded_and_numbers_kept():
    unit = pint.UnitRegistry()
    data = from_series([Z[:, 0] * unit.cm, Z[:, 1]], T * unit.ms, names=["q", "p"], units={"p": "g*cm/s"})
    assert data.units == {"t": "millisecond", "q": "centimeter", "p": "g*cm/s"}
    assert_array_equal(data.states, Z)


def test_pairs_join_into_runs_where_they_chain():
    order = np.r_[0:10, 20:25, 40]
    data = gs.TrajectoryData(Z[order].T, Z[order + 1].T, 0.01)
    assert (data.nsamples, data.dimension, data.timestep) == (16, 2, 0.01)
    assert data.run_starts.tolist() == [0, 11, 17, 19]
    assert_array_equal(data.states, Z[np.r_[0:11, 20:26, 40:42]])


def test_unrelated_pairs_are_runs_of_two():
    x, y = np.random.default_rng(0).normal(size=(2, 8, 2))
    data = gs.TrajectoryData(list(x), list(y), 0.01)
    assert (data.nsamples, data.dimension, data.timestep) == (8, 2, 0.01)
    assert_array_equal(data.states.reshape(8, 2, 2), np.stack([x, y], axis=1))


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: from_series(Z, 0.01), ValueError, "axis=0"),
        (lambda: from_series(Z, T[:-1]), ValueError, "49 times"),
        (lambda: from_series(Z, None), TypeError, "t is None"),
        (lambda: from_series(Z.T, -0.01), ValueError, "positive"),
        (lambda: from_series(Z, changed(T, 9, 0.0)), ValueError, "out of order at sample 9"),
        (lambda: from_series([Z, Z], [T, changed(T, 9, T[8])]), ValueError, "repeated at sample 9 of run 1"),
        (lambda: from_series(Z, changed(T, 9, np.nan)), ValueError, "time at sample 9 is nan"),
        (lambda: from_series(changed(Z, (9, 1), np.inf), T), ValueError, "'x1' is not finite.* sample 9"),
        (lambda: from_series(Z * [1, np.nan], T), ValueError, "'x1' is NaN at every sample"),
        (lambda: from_series(Z * np.nan, T), ValueError, "two measured samples"),
        (lambda: from_series([1.0], [0.0]), ValueError, "at least two samples"),
        (lambda: from_series([Z, Z[:, :1]], T), ValueError, "number of variables"),
        (lambda: from_series([Z, Z], [T, T, T]), ValueError, "2 runs, but t has 3"),
        (lambda: from_series(Z, T, angles=["phi"]), ValueError, "angles names 'phi'"),
        (lambda: from_series(Z, T, angles=[2]), ValueError, "out of range"),
        (lambda: from_series(Z, T, units={"phi": "m"}), ValueError, "units names 'phi'"),
        (lambda: from_series(Z, T, inputs={"t": T}), ValueError, "named 't'"),
        (lambda: from_series(Z, T, names=["x", "x_dot"], second_order=True), ValueError, "Duplicate name 'x_dot'"),
        (lambda: gs.TrajectoryData(Z, T), TypeError, "from_series"),
        (lambda: gs.TrajectoryData(Z.T, Z.T, T), TypeError, "one time step"),
        (lambda: gs.TrajectoryData(Z.T, Z.T[:, 1:], 0.01), ValueError, "shapes must match"),
    ],
)
def test_bad_input_names_its_cause(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_each_run_may_have_its_own_constant_input():
    data = gs.TrajectoryData.from_series([np.ones((1, 4)), np.ones((1, 3))], 0.1, inputs={"k": [0.5, 2]})
    assert data.inputs["k"].tolist() == [0.5] * 4 + [2] * 3


def test_runs_with_large_stamps_each_get_their_own_even_step():
    steps, ticks = (0.001, 0.0013), np.arange(50)
    data = gs.TrajectoryData.from_series([np.ones((50, 1))] * 2, [1.7e9 + step * ticks for step in steps])
    assert np.diff(data.elapsed.reshape(2, 50)) == pytest.approx(np.outer(steps, np.ones(49)), rel=1e-6)


def test_datetimes_in_several_zones_are_on_one_clock():
    zones = [datetime.timezone(datetime.timedelta(hours=hours)) for hours in (0, 2, 1)]
    stamps = [datetime.datetime(2024, 1, 1, hour, tzinfo=zone) for hour, zone in zip((0, 3, 3), zones, strict=True)]
    assert gs.TrajectoryData.from_series([1.0, 2.0, 3.0], stamps).times.tolist() == [0, 3600, 7200]
