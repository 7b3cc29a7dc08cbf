"""Find runs that follow other coefficients than the rest."""

from dataclasses import replace

import numpy as np

from geomsindy.arrays import Floats, Indices
from geomsindy.fitting.doubts import TOLERANCE, Doubts, listed
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.regression.dense import column_norms
from geomsindy.regression.selection import noise_gain

_MOST_EXAMINED = 8
# Combinations of the unknowns that a run fixes this much worse than all the runs do are left as they are.
_UNSEEN = 1e-9
# Odd runs gain at least this share of what the oddest does. The others differ only from the compromise.
_AS_ODD = 0.5


def odd_runs(estimate: Estimate) -> list[int]:
    """The runs for which coefficients of their own would pay their price, and change the rates by the tolerance."""
    shooting, point = estimate.shooting, estimate.point
    owners = shooting.record.runs[shooting.segments.first]
    values = np.append(point.parameters.constants, point.coefficients[point.members])
    if owners[0] == owners[-1] or not len(values) or (estimate.noise.level <= estimate.noise.floor).all():
        return []
    scale = column_norms(point.factor[:, :-1])
    everything, values = _normal_equations(point.factor, scale), values * scale
    price = noise_gain(len(values)) + 2 * np.log((owners[-1] + 1) * shooting.rows)
    spare = max(shooting.rows - point.leverage.sum() - 2 * len(values), 0.0) / estimate.noise.inflation.mean()
    gains = {}
    for run in _suspects(estimate, owners).tolist():
        alone = replace(shooting, segments=shooting.segments.take(owners == run))
        if (part := alone.linearise(point.parameters, point.states)) is None:
            continue
        own = _normal_equations(part.factor, scale)
        gain = _gain(own) + _gain(everything - own) - _gain(everything)
        if gain > TOLERANCE**2 * (values @ own[:-1, :-1] @ values):
            # The weights take the disagreement for noise, so the gain is measured against what it leaves.
            gains[run] = -spare * np.log(max(1 - gain / point.misfit, _UNSEEN))
    return [run for run, gain in gains.items() if gain > max(price, _AS_ODD * max(gains.values()))]


def report_runs(odd: list[int], doubts: Doubts) -> None:
    """Warn of the `odd` runs, if there are any."""
    if odd:
        subject = f"run {odd[0]} fits" if len(odd) == 1 else f"runs {listed(list(map(str, odd)))} each fit"
        doubts.add(
            f"The runs disagree: {subject} much better with other coefficients than the rest, so this model is a "
            "compromise. Runs are counted from 0. Fit them apart, or let a constant differ with Unknown(per_run=True). "
            "If the runs only differ in amplitude, a term is missing."
        )


def _suspects(estimate: Estimate, owners: Indices) -> Indices:
    """The runs with the most misfit beyond their number of readings, given the run of each segment."""
    shooting, links = estimate.shooting, estimate.point.links
    squares = (np.nan_to_num(estimate.residuals * shooting.weights) ** 2 - estimate.used).sum(axis=1)
    excess = shooting.segments.totals(squares)
    if links is not None and shooting.forcing is not None:
        excess[links.before] += (links.gaps**2 * shooting.scale**2 / np.atleast_2d(shooting.forcing).mean(axis=0)).sum(
            axis=1
        ) / links.duration
    scores = np.bincount(owners, excess) / np.sqrt(np.bincount(owners, shooting.segments.length) + 1)
    return np.intersect1d(np.argsort(-scores)[:_MOST_EXAMINED], owners)


def _normal_equations(factor: Floats, scale: Floats) -> Floats:
    scaled = factor / np.append(scale, 1.0)
    return scaled.T @ scaled


def _gain(normal: Floats) -> float:
    """What the best step takes off the misfit."""
    gradient = normal[:-1, -1]
    return float(gradient @ np.linalg.solve(normal[:-1, :-1] + _UNSEEN * np.eye(len(gradient)), gradient))
