"""Maps are found from noisy series, without the bias of a plain regression."""

import pickle

import numpy as np
import pytest
import sympy
from scipy.signal import lfilter

import geomsindy as gs
from benchmarks.fields import maps

QUADRATIC = gs.DiscreteSINDy(gs.CompoundBasis(polyorder=2))
HENON = {"x": {"1": 1, "x**2": -1.4, "y": 1}, "y": {"x": 0.3}}


def orbit(step, start, count):
    states = [np.array(start, dtype=float)]
    for _ in range(count - 1):
        states.append(np.array(step(*states[-1])))
    return np.array(states)


def henon(count=600, start=(0.63, 0.19)):
    return orbit(lambda x, y: [1 - 1.4 * x * x + y, 0.3 * x], start, count)


def noisy(x, share, seed=0):
    return x + share * x.std(axis=-2, keepdims=True) * np.random.default_rng(seed).normal(size=x.shape)


def fit(x, method=QUADRATIC, t=1, **options):
    data = gs.TrajectoryData.from_series(x, t, axis=0, **{"names": ["x", "y"][: x[0].shape[-1]]} | options)
    return gs.identify(data, method)


def assert_map(result, equations, rel):
    assert set(result.equations) == set(equations)
    for name, terms in equations.items():
        actual = {term: float(value) for term, value in result.equations[name].as_coefficients_dict().items()}
        assert actual == pytest.approx({sympy.sympify(term): value for term, value in terms.items()}, rel=rel)


@pytest.fixture(scope="module")
def filtered():
    u = np.random.default_rng(1).normal(size=1500)
    x = lfilter([0, 1, 0.5], [1, -1.5, 0.7], u)[:, None]
    method = gs.DiscreteSINDy(gs.CompoundBasis(polyorder=2) + gs.CustomBasis(["u", "u_1"]), lags=2)
    return fit(noisy(x, 0.01), method, inputs={"u": u}), x, u


@pytest.mark.parametrize(("noise", "rel"), [(0, 1e-10), (0.05, 0.01)])
def test_henon(noise, rel):
    result = fit(noisy(x := henon(), noise))
    assert_map(result, HENON, rel)
    assert list(result.diagnostics.noise.values()) == pytest.approx(noise * x.std(axis=0), rel=0.1, abs=1e-9)
    assert result.diagnostics.model_error == 0


def test_noise_that_biases_a_regression_does_not_bias_it():
    x = noisy(orbit(lambda x: [3.9 * x * (1 - x)], [0.3], 2000), 0.15)
    assert np.polyfit(x[:-1, 0], x[1:, 0], 2)[0] > -3.6
    assert_map(fit(x), {"x": {"x": 3.9, "x**2": -3.9}}, 0.01)


def test_a_lag_stands_in_for_a_variable_in_any_units():
    result = fit(1e-6 * noisy(henon()[:, :1], 0.05), gs.DiscreteSINDy(QUADRATIC.basis, lags=2), t=0.25)
    assert_map(result, {"x": {"1": 1e-6, "x**2": -1.4e6, "x_1": 0.3}}, 0.01)


def test_a_needless_lag_is_left_out():
    x = noisy(orbit(lambda x: [3.7 * x * (1 - x)], [0.3], 1000), 0.05)
    result = fit(x, gs.DiscreteSINDy(gs.CompoundBasis(polyorder=3), lags=2))
    assert result.diagnostics.unidentifiable  # since x is a function of x_1
    assert_map(result, {"x": {"x": 3.7, "x**2": -3.7}}, 0.01)


def test_a_driven_filter_is_found_and_runs(filtered):
    result, x, u = filtered
    assert_map(result, {"x": {"x": 1.5, "x_1": -0.7, "u": 1, "u_1": 0.5}}, 0.01)
    assert (result.names, result.input_names) == (("x",), ("u",))
    np.testing.assert_allclose(result.iterate(x[100:102], 500, {"u": u[100:]}), x[100:602], atol=0.03)


def test_a_random_forcing_is_told_from_noise():
    x = lfilter([1], [1, -1.2, 0.6], np.random.default_rng(0).normal(size=3000))[:, None]
    result = fit(x, gs.DiscreteSINDy(QUADRATIC.basis, lags=2))
    assert_map(result, {"x": {"x": 1.2, "x_1": -0.6}}, 0.05)
    assert result.diagnostics.model_error == pytest.approx(1 / x.std(), rel=0.1)


def test_noise_does_not_bias_a_forced_map():
    x = noisy(lfilter([1], [1, -1.2, 0.6], np.random.default_rng(1).normal(size=6000))[:, None], 0.2)
    assert np.linalg.lstsq(np.hstack([x[1:-1], x[:-2]]), x[2:])[0][1] > -0.52
    assert_map(fit(x, gs.DiscreteSINDy(gs.CustomBasis(["x", "x_1"]), lags=2)), {"x": {"x": 1.2, "x_1": -0.6}}, 0.07)


@pytest.mark.parametrize("unit", ["rad", "deg"])
def test_the_standard_map_from_wrapped_angles(unit):
    def step(q, p):
        return np.array([q + p + 1.2 * np.sin(q), p + 1.2 * np.sin(q)]) % (2 * np.pi)

    x, radian = (
        np.array([orbit(step, [q, 6.2 - q], 150) for q in (0.3, 2.5, 3.0, 5.0)]),
        {"rad": 1, "deg": 180 / np.pi}[unit],
    )
    method = gs.DiscreteSINDy(gs.CompoundBasis(polyorder=1, trigonometric=1))
    result = fit(radian * noisy(x, 0.02), method, angles=["x", "y"], units={"x": unit, "y": unit})
    kick = 1.2 * radian
    assert result.coefficients.T[result.coefficients.T != 0] == pytest.approx([1, 1, kick, 1, kick], rel=0.01)


def test_an_angle_is_put_on_its_branch_after_the_one_that_moves_it():
    data, method, equations = maps.standard(0.01, np.random.default_rng(0), kick=2.5)
    assert_map(gs.identify(data, method), equations, 0.01)


def test_turns_that_cannot_be_counted_do_not_pass_for_a_forcing():
    data, method, _ = maps.standard(0.01, np.random.default_rng(0), kick=3.5)
    x = data.states.reshape(5, 200, 2)[..., ::-1] % (2 * np.pi)
    with pytest.warns(gs.IdentificationWarning, match="cannot explain"):
        fit(x, method, angles=["x", "y"])


def test_an_outlier_in_an_angle_is_judged_against_one_turn():
    data, method, equations = maps.standard(0.01, np.random.default_rng(0))
    x = data.states.reshape(5, 200, 2).copy()
    x[:, 20::25, 0] += 1.0
    result = fit(x % (2 * np.pi), method, names=["q", "p"], angles=["q", "p"])
    assert_map(result, equations, 0.01)
    assert result.diagnostics.outliers == 40


def test_a_reading_after_a_gap_is_seldom_taken_for_an_outlier():
    x = noisy(henon(400), 0.05)
    x[np.random.default_rng(1).random(x.shape) < 0.25] = np.nan
    assert fit(x).diagnostics.outliers <= 2


@pytest.mark.parametrize(("noise", "seed"), [(0.05, 1), (0.15, 3)])
def test_a_steady_response_to_one_wave_does_not_fix_its_map(noise, seed):
    u = np.sin(0.4 * np.arange(700))
    x, method = (
        lfilter([0, 1], [1, -0.8], u)[200:, None],
        gs.DiscreteSINDy(gs.CustomBasis(["x", "u", "u_1", "x_1"]), lags=2),
    )
    with pytest.warns(gs.IdentificationWarning, match="not identifiable|uncertain"):
        fit(noisy(x, noise, seed), method, inputs={"u": u[200:]})


def test_runs_with_gaps_and_outliers():
    x, random = noisy(np.array([henon(250, start) for start in henon(40)[::10]]), 0.02), np.random.default_rng(2)
    x[:, 20::25, 0] += 3.0
    x[random.random(x.shape) < 0.1] = np.nan
    x[1, 100:130] = np.nan
    result = fit(x)
    assert_map(result, HENON, 0.01)
    assert 30 <= result.diagnostics.outliers <= 45


def test_pairs_of_states():
    before = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    after = np.array([henon(2, start)[1] for start in before])
    data = gs.TrajectoryData(noisy(before, 0.02), after + noisy(before, 0.02, 1) - before, 1, axis=0, names=["x", "y"])
    assert_map(gs.identify(data, QUADRATIC), HENON, 0.02)


def test_a_constant_inside_a_term():
    x = orbit(lambda x: [20 * x * np.exp(-0.3 * x)], [1.0], 500)
    basis = gs.CompoundBasis(polyorder=1) + gs.CustomBasis(["x*exp(-k*x)"])
    result = fit(noisy(x, 0.03), gs.DiscreteSINDy(basis, unknowns="k"))
    assert (result.nterms, result.coefficients.sum(), result.constants["k"]) == pytest.approx((1, 20, 0.3), rel=0.01)


def test_a_constant_for_each_run():
    rates = [3.6, 3.8, 3.99]
    x = np.array([orbit(lambda x, r=r: [r * x * (1 - x)], [0.3], 200) for r in rates])
    term, unknowns = "r*x*(1 - x)", {"r": gs.Unknown(3, per_run=True)}
    result = fit(noisy(x, 0.02), gs.DiscreteSINDy(gs.CustomBasis([term]), fixed={("x", term): 1}, unknowns=unknowns))
    assert result.constants["r"] == pytest.approx(rates, rel=0.003)
    np.testing.assert_allclose(result.for_run(1).iterate(0.3, 3), x[1, :4], atol=0.01)
    with pytest.raises(ValueError, match="for_run"):
        result.iterate(0.3, 3)


def test_a_constraint_ties_two_coefficients():
    tie = gs.Constraint({("x", "x"): 1, ("x", "x**2"): 1}, low=0, high=0)
    x = noisy(orbit(lambda x: [3.9 * x * (1 - x)], [0.3], 300), 0.05)
    result = fit(x, gs.DiscreteSINDy(QUADRATIC.basis, constraints=[tie]))
    assert_map(result, {"x": {"x": 3.9, "x**2": -3.9}}, 0.01)
    assert result.coefficients.sum() == pytest.approx(0, abs=1e-12)


def test_a_threshold():
    x = noisy(henon(), 0.01)
    assert_map(fit(x, gs.DiscreteSINDy(QUADRATIC.basis, threshold=0.1)), HENON, 0.01)
    with pytest.warns(gs.IdentificationWarning, match="removed a significant term: x in y"):
        fit(x, gs.DiscreteSINDy(QUADRATIC.basis, threshold=0.5))


@pytest.mark.parametrize("noise", [0, 0.03])
@pytest.mark.parametrize("lacking", ["term", "lag", "input"])
def test_what_is_missing_is_reported(filtered, lacking, noise):
    _, x, u = filtered
    with pytest.warns(gs.IdentificationWarning, match="cannot explain"):
        if lacking == "term":
            fit(
                noisy(orbit(lambda x: [np.sin(np.pi * x) * 0.97], [0.3], 800), noise),
                gs.DiscreteSINDy(gs.CustomBasis(["x", "x**2"])),
            )
        elif lacking == "lag":
            fit(noisy(x, noise), gs.DiscreteSINDy(gs.CustomBasis(["x", "u"])), inputs={"u": u})
        else:
            fit(noisy(x, noise), gs.DiscreteSINDy(gs.CustomBasis(["x", "x_1"]), lags=2), inputs={"u": u})


@pytest.mark.parametrize(
    ("rate", "count", "runs", "noise"), [(3.2, 1000, 1, 0.002), (3.2, 300, 1, 0.02), (3.4, 80, 5, 0.1)]
)
def test_a_short_cycle_does_not_fix_its_map(rate, count, runs, noise):
    x = orbit(lambda x: [rate * x * (1 - x)], [0.3], 500 + runs * count)[500:].reshape(runs, count, 1)
    with pytest.warns(gs.IdentificationWarning, match="not identifiable"):
        assert fit(noisy(x, noise, 2)).diagnostics.unidentifiable == (("1 in x'", "x in x'", "x² in x'"),)


def test_the_way_into_a_cycle_fixes_its_map():
    x = orbit(lambda x: [3.2 * x * (1 - x)], [0.02], 300)
    assert_map(fit(noisy(x, 0.02)), {"x": {"x": 3.2, "x**2": -3.2}}, 0.01)


def test_it_prints_and_survives_a_file_and_a_pickle(filtered, tmp_path):
    result, x, u = filtered
    assert str(result).startswith("next x = 1.50")
    assert len(result.to_frame()) == len(result.covariance) == 4
    result.iterate(x[:2], 5, {"u": u})
    gs.save(result, tmp_path / "map.json")
    for copy in (gs.load(tmp_path / "map.json"), pickle.loads(pickle.dumps(result))):
        assert (str(copy), copy.equations, copy.method) == (str(result), result.equations, result.method)
        np.testing.assert_array_equal(copy.iterate(x[:2], 5, {"u": u}), result.iterate(x[:2], 5, {"u": u}))


def test_bad_input_is_refused(filtered):
    result, x, u = filtered
    for call, message in [
        (lambda: fit(x[:50], t=np.arange(50) ** 1.1), "times are uneven.*row of NaN"),
        (lambda: fit(x, second_order=True), "use lags=2"),
        (lambda: fit(x[:4], gs.DiscreteSINDy(QUADRATIC.basis, lags=3)), "lower lags"),
        (lambda: fit(henon(), gs.DiscreteSINDy(QUADRATIC.basis, lags=2), names=["x", "x_1"]), "Duplicate name 'x_1'"),
        (lambda: gs.DiscreteSINDy(QUADRATIC.basis, lags=0), "at least 1"),
        (lambda: result.iterate(0.0, 5, {"u": u}), "first 2 samples"),
        (lambda: result.iterate(x[:2], 5), "uses 'u'"),
        (lambda: result.iterate(x[:2], 5, {"u": u[:5]}), "needs 6 samples"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(gs.IntegrationError, match="blew up"):
        fit(henon()).iterate([5, 5], 100)
