"""Flow-map fits, against trajectories that SciPy integrated."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import fsolve, least_squares

import geomsindy as gs
from benchmarks.recovery import faults
from benchmarks.recovery.cases import (
    DUFFING,
    HENON_HEILES,
    LORENZ,
    OTHERS,
    PENDULUM,
    ROTATING,
    SIX,
    TODA,
    VAN_DER_POL,
    fit_and_judge,
    noisy,
)
from benchmarks.speed.survey import largest_library, sampled
from geomsindy.fitting.recording.averaging import window_width
from geomsindy.fitting.shooting.record import Record

CUBIC = gs.CompoundBasis(polyorder=3)


def series(case, noise=0.0, seed=1):
    states = noisy(case.solution()(case.times), noise, np.random.default_rng(seed))
    return gs.TrajectoryData.from_series(states, case.times, names=case.names)


def flow(field, starts, step):
    return np.array([solve_ivp(field, (0, step), z, "DOP853", rtol=1e-13, atol=1e-14).y[:, -1] for z in starts.T]).T


def title(value):
    return getattr(value, "title", None)


@pytest.mark.parametrize("case", SIX + OTHERS, ids=title)
@pytest.mark.parametrize(("noise", "tolerance"), [(0.0, 1e-9), (0.05, 0.02)])
def test_the_true_terms_are_found_with_no_tuning(case, noise, tolerance):
    verdict = fit_and_judge(case, series(case, noise))
    assert (verdict.exact, verdict.warned) == (True, False)
    assert verdict.error < tolerance


@pytest.mark.parametrize("fault", faults.ALL)
@pytest.mark.parametrize("case", [VAN_DER_POL, HENON_HEILES], ids=title)
def test_faulty_data_gives_the_true_terms(case, fault):
    verdict = fit_and_judge(case, fault(case, np.random.default_rng(2)))
    assert (verdict.exact, verdict.warned) == (True, False)
    assert verdict.worst < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_of_two_models_that_are_equal_on_the_orbit_the_smaller_is_found(seed):
    # With no total momentum, the six products of the momenta can stand for their four squares.
    assert fit_and_judge(TODA, faults.coarse_sampling(TODA, np.random.default_rng(seed))).exact


@pytest.mark.parametrize(("case", "stride", "noise"), [(VAN_DER_POL, 20, 0.0), (OTHERS[1], 50, 0.01)], ids=title)
def test_coarse_samples_and_a_library_of_degree_nine(case, stride, noise):
    case = largest_library(case)
    assert fit_and_judge(case, sampled(case, noise, stride)[0]).exact


def test_a_model_that_is_very_unstable_between_its_links_gets_a_warning():
    data, method = sampled(replace(LORENZ, basis=gs.PolynomialBasis(1)), 0.01)
    with pytest.warns(gs.IdentificationWarning) as caught:
        gs.identify(data, method)
    assert any("cannot explain" in str(warning.message) for warning in caught)


def test_aliased_samples_are_not_taken_for_smoothed_ones():
    record = Record.of(sampled(OTHERS[5], 0.01, 50)[0], (), 3)
    assert [window_width(record, column) for column in range(3)] == [1, 1, 1]


def test_a_constant_that_is_rounded_to_nine_digits_is_no_error():
    degrees = np.degrees(PENDULUM.solution()(PENDULUM.times)[:, 0])
    data = gs.TrajectoryData.from_series(degrees, PENDULUM.times, names=["a"], second_order=True)
    result = gs.identify(data, gs.SINDy(gs.CustomBasis(["sin(0.0174532925*a)", "a_dot"])))
    assert not result.diagnostics.warnings
    assert result.coefficients.min() == pytest.approx(-np.degrees(1), rel=1e-7)


@pytest.mark.parametrize("case", ROTATING, ids=title)
def test_wrapped_angles(case):
    verdict = fit_and_judge(case, faults.wrapped_angles(case, np.random.default_rng(0)))
    assert verdict.exact
    assert verdict.worst < 0.02


def test_outliers_are_counted():
    states = noisy(DUFFING.solution()(DUFFING.times), 0.01, np.random.default_rng(0))
    states[[0, 100, 101, 500, 1000], [0, 1, 1, 0, 1]] += [1e6, 2, -3, 0.2, 50]
    result = gs.identify(gs.TrajectoryData.from_series(states, DUFFING.times, names=DUFFING.names), DUFFING.method())
    assert result.diagnostics.outliers == 5
    assert result.error == pytest.approx(0.01, rel=0.1)
    np.testing.assert_allclose(result.coefficients, DUFFING.true_coefficients(result.terms, result.names), rtol=0.01)


def test_intervals_cover_the_truth():
    covered = [hit for seed in range(30) for hit in fit_and_judge(DUFFING, series(DUFFING, 0.05, seed)).covered]
    assert 0.85 < np.mean(covered) < 1


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.sampled_from([VAN_DER_POL, DUFFING]), st.lists(st.floats(-12, 12), min_size=3, max_size=3), st.booleans())
def test_units_do_not_change_the_terms(case, exponents, with_noise):
    *scales, duration = 10.0 ** np.array(exponents)
    data = series(case, 0.05 * with_noise)
    plain = gs.identify(data, case.method())
    scaled = gs.identify(gs.TrajectoryData.from_series(data.states * scales, case.times * duration), case.method())
    assert ((scaled.coefficients != 0) == (plain.coefficients != 0)).all()
    np.testing.assert_allclose(
        scaled.predict(data.states * scales) * duration / scales, plain.predict(data.states), atol=1e-5
    )


@pytest.mark.parametrize("step", [0.01, 0.1, 0.5])
@pytest.mark.parametrize("threshold", [None, 0.05])
def test_clean_pairs_give_eight_decimals_at_any_step(step, threshold):
    x = np.random.default_rng(0).uniform(-0.5, 0.5, (4, 60))
    data = gs.TrajectoryData(x, flow(HENON_HEILES.field, x, step), step, names=HENON_HEILES.names)
    result = gs.identify(data, gs.HamiltonianSINDy(threshold=threshold))
    np.testing.assert_allclose(
        result.coefficients, HENON_HEILES.true_coefficients(result.terms, result.names), rtol=1e-9
    )


@pytest.mark.parametrize("picard_iterations", [None, 2])
def test_the_midpoint_rule_gives_the_reference_loss(picard_iterations):
    rng, step = np.random.default_rng(0), 0.3
    x = rng.uniform(-1.5, 1.5, (2, 40))
    y = flow(PENDULUM.field, x, step) + [[0.002], [0.02]] * rng.standard_normal(x.shape)

    def residuals(a):
        def update(z):
            q, p = (x + z.reshape(2, -1)) / 2
            return (x + step * np.array([2 * a[0] * p, a[1] * np.sin(q)])).ravel()

        z = update(x)
        for _ in range(picard_iterations or 0):
            z = update(z)
        return (z if picard_iterations else fsolve(lambda z: update(z) - z, z, xtol=1e-13)) - y.ravel()

    expected = least_squares(residuals, [0.5, -1.0], "3-point", xtol=1e-14, ftol=1e-14, gtol=1e-14).x
    basis = gs.CustomBasis(["p0**2", "cos(q0)", "q0*p0"])
    method = gs.HamiltonianSINDy(
        basis, threshold=0.1, integrator=gs.ImplicitMidpoint(), picard_iterations=picard_iterations
    )
    np.testing.assert_allclose(
        gs.identify(gs.TrajectoryData(x, y, step), method).coefficients, [*expected, 0], atol=1e-8
    )


@pytest.mark.parametrize(("substep", "substeps"), [(None, 1), (0.1, 4), (0.15, 3), (7.0, 1)])
def test_the_flow_map_spans_the_step_in_capped_substeps(substep, substeps):
    x, step = np.random.default_rng(0).standard_normal((2, 30)), 0.4
    y = flow(lambda t, z: [z[1], -z[0]], x, step)
    method = gs.HamiltonianSINDy(polyorder=2, integrator=gs.ImplicitMidpoint(), integrator_timestep=substep)
    # The midpoint rule turns an oscillator of frequency ω by 2 atan(ωh/2) in a step h.
    h = step / substeps
    np.testing.assert_allclose(
        gs.identify(gs.TrajectoryData(x, y, step), method).coefficients[[2, 4]], np.tan(h / 2) / h
    )


def test_a_solution_is_identified_again():
    system = gs.systems.henon_heiles()
    starts = np.random.default_rng(0).uniform(-0.25, 0.25, (2, 3, 2))
    solution = gs.integrate(gs.HODEProblem(system, (0, 20), 0.1, *starts), gs.Gauss(4))
    for data in (gs.TrajectoryData(solution), gs.TrainingData(solution)):
        difference = gs.identify(data, gs.HamiltonianSINDy()).hamiltonian - system.hamiltonian
        assert max(map(abs, difference.expand().as_coefficients_dict().values())) < 1e-9


def test_zero_constant_and_integer_series():
    times = np.linspace(0, 5, 200)
    assert gs.identify(gs.TrajectoryData.from_series(np.zeros((2, 200)), times), gs.SINDy(CUBIC)).nterms == 0
    assert gs.identify(gs.TrajectoryData.from_series(np.full((2, 200), 7), times), gs.HamiltonianSINDy()).nterms == 0
    counts = np.array([np.round(20_000 * np.exp(-times)), np.full(200, 3)]).astype(np.int16)
    with pytest.warns(gs.IdentificationWarning, match="not identifiable"):
        result = gs.identify(gs.TrajectoryData.from_series(counts, times), gs.SINDy(CUBIC))
    assert result.nterms == 1
    assert result.coefficients[1, 0] == pytest.approx(-1, rel=1e-4)


def test_coarse_readings_of_a_position():
    times = np.linspace(0, 30, 6001)
    readings = np.round(15 * DUFFING.solution()(times)[:, 0]) / 15
    result = gs.identify(gs.TrajectoryData.from_series(readings, times, second_order=True), DUFFING.method())
    np.testing.assert_allclose(result.coefficients, DUFFING.true_coefficients(result.terms, result.names), rtol=0.01)


def test_times_spaced_evenly_in_their_logarithm():
    case = replace(
        VAN_DER_POL, truth=("50*y - x", "-300*y"), start=(1.0, 1.0), span=10, basis=gs.CompoundBasis(polyorder=2)
    )
    times = np.append(0, np.logspace(-4, 1, 300))
    states = noisy(case.solution()(times), 0.01, np.random.default_rng(0))
    verdict = fit_and_judge(case, gs.TrajectoryData.from_series(states, times, names=case.names))
    assert verdict.exact
    assert verdict.worst < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_noise_in_proportion_to_the_signal(seed):
    case = replace(VAN_DER_POL, truth=("y", "-25*x - 2*y"), start=(1.0, 0.0))
    states = case.solution()(case.times) * np.random.default_rng(seed).normal(1, 0.02, (len(case.times), 2))
    verdict = fit_and_judge(case, gs.TrajectoryData.from_series(states, case.times, names=case.names))
    assert (verdict.exact, verdict.warned) == (True, False)
    assert verdict.worst < 0.01


def test_more_candidates_than_are_linearised_at_once():
    def field(t, x):
        rates = (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8
        return rates + 0.02 * x[5] * (np.arange(12) == 0)

    times = np.linspace(0, 20, 2000)
    states = solve_ivp(field, (0, 20), np.arange(12.0) % 5, "DOP853", t_eval=times, rtol=1e-10).y.T
    data = gs.TrajectoryData.from_series(noisy(states, 0.002, np.random.default_rng(0)), times)
    result = gs.identify(data, gs.SINDy(gs.CompoundBasis(polyorder=2)))
    assert result.nterms == 49
    assert result.coefficients[6, 0] == pytest.approx(0.02, rel=0.05)


def test_a_large_offset():
    case = replace(VAN_DER_POL, truth=("y", "300 - x - y/5"), start=(301.0, 0.0))
    verdict = fit_and_judge(case, series(case, 0.01))
    assert (verdict.exact, verdict.warned) == (True, False)


def test_a_stiff_system():
    stiff = replace(VAN_DER_POL, truth=("y", "30*y - x - 30*x**2*y"), start=(2.0, 0.0), step=0.01, span=60)
    verdict = fit_and_judge(stiff, series(stiff, 0.001))
    assert verdict.exact
    assert verdict.worst < 0.01


def test_a_threshold_on_a_noisy_series():
    result = gs.identify(series(LORENZ, 0.01), gs.SINDy(gs.CompoundBasis(polyorder=2), threshold=0.3))
    np.testing.assert_allclose(result.coefficients, LORENZ.true_coefficients(result.terms, result.names), rtol=0.01)


def test_identify_changes_neither_argument_and_repeats_itself():
    data, method = series(DUFFING, 0.05), DUFFING.method()
    before = data.states.copy()
    first, second = gs.identify(data, method), gs.identify(data, method)
    assert (data.states == before).all()
    assert method == DUFFING.method()
    assert (first.coefficients == second.coefficients).all()
