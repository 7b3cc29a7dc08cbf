"""The package is a good guest in its process: with threads, forks, little memory and a narrow stdout."""

import io
import os
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import geomsindy as gs

FORKS = """
import os, signal, threading, time
import geomsindy as gs

def compile_for_ever():
    for power in range(2, 10**6):
        gs.ODESystem({"x": "+".join(f"sin({power}*x + {k})" for k in range(30))}).simulate([0.5], [0, 1e-3])

threading.Thread(target=compile_for_ever, daemon=True).start()
for _ in range(5):
    time.sleep(0.03)
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(int(abs(gs.ODESystem({"x": "1"}).simulate([0], [0, 1])[1, 0] - 1) > 1e-9))
    if os.waitpid(child, 0)[1]:
        os._exit(1)
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")
def test_a_child_forked_during_a_compile_can_compile():
    assert subprocess.run([sys.executable, "-c", FORKS], timeout=120).returncode == 0


def test_stiff_runs_in_threads_agree_and_leave_the_warning_filters_alone():
    system = gs.ODESystem({"a": "-0.04*a + 1e4*b*c", "b": "0.04*a - 1e4*b*c - 3e7*b**2", "c": "3e7*b**2"})
    alone, before = system.simulate([1, 0, 0], [0, 1e8], rtol=1e-8), list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        for run in pool.map(lambda _: system.simulate([1, 0, 0], [0, 1e8], rtol=1e-8), range(3)):
            np.testing.assert_allclose(run, alone)
    assert warnings.filters == before


def test_no_module_changes_the_warning_filters_which_all_threads_share():
    sources = Path(gs.__file__).parent.rglob("*.py")
    words = ("catch_warnings", "simplefilter", "filterwarnings")
    assert [path.name for path in sources if any(word in path.read_text(encoding="utf-8") for word in words)] == []


def test_a_huge_solution_is_refused_without_sysconf(monkeypatch):
    monkeypatch.delattr(os, "sysconf", raising=False)
    problem = gs.ODEProblem(gs.systems.lorenz(), (0, 1e15), 1.0, [1, 1, 1])
    with pytest.raises(MemoryError, match="save_every"):
        gs.integrate(problem, gs.RK4())


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_everything_prints_to_a_narrow_stdout(encoding, monkeypatch):
    x = np.linspace(1, 2, 50)
    data, basis = gs.TrainingData(x, -(x**4), names=["θ"]), gs.CustomBasis(["θ**4", "θ"])
    result = gs.identify(data, gs.SINDy(basis))
    problem = gs.ODEProblem(result, (0, 1), 0.1, [1.0])
    things = [data, basis, result.method, result, [result], result.diagnostics, problem, gs.StateComponents(["θ"])]
    things += [gs.integrate(problem, gs.RK4()), gs.ODESystem({"速": "1"}), gs.IntegrationError(1.0, "ε")]
    things += [gs.load(Path(__file__).parent / "storage" / "fixtures" / "busynet-1.json"), gs.StormerVerlet()]
    things += [result.forecast(gs.TrajectoryData.from_series(x, 0.01, names=["θ"]))]
    assert "θ⁴" in str(result)
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
    print(*things, *(thing.diagnostics for thing in things if hasattr(thing, "diagnostics")), flush=True)
    assert re.search(rb"theta' = -(1\S* )?theta\^4", stream.buffer.getvalue())
