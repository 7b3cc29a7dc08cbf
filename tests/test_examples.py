"""Each example finds exactly the terms of the system that made its data."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / name))["main"]()


def coefficients(result):
    return {(row.equation, row.term): row.coefficient for row in result.to_frame().itertuples()}


def test_lorenz():
    expected = {("x", "x"): -10, ("x", "y"): 10, ("y", "x"): 28, ("y", "y"): -1, ("y", "x z"): -1}
    expected |= {("z", "z"): -8 / 3, ("z", "x y"): 1}
    assert coefficients(run("lorenz.py")) == pytest.approx(expected, rel=0.03)


def test_toda():
    result, energy_error = run("toda.py")
    expected = {("H", f"p{i}²"): 0.5 for i in range(4)} | {("H", f"exp(q{i} − q{(i + 1) % 4})"): 1 for i in range(4)}
    assert coefficients(result) == pytest.approx(expected, rel=3e-3)
    assert 0 < energy_error < 1e-9


def test_point_vortices():
    result, impulse_error = run("point_vortices.py")
    terms = [f"log(‖x{j} − x{i}, y{j} − y{i}‖)" for i, j in [(1, 2), (1, 3), (2, 3)]]
    assert coefficients(result) == pytest.approx({("H", term): -1 / (2 * np.pi) for term in terms}, rel=2e-3)
    assert impulse_error < 1e-12


def test_damped_pendulum():
    expected = {("H", "cos(θ)"): -9.81, ("H", "θ_dot²"): 0.5, ("θ_dot", "θ_dot"): -0.2}
    assert coefficients(run("damped_pendulum.py")) == pytest.approx(expected, rel=0.02)


def test_epidemic():
    assert run("epidemic.py").constants == pytest.approx({"b": 2.2e-3, "g": 0.45}, rel=0.03)


def test_henon_map():
    expected = {("x", "1"): 1, ("x", "x²"): -1.4, ("x", "x_1"): 0.3}
    assert coefficients(run("henon_map.py")) == pytest.approx(expected, rel=0.01)


def test_kuramoto_sivashinsky():
    result, (measured, simulated) = run("kuramoto_sivashinsky.py")
    assert coefficients(result) == pytest.approx({("u", term): -1 for term in ("u u_x", "u_xx", "u_xxxx")}, rel=0.03)
    assert simulated == pytest.approx(measured, rel=0.2)
