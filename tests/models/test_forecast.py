import pickle

import numpy as np
import pytest
import sympy

import geomsindy as gs

series = gs.TrajectoryData.from_series
SPRING = gs.HamiltonianSystem("(p**2 + 4*q**2)/2", q=["q"], p=["p"])
TIMES = 0.05 * np.arange(801)
SWING = np.column_stack([np.cos(2 * TIMES + 1), -2 * np.sin(2 * TIMES + 1)])


def noise(shape, size, seed=0):
    return size * np.random.default_rng(seed).normal(size=shape)


def test_a_right_model_is_off_by_the_noise():
    readings = SWING + noise(SWING.shape, [0.02, 0.1])
    forecast = SPRING.forecast(series(readings, TIMES, names=["q", "p"]))
    assert forecast.rms == pytest.approx({"q": 0.02, "p": 0.1}, rel=0.1)
    assert np.isnan(forecast.values[:81]).all() and np.abs(forecast.values[81:] - SWING[81:]).max() < 0.02
    expected = 1 - np.mean(((readings - forecast.values)[81:] ** 2).mean(axis=0) / readings[81:].var(axis=0))
    assert forecast.score == pytest.approx(expected) == SPRING.score(forecast.data)
    assert pickle.loads(pickle.dumps(forecast)).rms == forecast.rms
    assert repr(forecast).startswith("Forecast of 720 samples from 1 start, up to 36 ahead. R² = 0.99")


def test_restarts_and_errors_follow_the_closed_form():
    # The data is level, and the model decays from each restart.
    t, model = 100 + 0.1 * np.arange(101), gs.ODESystem({"x": "-x"})
    frame = model.forecast(series(np.full(101, 3.0), t), horizon=2, lead=0).to_frame()
    np.testing.assert_allclose(frame["ahead"], np.tile(0.1 * np.arange(1, 21), 5))
    np.testing.assert_allclose(frame["residual"], 3 - 3 * np.exp(-frame["ahead"]), rtol=1e-8)
    assert frame["time"].tolist() == t[1:].tolist() and set(frame["variable"]) == {"x"}


@pytest.mark.parametrize("columns", [["x", "y", "z"], ["x"]])
@pytest.mark.parametrize("options", [{}, {"horizon": 1.0, "lead": 1.0}])
def test_no_start_sees_what_it_is_scored_on(columns, options):
    lorenz, t = gs.systems.lorenz(), 0.02 * np.arange(501)
    readings = (lorenz.simulate([-8, 7, 27], t) + noise((501, 3), 0.1))[:, : len(columns)]
    honest = lorenz.forecast(series(readings, t, names=columns), **options)
    origin = 200 if options else 50
    readings[origin + 1 :] = 1e3 * readings[:origin:-1]
    blind = lorenz.forecast(series(readings, t, names=columns), **options)
    np.testing.assert_allclose(blind.states[: origin + 51], honest.states[: origin + 51], rtol=1e-12)


def test_hidden_states_of_a_chaotic_system_are_found_at_every_restart():
    lorenz, t = gs.systems.lorenz(), 0.02 * np.arange(3001)
    truth = lorenz.simulate([-8, 7, 27], t)
    forecast = lorenz.forecast(series(truth[:, 0] + noise(3001, 0.1), t, names=["x"]), horizon=0.2, lead=1)
    assert forecast.restarts == 295 and forecast.rms["x"] < 0.2
    assert np.nanmax(np.abs(forecast.states - truth)) < 3


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_a_hidden_state_may_have_any_unit(unit):
    model, t = (
        gs.ODESystem({"x": f"-y - z/{unit}", "y": "x + 0.2*y", "z": f"0.2*{unit} + z*(x - 5.7)"}),
        0.1 * np.arange(600),
    )
    readings = model.simulate([1, 1, unit], t)[:, 0] + noise(600, 0.05)
    assert model.forecast(series(readings, t, names=["x"]), horizon=3, lead=6).rms["x"] < 0.08


def test_outputs_and_a_hidden_state_far_from_the_measured_one():
    sir = gs.ODESystem({"S": "-0.002*S*I", "I": "0.002*S*I - 0.45*I"})
    sir.outputs = {"cases": sympy.Symbol("I") / 2 + 7}
    t = np.linspace(0, 14, 141)
    truth = sir.simulate([762, 1], t)
    forecast = sir.forecast(series(truth[:, 1] / 2 + 7, t, names=["cases"]), lead=6)
    np.testing.assert_allclose(forecast.states[61:], truth[61:], rtol=1e-4)
    assert forecast.rms["cases"] < 1e-3


def test_a_lead_longer_than_chaos_allows_is_cut_short():
    t = 0.02 * np.arange(1100)
    data = series(gs.systems.lorenz(rho=28.1).simulate([-8, 7, 27], t) + noise((1100, 3), 0.05), t)
    assert np.abs(gs.systems.lorenz().forecast(data, lead=20).residuals[1001:1010]).max() < 2


@pytest.mark.parametrize(("row", "value"), [(0, 1e9), (7, 9.97e36)])
def test_a_fill_value_in_a_short_lead_does_no_harm(row, value):
    lorenz, t = gs.systems.lorenz(), 0.02 * np.arange(22)
    readings = (truth := lorenz.simulate([-8, 7, 27], t)) + noise((22, 3), 0.1)
    readings[row, 0] = value
    assert np.nanmax(np.abs(lorenz.forecast(series(readings, t), lead=0.3).values - truth)) < 0.5


def test_a_column_that_a_short_lead_fits_by_chance_does_not_take_all_the_weight():
    lorenz, t = gs.systems.lorenz(), 0.02 * np.arange(1500)
    readings = (truth := lorenz.simulate([-8, 7, 27], t)) + noise((1500, 3), 0.3)
    forecast = lorenz.forecast(series(readings[:, :2], t, names=["x", "y"]), horizon=0.2, lead=0.2)
    assert np.sqrt(np.nanmean((forecast.states - truth) ** 2)) < 0.62


def test_outliers_and_missing_readings_in_the_lead_do_no_harm():
    readings = SWING + noise(SWING.shape, 0.01)
    readings[[0, 30], 0], readings[5:25], readings[::2, 1] = -999, np.nan, np.nan
    forecast = SPRING.forecast(series(readings, TIMES))
    assert np.abs(forecast.values[81:] - SWING[81:]).max() < 0.02


def test_each_run_has_its_own_clock_and_delayed_input():
    model = gs.ODESystem({"x": "-x + u(t - tau) + cos(t)"}, inputs=["u"], constants={"tau": 0.37})
    times = [7 + TIMES[:200], TIMES[:300]]
    inputs = [np.sign(np.sin(t)) for t in times]
    runs = [model.simulate([1.0], t, inputs={"u": u}) for t, u in zip(times, inputs, strict=True)]
    data = series(runs, times, inputs={"u": inputs})
    assert (
        model.forecast(data, horizon=1).rms["x"] < 1e-7 < 0.01 < model.with_constants(tau=0.3).forecast(data).rms["x"]
    )


def test_a_stiff_system_on_a_logarithmic_clock():
    model = gs.ODESystem({"a": "-0.04*a + 1e4*b*c", "b": "0.04*a - 1e4*b*c - 3e7*b**2", "c": "3e7*b**2"})
    t = np.logspace(-2, 4, 60)
    data = series(model.simulate([1, 0, 0], np.append(0, t))[1:], t)
    assert model.score(data, lead=1) > 0.9999


def test_an_angle_is_scored_on_the_circle():
    degrees = (40 * TIMES + noise(801, 1.0)) % 360
    data = series(degrees, TIMES, names=["a"], angles="a", units={"a": "deg"})
    assert gs.ODESystem({"a": 40}).score(data) == pytest.approx(1 - 12 / 360**2, abs=3e-5)
    assert gs.ODESystem({"a": 60}).score(data) < 0


def test_a_blow_up_has_an_infinite_error_and_spares_the_other_runs():
    runs = [1 / (20 - TIMES[:100, None]), np.ones((100, 1))]
    forecast = gs.ODESystem({"x": "x**2"}).forecast(series(runs, TIMES[:100]), lead=0)
    assert forecast.rms == {"x": np.inf} and forecast.score == -np.inf
    assert np.nanmax(np.abs(forecast.residuals[:100])) < 1e-9


def test_pairs_of_states_and_rates_are_scored():
    assert SPRING.forecast(gs.TrajectoryData(SWING[:-1:2], SWING[1::2], 0.05, axis=0)).rms["q"] < 1e-9
    rates = np.array([SWING[:, 1], -8 * SWING[:, 0]])
    assert SPRING.score(gs.TrainingData(SWING.T, rates)) == pytest.approx(1 - 0.25 / 2, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"horizon": 0.01}, "too short"),
        ({"lead": -1}, "cannot be negative"),
        ({"lead": 40}, "No measurement is left"),
        ({"x0": np.ones((3, 2))}, "3 starts"),
    ],
)
def test_bad_options(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        SPRING.forecast(series(SWING, TIMES), **options)
