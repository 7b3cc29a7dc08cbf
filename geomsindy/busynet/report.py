"""A finished study as its diagnostics, with the notes on its reductions and charts."""

from collections.abc import Iterator, Sequence

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.busynet import diagnostics
from geomsindy.busynet.groups import distinct_groups
from geomsindy.busynet.oscillators import Oscillators
from geomsindy.busynet.reduction import Translation
from geomsindy.busynet.runs import Run
from geomsindy.busynet.similarity import Similarity
from geomsindy.busynet.study import Outcome
from geomsindy.busynet.wells import ALL_BARRIERS, Wells
from geomsindy.fitting.noise import difference_noise

# A momentum that varies by less than this share is conserved as far as a forecast can tell.
_EXACT = 1e-6
# Forecasts that are expected to have this MSE/variance are of little use.
_USELESS = 0.1


def report_of(
    outcome: Outcome, similarity: Similarity, runs: Sequence[Run], factors: Floats, outliers: int
) -> diagnostics.BuSyNetDiagnostics:
    """The diagnostics of a fit to `runs`. The `factors` turn the data's units into SI."""
    study, heads, doubts = outcome.study, outcome.heads, list(outcome.doubts)
    if study.reduced or isinstance(outcome.core, Oscillators) or len(similarity.runs) > 1:
        labels = np.repeat(np.arange(len(runs)), [len(run.times) for run in runs])
        times, states = map(np.concatenate, zip(*runs, strict=True))
        noise = difference_noise(states, times, labels)
    else:
        noise = np.sqrt(np.mean([torus.by_variable("noise") ** 2 for torus in study.tori], axis=0))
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
    worst = max([outcome.rate_error, *(step.variation for step in study.reduced)])
    expected = diagnostics.forecast_error(outcome.error, worst)
    if expected > _USELESS and not doubts:
        doubts.append(
            f"The data fixes the frequencies only to {worst:.1%}, so expect an MSE/variance of {expected:.1g} in a "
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
