"""Sparse identification of a general vector field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from geomsindy.bases import AbstractBasis
from geomsindy.bases.open import OpenBasis
from geomsindy.checks import NOTHING
from geomsindy.data import GridData
from geomsindy.fitting.constants import Unknown
from geomsindy.fitting.family import ModelFamily
from geomsindy.methods.fields import fit_grid
from geomsindy.methods.flow_results import SINDyResult
from geomsindy.methods.result import Result
from geomsindy.methods.sparse import SparseMethod
from geomsindy.methods.structured import family_of
from geomsindy.structures import GeneralStructure, Variables
from geomsindy.structures.constraints import Constraint


@dataclass(frozen=True, init=False)
class SINDy(SparseMethod):
    """Find ẋ = Θ(x) Ξ with a sparse Ξ. Choose it unless the system is known to be Hamiltonian.

    Parameters
    ----------
    basis
        The candidate terms, or a dict with a basis for each variable's equation. A key with no column is a
        hidden state. Left out, it is ``OpenBasis()``: a search for the form itself.
    threshold
        Left out, terms are chosen by their significance, which does not depend on the units. A number gives
        sequentially thresholded least squares: coefficients below it are set to zero. Also spelled ``λ``.
    nloops
        The most passes of thresholding.
    fixed
        Known coefficients by (equation, term), such as ``{("y", "sin(x)"): -9.81}``. A zero removes the term.
    unknowns
        Constants inside the terms: their names, or a dict of `Unknown`.
    outputs, starts
        What the columns measure, and known or guessed starts, as in `Calibration`.
    constraints, conserved
        Each `Constraint` bounds a sum of coefficients, and each function of the state, as text, is kept constant.
    """

    basis: AbstractBasis | Mapping[Any, AbstractBasis]
    threshold: float | None
    nloops: int
    fixed: Mapping[Any, float]
    unknowns: Mapping[str, Unknown] = NOTHING
    outputs: Mapping[str, Any] = NOTHING
    starts: Mapping[str, Any] = NOTHING
    constraints: tuple[Constraint, ...] = ()
    conserved: tuple[Any, ...] = ()

    accepts: ClassVar[Any] = (*SparseMethod.accepts, GridData)
    result = SINDyResult
    name = "SINDy"
    description = "Sparse identification of nonlinear dynamics"
    reference = "Brunton, Proctor and Kutz, PNAS 113 (2016) 3932"
    hamiltonian = issymplectic = isenergypreserving = isimplicit = False
    isexplicit = _searches_forms = True

    def __init__(
        self,
        basis: AbstractBasis | Mapping[Any, AbstractBasis] | None = None,
        *,
        threshold: float | None = None,
        nloops: int = 10,
        fixed: Mapping[Any, float] | None = None,
        unknowns: Any = None,
        outputs: Mapping[str, Any] | None = None,
        starts: Mapping[str, Any] | None = None,
        constraints: Sequence[Constraint] | None = None,
        conserved: Sequence[Any] | None = None,
        λ: float | None = None,
    ) -> None:
        self._set_prior(unknowns, outputs, starts)
        self._set_constraints(constraints, conserved)
        self._set_options(threshold, λ, nloops, fixed)
        self._set_bases(OpenBasis() if basis is None else basis)

    def fit(self, problem: Any, *, solver: Any, verbose: bool | None) -> Result:
        if isinstance(problem, GridData):
            return self._with_threshold_checked(fit_grid(self, problem, solver, verbose))
        return super().fit(problem, solver=solver, verbose=verbose)

    def family(self, variables: Variables) -> ModelFamily:
        return family_of(GeneralStructure, variables, self.basis, self.fixed)
