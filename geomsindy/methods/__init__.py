"""Identification methods and their results."""

from geomsindy.methods.base import SparsificationMethod, identify
from geomsindy.methods.calibration import Calibration
from geomsindy.methods.discrete import DiscreteSINDy
from geomsindy.methods.fields import FieldResult
from geomsindy.methods.flow_results import CalibrationResult, HamiltonianSINDyResult, SINDyResult
from geomsindy.methods.hamiltonian import HamiltonianSINDy
from geomsindy.methods.invariants import Invariants, InvariantsResult
from geomsindy.methods.lagrangian import LagrangianSINDy
from geomsindy.methods.lagrangian_result import LagrangianSINDyResult
from geomsindy.methods.map_result import MapResult
from geomsindy.methods.sindy import SINDy

__all__ = [
    "Calibration",
    "CalibrationResult",
    "DiscreteSINDy",
    "FieldResult",
    "HamiltonianSINDy",
    "HamiltonianSINDyResult",
    "Invariants",
    "InvariantsResult",
    "LagrangianSINDy",
    "LagrangianSINDyResult",
    "MapResult",
    "SINDy",
    "SINDyResult",
    "SparsificationMethod",
    "identify",
]
