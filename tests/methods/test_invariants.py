import pickle

import numpy as np
import pytest
import sympy

import geomsindy as gs

QUADRATIC, CUBIC = gs.CompoundBasis(polyorder=2), gs.CompoundBasis(polyorder=3)
GRAVITY = QUADRATIC + gs.RationalBasis(gs.Norms([[0, 1]]), (1, 2))
BODY = gs.ODESystem({"a": "b*c/2", "b": "-a*c", "c": "a*b/2"})
KEPLER = (gs.systems.kepler(), [1, 0, 0.2, 0.95], 0.08, 20)
ENERGY, MOMENTUM = "p0**2 + p1**2 - 2/sqrt(q0**2 + q1**2)", "q0*p1 - q1*p0"


def runs_of(model, centre, width, duration, count=8, noise=0.01, samples=400, change=lambda paths: paths):
    random, times = np.random.default_rng(42), np.linspace(0, duration, samples)
    paths = model.simulate(centre + width * random.normal(size=(count, len(centre))), times)
    paths += noise * paths.std(axis=(0, 1)) * random.normal(size=paths.shape)
    return gs.TrajectoryData.from_series(list(change(paths)), times, names=model.names)


def assert_found(result, truths, rtol=0.03):
    assert len(result.invariants) == len(truths)
    expected = gs.basis_functions(gs.CustomBasis(truths), result.names)
    for found, truth in zip(result.invariants, expected, strict=True):
        found, truth = found.as_coefficients_dict(), truth.as_coefficients_dict()
        assert found.keys() == truth.keys()
        ratios = np.array([found[term] / truth[term] for term in truth], dtype=float)
        np.testing.assert_allclose(ratios, ratios[0], rtol=rtol)


@pytest.mark.parametrize(("noise", "samples", "rtol"), [(0.01, 400, 0.03), (0, 400, 1e-8), (0, 40, 1e-8)])
def test_kepler(noise, samples, rtol):
    result = gs.identify(runs_of(*KEPLER, noise=noise, samples=samples), gs.Invariants(GRAVITY))
    assert_found(result, [MOMENTUM, ENERGY], rtol)


def test_a_rigid_body_has_two_and_not_their_products():
    result = gs.identify(runs_of(BODY, [0, 0, 0], 1, 30), gs.Invariants(gs.CompoundBasis(polyorder=4)))
    assert len(result.invariants) == 2 and result.nterms == 4
    rates = sympy.Matrix(result.invariants).jacobian(sympy.symbols("a b c")) * sympy.Matrix(
        list(BODY.equations.values())
    )
    assert all(abs(rate.subs(dict.fromkeys("abc", 1))) < 0.02 for rate in rates)


def test_a_toda_ring_has_three():
    bonds = ["exp(q0 - q1)", "exp(q1 - q2)", "exp(q2 - q0)"]
    basis = gs.CompoundBasis(*(gs.PolynomialBasis(k, [3, 4, 5]) for k in (1, 2, 3)))
    basis += gs.CustomBasis(bonds) * gs.CustomBasis(["1", "p0", "p1", "p2"])
    result = gs.identify(runs_of(gs.systems.toda(3), [0] * 6, 0.6, 15), gs.Invariants(basis))
    symbols = sympy.symbols(result.names)
    gradients = sympy.lambdify(symbols, sympy.Matrix(result.invariants).jacobian(symbols))(
        *(z := [0.3, -0.2, 0, 0.5, -1, 0.1])
    )
    rate = gs.systems.toda(3).predict(z)
    assert result.nterms == 13 and np.linalg.svd(gradients)[1][2] > 0.1
    assert (abs(gradients @ rate) < 0.01 * abs(gradients) @ abs(rate)).all()


@pytest.mark.parametrize("count", [1, 8])
def test_lorenz_has_none(count, tmp_path):
    data = runs_of(gs.systems.lorenz(), [-8, 7, 27], 2, 40 / count, count, samples=4000 // count)
    result = gs.identify(data, gs.Invariants(CUBIC))
    gs.save(result, tmp_path / "none.json")
    loaded = gs.load(tmp_path / "none.json")
    assert loaded.invariants == [] and loaded.to_frame().empty
    assert "No invariant" in str(loaded) and "No invariant" in loaded.latex()
    with pytest.warns(gs.IdentificationWarning, match="long combination"):
        assert gs.identify(data, gs.Invariants(gs.CompoundBasis(polyorder=5))).invariants == []


def test_what_cannot_be_told_is_said():
    with pytest.warns(gs.IdentificationWarning, match="One run cannot tell"):
        result = gs.identify(runs_of(gs.systems.oscillator(), [1, 0], 0, 20, 1), gs.Invariants(CUBIC))
    assert_found(result, ["q**2 + p**2"])
    with pytest.warns(gs.IdentificationWarning, match=r"same value of 1\.000 q² \+"):
        assert not gs.identify(runs_of(gs.systems.oscillator(), [1, 0], 0, 20), gs.Invariants(CUBIC)).invariants
    with pytest.warns(gs.IdentificationWarning) as caught:
        gs.identify(runs_of(*KEPLER, count=2), gs.Invariants(GRAVITY))
    assert any("2 runs are too few" in str(warning.message) for warning in caught)
    with pytest.warns(gs.IdentificationWarning, match="mostly noise"):
        assert not gs.identify(runs_of(*KEPLER, noise=3), gs.Invariants(QUADRATIC)).invariants


def test_units_gaps_and_outliers():
    def spoil(paths):
        paths[:, ::37, 0], paths[:, 5::83, 2] = np.nan, 7.0
        return paths * [1e11, 1e11, 1e-6, 1e-6]

    result = gs.identify(runs_of(*KEPLER, change=spoil), gs.Invariants(GRAVITY))
    assert_found(result, [MOMENTUM, ENERGY.replace("2/", "0.2/")])


def test_slight_damping_needs_a_tolerance():
    data = runs_of(gs.systems.duffing(1, 0, 0.002), [0, 0], 1, 30)
    result = gs.identify(data, gs.Invariants(QUADRATIC))
    assert not result.invariants and 0.01 < result.error < 0.03
    assert_found(gs.identify(data, gs.Invariants(QUADRATIC, tolerance=0.03)), ["q**2 + p**2"])


def test_the_result_prints_pickles_and_saves(tmp_path):
    result = gs.identify(runs_of(*KEPLER), gs.Invariants(GRAVITY))
    frame = result.to_frame()
    assert list(frame.equation) == ["I1"] * 2 + ["I2"] * 3 and "I_{2}" in result.latex()
    assert (abs(frame.coefficient - [1, -1, 1, 1, -2]) <= 4 * frame.standard_error).all()
    np.testing.assert_allclose(np.sqrt(np.diag(result.covariance)), frame.standard_error)
    gs.save(result, tmp_path / "kepler.json")
    for copy in (gs.load(tmp_path / "kepler.json"), pickle.loads(pickle.dumps(result))):
        assert (str(copy), copy.invariants, copy.method) == (str(result), result.invariants, result.method)


@pytest.mark.parametrize(
    ("options", "basis", "message"),
    [
        ({"second_order": True}, QUADRATIC, "positions only"),
        ({}, gs.CompoundBasis(polyorder=5), "too few"),
        ({}, gs.PolynomialBasis(0), "no term that depends"),
    ],
)
def test_bad_input(options, basis, message):
    times = np.linspace(0, 5, 50)
    data = gs.TrajectoryData.from_series(np.column_stack([np.cos(times), np.sin(times)]), times, **options)
    with pytest.raises(ValueError, match=message):
        gs.identify(data, gs.Invariants(basis))
