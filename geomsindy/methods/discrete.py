"""Sparse identification of a map."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from sympy import Symbol

from geomsindy.bases import AbstractBasis
from geomsindy.checks import NOTHING, set_field, whole_number
from geomsindy.data import TrajectoryData
from geomsindy.data.names import require_distinct
from geomsindy.fitting.constants import Unknown
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.outcome import Fit
from geomsindy.fitting.settings import Prior, Settings
from geomsindy.methods.map_result import MapResult
from geomsindy.methods.prior import read_unknowns
from geomsindy.methods.sparse import SparseMethod
from geomsindy.methods.structured import drive_names, family_of
from geomsindy.structures import Variables
from geomsindy.structures.discrete import MapStructure, lagged_names

# Each lag adds a state, and the work grows with the cube of their number.
_MOST_LAGS = 100


@dataclass(frozen=True, init=False)
class DiscreteSINDy(SparseMethod):
    """Find the map that gives each sample from those before it. Noise in the readings does not bias it.

    Choose it for a system that moves in steps. A flow that was sampled is better served by `SINDy`.

    Parameters
    ----------
    basis
        The candidate terms, or a dict with a basis for each variable's equation.
    lags
        How many samples the next one depends on. With 2, the basis sees ``x`` and the sample before it, ``x_1``.
        It reaches an input ``u`` and its ``u_1`` by name.
    threshold, nloops, fixed, unknowns, constraints
        As in `SINDy`.
    """

    basis: AbstractBasis | Mapping[Any, AbstractBasis]
    lags: int
    threshold: float | None
    nloops: int
    fixed: Mapping[Any, float]
    unknowns: Mapping[str, Unknown] = NOTHING
    constraints: tuple[Any, ...] = ()

    accepts: ClassVar[Any] = (TrajectoryData,)
    result = MapResult
    outputs = starts = NOTHING
    name = "DiscreteSINDy"
    description = "Sparse identification of a map"
    reference = "Brunton, Proctor and Kutz, PNAS 113 (2016) 3932"
    hamiltonian = issymplectic = isenergypreserving = isimplicit = False
    isexplicit = True

    def __init__(
        self,
        basis: AbstractBasis | Mapping[Any, AbstractBasis],
        *,
        lags: int = 1,
        threshold: float | None = None,
        nloops: int = 10,
        fixed: Mapping[Any, float] | None = None,
        unknowns: Any = None,
        constraints: Any = None,
        λ: float | None = None,
    ) -> None:
        set_field(self, "lags", whole_number(lags, "lags", least=1))
        if lags > _MOST_LAGS:
            raise ValueError(f"lags is {lags:,}, but may be at most {_MOST_LAGS}. Lower it, or thin the samples.")
        set_field(self, "unknowns", read_unknowns(unknowns))
        self._set_options(threshold, λ, nloops, fixed)
        self._set_bases(basis)
        self._set_constraints(constraints, None)

    def variables(self, problem: Any) -> Variables:
        if problem.timestep is None:
            raise ValueError(
                "The times are uneven, but a map takes one step from each sample to the next. Give a row of NaN for "
                "each sample that is missing, pass t=1 if the samples are consecutive steps, or use SINDy for a flow."
            )
        if problem.second_order:
            raise ValueError("A map has no velocities. Leave out second_order, and use lags=2.")
        measured, constants = problem.state_names(), tuple(self.unknowns)
        names = lagged_names(measured, self.lags)
        drives = lagged_names(list(problem.inputs), self.lags) + drive_names(problem, names)[len(problem.inputs) :]
        require_distinct((*names, *drives, *constants))
        return Variables(names, drives, constants, outputs=tuple((name, Symbol(name)) for name in measured))

    def family(self, variables: Variables) -> ModelFamily:
        return family_of(MapStructure, variables, self.basis, self.fixed)

    def _fit_series(self, family: ModelFamily, data: TrajectoryData, settings: Settings, prior: Prior) -> Fit:
        from geomsindy.fitting.maps.fit import fit_map

        if family.delayed:
            raise ValueError("A map takes no delayed input. Raise lags, and name the input's earlier value, as in u_2.")
        return fit_map(family, data, settings, prior)
