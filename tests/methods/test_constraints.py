import numpy as np
import pytest
import sympy

import geomsindy as gs

PREY = gs.ODESystem({"x": "x - 0.5*x*y", "y": "0.5*x*y - 1.5*y"})
QUADRATIC = gs.CompoundBasis(polyorder=2)
TIE = gs.Constraint({("x", "x*y"): 1, ("y", "x*y"): 1}, low=0, high=0)


def rates(system, noise=0.01, seed=0, size=3.0):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 1, (len(system.names), 300)) * np.reshape(size, (-1, 1))
    exact = system.predict(x)
    noisy = exact + np.reshape(noise, (-1, 1)) * exact.std(axis=1, keepdims=True) * random.normal(size=x.shape)
    return gs.TrainingData(x, noisy, names=system.names)


def runs(system, noise=0.01, seed=0, size=3.0):
    random, t = np.random.default_rng(seed), np.linspace(0, 12, 120)
    states = system.simulate(random.uniform(0.2, 1, (4, len(system.names))) * size, t)
    states += noise * states.std(axis=(0, 1)) * random.normal(size=states.shape)
    return gs.TrajectoryData.from_series(list(states), t, names=system.names)


def table(model):
    """The coefficient of each (equation, term)."""
    sides = model.equations.items()
    return {
        (name, str(term)): float(c) for name, side in sides for term, c in side.expand().as_coefficients_dict().items()
    }


@pytest.mark.parametrize("make", [rates, runs])
@pytest.mark.parametrize("threshold", [None, 0.15])
def test_tied_coefficients_are_exactly_opposite_with_one_error(make, threshold, tmp_path):
    method = gs.SINDy(QUADRATIC, constraints=[TIE], threshold=threshold)
    gs.save(gs.identify(make(PREY), method), tmp_path / "model.json")
    result = gs.load(tmp_path / "model.json")
    assert table(result) == pytest.approx(table(PREY), rel=0.02) and result.method == method
    assert result.standard_errors[4, 0] == pytest.approx(result.standard_errors[4, 1])
    for model in (result, *result.alternatives, *result.sample(3)):
        assert model.coefficients[4].sum() == pytest.approx(0, abs=1e-13)


@pytest.mark.parametrize("make", [rates, runs])
@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_a_conserved_total_gives_sparse_flows_in_any_units(make, unit):
    infections = f"0.002*(S/{unit})*I"
    system = gs.ODESystem({"S": f"{unit}*(0.05*R - {infections})", "I": f"{infections} - 0.4*I", "R": "0.4*I - 0.05*R"})
    result = gs.identify(
        make(system, size=np.array([700 * unit, 300, 300])), gs.SINDy(QUADRATIC, conserved=[f"S/{unit} + I + R"])
    )
    assert table(result) == pytest.approx(table(system), rel=0.1)
    assert result.coefficients @ [1 / unit, 1, 1] == pytest.approx(0, abs=1e-14 / unit)


def test_the_covariance_is_that_of_the_tied_regression():
    data = rates(PREY, noise=[0.002, 0.05])
    result, (x, y), zero = gs.identify(data, gs.SINDy(QUADRATIC, constraints=[TIE])), data.x, 0 * data.x[0]
    weights = np.repeat([1 / result.diagnostics.residuals[name] for name in "xy"], 300)
    design = np.transpose(np.block([[x, zero], [x * y, -x * y], [zero, y]])) * weights[:, None]
    spread = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, -1, 0]])
    np.testing.assert_allclose(result.covariance, spread @ np.linalg.inv(design.T @ design) @ spread.T, rtol=1e-6)
    best = spread @ np.linalg.lstsq(design, data.xdot.ravel() * weights)[0]
    np.testing.assert_allclose(result.to_frame()["coefficient"], best, rtol=1e-4)


def test_a_term_that_noise_hides_in_one_equation_enters_with_its_partner():
    system = gs.ODESystem({"x": "x - 0.01*x*y", "y": "0.01*x*y - 1.5*y"})
    data = rates(system, noise=[0.001, 0.3])
    assert ("y", "x*y") not in table(gs.identify(data, gs.SINDy(QUADRATIC)))
    assert table(gs.identify(data, gs.SINDy(QUADRATIC, constraints=[TIE]))) == pytest.approx(table(system), rel=0.05)


def test_a_threshold_keeps_a_small_term_that_a_large_one_is_tied_to():
    system = gs.ODESystem({"x": "x - 0.01*x*y", "y": "x*y - 1.5*y"})
    tie = gs.Constraint({("x", "x*y"): 100, ("y", "x*y"): 1}, low=0, high=0)
    result = gs.identify(rates(system, 0.001), gs.SINDy(QUADRATIC, constraints=tie, threshold=0.1))
    assert table(result) == pytest.approx(table(system), rel=0.01)


@pytest.mark.parametrize("make", [rates, runs])
@pytest.mark.parametrize("threshold", [None, 0.15])
def test_an_inequality_warns_only_if_it_binds(make, threshold):
    def fit(*constraints):
        return gs.identify(make(PREY), gs.SINDy(QUADRATIC, constraints=constraints, threshold=threshold))

    idle = fit(gs.Constraint({("x", "x"): 1}, low=0.5), gs.Constraint({("x", "x**2"): 1}, high=0))
    assert table(idle) == pytest.approx(table(fit()), rel=1e-3)
    with pytest.warns(gs.IdentificationWarning) as caught:
        stopped = fit(gs.Constraint({("x", "x"): 2}, high=1.99))
    assert any("bound of a constraint, for {x in x'}" in str(warning.message) for warning in caught)
    assert stopped.coefficients[1, 0] == pytest.approx(0.995, abs=1e-14) and stopped.standard_errors[1, 0] == 0


@pytest.mark.parametrize("make", [rates, runs])
def test_a_term_of_the_wrong_sign_is_left_out_with_a_warning(make):
    growth = gs.ODESystem({"x": "y", "y": "-x + 0.05*y"})
    with pytest.warns(gs.IdentificationWarning) as caught:
        signs = [gs.Constraint({key: 1}, high=0) for key in (("y", "y"), ("x", "x"))]
        result = gs.identify(make(growth), gs.SINDy(gs.PolynomialBasis(1), constraints=signs))
    assert result.coefficients[1, 1] == 0 and any("{y in y'}" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("make", [rates, runs])
@pytest.mark.parametrize("threshold", [None, 0.15])
def test_a_sum_that_is_not_zero_goes_to_the_term_that_the_data_wants(make, threshold):
    total = gs.Constraint({("x", "1"): 1, ("x", "x"): 1, ("x", "y"): 1, ("y", "y"): 2}, low=-2, high=-2)
    method = gs.SINDy(QUADRATIC, constraints=[total], fixed={("y", "y"): -1.5}, threshold=threshold)
    found = table(gs.identify(make(PREY), method))
    assert found == pytest.approx(table(PREY), rel=0.02) and found["x", "x"] == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize(
    ("system", "basis", "quantity"),
    [
        (gs.ODESystem({"a": "b*c", "b": "-3*a*c", "c": "2*a*b"}), QUADRATIC, "a**2 + b**2 + c**2"),
        (PREY, QUADRATIC, "x/2 - 1.5*log(x) + y/2 - log(y)"),
        (
            gs.ODESystem({"x": "y", "y": "-sin(x)"}),
            gs.CompoundBasis(polyorder=2, trigonometric=2),
            "y**2 + 4*sin(x/2)**2",
        ),
    ],
)
def test_a_nonlinear_quantity_is_conserved_everywhere(system, basis, quantity):
    result = gs.identify(rates(system), gs.SINDy(basis, conserved=quantity))
    rate = sum(sympy.sympify(quantity).diff(name) * side for name, side in result.equations.items())
    assert abs(rate.subs(dict(zip(result.names, [7.3, 0.4, -2.0], strict=False)))) < 1e-12
    assert table(result) == pytest.approx(table(system), rel=0.01)


def test_a_conserved_momentum_leaves_a_potential_of_the_difference():
    system = gs.HamiltonianSystem("p0**2/2 + p1**2/4 + (q0 - q1)**2", q=["q0", "q1"], p=["p0", "p1"])
    equal = gs.Constraint({"p0**2": 1, "p1**2": -2}, low=0, high=0)
    result = gs.identify(runs(system), gs.HamiltonianSINDy(polyorder=2, conserved=["p0 + p1"], constraints=[equal]))
    assert table(result) == pytest.approx(table(system), rel=0.01)
    assert result.predict([1.0, -2, 3, 4])[2:].sum() == pytest.approx(0, abs=1e-13)


@pytest.mark.parametrize("make", [rates, runs])
def test_a_constant_inside_tied_terms(make):
    system = gs.ODESystem({"s": "-0.4*s/(0.7 + s)", "p": "0.4*s/(0.7 + s)"})
    method = gs.SINDy(gs.CustomBasis(["s", "p", "s/(K + s)"]), unknowns={"K": gs.Unknown(1, low=0)}, conserved="s + p")
    result = gs.identify(make(system), method)
    assert abs(result.constants["K"] - 0.7) < 4 * result.constant_errors["K"] < 0.2 and result.nterms == 2
    for model in (result, *result.sample(2)):
        assert model.predict([2.0, 1.0]).sum() == pytest.approx(0, abs=1e-13)


def test_an_open_search_ends_within_the_constraints():
    result = gs.identify(rates(PREY), gs.SINDy(constraints=[TIE]))
    assert table(result) == pytest.approx(table(PREY), rel=0.02)
    assert table(result)["x", "x*y"] == pytest.approx(-table(result)["y", "x*y"], abs=1e-13)


def test_a_lagrangian_takes_constraints_on_its_final_scale():
    system = gs.LagrangianSystem("a_dot**2/2 + b_dot**2 - 2*a**2 - 2*b**2 + a*b - a**4/8", q=["a", "b"])

    def fit(ratio):
        tie = gs.Constraint({"a**2": 1, "b**2": -ratio}, low=0, high=0)
        return gs.identify(runs(system), gs.LagrangianSINDy(polyorder=4, constraints=[tie]))

    weights = fit(1).lagrangian.as_coefficients_dict()
    assert weights[sympy.Symbol("a") ** 2] == pytest.approx(weights[sympy.Symbol("b") ** 2], abs=1e-13)
    assert weights[sympy.Symbol("a") ** 2] == pytest.approx(-2, rel=0.01)
    with pytest.warns(gs.IdentificationWarning, match="contradicts the constraints"):
        fit(1.2)
    with pytest.raises(ValueError, match="mass matrix"):
        gs.identify(runs(system), gs.LagrangianSINDy(conserved=["a_dot"]))


def test_a_field_takes_constraints():
    t, x = np.linspace(0, 2, 80)[:, None], np.arange(64) * 2 * np.pi / 64
    u = sum(np.exp(-0.1 * k**2 * t) * np.sin(k * (x - t) + k**2) for k in (1, 2, 3))
    data = gs.GridData({"u": u + np.random.default_rng(0).normal(0, 0.01, u.shape)}, t[:, 0], space={"x": x})
    ratio = gs.Constraint({("u", "u_x"): 1, ("u", "u_xx"): 10}, low=0, high=0)
    found = table(gs.identify(data, gs.SINDy(gs.DerivativeBasis(order=2, polyorder=1), constraints=[ratio])))
    assert found["u", "u_x"] == pytest.approx(-10 * found["u", "u_xx"], abs=1e-13)
    assert found == pytest.approx({("u", "u_x"): -1, ("u", "u_xx"): 0.1}, rel=0.01)


X, Y = {("x", "x"): 1}, {("y", "y"): 1}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (lambda: {"constraints": [gs.Constraint(X, low=1, high=0)]}, "crossed"),
        (lambda: {"constraints": [gs.Constraint(X)]}, "says nothing"),
        (lambda: {"constraints": [gs.Constraint({}, low=0)]}, "weight is not zero"),
        (lambda: {"constraints": [gs.Constraint({("x", "x**5"): 1}, low=0)]}, "x"),
        (lambda: {"constraints": [gs.Constraint({("z", "x"): 1}, low=0)]}, r"constraints\[0\] names the equation 'z'"),
        (
            lambda: {
                "constraints": [TIE, gs.Constraint(X | Y, high=1), gs.Constraint(X, low=1), gs.Constraint(Y, 1e-6)]
            },
            r"contradictory.*satisfy constraints\[1\], constraints\[2\], constraints\[3\]\.",
        ),
        (lambda: {"constraints": [gs.Constraint(X, high=1)], "fixed": {("x", "x"): 2}}, "contradictory.*fixed"),
        (lambda: {"conserved": ["x"], "constraints": [gs.Constraint(X, low=1)]}, r"constraints\[0\], conserved\[0\]"),
        (lambda: {"conserved": ["x + z"]}, "function of the states"),
        (lambda: {"conserved": ["3"]}, "does not depend on the state"),
        (lambda: {"constraints": [X]}, "must be a list such as"),
    ],
)
def test_bad_constraints_are_refused(options, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        gs.identify(rates(PREY), gs.SINDy(QUADRATIC, **options()))
