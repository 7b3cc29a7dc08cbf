"""The only classes that a file can ask for. Their names and their constructors' arguments are part of the format.

A frozen dataclass needs only its line here. A field that is added later needs a default, which older files get.
"""

from collections.abc import Callable
from typing import Any

from geomsindy import bases, integrators, methods
from geomsindy.fitting.constants import Unknown
from geomsindy.models import HamiltonianSystem, LagrangianSystem, ODESystem
from geomsindy.structures.constraints import Constraint
from geomsindy.symbolic.printing import expression_text

# Each names the class of its results as `result`.
METHODS: tuple[Any, ...] = (
    methods.Calibration,
    methods.DiscreteSINDy,
    methods.HamiltonianSINDy,
    methods.LagrangianSINDy,
    methods.Invariants,
    methods.SINDy,
)
_PARTS = (
    bases.CompoundBasis,
    bases.CustomBasis,
    bases.DerivativeBasis,
    bases.Differences,
    bases.Distances,
    bases.ExponentialBasis,
    bases.LagrangianBasis,
    bases.LogarithmicBasis,
    bases.Norms,
    bases.OpenBasis,
    bases.PolynomialBasis,
    bases.PowerBasis,
    bases.ProductBasis,
    bases.RationalBasis,
    bases.ReducedBasis,
    bases.StateComponents,
    bases.Sum,
    bases.TrigonometricBasis,
    integrators.ExplicitEuler,
    integrators.ExplicitMidpoint,
    integrators.Gauss,
    integrators.ImplicitEuler,
    integrators.ImplicitMidpoint,
    integrators.RK4,
    integrators.Splitting,
    integrators.StormerVerlet,
    integrators.SymplecticEulerA,
    integrators.SymplecticEulerB,
    Constraint,
    Unknown,
)


def _texts(expressions: dict[str, Any]) -> dict[str, str]:
    return {name: expression_text(expression) for name, expression in expressions.items()}


# What a system was made from, beside its inputs and constants.
SYSTEMS: dict[type, Callable[[Any], dict[str, Any]]] = {
    ODESystem: lambda system: {"equations": _texts(system.symbolic_equations)},
    HamiltonianSystem: lambda system: {
        "hamiltonian": expression_text(system.symbolic_hamiltonian),
        "q": system.names[: len(system.names) // 2],
        "p": system.names[len(system.names) // 2 :],
        "poisson": system.symbolic_poisson and [list(map(expression_text, row)) for row in system.symbolic_poisson],
    },
    LagrangianSystem: lambda system: {
        "lagrangian": expression_text(system.symbolic_lagrangian),
        "q": system.names[: len(system.names) // 2],
        "forces": _texts(system.symbolic_forces),
    },
}
CLASSES: dict[str, Any] = {kind.__name__: kind for kind in (*METHODS, *_PARTS, *SYSTEMS)}
