"""Fits to states and derivatives."""

import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import geomsindy as gs
from benchmarks.recovery.cases import HENON_HEILES, LORENZ, SIX, noisy

CUBIC = gs.CompoundBasis(polyorder=3)
A = np.array([[-0.1, 2.0], [-2.0, -0.1]])


def snapshots(case):
    states = case.solution()(case.times)
    return states.T, np.array([case.field(0, state) for state in states]).T


def plain_thresholding(library, rates, threshold, nloops=10):
    coefficients = np.linalg.lstsq(library, rates.T)[0]
    for _ in range(nloops):
        small = np.abs(coefficients) < threshold
        coefficients[small] = 0
        for column, kept in enumerate(~small.T):
            coefficients[kept, column] = np.linalg.lstsq(library[:, kept], rates[column])[0]
    return coefficients


@pytest.mark.parametrize("case", SIX, ids=lambda case: case.title)
@pytest.mark.parametrize(("noise", "tolerance"), [(0.0, 1e-9), (0.05, 0.1)])
def test_the_true_terms_are_found(case, noise, tolerance):
    x, xdot = snapshots(case)
    data = gs.TrainingData(x, noisy(xdot.T, noise, np.random.default_rng(1)).T, names=case.names)
    result = gs.identify(data, case.method())
    np.testing.assert_allclose(result.coefficients, case.true_coefficients(result.terms, result.names), rtol=tolerance)


@pytest.mark.filterwarnings("ignore::geomsindy.errors.IdentificationWarning")
@pytest.mark.parametrize("count", [15, 200, 6000])
@pytest.mark.parametrize("threshold", [0.0, 0.02, 0.3, 50.0])
def test_a_threshold_gives_plain_sequential_thresholding(count, threshold):
    rng = np.random.default_rng(count)
    x = rng.standard_normal((3, count)) * [[1], [3], [0.3]]
    xdot = np.array([x[1] - 0.1 * x[0] ** 3, x[0] * x[2], -x[2]]) + 0.3 * rng.standard_normal(x.shape)
    result = gs.identify(gs.TrainingData(x, xdot), gs.SINDy(CUBIC, threshold=threshold))
    np.testing.assert_allclose(
        result.coefficients, plain_thresholding(gs.evaluate(x, CUBIC), xdot, threshold), rtol=1e-7
    )


@pytest.mark.filterwarnings("ignore::geomsindy.errors.IdentificationWarning")
def test_an_ill_conditioned_library_agrees_with_qr():
    x, xdot = snapshots(LORENZ)
    xdot, basis = noisy(xdot.T, 0.01, np.random.default_rng(0)).T, gs.CompoundBasis(polyorder=5)
    q, r = np.linalg.qr(gs.evaluate(x, basis))
    result = gs.identify(gs.TrainingData(x, xdot), gs.SINDy(basis, threshold=0))
    np.testing.assert_allclose(result.coefficients, np.linalg.solve(r, q.T @ xdot.T), rtol=1e-6)


def test_standard_errors_are_those_of_least_squares():
    rng = np.random.default_rng(4)
    x = rng.standard_normal((2, 300))
    xdot = A @ x + [[0.01], [0.05]] * rng.standard_normal(x.shape)
    result = gs.identify(gs.TrainingData(x, xdot), gs.SINDy(CUBIC))
    variances = np.linalg.lstsq(x.T, xdot.T)[1] / 298
    expected = np.sqrt(np.outer(np.linalg.inv(x @ x.T).diagonal(), variances))
    np.testing.assert_allclose(result.standard_errors[1:3], expected, rtol=1e-8)
    assert result.diagnostics.noise == pytest.approx({"x0": 0.01, "x1": 0.05}, rel=0.1)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(st.floats(-12, 12), min_size=4, max_size=4), st.sampled_from([0.0, 0.02]))
def test_units_do_not_change_the_terms(exponents, noise):
    *scales, duration = 10.0 ** np.array(exponents)
    scales, (x, xdot) = np.array(scales)[:, None], snapshots(LORENZ)
    xdot = noisy(xdot.T, noise, np.random.default_rng(0)).T
    plain = gs.identify(gs.TrainingData(x, xdot), gs.SINDy(CUBIC))
    scaled = gs.identify(gs.TrainingData(scales * x, scales * xdot / duration), gs.SINDy(CUBIC))
    assert ((scaled.coefficients != 0) == (plain.coefficients != 0)).all()
    np.testing.assert_allclose(scaled.predict(scales * x) * duration / scales, plain.predict(x), atol=1e-6)


def test_a_tiny_true_term_is_kept():
    x = np.random.default_rng(0).standard_normal((2, 500))
    result = gs.identify(gs.TrainingData(x, [[0, 1], [-1, -1e-5]] @ x), gs.SINDy(CUBIC))
    assert result.nterms == 3
    assert result.coefficients[2, 1] == pytest.approx(-1e-5, rel=1e-8)


def test_fewer_samples_than_terms_suffice_for_exact_data():
    x = np.random.default_rng(0).standard_normal((3, 25))
    xdot = np.array([LORENZ.field(0, state) for state in x.T]).T
    result = gs.identify(gs.TrainingData(x, xdot, names=LORENZ.names), gs.SINDy(gs.CompoundBasis(polyorder=4)))
    np.testing.assert_allclose(result.coefficients, LORENZ.true_coefficients(result.terms, result.names), rtol=1e-9)


@pytest.mark.parametrize("threshold", [None, 0.05])
def test_integer_and_zero_data_give_right_answers(threshold):
    x = np.random.default_rng(0).integers(-100, 100, (2, 200)).astype(np.int8)
    method = gs.SINDy(CUBIC, threshold=threshold)
    result = gs.identify(gs.TrainingData(x, x.astype(int) ** 3), method)
    assert [float(expr.subs({"x0": 2, "x1": 3})) for expr in result.equations.values()] == pytest.approx([8, 27])
    for zero_method in (method, gs.HamiltonianSINDy(threshold=threshold)):
        assert gs.identify(gs.TrainingData(np.zeros((2, 50)), np.zeros((2, 50))), zero_method).nterms == 0


@pytest.mark.parametrize("threshold", [None, 0.05])
def test_a_constant_variable_does_not_enter_the_equations(threshold):
    x = np.vstack([np.random.default_rng(0).standard_normal((2, 200)), np.full(200, 3.0)])
    data = gs.TrainingData(x, np.vstack([A @ x[:2], np.zeros(200)]))
    with pytest.warns(gs.IdentificationWarning, match="x0 in x0', x0 x2 in x0'"):
        result = gs.identify(data, gs.SINDy(CUBIC, threshold=threshold))
    assert result.nterms == 4
    np.testing.assert_allclose(result.coefficients[1:3, :2], A.T, rtol=1e-9)
    assert any("x2" in " ".join(group) for group in result.diagnostics.unidentifiable)


def test_noise_in_the_states_of_a_time_series_adds_no_terms():
    rng, (x, xdot) = np.random.default_rng(1), snapshots(LORENZ)
    data = gs.TrainingData(noisy(x.T, 0.01, rng).T, noisy(xdot.T, 0.01, rng).T, names=LORENZ.names)
    result = gs.identify(data, LORENZ.method())
    np.testing.assert_allclose(result.coefficients, LORENZ.true_coefficients(result.terms, result.names), rtol=0.15)


@pytest.mark.parametrize("rounded", [False, True])
def test_uneven_noise_adds_no_terms_and_widens_the_errors(rounded):
    scores = []
    for rng in map(np.random.default_rng, range(20)):
        x = rng.standard_normal((2, 2000))
        xdot = np.array([x[1], -x[0] - x[0] ** 3 - 0.1 * x[1]])
        data = (x.round(3), xdot.round(3)) if rounded else (x, xdot * rng.normal(1, 0.05, x.shape))
        with warnings.catch_warnings(action="ignore"):
            result = gs.identify(gs.TrainingData(*data), gs.SINDy(CUBIC))
        assert result.nterms == 4
        scores.append((result.coefficients[6, 1] + 1) / result.standard_errors[6, 1])
    assert 0.5 < np.std(scores) < 1.6


def test_finite_differences_add_no_terms():
    x = snapshots(LORENZ)[0]
    data = gs.TrainingData(x, np.gradient(x, LORENZ.step, axis=1), names=LORENZ.names)
    result = gs.identify(data, gs.SINDy(gs.CompoundBasis()))
    np.testing.assert_allclose(result.coefficients, LORENZ.true_coefficients(result.terms, result.names), rtol=0.03)


def test_an_optimizer_reaches_the_same_coefficients():
    data = gs.TrainingData(*snapshots(HENON_HEILES))
    direct, optimised = (
        gs.identify(data, gs.HamiltonianSINDy(), solver=solver) for solver in (None, gs.OptimizerSolver())
    )
    np.testing.assert_allclose(optimised.coefficients, direct.coefficients, rtol=1e-6)


def test_memory_does_not_grow_with_the_samples(tmp_path, monkeypatch):
    # Each thread holds a block, and only the longer record would get several.
    monkeypatch.setattr("geomsindy.threads._MOST_THREADS", 1)
    peaks = []
    for count in (50_000, 50_000, 800_000):
        stored = np.lib.format.open_memmap(tmp_path / f"{len(peaks)}.npy", "w+", np.float32, (count, 4))
        stored[:, :2] = np.random.default_rng(0).standard_normal((count, 2))
        stored[:, 2:] = stored[:, :2] @ A.T
        tracemalloc.start()
        result = gs.identify(gs.TrainingData(stored[:, :2], stored[:, 2:], axis=0), gs.SINDy(gs.CompoundBasis()))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert result.nterms == 4
    assert peaks[2] < peaks[1] + 1_000_000


def test_dask_arrays_on_a_cluster_give_the_result_in_memory():
    import dask.array as da
    from dask.distributed import Client, LocalCluster

    rng = np.random.default_rng(0)
    x, u = rng.standard_normal((2, 30_000)), rng.standard_normal(30_000)
    xdot = A @ x + [[0], [0.5]] * u + 0.01 * rng.standard_normal(x.shape)
    method = gs.SINDy(CUBIC + gs.CustomBasis(["u"]))
    expected = gs.identify(gs.TrainingData(x, xdot, inputs={"u": u}), method)
    lazy = gs.TrainingData(da.from_array(x, (1, 2500)), da.from_array(xdot, (2, 7000)), inputs={"u": u})
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        result = gs.identify(lazy, method)
    assert result.nterms == 5
    np.testing.assert_allclose(result.coefficients, expected.coefficients, rtol=1e-10)
    np.testing.assert_allclose(result.standard_errors, expected.standard_errors, rtol=1e-8)
