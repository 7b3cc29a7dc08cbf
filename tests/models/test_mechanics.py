import pickle

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

import geomsindy as gs
from geomsindy.jit.machine import CompiledKernel

TIMES = np.linspace(0, 2, 11)
CROSS = [[0, "-c", "b"], ["c", 0, "-a"], ["-b", "a", 0]]


def chain(n):
    """Unit masses on unit rods."""
    terms = [f"{n - max(i, j)}*a{i}_dot*a{j}_dot*cos(a{i} - a{j})/2" for i in range(n) for j in range(n)]
    terms += [f"{n - i}*g*cos(a{i})" for i in range(n)]
    return gs.LagrangianSystem(" + ".join(terms), [f"a{i}" for i in range(n)], constants={"g": 9.81})


def chain_parts(state, g=9.81):
    a, w = np.split(state, 2)
    below = len(a) - np.maximum.outer(range(len(a)), range(len(a)))
    mass = below * np.cos(a[:, None] - a)
    force = -(below * np.sin(a[:, None] - a)) @ w**2 - g * below[0] * np.sin(a)
    return mass, np.append(w, np.linalg.solve(mass, force)), w @ mass @ w / 2 - g * below[0] @ np.cos(a)


def rigid_body():
    return gs.HamiltonianSystem(
        "(a**2/A + b**2/B + c**2/C)/2", ["a", "b", "c"], poisson=CROSS, constants={"A": 2, "B": 1, "C": 2 / 3}
    )


@pytest.mark.parametrize("n", [1, 3, 10])
def test_pendulum_chains(n):
    model, state = chain(n), np.random.default_rng(n).normal(scale=0.4, size=2 * n)
    mass, rates, energy = chain_parts(state)
    values = dict(zip(map(sympy.Symbol, model.names), state, strict=True))
    np.testing.assert_allclose(np.array(model.mass_matrix.xreplace(values), float), mass)
    np.testing.assert_allclose(model.predict(state), rates, rtol=1e-10)
    np.testing.assert_allclose(model.energy(state), energy)
    canonical, momenta = model.to_hamiltonian(), model.momenta(state)
    np.testing.assert_allclose(momenta, mass @ state[n:])
    solution = gs.integrate(gs.HODEProblem(canonical, (0, 1), 0.005, state[:n], momenta), gs.Gauss(4))
    np.testing.assert_allclose(gs.compute_invariant_error(solution)[0], energy)
    np.testing.assert_allclose(solution.q[-1], model.simulate(state, [0, 1])[-1, :n], atol=1e-7)
    if n == 10:
        with pytest.raises(ValueError, match="too many to write out"):
            model.equations  # noqa: B018
    else:
        np.testing.assert_allclose([float(side.xreplace(values)) for side in model.equations.values()], rates)
        point = dict(zip(map(sympy.Symbol, canonical.names), solution.states[0], strict=True))
        np.testing.assert_allclose(float(canonical.hamiltonian.xreplace(point)), energy)


def test_constants_change_without_compiling_and_copies_agree(monkeypatch):
    model, state = chain(2), np.array([0.3, 1, -1, 0.5])
    model.predict(state), model.to_hamiltonian().energy(state)
    monkeypatch.setattr(CompiledKernel, "__init__", lambda *_: pytest.fail("compiled"))
    moon = model.with_constants(g=1)
    for copy in (moon, pickle.loads(pickle.dumps(moon)), eval(repr(moon), vars(gs))):
        np.testing.assert_allclose(copy.predict(state), chain_parts(state, 1)[1])
    for canonical in (moon.to_hamiltonian(), pickle.loads(pickle.dumps(model.to_hamiltonian())).with_constants(g=1)):
        np.testing.assert_allclose(canonical.energy([0, 0, 0, 0]), -3)


def test_a_charge_circles_in_a_magnetic_field():
    text = "m*(x_dot**2 + y_dot**2)/2 + B*(x*y_dot - y*x_dot)/2"
    model = gs.LagrangianSystem(text, ["x", "y"], constants={"m": 2, "B": 6})
    circle = np.column_stack([np.cos(3 * TIMES), -np.sin(3 * TIMES)])
    start = [1, 0, 0, -3]
    np.testing.assert_allclose(model.simulate(start, TIMES)[:, :2], circle, atol=1e-9)
    np.testing.assert_allclose(
        model.to_hamiltonian().simulate([1, 0, *model.momenta(start)], TIMES)[:, :2], circle, atol=1e-9
    )
    assert model.energy(start) == 9


def test_forces_inputs_and_time():
    model = gs.LagrangianSystem("exp(t)*(x_dot**2 - x**2)/2", "x", {"x": "u - x_dot"}, inputs="u")
    truth = solve_ivp(
        lambda t, z: [z[1], (np.cos(t) - z[1]) * np.exp(-t) - z[0] - z[1]], (0, 2), [1, 0], rtol=1e-11, atol=1e-12
    )
    np.testing.assert_allclose(model.simulate([1, 0], TIMES, inputs={"u": np.cos})[-1], truth.y[:, -1], atol=1e-8)
    pushed = gs.LagrangianSystem("x_dot**2", "x", ["u"], inputs="u").to_hamiltonian()
    np.testing.assert_allclose(pushed.simulate([0, 0], TIMES, inputs={"u": 4})[:, 0], TIMES**2, atol=1e-10)


def test_dry_friction_holds_a_block():
    block = gs.LagrangianSystem("m*x_dot**2/2", "x", "-sign(x_dot)", {"m": 1}).with_constants(m=0.5)
    np.testing.assert_allclose(block.simulate([0, 1], TIMES)[-1], [0.25, 0], atol=1e-9)


def test_plain_masses_give_a_separable_hamiltonian():
    model = gs.LagrangianSystem("m*x_dot**2/2 - x**2", "x", constants={"m": 2})
    assert model.to_hamiltonian().hamiltonian == sympy.sympify("p_x**2/4 + x**2")
    solution = gs.integrate(gs.HODEProblem(model.to_hamiltonian(), (0, 2), 0.2, [1], [0]), gs.Splitting(8))
    np.testing.assert_allclose(solution.q[:, 0], np.cos(TIMES), atol=1e-10)


def test_a_rigid_body_keeps_its_casimir_to_round_off():
    model, start = rigid_body(), np.array([np.cos(1.1), 0, np.sin(1.1)])
    spin = np.array([0.3, -1, 2])
    for form in (model, gs.ODESystem(model.equations), eval(repr(model), vars(gs))):
        np.testing.assert_allclose(form.predict(spin), np.cross(spin, spin / [2, 1, 2 / 3]))
    for method in (gs.ImplicitMidpoint(), gs.Gauss(2)):
        solution = gs.integrate(gs.ODEProblem(model, (0, 1e5), 0.1, start), method, save_every=1000)
        for invariant in ("a**2 + b**2 + c**2", None):
            assert abs(gs.compute_invariant_error(solution, invariant)[1]).max() < 1e-13


def test_lotka_volterra_as_a_poisson_system():
    model = gs.HamiltonianSystem("u - log(u) + v - 2*log(v)", ["u", "v"], poisson=[[0, "u*v"], ["-v*u", 0]])
    np.testing.assert_allclose(model.predict([3, 5]), [3 * (5 - 2), 5 * (1 - 3)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gs.HamiltonianSystem("x", ["x", "y"], poisson=[[0, "x"], ["x", 0]]), r"antisymmetric.*\[0\]\[1\]"),
        (lambda: gs.HamiltonianSystem("x", ["x", "y"], poisson=np.eye(2)), "Make it 0"),
        (lambda: gs.HamiltonianSystem("x", ["x", "y"], poisson=[[0, 1]]), "square matrix"),
        (lambda: gs.HamiltonianSystem("x", ["x", "y"], poisson=CROSS), "'c' is not one of the variables"),
        (lambda: gs.HODEProblem(rigid_body(), (0, 1), 0.1, [1], [1, 1]), "Poisson matrix. Use ODEProblem"),
        (lambda: gs.integrate(gs.ODEProblem(rigid_body(), (0, 1), 0.1, [1, 1, 1]), gs.Splitting()), "Gauss"),
        (lambda: gs.HODEProblem(chain(1), (0, 1), 0.1, [1], [1]), "to_hamiltonian"),
        (lambda: gs.LagrangianSystem("x_dot**2 - y**2", ["x", "y"]), "y has no inertia"),
        (lambda: gs.LagrangianSystem("(x_dot + y_dot)**2", ["x", "y"]), "y has no inertia"),
        (lambda: gs.LagrangianSystem("m*x_dot**2 - x", "x", constants={"m": 0}), "singular"),
        (lambda: gs.LagrangianSystem("(x_dot + u)**2", "x", inputs="u"), "input's rate"),
        (lambda: gs.LagrangianSystem("x_dot**2", "x", {"x_dot": 1}), "Key each force by a coordinate"),
        (lambda: gs.LagrangianSystem("x_dot**2", "x", "-x_dot").to_hamiltonian(), "depends on the state"),
        (lambda: gs.LagrangianSystem("-sqrt(1 - x_dot**2)", "x").to_hamiltonian(), "depends on the velocities"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
