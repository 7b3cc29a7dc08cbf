"""Find the governing equations of a dynamical system from data, and integrate them with their structure intact."""

import importlib
import typing

from geomsindy.bases import (
    AbstractBasis,
    BasisArguments,
    CompoundBasis,
    CustomBasis,
    DerivativeBasis,
    Differences,
    Distances,
    ExponentialBasis,
    LagrangianBasis,
    LogarithmicBasis,
    Norms,
    OpenBasis,
    PolynomialBasis,
    PowerBasis,
    RationalBasis,
    Shape,
    ShapeFamily,
    StateComponents,
    Sum,
    TrigonometricBasis,
    basis_functions,
    calculate_nparams,
    evaluate,
    hamiltonian_basis,
    hamiltonian_poly,
    strip_constants,
)
from geomsindy.data import GridData, IdentificationProblem, TrainingData, TrajectoryData
from geomsindy.errors import IdentificationWarning, IntegrationError
from geomsindy.fitting.constants import Unknown
from geomsindy.fitting.outcome import Diagnostics
from geomsindy.integrators import (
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
from geomsindy.methods import (
    Calibration,
    CalibrationResult,
    DiscreteSINDy,
    FieldResult,
    HamiltonianSINDy,
    HamiltonianSINDyResult,
    Invariants,
    InvariantsResult,
    LagrangianSINDy,
    LagrangianSINDyResult,
    MapResult,
    SINDy,
    SINDyResult,
    SparsificationMethod,
    identify,
)
from geomsindy.models import (
    FixedPoints,
    Forecast,
    HamiltonianSystem,
    HODEProblem,
    LagrangianSystem,
    Model,
    ODEProblem,
    ODESystem,
    Section,
    Solution,
    compute_invariant_error,
    fixed_points,
    integrate,
    lyapunov_exponents,
    poincare_section,
)
from geomsindy.regression.solvers import LeastSquares, OptimizerSolver, minimize
from geomsindy.structures.constraints import Constraint

if typing.TYPE_CHECKING:
    from geomsindy import plotting, systems
    from geomsindy.busynet import Buckingham, BuSyNet, BuSyNetResult, buckingham
    from geomsindy.julia.fields import (
        HamiltonianFunctions,
        HamiltonianSINDyVectorField,
        SINDyVectorField,
        functions,
        hamilGrad_func_builder,
        hamiltonian_functions,
    )
    from geomsindy.julia.readers import (
        basis,
        degreesoffreedom,
        description,
        isenergypreserving,
        isexplicit,
        isimplicit,
        isstifflyaccurate,
        issymmetric,
        issymplectic,
        name,
        nloops,
        nsamples,
        nterms,
        order,
        parameters,
        reference,
        sparsity_threshold,
        statedimension,
        timestep,
    )
    from geomsindy.julia.sparsify import sparsify
    from geomsindy.storage import load, save
else:

    def __getattr__(name: str) -> typing.Any:
        """Load on first use the parts that a fit does not need."""
        if name in ("plotting", "systems"):
            return importlib.import_module(f"{__name__}.{name}")
        for part in ("busynet", "storage", "julia.fields", "julia.sparsify", "julia.readers") * (name in __all__):
            if name in vars(module := importlib.import_module(f"{__name__}.{part}")):
                return globals().setdefault(name, vars(module)[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


__version__ = "0.2.0"

JuliaLeastSquare = LeastSquares

__all__ = [
    "RK4",
    "AbstractBasis",
    "BasisArguments",
    "BuSyNet",
    "BuSyNetResult",
    "Buckingham",
    "Calibration",
    "CalibrationResult",
    "CompoundBasis",
    "Constraint",
    "CustomBasis",
    "DerivativeBasis",
    "Diagnostics",
    "Differences",
    "DiscreteSINDy",
    "Distances",
    "ExplicitEuler",
    "ExplicitMidpoint",
    "ExponentialBasis",
    "FieldResult",
    "FixedPoints",
    "Forecast",
    "Gauss",
    "GridData",
    "HODEProblem",
    "HamiltonianFunctions",
    "HamiltonianSINDy",
    "HamiltonianSINDyResult",
    "HamiltonianSINDyVectorField",
    "HamiltonianSystem",
    "IdentificationProblem",
    "IdentificationWarning",
    "ImplicitEuler",
    "ImplicitMidpoint",
    "IntegrationError",
    "IntegrationMethod",
    "Invariants",
    "InvariantsResult",
    "JuliaLeastSquare",
    "LagrangianBasis",
    "LagrangianSINDy",
    "LagrangianSINDyResult",
    "LagrangianSystem",
    "LeastSquares",
    "LogarithmicBasis",
    "MapResult",
    "Model",
    "Norms",
    "ODEProblem",
    "ODESystem",
    "OpenBasis",
    "OptimizerSolver",
    "PolynomialBasis",
    "PowerBasis",
    "RationalBasis",
    "SINDy",
    "SINDyResult",
    "SINDyVectorField",
    "Section",
    "Shape",
    "ShapeFamily",
    "Solution",
    "SparsificationMethod",
    "Splitting",
    "StateComponents",
    "StormerVerlet",
    "Sum",
    "SymplecticEulerA",
    "SymplecticEulerB",
    "TrainingData",
    "TrajectoryData",
    "TrigonometricBasis",
    "Unknown",
    "basis",
    "basis_functions",
    "buckingham",
    "calculate_nparams",
    "compute_invariant_error",
    "degreesoffreedom",
    "description",
    "evaluate",
    "fixed_points",
    "functions",
    "hamilGrad_func_builder",
    "hamiltonian_basis",
    "hamiltonian_functions",
    "hamiltonian_poly",
    "identify",
    "integrate",
    "isenergypreserving",
    "isexplicit",
    "isimplicit",
    "isstifflyaccurate",
    "issymmetric",
    "issymplectic",
    "load",
    "lyapunov_exponents",
    "minimize",
    "name",
    "nloops",
    "nsamples",
    "nterms",
    "order",
    "parameters",
    "plotting",
    "poincare_section",
    "reference",
    "save",
    "sparsify",
    "sparsity_threshold",
    "statedimension",
    "strip_constants",
    "systems",
    "timestep",
]
