"""From the data to a result: the runs in SI units at one set of constants, their study, and its report."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet.atlas import Atlas
from geomsindy.busynet.conservation import inertias
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.formula import write_formula
from geomsindy.busynet.orbits import require_samples
from geomsindy.busynet.outliers import without_outliers
from geomsindy.busynet.quantities import ACTION, LENGTH, MASS, MOMENT_OF_INERTIA, position_dimensions, si_factors
from geomsindy.busynet.report import report_of
from geomsindy.busynet.result import BuSyNetResult
from geomsindy.busynet.runs import Run
from geomsindy.busynet.scaled import ScaledModel
from geomsindy.busynet.similarity import Similarity
from geomsindy.busynet.study import Study
from geomsindy.data import TrajectoryData

if TYPE_CHECKING:
    from geomsindy.busynet.method import BuSyNet

# An inertia within this share of a product of the parameters is that product. A few runs show it.
_SAME_INERTIA, _RUNS_TRIED = 0.02, 4


def fit_busynet(method: "BuSyNet", data: TrajectoryData, names: tuple[str, ...], verbose: bool | None) -> BuSyNetResult:
    """Fit `data`, whose state has these `names`."""
    factors, second = si_factors(data.units, names)
    given = [Run(data.elapsed[a:b] * second, data.states[a:b] * factors) for a, b in pairwise(data.run_starts)]
    require_samples(given)
    runs, degrees, units = list(map(without_outliers, given)), len(names) // 2, UnitConstraint(method.parameters)
    positions = position_dimensions(data.units, names, data.angles)
    values = _values_by_run(method, len(runs))
    if not data.units.keys() & names and LENGTH in positions and _are_radians(units, runs, values):
        positions = [()] * degrees
    stretches = tuple(units.stretch(each) or Fraction(0) for each in positions)
    similarity = Similarity.of(method.parameters, values if np.ptp(values, axis=0).any() else values[:1], positions)

    def study_with(similarity: Similarity, groups: Floats) -> Study:
        scales = (similarity.scales(own, degrees) for own in values)
        scaled = [Run(t / time, z / sizes) for (t, z), (sizes, _, time) in zip(runs, scales, strict=True)]
        return Study(method, scaled, names, data.angles, stretches, groups, verbose)

    study = study_with(similarity, similarity.groups(values))
    if study.groups.size and (wider := study.absorbing(similarity)):
        simpler = study_with(wider, study.groups[:, :0])
        if (potential := simpler.relative.polar.potential) and potential.scalable:
            study, similarity = simpler, wider
    outcome = study.solve()

    atlas = Atlas(tuple(step.reduction for step in outcome.study.reduced), outcome.core, tuple(outcome.coverages))
    model = ScaledModel(
        atlas, similarity, tuple(write_formula(head, units) for head in outcome.heads), outcome.rate_error
    )
    actions = []
    for run, own, constants in zip(study.runs, outcome.actions, values, strict=True):
        sizes, action, _ = similarity.scales(constants, degrees)
        scales = np.where(np.arange(degrees) < degrees - atlas.free, action, sizes[degrees])
        actions.append(atlas.with_rest_of(run.complete().states.T, own) * scales)
    left_out = sum(int(np.isnan(a.states).sum() - np.isnan(b.states).sum()) for a, b in zip(runs, given, strict=True))
    report = report_of(outcome, similarity, runs, factors, left_out)
    return BuSyNetResult(names, data.angles, factors, second, model, np.array(actions), report)


def _values_by_run(method: "BuSyNet", count: int) -> Floats:
    for parameter, values in zip(method.parameters, method.by_run, strict=True):
        if len(values) not in (1, count):
            raise ValueError(
                f"The parameter {parameter.name!r} has {len(values)} values, but the data has {count} runs. "
                "Give one value for all the runs, or one for each."
            )
        if min(values) < 0 < max(values):
            raise ValueError(
                f"{parameter.name} changes its sign, which makes another system. Fit each sign on its own."
            )
    return np.column_stack([np.broadcast_to(values, count) for values in method.by_run])


def _are_radians(units: UnitConstraint, runs: Sequence[Run], values: Floats) -> bool:
    """Whether a lone position without a unit has the inertia of an angle, and not that of a length."""
    if runs[0].states.shape[1] > 2 or any(units.stretch(each) != 0 for each in (MASS, MOMENT_OF_INERTIA)):
        return False
    tried = np.unique(values, axis=0, return_index=True)[1][:_RUNS_TRIED]
    measured = [inertias([runs[run]]) for run in tried]
    if any(each is None for each in measured):
        return False
    powers = np.array([units.powers(each, ACTION) for each in (MASS, MOMENT_OF_INERTIA)], float)
    as_length, as_angle = np.abs(np.log(np.abs(values[tried])) @ powers.T - np.log(np.array(measured))).max(axis=0)
    return bool(as_angle < _SAME_INERTIA < as_length)
