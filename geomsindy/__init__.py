"""Find the governing equations of a dynamical system from data, and integrate them."""

import importlib


def __getattr__(name):
    for part in ("errors", "bases", "data", "models", "integrators", "dynamics", "methods", "methods.busynet", "julia", "storage"):
        try:
            module = importlib.import_module(f"geomsindy.{part}")
        except ImportError:
            continue
        if hasattr(module, name):
            return getattr(module, name)
    try:
        return importlib.import_module(f"geomsindy.{name}")
    except ImportError:
        raise AttributeError(name) from None
