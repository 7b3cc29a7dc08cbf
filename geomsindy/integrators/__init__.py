"""Problems, methods, solutions and invariants."""

from geomsindy.integrators.integration import integrate
from geomsindy.integrators.invariants import compute_invariant_error
from geomsindy.integrators.methods import (
    RK4,
    ExplicitEuler,
    ExplicitMidpoint,
    Gauss,
    ImplicitEuler,
    ImplicitMidpoint,
    IntegrationMethod,
    Splitting,
    StormerVerlet,
    SymplecticEulerA,
    SymplecticEulerB,
)
from geomsindy.integrators.problems import HODEProblem, ODEProblem
from geomsindy.integrators.solution import Solution

__all__ = [
    "RK4",
    "ExplicitEuler",
    "ExplicitMidpoint",
    "Gauss",
    "HODEProblem",
    "ImplicitEuler",
    "ImplicitMidpoint",
    "IntegrationMethod",
    "ODEProblem",
    "Solution",
    "Splitting",
    "StormerVerlet",
    "SymplecticEulerA",
    "SymplecticEulerB",
    "compute_invariant_error",
    "integrate",
]
