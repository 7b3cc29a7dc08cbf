"""Models, and the problems and solutions that they give."""

from geomsindy.models.analysis.equilibria import FixedPoints, fixed_points
from geomsindy.models.analysis.lyapunov import lyapunov_exponents
from geomsindy.models.analysis.section import Section, poincare_section
from geomsindy.models.forecasting.forecast import Forecast
from geomsindy.models.integration import integrate
from geomsindy.models.invariants import compute_invariant_error
from geomsindy.models.known import HamiltonianSystem, ODESystem
from geomsindy.models.lagrangian import LagrangianSystem
from geomsindy.models.model import Model
from geomsindy.models.problems import HODEProblem, ODEProblem
from geomsindy.models.solution import Solution

__all__ = [
    "FixedPoints",
    "Forecast",
    "HODEProblem",
    "HamiltonianSystem",
    "LagrangianSystem",
    "Model",
    "ODEProblem",
    "ODESystem",
    "Section",
    "Solution",
    "compute_invariant_error",
    "fixed_points",
    "integrate",
    "lyapunov_exponents",
    "poincare_section",
]
