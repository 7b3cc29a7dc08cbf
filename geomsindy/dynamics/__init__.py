"""Models that predict and simulate."""

from geomsindy.dynamics.known import HamiltonianSystem, ODESystem
from geomsindy.dynamics.model import Model

__all__ = ["HamiltonianSystem", "Model", "ODESystem"]
