import dataclasses
import json
import multiprocessing
import pickle
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy

import geomsindy as gs
from geomsindy import bases, integrators
from geomsindy.methods.structured import StructuredMethod
from geomsindy.storage import documents
from geomsindy.storage.classes import CLASSES

FIXTURES = Path(__file__).parent / "fixtures"
x, y = sympy.symbols("x y")
STATES = np.random.default_rng(0).normal(size=(2, 300))
RATES = np.array([STATES[1], -2 * np.sin(STATES[0])]) + 1e-3 * np.random.default_rng(1).normal(size=(2, 300))
DATA = gs.TrainingData(STATES, RATES, names=["x", "y"])
ENOUGH = gs.CompoundBasis(polyorder=2, trigonometric=1)
METHODS = {
    "plain": gs.SINDy(ENOUGH),
    "threshold": gs.SINDy(ENOUGH.without("x*y", y**2), threshold=0.05, nloops=7),
    "custom": gs.SINDy(ENOUGH + gs.CustomBasis(["x*abs(y)", sympy.exp(-0.1 * x**2) * sympy.pi, "1/(3 + y^2)"])),
    "product": gs.SINDy(ENOUGH + gs.PolynomialBasis(1, ["y"]) * gs.ExponentialBasis([0], rates=(Fraction(1, 3), 0.7))),
    "by equation": gs.SINDy({np.int64(0): gs.PolynomialBasis(1), y: ENOUGH}, fixed={("x", y): 1.0, (1, "1"): 0}),
    "hamiltonian": gs.HamiltonianSINDy(ENOUGH, fixed={"y**2": 0.5}, integrator=gs.Gauss(2), picard_iterations=4),
    "forces": gs.HamiltonianSINDy(gs.PolynomialBasis(2), forces=ENOUGH, integrator_timestep=0.01),
}


def round_trip(result, tmp_path):
    gs.save(result, tmp_path / "model.json")
    return gs.load(tmp_path / "model.json")


def content(result):
    arrays = [result.coefficients, result.standard_errors, result.covariance, *getattr(result, "forces", ())[1:]]
    parts = (type(result), result.names, result.input_names, result.terms, result.equations, result.diagnostics)
    return (*parts, [array.tolist() for array in arrays], str(result), list(map(content, result.alternatives)))


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_everything_survives_a_file_and_a_pickle(method, tmp_path):
    result = gs.identify(DATA, method)
    assert result.alternatives
    for copy in (round_trip(result, tmp_path), pickle.loads(pickle.dumps(result))):
        assert content(copy) == content(result)
        assert copy.method == method
        assert not copy.coefficients.flags.writeable
        np.testing.assert_array_equal(gs.identify(DATA, copy.method).coefficients, result.coefficients)


def test_a_trajectory_fit_keeps_its_inputs_and_time_but_no_data(tmp_path):
    sizes = []
    for count in (300, 3000):
        t = 0.05 * np.arange(count)
        drive = np.sin(0.7 * t)
        system = gs.ODESystem({"x": "v", "v": "-3*x - 0.2*v + u + cos(t)"}, inputs=["u"])
        positions = system.simulate([1, 0], t, inputs={"u": drive})[:, 0] + np.random.default_rng(0).normal(
            0, 1e-3, count
        )
        data = gs.TrajectoryData.from_series(positions, t, names=["x"], second_order=True, inputs={"u": drive})
        result = gs.identify(data, gs.SINDy(gs.CustomBasis(["x", "x_dot", "u", "cos(t)"])))
        assert content(round_trip(result, tmp_path)) == content(result)
        sizes.append((tmp_path / "model.json").stat().st_size)
    assert max(sizes) < 1.1 * min(sizes) < 10_000


def calibrated_epidemic():
    sir = gs.ODESystem({"S": "-b*S*I", "I": "b*S*I - g*I + u"}, inputs=["u"], constants={"b": 2e-3, "g": 0.45})
    t, u, random = np.linspace(0, 14, 60), np.repeat([0.0, 3, 1], 20), np.random.default_rng(0)
    infected = [sir.with_constants(g=g).simulate([762, 3], t, inputs={"u": u})[:, 1:] for g in (0.4, 0.5)]
    runs = [each / 2 + 7 + random.normal(0, 0.5, each.shape) for each in infected]
    data = gs.TrajectoryData.from_series(runs, t, names=["cases"], inputs={"u": [u, u]})
    unknowns = {"b": gs.Unknown(low=0), "g": gs.Unknown(per_run=True), "base": gs.Unknown(0)}
    return gs.identify(data, gs.Calibration(sir, unknowns, outputs={"cases": "I/2 + base"}, starts={"S": 762})), data


def test_constants_outputs_and_starts_are_shown_and_kept(tmp_path):
    result, data = calibrated_epidemic()
    assert str(result).startswith("S' = −b S I\nI' = b S I − g I + u\ncases = ") and "Start of run 1: S 762.0" in str(
        result
    )
    assert list(result.to_frame()["term"]) == ["b", "g[0]", "g[1]", "base"] and r"{g}[1] &= 0.50" in result.latex()
    np.testing.assert_allclose(np.diag(result.covariance) ** 0.5, np.hstack(list(result.constant_errors.values())))
    for copy in (round_trip(result, tmp_path), pickle.loads(pickle.dumps(result))):
        assert content(copy) == content(result) and copy.method == result.method and copy.outputs == result.outputs
        np.testing.assert_equal((copy.constants, copy.starts), (result.constants, result.starts))
        assert copy.forecast(data, lead=5).rms["cases"] < 1
    with pytest.raises(ValueError, match=r"a value for each run.*for_run"):
        result.predict([1, 1], inputs={"u": 0})
    second = result.for_run(1)
    np.testing.assert_allclose(second.covariance, np.delete(np.delete(result.covariance, 1, 0), 1, 1))
    assert second.predict([0, 1], inputs={"u": 0})[1] == pytest.approx(-result.constants["g"][1])
    assert not second.with_constants(b=0).covariance[0].any()


@pytest.mark.parametrize(
    "system",
    [
        gs.HamiltonianSystem("p**2/2 - k*cos(q)", q="q", p="p", constants={"k": 2.5}),
        gs.HamiltonianSystem("p**2/2 - k*cos(q)", ["q", "p"], poisson=[[0, 1], [-1, 0]], constants={"k": 2.5}),
        gs.LagrangianSystem("q_dot**2/2 + k*cos(q)", q="q", forces={"q": "-q_dot/10000"}, constants={"k": 2.5}),
    ],
    ids=["canonical", "Poisson", "Lagrangian"],
)
def test_a_calibrated_system_keeps_its_kind(system, tmp_path):
    loaded = round_trip(gs.identify(gs.TrainingData(STATES, RATES), gs.Calibration(system)), tmp_path)
    assert loaded.method.system == system and loaded.system == system.with_constants(**loaded.constants)
    assert loaded.energy([0, 1]) == pytest.approx(0.5 - 2, abs=1e-3) and str(loaded)[:4] in ("H = ", "L = ")


def test_correlations_that_do_not_fit_are_left_out_with_a_warning(tmp_path, monkeypatch):
    result = gs.identify(DATA, gs.HamiltonianSINDy(ENOUGH))
    gs.save(result, tmp_path / "model.json")
    whole = (tmp_path / "model.json").stat().st_size
    monkeypatch.setattr(documents, "MAX_BYTES", whole - 1)
    np.testing.assert_array_equal(round_trip(result, tmp_path).covariance, result.covariance)
    monkeypatch.setattr(documents, "MAX_BYTES", (tmp_path / "model.json").stat().st_size - 1)
    with pytest.warns(UserWarning, match="no room"):
        assert round_trip(result, tmp_path).equations == result.equations


class Waves(gs.AbstractBasis):
    def terms(self, state):
        return [sympy.sin(u) for u in state]


class Nothing(gs.AbstractBasis):
    def terms(self, state):
        return []


class Sums(gs.BasisArguments):
    def of(self, state):
        return [state[0] + state[1]]


def test_classes_of_a_users_own_are_kept_as_their_terms(tmp_path):
    result = gs.identify(DATA, gs.SINDy(gs.PolynomialBasis(1) + Waves() + gs.PowerBasis(Sums()) + Nothing()))
    loaded = round_trip(result, tmp_path)
    assert content(loaded) == content(result)
    assert gs.basis_functions(loaded.basis, ["x", "y"]) == [x, y, sympy.sin(x), sympy.sin(y), (x + y) ** 2]
    assert loaded.basis.bases[0] == gs.PolynomialBasis(1)


def test_errors_that_are_not_finite_stay_standard_json(tmp_path):
    fit = gs.identify(DATA, gs.SINDy(ENOUGH))
    errors = np.where(fit.coefficients != 0, [np.inf, np.nan], 0.0)
    report = dataclasses.replace(
        fit.diagnostics, noise={"x": np.nan, "y": 1.0}, warnings=("A\ndoubt",), unidentifiable=(("a", "b"),)
    )
    result = dataclasses.replace(fit, errors=(errors,), diagnostics=report)
    loaded = round_trip(result, tmp_path)
    json.loads((tmp_path / "model.json").read_bytes(), parse_constant=pytest.fail)
    np.testing.assert_array_equal(loaded.standard_errors, errors)
    np.testing.assert_equal(vars(loaded.diagnostics), vars(report))


def test_every_built_in_class_and_diagnostic_can_be_saved(tmp_path):
    exported = [getattr(module, name) for module in (bases, integrators) for name in module.__all__]
    roots = (gs.AbstractBasis, gs.BasisArguments, integrators.IntegrationMethod)
    concrete = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, roots) and kind not in roots}
    concrete |= {kind for kind in vars(gs).values() if isinstance(kind, type) and issubclass(kind, StructuredMethod)}
    assert concrete <= set(CLASSES.values())
    result = gs.identify(DATA, gs.SINDy(ENOUGH))
    gs.save(result, tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_bytes())["result"]["fit"]["diagnostics"]
    assert saved.keys() == vars(result.diagnostics).keys()


NUMBERS = """
def numbers(model):
    start, times = [0.6, 0.3], [0.0, 1.0, 7.0]
    values = [model.predict(start), model.jacobian(0.0, start), model.simulate(start, times), model.standard_errors]
    return " ".join(value.tobytes().hex() for value in values)
"""


def test_a_new_process_gets_identical_numbers_without_torch(tmp_path):
    results = [gs.identify(DATA, METHODS[name]) for name in ("custom", "hamiltonian", "forces")]
    t = np.linspace(0, 20, 300)
    swings = gs.systems.oscillator(2.0, 3.0).simulate([[0.5, 0.0], [0.8, 0.0]], t)
    results.append(gs.identify(gs.TrajectoryData.from_series(list(swings), t), gs.BuSyNet({"m": "2 kg", "k": "3 N/m"})))
    paths = [tmp_path / f"{number}.json" for number in range(len(results))]
    for result, path in zip(results, paths, strict=True):
        gs.save(result, path)
    script = f"import sys, geomsindy as gs\n{NUMBERS}\nfor path in sys.argv[1:]: print(numbers(gs.load(path)))\n"
    script += "assert not {'torch', 'pint', 'matplotlib'} & sys.modules.keys()"
    output = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True).stdout
    namespace = {}
    exec(NUMBERS, namespace)
    assert output.splitlines() == list(map(namespace["numbers"], results))


def test_data_methods_bases_and_results_cross_processes():
    methods, trained = [METHODS["by equation"], METHODS["forces"]], gs.load(FIXTURES / "busynet-1.json")
    expected = trained.predict([0.5, 0.0])  # This compiles it, and machine code must stay behind.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        results = pool.starmap(gs.identify, [(DATA, method) for method in methods])
        np.testing.assert_array_equal(pool.apply(trained.predict, ([0.5, 0.0],)), expected)
        np.testing.assert_array_equal(pool.apply(results[1].predict, (STATES,)), results[1].predict(STATES))
    assert list(map(content, results)) == [content(gs.identify(DATA, method)) for method in methods]
