"""Integration of a compiled vector field, with fixed steps or with error control. Nothing here knows of models."""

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

__all__ = [
    "RK4",
    "ExplicitEuler",
    "ExplicitMidpoint",
    "Gauss",
    "ImplicitEuler",
    "ImplicitMidpoint",
    "IntegrationMethod",
    "Splitting",
    "StormerVerlet",
    "SymplecticEulerA",
    "SymplecticEulerB",
]
