"""What the equations of fields can do: print, save, run and draw."""

import pickle
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure

import geomsindy as gs

RING = 2 * np.pi * np.arange(64) / 64


def written(equations, axes="x", inputs=()):
    """A result in which every coefficient was fixed."""
    ones = np.ones((14,) * (1 + len(axes)))
    fields, space = dict.fromkeys(equations, ones), dict.fromkeys(axes, 1.0)
    data = gs.GridData(fields, 1.0, space=space, inputs=dict.fromkeys(inputs, ones))
    fixed = {(name, term): value for name, terms in equations.items() for term, value in terms.items()}
    with warnings.catch_warnings(action="ignore"):
        return gs.identify(
            data, gs.SINDy({name: gs.CustomBasis(list(own)) for name, own in equations.items()}, fixed=fixed)
        )


def test_it_prints_as_a_partial_differential_equation(found):
    assert str(found).startswith("u_t = −1.000 u u_x + 0.1000 u_xx")
    assert found.latex().startswith(r"\frac{\partial {u}}{\partial t} =")
    assert found.to_frame()["term"].tolist() == ["u u_x", "u_xx"]
    assert [other.nterms for other in found.alternatives] == [0, 1, 3, 4, 5]


def test_it_survives_a_file_and_a_pickle(found, burgers, grid, tmp_path):
    gs.save(found, tmp_path / "model.json")
    start = burgers(*grid)[0]
    for copy in (gs.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(found))):
        assert (str(copy), copy.equations, copy.method) == (str(found), found.equations, found.method)
        np.testing.assert_allclose(copy.covariance, found.covariance)
        np.testing.assert_array_equal(copy.simulate(start, [0, 0.1]), found.simulate(start, [0, 0.1]))


def test_it_runs_on_its_own_grid(found, burgers, grid):
    u = burgers(*grid)
    np.testing.assert_allclose(found.simulate(u[0], grid[0]), u, atol=1e-5)
    np.testing.assert_allclose(found.simulate({"u": u[0]}, [0, 6])["u"], u[[0, -1]], atol=1e-5)


def test_a_grid_may_end_on_its_first_point(burgers, grid):
    t, x = grid[0], np.linspace(0, 2 * np.pi, 129)
    u = burgers(t, x)
    noisy = u + 1e-3 * np.random.default_rng(0).normal(size=u.shape)
    result = gs.identify(gs.GridData({"u": noisy}, t, space={"x": x}, periodic="x"), gs.SINDy(gs.DerivativeBasis()))
    np.testing.assert_allclose(result.simulate(u[0], t), u, atol=1e-3)


def test_a_soliton_of_a_stiff_dispersive_equation():
    x, t = np.linspace(-20, 20, 256, endpoint=False), np.array([0, 1.5, 4.0])
    exact = 1 / np.cosh((x - 2 * t[:, None] + 4) / 2**0.5) ** 2
    run = written({"u": {"u*u_x": -6, "u_xxx": -1}}).simulate(exact[0], t, space={"x": x})
    np.testing.assert_allclose(run, exact, atol=1e-5)


def test_a_soliton_of_two_coupled_fields():
    x, t = np.linspace(-20, 20, 256, endpoint=False), np.array([0, 2.0])
    model = written({"u": {"v_xx": -0.5, "(u**2 + v**2)*v": -1}, "v": {"u_xx": 0.5, "(u**2 + v**2)*u": 1}})
    exact = np.exp(0.5j * t[:, None]) / np.cosh(x)
    run = model.simulate([exact[0].real, exact[0].imag], t, space={"x": x})
    np.testing.assert_allclose(run[:, 0] + 1j * run[:, 1], exact, atol=1e-6)


@pytest.mark.parametrize("sampled", [False, True])
def test_an_input_drives_a_fourth_order_equation_in_two_dimensions(sampled):
    x, y, t = RING[::2], RING[::4], np.linspace(0, 1, 41)
    shape = np.sin(x[:, None] + 2 * y)

    def drive(time):
        return np.multiply.outer(np.cos(time) + 4 * np.sin(time), shape)

    model = written({"u": {"u_xxyy": -1, "f": 1}}, "xy", "f")
    run = model.simulate(0 * shape, t, space={"x": x, "y": y}, inputs={"f": drive(t) if sampled else drive})
    np.testing.assert_allclose(run, np.multiply.outer(np.sin(t), shape), atol=1e-6)


def test_a_blow_up_raises():
    with pytest.raises(gs.IntegrationError, match="blow up") as caught:
        written({"u": {"u**2": 1}}).simulate(np.ones(8), [0, 0.5, 2], space={"x": RING[::8]}, rtol=1e-4)
    assert caught.value.time == pytest.approx(1, rel=1e-3)
    np.testing.assert_allclose(caught.value.partial[:, 0, 0], [1, 2], rtol=1e-4)


def test_a_run_that_outgrows_its_grid_warns():
    with pytest.warns(UserWarning, match="as fine as the grid"):
        written({"u": {"u*u_x": -1}}).simulate(np.sin(RING), [0, 2], space={"x": RING}, rtol=1e-4)


def test_bad_runs_are_refused(found):
    with pytest.raises(ValueError, match=r"not periodic along.*to_pde"):
        written({"u": {"u_x": 1}}).simulate(np.ones(14), [0, 1])
    with pytest.raises(ValueError, match="pass its coordinates as space="):
        found.simulate(np.ones(64), [0, 1])
    with pytest.raises(ValueError, match="even steps"):
        found.simulate(np.ones(64), [0, 1], space={"x": RING**2})
    with pytest.raises(ValueError, match="Give each in inputs="):
        written({"u": {"f_x": 1}}, inputs="f").simulate(np.ones(64), [0, 1], space={"x": RING})


@pytest.mark.parametrize("name", ["u", "exit"])
def test_py_pde_solves_it_between_walls(name, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # Compiling would take half a minute.
    import pde

    model = written({name: {f"{name}_rr": 0.5, name: -1}}, "r")
    grid = pde.CartesianGrid([(0, np.pi)], 40)
    start = pde.ScalarField(grid, np.sin(grid.axes_coords[0]))
    end = model.to_pde(bc={"value": 0}).solve(start, 0.2, dt=5e-4, tracker=None, backend="numpy")
    np.testing.assert_allclose(end.data, np.exp(-0.3) * start.data, atol=2e-4)


def test_the_plot_shows_that_only_noise_is_left(found, burgers, grid):
    u = burgers(*grid)
    noise = 0.01 * np.random.default_rng(0).normal(size=u.shape)
    data = gs.GridData({"u": u + noise}, grid[0], space={"x": grid[1]}, periodic="x")
    axes = gs.plotting.plot_fields(found, data, ax=Figure().subplots(1, 3))
    shown, model, difference = (np.asarray(ax.collections[0].get_array()) for ax in axes[0])
    np.testing.assert_array_equal(shown, u + noise)
    np.testing.assert_allclose(difference, shown - model)
    assert (model - u).std() < 0.003
