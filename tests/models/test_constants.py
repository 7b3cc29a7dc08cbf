import pickle

import numpy as np
import pytest
import sympy

import geomsindy as gs
from geomsindy.jit.machine import CompiledKernel

TIMES = np.linspace(0, 2, 21)


def spring(**constants):
    values = {"m": 2.0, "k": 3.0, "g": 0.3} | constants
    return gs.HamiltonianSystem("p**2/(2*m) + k*q**2/2 + g*k*q", "q", "p", constants=values)


def every_use(model):
    problem = gs.HODEProblem(model, (0, 2), 0.01, [1.0], [0.0])
    solutions = [gs.integrate(problem, method) for method in (gs.RK4(), gs.Gauss(3), gs.Splitting(8))]
    gs.compute_invariant_error(solutions[0], relative=False)
    ends = [model.simulate([1, 0], TIMES)[-1], *model.simulate([[1, 0]] * 3, TIMES)[:, -1]]
    ends += [solution.states[-1] for solution in solutions]
    return ends, model.predict([1, 2]), model.energy([1, 2]), model.jacobian(0, [1, 2])


@pytest.mark.parametrize(("m", "k", "g"), [(1, 1, 0), (0.5, 4, 1), (1, 0, -1), (3.0, 3.0, 3.0)])
def test_other_values_are_right_and_never_compile(monkeypatch, m, k, g):
    first = spring()
    every_use(first)
    monkeypatch.setattr(CompiledKernel, "__init__", lambda *_: pytest.fail("compiled"))
    for model in (first.with_constants(m=m, k=k, g=g), spring(m=m, k=k, g=g)):
        ends, rate, energy, jacobian = every_use(model)
        w = np.sqrt(k / m)
        np.testing.assert_allclose(
            ends, [[(1 + g) * np.cos(2 * w) - g, -m * w * (1 + g) * np.sin(2 * w)]] * 7, atol=1e-6
        )
        np.testing.assert_allclose(rate, [2 / m, -k * (1 + g)])
        np.testing.assert_allclose(energy, 2 / m + k / 2 + g * k)
        np.testing.assert_allclose(jacobian, [[0, 1 / m], [-k, 0]])
    assert first.constants == {"m": 2, "k": 3, "g": 0.3}
    np.testing.assert_allclose(first.predict([1, 2]), [1, -3.9])


def test_equations_hold_numbers_and_symbolic_ones_names():
    S, I, E, beta, gamma = sympy.symbols("S I E beta gamma")  # noqa: E741
    model = gs.ODESystem({"x": "S*x + I - E*beta/gamma"}, constants={"S": 2, I: 3, "E": 4, "beta": 5, "gamma": 10})
    x = sympy.Symbol("x")
    assert model.symbolic_equations == {"x": S * x + I - E * beta / gamma}
    assert model.equations == {"x": 2 * x + 1}
    assert model.with_constants(S=0).equations == {"x": 1}
    changed = model.with_constants(E=6)
    for copy in (pickle.loads(pickle.dumps(changed)), eval(repr(changed), vars(gs))):
        assert copy.predict([1.0]) == 2
    assert spring(g=0).hamiltonian.free_symbols == set(sympy.symbols("q p"))


def test_functions_of_constants():
    text = "sin(a)*exp(-b*x) + atan2(a, b) + abs(x)**a + max(a, b)/sqrt(a + b) + b**x + Heaviside(a - b)*log(b)"
    model = gs.ODESystem({"x": text}, constants={"a": 1, "b": 1}).with_constants(a=2.5, b=0.7)
    expected = model.symbolic_equations["x"].subs({"a": 2.5, "b": 0.7, "x": 0.3})
    np.testing.assert_allclose(model.predict([0.3]), float(expected))


def test_stiff_and_sticking_motion_follow_the_constants():
    stiff = gs.systems.van_der_pol().with_constants(mu=3e4)
    x = stiff.simulate([2, 0], [0, 5e3])[-1, 0]
    np.testing.assert_allclose(np.log(x / 2) - (x**2 - 4) / 2, 5e3 / 3e4, rtol=1e-6)  # The slow manifold.
    for friction in ("sign(v)", "(2*Heaviside(v) - 1)"):
        block = gs.ODESystem({"x": "v", "v": f"-mu*{friction}"}, constants={"mu": 1})
        for mu in (1, 2):
            end = block.with_constants(mu=mu).simulate([0, 1], TIMES)[-1]
            np.testing.assert_allclose(end, [0.5 / mu, 0], atol=1e-9)


def test_a_tank_runs_dry():
    tank = gs.ODESystem({"h": "-k*sqrt(max(h, 0))"}, constants={"k": 2})
    np.testing.assert_allclose(tank.simulate([1], TIMES)[:, 0], np.maximum(1 - TIMES, 0) ** 2, atol=1e-9)
    assert tank.jacobian(0, [-1]) == tank.jacobian(0, [0]) == 0


@pytest.mark.parametrize("tau", [0, 0.3, 0.37, 5])
def test_delayed_inputs(tau):
    model = gs.ODESystem({"x": "u(t - tau)", "y": "u"}, inputs="u", constants={"tau": 1}).with_constants(tau=tau)
    late = np.maximum(TIMES - tau, 0)
    by_function = model.simulate([0, 0], TIMES, inputs={"u": np.cos})
    np.testing.assert_allclose(by_function.T, [np.sin(TIMES - tau) + np.sin(tau), np.sin(TIMES)], atol=1e-9)
    by_samples = model.simulate([0, 0], TIMES, inputs={"u": 1 + TIMES**2})
    np.testing.assert_allclose(by_samples.T, [TIMES + late**3 / 3, TIMES + TIMES**3 / 3], atol=1e-9)
    backwards = model.simulate(by_samples[-1], TIMES[::-1], inputs={"u": 1 + TIMES[::-1] ** 2})
    np.testing.assert_allclose(backwards[::-1], by_samples, atol=1e-9)
    by_steps = model.simulate([0, 0], TIMES, inputs={"u": np.arange(21) >= 10})
    np.testing.assert_allclose(by_steps[:, 0], np.maximum(TIMES - 1 - tau, 0), atol=1e-9)
    np.testing.assert_allclose(model.predict(by_samples, t=TIMES, inputs={"u": 1 + TIMES**2})[:, 0], 1 + late**2)
    np.testing.assert_allclose(model.rhs(1, [0, 0], {"u": np.cos}), np.cos([1 - tau, 1]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gs.ODESystem({"x": "-gamma*x"}), r"'gamma' is not one of the variables.*constants=\{name: value\}"),
        (lambda: gs.ODESystem({"x": "-x"}, constants={"x": 1}), "Duplicate name 'x'"),
        (lambda: gs.ODESystem({"x": "-x"}, constants={"t": 1}), "is the time"),
        (lambda: gs.ODESystem({"x": "x(t - 1)"}), "Only an input can be delayed"),
        (lambda: gs.ODESystem({"x": "u(t - x)"}, inputs="u"), "depends on x"),
        (lambda: gs.ODESystem({"x": "u(2*t)"}, inputs="u"), "nor a delayed input"),
        (lambda: spring().with_constants(mass=1), r"not one of the system's constants, \['m', 'k', 'g'\]"),
        (lambda: spring().with_constants(k=np.nan), "'k'.*finite"),
        (lambda: spring().with_constants(m=0), "singular at m = 0, where 1/m"),
        (lambda: spring(m=0), "singular at m = 0"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
