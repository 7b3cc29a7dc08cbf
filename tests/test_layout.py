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
    code = f"import sys, geomsindy; print([name for name in {heavy} if name in sys.modules])"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == "[]"
    )
