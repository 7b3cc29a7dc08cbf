"""A result as text, as LaTeX, as a table and in other libraries, under any name."""

import dataclasses
import io
import re

import numpy as np
import pandas as pd
import pytest
import sympy
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp

import geomsindy as gs

ODD_NAMES = [
    ("θ", "x pos"),
    ("lambda", "E"),
    ("I", "a_b^2"),
    ("$x", "cost $ in $^"),
    ("50%", "%s{0}"),
    ("\\input", "a\\$b$"),
    ("<script>alert(1)</script>", "&lt;!--"),
    ("pi", "t"),
    ("H", "sin"),
    ("1", "a`b\"'"),
    ("_x", "two\nlines"),
]
TIMES = 0.1 * np.arange(120)
SWING = solve_ivp(lambda t, z: [z[1], -3 * np.sin(z[0])], (0, 12), [2, 0], t_eval=TIMES, rtol=1e-12, atol=1e-12).y.T
BASIS = gs.CompoundBasis(polyorder=2) + gs.TrigonometricBasis(1, [0])


def with_report(result, **changes):
    report = dataclasses.replace(result.diagnostics, **changes)
    return dataclasses.replace(result, diagnostics=report)


def assert_inert(latex):
    """No tag or entity for HTML, and for LaTeX no delimiter, comment, foreign command or stray brace."""
    assert not re.search(r"<[a-zA-Z/!?]|&[#\w]", latex)
    bare = re.sub(r"\\[^a-zA-Z]", "", latex)
    assert not re.search(r"[$%#]|\\input", bare)
    depth = np.cumsum([{"{": 1, "}": -1}.get(character, 0) for character in bare])
    assert depth.min() == 0 == depth[-1]


@pytest.mark.parametrize("method", [gs.SINDy(BASIS), gs.HamiltonianSINDy(BASIS)], ids=["SINDy", "Hamiltonian"])
@pytest.mark.parametrize("names", ODD_NAMES, ids=lambda names: ascii(names[0]))
def test_any_name_fits_prints_runs_saves_and_plots(names, method, tmp_path):
    data = gs.TrajectoryData.from_frame(pd.DataFrame(SWING, columns=names), time=TIMES)
    fitted = gs.identify(data, method)
    gs.save(fitted, tmp_path / "model.json")
    result = gs.load(tmp_path / "model.json")
    assert result.names == names and str(result) == str(fitted)
    assert all(name.replace("`", "``") in str(result) for name in names)
    assert_inert(result.latex())
    assert_inert(result._repr_latex_()[1:-1])
    sizes = [1, 3] if result.hamiltonian is None else [0.5, 3]
    np.testing.assert_allclose(result.to_frame()["coefficient"].abs(), sizes, rtol=1e-7)

    position, momentum = map(sympy.Symbol, names)
    assert float(result.equations[names[1]].subs({position: 0.5, momentum: 2})) == pytest.approx(-3 * np.sin(0.5))
    np.testing.assert_allclose(result.simulate(SWING[0], TIMES), SWING, atol=1e-6)
    solution = gs.integrate(gs.ODEProblem(result, (0, TIMES[-1]), 0.1, SWING[0]), gs.Gauss(4))
    np.testing.assert_allclose(solution.states, SWING, atol=1e-6)

    if result.hamiltonian is not None:
        figure = Figure()
        forecast, portrait, coefficients = figure.subplots(3)
        gs.plotting.plot_forecast(result, data, ax=forecast)
        gs.plotting.plot_phase_portrait(result, data, ax=portrait)
        gs.plotting.plot_coefficients(result, ax=coefficients)
        figure.savefig(io.BytesIO(), format="raw", dpi=20)
        labels = [*forecast.get_legend().get_texts()[-2:], portrait.xaxis.label, portrait.yaxis.label]
        labels += coefficients.get_yticklabels()[::-1]
        for label, name in zip(labels, names * 3, strict=True):
            assert name.replace("`", "``") in label.get_text() and not label.get_parse_math()


@pytest.fixture(scope="module")
def pendulum():
    x = np.random.default_rng(0).normal(size=(2, 200))
    rates = np.array([1e-30 * x[1], -3e12 * np.sin(x[0]) + 2e9 * x[1]])
    return gs.identify(gs.TrainingData(x, rates, names=["θ̇", "w"]), gs.SINDy(BASIS))


def test_no_term_is_rounded_away(pendulum):
    assert str(pendulum).splitlines()[:2] == ["θ̇' = 1.000e-30 w", "w' = 2.000e+09 w − 3.000e+12 sin(θ̇)"]
    assert r"1.000 \times 10^{-30} \, w" in pendulum.latex()
    table = pendulum.to_frame()
    assert table.columns.tolist() == ["equation", "term", "coefficient", "standard_error"]
    assert table[["equation", "term"]].values.tolist() == [["θ̇", "w"], ["w", "w"], ["w", "sin(θ̇)"]]
    np.testing.assert_allclose(table["coefficient"], [1e-30, 2e9, -3e12], rtol=1e-7)


def test_the_table_lines_up_under_accents(pendulum):
    rows = [line.replace("\u0307", "") for line in str(pendulum).splitlines()[4:7]]
    assert len({row.index("±") for row in rows}) == 1


def test_text_and_notebook_show_the_doubts_as_text(pendulum):
    doubt = "The term <img src=x> & $y_1$ may be wrong by 5%. " + "Try more data. " * 10
    result = with_report(pendulum, warnings=(doubt,), error=1.0, outliers=1)
    assert "Residual 100% on 200 samples, 1 outlier left out.\nNoise: " in str(result)
    assert ".\nWarning: The term <img src=x> & $y_1$" in str(result)
    shown = result._repr_latex_()
    assert shown[0] == shown[-1] == "$" and result.latex() in shown
    assert "Warning: The term" in shown and "may be wrong by 5" in shown
    assert "Warning" not in result.latex()
    assert_inert(shown[1:-1])


def test_an_accent_stays_on_its_letter_in_latex(pendulum):
    shown = with_report(pendulum, warnings=("See θ\u0308, q\u0302 and $\u0308.",))._repr_latex_()
    assert "\\text{θ\u0308}" in shown and "\\text{q\u0302}" in shown and shown.count("\u0308") == 1
    assert_inert(shown[1:-1])


def test_a_model_without_terms():
    result = gs.identify(gs.TrainingData(np.linspace(0, 1, 20), np.zeros(20)), gs.SINDy(gs.PolynomialBasis(1)))
    assert str(result).startswith("x0' = 0\n") and result.latex().endswith("= 0") and result.to_frame().empty


@pytest.mark.parametrize("solver", ["Radau", "LSODA", "BDF"])
def test_scipy_and_sympy_take_the_model(solver):
    result = gs.identify(gs.TrajectoryData.from_series(SWING, TIMES, names=["q", "p"]), gs.HamiltonianSINDy(BASIS))
    options = {"method": solver, "t_eval": TIMES, "rtol": 1e-9, "atol": 1e-9}
    np.testing.assert_allclose(
        solve_ivp(result.rhs, (0, 12), [2, 0], jac=result.jacobian, **options).y.T, SWING, atol=1e-5
    )
    state = sympy.symbols("q p")
    jacobian = sympy.lambdify(state, sympy.Matrix(list(result.equations.values())).jacobian(state))
    np.testing.assert_allclose(jacobian(0.7, 1.0), [[0, 1], [-3 * np.cos(0.7), 0]], rtol=1e-7)
    np.testing.assert_allclose(result.jacobian(0.0, [0.7, 1.0]), jacobian(0.7, 1.0), rtol=1e-14)


def test_factors_print_in_the_order_of_the_state():
    z = np.random.default_rng(0).normal(size=(2, 50))
    data = gs.TrainingData(z, np.array([z[1], z[0] ** 2 * z[1]]), names=["x", "v"])
    result = gs.identify(data, gs.SINDy(gs.CompoundBasis(polyorder=3)))
    assert "v' = 1.000 x² v" in str(result) and r"{x}^{2} \, v" in result.latex()
    assert list(result.to_frame()["term"]) == ["v", "x² v"]
    assert len(gs.basis_functions(result.basis.without("x² v"), ["x", "v"])) == 9
