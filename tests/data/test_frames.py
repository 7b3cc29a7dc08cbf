import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geomsindy as gs

from_frame = gs.TrajectoryData.from_frame
COLUMNS = {"time": [0.0, 0.5, 1.0, 1.5], "θ": [1.0, 2.0, 3.0, 4.0], "x pos": [5, 6, 7, 8]}
STATES = [[1, 5], [2, 6], [3, 7], [4, 8]]
FRAME = pd.DataFrame(COLUMNS)
STEPS = [datetime.timedelta(seconds=t) for t in COLUMNS["time"]]
# Summer time begins in Berlin one second after this, so the local clock jumps by an hour.
START = datetime.datetime(2024, 3, 31, 0, 59, 59, tzinfo=datetime.UTC)
DATED = COLUMNS | {"time": [START + step for step in STEPS]}
both_libraries = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


@pytest.mark.parametrize(
    ("frame", "time"),
    [
        (FRAME, "time"),
        (FRAME, FRAME["time"]),
        (FRAME.convert_dtypes(), "time"),
        (FRAME.set_index("time"), "time"),
        (FRAME.set_index("time").rename_axis(None), "index"),
        (FRAME.drop(columns="time"), 0.5),
        (FRAME.assign(time=STEPS), "time"),
        (pd.DataFrame(DATED).set_index("time").tz_convert("Europe/Berlin"), "time"),
        (pd.read_csv(io.StringIO(FRAME.to_csv(index=False).replace("\n", "\n,,\n"))), "time"),
        (pd.read_csv(io.StringIO(FRAME.to_csv(index=False).replace("\n", ",\n"))), "time"),
        (FRAME.to_records(index=False), "time"),
        (pl.DataFrame(COLUMNS), "time"),
        (pl.DataFrame(COLUMNS | {"time": STEPS}), "time"),
        (pl.DataFrame(DATED).with_columns(pl.col("time").dt.convert_time_zone("Europe/Berlin")), "time"),
        (COLUMNS, "time"),
    ],
)
def test_every_kind_of_frame_and_clock_gives_the_same_data(frame, time):
    data = from_frame(frame, time=time)
    assert (data.names, data.timestep) == (("θ", "x pos"), 0.5)
    assert_array_equal(data.states, STATES)
    assert_allclose(data.times, COLUMNS["time"])


@both_libraries
def test_interleaved_runs_inputs_and_nulls(library):
    columns = {"rig": list("babab"), "t": [0, 0, 1, 1, 2], "x": [1, 2, None, 4, 5], "u": [6, 7, 8, 9, 10]}
    data = from_frame(library.DataFrame(columns), time="t", run="rig", inputs=["u"], second_order=True)
    assert data.state_names() == ("x", "x_dot")
    assert data.run_starts.tolist() == [0, 3, 5]
    assert_array_equal(data.states[:, 0], [1, np.nan, 5, 2, 4])
    assert_array_equal(data.inputs["u"], [6, 8, 10, 7, 9])


@both_libraries
def test_several_columns_label_the_runs(library):
    columns = {"rig": list("aaaabb"), "trial": [1, 1, 2, 2, 1, 1], "t": [0, 1] * 3, "x": list(range(6))}
    data = from_frame(library.DataFrame(columns), time="t", run=["rig", "trial"])
    assert (data.names, data.run_starts.tolist()) == (("x",), [0, 2, 4, 6])


def test_columns_select_and_order_the_variables():
    data = from_frame(FRAME.assign(note="ok"), time="time", columns=["x pos", "θ"], names=["q", "p"], axis=0)
    assert data.names == ("q", "p")
    assert_array_equal(data.states[:, ::-1], STATES)


def test_a_whole_step_is_not_taken_for_a_numbered_column():
    data = gs.TrajectoryData.from_series(pd.DataFrame(STATES), 1)
    assert_array_equal(data.states, STATES)


def test_runs_as_frames_are_matched_by_name():
    data = gs.TrajectoryData.from_series([FRAME[["θ", "x pos"]], FRAME[["x pos", "θ"]]], FRAME["time"])
    assert_array_equal(data.states, STATES * 2)


@both_libraries
@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        ({"θ": ["1.0", "2.0", "ERR", "4.0"]}, {}, "Column 'θ' holds text, such as 'ERR' in row 2"),
        ({"time": ["0", "0,5", "1", "1,5"]}, {}, "time column 'time' holds text, such as '0,5' in row 1"),
        ({"time": [0.0, 0.5, 0.5, 1.0]}, {}, "0.5 is repeated at row 2"),
        ({"time": [0.0, 0.5, None, 1.0]}, {}, "time at row 2"),
        ({"time": [1, 1, 2, 0], "rig": [1, 2, 1, 2]}, {"run": "rig"}, "out of order at row 3"),
        ({"rig": ["a", "a", None, "b"]}, {"run": "rig"}, "label is missing at row 2"),
        ({"Unnamed: 0": [0, 1, 2, 3]}, {}, "'Unnamed: 0' has no header"),
        ({}, {"columns": ["y"]}, "columns names 'y', but the frame's columns are"),
        ({}, {"run": "rig"}, "run names 'rig'"),
        ({}, {"axis": 1}, "rows of a frame"),
    ],
)
def test_errors_name_the_column_or_row(library, change, keywords, message):
    with pytest.raises(ValueError, match=message):
        from_frame(library.DataFrame(COLUMNS | change), time="time", **keywords)


def test_frames_without_samples_are_refused():
    with pytest.raises(ValueError, match="no rows"):
        from_frame(FRAME[:0], time="time")
    with pytest.raises(ValueError, match="at least two samples"):
        from_frame(FRAME * np.nan, time="time")
    with pytest.raises(TypeError, match="collect"):
        from_frame(pl.LazyFrame(COLUMNS), time="time")
