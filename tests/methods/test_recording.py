"""Faults of the recording give the true terms and a warning that names them, and sound data gives no such warning."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import geomsindy as gs
from benchmarks.recovery import recording
from benchmarks.recovery.cases import DUFFING, LORENZ, VAN_DER_POL, noisy
from benchmarks.recovery.recording import DAMPED, RESONATOR, TANK, Trial
from tests.methods.test_doubts import doubted

CUBIC = gs.CompoundBasis(polyorder=3)


def trial(case, noise=0.01, seed=0):
    return Trial(case, noise, np.random.default_rng(seed))


def repaired(case, data, phrase, tolerance=0.03):
    """The warning with `phrase`, of a fit that must have the true coefficients."""
    result, message = doubted(data, case.method(), phrase)
    np.testing.assert_allclose(result.coefficients, case.true_coefficients(result.terms, result.names), rtol=tolerance)
    return message


def samples_in(message):
    return float(re.search(r"\(([\d.]+) samples\)", message)[1])


@pytest.mark.parametrize(
    ("case", "column", "lag", "noise"),
    [(VAN_DER_POL, 1, 1, 0.0), (VAN_DER_POL, 0, 2.4, 0.01), (LORENZ, 2, -1, 0.01), (DUFFING, 1, 8, 0.01)],
)
def test_a_column_on_another_clock(case, column, lag, noise):
    measured = trial(case, noise)
    states = measured.states()
    states[:, column] = measured.states(-lag)[:, column]
    message = repaired(
        case, measured.series(states), f"{case.names[column]} was logged {'late' if lag > 0 else 'early'}"
    )
    assert samples_in(message) == pytest.approx(abs(lag), abs=0.11)


@pytest.mark.parametrize(("case", "lag", "noise"), [(RESONATOR, 1.5, 0.01), (TANK, -2, 0.0), (TANK, 11, 0.01)])
def test_an_input_on_another_clock(case, lag, noise):
    data = recording.input_clock(trial(case, noise), lag)
    message = repaired(case, data, "later than it was logged" if lag > 0 else "earlier than it was logged")
    assert samples_in(message) == pytest.approx(abs(lag), abs=0.11)


def test_a_moved_input_keeps_its_hold():
    result, _ = doubted(recording.input_clock(trial(TANK), 2), TANK.method(), "another clock")
    assert result.holds == {"u": "spline"}


@pytest.mark.parametrize(("case", "column", "size"), [(VAN_DER_POL, 1, 0.3), (DAMPED, 0, -0.05), (TANK, 0, -0.5)])
def test_a_sensors_offset(case, column, size):
    states = (measured := trial(case)).states()
    states[:, column] += size
    message = repaired(case, measured.series(states), f"{case.names[column]} seems to have a sensor's offset")
    assert float(re.search(r"offset of (\S+)\.", message)[1]) == pytest.approx(size, rel=0.1)


@pytest.mark.parametrize(("fault", "size"), [(recording.filled_forward, 1.5), (recording.stuck, 40)])
@pytest.mark.parametrize("noise", [0.0, 0.02])
def test_repeated_readings(fault, size, noise):
    repaired(VAN_DER_POL, fault(trial(VAN_DER_POL, noise), size), "filled forward or was stuck")


def test_a_column_that_was_both_rounded_and_filled_forward():
    states = (measured := trial(VAN_DER_POL)).states().round(2)
    states[:, 1] = np.repeat(states[::4, 1], 4)[: len(states)]
    repaired(VAN_DER_POL, measured.series(states), "y repeats its last reading")


def test_an_input_that_was_filled_forward():
    repaired(TANK, recording.input_filled(trial(TANK), 4), "The input u repeats")


@pytest.mark.parametrize(("value", "rows"), [(-999, slice(100, 130)), (0, slice(0, 20)), (1e30, slice(3, None, 5))])
def test_sentinels_are_left_out_and_nothing_else_is(value, rows):
    states = (measured := trial(DAMPED)).states()
    states[rows, 0] = value
    message = repaired(DAMPED, measured.series(states), f"x jumps to exactly {value:g}")
    assert f"in {len(states[rows])} samples from sample {rows.start} on" in message


def test_sentinels_in_an_input():
    u = recording.drive(TANK.times)
    u[300:330] = -999
    repaired(TANK, trial(TANK).series(trial(TANK).states(), u), "The input u jumps to exactly -999")


def test_smoothed_data():
    message = repaired(VAN_DER_POL, recording.smoothed(trial(VAN_DER_POL), 11), "smoothed")
    assert samples_in(message) == 11
    repaired(VAN_DER_POL, recording.filtered(trial(VAN_DER_POL), 4), "seems to have been smoothed")
    repaired(VAN_DER_POL, recording.filtered(trial(VAN_DER_POL, 0.02), 1.5), "The noise is smooth")


def test_the_odd_run_is_named():
    case = replace(DAMPED, span=15)
    doubted(recording.odd_run(trial(case), 1.04), case.method(), "The runs disagree: run 1 fits")


@pytest.mark.parametrize("seed", [0, 2])
def test_a_fast_start_that_the_model_misses_is_not_left_out_as_outliers(seed):
    t = np.linspace(0, 10, 30)
    runs = [gs.ODESystem({"a": f"-{k}*a", "b": f"{k}*a - 0.3*b"}).simulate([1, 0], t) for k in (0.6, 2.0)]
    runs = list(runs + np.random.default_rng(seed).normal(0, 0.01, (2, 30, 2)))
    result, _ = doubted(
        gs.TrajectoryData.from_series(runs, t), gs.SINDy(gs.CompoundBasis(polyorder=2)), "runs disagree"
    )
    assert result.diagnostics.samples_used == 60
    assert "was logged" not in str(result.diagnostics.warnings)


@pytest.mark.parametrize("days", [(0, 5), (0, 119)])
def test_a_column_with_few_readings_costs_no_reading_of_the_others(days):
    t = np.arange(120.0)
    states = gs.ODESystem({"s": "-0.0003*s*i", "i": "0.0003*s*i - 0.1*i"}).simulate([995, 5], t)
    states += np.random.default_rng(0).normal(0, 2, states.shape)
    states[~np.isin(t, days), 0] = np.nan
    method = gs.SINDy({"s": gs.CustomBasis(["s*i"]), "i": gs.CustomBasis(["s*i", "i"])})
    result = gs.identify(gs.TrajectoryData.from_series(states, t, names=["s", "i"]), method)
    assert result.diagnostics.samples_used == 120
    np.testing.assert_allclose(result.coefficients, [[-3e-4, 3e-4], [0, -0.1]], rtol=0.05)


@pytest.mark.parametrize("digits", [None, 6])
def test_a_state_at_rest_is_no_stuck_sensor(digits):
    u = np.repeat([0, 1, -1, 0.5, 2, 0.3], 200)
    x = lfilter([0, 1 - np.exp(-0.25)], [1, -np.exp(-0.25)], u)
    data = gs.TrajectoryData.from_series(x.round(digits) if digits else x, 0.25, names=["x"], inputs={"u": u})
    result = gs.identify(data, gs.SINDy(gs.CustomBasis(["x", "u", "x**2"])))
    np.testing.assert_allclose(result.coefficients[:, 0], [-1, 1, 0], atol=1e-5)


def test_a_chosen_origin_is_no_offset():
    t = np.linspace(0, 10, 300)
    x = noisy(gs.ODESystem({"x": "(1 - x)**2"}).simulate([0.0], t), 0.002, np.random.default_rng(0))
    result = gs.identify(gs.TrajectoryData.from_series(x, t), gs.SINDy(gs.CompoundBasis(polyorder=2)))
    np.testing.assert_allclose(result.coefficients[:, 0], [1, -2, 1], rtol=0.03)


@pytest.mark.filterwarnings("ignore::geomsindy.errors.IdentificationWarning")
def test_a_missing_term_is_not_blamed_on_the_recording():
    t = np.linspace(0, 10, 300)
    states = gs.ODESystem({"x": "y", "y": "-0.9*sin(x)"}).simulate([-1.9, 0], t)
    result = gs.identify(gs.TrajectoryData.from_series(states, t), gs.SINDy(CUBIC))
    assert not any("seems to" in message or "was logged" in message for message in result.diagnostics.warnings)


def test_a_late_column_is_found_in_a_long_record():
    times = np.arange(7302) * 0.01
    states = gs.systems.van_der_pol(1.0).simulate([2.0, 0.0], times)
    readings = np.column_stack([states[2:, 0], states[:-2, 1]]) + np.random.default_rng(0).normal(0, 0.01, (7300, 2))
    data = gs.TrajectoryData.from_series(readings, times[:-2], names=["x", "y"])
    with pytest.warns(gs.IdentificationWarning, match=r"y was logged late, by \S+ \(2.0 samples\)"):
        assert gs.identify(data, gs.SINDy(gs.CompoundBasis(polyorder=3))).nterms == 4
