"""What a fit returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.console import Printable
from geomsindy.fitting.objective import Point
from geomsindy.integrators.drives import Hold


@dataclass(frozen=True)
class Diagnostics(Printable):
    """How a fit went. Figures by variable are in the data's units, and refer to `xdot` in a derivative fit.

    Attributes
    ----------
    converged
        Whether the search and the refits settled.
    error
        The root-mean-square residual as a share of each variable's spread, averaged over the variables.
    residuals
        The standard deviation of what the model leaves unexplained, by variable.
    noise
        The standard deviation of the noise, by variable: estimated without the chosen model where the data allows.
    samples_used
        How many samples entered the fit.
    outliers
        How many single values were set aside as outliers.
    unidentifiable
        Groups of terms that are linearly dependent on this data, so that only some of each can be found.
    warnings
        Each reason to doubt the result.
    model_error
        The share of the rates that the model misses, beyond noise; 0 if none is found.
    horizon
        How long a free run follows the data, in the data's time. None if there was no trajectory to follow.
    angle_units
        The unit of each angle that the data, and so the model, does not have in radians.
    """

    converged: bool
    error: float
    residuals: dict[str, float]
    noise: dict[str, float]
    samples_used: int
    outliers: int = 0
    unidentifiable: tuple[tuple[str, ...], ...] = ()
    warnings: tuple[str, ...] = ()
    model_error: float = 0.0
    horizon: float | None = None
    angle_units: dict[str, str] = field(default_factory=dict)


class CovarianceBlock(NamedTuple):
    """Fitted numbers that vary together. Their covariance is ``root @ root.T``, with a row for each of `members`."""

    members: Indices
    root: Floats


@dataclass(frozen=True)
class Fit:
    """The coefficients of a library's free candidates, and all else that was fitted.

    Attributes
    ----------
    alternatives
        Fits the models of neighbouring sizes.
    covariance
        Independent blocks, whose members index the `coefficients` followed by the `constants`. Only nonzero
        coefficients need appear. A result takes the correlations from them, and the sizes from the standard errors.
    constants, constant_errors
        The fitted constants, with an entry for each run where a constant has one.
    starts
        (runs, d) the fitted state at the first sample of each run, or None.
    holds
        What each measured input did between its samples.
    """

    coefficients: Floats
    standard_errors: Floats
    diagnostics: Diagnostics
    alternatives: Callable[[], list["Fit"]] = field(default=list)
    covariance: tuple[CovarianceBlock, ...] = ()
    constants: Floats = field(default_factory=lambda: np.zeros(0))
    constant_errors: Floats = field(default_factory=lambda: np.zeros(0))
    starts: Floats | None = None
    holds: Mapping[str, Hold] = field(default_factory=dict)

    @classmethod
    def at(cls, point: Point, root: Floats, diagnostics: Diagnostics) -> "Fit":
        """The fit at `point`, given the `root` of the covariance of its constants and then its members."""
        size, constants = len(point.coefficients), point.parameters.constants
        members, errors = np.append(size + np.arange(len(constants)), point.members), np.zeros(size + len(constants))
        errors[members] = np.linalg.norm(root, axis=1)
        blocks = (CovarianceBlock(members, root),)
        return cls(point.coefficients, errors[:size], diagnostics, list, blocks, constants, errors[size:])
