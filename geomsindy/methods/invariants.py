"""Conserved quantities, with no equations of motion."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sympy import Expr

from geomsindy.bases import AbstractBasis
from geomsindy.bases.base import require_basis
from geomsindy.checks import finite_number, set_field
from geomsindy.data import TrajectoryData
from geomsindy.fitting.outcome import CovarianceBlock
from geomsindy.methods import report, uncertainty
from geomsindy.methods.base import SparsificationMethod
from geomsindy.methods.result import Result
from geomsindy.structures import Line, Table, Variables
from geomsindy.threads import serial_blas

# Below this, round-off in the terms decides.
_LEAST_TOLERANCE = 1e-12


class InvariantsResult(Result):
    """What `Invariants` finds. `coefficients` has a column for each invariant, whose first term has the coefficient 1.

    `error` is the variation along the runs of the least steady invariant, as the share of the variables' spread that
    would explain it. If there is no invariant, it is that of the steadiest combination of the terms.
    """

    @cached_property
    def invariants(self) -> list[Expr]:
        """The conserved quantities in SymPy, simplest first. None of them is a function of the others."""
        return list(self.expressions("invariant").values())

    def latex(self) -> str:
        return super().latex() if self.sums else r"\text{No invariant}"

    def _remarks(self) -> list[str]:
        remarks = report.remarks(self.diagnostics)
        remarks[1] = remarks[1].partition(" Model error")[0]
        if not self.sums:
            remarks[0] = f"No invariant was found in this basis. The steadiest combination: r{remarks[0][1:]}"
        return remarks


@dataclass(frozen=True)
class Invariants(SparsificationMethod):
    """Find the combinations of some terms that are constant along each run. It needs several runs from other starts.

    Parameters
    ----------
    basis
        The candidate terms, in the state alone.
    tolerance
        A drift that is put down to error, as a share of each variable's spread. White noise needs no allowance. Raise
        it for a slightly damped system, filtered noise or a rough simulation.
    """

    basis: AbstractBasis
    _: KW_ONLY
    tolerance: float = 1e-4

    name = "Invariants"
    description = "Sparse conserved quantities from trajectories"
    reference = "Kaiser, Kutz and Brunton, Discovering conservation laws from data for control (2018)"
    accepts = (TrajectoryData,)
    result = InvariantsResult
    isimplicit, isexplicit = False, True

    def __post_init__(self) -> None:
        require_basis(self.basis)
        set_field(self, "tolerance", finite_number(self.tolerance, "tolerance"))
        if not _LEAST_TOLERANCE <= self.tolerance <= 0.1:
            raise ValueError(f"tolerance must be from {_LEAST_TOLERANCE:g} to 0.1, not {self.tolerance:g}.")

    def fit(self, problem: TrajectoryData, *, solver: Any, verbose: bool | None) -> InvariantsResult:
        from geomsindy.fitting.invariants.fit import MOST_TERMS, fit_invariants

        if problem.second_order:
            raise ValueError(
                "Invariants needs the whole state, but this data has positions only. Add the velocities as columns, "
                "or use LagrangianSINDy, whose result has the energy."
            )
        names = problem.state_names()
        terms = Variables(names, turns=tuple(problem.turns.items())).terms_of(self.basis)
        if not 0 < len(terms) <= MOST_TERMS:
            raise ValueError(
                f"The basis has {len(terms):,} terms, but Invariants takes 1 to {MOST_TERMS:,}. Change it."
            )
        with serial_blas():
            found, diagnostics = fit_invariants(problem, names, terms, self.tolerance)
        coefficients, errors = np.zeros((2, len(terms), len(found)))
        blocks = []
        for column, (values, root) in enumerate(found):
            # The first term of each is fixed at 1.
            blocks.append(CovarianceBlock(np.count_nonzero(coefficients) + 1 + np.arange(len(root)), root))
            coefficients[:, column], errors[np.flatnonzero(values)[1:], column] = values, np.linalg.norm(root, axis=1)
        return InvariantsResult(
            method=self,
            names=names,
            input_names=(),
            tables=(Table(terms, tuple(Line("invariant", f"I{i + 1}") for i in range(len(found)))),),
            arrays=(coefficients,),
            errors=(errors,),
            diagnostics=replace(diagnostics, angle_units={x: problem.units[x] for x in problem.turns if x in names}),
            lazy_correlations=uncertainty.renumbered(tuple(blocks), np.arange(np.count_nonzero(coefficients))),
        )
