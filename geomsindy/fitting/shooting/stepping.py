"""The Runge–Kutta methods that the tangent loop steps with."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from geomsindy.fitting.shooting.stiff import SDIRK
from geomsindy.integrators import RK4
from geomsindy.integrators.tableaus import Tableau, dormand_prince_8, runge_kutta

_MOST_SWEEPS = 200


@dataclass(frozen=True, eq=False)
class Stepping:
    """A Runge–Kutta method. `sweeps` fixes the number of fixed-point sweeps of an implicit one.

    With a `tolerance` it is the stiff method, which chooses its own steps.
    """

    tableau: Tableau
    sweeps: int | None = None
    tolerance: float = 0.0

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is explicit, and the same for positions and momenta."""
        return not (self.tables["implicit"] or np.diff(self.tables["stage_factors"]).any())

    @cached_property
    def tables(self) -> dict[str, Any]:
        """The kernel's arguments for this method."""
        t = self.tableau
        factors = np.stack([np.vstack([t.a, t.b]), np.vstack([t.a_momentum, t.b_momentum])], axis=2)
        stage, source = np.nonzero(factors.any(axis=2))
        implicit = bool((source >= stage).any())
        return {
            "nstages": len(t.b),
            "stage_bounds": np.searchsorted(stage, np.arange(len(t.b) + 2)),
            "stage_sources": np.ascontiguousarray(source),
            "stage_factors": np.ascontiguousarray(factors[stage, source]),
            "nodes": np.array(t.c, dtype=float),
            "tolerance": self.tolerance,
            "implicit": int(implicit),
            "sweeps": (self.sweeps or _MOST_SWEEPS) if implicit else 1,
            "must_converge": int(implicit and self.sweeps is None),
        }


@cache
def stepping_of(high_order: bool) -> Stepping:
    """The integrator for fits that were given none."""
    return Stepping(dormand_prince_8() if high_order else RK4().tableau)


@cache
def stiff_stepping(tolerance: float) -> Stepping:
    """The integrator for equations that explicit steps cannot follow."""
    return Stepping(runge_kutta(SDIRK, SDIRK[-1], [sum(row) for row in SDIRK]), tolerance=tolerance)
