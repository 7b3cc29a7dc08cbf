"""Identification methods and their results."""

from geomsindy.methods.base import SparsificationMethod, identify
from geomsindy.methods.hamiltonian import HamiltonianSINDy
from geomsindy.methods.results import HamiltonianSINDyResult, SINDyResult
from geomsindy.methods.sindy import SINDy

__all__ = ["HamiltonianSINDy", "HamiltonianSINDyResult", "SINDy", "SINDyResult", "SparsificationMethod", "identify"]
