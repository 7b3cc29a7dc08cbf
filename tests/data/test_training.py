import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import geomsindy as gs

X = np.arange(10.0).reshape(2, 5)
COLUMNS = {"a": X[0], "b": X[1]}


@pytest.mark.parametrize(
    ("x", "axis", "names"),
    [
        (X, None, None),
        (X.T, 0, None),
        (list(X.T), None, None),
        (X.T.tolist(), None, None),
        (X.astype(np.uint8), None, None),
        (X.astype(object), None, None),
        (COLUMNS, None, ("a", "b")),
        (pd.DataFrame(COLUMNS), None, ("a", "b")),
        (pd.DataFrame(X.T), None, None),
        (pl.DataFrame(COLUMNS), None, ("a", "b")),
        (pd.DataFrame(COLUMNS).to_records(index=False), None, ("a", "b")),
    ],
)
def test_every_layout_gives_the_same_snapshots(x, axis, names):
    data = gs.TrainingData(x, x, axis=axis)
    assert (data.nsamples, data.dimension, data.names) == (5, 2, names)
    assert_array_equal(data.x, X)
    assert_array_equal(data.xdot, X)


def test_a_square_array_is_read_by_columns_and_a_vector_as_one_variable():
    assert_array_equal(gs.TrainingData(X[:, :2], X[:, :2]).x, X[:, :2])
    assert gs.TrainingData(X[0], X[1]).x.shape == (1, 5)


def test_derivatives_in_a_frame_are_matched_by_name():
    frame = pd.DataFrame(COLUMNS)
    assert_array_equal(gs.TrainingData(frame, -frame[["b", "a"]]).xdot, -X)


def test_default_names_depend_on_the_method():
    data = gs.TrainingData(np.ones((4, 5)), np.ones((4, 5)))
    assert data.state_names() == ("x0", "x1", "x2", "x3")
    assert data.state_names(hamiltonian=True) == ("q0", "q1", "p0", "p1")
    with pytest.raises(ValueError, match="odd dimension 3"):
        gs.TrainingData(np.ones((3, 5)), np.ones((3, 5))).state_names(hamiltonian=True)


def test_inputs_and_pickling():
    data = pickle.loads(pickle.dumps(gs.TrainingData(X, X, inputs={"u": X[0][:, None], "gain": 2})))
    assert_array_equal(data.inputs["u"], X[0])
    assert_array_equal(data.inputs["gain"], [2] * 5)


def test_ten_million_mapped_samples_are_checked_without_a_copy(tmp_path):
    mapped = np.memmap(tmp_path / "states.bin", np.float32, "w+", shape=(10**7, 2))
    tracemalloc.start()
    data = gs.TrainingData(mapped, mapped, axis=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6
    assert np.may_share_memory(data.x, mapped)
    mapped[9_999_998, 1] = np.inf
    with pytest.raises(ValueError, match="inf at sample 9999998"):
        gs.TrainingData(mapped, mapped, axis=0)


def test_dask_arrays_stay_lazy_and_are_checked_when_computed():
    states = np.ones((40, 2))
    states[33, 1] = np.nan
    data = gs.TrainingData(da.from_array(states, chunks=(10, 2)), da.ones((40, 2), chunks=(10, 2)), axis=0)
    assert_array_equal(data.xdot.compute(), np.ones((2, 40)))
    with pytest.raises(ValueError, match="nan at sample 33"):
        data.x.compute()


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "message"),
    [
        ((X.T, X.T), {}, ValueError, "axis=0 if rows .* axis=1 if columns"),
        ((X, X), {"axis": 2}, ValueError, "axis is 2"),
        ((X, X[:, :4]), {}, ValueError, "5 snapshots of dimension 2, but xdot has 4"),
        ((X,), {}, TypeError, "from_series"),
        ((X[:, :0], X[:, :0]), {}, ValueError, "empty"),
        ((X + 0j, X), {}, ValueError, "complex"),
        ((X[None], X[None]), {}, ValueError, "must be a 2-D array"),
        (([[1, 2], [3]], X), {}, ValueError, "ragged"),
        ((X, np.where(X == 8, np.nan, X)), {}, ValueError, "xdot is not finite: it has nan at sample 3"),
        ((np.ma.masked_equal(X, 2), X), {}, ValueError, "at sample 2"),
        ((X, X), {"names": ["a"]}, ValueError, "1 entries.* 2 variables"),
        ((X, X), {"names": ["a", "a"]}, ValueError, "Duplicate name 'a'"),
        ((X, X), {"names": {"a", "b"}}, TypeError, "in the order"),
        ((X, X), {"names": ["a", "b"], "inputs": {"a": X[0]}}, ValueError, "Duplicate name 'a'"),
        ((X, X), {"inputs": {"u": X[0, :3]}}, ValueError, "'u' has shape .* 5 snapshots"),
        ((X, X), {"inputs": X[0]}, TypeError, "map names to samples"),
    ],
)
def test_bad_input_names_its_cause(arguments, keywords, error, message):
    with pytest.raises(error, match=message):
        gs.TrainingData(*arguments, **keywords)
