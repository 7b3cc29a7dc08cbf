"""The choices that a user can make about a fit, and what they can tell it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from geomsindy.arrays import Floats
from geomsindy.fitting.constants import Constants, Parameters
from geomsindy.regression.solvers import DIRECT, Solver

if TYPE_CHECKING:
    from geomsindy.integrators.tableaus import Tableau

# How many sizes of model below and above the chosen one `Fit.alternatives` lists.
ALTERNATIVE_REACH = 3


@dataclass(frozen=True)
class Settings:
    """`threshold` None chooses terms automatically. A `tableau` fixes the flow map, and each pair's start with it."""

    threshold: float | None = None
    nloops: int = 10
    solver: Solver = DIRECT
    tableau: "Tableau | None" = None
    longest_substep: float | None = None
    picard_iterations: int | None = None
    verbose: bool | None = None


class Starts(NamedTuple):
    """The (runs, d) states at each run's first sample. `known` and `guess` are NaN where the user gave none."""

    known: Floats
    guess: Floats
    low: Floats
    high: Floats


class Prior(NamedTuple):
    """What is known before a fit. A `model` is one that a search has already found, from which the fit begins."""

    constants: Constants
    starts: Starts
    model: Parameters | None = None
