"""Libraries of candidate terms: families, argument selections and their composition."""

from geomsindy.bases.arguments import BasisArguments, Differences, Distances, Norms, StateComponents, Sum
from geomsindy.bases.base import AbstractBasis, basis_terms
from geomsindy.bases.composition import CompoundBasis, ProductBasis, ReducedBasis, hamiltonian_basis
from geomsindy.bases.custom import CustomBasis
from geomsindy.bases.derivatives import DerivativeBasis
from geomsindy.bases.evaluation import evaluate
from geomsindy.bases.expansion import basis_functions, calculate_nparams, hamiltonian_poly, strip_constants
from geomsindy.bases.families import ExponentialBasis, LogarithmicBasis, PowerBasis, RationalBasis, TrigonometricBasis
from geomsindy.bases.matching import find_term
from geomsindy.bases.mechanical import LagrangianBasis
from geomsindy.bases.open import OpenBasis
from geomsindy.bases.polynomial import PolynomialBasis
from geomsindy.bases.shapes import Shape, ShapeFamily

__all__ = [
    "AbstractBasis",
    "BasisArguments",
    "CompoundBasis",
    "CustomBasis",
    "DerivativeBasis",
    "Differences",
    "Distances",
    "ExponentialBasis",
    "LagrangianBasis",
    "LogarithmicBasis",
    "Norms",
    "OpenBasis",
    "PolynomialBasis",
    "PowerBasis",
    "ProductBasis",
    "RationalBasis",
    "ReducedBasis",
    "Shape",
    "ShapeFamily",
    "StateComponents",
    "Sum",
    "TrigonometricBasis",
    "basis_functions",
    "basis_terms",
    "calculate_nparams",
    "evaluate",
    "find_term",
    "hamiltonian_basis",
    "hamiltonian_poly",
    "strip_constants",
]
