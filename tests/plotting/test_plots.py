import io
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure

import geomsindy as gs
from geomsindy import plotting

matplotlib.use("Agg")
SPRING = gs.HamiltonianSystem("(p**2 + 4*q**2)/2", q=["q"], p=["p"])
TIMES = 0.05 * np.arange(400)
SWING = np.column_stack([np.cos(2 * TIMES + 1), -2 * np.sin(2 * TIMES + 1)])
DATA = gs.TrajectoryData.from_series(SWING, TIMES, names=["q", "p"])


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), format="raw", dpi=20)
    pyplot.close("all")


def markers(axes):
    return [line.get_xydata() for line in axes.lines if line.get_marker() == "o"]


def curves(axes):
    return [line.get_xydata() for line in axes.lines if line.get_marker() == "None" and line.get_linestyle() == "-"]


def fit(rates, basis=None):
    x = np.random.default_rng(0).normal(size=(2, 300))
    exact = np.array(rates(*x))
    noisy = exact + 0.01 * exact.std(axis=1, keepdims=True) * np.random.default_rng(1).normal(size=x.shape)
    data = gs.TrainingData(x, noisy, names=["x", "y"])
    return gs.identify(data, gs.SINDy(basis or gs.CompoundBasis(polyorder=2))), data


def test_the_forecast_is_the_true_motion_and_the_residual_is_the_noise():
    noise = 0.05 * np.random.default_rng(0).normal(size=SWING.shape)
    noise[0] = 0.5  # A forecast from the first sample alone would be far off.
    axes = plotting.plot_forecast(SPRING, gs.TrajectoryData.from_series(SWING + noise, TIMES))
    assert axes.shape == (2, 2)
    t, q = curves(axes[0, 0])[0].T
    np.testing.assert_allclose(q, np.cos(2 * t + 1), atol=0.03)
    np.testing.assert_allclose(markers(axes[1, 1])[0][:, 1], noise[:, 1], atol=0.06)
    assert t[0] == pytest.approx(2, abs=0.1) and t[-1] == TIMES[-1]


@pytest.mark.parametrize(("length", "tick"), [(1.0, 1.0), (1e-9, 1e6), (1e11, 1e-7)])
def test_positions_only_in_several_runs_with_gaps_and_in_any_units(length, tick):
    model = gs.ODESystem({"x": "x_dot", "x_dot": f"-{4 / tick**2!r}*x"})
    kept = np.r_[0:150, 250:400]
    runs = [length * np.cos(2 * TIMES[kept, None] + phase) for phase in (1, 4)]
    runs[1][:3] = np.nan
    data = gs.TrajectoryData.from_series(runs, tick * TIMES[kept], names=["x"], second_order=True)
    axes = plotting.plot_forecast(model, data)
    assert axes.shape == (1, 2)
    for curve, phase in zip(curves(axes[0, 0]), (1, 4), strict=True):
        t, x = (curve / [tick, length]).T
        np.testing.assert_allclose(x, np.cos(2 * t + phase), atol=1e-5)
        assert np.diff(t).max() < 0.02
    x, velocity = (curves(plotting.plot_phase_portrait(model, data))[0] / [length, length / tick]).T
    np.testing.assert_allclose(x**2 + velocity**2 / 4, 1, atol=1e-5)


def test_inputs_and_the_datas_own_clock_drive_the_forecast():
    model = gs.ODESystem({"x": "-x + u + cos(t)"}, inputs=["u"])
    t = 100 + TIMES[np.r_[0:150, 250:400]]
    x = (np.cos(t) + np.sin(t)) / 2 + (np.sin(3 * t) - 3 * np.cos(3 * t)) / 10
    axes = plotting.plot_forecast(model, gs.TrajectoryData.from_series(x, t, inputs={"u": np.sin(3 * t)}))
    residuals = np.concatenate(markers(axes[0, 1]))
    assert len(residuals) == len(t) and np.abs(residuals[:, 1]).max() < 1e-5


def test_columns_are_matched_by_name_and_a_given_start_is_used():
    swapped = gs.TrajectoryData.from_series(SWING[:, ::-1], TIMES + 1.7e9, names=["p", "q"])
    axes = plotting.plot_forecast(SPRING, swapped, variables="q", x0=2 * SWING[0])
    np.testing.assert_allclose(markers(axes[0, 1])[0][:, 1], -SWING[:, 0], atol=1e-6)


def test_a_horizon_keeps_a_chaotic_forecast_on_the_data():
    lorenz, t = gs.systems.lorenz(), 0.02 * np.arange(1000)
    data = gs.TrajectoryData.from_series(gs.systems.lorenz(rho=28.01).simulate([-8, 7, 27], t), t)
    worst = [
        np.abs(np.concatenate(markers(plotting.plot_forecast(lorenz, data, horizon=horizon)[0, 1]))[:, 1]).max()
        for horizon in (None, 1.0)
    ]
    assert worst[0] > 10 and worst[1] < 0.5


def test_the_band_holds_the_truth_and_the_rms_is_the_forecasts():
    covered = []
    for seed in range(8):  # The errors along one forecast are nearly one draw.
        readings = SWING + 0.2 * np.random.default_rng(seed).normal(size=SWING.shape)
        data = gs.TrajectoryData.from_series(readings, 50 + TIMES, names=["q", "p"])
        forecast = gs.identify(data, gs.SINDy(gs.PolynomialBasis(1))).forecast(data)
        values = plotting.plot_forecast(forecast, variables="q", ax=Figure().subplots())
        (band,) = values.collections[0].get_paths()
        covered.append(band.contains_points(np.column_stack([50 + TIMES, SWING[:, 0]])[41:-1]).mean())
        assert np.abs(band.vertices[:, 1]).max() < 1.4 and 49 <= values.get_xlim()[0] < 50
    assert np.mean(covered) > 0.9
    assert values.figure.axes[1].texts[0].get_text() == f"rms {forecast.rms['q']:.3g}"


def test_an_angle_is_wrapped_and_an_input_is_drawn():
    speed = np.repeat([2.0, 5.0], 200)
    angle = np.append(0, np.cumsum(0.05 * speed[:-1])) % (2 * np.pi)
    data = gs.TrajectoryData.from_series(angle, TIMES, names=["a"], angles="a", inputs={"u": speed})
    ((values, _),) = plotting.plot_forecast(gs.ODESystem({"a": "u"}, inputs="u"), data)
    curve = curves(values)[0][:, 1]
    assert np.nanmax(curve) - np.nanmin(curve) <= 2 * np.pi and np.nanmax(np.abs(np.diff(curve))) < 0.1
    assert values.figure.axes[-1].get_ylabel() == "u" and (curves(values.figure.axes[-1])[0][:, 1] == speed).all()


def test_a_long_record_shows_its_first_swings_and_every_outlier():
    t = 0.05 * np.arange(60_000)
    readings = np.column_stack([np.cos(2 * t), -2 * np.sin(2 * t)])
    readings[41_234, 0] += 0.5
    values, residuals = plotting.plot_forecast(SPRING, gs.TrajectoryData.from_series(readings, t), band=False)[0]
    assert np.ptp(values.get_xlim()) == pytest.approx(20 * np.pi, rel=0.1) and residuals.get_xlim()[1] > t[-1]
    assert len(markers(residuals)[0]) < 6000 and markers(residuals)[0][:, 1].max() == pytest.approx(0.5, abs=1e-3)


def test_a_blow_up_is_marked_and_leaves_the_data_in_view():
    data = gs.TrajectoryData.from_series(0.2 + 0.01 * TIMES, TIMES)
    axes = plotting.plot_forecast(gs.ODESystem({"x": "x**2"}), data, x0=[0.2])[0, 0]
    assert axes.lines[-1].get_xdata()[0] == pytest.approx(5, abs=0.05)
    assert axes.get_ylim()[1] < 1


def test_many_runs_are_cut_short_and_say_so():
    data = gs.TrajectoryData(SWING[:-1:2], SWING[1::2], 0.05, axis=0)
    axes = plotting.plot_forecast(SPRING, data)
    assert len(markers(axes[0, 0])) == 8 and "8 of 200 runs" in axes[-1, 1].get_xlabel()
    np.testing.assert_array_equal(markers(plotting.plot_forecast(SPRING, data, runs=199)[0, 0])[0][:, 1], SWING[-2:, 0])


def test_given_axes_are_drawn_on_and_returned():
    figure, grid = pyplot.subplots(3, 2)
    assert plotting.plot_forecast(SPRING, DATA, ax=grid[:2]).tolist() == grid[:2].tolist()
    assert plotting.plot_forecast(SPRING, DATA, ax=grid[2, 0]) is grid[2, 0]
    assert plotting.plot_phase_portrait(SPRING, DATA, ax=grid[2, 1]) is grid[2, 1]
    assert [len(markers(axes)) for axes in figure.axes] == [1, 1, 1, 1, 2, 1, 2]
    assert pyplot.get_fignums() == [figure.number]


def test_training_data_is_drawn_against_the_models_rates():
    result, data = fit(lambda x, y: [y, x * y])
    predicted, residuals = markers(plotting.plot_forecast(result, data)[1, 1])[0].T
    np.testing.assert_allclose(predicted, data.x[0] * data.x[1], rtol=0.01)
    np.testing.assert_allclose(predicted + residuals, data.xdot[1], atol=1e-12)


def test_contours_are_level_sets_of_the_energy_in_the_stated_slice():
    system = gs.HamiltonianSystem("p**2/2 + 2*q**2 + r*q + s**2", q=["q", "r"], p=["p", "s"])
    axes = plotting.plot_phase_portrait(system, at={"r": 2}, limits=((-2, 1), (-3, 3)))
    (contours,) = [artist for artist in axes.collections if isinstance(artist, ContourSet)]
    assert len(contours.levels) == 12 and axes.get_title() == "Contours of H at r = 2, s = 0"
    for level, path in zip(contours.levels, contours.get_paths(), strict=True):
        q, p = path.vertices.T
        np.testing.assert_allclose(p**2 / 2 + 2 * q**2 + 2 * q, level, atol=0.01)


def test_a_portrait_of_an_ensemble_around_a_singularity():
    problem = gs.HODEProblem(gs.systems.kepler(), (0, 7), 0.05, [1, 0], [[0, 1], [0, 1.1]])
    lines = curves(plotting.plot_phase_portrait(problem.model, gs.integrate(problem, gs.Gauss(3)), variables=[0, 1]))
    assert len(lines) == 2
    np.testing.assert_allclose(np.hypot(*lines[0].T), 1, atol=1e-6)


@pytest.mark.parametrize(("size", "scale"), [(3.0, "linear"), (3e-9, "log")])
def test_coefficients_have_their_intervals(size, scale):
    result, _ = fit(lambda x, y: [2 * y, -size * x * y])
    axes = plotting.plot_coefficients(result)
    assert [label.get_text() for label in axes.get_yticklabels()] == ["x':  y", "y':  x y"]
    assert axes.get_xscale() == scale
    (left, _), (right, _) = axes.collections[1].get_segments()[0]
    assert (left + right) / 2 == pytest.approx(size if scale == "log" else -size, rel=0.01)
    assert right - left == pytest.approx(2 * 1.96 * result.standard_errors[4, 1])


def test_error_falls_to_a_corner_at_the_true_number_of_terms():
    result, _ = fit(lambda x, y: [y, -x + x * y - y**2])
    everything, chosen = markers(plotting.plot_alternatives(result))
    errors = dict(everything.tolist())
    assert chosen.tolist() == [[4, result.error]]
    assert errors[3] > 10 * errors[4] and errors[5] > 0.9 * errors[4]


@pytest.mark.parametrize("steps", [1, 20, 5000])
def test_the_invariant_error_of_eulers_method(steps):
    # Each step multiplies the oscillator's energy by 1 + (ω h)².
    solution = gs.integrate(gs.HODEProblem(SPRING, (0, 0.001 * steps), 0.001, [1.0], [0.0]), gs.ExplicitEuler())
    axes = plotting.plot_invariant_error(solution, label="$a^$")
    t, errors = curves(axes)[0].T
    np.testing.assert_allclose(errors, (1 + 4e-6) ** (t / 0.001) - 1, rtol=1e-6)
    assert len(t) == min(steps, 500) and axes.get_yscale() == "log"


def test_actions_are_level_and_angles_advance_uniformly():
    result = gs.load(Path(__file__).parents[1] / "storage" / "fixtures" / "busynet-1.json")
    states = gs.systems.pendulum(2.0, 1.5, 9.81).simulate([0.9, 0.0], TIMES)
    data = gs.TrajectoryData.from_series(states, TIMES)
    ((actions, angles),) = plotting.plot_actions_and_angles(result, data)
    values, steps = markers(actions)[0][:, 1], np.diff(markers(angles)[0][:, 1]) % (2 * np.pi)
    assert np.ptp(values) < 1e-3 * values.mean()
    np.testing.assert_allclose(steps, 0.05 * np.sqrt(9.81 / 1.5) * (1 - 0.9**2 / 16), rtol=2e-3)
    assert np.abs(markers(plotting.plot_forecast(result, data)[0, 1])[0][:, 1]).max() < 1e-3
    assert len(plotting.plot_coefficients(result).get_yticklabels()) == len(result.terms)
    assert plotting.plot_phase_portrait(result, data).get_title() == "Contours of H"


@pytest.mark.parametrize(
    ("call", "error", "complaint"),
    [
        (lambda: plotting.plot_forecast(DATA, SPRING), TypeError, "first argument must be a result"),
        (lambda: plotting.plot_forecast(SPRING, SWING), TypeError, "Pass TrajectoryData"),
        (lambda: plotting.plot_forecast(gs.systems.lorenz(), DATA), ValueError, "the model has"),
        (lambda: plotting.plot_forecast(SPRING, DATA, variables="z"), ValueError, "names 'z'"),
        (lambda: plotting.plot_forecast(SPRING, DATA, runs=[1]), ValueError, "runs 0 to 0"),
        (lambda: plotting.plot_forecast(SPRING, DATA, horizon=0), ValueError, "too short"),
        (lambda: plotting.plot_forecast(SPRING, DATA, ax=pyplot.subplots(3)[1]), ValueError, r"shape \(2, 2\)"),
        (lambda: plotting.plot_forecast(gs.ODESystem({"q": "p", "p": "u"}, inputs="u"), DATA), ValueError, "driven by"),
        (lambda: plotting.plot_phase_portrait(SPRING, ax=pyplot.figure()), TypeError, "Matplotlib axes"),
        (lambda: plotting.plot_phase_portrait(SPRING, limits=(0, 1)), ValueError, "left, right"),
        (lambda: plotting.plot_phase_portrait(SPRING, at={"q": 1}), ValueError, "outside the plane"),
        (lambda: plotting.plot_phase_portrait(gs.systems.lorenz()), ValueError, "Pass data or a Solution"),
        (lambda: plotting.plot_coefficients(SPRING), TypeError, "result of identify"),
        (lambda: plotting.plot_actions_and_angles(SPRING, DATA), TypeError, "result of BuSyNet"),
    ],
)
def test_bad_arguments(call, error, complaint):
    with pytest.raises(error, match=complaint):
        call()


def test_without_matplotlib_the_extra_is_named():
    script = "import sys; sys.modules['matplotlib'] = None; import geomsindy as gs\n"
    script += "gs.plotting.plot_phase_portrait(gs.systems.pendulum())"
    assert "geomsindy[plot]" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


def test_the_view_of_many_swings_is_on_the_clock_that_is_drawn():
    t = 0.2 * np.arange(1500)
    run = np.column_stack([np.cos(2 * t), -2 * np.sin(2 * t)])
    data = gs.TrajectoryData.from_series([run, run], [t + 1e4, t + 5e4], names=["q", "p"])
    left, right = plotting.plot_forecast(SPRING, data, variables="q", band=False)[0, 0].get_xlim()
    assert 0 <= left < right < t[-1] / 2


def test_a_state_that_was_not_measured_is_drawn_on_request():
    data = gs.TrajectoryData.from_series(SWING[:, 0], TIMES, names=["q"])
    t, p = curves(plotting.plot_forecast(SPRING, data, variables="p", band=False)[0, 0])[0].T
    np.testing.assert_allclose(p, -2 * np.sin(2 * t + 1), atol=1e-3)


def test_a_section_finds_its_plane_when_momenta_dwarf_positions():
    states = np.random.default_rng(0).normal(size=(30, 4)) * [1e-5, 1e11, 1e29, 1e29]
    axes = plotting.plot_section(gs.systems.henon_heiles(), states)
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("q1", "p1")
