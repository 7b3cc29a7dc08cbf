"""No step passes a barrier, a wall or a pole in silence."""

import numpy as np
import pytest
from scipy.integrate import quad

import geomsindy as gs

T = np.linspace(0, 40, 4001)
BARRIERS = {
    "exp(-(q/0.1)**2)": lambda q: np.exp(-((q / 0.1) ** 2)),
    "1/cosh(q/0.1)**2": lambda q: np.cosh(q / 0.1) ** -2,
    "1/(1 + (q/0.1)**20)": lambda q: 1 / (1 + (q / 0.1) ** 20),
    "max(0, 1 - abs(q)/0.1)": lambda q: max(0, 1 - abs(q) / 0.1),
    "(1 + tanh(q/0.03))/2": lambda q: (1 + np.tanh(q / 0.03)) / 2,
}


@pytest.mark.parametrize("potential", BARRIERS)
def test_a_barrier_turns_slow_particles_back_and_delays_fast_ones(potential):
    system = gs.HamiltonianSystem(f"p**2/2 + {potential}", q="q", p="p")
    for rtol in (1e-12, 1e-6, 1e-4):
        assert system.simulate([-20, 1], T, rtol=rtol)[-1, 1] == pytest.approx(-1, abs=1e3 * rtol + 1e-8)
    assert system.simulate([-20, -1], -T)[-1, 1] == pytest.approx(1)
    ends = system.simulate([[-20, 1], [-13, 0.7], [-20, 2]], T)[:, -1]
    assert ends[:2, 1] == pytest.approx([-1, -0.7])
    crossing = quad(lambda q: (4 - 2 * BARRIERS[potential](q)) ** -0.5, -2, 2, points=[-0.1, 0, 0.1], epsabs=1e-12)[0]
    assert ends[2, 0] == pytest.approx(2 + ends[2, 1] * (40 - 9 - crossing), rel=1e-8)


@pytest.mark.parametrize("fast", ["0", "1e8*(x - z)"], ids=["mild", "stiff"])
def test_a_narrow_zone_is_felt(fast):
    system = gs.ODESystem({"x": "1", "y": "exp(-((x - 27.3)/0.05)**2)", "z": fast})
    assert system.simulate([0, 1, 0], T)[-1, 1] == pytest.approx(1 + 0.05 * np.sqrt(np.pi), rel=1e-8)


def test_a_narrow_zone_is_felt_under_a_drive():
    system = gs.ODESystem({"x": "u", "y": "u*exp(-((x - 270.3)/0.5)**2)"}, inputs="u")
    assert system.simulate([0, 1], T, inputs={"u": lambda t: t})[-1, 1] == pytest.approx(1 + 0.5 * np.sqrt(np.pi))


@pytest.mark.parametrize("wall", ["sign(q)", "Heaviside(q)", "Heaviside(q)*(1 + q**2)"])
def test_a_jump_of_the_hamiltonian_is_not_passed(wall):
    system = gs.HamiltonianSystem(f"p**2/2 + {wall}", q="q", p="p")
    problem = gs.HODEProblem(system, (0, 40), 0.01, [-20.005], [1])
    for run in (lambda: system.simulate([-20.005, 1], T), lambda: gs.integrate(problem, gs.StormerVerlet())):
        with pytest.raises(gs.IntegrationError, match="jump of the Hamiltonian") as caught:
            run()
        assert caught.value.time == pytest.approx(20)


def test_a_switch_that_leaves_the_hamiltonian_continuous_is_no_wall():
    system = gs.HamiltonianSystem("p**2/2 + Heaviside(q)*q**2/2 + Heaviside(t - 39)", q="q", p="p")
    assert system.simulate([-20, 1], T)[-1] == pytest.approx([np.pi - 20, -1])


@pytest.mark.parametrize(
    ("rate", "start", "pole"),
    [
        ("1/(1.03 - t)**2", 0, 1.03),
        ("1/(t**2 - 2.06*t + 1.0608)", 0, 1.02),
        ("tan(t)", 0, np.pi / 2),
        ("-1/x", 1, 0.5),
        ("-x/abs(x)**3", 1, 1 / 3),
        ("1/cos(x)", 0, 1.0),
        ("1/(x - 1)**2", 0, 1 / 3),
        ("-1/abs(x)", 1, 0.5),
    ],
)
@pytest.mark.parametrize("method", [gs.ExplicitMidpoint(), gs.RK4(), gs.Gauss(2)], ids=lambda method: method.name)
def test_fixed_steps_stop_at_a_pole(rate, start, pole, method):
    for step, every in ((0.1, 1), (0.013, 1), (0.0013, 10_000)):
        with pytest.raises(gs.IntegrationError) as caught:
            gs.integrate(gs.ODEProblem(gs.ODESystem({"x": rate}), (0, 2), step, [start]), method, save_every=every)
        assert caught.value.time == pytest.approx(pole, abs=2 * step + 0.01)
        assert caught.value.partial.t[-1] <= caught.value.time


def test_one_member_of_an_ensemble_falls_into_a_pole():
    system = gs.HamiltonianSystem("p**2/2 - 1/abs(q) + 1e-9*q*t", q="q", p="p")
    problem = gs.HODEProblem(system, (0, 3), 0.01, [[9.0], [1.0], [7.0]], [0.0])
    with pytest.raises(gs.IntegrationError, match="start 1") as caught:
        gs.integrate(problem, gs.StormerVerlet())
    assert caught.value.time == pytest.approx(np.pi / 8**0.5, abs=1e-3)


@pytest.mark.parametrize("force", ["-sin(x)**2/x", "-(exp(x) - 1 - x)/x", "-(1 - cos(x))/x", "-x - 0.3*v/abs(v)"])
def test_a_zero_denominator_without_a_pole_is_passed(force):
    problem = gs.ODEProblem(gs.ODESystem({"x": "v", "v": force}), (0, 30), 0.01, [1, 0.1])
    assert abs(gs.integrate(problem, gs.RK4()).q).max() < 1.4


@pytest.mark.parametrize("rate", ["1/(t**2 - 2*t + 1)", "1/(1 - cos(y - 1))", "1/(y**2 - 2.02*y + 1.02)"])
@pytest.mark.parametrize("end", [1.3, 2.0])
def test_round_off_in_a_denominator_does_not_hide_its_pole(rate, end):
    with pytest.raises(gs.IntegrationError) as caught:
        gs.ODESystem({"x": rate, "y": "1"}).simulate([0, 0], [0, end])
    assert caught.value.time == pytest.approx(1, abs=1e-4)
