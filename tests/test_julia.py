"""The examples and functions of SparseIdentification.jl's reference."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import expm

import geomsindy as gs

A = np.array([[-0.1, 2.0], [-2.0, -0.1]])
X = np.random.default_rng(0).standard_normal((2, 400))
CUBIC = gs.CompoundBasis(polyorder=3)
ROTATED = gs.TrajectoryData(X, expm(0.1 * np.array([[0, 1], [-4, 0]])) @ X, 0.1)


def test_term_counts():
    assert gs.nterms(gs.CompoundBasis(polyorder=2) + gs.ExponentialBasis(rates=(-1.0,)), 2) == 8
    assert gs.nterms(gs.ExponentialBasis(gs.Differences(range(4), consecutive=True), rates=(-1.0,)), 8) == 3
    assert gs.hamiltonian_functions(2, 3, 1).nparam == gs.calculate_nparams(2, 3, 1) == 42


def test_data_readers():
    data = gs.TrajectoryData(list(X.T[:8]), list(X.T[8:16]), 0.01)
    assert (gs.nsamples(data), gs.statedimension(data), gs.timestep(data)) == (8, 2, 0.01)
    with pytest.raises(TypeError, match="timestep takes TrajectoryData"):
        gs.timestep(gs.TrainingData(X, X))


def test_a_linear_system_from_data_to_solution():
    method = gs.SINDy(CUBIC, λ=0.05)
    result = gs.identify(gs.TrainingData(X, A @ X), method, solver=gs.JuliaLeastSquare())
    np.testing.assert_allclose(gs.parameters(result)[1:3], A.T, atol=1e-10)
    assert (gs.nterms(result), gs.basis(result), gs.sparsity_threshold(method), gs.nloops(method)) == (
        4,
        CUBIC,
        0.05,
        10,
    )
    dy = np.empty(2)
    gs.SINDyVectorField(result)(dy, X[:, 0], None, 0.0)
    np.testing.assert_allclose(dy, A @ X[:, 0])
    solution = gs.integrate(gs.ODEProblem(result, (0.0, 10.0), 0.01, [1.0, 0.0]), gs.ExplicitMidpoint())
    np.testing.assert_allclose(solution.q[-1], expm(10 * A)[:, 0], atol=1e-3)


def test_a_hamiltonian_from_pairs_to_solution():
    result = gs.identify(ROTATED, gs.HamiltonianSINDy(λ=0.05, polyorder=2))
    assert (gs.nterms(result), gs.degreesoffreedom(result)) == (2, 1)
    np.testing.assert_allclose(gs.HamiltonianSINDyVectorField(result)(np.empty(2), [1.0, 3.0]), [3, -4])
    assert gs.functions(result).H(0.0, [1.0], [3.0], {"a": gs.parameters(result)}) == pytest.approx(6.5)
    solution = gs.integrate(gs.HODEProblem(result, (0.0, 10.0), 0.01, [1.0], [0.0]), gs.ImplicitMidpoint())
    assert np.abs(gs.compute_invariant_error(solution)[1]).max() < 1e-12


def test_parametrised_hamiltonians_against_finite_differences():
    rng, functions = (
        np.random.default_rng(1),
        gs.hamiltonian_functions(gs.CompoundBasis(polyorder=3, trigonometric=1), 2),
    )
    params, z = SimpleNamespace(a=rng.standard_normal(functions.nparam)), rng.standard_normal(4)
    slopes = [
        (functions.H(0, *np.split(z + h, 2), params) - functions.H(0, *np.split(z - h, 2), params)) / 2e-6
        for h in 1e-6 * np.eye(4)
    ]
    expected = [slopes[2], slopes[3], -slopes[0], -slopes[1]]
    np.testing.assert_allclose(functions.ż(np.empty(4), z, params.a), expected, rtol=1e-6)
    np.testing.assert_allclose(gs.hamilGrad_func_builder(2, 3, 1)(np.empty(4), z, params.a), expected, rtol=1e-6)
    halves = [part(np.empty(2), 0.0, z[:2], z[2:], params) for part in (functions.v, functions.f)]
    np.testing.assert_allclose(np.concatenate(halves), expected, rtol=1e-6)


@pytest.mark.parametrize("threshold", [None, 0.05])
def test_sparsify(threshold):
    coefficients = gs.sparsify(gs.SINDy(CUBIC, threshold=threshold), gs.evaluate(X, CUBIC), A @ X, gs.LeastSquares())
    np.testing.assert_allclose(coefficients, np.vstack([[0, 0], A.T, np.zeros((7, 2))]), rtol=1e-10)
    vector = gs.sparsify(
        gs.HamiltonianSINDy(threshold=threshold), gs.hamiltonian_functions(1, 2, 0), ROTATED, gs.OptimizerSolver()
    )
    np.testing.assert_allclose(vector, [0, 0, 2, 0, 0.5], rtol=1e-7)


def test_minimize_leaves_its_start_alone():
    start = np.zeros(2)
    np.testing.assert_allclose(
        gs.minimize(lambda x: (x[0] - 1) ** 2 + (x[1] + 2) ** 4, start, gs.OptimizerSolver()), [1, -2], atol=1e-3
    )
    assert not start.any()


def test_traits():
    traits = (
        gs.issymplectic,
        gs.isenergypreserving,
        gs.isexplicit,
        gs.isimplicit,
        gs.issymmetric,
        gs.isstifflyaccurate,
        gs.order,
    )
    assert [trait(gs.SINDy(CUBIC)) for trait in traits] == [False, False, True, False, None, None, None]
    assert [trait(gs.HamiltonianSINDy()) for trait in traits] == [True, True, False, True, None, None, None]
    assert [trait(gs.Gauss(2)) for trait in traits] == [True, False, False, True, True, False, 4]
    assert (gs.name(gs.SINDy(CUBIC)), "Brunton" in gs.reference(gs.SINDy(CUBIC))) == ("SINDy", True)
    assert "Hamiltonian" in gs.description(gs.HamiltonianSINDy())


def test_a_field_does_not_truncate_into_integers():
    with pytest.raises(TypeError, match="truncate"):
        gs.hamilGrad_func_builder(1, 2, 0)(np.zeros(2, int), [1.3, 2], [0, 0, 1, 0, 1])


def test_julias_spellings_of_arguments_are_accepted():
    x = np.arange(6.0).reshape(2, 3)
    assert gs.TrajectoryData(x, x + 1, Δt=0.25).timestep == 0.25
    assert gs.TrainingData(x, ẋ=-x).xdot.tolist() == (-x).tolist()
    assert gs.sparsify(gs.SINDy(gs.PolynomialBasis(1), λ=0.1), x.T, ẋ=-x) == pytest.approx(-np.eye(2))
    with pytest.raises(TypeError, match="two spellings"):
        gs.TrajectoryData(x, x, 0.1, Δt=0.1)


def test_sparsify_keeps_what_the_method_knows():
    x = np.random.default_rng(0).normal(size=(2, 200))
    xdot, basis = np.array([x[1] + 0.5 * x[0] ** 2, -2 * x[0]]), gs.CompoundBasis(polyorder=2)
    matrix, known = gs.evaluate(x, basis), {("x0", "x1"): 0.9, (1, "x0"): -2.5, (0, "x0**2"): 0}
    for method in (gs.SINDy(basis, λ=0.3, fixed=known), gs.SINDy({0: basis, 1: basis.without("x0")}, λ=0.3)):
        with warnings.catch_warnings(action="ignore", category=gs.IdentificationWarning):
            found, expected = gs.sparsify(method, matrix, xdot), gs.identify(gs.TrainingData(x, xdot), method)
        assert found == pytest.approx(expected.coefficients)
        assert found[1, 1] == (-2.5 if method.fixed else 0)
    with pytest.raises(ValueError, match="cannot be placed"):
        gs.sparsify(gs.SINDy(basis, fixed=known), matrix[:, :4], xdot)


def test_a_model_keeps_its_energy_unless_time_or_an_input_enters():
    for text, keeps in (("p**2 + q**2", True), ("p**2 + q*cos(t)", False), ("p**2 + q*u", False)):
        system = gs.HamiltonianSystem(text, q="q", p="p", inputs="u")
        assert (gs.issymplectic(system), gs.isenergypreserving(system), gs.degreesoffreedom(system)) == (True, keeps, 1)
    assert not gs.isenergypreserving(gs.systems.lorenz())


def test_a_method_whose_hamiltonian_may_hold_time_does_not_keep_the_energy():
    plain = gs.hamiltonian_basis(2, 0)
    assert gs.isenergypreserving(gs.HamiltonianSINDy(plain + gs.CustomBasis(["theta"])))
    for timed in (gs.CustomBasis(["q0*cos(t)"]), gs.PolynomialBasis(1) * gs.TrigonometricBasis(1, ["t"])):
        method = gs.HamiltonianSINDy(plain + timed)
        assert gs.issymplectic(method) and not gs.isenergypreserving(method)


@pytest.mark.parametrize("iterations", [0, 1])
def test_the_order_of_pairs_does_not_matter(iterations):
    x = np.random.default_rng(0).normal(size=(2, 60))
    y = gs.systems.oscillator().simulate(x.T, [0, 0.1])[:, 1].T
    method = gs.HamiltonianSINDy(gs.CustomBasis(["q0**2", "p0**2"]), picard_iterations=iterations)
    with warnings.catch_warnings(action="ignore", category=gs.IdentificationWarning):
        found = [
            gs.identify(gs.TrajectoryData(x[:, order], y[:, order], 0.1), method).coefficients
            for order in (np.arange(60), np.argsort(np.arctan2(*x)))
        ]
    assert found[0] == pytest.approx(found[1], rel=1e-9)
