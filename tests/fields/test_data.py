"""Grids as users have them, and the errors for those that cannot be fitted."""

import numpy as np
import pytest
import xarray as xr

import geomsindy as gs

T, X, U = np.arange(20.0), np.arange(30.0), np.random.default_rng(0).normal(size=(20, 30))


def test_xarray_is_read_by_name_in_any_order():
    values, days = np.random.default_rng(0).normal(size=(4, 6, 5)), np.datetime64("2020-01-01") + np.arange(6)
    variables = {"u": (("lat", "day", "lon"), values), "v": (("lon", "lat", "day"), values.transpose(2, 0, 1))}
    dataset = xr.Dataset(
        variables | {"depth": ("lon", np.arange(5.0))}, {"day": days, "lat": [9, 6, 3, 0], "lon": range(5)}
    )
    data = gs.GridData.from_xarray(dataset, "day", inputs="depth", periodic="lon")
    for field in data.fields.values():
        np.testing.assert_array_equal(field, values.transpose(1, 0, 2)[:, ::-1])
    np.testing.assert_array_equal(data.inputs["depth"][3, 2], np.arange(5))
    assert (data.names, data.times[1], data.space["lat"].tolist()) == (("u", "v"), 86400, [0, 3, 6, 9])
    assert hasattr(gs.GridData.from_xarray(dataset["v"].chunk(day=2), "day").fields["v"], "dask")
    with pytest.raises(ValueError, match="Pass time="):
        gs.GridData.from_xarray(dataset)
    with pytest.raises(ValueError, match="'lon' has no coordinates"):
        gs.GridData.from_xarray(dataset.drop_vars("lon"), "day")


def test_axes_may_be_steps_or_columns():
    data = gs.GridData({"u": U}, 0.5, space={"x": X[:, None]})
    assert (data.times[-1], data.space["x"].shape, data.fields["u"] is U) == (9.5, (30,), True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fields": {"u": U.T}}, "out of order. Transpose"),
        ({"fields": {"u": U[:, 1:]}}, r"does not match the axes \(t: 20, x: 30\)"),
        ({"fields": {"u": U[..., None]}}, "an entry in space for each axis"),
        ({"fields": {"u": U, "v": U[1:]}, "t": 0.1}, "'v' has shape"),
        ({"fields": {"u": U + 1j}}, "real and imaginary parts"),
        ({"fields": U}, "must be a dict"),
        ({"space": {"x": X[::-1]}}, "'x' is out of order.*flip"),
        ({"t": np.roll(T, 3)}, "'t' is out of order at point 3"),
        ({"space": {}}, "one to 3 axes"),
        ({"space": {"u": X}}, "Duplicate name 'u'"),
        ({"periodic": ["y"]}, "periodic names 'y'"),
        ({"periodic": True}, "list of names"),
    ],
)
def test_bad_grids_are_refused(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gs.GridData(**{"fields": {"u": U}, "t": T, "space": {"x": X}} | change)


@pytest.mark.parametrize(
    ("u", "method", "message"),
    [
        (U[:, :8], gs.SINDy(gs.DerivativeBasis(4)), "'x' has too few points, 8.*lower the order"),
        (U[:3], gs.SINDy(gs.DerivativeBasis(1)), "'t' has too few points"),
        (U, gs.SINDy(gs.DerivativeBasis(1) + gs.CustomBasis(["u*u_y"])), r"'u_y'.*axes of space, \['x'\]"),
        (U, gs.SINDy(gs.CustomBasis(["log(u)"])), "log.* is singular"),
        (U, gs.SINDy(gs.CustomBasis(["u/k"]), unknowns="k"), "unknowns= does not apply"),
        (U * np.nan, gs.SINDy(gs.DerivativeBasis(1)), "So many values are missing"),
        (np.where(X == 4, np.inf, U), gs.SINDy(gs.DerivativeBasis(1)), "infinite at t = 0, x = 4"),
    ],
)
def test_impossible_fits_are_refused(u, method, message):
    with pytest.raises(ValueError, match=message):
        gs.identify(gs.GridData({"u": u}, 1.0, space={"x": 1.0}), method)


def test_derivatives_need_a_grid():
    with pytest.raises(ValueError, match="no space axes"):
        gs.identify(gs.TrajectoryData.from_series(U[:, 0], T), gs.SINDy(gs.DerivativeBasis()))
