"""A model's error apart from the noise: its size, its cause, and what it does to the terms and their intervals."""

import warnings

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import geomsindy as gs
from benchmarks.recovery import faults, intervals
from benchmarks.recovery.cases import DUFFING, HENON_HEILES, LORENZ, PENDULUM, VAN_DER_POL, fit_and_judge, noisy
from geomsindy.fitting.shooting.problem import Shooting

series = gs.TrajectoryData.from_series
TIMES = 0.05 * np.arange(1000)


def sindy(degree):
    return gs.SINDy(gs.CompoundBasis(polyorder=degree))


def motion(field, start, times=TIMES):
    return solve_ivp(field, times[[0, -1]], start, "DOP853", times, rtol=1e-10, atol=1e-11).y.T


def fitted(states, method, noise=0.0, times=TIMES, seed=0, **options):
    """The result, and all its warnings as one text."""
    with warnings.catch_warnings(action="ignore"):
        result = gs.identify(series(noisy(states, noise, np.random.default_rng(seed)), times, **options), method)
    return result, " ".join(result.diagnostics.warnings)


def measured(states, velocities):
    return {"states": states if velocities else states[:, : states.shape[1] // 2], "second_order": not velocities}


@pytest.mark.parametrize("velocities", [True, False])
@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_damping_is_measured_and_named(velocities, noise):
    states = motion(lambda t, z: [z[1], -z[0] - 0.02 * z[1]], [1, 0])
    result, said = fitted(**measured(states, velocities), method=gs.HamiltonianSINDy(), noise=noise)
    assert "damping" in said and "forces" in said
    assert 0.009 < result.diagnostics.model_error < 0.03
    assert result.diagnostics.horizon < 20


def test_an_error_under_the_tolerance_warns_by_its_free_run_alone():
    states = motion(lambda t, z: [z[1], -z[0] - 0.004 * z[1]], [1, 0], times := 0.1 * np.arange(2000))
    short, long = (fitted(states[:n], gs.HamiltonianSINDy(), 0.01, times[:n]) for n in (300, 2000))
    assert 0 < short[0].diagnostics.model_error < 0.006 > long[0].diagnostics.model_error
    assert not short[1]
    assert "runs freely" in long[1]


@pytest.mark.parametrize(("velocities", "mass", "noise"), [(False, 1.5, 0.0), (False, 1.5, 0.01), (True, 1.02, 0.0)])
def test_unequal_masses(velocities, mass, noise):
    states = motion(lambda t, z: np.array(HENON_HEILES.field(t, z)) / [1, 1, 1, mass], HENON_HEILES.start)
    _, said = fitted(**measured(states, velocities), method=gs.HamiltonianSINDy(), noise=noise)
    assert "cannot explain" in said
    assert velocities or "LagrangianSINDy" in said


@pytest.mark.parametrize(("velocities", "noise"), [(True, 0.0), (True, 0.01), (False, 0.01)])
def test_a_fast_drive_is_measured_and_named(velocities, noise):
    states = motion(lambda t, z: [z[1], -z[0] + 0.04 * np.sin(3.3 * t)], [1, 0])
    result, said = fitted(**measured(states, velocities), method=gs.HamiltonianSINDy(), noise=noise)
    assert "a drive" in said and "period of about 1.9" in said
    assert result.diagnostics.model_error == pytest.approx(0.04, rel=0.25)


def test_a_very_fast_drive_on_finely_sampled_exact_data():
    times = 0.004 * np.arange(4000)
    states = motion(lambda t, z: [z[1], -z[0] + 0.03 * np.sin(17 * t)], [1, 0], times)
    result, _ = fitted(states, gs.HamiltonianSINDy(polyorder=2), times=times)
    assert result.diagnostics.model_error == pytest.approx(0.03, rel=0.25)


@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_the_size_is_the_true_error_of_the_rates(noise):
    states = PENDULUM.solution()(TIMES)
    result, said = fitted(states, gs.SINDy(gs.CompoundBasis(polyorder=1)), noise)
    missed = result.predict(states)[:, 1] + np.sin(states[:, 0])
    assert result.diagnostics.model_error == pytest.approx(missed.std() / np.sin(states[:, 0]).std(), rel=0.15)
    assert "term that the library lacks" in said


@pytest.mark.parametrize("count", [1000, 5000])
def test_the_turns_of_an_angle_make_no_difference(count):
    times = 0.02 * np.arange(count)
    angle = motion(lambda t, z: [z[1], -0.1 * np.sin(z[0])], [0, 3], times)[:, 0]
    angle = (angle + np.random.default_rng(0).normal(0, 0.001, count)) % (2 * np.pi)
    method = gs.HamiltonianSINDy(gs.CustomBasis(["a"]))
    result, said = fitted(angle, method, times=times, names=["a"], angles=["a"], second_order=True)
    assert "cannot explain" in said
    assert result.diagnostics.model_error > 0.5


def test_units_make_no_difference():
    states = motion(lambda t, z: [z[1], -z[0] - 0.02 * z[1]], [1, 0])
    plain, scaled = (
        fitted(states * a, gs.HamiltonianSINDy(), 0.01, TIMES * b)[0] for a, b in ((1, 1), ([1e6, 1e-4], 1e3))
    )
    assert scaled.diagnostics.model_error == pytest.approx(plain.diagnostics.model_error, rel=1e-3)
    assert scaled.diagnostics.horizon == pytest.approx(1e3 * plain.diagnostics.horizon)


def test_separate_pairs_of_states_show_a_missing_term():
    x = np.random.default_rng(0).uniform(-2.5, 2.5, (300, 2))
    y = gs.systems.pendulum().simulate(x, [0, 0.1])[:, 1]
    with pytest.warns(gs.IdentificationWarning, match="cannot explain"):
        result = gs.identify(gs.TrajectoryData(x.T, y.T, 0.1), sindy(1))
    assert result.diagnostics.model_error > 0.2


@pytest.mark.parametrize(("case", "horizon"), [(DUFFING, (49, 51)), (LORENZ, (1, 9))])
def test_a_right_model_has_no_error_and_follows_as_long_as_chaos_allows(case, horizon):
    result, said = fitted(case.solution()(case.times), case.method(), 0.01, case.times)
    assert (result.diagnostics.model_error, said) == (0, "")
    assert horizon[0] < result.diagnostics.horizon < horizon[1]


@pytest.mark.parametrize("correlation", [0.4, 0.9])
def test_coloured_noise_is_not_an_error_of_the_model(correlation):
    result = gs.identify(faults.correlated_noise(DUFFING, np.random.default_rng(0), correlation), DUFFING.method())
    assert result.diagnostics.model_error < 0.002


def test_intervals_allow_for_random_forcing():
    verdicts = [intervals.random_forcing(DUFFING, np.random.default_rng(seed), 0.004) for seed in range(12)]
    assert np.mean([hit for verdict in verdicts for hit in verdict.covered]) > 0.85


def test_intervals_allow_for_an_error_that_is_not_random():
    assert all(fit_and_judge(DUFFING, faults.default_solver_clean(DUFFING, np.random.default_rng(0))).covered)


def test_a_weak_term_outlasts_a_larger_error():
    states = motion(lambda t, z: [z[1], -z[0] - 0.03 * z[1] + 0.1 * np.sin(3.3 * t)], [1, 0])
    result, _ = fitted(states, sindy(1), 0.01)
    assert result.coefficients[2, 1] == pytest.approx(-0.03, rel=0.3)


def test_a_forced_chaotic_circuit_keeps_its_terms():
    def field(t, z):
        return [9 * (z[1] + z[0] / 7 - 2 * z[0] ** 3 / 7), z[0] - z[1] + z[2] + 0.02 * np.sin(1.7 * t), -100 / 7 * z[1]]

    states = motion(field, [0.7, 0, 0], times := 0.04 * np.arange(2500))
    result, _ = fitted(states, gs.SINDy(gs.PowerBasis(powers=(1, 3))), 0.002, times, names=list("xyz"))
    truth = np.array([field(0, state) for state in states])
    assert (np.std(result.predict(states) - truth, axis=0) < 0.02 * truth.std(axis=0)).all()


def test_a_sensor_that_is_slightly_off_adds_no_term():
    states = motion(lambda t, z: [z[1], -np.sin(z[0]) - 0.01 * z[1]], [1.5, 0])
    basis = gs.CompoundBasis(polyorder=1, trigonometric=1)
    result, said = fitted(states[:, 0] + 2.5e-4, gs.SINDy(basis), 0.001, second_order=True, names=["a"])
    assert (result.nterms, said) == (3, "")


@pytest.mark.parametrize("seed", [3, 5, 11, 21])
def test_terms_that_a_forcing_would_stand_in_for_are_found(seed):
    rng = np.random.default_rng(seed)
    times = np.append(0, np.cumsum(rng.uniform(0.85, 1.15, 130)))
    speeds = motion(lambda t, v: -0.1177 - 0.000265 * v**2, [40], times) + rng.normal(0, 0.3, (131, 1))
    assert list(np.flatnonzero(fitted(speeds, sindy(3), times=times)[0].coefficients)) == [0, 2]


def test_no_variable_is_given_up_for_the_others():
    states = LORENZ.solution()(LORENZ.times[:800])
    method = gs.SINDy(gs.CompoundBasis(polyorder=2).without("x*z"))
    result, said = fitted(states, method, times=LORENZ.times[:800], names=LORENZ.names)
    assert "of the rate of y" in said
    np.testing.assert_allclose(result.coefficients[1:3, 0], [-10, 10], rtol=0.2)


def test_rivals_that_differ_by_two_terms():
    states = np.column_stack([0.2 + 0.05 * np.sin(2.6 * TIMES + 1), np.sin(1.3 * TIMES)])
    result, said = fitted(states, sindy(2), 0.002, names=["x", "y"], second_order=True)
    assert "not identifiable" in said or result.equations["x_dot"].free_symbols == {result.symbols[0]}


def test_coarse_samples_that_look_like_outliers_do_not_break_the_chain():
    verdict = fit_and_judge(LORENZ, faults.coarse_sampling(LORENZ, np.random.default_rng(0)))
    assert (verdict.exact, verdict.warned) == (True, False)


def test_a_hopeless_library_is_given_up_soon(monkeypatch):
    def field(t, z):
        growth = 0.035 * z[2] / (1 + z[2]) * 43 / (43 + z[3])
        death, uptake = 1e-4 / (growth + 0.01), (growth + 7e-5) * z[0]
        return [(growth - death) * z[0], death * z[0] - 0.04 * z[1], -uptake, 1.6 * uptake]

    times, rng, calls, linearise = np.linspace(0, 120, 61), np.random.default_rng(1), [], Shooting.linearise
    runs = [motion(field, [rng.uniform(1, 3), 0, rng.uniform(25, 40), 0], times) for _ in range(10)]
    monkeypatch.setattr(Shooting, "linearise", lambda *args, **options: calls.append(1) or linearise(*args, **options))
    with pytest.warns(gs.IdentificationWarning):
        gs.identify(series(runs, times), sindy(2))
    assert len(calls) < 600


@pytest.mark.parametrize(("cubic", "warns"), [(0.0, False), (0.12, False), (1.5, True)])
def test_known_equations_of_a_driven_rig_are_judged_by_their_forecast(cubic, warns):
    def drive(t):
        return np.sin(0.6 * t) / 2 + np.sin(1.9 * t)

    states = motion(lambda t, z: [z[1], drive(t) - z[0] - 0.5 * z[1] - cubic * z[0] ** 3], [0, 0])
    rig = gs.ODESystem({"x": "v", "v": "u - k*x - c*v"}, inputs=["u"], constants={"k": 2, "c": 1})
    result, said = fitted(states, gs.Calibration(rig), 0.002, names=["x", "v"], inputs={"u": drive(TIMES)})
    assert ("model cannot explain" in said, result.diagnostics.model_error > 0.01) == (warns, cubic > 0)


def test_a_fit_that_did_not_converge_says_so_in_both_places():
    method = gs.SINDy(gs.CompoundBasis(polyorder=3), threshold=0.1, nloops=0)
    result, said = fitted(VAN_DER_POL.solution()(TIMES), method, 0.01)
    assert "did not converge" in said
    assert not result.diagnostics.converged
