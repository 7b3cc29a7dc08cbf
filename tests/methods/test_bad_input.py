import dataclasses

import numpy as np
import pytest

import geomsindy as gs

CUBIC = gs.CompoundBasis(polyorder=3)
X = np.random.default_rng(0).standard_normal((2, 50))
SNAPSHOTS = gs.TrainingData(X, -X, names=["x", "y"])
SERIES = gs.TrajectoryData.from_series(X, 1, names=["x", "y"])
POSITIONS = gs.TrajectoryData.from_series(np.cos(np.arange(50) / 5), 0.2, names=["x"], second_order=True)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: gs.SINDy(3), TypeError, "Expected a basis"),
        (lambda: gs.SINDy(CUBIC, threshold=-1), ValueError, "negative"),
        (lambda: gs.SINDy(CUBIC, threshold=np.nan), ValueError, "finite"),
        (lambda: gs.SINDy(CUBIC, threshold="0.1"), TypeError, "number"),
        (lambda: gs.SINDy(CUBIC, threshold=0.1, λ=0.1), TypeError, "only one"),
        (lambda: gs.SINDy(CUBIC, nloops=-1), ValueError, "nloops"),
        (lambda: gs.SINDy(CUBIC, fixed={"x": 1.0}), ValueError, r"\(equation, term\)"),
        (lambda: gs.HamiltonianSINDy(CUBIC, polyorder=2), TypeError, "cannot be given with one"),
        (lambda: gs.HamiltonianSINDy(integrator="midpoint"), TypeError, "ImplicitMidpoint"),
        (lambda: gs.HamiltonianSINDy(integrator_timestep=0), ValueError, "positive"),
        (lambda: gs.identify(X, gs.SINDy(CUBIC)), TypeError, "SINDy does not take ndarray"),
        (lambda: gs.identify(SNAPSHOTS, CUBIC), TypeError, "not an identification method"),
        (lambda: gs.identify(SNAPSHOTS, gs.SINDy(CUBIC), solver="qr"), TypeError, "LeastSquares"),
    ],
)
def test_bad_options(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize(
    ("data", "method", "message"),
    [
        (gs.TrainingData(X[:1], X[:1]), gs.HamiltonianSINDy(), "even dimension"),
        (SNAPSHOTS, gs.SINDy({"x": CUBIC}), r"none for \['y'\]"),
        (SNAPSHOTS, gs.SINDy({"x": CUBIC, "z": CUBIC}), "names the equation 'z'"),
        (SNAPSHOTS, gs.SINDy(CUBIC, fixed={("y", "sin(x)"): 1}), "no term 'sin"),
        (SNAPSHOTS, gs.HamiltonianSINDy(fixed={("y", "y"): 1}), "a term of forces"),
        (SNAPSHOTS, gs.HamiltonianSINDy(gs.PolynomialBasis(0)), "no term"),
        (SNAPSHOTS, gs.SINDy(gs.CompoundBasis(polyorder=400)), "50,000"),
        (SNAPSHOTS, gs.SINDy(gs.CompoundBasis(polyorder=110)), "5,000"),
        (SERIES, gs.DiscreteSINDy(CUBIC, constraints=[gs.Constraint({"xy": 1}, high=0)]), r"\(equation, term\)"),
        (POSITIONS, gs.SINDy({"x": CUBIC}), "'x_dot'"),
        (POSITIONS, gs.HamiltonianSINDy(fixed={"x_dot**2": 2}), "unit masses"),
        (POSITIONS, gs.HamiltonianSINDy(integrator=gs.RK4()), "no velocities"),
        (POSITIONS, gs.HamiltonianSINDy(integrator_timestep=1e-12), "substeps"),
        (gs.TrajectoryData.from_series([1.0, 2.0], 0.1, second_order=True), gs.SINDy(CUBIC), "longer runs"),
    ],
)
def test_a_method_that_does_not_suit_the_data(data, method, message):
    with pytest.raises(ValueError, match=message):
        gs.identify(data, method)


@pytest.mark.parametrize("method", [gs.SINDy, gs.HamiltonianSINDy])
@pytest.mark.parametrize(
    ("value", "basis", "term"), [(0.0, gs.RationalBasis(), r"1/\|y\|"), (1e3, gs.ExponentialBasis(), r"exp\(y\)")]
)
def test_a_singular_term_is_named_with_its_sample(method, value, basis, term):
    x = np.random.default_rng(0).uniform(1, 2, (2, 9000))
    x[1, 8123] = value
    for data in (gs.TrainingData(x, x, names=["x", "y"]), gs.TrajectoryData.from_series(x, 0.1, names=["x", "y"])):
        with pytest.raises(ValueError, match=f"{term} is singular or overflows at sample 8123"):
            gs.identify(data, method(CUBIC + basis))


def test_methods_are_immutable_values():
    method = gs.SINDy({"x": CUBIC}, fixed={("x", "x"): 1})
    assert {method, gs.SINDy({"x": gs.CompoundBasis(polyorder=3)}, fixed={("x", "x"): 1.0})} == {method}
    with pytest.raises(dataclasses.FrozenInstanceError):
        method.threshold = 0.1


def test_a_basis_that_is_changed_between_fits_gives_its_new_terms():
    class Power(gs.AbstractBasis):
        power = 3

        def terms(self, state):
            return [x**self.power for x in state]

    basis = Power()
    gs.identify(gs.TrainingData(X, X**3), gs.SINDy({0: basis, 1: basis}))
    basis.power = 1
    assert gs.identify(gs.TrainingData(X, -X), gs.SINDy({0: basis, 1: basis})).coefficients == pytest.approx(-np.eye(2))


def test_the_keys_of_a_dict_are_a_list_of_names():
    system = gs.ODESystem({"y": "-k*y", "x": "-c*x"}, constants={"k": 2.0, "c": 3.0})
    data = gs.TrainingData(X, -X * [[1], [5]], names={"x": 0, "y": 1}.keys())
    assert gs.identify(data, gs.Calibration(system, system.constants.keys())).constants == pytest.approx(
        {"k": 5, "c": 1}
    )
