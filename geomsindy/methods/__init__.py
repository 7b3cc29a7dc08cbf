"""Identification methods and their results."""

from geomsindy.methods.base import SparsificationMethod, identify
from geomsindy.methods.calibration import Calibration
from geomsindy.methods.hamiltonian import HamiltonianSINDy
from geomsindy.methods.invariants import Invariants, InvariantsResult
from geomsindy.methods.lagrangian import LagrangianSINDy, LagrangianSINDyResult
from geomsindy.methods.results import CalibrationResult, HamiltonianSINDyResult, SINDyResult
from geomsindy.methods.sindy import SINDy

__all__ = [
    "Calibration",
    "CalibrationResult",
    "HamiltonianSINDy",
    "HamiltonianSINDyResult",
    "Invariants",
    "InvariantsResult",
    "LagrangianSINDy",
    "LagrangianSINDyResult",
    "SINDy",
    "SINDyResult",
    "SparsificationMethod",
    "identify",
]
