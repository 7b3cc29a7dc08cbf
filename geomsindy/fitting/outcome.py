"""What a fit returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

from geomsindy.arrays import Floats


@dataclass(frozen=True)
class Diagnostics:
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
    """

    converged: bool
    error: float
    residuals: dict[str, float]
    noise: dict[str, float]
    samples_used: int
    outliers: int = 0
    unidentifiable: tuple[tuple[str, ...], ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fit:
    """The coefficients of a library's free candidates. `alternatives` fits the models of neighbouring sizes."""

    coefficients: Floats
    standard_errors: Floats
    diagnostics: Diagnostics
    alternatives: Callable[[], list["Fit"]] = field(default=list)
