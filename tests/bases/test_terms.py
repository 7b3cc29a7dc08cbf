import pickle
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import pytest
import sympy
from sympy import Symbol, cos, exp, log, sin, sqrt

import geomsindy as gs
from geomsindy.bases import basis_terms, find_term

x, y, z, w, u, t = sympy.symbols("x y z w u t")
XY, XYZ, XYZW = ("x", "y"), ("x", "y", "z"), ("x", "y", "z", "w")


def numbered(dimension):
    return tuple(f"x{j}" for j in range(dimension))


@pytest.mark.parametrize(
    ("basis", "names", "expected"),
    [
        (gs.CompoundBasis(polyorder=2), XY, [1, x, y, x**2, x * y, y**2]),
        (gs.hamiltonian_basis(1, 1), XY, [x, y, sin(x), sin(y), cos(x), cos(y)]),
        (gs.TrigonometricBasis(2, ["y"]), XY, [sin(y), cos(y), sin(2 * y), cos(2 * y)]),
        (gs.ExponentialBasis(rates=(1, -0.5)), XY, [exp(x), exp(y), exp(-0.5 * x), exp(-0.5 * y)]),
        (gs.LogarithmicBasis(gs.Differences(range(2))), XY, [log(abs(y - x))]),
        (gs.RationalBasis(powers=(1, 2)), XY, [1 / abs(x), 1 / abs(y), x**-2, y**-2]),
        (gs.PolynomialBasis(1, gs.Differences(range(4))), XYZW, [y - x, z - x, z - y, w - x, w - y, w - z]),
        (gs.PolynomialBasis(1, gs.Differences(XYZ, consecutive=True)), XYZ, [y - x, z - y]),
        (gs.PolynomialBasis(1, gs.Differences(range(3), periodic=True)), XYZ, [y - x, z - y, x - z]),
        (gs.PowerBasis(gs.Norms([[0, 1], ["z"]])), XYZ, [x**2 + y**2, z**2]),
        (gs.RationalBasis(gs.Distances([[0, 1], [2, 3]])), XYZW, [1 / sqrt((z - x) ** 2 + (w - y) ** 2)]),
        (gs.CustomBasis(["x*sin(y)", cos(Symbol("x", real=True))]), XY, [x * sin(y), cos(x)]),
        (gs.PowerBasis() + gs.PolynomialBasis(2), XY, [x**2, y**2, x * y]),
        (gs.PolynomialBasis(1) * gs.CustomBasis(["1", "x", "y"]), XY, [x, x**2, x * y, y, y**2]),
        (gs.CompoundBasis(polyorder=2).without("1", ["y*x", "x²"], y**2), XY, [x, y]),
        (gs.PowerBasis(gs.Differences([0, 1])) + gs.CustomBasis(["(x - y)**2"]), XY, [(y - x) ** 2]),
        (gs.PowerBasis([0], powers=[1.5]) + gs.CustomBasis(["x**(3/2)"]), XY, [x**1.5]),
    ],
    ids=repr,
)
def test_terms_and_their_order(basis, names, expected):
    assert list(basis_terms(basis, names)) == expected


def test_monomials_equal_sympys_own_in_the_order_of_itertools():
    names = ("x10", "θ", "x2", "A", "x pos")
    expected = [sympy.Mul(*factors) for factors in combinations_with_replacement(map(Symbol, names), 4)]
    assert list(basis_terms(gs.PolynomialBasis(4), names)) == expected
    assert gs.hamiltonian_poly(names, 4) == expected


@pytest.mark.parametrize(
    ("basis", "dimension", "count"),
    [
        (gs.CompoundBasis(polyorder=2) + gs.ExponentialBasis(rates=(-1.0,)), 2, 8),
        (gs.ExponentialBasis(gs.Differences(range(4), consecutive=True), rates=(-1.0,)), 8, 3),
        (gs.ExponentialBasis(gs.Differences(range(3), consecutive=True), rates=(-1.0,)), 6, 2),
        (gs.CompoundBasis(), 3, 56),
        (gs.CompoundBasis(polyorder=2), 40, 861),
    ],
)
def test_counts(basis, dimension, count):
    assert len(gs.basis_functions(basis, numbered(dimension))) == count


def test_julia_helpers():
    assert gs.calculate_nparams(2, 3, 1) == 4 + 10 + 20 + 8
    assert gs.hamiltonian_poly([x, y, z], 2, 1) == [y**2, y * z]
    assert gs.strip_constants(gs.CustomBasis(["1", "x", "(x + 1)**2 - x**2 - 2*x", "abs(y)"]), [x, y]) == [x, abs(y)]
    real = Symbol("x", real=True)
    assert gs.basis_functions(gs.PowerBasis(), [real]) == [real**2]


def test_inputs_and_time_are_reached_by_name_only():
    basis = gs.PolynomialBasis(1) + gs.TrigonometricBasis(1, ["t"]) + gs.CustomBasis(["u*x"])
    assert basis_terms(basis, XY, ("u", "t")) == (x, y, sin(t), cos(t), u * x)
    with pytest.raises(ValueError, match="index 2, which is out of range"):
        basis_terms(gs.PowerBasis([2]), XY, ("u",))


@pytest.mark.parametrize("name", ["θ", "x pos", "lambda", "E", "I", "a_b^2"])
def test_odd_names_work_in_custom_terms_selections_and_without(name):
    basis = (gs.CustomBasis([f"sin({name})"]) + gs.PowerBasis([name], powers=(1, 2))).without(name)
    assert basis_terms(basis, ("y", name)) == (sin(Symbol(name)), Symbol(name) ** 2)


def test_find_term_takes_any_spelling_and_suggests_neighbours():
    terms = basis_terms(gs.CompoundBasis(polyorder=2), XY)
    assert [find_term(terms, spelling, XY) for spelling in ("y*x", "x y", x * y, "x^2", "1")] == [4, 4, 4, 3, 0]
    with pytest.raises(ValueError, match=r"no term 'x\*\*3'.*x\*\*2"):
        find_term(terms, "x**3", XY)


def test_bases_are_values():
    def build(indices):
        return (gs.CompoundBasis(polyorder=2) * gs.CustomBasis([sin(x)])).without("sin(x)") + gs.ExponentialBasis(
            gs.Differences(indices), rates=np.array([1.0, -0.5])
        )

    basis = build(range(3))
    assert {basis, build(np.arange(3)), pickle.loads(pickle.dumps(basis))} == {basis}
    assert basis != build(range(2))
    assert basis_terms(build([0, 1, 2]), XYZ) is basis_terms(basis, XYZ)
    with pytest.raises(AttributeError):
        basis.bases = ()


def test_repr_and_latex():
    basis = gs.PolynomialBasis(2) + gs.ExponentialBasis(gs.Differences([0, 1]), rates=[-1.0])
    assert repr(basis) == "PolynomialBasis(2) ⊕ ExponentialBasis(Differences((0, 1)), rates=(-1,))"
    assert basis._repr_latex_() == (
        r"$\mathcal{P}_{2}\left[z\right] \oplus "
        r"\left\{\exp\left(-u\right) : u \in \Delta_{\mathrm{pairs}}(z_{0}, z_{1})\right\}$"
    )
    assert gs.CustomBasis(["x pos**2"]).latex() == r"\left\{{\mathrm{x\ pos}}^{2}\right\}"


def test_a_users_own_family_composes():
    @dataclass(frozen=True)
    class Saturating(gs.AbstractBasis):
        half: float

        def terms(self, state):
            return [v / (self.half + v) for v in state]

    assert basis_terms(gs.PolynomialBasis(0) + Saturating(2), XY) == (1, x / (2 + x), y / (2 + y))


def test_a_family_that_is_changed_in_place_gives_its_new_terms():
    class Scaled(gs.AbstractBasis):
        factor = 1

        def terms(self, state):
            return [sin(self.factor * state[0])]

    family = Scaled()
    basis = gs.PolynomialBasis(0) + family
    assert basis_terms(basis, XY) == (1, sin(x))
    family.factor = 2
    assert basis_terms(basis, XY) == (1, sin(2 * x))


@pytest.mark.parametrize(
    ("basis", "dimension"),
    [
        (gs.CompoundBasis(polyorder=5), 40),
        (gs.PolynomialBasis(1000), 1000),
        (gs.TrigonometricBasis(10**30), 1),
        (gs.PolynomialBasis(3) * gs.PolynomialBasis(3), 20),
        (gs.LogarithmicBasis(gs.Differences(range(1000))), 1000),
        (gs.RationalBasis(gs.Distances([[j] for j in range(1000)])).without("x0"), 1000),
    ],
    ids=["sum", "degree", "wavenumber", "product", "differences", "distances"],
)
def test_a_huge_basis_is_refused_before_it_is_built(basis, dimension):
    with pytest.raises(ValueError, match="limit of 50,000"):
        basis_terms(basis, numbered(dimension))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: gs.PolynomialBasis(-1), ValueError, "at least 0"),
        (lambda: gs.PolynomialBasis(2.5), TypeError, "whole number"),
        (lambda: gs.CompoundBasis(polyorder=10**9), ValueError, "at most 1,000"),
        (lambda: gs.CompoundBasis(gs.PowerBasis(), polyorder=2), TypeError, "either bases or polyorder"),
        (lambda: gs.CompoundBasis(["x"]), TypeError, "CustomBasis"),
        (lambda: gs.hamiltonian_basis(0), ValueError, "no term"),
        (lambda: gs.ExponentialBasis(rates=[np.nan]), ValueError, "finite"),
        (lambda: gs.ExponentialBasis(-1.0), TypeError, "by keyword"),
        (lambda: gs.Differences([0]), ValueError, "at least two"),
        (lambda: gs.Differences([0, 0]), ValueError, "twice"),
        (lambda: gs.Differences(range(10**12)), ValueError, "over 50,000"),
        (lambda: gs.Norms([0, 1]), TypeError, "list of lists"),
        (lambda: gs.Distances([[0, 1], [2]]), ValueError, "same length"),
        (lambda: gs.CustomBasis([]), ValueError, "empty"),
        (lambda: gs.CustomBasis(["x +"]), ValueError, "ends too early"),
        (lambda: gs.CustomBasis([np.sin]), TypeError, "text, a number or a SymPy"),
        (lambda: basis_terms(gs.PowerBasis(["v"]), XY), ValueError, "'v', but the variables are"),
        (lambda: basis_terms(gs.CustomBasis(["v"]), XY), ValueError, "'v' is not one of the variables"),
        (lambda: basis_terms(gs.PowerBasis().without("x"), XY), ValueError, "no term 'x'"),
    ],
)
def test_bad_input_names_its_cause(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_an_even_power_of_an_absolute_value_is_the_plain_power():
    assert len(gs.basis_functions(gs.CustomBasis(["abs(x - y)**2", "(y - x)**2"]), ["x", "y"])) == 1
