"""The forms that a model can take: what each coefficient adds to its equations."""

from geomsindy.structures.base import Candidate, Line, Structure, Table
from geomsindy.structures.general import GeneralStructure, KnownStructure
from geomsindy.structures.hamiltonian import HamiltonianStructure
from geomsindy.structures.lagrangian import LagrangianStructure, ScaleFreeStructure
from geomsindy.structures.variables import Variables

__all__ = [
    "Candidate",
    "GeneralStructure",
    "HamiltonianStructure",
    "KnownStructure",
    "LagrangianStructure",
    "Line",
    "ScaleFreeStructure",
    "Structure",
    "Table",
    "Variables",
]
