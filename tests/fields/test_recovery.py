"""Partial differential equations are found from closed-form solutions, as users have them."""

import dask.array as da
import numpy as np
import pytest
import sympy
from dask.distributed import Client, LocalCluster
from scipy.ndimage import gaussian_filter

import geomsindy as gs
from benchmarks.fields import cases
from geomsindy.fitting.fields import reduction

BURGERS, METHOD = {"u*u_x": -1.0, "u_xx": 0.1}, gs.SINDy(gs.DerivativeBasis())


def noisy(u, share, seed=0):
    return u + share * np.nanstd(u) * np.random.default_rng(seed).normal(size=u.shape)


def fit(u, t, x, method=METHOD, **options):
    return gs.identify(gs.GridData({"u": u}, t, space={"x": x}, **options), method)


def assert_equation(result, terms, rel, name="u"):
    expected = {sympy.sympify(term): value for term, value in terms.items()}
    actual = {term: float(value) for term, value in result.equations[name].as_coefficients_dict().items()}
    assert actual == pytest.approx(expected, rel=rel)


def waves(t, axes, rate):
    """A sum of random waves, each growing at the complex `rate` of its wavenumbers."""
    random, (t, *axes) = np.random.default_rng(1), np.ix_(t, *axes)
    numbers = random.integers(-3, 4, size=(14, len(axes)))
    return sum(
        np.exp(rate(*k) * t + 1j * (sum(map(np.multiply, k, axes)) + random.uniform(0, 7))) for k in numbers
    ).real


@pytest.mark.parametrize("periodic", [(), "x"])
@pytest.mark.parametrize(("noise", "rel"), [(0, 1e-6), (0.01, 0.003), (0.2, 0.05)])
def test_burgers(burgers, grid, periodic, noise, rel):
    u = burgers(*grid)
    result = fit(noisy(u, noise), *grid, periodic=periodic)
    assert_equation(result, BURGERS, rel)
    assert result.diagnostics.noise["u"] == pytest.approx(noise * u.std(), rel=0.05, abs=1e-7)


def test_noise_biases_neither_the_coefficients_nor_their_errors(burgers, grid):
    method = gs.SINDy(gs.CustomBasis(list(BURGERS)))
    results = [fit(noisy(burgers(*grid), 0.4, seed), *grid, method) for seed in range(40)]
    values, errors = (np.hstack([getattr(r, part) for r in results]) for part in ("coefficients", "standard_errors"))
    assert (abs(values.mean(axis=1) - [-1, 0.1]) < 3 * errors.mean(axis=1) / np.sqrt(40)).all()
    assert values.std(axis=1) == pytest.approx(errors.mean(axis=1), rel=0.3)


@pytest.mark.parametrize(("noise", "seed"), [(0.1, 0), (0.1, 2), (0.5, 1), (0.5, 2)])
def test_noise_adds_no_term_to_a_field_that_soon_dies_away(noise, seed):
    case = cases.heat_between_walls()
    assert_equation(gs.identify(case.data(noise, seed), gs.SINDy(case.basis)), case.equations["u"], noise / 2)


def test_a_pattern_of_one_wavelength_gets_test_functions_as_fine():
    case = cases.swift_hohenberg()
    assert_equation(gs.identify(case.data(0.3, 1), gs.SINDy(case.basis)), case.equations["u"], 0.3)


def test_units_and_origins_change_only_the_coefficients(burgers, grid):
    (t, x), u = grid, noisy(burgers(*grid), 0.1)
    plain, scaled = fit(u, t, x), fit(1e-7 * u, 3e4 * t + 1e6, 1e-5 * x - 1)
    advection, diffusion = plain.coefficients[plain.coefficients != 0]
    assert_equation(scaled, {"u*u_x": advection * 1e-5 / 3e4 / 1e-7, "u_xx": diffusion * 1e-10 / 3e4}, 1e-5)


@pytest.mark.parametrize(("noise", "rel"), [(0, 1e-4), (0.1, 0.03)])
@pytest.mark.parametrize("axes", ["stretched", "random"])
def test_uneven_axes(burgers, axes, noise, rel):
    t, x = np.linspace(0, 1, 100), np.linspace(0, 1, 160)
    t, x = (
        (t**1.5, x + 0.08 * np.sin(6 * x))
        if axes == "stretched"
        else (np.sort(np.random.default_rng(n).random(n)) for n in (100, 160))
    )
    assert_equation(fit(noisy(burgers(6 * t, 6 * x), noise), 6 * t, 6 * x), BURGERS, rel)


@pytest.mark.parametrize(("noise", "rel"), [(0, 1e-3), (0.05, 0.03)])
@pytest.mark.parametrize("gap", ["disc", "scattered", "frames", "stripe"])
def test_missing_values(burgers, grid, gap, noise, rel):
    (t, x), u = grid, noisy(burgers(*grid), noise)
    mask = {
        "disc": np.hypot(t[:, None] - 3, x - 2) < 1,
        "scattered": np.random.default_rng(0).random(u.shape) < 0.2,
        "frames": (np.arange(len(t)) % 11 == 0)[:, None],
        "stripe": abs(x - 1) < 0.5,
    }[gap] | np.zeros(u.shape, dtype=bool)
    result = fit(np.ma.array(np.where(mask, -999, u), mask=mask), t, x, periodic="x")
    assert_equation(result, BURGERS, rel)
    assert result.diagnostics.noise["u"] == pytest.approx(noise * burgers(t, x).std(), rel=0.15, abs=1e-4)


@pytest.mark.parametrize("count", [0, 1, 60])
def test_spikes_are_left_out(burgers, grid, count):
    u, random = noisy(burgers(*grid), 0.02), np.random.default_rng(3)
    u[random.integers(0, 90, count), random.integers(1, 127, count)] += 10 * u.std()
    result = fit(u, *grid)
    assert_equation(result, BURGERS, 0.01)
    assert result.diagnostics.outliers == pytest.approx(count, rel=0.1)


@pytest.mark.parametrize("dimension", [2, 3])
def test_advection_and_diffusion_in_several_dimensions(dimension):
    t, axes = (
        np.linspace(0, 1.5, 24),
        dict(zip("xyz"[:dimension], (np.linspace(0, 5, n) for n in (26, 24, 22)), strict=False)),
    )
    u = waves(t, axes.values(), lambda a, b, c=0: -0.2 * a * a - 0.1 * a * b - 0.3 * b * b + 0.8j * b - 0.5j * c)
    result = gs.identify(gs.GridData({"u": noisy(u, 0.02)}, t, space=axes), gs.SINDy(gs.DerivativeBasis(2, 1)))
    terms = {"u_xx": 0.2, "u_xy": 0.1, "u_yy": 0.3, "u_y": 0.8} | ({"u_z": -0.5} if dimension == 3 else {})
    assert_equation(result, terms, 0.03)


def test_a_wave_from_its_displacement_alone(grid):
    u = waves(
        grid[0], grid[1:], lambda k: -0.1 + 1j * np.sign(k) * np.sqrt(2 * k * k + 0.99) + 1j * (k == 0) * 0.99**0.5
    )
    result = fit(noisy(u, 0.05), *grid, gs.SINDy(gs.DerivativeBasis(2, 2)), second_order=True)
    assert_equation(result, {"u_dot": 1}, 0)
    assert_equation(result, {"u_xx": 2, "u": -1, "u_dot": -0.2}, 0.02, "u_dot")


def test_a_field_without_a_basis_is_an_input(grid):
    t, x = grid
    u = waves(t, [x], lambda k: 0.7j * k - 0.05)
    # u_t = 0.3 u_xx + f, where f is whatever that takes.
    k = np.fft.rfftfreq(len(x), 1 / len(x))
    source = np.fft.irfft(np.fft.rfft(u) * (0.7j * k - 0.05 + 0.3 * k * k))
    basis = gs.CustomBasis(["u", "u_xx", "f", "u*f", "f_x", "x", "t"])
    listed = gs.GridData({"u": noisy(u, 0.05), "f": source}, t, space={"x": x})
    result = gs.identify(listed, gs.SINDy({"u": basis}))
    assert_equation(result, {"u_xx": 0.3, "f": 1}, 0.02)
    assert result.input_names == ("f",)
    assert fit(listed.fields["u"], t, x, gs.SINDy(basis), inputs={"f": source}).equations == result.equations


def test_terms_may_hold_the_coordinates():
    t, x = np.linspace(1, 3, 60), np.linspace(-3, 3, 90)
    u = np.exp(-((x * np.exp(0.3 * t[:, None]) - 1) ** 2) + np.sin(t[:, None]))
    method = gs.SINDy(gs.DerivativeBasis(2, 1) + gs.CustomBasis(["x*u_x", "cos(t)*u", "t*u"]))
    assert_equation(fit(noisy(u, 0.02), t, x, method), {"x*u_x": 0.3, "cos(t)*u": 1}, 0.01)


def test_fixed_coefficients_and_thresholds(burgers, grid):
    u, basis = noisy(burgers(*grid), 0.02), gs.DerivativeBasis(2, 1)
    result = fit(u, *grid, gs.SINDy(basis, fixed={("u", "u*u_x"): -1}))
    assert_equation(result, BURGERS, 0.01)
    assert np.count_nonzero(result.standard_errors) == 1
    assert_equation(fit(u, *grid, gs.SINDy(basis, threshold=0.05)), BURGERS, 0.01)
    with pytest.warns(gs.IdentificationWarning, match="threshold removed a significant term: u_xx"):
        assert fit(u, *grid, gs.SINDy(basis, threshold=0.2)).equations["u"].has(sympy.Symbol("u_xx")) is False


def test_a_solver_s_own_error_adds_no_term(grid):
    x, u = grid[1], [np.exp(np.sin(grid[1]))]
    for _ in range(2000):
        left, right = np.roll(u[-1], 1), np.roll(u[-1], -1)
        u.append(u[-1] + 1e-3 * (0.3 * (left - 2 * u[-1] + right) / x[1] ** 2 - u[-1] * (right - left) / (2 * x[1])))
    result = fit(np.array(u[::20]), 0.02, x)
    assert_equation(result, {"u_xx": 0.3, "u*u_x": -1}, 0.02)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_missing_term_is_reported(burgers, grid, noise):
    with pytest.warns(gs.IdentificationWarning, match="library"):
        result = fit(noisy(burgers(*grid), noise), *grid, gs.SINDy(gs.DerivativeBasis(1, 2)))
    assert result.diagnostics.model_error > 0.05


def test_a_missing_term_is_named_though_others_imitate_it(burgers, grid):
    with pytest.warns(gs.IdentificationWarning, match=r"Add CustomBasis\(\['u\*u_x'\]\)"):
        fit(noisy(burgers(*grid), 0.1), *grid, gs.SINDy(gs.DerivativeBasis().without("u*u_x")))


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_coarse_grid_is_reported(burgers, grid, noise):
    t, x = grid[0], np.linspace(0, 20, 24)
    with pytest.warns(gs.IdentificationWarning) as caught:
        fit(noisy(burgers(t, x), noise), t, x)
    assert any("too coarse along x" in str(each.message) for each in caught)


def test_a_grid_that_is_coarse_along_every_axis_does_not_pass_for_noise(burgers):
    t, x = np.linspace(0, 300, 60) % 0.7, np.linspace(0, 150, 60)
    with pytest.warns(gs.IdentificationWarning) as caught:
        fit(burgers(t, x) * np.cos(2.5 * np.arange(60))[:, None], 1.0, x)
    assert any("too coarse along t, x" in str(each.message) for each in caught)


def test_noise_that_neighbours_share(burgers):
    t, x = np.linspace(0, 6, 150), np.linspace(0, 6, 250)
    noise, u = gaussian_filter(np.random.default_rng(0).normal(size=(150, 250)), 0.7), burgers(t, x)
    with pytest.warns(gs.IdentificationWarning, match="not white"):
        assert_equation(fit(u + 0.05 * u.std() * noise / noise.std(), t, x), BURGERS, 0.05)


def test_an_axis_that_does_not_repeat_is_reported_and_does_no_harm(burgers, grid):
    t, x = grid[0], grid[1][:70]
    with pytest.warns(gs.IdentificationWarning, match="do not repeat along x"):
        assert_equation(fit(noisy(burgers(t, x), 0.02), t, x, periodic="x"), BURGERS, 0.03)


def test_blocks_give_the_same_on_a_cluster_as_from_a_file(burgers, grid, tmp_path, monkeypatch):
    monkeypatch.setattr(reduction, "_BLOCK_POINTS", 3000)
    np.save(tmp_path / "u.npy", u := noisy(burgers(*grid), 0.01).astype(np.float32))
    mapped = fit(np.load(tmp_path / "u.npy", mmap_mode="r"), *grid)
    assert_equation(mapped, BURGERS, 0.02)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=False, dashboard_address=None)
    with cluster, Client(cluster) as client:
        spread = fit(da.from_array(u, chunks=(25, 50)), *grid)
        tasks = client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.task_prefixes))
    assert any("reduce_chunk" in task for task in tasks)
    np.testing.assert_allclose(spread.coefficients, mapped.coefficients, rtol=1e-8)
