"""What a derivative fit makes of errors that are not even noise in the rates."""

import dask.array as da
import numpy as np
import pytest

import geomsindy as gs
from tests.methods.test_doubts import doubted

CUBIC = gs.SINDy(gs.CompoundBasis(polyorder=3))
VAN_DER_POL = gs.systems.van_der_pol(1.5)


def scattered(system, count, noise, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (count, 2))
    rates = system.predict(x)
    return x, rates, rates + noise * rates.std(axis=0) * rng.standard_normal(x.shape)


def true_error(result, x, rates):
    return np.sqrt(((result.predict(x) - rates) ** 2).mean(axis=0) / (rates**2).mean(axis=0)).max()


@pytest.mark.parametrize("noise", [0.0, 0.01, 0.05])
@pytest.mark.parametrize("force", ["-x - 0.1*tanh(5*y)", "-x - 0.2*y + 0.04*sin(4*x)"])
def test_a_missing_term_is_found_below_the_noise_and_measured(force, noise):
    x, rates, noisy = scattered(gs.ODESystem({"x": "y", "y": force}), 3000, noise)
    result, _ = doubted(gs.TrainingData(x, noisy, axis=0), CUBIC, "library cannot explain")
    assert result.diagnostics.model_error == pytest.approx(true_error(result, x, rates), rel=0.35)


@pytest.mark.parametrize("threshold", [None, 0.1])
def test_weak_damping_is_not_accepted_as_hamiltonian(threshold):
    x, rates, noisy = scattered(gs.ODESystem({"q": "p", "p": "-q - 0.025*p"}), 20_000, 0.1)
    result, _ = doubted(gs.TrainingData(x, noisy, axis=0), gs.HamiltonianSINDy(threshold=threshold), "cannot explain")
    assert result.diagnostics.model_error == pytest.approx(true_error(result, x, rates), rel=0.3)


@pytest.mark.filterwarnings("ignore:The choice of terms")
@pytest.mark.parametrize("kind", ["even", "relative", "heavy tails", "repeated"])
def test_noise_in_the_rates_is_no_model_error(kind):
    for seed in range(5):
        x, rates, noisy = scattered(VAN_DER_POL, 2000, 0.08, seed)
        rng = np.random.default_rng(seed + 10)
        data = {
            "even": (x, noisy),
            "relative": (x, rates * rng.normal(1, 0.08, x.shape)),
            "heavy tails": (x, rates + 0.1 * rng.standard_t(5, x.shape)),
            "repeated": (np.repeat(x, 2, axis=0), np.repeat(noisy, 2, axis=0)),
        }[kind]
        diagnostics = gs.identify(gs.TrainingData(*data, axis=0), CUBIC).diagnostics
        assert (diagnostics.model_error, diagnostics.outliers) == (0, 0)


def test_noise_in_scattered_states_is_named_once_it_biases_the_fit():
    x, rates, noisy = scattered(VAN_DER_POL, 5000, 0.02)
    errors = np.random.default_rng(1).standard_normal(x.shape)
    doubted(gs.TrainingData(x + 0.1 * errors, noisy, axis=0), CUBIC, "Noise in x")
    result = gs.identify(gs.TrainingData(x + 0.03 * errors, noisy, axis=0), CUBIC)
    assert result.nterms == 4
    assert true_error(result, x, rates) < 0.01


def test_coarse_differences_are_named_although_they_leave_no_residual():
    t = np.arange(-1, 301) * 0.5
    x = np.exp(-0.01 * t) * np.array([np.cos(t), np.sin(t)])
    data = gs.TrainingData(x[:, 1:-1], np.gradient(x, 0.5, axis=1)[:, 1:-1])
    result, _ = doubted(data, gs.SINDy(gs.PolynomialBasis(1)), "finite difference")
    assert result.diagnostics.model_error == pytest.approx(1 - np.sin(0.5) / 0.5, rel=0.1)


@pytest.mark.parametrize("noise", [0.0, 0.02])
@pytest.mark.parametrize(("share", "value", "count"), [(0.08, -999, 2000), (0.01, 1e12, 500), (3e-5, 1e4, 50_000)])
def test_gross_outliers_in_the_rates_are_left_out_and_named(noise, share, value, count):
    x, rates, noisy = scattered(VAN_DER_POL, count, noise)
    spoilt = np.random.default_rng(2).random(x.shape) < share
    noisy[spoilt] = value
    arrays = [da.from_array(array.T, (2, 9000)) for array in (x, noisy)] if count > 10_000 else (x.T, noisy.T)
    result, message = doubted(gs.TrainingData(*arrays), CUBIC, "outliers")
    assert f"first in sample {spoilt.any(axis=1).argmax()}." in message
    assert (result.nterms, result.diagnostics.outliers, result.diagnostics.samples_used) == (4, spoilt.sum(), count)
    assert true_error(result, x, rates) < 0.2 * noise + 1e-9


def test_a_narrow_feature_is_not_left_out_as_outliers():
    x, _, noisy = scattered(gs.ODESystem({"x": "y", "y": "-x + 3*exp(-(x/0.1)**2)"}), 2000, 0.01)
    assert doubted(gs.TrainingData(x, noisy, axis=0), CUBIC, "cannot explain")[0].diagnostics.outliers == 0


@pytest.mark.parametrize("threshold", [None, 0.05])
def test_terms_with_one_field_are_not_both_kept(threshold):
    x, _, noisy = scattered(gs.ODESystem({"q": "p", "p": "-sin(2*q)"}), 500, 0.01)
    method = gs.HamiltonianSINDy(gs.CustomBasis(["p**2", "sin(q)**2", "cos(q)**2"]), threshold=threshold)
    result, _ = doubted(gs.TrainingData(x, noisy, axis=0, names=["q", "p"]), method, "not identifiable")
    assert result.nterms == 2
    assert result.standard_errors.max() < 0.01


@pytest.mark.parametrize("method", [CUBIC, gs.HamiltonianSINDy(polyorder=3)])
def test_too_many_coefficients_are_refused_before_any_field_is_built(method, monkeypatch):
    monkeypatch.delattr("geomsindy.symbolic.graph.Graph.node")
    with pytest.raises(ValueError, match="over the limit of 5,000"):
        gs.identify(gs.TrainingData(np.ones((30, 40)), np.ones((30, 40))), method)


@pytest.mark.parametrize("seed", range(5))
def test_a_dense_model_that_few_samples_cannot_pay_for_is_not_taken_for_noise(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.standard_normal((60, 85))
    rates = rng.standard_normal(60) @ inputs + 0.15 * rng.standard_normal(85)
    data = gs.TrainingData(rng.random(85), rates, inputs={f"u{i}": u for i, u in enumerate(inputs)})
    result, _ = doubted(data, gs.SINDy(gs.CustomBasis(list(data.inputs))), "cannot explain")
    assert result.diagnostics.model_error == pytest.approx(result.error, rel=0.05)


@pytest.mark.parametrize(("swing", "degree"), [(0.3, 3), (1.2, 5), (2.0, 7)])
def test_a_series_that_is_nearly_exact_keeps_its_leading_terms(swing, degree):
    x = np.random.default_rng(0).uniform(-swing, swing, (500, 2))
    rates = np.column_stack([x[:, 1], -np.sin(x[:, 0]) - 0.3 * x[:, 1]])
    method = gs.SINDy(gs.CompoundBasis(polyorder=degree))
    result, _ = doubted(gs.TrainingData(x, rates, axis=0), method, "library cannot explain")
    assert true_error(result, x, rates) < 0.01


def test_standard_errors_do_not_depend_on_the_terms_that_were_dropped():
    x = np.random.default_rng(0).uniform(-1.2, 1.2, (500, 2))
    data = gs.TrainingData(x, np.column_stack([x[:, 1], -np.sin(x[:, 0]) - 0.3 * x[:, 1]]), axis=0)
    result, _ = doubted(data, gs.SINDy(gs.CompoundBasis(polyorder=5)), "library cannot explain")
    # The scatter of least squares on the three terms that remain, over fresh states.
    fresh = np.random.default_rng(1).uniform(-1.2, 1.2, (200, 2, 500))
    fits = [np.linalg.lstsq(np.column_stack([q, v, q**3]), -np.sin(q) - 0.3 * v)[0] for q, v in fresh]
    assert result.standard_errors[result.coefficients[:, 1] != 0, 1] == pytest.approx(np.std(fits, axis=0), rel=0.25)


def test_a_coarsely_sampled_exact_orbit_is_not_taken_for_noisy_states():
    lorenz = gs.systems.lorenz()
    rates = lorenz.predict(x := lorenz.simulate([1.0, 1.0, 20.0], 0.06 * np.arange(400)))
    rates += 0.01 * rates.std(axis=0) * np.random.default_rng(0).standard_normal(x.shape)
    assert gs.identify(gs.TrainingData(x, rates, axis=0), CUBIC).nterms == 7


def test_fine_differences_of_noisy_states_are_named():
    x = VAN_DER_POL.simulate([2.0, 0.0], 0.002 * np.arange(2000)) + np.random.default_rng(0).normal(0, 0.01, (2000, 2))
    doubted(gs.TrainingData(x, np.gradient(x, 0.002, axis=0), axis=0), CUBIC, "Noise in x spoils")


def test_a_few_spare_samples_do_not_measure_the_noise():
    x, _, noisy = scattered(VAN_DER_POL, 13, 0.02)
    doubted(gs.TrainingData(x, noisy, axis=0), CUBIC, "too few samples")


def test_friction_that_a_hamiltonian_cannot_hold_adds_no_terms_to_it():
    x = np.random.default_rng(2).uniform(-2, 2, (300, 2))
    rates = gs.systems.duffing(damping=0.1).predict(x) + np.random.default_rng(11).normal(0, 0.001, x.shape)
    result, _ = doubted(gs.TrainingData(x, rates, axis=0), gs.HamiltonianSINDy(polyorder=4), "library cannot explain")
    assert result.nterms == 3


def test_outliers_that_larger_ones_hide_are_found():
    x, rates, noisy = scattered(VAN_DER_POL, 500, 0.003)
    noisy[:6, 1] += [1e9, 1e7, 1e5, 1e3, 30, 5]
    result, _ = doubted(gs.TrainingData(x, noisy, axis=0), CUBIC, "left out as outliers")
    assert (result.nterms, result.diagnostics.outliers) == (4, 6)
    assert true_error(result, x, rates) < 0.001
