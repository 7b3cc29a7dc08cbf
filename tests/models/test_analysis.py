import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import beta, ellipk

import geomsindy as gs
from geomsindy.jit.machine import CompiledKernel

COUNT = np.arange(1, 201)
LORENZ, OSCILLATOR = gs.systems.lorenz(), gs.systems.oscillator()


@pytest.fixture(params=["taylor", "general"])
def either_method(request, monkeypatch):
    if request.param == "general":
        monkeypatch.setattr("geomsindy.models.analysis.section.taylor_section", lambda *_: None)
    else:
        monkeypatch.setattr("geomsindy.models.analysis.section.general_section", lambda *_: pytest.fail("general"))


def test_section_times_match_closed_forms(either_method):
    times, states = gs.poincare_section(gs.systems.pendulum(), [[2, 0], [1, 0]], "q", 200)
    periods = 4 * ellipk(np.sin([1, 0.5]) ** 2)
    np.testing.assert_allclose(times, np.outer(periods, COUNT - 0.25), atol=1e-9, rtol=0)
    np.testing.assert_allclose(states[0], [[0, 2 * np.sin(1)]] * 200, atol=1e-11)
    orbit = gs.poincare_section(gs.systems.kepler(), [0.5, 0, 0, np.sqrt(3)], "q1", 200, direction=0)
    np.testing.assert_allclose(orbit.times, np.pi * COUNT, atol=1e-9, rtol=0)


@pytest.mark.parametrize(("mass", "size"), [(1e-20, 1e-9), (1e20, 1e12)])
def test_sections_in_any_units(either_method, mass, size):
    model = OSCILLATOR.with_constants(mass=mass)
    times, _ = gs.poincare_section(model, [size, 0], "q", 200, direction=-1)
    np.testing.assert_allclose(times / np.sqrt(mass), 2 * np.pi * (COUNT - 0.75), atol=1e-10)


def test_close_crossings_and_fast_surfaces_are_seen(either_method):
    times, _ = gs.poincare_section(OSCILLATOR, [0, 1], "q - 0.99999999", 4, direction=0)
    np.testing.assert_allclose(
        times, np.add.outer([0.5, 2.5], np.arccos(0.99999999) / np.pi * np.array([-1, 1])).ravel() * np.pi
    )
    drift = gs.ODESystem({"x": "1"})
    np.testing.assert_allclose(
        gs.poincare_section(drift, [0], "(x - 7)*(x - 7.1)*(x - 7.2)", 3, direction=0)[0], [7, 7.1, 7.2]
    )
    np.testing.assert_allclose(gs.poincare_section(drift, [0], "sin(100*t)", 200)[0], 2 * np.pi * COUNT / 100)


def test_a_decaying_path_keeps_crossing_and_a_section_resumes(either_method):
    model = gs.ODESystem({"x": "y - x/10", "y": "-x - y/10"})
    times, states = gs.poincare_section(model, [0, 1], "x", 200)
    np.testing.assert_allclose(times, 2 * np.pi * COUNT)
    np.testing.assert_allclose(gs.poincare_section(model, states[3] - [1e-17, 0], "x", 1).times, 2 * np.pi)


def test_every_series_against_scipy(either_method):
    model = gs.ODESystem({"x": "y + 0.1*log(2 + x**2)", "y": "-x*(1 + y**2)**0.3 + exp(-x**2)*cos(t)/sqrt(3 + x*x)"})
    truth = solve_ivp(
        model.rhs, (0, 30), [1, 0], "DOP853", events=lambda t, z: z[0] + 0.2 * np.sin(z[1]), rtol=1e-13, atol=1e-13
    )
    times, states = gs.poincare_section(model, [1, 0], "x + 0.2*sin(y)", len(truth.t_events[0]), direction=0)
    np.testing.assert_allclose(times, truth.t_events[0], atol=1e-9)
    np.testing.assert_allclose(states, truth.y_events[0], atol=1e-9)


def test_the_series_of_powers_against_simulate(either_method):
    restoring = "x*sqrt(1 + x**2)**3/(2 + y**2)**2 + x/(1 + x**2)**2.5 + (2 + y**2)**n*x"
    model = gs.ODESystem({"x": "y", "y": f"-({restoring})"}, constants={"n": -1.0})
    times, states = gs.poincare_section(model, [1, 0], "x - 0.3", 20)
    np.testing.assert_allclose(states, model.simulate([1, 0], [0, *times], rtol=1e-14)[1:], atol=1e-11)
    np.testing.assert_allclose(states[:, 0], 0.3)


def test_sections_with_kinks_drives_and_jumping_surfaces():
    bouncing = gs.HamiltonianSystem("p**2/2 + abs(q)", "q", "p")
    np.testing.assert_allclose(gs.poincare_section(bouncing, [0.5, 0], "p", 5).times, 4 * COUNT[:5] - 2)
    lag = gs.ODESystem({"x": "u(t - 1) - x"}, inputs="u")
    times, _ = gs.poincare_section(lag, [(np.cos(1) - np.sin(1)) / 2], "x", 5, inputs={"u": np.cos})
    np.testing.assert_allclose(times, 1 - np.pi / 4 + 2 * np.pi * (COUNT[:5] - 1))
    times, _ = gs.poincare_section(OSCILLATOR, [0, 1], "atan2(q, p) - 1", 5, direction=0)
    np.testing.assert_allclose(times, 1 + 2 * np.pi * (COUNT[:5] - 1))


def test_a_root_that_turns_is_not_followed_through_zero():
    times = [
        gs.poincare_section(gs.ODESystem({"x": "v", "v": f"-x*{size}"}), [1, 0], "v", 3).times
        for size in ("sqrt(x**2)", "abs(x)")
    ]
    np.testing.assert_allclose(times, [np.sqrt(1.5) * beta(1 / 3, 1 / 2) / 3 * np.array([2, 6, 10])] * 2, rtol=1e-9)


def test_a_sweep_of_sections_compiles_once(monkeypatch):
    gs.poincare_section(OSCILLATOR, [1, 0], "q - stiffness/8", 1)
    monkeypatch.setattr(CompiledKernel, "__init__", lambda *_: pytest.fail("compiled"))
    times, _ = gs.poincare_section(OSCILLATOR.with_constants(stiffness=4), [1, 0], "q - stiffness/8", 1)
    np.testing.assert_allclose(times, 5 * np.pi / 6)


def test_a_section_that_ends_says_why():
    with pytest.raises(gs.IntegrationError, match="1 of 3 times") as caught:
        gs.poincare_section(gs.ODESystem({"x": "1"}), [0], "x - 2", 3)
    assert caught.value.partial.times == pytest.approx([2])
    with pytest.raises(gs.IntegrationError, match="0 of 1 times"):
        gs.poincare_section(OSCILLATOR, [1, 0], "q - 2", 1)
    with pytest.raises(gs.IntegrationError, match="blows up") as caught:
        gs.poincare_section(gs.ODESystem({"x": "x**2"}), [1], "x", 1)
    assert caught.value.time == pytest.approx(1)
    with pytest.raises(gs.IntegrationError, match="jump of the Hamiltonian"):
        gs.poincare_section(gs.HamiltonianSystem("(p**2 + q**2)/2 + Heaviside(q - 0.5)", "q", "p"), [0, 1], "q", 2)


def test_the_exponents_of_lorenz():
    exponents = gs.lyapunov_exponents(LORENZ, [1, 1, 1], 2000)
    np.testing.assert_allclose(exponents, [0.906, 0, -14.572], atol=0.02)
    np.testing.assert_allclose(exponents.sum(), -41 / 3, rtol=1e-7)


@pytest.mark.parametrize(("unit", "tick"), [(1, 1), (1e9, 1e-6)])
def test_exponents_of_a_limit_cycle_and_of_stiff_decay(unit, tick):
    rest = "(1 - x**2 - (y/c)**2)"
    model = gs.ODESystem({"x": f"(x*{rest} - y/c)/s", "y": f"(y*{rest} + c*x)/s"}, constants={"c": unit, "s": tick})
    exponents = gs.lyapunov_exponents(model, [[2, 0], [0.1, unit]], 200 * tick) * tick
    np.testing.assert_allclose(exponents, [[0, -2]] * 2, atol=5e-3)
    stiff = gs.ODESystem({"x": "(-x + y/c + u)/s", "y": "-300*y/s"}, inputs="u", constants=model.constants)
    exponents = gs.lyapunov_exponents(stiff, [1, unit], 10 * tick, inputs={"u": lambda t: np.cos(t / tick)})
    np.testing.assert_allclose(exponents * tick, [-1, -300], rtol=1e-6)


def test_hamiltonian_exponents_come_in_pairs():
    exponents = gs.lyapunov_exponents(gs.systems.henon_heiles(), [0, -0.1, 0.56, 0], 5000)
    assert 0.08 < exponents[0] < 0.16
    np.testing.assert_allclose(exponents, -exponents[::-1], atol=2e-3)


@pytest.mark.parametrize("reach", [50, 1e6])
def test_the_fixed_points_of_lorenz(reach):
    states, eigenvalues = gs.fixed_points(LORENZ, -reach, reach)
    arm = np.sqrt(72)
    np.testing.assert_allclose(states, [[-arm, -arm, 27], [0, 0, 0], [arm, arm, 27]], atol=1e-12)
    np.testing.assert_allclose(eigenvalues[1], [(np.sqrt(1201) - 11) / 2, -8 / 3, (-np.sqrt(1201) - 11) / 2])
    np.testing.assert_allclose(eigenvalues[0], [0.0940 + 10.1945j, 0.0940 - 10.1945j, -13.8546], atol=1e-4)


@pytest.mark.parametrize(
    ("equations", "low", "high", "expected"),
    [
        ({"x": "sin(x)"}, -100, 100, np.pi * np.arange(-31, 32)[:, None]),
        ({"x": "x**3", "y": "y**2 - 2*y + 1"}, -2, 3, [[0, 1]]),
        ({"x": "x**2 + 1e-6"}, -1, 1, np.empty((0, 1))),
        ({"x": "1/x"}, -1, 1, np.empty((0, 1))),
        ({"x": "log(x) + 3"}, -1, 10, [[np.exp(-3)]]),
        ({"x": "sqrt(x) - x"}, 0, 1, [[0], [1]]),
        ({"x": "x*(1e-9*y - 1)", "y": "1e20*y*(1e-9 - x)"}, 0, [1e-8, 1e10], [[0, 0], [1e-9, 1e9]]),
        ({"x": "x*(x - 1)*(x - 1.00001)"}, -10, 10, [[0], [1], [1.00001]]),
    ],
)
def test_awkward_fixed_points(equations, low, high, expected):
    states, _ = gs.fixed_points(gs.ODESystem(equations), low, high)
    assert states.shape == np.shape(expected)
    np.testing.assert_allclose(states / high, np.divide(expected, high), atol=2e-7)


def test_a_line_of_fixed_points_and_a_constant_input():
    with pytest.warns(UserWarning, match="not isolated"):
        states, _ = gs.fixed_points(gs.ODESystem({"S": "-S*I", "I": "S*I - I/2"}), 0, 1)
    np.testing.assert_allclose(states[:, 1], 0, atol=1e-12)
    arm = gs.LagrangianSystem("a_dot**2/2 + cos(a)", "a", "u", inputs="u")
    states, eigenvalues = gs.fixed_points(arm, [0, -1], [3, 1], inputs={"u": 0.5})
    np.testing.assert_allclose(states, [[np.pi / 6, 0], [5 * np.pi / 6, 0]], atol=1e-12)
    np.testing.assert_allclose(eigenvalues**2, np.sqrt(0.75) * np.array([[-1, -1], [1, 1]]))


def test_the_plot_leaves_out_the_variable_that_the_surface_holds():
    from matplotlib.figure import Figure

    model = gs.systems.henon_heiles()
    section = gs.poincare_section(model, [[0, 0.1, 0.4, 0], [0, 0.2, 0.4, 0]], "q0", 50)
    axes = gs.plotting.plot_section(model, section, ax=Figure().add_subplot())
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("q1", "p1")
    np.testing.assert_array_equal([line.get_xydata() for line in axes.lines], section.states[..., [1, 3]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gs.poincare_section(LORENZ, [1, 1, 1], "w", 1), "zero on it"),
        (lambda: gs.poincare_section(LORENZ, [1, 1, 1], "rho", 1), "holds no variable"),
        (lambda: gs.poincare_section(LORENZ, [1, 1, 1], "z", 1, direction=2), "direction must"),
        (lambda: gs.poincare_section(gs.systems.lorenz, [1, 1, 1], "z", 1), "a result or a system"),
        (lambda: gs.lyapunov_exponents(LORENZ, [1, 1, 1], -1), "time must be positive"),
        (lambda: gs.lyapunov_exponents(gs.ODESystem({"x": "-sign(x)"}), [1], 1), "Smooth the jump"),
        (lambda: gs.lyapunov_exponents(gs.ODESystem({"x": "u"}, inputs="u"), [1], 1, inputs={"u": [1, 2]}), "samples"),
        (lambda: gs.fixed_points(LORENZ, 0, [1, 0, 1]), "not for y"),
        (lambda: gs.fixed_points(gs.systems.duffing(amplitude=1), -1, 1), "change with time"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_section_from_a_start_with_an_infinite_slope():
    system = gs.ODESystem({"x": "y", "y": "-x", "z": "1 + sqrt(z)"})
    assert gs.poincare_section(system, [1, 0, 0], "x", 2).times == pytest.approx([1.5 * np.pi, 3.5 * np.pi])
