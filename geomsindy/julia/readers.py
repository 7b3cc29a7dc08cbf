"""Julia's accessor and trait functions, as readers of the objects' properties."""

from typing import Any

from geomsindy.arrays import Floats
from geomsindy.bases import AbstractBasis, basis_functions
from geomsindy.busynet import BuSyNet, BuSyNetResult
from geomsindy.checks import whole_number
from geomsindy.models import Model


def _read(value: Any, attribute: str, function: str, expected: str) -> Any:
    try:
        return getattr(value, attribute)
    except AttributeError:
        raise TypeError(f"{function} takes {expected}, not {type(value).__name__}.") from None


def parameters(result: Any) -> Floats:
    """The coefficients of a result."""
    return _read(result, "coefficients", "parameters", "a result")


def nterms(value: Any, d: int | None = None) -> int:
    """The number of terms that a result kept, or that a basis has for a state of dimension `d`."""
    if isinstance(value, AbstractBasis):
        return len(basis_functions(value, [f"x{i}" for i in range(whole_number(d, "The dimension d", least=1))]))
    return _read(value, "nterms", "nterms", "a result, or a basis and a dimension")


def nsamples(problem: Any) -> int:
    """The number of snapshots, or of pairs of consecutive states."""
    return _read(problem, "nsamples", "nsamples", "TrainingData or TrajectoryData")


def statedimension(problem: Any) -> int:
    """The number of components of a state."""
    return _read(problem, "dimension", "statedimension", "TrainingData or TrajectoryData")


def timestep(problem: Any) -> float | None:
    """The step of `TrajectoryData`, None if it varies, or the step of an integration problem."""
    return _read(problem, "timestep", "timestep", "TrajectoryData or an integration problem")


def basis(method: Any) -> Any:
    """The basis that a method searches, or that a result came from."""
    return _read(method, "basis", "basis", "SINDy, HamiltonianSINDy or one of their results")


def degreesoffreedom(result: Any) -> int:
    """Half the dimension of a Hamiltonian result's phase space."""
    if getattr(result, "hamiltonian", None) is None or not isinstance(result, Model):
        raise TypeError(f"degreesoffreedom takes a Hamiltonian result or system, not {type(result).__name__}.")
    return len(result.names) // 2


def nloops(method: Any) -> int:
    """The most passes of thresholding."""
    return _read(method, "nloops", "nloops", "SINDy or HamiltonianSINDy")


def sparsity_threshold(method: Any) -> float | None:
    """The threshold, or None if terms are chosen automatically."""
    return _read(method, "threshold", "sparsity_threshold", "SINDy or HamiltonianSINDy")


def _trait(method: Any, trait: str) -> Any:
    """A result answers for the method that found it."""
    source = BuSyNet if isinstance(method, BuSyNetResult) else getattr(method, "method", method)
    return _read(source, trait, trait, "an identification or integration method, or a result")


def issymplectic(method: Any) -> bool:
    """Whether an integrator, a model's flow, or every model that an identification method can find, is symplectic."""
    if isinstance(method, Model):
        return method.conservative and method.poisson is None
    return _trait(method, "issymplectic")


def isenergypreserving(method: Any) -> bool:
    """Whether an integrator, a model, or every model that an identification method can find, keeps the energy exactly.

    An H that holds ``t`` or an input does not. A method cannot tell an input from a variable, but its result can.
    """
    if isinstance(method, Model):
        return method.conservative and not method.uses_time and not method._field.input_names
    return _trait(method, "isenergypreserving")


def isexplicit(method: Any) -> bool:
    """Whether a method needs no implicit solve."""
    return _trait(method, "isexplicit")


def isimplicit(method: Any) -> bool:
    """Whether a method needs an implicit solve."""
    return _trait(method, "isimplicit")


def issymmetric(method: Any) -> bool | None:
    """Whether an integrator is its own adjoint; None for an identification method."""
    return _trait(method, "issymmetric")


def isstifflyaccurate(method: Any) -> bool | None:
    """Whether an integrator's last stage is its result; None for an identification method."""
    return _trait(method, "isstifflyaccurate")


def order(method: Any) -> int | None:
    """The order of an integrator; None for an identification method."""
    return _trait(method, "order")


def name(method: Any) -> str:
    """The name of a method."""
    return _trait(method, "name")


def description(method: Any) -> str:
    """One sentence on what a method is."""
    return _trait(method, "description")


def reference(method: Any) -> str:
    """Where a method is published."""
    return _trait(method, "reference")
