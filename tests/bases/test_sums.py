import itertools

import numpy as np
import pytest
import sympy
from scipy.spatial.distance import pdist

import geomsindy as gs

ATOMS = 13
POSITIONS, MOMENTA = np.arange(6 * ATOMS).reshape(2, ATOMS, 3).tolist()
BASIS = gs.PowerBasis(gs.Sum(gs.Norms(MOMENTA))) + gs.RationalBasis(gs.Sum(gs.Distances(POSITIONS)), (1, 2, 6, 12))


def cluster(random):
    """A shaken icosahedron around one atom."""
    signs = itertools.product((1, -1), repeat=2)
    corners = [np.roll([0, a, b * 1.618], k) for (a, b), k in itertools.product(signs, range(3))]
    return np.append(0.57 * np.vstack([np.zeros(3), *corners]), np.zeros(3 * ATOMS)) + np.repeat(
        [0.02, 0.4], 3 * ATOMS
    ) * random.normal(size=6 * ATOMS)


def lennard_jones(t, state):
    q, p = state.reshape(2, ATOMS, 3)
    offsets = q[:, None] - q
    squares = (offsets**2).sum(axis=2, keepdims=True) + np.eye(ATOMS)[..., None]
    return np.append(p, (offsets * (48 / squares**7 - 24 / squares**4)).sum(axis=1))


def check_potential(result, tolerance):
    np.testing.assert_allclose(result.coefficients, [0.5, 0, 0, -4, 4], rtol=tolerance)
    line, following = str(result).splitlines()[:2]
    assert line.count("Σ") == 3 and len(line) < 130 and not following


def test_thirteen_atoms_from_derivatives(tmp_path):
    random = np.random.default_rng(0)
    states = np.array([cluster(random) for _ in range(100)])
    rates = np.array([lennard_jones(0, state) for state in states])
    result = gs.identify(gs.TrainingData(states.T, rates.T, axis=1), gs.HamiltonianSINDy(BASIS))
    check_potential(result, 1e-9)
    assert "4.000 Σ₇₈(1/‖q3 − q0, q4 − q1, q5 − q2‖¹², …)" in str(result)
    assert result.latex().count(r"\sum") == 3 and len(result.latex()) < 600
    energy = (states[0, 39:] ** 2).sum() / 2 + sum(4 * (r**-12 - r**-6) for r in pdist(states[0, :39].reshape(-1, 3)))
    np.testing.assert_allclose(sympy.lambdify(result.names, result.hamiltonian)(*states[0]), energy)
    gs.save(result, tmp_path / "atoms.json")
    loaded = gs.load(tmp_path / "atoms.json")
    assert str(loaded) == str(result) and loaded.method == result.method
    np.testing.assert_allclose(loaded.predict(states[0]), rates[0], atol=1e-7)


def test_thirteen_atoms_from_a_trajectory():
    from scipy.integrate import solve_ivp

    random, times = np.random.default_rng(1), np.arange(200) * 0.01
    states = solve_ivp(lennard_jones, times[[0, -1]], cluster(random), "DOP853", times, rtol=1e-9, atol=1e-9).y.T
    states += 0.01 * states.std(axis=0) * random.normal(size=states.shape)
    check_potential(gs.identify(gs.TrajectoryData.from_series(states, times), gs.HamiltonianSINDy(BASIS)), 5e-3)


def test_weights_and_families():
    x, y, z = sympy.symbols("x y z")
    weighted = gs.Sum(["x", "y", "z"], weights=[2, 0, -1])
    basis = gs.PolynomialBasis(3, weighted) + gs.TrigonometricBasis(1, weighted)
    assert gs.basis_functions(basis, [x, y, z]) == [2 * f(x) - f(z) for f in (lambda u: u**3, sympy.sin, sympy.cos)]
    np.testing.assert_allclose(gs.evaluate([1, 5, 2], basis, names="xyz")[0, :2], [-6, 2 * np.sin(1) - np.sin(2)])
    with pytest.raises(ValueError, match=r"2 weights.*3 arguments"):
        gs.basis_functions(gs.PowerBasis(gs.Sum(gs.Differences(range(3)), [1, 2])), [x, y, z])
