import dataclasses
import pickle

import numpy as np
import pytest
from scipy.signal import lfilter

import geomsindy as gs
from geomsindy.jit import Kernel

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(1, 2, (2, 400))
RATES = np.array([X[0] - 2 * X[0] ** 2, 3 * X[1] + X[0] * X[1] - 5]) + RANDOM.normal(size=X.shape) * [[0.01], [0.001]]
DATA = gs.TrainingData(X, RATES, names=["x", "y"])
RESULT = gs.identify(DATA, gs.SINDy(gs.CompoundBasis(polyorder=2), fixed={("y", "y"): 3}, threshold=0.5))


def test_the_covariance_is_that_of_least_squares_in_the_order_of_the_table():
    frame, expected = RESULT.to_frame(), np.zeros((5, 5))
    assert list(frame["term"]) == ["x", "x²", "1", "y", "x y"]
    for rows, columns, rates in [
        ([0, 1], [X[0], X[0] ** 2], RATES[0]),
        ([2, 4], [X[0] ** 0, X[0] * X[1]], RATES[1] - 3 * X[1]),
    ]:
        design = np.transpose(columns)
        expected[np.ix_(rows, rows)] = np.linalg.lstsq(design, rates)[1] / 398 * np.linalg.inv(design.T @ design)
    np.testing.assert_allclose(RESULT.covariance, expected, rtol=1e-8)
    np.testing.assert_allclose(np.diag(RESULT.covariance) ** 0.5, frame["standard_error"])


def test_samples_have_that_covariance_and_the_same_terms():
    models = RESULT.sample(3000)
    values = np.array([model.coefficients.T[RESULT.coefficients.T != 0] for model in models])
    scale = np.where(np.diag(RESULT.covariance) > 0, np.diag(RESULT.covariance), 1) ** 0.5
    np.testing.assert_allclose(np.cov((values / scale).T), RESULT.covariance / np.outer(scale, scale), atol=0.08)
    assert {model.nterms for model in models} == {5} and (values[:, 3] == 3).all()
    assert RESULT.sample(1)[0].equations == models[0].equations != RESULT.sample(1, seed=1)[0].equations


@pytest.mark.parametrize("method", [gs.SINDy(gs.PolynomialBasis(1)), gs.HamiltonianSINDy(polyorder=2)])
def test_samples_run_as_their_equations_say_without_compiling(method, monkeypatch):
    t = 0.1 * np.arange(200)
    states = np.column_stack([np.cos(2 * t), -2 * np.sin(2 * t)]) + RANDOM.normal(0, 0.05, (200, 2))
    first, second = gs.identify(gs.TrajectoryData.from_series(states, t), method).sample(2)
    expected = gs.ODESystem(second.equations).simulate([1, 0], t)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(second)).simulate([1, 0], t), expected, atol=1e-9)
    assert np.abs(first.simulate([1, 0], t) - expected).max() > 1e-4
    monkeypatch.setattr(Kernel, "compile", pytest.fail)
    np.testing.assert_allclose(second.simulate([1, 0], t), expected, atol=1e-9)


def test_the_covariance_of_a_trajectory_fit_matches_the_scatter_of_many():
    t, method = 0.1 * np.arange(80), gs.SINDy(gs.CustomBasis(["x", "x**2"]), threshold=0)
    growth = 1 / (1 + 9 * np.exp(-t))
    fits = [
        gs.identify(gs.TrajectoryData.from_series(growth + RANDOM.normal(0, 0.005, 80), t, names=["x"]), method)
        for _ in range(40)
    ]
    errors = [fit.coefficients[:, 0] - [1, -1] for fit in fits]
    distances = [error @ np.linalg.solve(fit.covariance, error) for error, fit in zip(errors, fits, strict=True)]
    assert 1.1 < np.mean(distances) < 3.2


def test_a_number_without_a_bound_cannot_be_drawn():
    with pytest.raises(ValueError, match="not finite"):
        dataclasses.replace(RESULT, errors=(RESULT.errors[0] + np.inf,)).sample(1)


def test_the_noise_the_model_error_and_the_horizon_are_printed():
    report = dataclasses.replace(RESULT.diagnostics, noise={"x": 0.01, "y": 0.001}, model_error=0.032, horizon=12.5)
    assert "Noise: x 0.01, y 0.001. Model error: 3.2% of the rates. Horizon: 12.5." in str(
        dataclasses.replace(RESULT, diagnostics=report)
    )
    assert str(RESULT).endswith("Model error: none found.")


def test_a_held_input_stays_held(tmp_path):
    t, u, x = 0.5 * np.arange(300), RANDOM.normal(size=300), np.zeros(300)
    for k in range(299):
        x[k + 1] = u[k] + (x[k] - u[k]) * np.exp(-0.5)
    data = gs.TrajectoryData.from_series(x + RANDOM.normal(0, 0.002, 300), t, names=["x"], inputs={"u": u})
    gs.save(gs.identify(data, gs.SINDy(gs.CustomBasis(["x", "u", "x*u"]))), tmp_path / "model.json")
    result = gs.load(tmp_path / "model.json")
    assert result.holds == {"u": "constant"} and result.forecast(data).rms["x"] < 0.003
    assert np.std(result.simulate([0], t, inputs={"u": u})[:, 0] - x) < 0.001


def test_a_fit_to_steps_holds_rough_samples_and_interpolates_smooth_ones():
    t, lag, steps = 0.1 * np.arange(300), gs.ODESystem({"x": "u - x"}, inputs="u"), np.repeat([0.0, 1, -1], 100)
    data = gs.TrajectoryData.from_series(lag.simulate([1], t, inputs={"u": steps}), t, names=["x"], inputs={"u": steps})
    result, rough = gs.identify(data, gs.SINDy(gs.CustomBasis(["x", "u"]))), RANDOM.normal(size=300)
    smooth = (np.sin(t) - np.cos(t) + np.exp(-t)) / 2
    np.testing.assert_allclose(result.simulate([0], t, inputs={"u": np.sin(t)})[:, 0], smooth, atol=1e-5)
    held = lfilter([0, 1 - np.exp(-0.1)], [1, -np.exp(-0.1)], rough)
    np.testing.assert_allclose(result.simulate([0], t, inputs={"u": rough})[:, 0], held, atol=1e-5)
