"""Constants, hidden states and outputs, against closed forms and SciPy."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit

import geomsindy as gs
from benchmarks.recovery.calibration import IN_VIEW, problem, trial
from geomsindy.jit.machine import CompiledKernel

series = gs.TrajectoryData.from_series
T = np.linspace(0, 6, 121)
DECAY = gs.ODESystem({"x": "-k*x"}, constants={"k": 2.0})
CHAIN = gs.ODESystem({"a": "-k*a", "b": "k*a - m*b"}, constants={"k": 2.0, "m": 0.1})
EPIDEMIC = IN_VIEW[0]


def noisy(values, level=0.01, seed=0):
    return values + np.random.default_rng(seed).normal(0, level, np.shape(values))


def product(t, a=1.0, k=1.0, m=0.3):
    """b in `CHAIN`, from b = 0."""
    return a * k / (k - m) * (np.exp(-m * t) - np.exp(-k * t))


def assert_near(result, **truth):
    for name, value in truth.items():
        errors = result.constant_errors[name]
        assert np.all(np.abs(result.constants[name] - value) < 3.5 * errors), result
        assert np.all(errors < 0.1 * np.abs(value)), result


@pytest.mark.parametrize("case", IN_VIEW, ids=lambda case: case.title)
def test_poor_guesses_reach_the_best_fit(case):
    outcome = trial(case, seed=1)
    assert (outcome.best, outcome.warnings) == (True, ())


def test_values_and_covariance_are_those_of_least_squares():
    readings = noisy(product(T))
    values, covariance = curve_fit(lambda t, k, m: product(t, 1, k, m), T, readings, (1, 0.3))
    result = gs.identify(series(readings, T, names=["b"]), gs.Calibration(CHAIN, starts={"a": 1, "b": 0}))
    np.testing.assert_allclose([result.constants["k"], result.constants["m"]], values, rtol=5e-4)
    np.testing.assert_allclose(result.covariance, covariance, rtol=0.1)
    np.testing.assert_allclose(result.simulate([1, 0], T)[:, 1], product(T, 1, *values), atol=2e-4)


def test_exact_data_gives_exact_constants_and_hidden_starts():
    result = gs.identify(series(product(T, 3.0), T, names=["b"]), gs.Calibration(CHAIN, starts={"b": 0}))
    assert result.constants == pytest.approx({"k": 1.0, "m": 0.3}, rel=1e-7)
    assert result.starts["a"] == pytest.approx([3.0], rel=1e-7)


def test_constants_that_are_not_named_keep_their_values():
    method = gs.Calibration(CHAIN.with_constants(m=0.3), ["k"], starts={"a": 1})
    result = gs.identify(series(noisy(product(T)), T, names=["b"]), method)
    assert (result.constants["m"], result.constant_errors["m"]) == (0.3, 0.0)
    assert_near(result, k=1.0)


def test_a_constant_and_a_start_for_each_run():
    doses, rates = [1.0, 2.0, 0.5], np.array([1.0, 1.6, 0.7])
    runs = [noisy(product(T, a, k), 0.005, seed)[:, None] for seed, (a, k) in enumerate(zip(doses, rates, strict=True))]
    method = gs.Calibration(CHAIN, {"k": gs.Unknown(per_run=True), "m": 1.0}, starts={"a": doses, "b": 0})
    assert_near(gs.identify(series(runs, T, names=["b"]), method), k=rates, m=0.3)


def test_runs_that_only_their_known_starts_make_informative():
    times = [np.array([0.0, end]) for end in np.linspace(0.3, 6, 40)]
    firsts = np.arange(40) % 5.0
    runs = [np.array([[b], [b * np.exp(-0.3 * end) + product(end)]]) for b, (_, end) in zip(firsts, times, strict=True)]
    result = gs.identify(series(runs, times, names=["b"], axis=0), gs.Calibration(CHAIN, starts={"a": 1, "b": firsts}))
    assert result.constants == pytest.approx({"k": 1.0, "m": 0.3}, rel=1e-6)


def test_a_known_start_long_before_the_first_reading():
    times = np.append(0, np.linspace(2, 8, 121))
    readings = np.append(np.nan, noisy(0.4 * product(times[1:]), 3e-4))
    method = gs.Calibration(CHAIN, {"k": 2, "m": 0.1, "g": 1}, outputs={"y": "g*b"}, starts={"a": 1, "b": 0})
    assert_near(gs.identify(series(readings, times, names=["y"]), method), k=1.0, m=0.3, g=0.4)


def test_a_sensor_with_a_gain_and_an_offset():
    data = series(noisy(250 * np.exp(-0.7 * T) + 40, 1.0), T, names=["y"])
    method = gs.Calibration(DECAY, ["k", "gain", "offset"], outputs={"y": "gain*x + offset"}, starts={"x": 1})
    assert_near(gs.identify(data, method), k=0.7, gain=250, offset=40)


def test_gaps_outliers_and_missing_values():
    case = IN_VIEW[1]
    readings, guesses = problem(case, 0)
    readings[np.random.default_rng(0).random(len(readings)) < 0.1] = np.nan
    readings[[20, 300], 0] = [30, -5]
    kept = (case.times < 8) | (case.times > 11)
    result = gs.identify(series(readings[kept], case.times[kept], names=["v"]), case.method(guesses))
    assert result.diagnostics.outliers == 2
    assert_near(result, **case.truth)


def test_a_delay_of_an_input_that_is_held():
    levels = np.repeat(np.random.default_rng(0).normal(size=13), 10)[: len(T)]
    jumps = np.diff(levels, prepend=levels[0])
    x = levels[0] + (1 - np.exp(-3 * np.maximum(T[:, None] - T - 0.137, 0))) @ jumps
    lag = gs.ODESystem({"x": "k*(u(t - tau) - x)"}, inputs=["u"], constants={"k": 1, "tau": 0.05})
    result = gs.identify(series(noisy(x, 0.002), T, names=["x"], inputs={"u": levels}), gs.Calibration(lag))
    assert_near(result, k=3, tau=0.137)
    np.testing.assert_allclose(result.simulate([x[0]], T, inputs={"u": levels})[:, 0], x, atol=0.005)


def test_a_hamiltonian_stays_one():
    system = gs.HamiltonianSystem("p**2/(2*m) + k*q**2/2", "q", "p", constants={"m": 1, "k": 20})
    data = series(noisy(np.c_[np.cos(2 * T), -6 * np.sin(2 * T)]), T)
    result = gs.identify(data, gs.Calibration(system))
    assert_near(result, m=3, k=12)
    orbit = gs.integrate(gs.HODEProblem(result, (0, np.pi), np.pi / 100, [1.0], [0.0]), gs.Gauss(2))
    assert orbit.q[-1, 0] == pytest.approx(1, abs=1e-3)


@settings(derandomize=True, max_examples=6, deadline=None)
@given(st.lists(st.floats(-9, 9), min_size=3, max_size=3))
def test_units_do_not_matter(exponents):
    reading, hidden, duration = 10.0 ** np.array(exponents)
    system = gs.ODESystem({"a": "-k*a", "b": "c*a - m*b"}, constants=dict.fromkeys("kcm", 1))

    def fit(reading, hidden, duration):
        units = {"k": 1 / duration, "m": 1 / duration, "c": reading / hidden / duration}
        guesses = {name: units[name] * guess for name, guess in {"k": 3, "m": 0.1, "c": 0.4}.items()}
        data = series(noisy(product(T)) * reading, T * duration, names=["b"])
        result = gs.identify(data, gs.Calibration(system, guesses, starts={"a": hidden}))
        return [result.constants[name] / unit for name, unit in units.items()]

    np.testing.assert_allclose(fit(reading, hidden, duration), fit(1, 1, 1), rtol=2e-3)


@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_constants_that_enter_only_as_a_product_are_named(noise):
    system = gs.ODESystem({"x": "s - a*b*x"}, constants={"a": 1, "b": 2, "s": 1})
    with pytest.warns(gs.IdentificationWarning, match=r"cannot tell apart.*\{a, b\}"):
        result = gs.identify(series(noisy(2 + np.exp(-0.7 * T), noise), T), gs.Calibration(system))
    assert result.diagnostics.unidentifiable == (("a", "b"),)
    assert result.constants["a"] * result.constants["b"] == pytest.approx(0.7, rel=0.03)


@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_the_free_scale_of_a_hidden_state_is_named(noise):
    system = gs.ODESystem({"a": "-k*a", "b": "c*a - m*b"}, constants={"k": 2, "c": 2, "m": 0.1})
    with pytest.warns(gs.IdentificationWarning, match=r"\{c\}.*starts="):
        gs.identify(series(noisy(product(T), noise), T, names=["b"]), gs.Calibration(system))


def test_a_constant_that_is_zero_is_no_cause_for_doubt():
    system = gs.ODESystem({"x": "s - k*x"}, constants={"k": 2, "s": 0})
    result = gs.identify(series(noisy(np.exp(-T)), T), gs.Calibration(system))
    assert abs(result.constants["s"]) < 3 * result.constant_errors["s"]


def test_a_constant_that_ends_on_its_bound_is_named():
    with pytest.warns(gs.IdentificationWarning) as raised:
        result = gs.identify(series(noisy(np.exp(-T)), T), gs.Calibration(DECAY, {"k": gs.Unknown(low=1.05)}))
    assert any("bound: k = 1.05" in str(warning.message) for warning in raised)
    assert result.constants["k"] == pytest.approx(1.05, rel=1e-5)
    assert result.constants["k"] >= 1.05


def test_other_values_compile_nothing(monkeypatch):
    data = series(noisy(product(T)), T, names=["b"])
    gs.identify(data, gs.Calibration(CHAIN, starts={"a": 1})).simulate([1, 0], T)
    monkeypatch.setattr(CompiledKernel, "__init__", None)
    result = gs.identify(data, gs.Calibration(CHAIN.with_constants(k=3, m=0.3), ["k"], starts={"a": 1}))
    assert result.simulate([1, 0], T)[-1, 1] == pytest.approx(product(6), abs=0.01)


def test_a_result_is_saved_and_pickled(tmp_path):
    readings, guesses = problem(EPIDEMIC, 0)
    result = gs.identify(EPIDEMIC.data(readings), EPIDEMIC.method(guesses))
    gs.save(result, tmp_path / "model.json")
    for other in (gs.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(result))):
        assert (str(other), other.constants, other.latex()) == (str(result), result.constants, result.latex())
        assert (other.simulate([762, 3], T) == result.simulate([762, 3], T)).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_method_finds_the_terms_of_a_hidden_state(seed):
    bases = {"S": gs.CustomBasis(["S*I", "I**2"]), "I": gs.CustomBasis(["S*I", "I", "I**2"])}
    data = EPIDEMIC.data(noisy(EPIDEMIC.exact, 0.5, seed))
    result = gs.identify(data, gs.SINDy(bases, starts={"S": 762}, fixed={("I", "S*I"): 2.2e-3, ("S", "I**2"): 0}))
    assert result.names == ("S", "I")
    np.testing.assert_allclose(result.coefficients, [[-2.2e-3, 2.2e-3], [0, 0], [0, -0.45]], rtol=0.03)


def test_a_sparse_method_takes_a_sensor_with_an_offset():
    t = np.linspace(0, 20, 500)
    states = noisy(gs.systems.van_der_pol(1.5).simulate([0.5, 0], t), 0.02) + np.array([0.3, 0])
    method = gs.SINDy(gs.CompoundBasis(polyorder=3), unknowns=["d"], outputs={"x": "x + d"})
    result = gs.identify(series(states, t, names=["x", "y"]), method)
    assert result.nterms == 4
    assert_near(result, d=0.3)


ONE = series(np.exp(-T), T, names=["x"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gs.Calibration(DECAY, ["q"]), "unknowns names 'q'.*constants="),
        (lambda: gs.Calibration(DECAY, outputs={"y": "gain*x"}), "gain.*unknowns="),
        (lambda: gs.Calibration(DECAY, ["x"]), "Duplicate name 'x'"),
        (lambda: gs.Calibration(DECAY, starts={"z": 1}), "starts names 'z'"),
        (lambda: gs.Unknown(low=2, high=1), "crossed"),
        (lambda: gs.Unknown(3, high=1), "outside the bounds"),
        (lambda: gs.identify(series(np.exp(-T), T, names=["y"]), gs.Calibration(DECAY)), "column 'y'.*outputs="),
        (lambda: gs.identify(series(np.exp(-T), T), gs.Calibration(CHAIN)), "names="),
        (lambda: gs.identify(ONE, gs.Calibration(DECAY, outputs={"y": "2*x"})), "outputs names 'y'"),
        (lambda: gs.identify(ONE, gs.Calibration(DECAY, starts={"x": [1, 2]})), "2 values.*1 run"),
        (lambda: gs.identify(ONE, gs.Calibration(gs.ODESystem({"x": "u"}, inputs=["u"]))), r"driven by \['u'\]"),
        (lambda: gs.identify(ONE, gs.SINDy(gs.PolynomialBasis(1), unknowns=["K"])), "no term or output holds"),
        (lambda: gs.identify(ONE, gs.SINDy(gs.CustomBasis(["x/(K + x)"]))), "K.*unknowns="),
        (lambda: gs.identify(gs.TrainingData([1.0, 2], [1.0, 2], names=["b"]), gs.Calibration(CHAIN)), "hidden"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("side", "guess"), [("-x/k", 0), ("-sqrt(x - k)", 5), ("log(k*x)", -1)])
def test_a_guess_at_which_the_system_is_singular(side, guess):
    system = gs.ODESystem({"x": side}, constants={"k": 1})
    with pytest.raises(ValueError, match=f"singular.*k = {guess}.*guess"):
        gs.identify(ONE, gs.Calibration(system, {"k": guess}))
