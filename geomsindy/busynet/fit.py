"""From the data to a result: the runs in SI units at one set of constants, their study, and its report."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet import diagnostics
from geomsindy.busynet.atlas import Atlas
from geomsindy.busynet.conservation import inertias
from geomsindy.busynet.dimensions import UnitConstraint
from geomsindy.busynet.formula import write_formula
from geomsindy.busynet.orbits import require_samples
from geomsindy.busynet.oscillators import Oscillators
from geomsindy.busynet.quantities import ACTION, LENGTH, MASS, MOMENT_OF_INERTIA, position_dimensions, si_factors
from geomsindy.busynet.reduction import Translation
from geomsindy.busynet.result import BuSyNetResult
from geomsindy.busynet.runs import Run, without_outliers
from geomsindy.busynet.scaled import ScaledModel
from geomsindy.busynet.similarity import Similarity, distinct_groups
from geomsindy.busynet.study import Outcome, Study, noise_of
from geomsindy.busynet.wells import ALL_BARRIERS, Wells
from geomsindy.data import TrajectoryData
from geomsindy.fitting.noise import difference_noise

if TYPE_CHECKING:
    from geomsindy.busynet.method import BuSyNet

# A momentum that varies by less than this share is conserved as far as a forecast can tell.
_EXACT = 1e-6
# An inertia within this share of a product of the parameters is that product. A few runs show it.
_SAME_INERTIA, _RUNS_TRIED = 0.02, 4
# Forecasts that are expected to have this MSE/variance are of little use.
_USELESS = 0.1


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
    model = ScaledModel(atlas, similarity, tuple(write_formula(head, units) for head in outcome.heads), outcome.blur)
    actions = []
    for run, own, constants in zip(study.runs, outcome.actions, values, strict=True):
        sizes, action, _ = similarity.scales(constants, degrees)
        scales = np.where(np.arange(degrees) < degrees - atlas.free, action, sizes[degrees])
        actions.append(atlas.with_rest_of(run.complete().states.T, own) * scales)
    left_out = sum(int(np.isnan(a.states).sum() - np.isnan(b.states).sum()) for a, b in zip(runs, given, strict=True))
    report = _report(outcome, similarity, runs, factors, left_out)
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


def _report(
    outcome: Outcome, similarity: Similarity, runs: Sequence[Run], factors: Floats, outliers: int
) -> diagnostics.BuSyNetDiagnostics:
    study, heads, doubts = outcome.study, outcome.heads, list(outcome.doubts)
    if study.reduced or isinstance(outcome.core, Oscillators) or len(similarity.runs) > 1:
        labels = np.repeat(np.arange(len(runs)), [len(run.times) for run in runs])
        times, states = map(np.concatenate, zip(*runs, strict=True))
        noise = np.array([difference_noise(column, times, labels) for column in states.T])
    else:
        noise = noise_of(study.tori)
    if distinct_groups(study.groups) == 2:
        doubts.append(
            "The runs have only two values of a dimensionless group, so nothing tests that H is linear in it between "
            "them, as the model takes it to be. Add runs with other constants."
        )
    one_value = not similarity.remarks()
    notes = [note for head in heads for note in diagnostics.formula_notes(head, study.units, one_value)]
    notes += [*_layout_notes(outcome), *outcome.notes, *similarity.remarks()]
    if outliers:
        notes.append(f"{outliers:,} outlier{'s were' if outliers > 1 else ' was'} left out.")
    ranks = [diagnostics.determined(head, study.units) for head in heads]
    blur = max([outcome.blur, *(step.variation for step in study.reduced)])
    expected = diagnostics.forecast_error(outcome.error, blur)
    if expected > _USELESS and not doubts:
        doubts.append(
            f"The data fixes the frequencies only to {blur:.1%}, so expect an MSE/variance of {expected:.1g} in a "
            "forecast of 25 periods. Add runs, or record more samples."
        )
    return diagnostics.BuSyNetDiagnostics(
        warnings=tuple(dict.fromkeys(doubts)),
        notes=tuple(dict.fromkeys(notes)),
        form=heads[0].form.name,
        rank=sum(rank for rank, _ in ranks),
        unknowns=sum(unknowns for _, unknowns in ranks),
        frequency_error=max(head.misfit for head in heads),
        forecast_error=expected,
        noise=tuple((noise / factors).tolist()),
        samples=sum(len(run.times) for run in runs),
        iterations=outcome.iterations,
        converged=bool(outcome.converged),
        encoder=outcome.core.name,
        outliers=outliers,
    )


def _layout_notes(outcome: Outcome) -> Iterator[str]:
    """What was split off, and what each chart holds."""
    for reduction, _, variation in outcome.study.reduced:
        within = f" to {variation:.1e}" if variation > _EXACT else ""
        if isinstance(reduction, Translation):
            last = "action is" if reduction.free == 1 else f"{reduction.free} actions are"
            yield f"The total momentum is conserved{within}. The last {last} that momentum, in SI units."
        else:
            yield f"The angular momentum is conserved{within}, so the force is taken to be central."
    if not isinstance(core := outcome.core, Wells):
        return
    for chart, (head, covered) in enumerate(zip(outcome.heads, outcome.coverages, strict=True)):
        fitted, seen = head.spectrum.actions[:, core.pair] * head.spectrum.action, np.abs(covered.actions[:, core.pair])
        if np.ptp(fitted) < (1 - _EXACT) * np.ptp(seen):
            yield (
                f"The formula of chart {chart} holds from {fitted.min():.4g} to {fitted.max():.4g} J s only, as no "
                "short series follows the slowest orbits. Forecasts do not use it."
            )
    if len(core.basins) > 1:
        name = outcome.study.names[core.pair]
        for chart, (position, barriers) in enumerate(core.basins):
            wells = "one well" if not barriers else f"{barriers + 1} wells"
            middle = round(position / np.ptp(core.extent), 3) * np.ptp(core.extent) + 0.0
            motion = (
                "goes round" if barriers == ALL_BARRIERS else f"swings through {wells}, about {middle:.2g} in SI units"
            )
            yield f"In chart {chart}, {name} {motion}."
