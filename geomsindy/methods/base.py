"""What every identification method has, and the verb that applies one."""

import warnings
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from geomsindy.console import Printable
from geomsindy.errors import IdentificationWarning


class SparsificationMethod(Printable, ABC):
    """An immutable recipe for finding a model, applied to data with `identify`."""

    name: ClassVar[str]
    description: ClassVar[str]
    reference: ClassVar[str]
    accepts: ClassVar[tuple[type, ...]]

    # These describe a Runge–Kutta tableau and mean nothing for a regression.
    order: ClassVar[None] = None
    issymmetric: ClassVar[None] = None
    isstifflyaccurate: ClassVar[None] = None

    @abstractmethod
    def fit(self, problem: Any, *, solver: Any, verbose: bool | None) -> Any:
        """Return the result for a problem of an accepted type."""


def identify(problem: Any, method: SparsificationMethod, *, solver: Any = None, verbose: bool | None = None) -> Any:
    """Find the governing equations of `problem` with `method`. Neither argument is changed.

    Parameters
    ----------
    problem
        `TrainingData`, `TrajectoryData` or `GridData`.
    method
        `SINDy`, `HamiltonianSINDy`, `Calibration` or another method.
    solver
        `LeastSquares()`, the default, or an `OptimizerSolver`.
    verbose
        Show a progress bar. By default long work shows one in a terminal or notebook.

    Warns
    -----
    IdentificationWarning
        For each reason to doubt the result. ``print(result)`` shows them too.
    """
    if not isinstance(method, SparsificationMethod):
        raise TypeError(
            f"method is {method!r:.80}, not an identification method. "
            "Call identify(data, method) with SINDy(basis), HamiltonianSINDy(basis) or BuSyNet(parameters)."
        )
    if not isinstance(problem, method.accepts):
        accepted = " or ".join(kind.__name__ for kind in method.accepts)
        raise TypeError(f"{type(method).__name__} does not take {type(problem).__name__}. Pass it {accepted}.")
    result = method.fit(problem, solver=solver, verbose=verbose)
    for doubt in result.diagnostics.warnings:
        warnings.warn(doubt, IdentificationWarning, stacklevel=2)
    return result
