"""The package imports in one direction, and loads its heavy dependencies on first use."""

import ast
import subprocess
import sys
from pathlib import Path

import geomsindy

LAYERS = [
    "console",
    "errors",
    "progress",
    "threads",
    "arrays",
    "checks",
    "entries",
    "symbolic",
    "jit",
    "regression",
    "bases",
    "integrators",
    "data",
    "models",
    "structures",
    "fitting",
    "methods",
    "busynet",
]
LEAVES = ["systems", "storage", "plotting", "julia"]
ROOT = Path(geomsindy.__file__).parent


def test_each_module_imports_only_from_earlier_layers():
    rank = {name: i for i, name in enumerate(LAYERS)} | dict.fromkeys(LEAVES, len(LAYERS))
    backward = []
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("geomsindy"):
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                backward += [(str(path), name) for name in used if name != own and rank[name] >= rank[own]]
    assert backward == []


def test_heavy_packages_load_on_first_use():
    heavy = ["dask", "llvmlite", "matplotlib", "pandas", "pint", "scipy", "torch", "tqdm"]
    assert loaded_by("from geomsindy import *", heavy) == "[]"


def test_a_first_fit_loads_only_what_it_needs():
    code = """
import numpy as np, geomsindy as gs
t = np.linspace(0, 3, 200)
x = np.exp(-t) + np.random.default_rng(0).normal(0, 0.01, 200)
str(gs.identify(gs.TrajectoryData.from_series(x, t), gs.SINDy(gs.CompoundBasis(polyorder=2))))
"""
    unneeded = [f"geomsindy.{part}" for part in ["busynet", *LEAVES]]
    unneeded += [f"scipy.{part}" for part in ("interpolate", "optimize", "sparse", "special")]
    assert loaded_by(code, unneeded) == "[]"


def test_names_that_load_on_first_use_are_listed_and_found():
    assert set(geomsindy.__all__) <= set(dir(geomsindy))
    assert geomsindy.basis.__module__ == "geomsindy.julia.readers"
    assert not hasattr(geomsindy, "Entry")


def loaded_by(code, modules):
    code += f"\nimport sys; print([name for name in {modules} if name in sys.modules])"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip()
